"""Rules in boxes that surfaces cut, against exact areas and volumes and the divergence theorem."""

import numpy as np
import pytest
import trimesh

from colloca import Problem
from colloca.geometry.search import BoxIndex, members
from colloca.partition.layout import Layout
from colloca.problem.regions import holding

PI = np.pi
SQUARE, CUBE = "rectangle([0, 0], [1, 1])", "box([0, 0, 0], [1, 1, 1])"
LENS = 2 * np.arccos(0.5) - np.sqrt(3) / 2  # the area that two unit disks share, whose centres are 1 apart

# Each shape, its area or volume, and the length or area of its outline.
SHAPES = [
    (f"{SQUARE} - disk([0.43, 0.52], 0.3)", 1 - 0.09 * PI, 4 + 0.6 * PI),
    (f"{SQUARE} - disk([0.5, 0.5], 0.25) - disk([0.1, 0.13], 1e-4)", 1 - (0.0625 + 1e-8) * PI, 4 + 0.5002 * PI),
    ("disk([0, 0], 1) + disk([1, 0], 1)", 2 * PI - LENS, 8 * PI / 3),
    ("disk([0, 0], 1) + rectangle([0, -1], [2, 1]) + disk([2, 0], 1)", 4 + PI, 4 + 2 * PI),
    ("polygon([[0, 0], [4, 0], [0, 3]]) - disk([0, 0], 1)", 6 - PI / 4, 10 + PI / 2),
    ("rectangle([0, 0], [2, 1]) + rectangle([0, 0], [1.1, 2])", 3.1, 8),
    ("ellipse([0, 0], 1, 0.8, 0.4)", 0.8 * PI, 5.672333577794897),
    (f"{CUBE} - ball([0.45, 0.5, 0.53], 0.4)", 1 - 0.256 * PI / 3, 6 + 0.64 * PI),
    (f"{CUBE} - cylinder([0.5, 0.45, 0.4], [0.5, 0.45, 1], 0.3)", 1 - 0.054 * PI, 6 + 0.36 * PI),
    ("cylinder([0, 0, 0], [1, 2, 2], 1)", 3 * PI, 8 * PI),
    ("ball([0, 0, 0], 1) & ball([0.6, 0, 0.8], 1)", 5 * PI / 12, 2 * PI),
    (f"{CUBE} + box([0.3, 0, 1], [0.6, 1, 1.7])", 1.21, 7.82),
    (
        "cylinder([0, 0, 0], [0, 0, 1], 1) + cylinder([0, 0, 0.5], [0, 0, 2], 1) + ball([0, 0, 2], 1)",
        8 * PI / 3,
        7 * PI,
    ),
]


def layout_of(domain, k="1", conditions=("u = 0 on boundary",), **keys):
    problem = Problem(
        unknowns=["u"],
        equations=["div(k*grad(u)) = 1"],
        conditions=list(conditions),
        domain={"shape": domain} if isinstance(domain, str) else domain,
        define={"k": k},
        **keys,
    )
    return Layout.of(problem, problem.scope.space_axes)


def grid(layout, count, pad=0.0):
    """Boxes that tile the bounding box, or one that is larger by a share `pad`, so that it holds all the outline."""
    width, dimension = layout.high - layout.low, len(layout.axes)
    lines = np.linspace(layout.low - pad * width, layout.high + 1.3 * pad * width, count + 1)
    indices = np.indices((count,) * dimension).reshape(dimension, -1).T
    return np.take_along_axis(lines, indices, 0), np.take_along_axis(lines, indices + 1, 0)


def check_measures(layout, volume, area, count, tolerance):
    rule = layout.volume_rule(*grid(layout, count), 8)
    assert rule.weights.sum() == pytest.approx(volume, rel=tolerance)
    assert (rule.weights > 0).all() and (np.diff(rule.box) >= 0).all()
    assert (layout.regions(rule.points) == rule.region).mean() > 0.9999

    surface = layout.surface_rule(*grid(layout, count, 0.0137), 8)
    assert surface.weights.sum() == pytest.approx(area, rel=tolerance)
    outward = np.where(layout.regions(surface.points + layout.margin * surface.normals) < 0, 1, -1)
    slopes = np.array([1.0, -0.7, 0.4])[: len(layout.axes)] / (layout.high - layout.low)
    flux = surface.weights * outward * (surface.normals @ slopes) * np.exp(surface.points @ slopes)
    source = rule.weights * (slopes @ slopes) * np.exp(rule.points @ slopes)
    assert flux.sum() == pytest.approx(source.sum(), abs=tolerance * np.abs(flux).sum())


@pytest.mark.parametrize(("shape", "volume", "area"), SHAPES)
def test_measures_and_the_divergence_theorem(shape, volume, area):
    layout = layout_of(shape)
    tolerance = 1e-9 if len(layout.axes) == 2 else 2e-5
    check_measures(layout, volume, area, 4, tolerance)
    check_measures(layout, volume, area, 1, 1e-3)


@pytest.mark.parametrize(
    ("test", "dimension", "volume", "area"),
    [
        ("x < 0.3", 1, 1.3, 1),
        ("sin(4*x) > 0", 1, 1, 3),
        ("x^2 + y^2 < 0.49", 2, 0.49 * PI, 1.4 * PI),
        ("sqrt((x - 0.2)^2 + y^2) < 0.001", 2, 1e-6 * PI, 0.002 * PI),
        ("exp(-x^2 - (y - 0.1)^2) > exp(-0.49)", 2, 0.49 * PI, 1.4 * PI),
        ("abs(x) + abs(y) < 0.7", 2, 0.98, 2.8 * np.sqrt(2)),
        ("x < 0.3 and y > 0.1", 2, 1.17, 2.2),
        ("sin(4*x)*cos(3*y) > 0", 2, 2, 10),
        ("(x - 0.1)^2 > 2*y^2", 2, 1.01 * np.sqrt(2), 2 * np.sqrt(6)),
        ("y/x > 2", 2, 0.5, 2 + np.sqrt(5)),
        ("(sqrt(x^2 + y^2) - 0.6)^2 + z^2 < 0.09", 3, 0.108 * PI**2, 0.72 * PI**2),
        ("x + y + z > 2.3", 3, 0.343 / 6, 0.49 * np.sqrt(3) / 2),
    ],
)
def test_interfaces_that_comparisons_place(test, dimension, volume, area):
    layout = layout_of({name: [-1, 1] for name in "xyz"[:dimension]}, f"where({test}, 2, 1)")
    boxes, tolerance = grid(layout, 5), 1e-8 if dimension < 3 else 1e-4
    rule = layout.volume_rule(*boxes, 8)
    assert rule.weights.sum() == pytest.approx(2**dimension, rel=tolerance)
    assert rule.weights[rule.region == 1].sum() == pytest.approx(volume, rel=tolerance)
    assert layout.surface_rule(*boxes, 8).weights.sum() == pytest.approx(area, rel=tolerance)


@pytest.mark.parametrize("kind", ["tube", "ball", "tilted"])
def test_meshes(kind, tmp_path):
    mesh = trimesh.creation.icosphere(3) if kind == "ball" else trimesh.creation.annulus(0.4, 1, 1.5, sections=48)
    if kind == "tilted":
        mesh.apply_transform(trimesh.transformations.rotation_matrix(0.5, [1, 2, 0.3]))
    mesh.export(tmp_path / "part.stl")
    check_measures(layout_of(f"mesh('{tmp_path / 'part.stl'}')"), mesh.volume, mesh.area, 4, 1e-4)


def test_a_plane_shape_beside_a_range():
    layout = layout_of({"z": [0, 2], "shape": "polygon([[0, 0], [4, 0], [0, 3]]) - disk([0, 0], 1)"})
    boxes = grid(layout, 4)
    assert layout.volume_rule(*boxes, 8).weights.sum() == pytest.approx(12 - PI / 2)
    assert layout.surface_rule(*boxes, 8).weights.sum() == pytest.approx(10 + PI)


def test_only_what_passes_through_a_box_cuts_it():
    layout = layout_of("rectangle([0, 0], [2, 1]) + rectangle([0, 0], [1, 2]) - disk([0.3, 0.3], 1e-5)")
    low = np.array([[0, 0], [0.5, 0.5], [1, 0], [1, 1], [0.5, 0.5], [1, 0], [1, 0], [0.3, 0]])
    high = np.array([[1, 1], [1, 1.5], [2, 1], [2, 2], [1.5, 1.5], [1, 1], [1, 2], [0.3, 1]])
    assert layout.is_cut(low, high).tolist() == [True, False, False, False, True, False, True, True]
    rule = layout.volume_rule(low, high, 4)
    assert np.bincount(rule.box, rule.weights)[3:] == pytest.approx([0, 0.75, 1, 2, 1 - 2e-5])


def test_a_sliver_has_the_points_to_fix_a_polynomial():
    layout = layout_of("ball([0, 0, 0], 1)")
    corner = np.full((1, 3), 0.577)
    rule = layout.volume_rule(corner, corner + 0.4, 6)
    scaled = (rule.points - corner) / np.ptp(rule.points, axis=0)
    powers = [power for power in np.ndindex(5, 5, 5) if sum(power) <= 4]
    assert np.linalg.matrix_rank(np.prod(scaled[:, None] ** np.array(powers), axis=2)) == len(powers)
    assert len(rule.points) <= 3 * 6**3


def test_flats_are_the_faces_that_part_something_and_the_ends_of_places():
    conditions = ["u = 1 at y = 0 where x < 0.4", "dn(u) = 0 elsewhere"]
    layout = layout_of("rectangle([0, 0], [2, 1]) + rectangle([0, 0.5], [1, 2])", "where(y > 1.5, 2, 1)", conditions)
    found = {(int(axis), *np.round([*low, *high], 9).tolist()) for axis, low, high in zip(*layout.flats)}
    assert {(1, 1, 1, 2, 1), (0, 1, 1, 1, 2), (1, 0, 1.5, 1, 1.5)} < found
    assert {(each[0], each[1 + each[0]]) for each in found} == {(1, 1), (0, 1), (1, 1.5), (0, 0.4)}


def test_a_layout_without_axes_is_one_point():
    problem = Problem(unknowns=["u"], equations=["u_t = u"], conditions=["u = 1 at t = 0"], domain={"t": [0, 1]})
    layout, nowhere = Layout.of(problem, ()), np.zeros((1, 0))
    assert layout.volume_rule(nowhere, nowhere, 5).weights.tolist() == [1]
    assert not len(layout.surface_rule(nowhere, nowhere, 5).box) and not len(layout.flats.axis)


def test_each_boundary_point_has_its_condition():
    shapes = {"plate": "rectangle([0, 0], [2, 1]) + rectangle([0, 0], [1, 2])", "hole": "disk([0.5, 0.5], 0.2)"}
    conditions = ["u = 0 on hole", "u = 1 at x = 0", "u = 2 on plate where x > 1.5 and y < 1.5", "dn(u) = 0 elsewhere"]
    layout = layout_of("plate - hole", conditions=conditions, shapes=shapes)
    low, high = np.array([[-1, -1], [1.5, -1]]), np.array([[1.5, 3], [3, 3]])
    rule = layout.surface_rule(low, high, 6)
    outward = np.where(layout.regions(rule.points + layout.margin * rule.normals) < 0, 1, -1)[:, None] * rule.normals
    held = np.array([holding(condition, rule.points, outward) for condition in layout.problem.conditions])
    assert (held.sum(axis=0) == 1).all()
    assert held @ rule.weights == pytest.approx([0.4 * PI, 2, 2, 4])


@pytest.mark.parametrize("place", ["on heater", "at y = 0 where 0.2 < x < 0.7", "at y = 0 where inside(heater)"])
@pytest.mark.parametrize("domain", [SQUARE, {"x": [0, 1], "y": [0, 1]}])
def test_the_ends_of_a_place_on_a_wall_reach_into_the_domain(domain, place):
    conditions = [f"dn(u) = 1 {place}", "dn(u) = 0 elsewhere", "integral(u) = 0"]
    flats = layout_of(domain, conditions=conditions, shapes={"heater": "rectangle([0.2, -1], [0.7, 0])"}).flats
    assert {(*low, *high) for low, high in zip(flats.low, flats.high)} == {(0.2, 0, 0.2, 1), (0.7, 0, 0.7, 1)}


@pytest.mark.parametrize("interpolation", ["spline", "linear", "previous"])
def test_a_table_places_an_interface(interpolation, tmp_path):
    (tmp_path / "f.csv").write_text("x,f\n" + "".join(f"{x},{x}\n" for x in np.linspace(0, 1, 5)))
    define = {"f": {"table": str(tmp_path / "f.csv"), "interpolation": interpolation}, "k": "where(f + y > 0.9, 2, 1)"}
    keys = dict(unknowns=["u"], equations=["laplace(u) = k"], conditions=["u = 0 on boundary"])
    layout = Layout.of(Problem(**keys, domain={"x": [0, 1], "y": [0, 1]}, define=define), (0, 1))
    rule = layout.volume_rule(*grid(layout, 4), 6)
    assert rule.weights[rule.region == 0].sum() == pytest.approx(0.525 if interpolation == "previous" else 0.405)


def test_a_level_that_is_undefined_in_places():
    layout = layout_of({"x": [-1, 1], "y": [0, 1]}, "where(y < sqrt(max(0.25 - x^2, 0)), 2, 1)")
    rule = layout.volume_rule(*grid(layout, 7), 8)
    assert rule.weights[rule.region == 1].sum() == pytest.approx(PI / 8, rel=1e-8)


def test_regions_have_no_limit():
    keys = dict(unknowns=["u"], equations=["div(k*grad(u)) = 1"], conditions=["u = 0 on boundary"])
    shapes = {f"grain{n}": f"disk([{n // 7 + 0.5}, {n % 7 + 0.5}], 0.4)" for n in range(49)}
    k = "1 + " + " + ".join(f"where(inside({name}), {n + 1}, 0)" for n, name in enumerate(shapes))
    layout = Layout.of(Problem(**keys, domain={"x": [0, 7], "y": [0, 7]}, define={"k": k}, shapes=shapes), (0, 1))
    rule = layout.volume_rule(*grid(layout, 15), 6)
    areas = np.bincount(np.unique(rule.region, return_inverse=True)[1], rule.weights)
    assert np.sort(areas) == pytest.approx([*[0.16 * PI] * 49, 49 * (1 - 0.16 * PI)])


@pytest.mark.parametrize("dimension", [2, 3])
def test_the_searches_find_what_trying_every_pair_does(dimension):
    rng = np.random.default_rng(dimension)
    low = rng.integers(0, 40, (150, dimension)) / 7
    high = low + rng.integers(0, 9, low.shape) / 7
    points = np.vstack([low, high, rng.uniform(-1, 8, (3000, dimension)), np.full((1, dimension), np.nan)])
    expected = ((low <= points[:, None]) & (points[:, None] <= high)).all(axis=2)
    found = np.zeros_like(expected)
    for box, rows in members(points, low, high):
        found[rows, box] = True
    assert (found == expected).all()
    assert set(zip(*BoxIndex(low, high).pairs(points, points))) == set(zip(*np.nonzero(expected)))


def test_a_face_that_is_all_but_aligned_with_the_axes(tmp_path):
    mesh = trimesh.creation.box([1, 1, 1])
    mesh.apply_transform(trimesh.transformations.rotation_matrix(6e-6, [1, 0, 0]))
    mesh.export(tmp_path / "part.stl")
    layout = layout_of(f"mesh('{tmp_path / 'part.stl'}')")
    assert layout.surface_rule(*grid(layout, 1, 0.1), 8).weights.sum() == pytest.approx(6, rel=1e-4)
