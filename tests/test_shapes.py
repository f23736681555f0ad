"""Shapes against their known measures and the divergence theorem, and mesh files that the tests write themselves."""

import meshio
import numpy as np
import pytest
import trimesh
from scipy.special import ellipe

import colloca
from colloca import InputError
from colloca.discretise.system import formula_in
from colloca.problem.checks import check, gaps

PI = np.pi
LENS = 2 * PI / 3 - np.sqrt(3) / 2
# Each with its area and perimeter, or its volume and surface.
SHAPES = {
    "rectangle([2, 1], [0, 0]) - disk([1, 0.5], 0.25)": (2 - PI / 16, 6 + PI / 2),
    "rectangle([0, 0], [1, 1]) - rectangle([0.5, 0.5], [1, 1])": (0.75, 4),
    "rectangle([0, 0], [2, 1]) + rectangle([1, 0], [3, 1]) + rectangle([3, 0], [4, 1])": (4, 10),
    "disk([0, 0], 1) & disk([1, 0], 1)": (LENS, 4 * PI / 3),
    "disk([0, 0], 1) + disk([1, 0], 1)": (2 * PI - LENS, 8 * PI / 3),
    "ellipse([5, 5], 3, 1, 0.4)": (3 * PI, 12 * ellipe(8 / 9)),
    "polygon([[0, 0], [3e-6, 0], [0, 4e-6], [0, 0]])": (6e-12, 12e-6),
    "box([0, 0, 0], [1, 2, 1]) - cylinder([0.5, 1, 0], [0.5, 1, 1], 0.25)": (2 - PI / 16, 10 + 3 * PI / 8),
    "ball([0, 0, 0], 1) & box([-1, -1, 0], [1, 1, 1])": (2 * PI / 3, 3 * PI),
    "cylinder([0, 0, 0], [1, 2, 2], 0.5)": (0.75 * PI, 3.5 * PI),
}


def on(shape, conditions=("u = 0 on boundary",), **shapes):
    keys = dict(unknowns=["u"], equations=["laplace(u) = 1"], conditions=list(conditions))
    return colloca.Problem(**keys, domain={"shape": shape}, shapes=shapes)


def number(problem, text):
    formula, point = formula_in(problem, [problem.expression(text)]), problem.box.centre[None]
    return formula.values(None, formula.site(point, problem.domain.interior))[0, 0]


def measure(patch):
    points = patch.candidates(40_000, np.random.default_rng(0), 0)
    return patch.outline.surface.measure * patch.holds(points).mean()


@pytest.mark.parametrize("text", SHAPES)
def test_samples_give_the_volume_and_the_surface(text):
    problem, rng, (volume, surface) = on(text), np.random.default_rng(0), SHAPES[text]
    domain = problem.domain
    assert domain.contains(problem.box.sample(50_000, rng)).mean() * np.prod(problem.box.width) == pytest.approx(
        volume, 0.01
    )
    assert sum(map(measure, domain.rims)) == pytest.approx(surface, 0.01)
    points = domain.interior.sample(20_000, rng)
    assert points[:, 0].var() + points[:, 0].mean() ** 2 == pytest.approx(
        number(problem, "integral(x^2)") / volume, 0.02
    )
    for rim in domain.rims:
        assert not np.isnan(domain.admitted(rim.sample(200, rng, 0.5))).any()


@pytest.mark.parametrize("text", SHAPES)
def test_the_divergence_theorem(text):
    problem, (volume, surface) = on(text), SHAPES[text]
    flat, size = len(problem.coordinates) == 2, problem.box.width.max()
    a, b, c = np.random.default_rng(len(text)).uniform(0.5, 2, 3) / size
    field = f"[exp({a}*x)*cos({b}*y), {c}*y + {a * b}*x^2{'' if flat else f', sin({c}*z)'}]"
    inside, through = (
        number(problem, f"integral(div({field}))"),
        number(problem, f"integral(dot({field}, normal), boundary)"),
    )
    precision = 1e-6 if flat else 0.01
    assert inside == pytest.approx(through, precision)
    assert number(problem, "integral(1)") == pytest.approx(volume, precision)
    assert number(problem, "integral(1, boundary)") == pytest.approx(surface, precision)


def test_small_holes_and_thin_fins_get_points():
    problem = on("rectangle([0, 0], [1, 1]) - disk([0.3, 0.3], 1e-5) + rectangle([1, 0.5], [2, 0.50001])")
    points = problem.domain.interior.sample(2000, np.random.default_rng(0), 0.4)
    assert (np.linalg.norm(points - 0.3, axis=1) < 1e-4).sum() > 10
    assert (points[:, 0] > 1).sum() > 3
    assert problem.domain.contains(points).all()


def test_places_share_out_the_boundary():
    conditions = ["u = 0 on hole", "dn(u) = 0 at x = 0", "u = 1 on plate where y > 0.999999", "u = 2 elsewhere"]
    problem = on("plate - hole", conditions, plate="rectangle([0, 0], [1, 1])", hole="disk([0, 0], 0.2)")
    lengths = [sum(map(measure, condition.patches)) for condition in problem.conditions]
    assert lengths == pytest.approx([0.1 * PI, 0.8, 1, 1.8], 0.01)
    (hole,) = problem.conditions[0].patches
    points = hole.sample(20, np.random.default_rng(0))
    assert hole.normals(points) == pytest.approx(-points / 0.2)
    assert not gaps(problem)
    assert "no condition around" in gaps(on("disk([0, 0], 1) - a", ["u = 0 on a"], a="disk([0, 0], 0.5)"))[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (dict(shape="plate - hol", plate="rectangle([0, 0], [1, 1])", hole="disk([0, 0], 1)"), "Did you mean 'hole'"),
        (dict(shape="circle([0, 0], 1)"), "Did you mean 'disk'"),
        (dict(shape="disk(0, 0, 1)"), r"Write disk\(\[x, y\], radius\)"),
        (dict(shape="disk([0, 0], -1)"), "no size"),
        (dict(shape="disk([0, 0], 1) - disk([0, 0], 2)"), "nothing is left"),
        (dict(shape="disk([0, 0], 1) - ball([0, 0, 0], 0.2)"), "flat shape"),
        (dict(shape="polygon([[0, 0], [1, 1], [1, 0], [0, 1]])"), "sides 1 and 3"),
        (dict(shape="a", a="b", b="a"), "circle"),
        (dict(shape="s40", s0="disk([0, 0], 1)", **{f"s{n + 1}": f"s{n} + s{n}" for n in range(40)}), "5000 parts"),
        (dict(shape="mesh('absent.stl')"), "no such file"),
        (dict(shape="mesh(part.stl)"), r"mesh\('part.stl'\)"),
        (dict(shape="disk([0, 0], 1)", conditions=["u = 0 on a"], a="disk([0, 0], 0.5)"), "selects nothing"),
        (dict(shape="disk([0, 0], 1)", conditions=["dn(u) = 0 at x = 0"]), "inside the domain"),
        (dict(shape="rectangle([0, 0], [1, 1])", conditions=["u = 0 on boundary", "u = 1 at x = 1"]), "contradict"),
    ],
)
def test_errors_name_the_cause(arguments, words):
    with pytest.raises(InputError, match=words):
        check(on(**arguments))


@pytest.mark.parametrize("kind", ["stl", "stl_ascii"])
def test_stl_files(tmp_path, kind):
    ring = trimesh.creation.annulus(0.5, 1, 0.4, sections=200)
    ring.export(path := tmp_path / "ring.STL", file_type=kind)
    if kind == "stl":  # as some CAD programs start a binary file
        path.write_bytes(b"solid" + path.read_bytes()[5:])
    problem = on(f"mesh('{path}')")
    assert number(problem, "integral(1)") == pytest.approx(ring.volume, 0.01)
    assert number(problem, "integral(x*normal[1], boundary)") == pytest.approx(ring.volume, 0.01)


def test_open_and_damaged_files_are_refused(tmp_path):
    cube = trimesh.creation.box()
    trimesh.Trimesh(cube.vertices, cube.faces[1:]).export(tmp_path / "open.stl")
    with pytest.raises(InputError, match=r"not closed.*3 open edges"):
        on(f"mesh('{tmp_path / 'open.stl'}')")
    for name in "bad.msh", "bad.stl":
        (tmp_path / name).write_text("$MeshFormat\nnonsense")
        with pytest.raises(InputError, match="Export it again"):
            on(f"mesh('{tmp_path / name}')")


@pytest.mark.parametrize("binary", [False, True])
def test_gmsh_groups_name_places_and_materials(tmp_path, binary):
    points = [(x, y, 0.0) for x in (0, 1, 3) for y in (0, 1)]
    cells = [("line", [[0, 1], [4, 5]]), ("quad", [[0, 2, 3, 1]]), ("triangle", [[2, 4, 5], [2, 5, 3]])]
    tags = {key: [[1, 2], [3], [4, 4]] for key in ("gmsh:physical", "gmsh:geometrical")}
    names = {"hot end": [1, 1], "copper": [3, 2], "glass": [4, 2]}
    meshio.gmsh.write(tmp_path / "bar.msh", meshio.Mesh(points, cells, cell_data=tags, field_data=names), "2.2", binary)
    (tmp_path / "bar.toml").write_text(
        """unknowns = ["T"]
        equations = ["div(where(inside(copper), 4, 1)*grad(T)) = 0"]
        conditions = ["T = 9 on hot_end", "T = 0 on group2", "dn(T) = 0 elsewhere"]
        domain.shape = "mesh('bar.msh')"
        """
    )
    colloca.solve(colloca.Problem.load(tmp_path / "bar.toml"), tol=1e-6).save(tmp_path / "run")
    (tmp_path / "bar.msh").unlink()
    assert colloca.load(tmp_path / "run")(x=[0, 1, 2, 3], y=1) == pytest.approx([9, 8, 4, 0], abs=1e-4)
