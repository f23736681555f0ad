import numpy as np
import pytest

from colloca.geometry.box import Box


@pytest.mark.parametrize("seed", range(12))
def test_samples_are_inside_and_integrate_well(seed):
    rng = np.random.default_rng(seed)
    low = rng.normal(size=seed % 4 + 1) * 10.0 ** rng.integers(-6, 6)
    box = Box(tuple(low), tuple(low + np.abs(low) * rng.uniform(0.1, 3, len(low))))
    points = box.sample(4000, rng)
    assert box.contains(points).all()
    assert box.contains(box.sample(100, rng, edges=0.5)).all()
    assert box.contains(box.near(points, rng, 2.0)).all()
    unit = (points - box.low) / box.width
    assert np.prod(2 * unit, axis=1).mean() == pytest.approx(1, abs=0.02)


def test_faces_keep_their_fixed_coordinates():
    rng, box = np.random.default_rng(0), Box((0, 0, 0), (1, 2, 3))
    face = box.at(1, 2.0)
    assert face.dimension == 2
    assert (face.near(face.sample(50, rng), rng, 0.1)[:, 1] == 2).all()
    assert face.at(0, 0.5).at(2, 3.0).sample(9, rng).tolist() == [[0.5, 2, 3]]
    assert box.overlap(Box((2, 0, 0), (3, 1, 1))) is None
