"""Tables as definitions: their values, derivatives, bounds and knots."""

import numpy as np
import pytest
from scipy.interpolate import CubicSpline, RBFInterpolator, RectBivariateSpline

import colloca
from colloca import InputError, Problem
from colloca.language.evaluate import evaluate
from colloca.problem.patches import leaves

FINE = np.linspace(0, 1, 4001)[:, None]
STEP = np.array([0, 1, 2, 3, 3.01, 4, 5, 6]) / 6


@pytest.fixture
def tabulated(tmp_path):
    def make(points, values, interpolation="shape", **keys):
        points = np.reshape(points, (len(values), -1))
        names = ["x", "y"][: points.shape[1]]
        header = ",".join([*names, "f"])
        np.savetxt(tmp_path / "f.csv", np.column_stack([points, values]), delimiter=",", header=header, comments="")
        define = {"f": {"table": str(tmp_path / "f.csv"), "interpolation": interpolation}}
        keys = {"equations": ["u = f"], "domain": dict.fromkeys(names, (0, 1))} | keys
        return Problem(unknowns=["u"], define=define, **keys)

    return make


def at(problem, text, points):
    return evaluate(problem.expression(text), leaves(points))


def lattice(x, y):
    return np.stack(np.meshgrid(x, y, indexing="ij"), axis=-1).reshape(-1, 2)


def cloud(count, seed=0):
    return np.random.default_rng(seed).random((count, 2))


@pytest.mark.parametrize("rows", [14, 21, 60])
@pytest.mark.parametrize(
    "exact",
    [
        lambda x: np.sin(7 * x + 0.3),
        lambda x: np.cos(2 * np.pi * x),
        lambda x: np.exp(-30 * (x - 0.47) ** 2),
        lambda x: 1 / (1 + 25 * (2 * x - 1) ** 2),
        lambda x: 6 * (x - 0.5) - np.sin(6 * (x - 0.5)),
        lambda x: (x - 0.02) ** 2 * np.exp(x),
    ],
)
def test_smooth_data_is_as_accurate_as_with_a_spline(tabulated, exact, rows):
    x = np.linspace(0, 1, rows)
    problem = tabulated(x, exact(x))
    splined = np.abs(CubicSpline(x, exact(x))(FINE[:, 0]) - exact(FINE[:, 0])).max()
    assert np.abs(at(problem, "f", FINE) - exact(FINE[:, 0])).max() < 1.2 * splined


@pytest.mark.parametrize("seed", range(12))
def test_steps_and_pulses_stay_between_neighbouring_readings(tabulated, seed):
    rng = np.random.default_rng(seed)
    values = np.repeat(rng.uniform(-100, 100, 8), rng.integers(2, 5, 8))[seed % 2 :]
    x = np.append(0, np.cumsum(10 ** rng.uniform(-2, 0, len(values) - 1)))
    x /= x[-1]
    found = at(tabulated(x, values), "f", FINE)
    row = np.searchsorted(x[1:-1], FINE[:, 0], "right")
    assert (found >= np.minimum(values[row], values[row + 1]) - 1e-9).all()
    assert (found <= np.maximum(values[row], values[row + 1]) + 1e-9).all()


def test_a_step_does_not_ring_into_the_smooth_parts(tabulated):
    x = np.union1d(np.linspace(0, 1, 41), [0.5001])
    problem = tabulated(x, np.sin(5 * x) + 10 * (x > 0.5))
    away = FINE[np.abs(FINE[:, 0] - 0.5) > 1 / 40]
    assert at(problem, "f", away) == pytest.approx(np.sin(5 * away[:, 0]) + 10 * (away[:, 0] > 0.5), abs=1e-4)
    assert type(problem.expression("diff(f, x)")).knots[0].tolist() == [0.5, 0.5001]


@pytest.mark.parametrize(
    ("x", "values"),
    [([0, 0.2, 0.8, 1], [20, 200, 200, 20]), ([0, 0.1, 0.2, 0.8, 0.9, 1], [20, 150, 200, 200, 150, 20])],
)
def test_a_hold_between_ramps_is_flat(tabulated, x, values):
    assert at(tabulated(x, values), "f", FINE).max() == pytest.approx(200)


def test_the_other_interpolations(tabulated):
    values = np.array([0, 1, 2, 3, 50, 50, 40, 45.0])
    x = FINE[:, 0]
    linear, previous = tabulated(STEP, values, "linear"), tabulated(STEP, values, "previous")
    assert at(linear, "f", FINE) == pytest.approx(np.interp(x, STEP, values))
    assert at(previous, "f", FINE) == pytest.approx(values[np.searchsorted(STEP, x, "right") - 1])
    assert at(tabulated(STEP, values, "spline"), "f", FINE) == pytest.approx(CubicSpline(STEP, values)(x))
    assert type(linear.expression("f")).knots[0] == pytest.approx(STEP[3:7])
    assert type(previous.expression("f")).knots[0] == pytest.approx(STEP[[1, 2, 3, 4, 6, 7]])


def test_a_grid_is_a_spline_on_smooth_data_and_keeps_the_range_of_a_step(tabulated):
    x, y = np.linspace(0, 1, 17), np.linspace(0, 1, 21)
    points, probes = lattice(x, y), cloud(3000)
    smooth = np.sin(4 * points[:, 0] + 0.2) * np.cos(3 * points[:, 1] + 0.1)
    spline = RectBivariateSpline(x, y, smooth.reshape(17, 21))
    assert at(tabulated(points, smooth), "diff(diff(f, x), y)", probes) == pytest.approx(
        spline.ev(*probes.T, 1, 1), abs=1e-3
    )
    disk = at(tabulated(points, 1.0 * (np.linalg.norm(points - 0.5, axis=1) < 0.3)), "f", probes)
    assert -1e-12 < disk.min() < disk.max() < 1 + 1e-12


def test_a_grid_has_no_kinks_along_an_axis_in_which_it_is_constant(tabulated):
    points = lattice(np.linspace(0, 1, 9), STEP)
    problem = tabulated(points, 0.1 + np.exp(points[:, 0]))
    assert at(problem, "diff(f, y, 2)", cloud(20)) == pytest.approx(0, abs=1e-6)


def test_scattered_points(tabulated):
    points, probes = cloud(400), cloud(2000, 1)
    smooth = np.sin(3 * points[:, 0]) * np.cos(2 * points[:, 1])
    problem, size = tabulated(points, smooth), np.ptp(points, axis=0)
    assert at(problem, "f", probes) == pytest.approx(
        RBFInterpolator(points / size, smooth, kernel="cubic")(probes / size), abs=1e-8
    )
    x, y = (0.2 + 0.6 * probes).T
    assert at(problem, "diff(diff(f, x), y)", np.column_stack([x, y])) == pytest.approx(
        -6 * np.cos(3 * x) * np.sin(2 * y), abs=0.1
    )
    step = at(tabulated(points, 1.0 * (points[:, 0] > 0.5)), "f", np.vstack([probes, lattice([0, 1], [0, 0.3, 1])]))
    assert -1e-9 < step.min() < step.max() < 1 + 1e-9
    plane = tabulated(points, points @ [2, -3], "linear")
    assert at(plane, "f + diff(f, y)", np.column_stack([x, y])) == pytest.approx(2 * x - 3 * y - 3)


@pytest.mark.parametrize(
    ("interpolation", "text"),
    [("previous", "diff(f, x)"), ("linear", "diff(f, x, 2)"), ("shape", "diff(f, x, 3)"), ("spline", "diff(f, x, 4)")],
)
def test_a_derivative_that_the_rows_do_not_determine_is_refused(tabulated, interpolation, text):
    with pytest.raises(InputError, match="do not determine"):
        colloca.solve(tabulated(STEP, np.sin(STEP), interpolation, equations=[f"u = {text}"]), time=5)


def test_a_third_derivative_through_scattered_points_is_refused(tabulated):
    with pytest.raises(InputError, match="do not determine"):
        at(tabulated(cloud(100), cloud(100)[:, 0] ** 3), "diff(diff(diff(f, x), x), y)", cloud(5))


@pytest.mark.parametrize(
    ("gridded", "interpolation", "text"),
    [
        *((True, "shape", text) for text in ("f", "diff(f, x)", "diff(diff(f, x), y)")),
        (True, "spline", "diff(f, y, 2)"),
        (True, "linear", "f"),
        (True, "linear", "diff(f, y)"),
        (True, "previous", "f"),
        *((False, "spline", text) for text in ("f", "diff(f, x)", "diff(diff(f, x), y)")),
        (False, "linear", "f"),
        (False, "linear", "diff(f, x)"),
    ],
)
def test_enclosures_hold_and_tighten(tabulated, gridded, interpolation, text):
    rng = np.random.default_rng(0)
    points = lattice(STEP, np.linspace(0, 1, 23)) if gridded else cloud(150)
    problem = tabulated(points, np.sin(9 * points[:, 1]) + 2 * (points.sum(axis=1) > 1), interpolation)
    lows = cloud(300, 2)
    highs = lows + (1 - lows) * 10 ** rng.uniform(-4, 0, lows.shape)
    inside = lows + (highs - lows) * rng.random((40, *lows.shape))
    found = at(problem, text, inside.reshape(-1, 2)).reshape(40, -1)
    enclosure, size = type(problem.expression(text)).enclosure, np.abs(found).max()
    low, high = enclosure(lows.T, highs.T)
    assert (low <= found.min(axis=0) + 1e-9 * size).all()
    assert (high >= found.max(axis=0) - 1e-9 * size).all()
    low, high = enclosure(lows.T, lows.T + 1e-9)
    assert np.median(high - low) < (1e-3 if gridded or interpolation == "spline" else 0.1) * size


@pytest.mark.parametrize("interpolation", ["shape", "linear"])
def test_an_initial_profile_from_a_table(tabulated, interpolation):
    x = np.linspace(0, 1, 201)
    problem = tabulated(
        x,
        np.sin(np.pi * x),
        interpolation,
        equations=["u_t = 0.1*u_xx"],
        conditions=["u = f at t = 0", "u = 0 on boundary"],
        domain={"t": (0, 1), "x": (0, 1)},
    )
    assert colloca.solve(problem, tol=1e-2)(t=1, x=0.5) == pytest.approx(np.exp(-0.1 * np.pi**2), abs=2e-3)
