import numpy as np
import pytest
from conftest import heat

from colloca import InputError, Problem
from colloca.examples import catalogue
from colloca.problem.checks import check, gaps

START = "u = sin(pi*x) at t = 0"


def plate(*conditions, unknowns=("u",)):
    equations = [f"laplace({name}) = 0" for name in unknowns]
    return Problem(unknowns=unknowns, equations=equations, conditions=conditions, domain={"x": (0, 1), "y": (0, 1)})


def length(condition):
    """Of a condition's place on the unit square."""
    return sum(len(patch.keep(patch.box.sample(1000, np.random.default_rng(0)))) for patch in condition.patches) / 1000


def test_places():
    problem = plate("u = 0 elsewhere", "u = 1 at y = 1 where x < 0.25", "dn(u) = 0 at x = 0", "u = 0 at x = 1, y = 0")
    lengths = {condition.text: length(condition) for condition in problem.conditions}
    assert lengths["u = 1 at y = 1 where x < 0.25"] == pytest.approx(0.25, abs=0.01)
    assert lengths["u = 0 elsewhere"] == pytest.approx(2.75, abs=0.01)


def test_elsewhere_looks_only_at_its_own_unknown():
    problem = plate(
        "u = 1 at y = 1",
        "v = 1 at y = 0",
        "v = 1 at x = 0",
        "u = 0 elsewhere",
        "u + v = 0 elsewhere",
        unknowns=("u", "v"),
    )
    assert [length(condition) for condition in problem.conditions[3:]] == [3, 1]


def test_periodic_faces_are_no_boundary():
    problem = plate("u periodic in x", "u = 0 on boundary", "v = 0 on boundary", unknowns=("u", "v"))
    assert [length(condition) for condition in problem.conditions] == [2, 4]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        (dict(equation=["u = 0"]), "Did you mean 'equations'"),
        (dict(domain={"t": (0, 1), "x": (1, 0)}), "smaller bound first"),
        (dict(domain={"t": (0, 1), "x": (0, 1, 2)}), "two bounds"),
        (dict(domain={"t": (0, 1), "x": (0, "x")}), "this one depends on x"),
        (dict(define={"k": 1, "u_x": 2}), "derivative of 'u'"),
        (dict(define={"k": 1, "x": 2}), "declared twice"),
        (dict(define={"k": True}), "define.k"),
        (dict(parameters={"a": [0]}), "two bounds"),
        (dict(format=2), "Upgrade"),
        (dict(conditions=[START, "u = 0 at x = 2"]), "x=2 is outside"),
        (dict(conditions=[START, "u = 0 on boundary where x > 3"]), "selects nothing"),
        (dict(conditions=[START, "u = 0"]), "no place"),
        (dict(conditions=[START, "dn(u) = 0 at x = 0.5"]), "only on the boundary"),
        (dict(conditions=[START, "k = 1 at x = 0"]), "no unknown"),
        (dict(conditions=["u = 0 on boundary"]), "'u = ... at t = 0'"),
        (dict(equations=["u_tt = u_xx"]), "'u_t = ... at t = 0'"),
        (dict(equations=["u_t = u_xx", "u = 0"]), "number of equations"),
        (dict(equations=["u_t = u_xx + u*log(x - 0.5)"]), "log is not a finite"),
        (dict(equations=["u_t = where(x < 0.5, 1, 2)*u_xx"]), r"div\(k\*grad\(u\)\)"),
        (dict(conditions=[START, "u = 0 on boundary", "2*u = 1 at x = 1"]), "contradict.*both 0 and 0.5"),
        (dict(domain={"t": (0, 1), "r": (0, 1)}, equations=["u_t = laplace(u)"], conditions=[]), "Cartesian"),
    ],
)
def test_faults_are_named(changes, words):
    with pytest.raises(InputError, match=words):
        check(heat(**changes))


def test_sound_problems_pass_the_checks():
    guarded = heat(equations=["where(x < 0.5, 1, 2)*u_t = u_xx + where(x > 0.5, u*sqrt(x - 0.5), 0)"])
    for problem in guarded, *map(Problem.load, catalogue().values()):
        check(problem)
        assert gaps(problem) == []


def test_a_bare_face_is_noted():
    assert gaps(plate("u = 0 on boundary where y < 1")) == ["y = 1 has no condition, or only on a part"]


def test_files_as_windows_saves_them(tmp_path):
    path = tmp_path / "burgers.toml"
    path.write_bytes(b"\xef\xbb\xbf" + catalogue()["burgers"].read_bytes().replace(b"\n", b"\r\n"))
    assert Problem.load(path).statement == Problem.load(catalogue()["burgers"]).statement


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[define]\nk = 4*pi", "line 2.*quotes"),
        ('[domain]\nx = [0, 1]\nunknowns = ["u"]', "above the first"),
        ("", "missing"),
    ],
)
def test_bad_files(tmp_path, text, words):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=f"bad.toml: .*{words}"):
        Problem.load(tmp_path / "bad.toml")
