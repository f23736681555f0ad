"""Shapes made of shapes, against exact measures, and the names that their places have."""

import numpy as np
import pytest
from test_layout import PI, check_measures, grid, layout_of

from colloca import InputError, Problem
from colloca.partition.layout import Layout
from colloca.problem.checks import check, gaps
from colloca.problem.describe import describe
from colloca.problem.regions import holding

ELLIPSE = 5.672333577794897  # the perimeter for half axes 1 and 0.8
TRIANGLE = "polygon([[0, 0], [4, 0], [0, 3]])"
SHAPES = [
    ("extrude(ellipse([0, 0], 1, 0.8), 1, -1)", 1.6 * PI, 1.6 * PI + 2 * ELLIPSE),
    (f"extrude({TRIANGLE} - disk([0, 0], 1), 0, 2)", 12 - PI / 2, 32 + PI / 2),
    (f"turn(extrude({TRIANGLE} - disk([0, 0], 1), 0, 2), 0.7, [1, 2, 3], [1, 0, 0])", 12 - PI / 2, 32 + PI / 2),
    (f"revolve({TRIANGLE})", 16 * PI, 36 * PI),
    ("revolve(disk([2, 0], 1))", 4 * PI**2, 8 * PI**2),
    ("revolve(disk([0, 1], 1))", 4 * PI / 3, 4 * PI),
    ("revolve(rectangle([0, 0], [1, 1]) + rectangle([0, 1], [2, 1.7]))", 3.8 * PI, 12.8 * PI),
    # A shaft with a fillet. By Pappus's theorem, a quarter disk and a quarter circle are turned.
    (
        "revolve(rectangle([0, 0], [2, 1]) + rectangle([0, 1], [1, 3]) + rectangle([1, 1], [2, 2]) - disk([2, 2], 1))",
        29 * PI / 3 - PI**2,
        9 * PI + 2 * PI**2,
    ),
    (f"mirror(turn(move({TRIANGLE}, [1, 2]), 0.3, [1, 1]), [1, 2]) ", 6, 12),
    (f"{TRIANGLE} + mirror({TRIANGLE}, [1, 0])", 12, 18),
    ("rectangle([0, 0], [3, 2]) - repeat(disk([0.5, 0.5], 0.4), [1, 1], [3, 2])", 6 - 0.96 * PI, 10 + 4.8 * PI),
    ("disk([0, 0], 1) - repeat(disk([0.6, 0], 0.3), 2*pi/5, 5)", 0.55 * PI, 5 * PI),
    ("repeat(box([0, 0, 0], [1, 1, 1]), [0.5, 0, 0], 3)", 2, 10),
]


def problem_on(shape, conditions, **shapes):
    keys = dict(unknowns=["u"], equations=["laplace(u) = 1"], conditions=conditions)
    return Problem(**keys, domain={"shape": shape}, shapes=shapes)


def sizes(problem):
    """Of each condition's place. Every point of the outline must have just one."""
    layout = Layout.of(problem, problem.scope.space_axes)
    rule = layout.surface_rule(*grid(layout, 5, 0.0137), 6)
    outward = np.where(layout.regions(rule.points + layout.margin * rule.normals) < 0, 1, -1)[:, None] * rule.normals
    held = np.array([holding(condition, rule.points, outward) for condition in problem.conditions])
    assert (held.sum(axis=0) == 1).all()
    return held @ rule.weights


@pytest.mark.parametrize(("shape", "volume", "area"), SHAPES)
def test_measures(shape, volume, area):
    layout = layout_of(shape)
    check_measures(layout, volume, area, 6, 1e-9 if len(layout.axes) == 2 else 2e-5)
    assert sizes(layout.problem) == pytest.approx([area], rel=1e-3)
    sampled = float(describe(layout.problem)[-1].split()[-1].strip(")"))
    assert sampled == pytest.approx(area, rel=0.01)


@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [
        ("turn(rectangle([1, 0], [3, 1]), pi/2)", (-1, 1), (0, 3)),
        ("turn(box([1, 0, 0], [3, 1, 1]), pi/2, [0, 1, 0])", (0, 0, -3), (1, 1, -1)),
        ("turn(disk([1, 0], 1), pi/6)", (np.sqrt(0.75) - 1, -0.5), (np.sqrt(0.75) + 1, 1.5)),
        ("mirror(rectangle([1, 0], [3, 1]), [2, 0], [4, 0])", (5, 0), (7, 1)),
    ],
)
def test_where_a_motion_puts_a_shape(shape, low, high):
    box = problem_on(shape, ["u = 0 on boundary"]).box
    assert [*box.low, *box.high] == pytest.approx([*low, *high], abs=1e-14)


def test_a_flat_shape_names_the_wall_that_it_sweeps_out():
    conditions = ["u = 0 on hole", "u = 1 on plate", "u = 2 on part_top", "u = 3 elsewhere"]
    shapes = dict(
        plate="rectangle([0, 0], [2, 1])", hole="disk([0.5, 0.5], 0.3)", part="extrude(plate - holes, 0, 0.5)"
    )
    problem = problem_on("move(part, [1, 2, 3])", conditions, holes="repeat(hole, [1, 0], 2)", **shapes)
    assert sizes(problem) == pytest.approx([0.6 * PI, 3, 2 - 0.18 * PI, 2 - 0.18 * PI], rel=1e-3)
    assert not gaps(problem)


def test_a_shape_that_is_used_as_drawn_keeps_its_name_to_itself():
    shapes = dict(plate="rectangle([0, 0], [2, 1])", first="disk([0.5, 0.5], 0.2)", second="move(first, [1, 0])")
    conditions = ["u = 0 on first", "u = 1 on second, left", "u = 2 on plate_top", "u = 3 elsewhere"]
    problem = problem_on("plate - first - second", conditions, **shapes)
    assert sizes(problem) == pytest.approx([0.4 * PI, 0.4 * PI + 1, 2, 3], rel=1e-6)


def test_a_side_is_only_the_part_that_bounds_the_domain():
    shapes = dict(base="rectangle([0, 0], [3, 1])", fin="rectangle([1, 1], [1.5, 2])")
    conditions = ["u = 0 on base_top", "u = 1 on fin_left", "u = 2 on top", "u = 3 elsewhere"]
    assert sizes(problem_on("base + fin", conditions, **shapes)) == pytest.approx([2.5, 1, 0.5, 6])


def test_the_sides_of_a_plain_box_have_names():
    conditions = ["u = 0 on left, top", "u = 1 elsewhere"]
    problem = Problem(
        unknowns=["u"], equations=["laplace(u) = 1"], conditions=conditions, domain={"y": [0, 1], "x": [0, 2]}
    )
    assert {patch.face for patch in problem.conditions[0].patches} == {(1, -1), (0, 1)}


@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ("extrud(ellipse([0, 0], 2, 1), 0, 1)", "'extrud' is not a kind of shape. Did you mean 'extrude'"),
        ("rotate(disk([0, 0], 1), 1)", "Did you mean 'turn'"),
        ("extrude(elipse([0, 0], 2, 1), 0, 1)", "Did you mean 'ellipse'"),
        ("extrude(disk([0, 0], 1), 1)", r"Write extrude\(shape, z0, z1\)"),
        ("extrude(disk([0, 0], 1), 1, 1)", "no height"),
        ("extrude(ball([0, 0, 0], 1), 0, 1)", "this one is solid"),
        ("revolve(disk([-2, 0], 1))", "no x above zero"),
        ("move(ball([0, 0, 0], 1), [1, 0])", r"move\(shape, \[dx, dy, dz\]\)"),
        ("move(disk([0, 0], 1), [[1, 0], 2])", r"move\(shape, \[dx, dy\]\)"),
        ("mirror(disk([0, 0], 1), [0, 0])", "cannot be zero"),
        ("turn(disk([0, 0], 1), [0, 0], 1)", "arguments of turn"),
        ("repeat(disk([0, 0], 1), [3, 3], [2.5, 1])", "whole number"),
        ("repeat(disk([0, 0], 1), [3, 3], [1e9, 1e9])", "5000 parts"),
        ("repeat(repeat(disk([0, 0], 1), [3, 0], 100), [0, 3], 100)", "5000 parts"),
    ],
)
def test_errors_blame_the_right_word(shape, words):
    with pytest.raises(InputError, match=words):
        problem_on(shape, ["u = 0 on boundary"])


def test_each_of_many_holes_has_its_own_condition():
    holes = {f"hole{n}": f"disk([{n // 16 + 0.5}, {n % 16 + 0.5}], 0.25)" for n in range(256)}
    conditions = [*(f"u = {n} on hole{n}" for n in range(256)), "dn(u) = 0 elsewhere"]
    problem = problem_on(" - ".join(["rectangle([0, 0], [16, 16])", *holes]), conditions, **holes)
    check(problem)
    assert sizes(problem) == pytest.approx([*[PI / 2] * 256, 64], rel=1e-3)


def test_a_place_is_described_by_its_whole_length_and_a_global_condition_has_none():
    holes = "repeat(disk([0.5, 0.5], 0.25), [1, 1], [6, 4])"
    conditions = ["dn(u) = 1 on holes", "dn(u) = 0 elsewhere", "integral(u) = 0"]
    lines = describe(problem_on("rectangle([0, 0], [6, 4]) - holes", conditions, holes=holes))
    assert "  dn(u) = 1 on holes  (boundary: a length of 37.7)" in lines
    assert "  integral(u) = 0  (global)" in lines


def test_a_boundary_group_wins_over_a_group_of_cells_with_its_name(tmp_path):
    lines = ["$MeshFormat", "2.2 0 8", "$EndMeshFormat", "$PhysicalNames", "2", '1 1 "pipe"', '2 2 "pipe"']
    lines += ["$EndPhysicalNames", "$Nodes", "3", "1 0 0 0", "2 4 0 0", "3 0 3 0", "$EndNodes"]
    lines += ["$Elements", "2", "1 1 2 1 1 1 2", "2 2 2 2 1 1 2 3", "$EndElements", ""]
    (tmp_path / "part.msh").write_text("\n".join(lines))
    problem = problem_on(f"turn(mesh('{tmp_path / 'part.msh'}'), 0.4)", ["u = 0 on pipe", "u = 1 elsewhere"])
    assert sizes(problem) == pytest.approx([4, 8])


def test_only_dense_networks_limit_the_number_of_materials():
    shapes = {f"grain{n}": f"disk([{n + 0.5}, 0.5], 0.3)" for n in range(26)}
    k = "1 + " + " + ".join(f"where(inside({name}), {n + 1}, 0)" for n, name in enumerate(shapes))
    keys = dict(unknowns=["u"], equations=["div(k*grad(u)) = 1"], conditions=["u = 0 on boundary"])
    problem = Problem(**keys, domain={"x": [0, 26], "y": [0, 1]}, define={"k": k}, shapes=shapes)
    check(problem)
    assert "Regions: 27, with values and fluxes matched between them" in describe(problem)
    with pytest.raises(InputError, match="more than 24 regions"):
        problem.divided()
