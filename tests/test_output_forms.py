"""Reading [outputs], extremes, integrals over the boundary, count and interpolation."""

import math

import pytest

from colloca import InputError, Problem
from colloca.language.grammar import parse
from colloca.language.nodes import Coordinate, Derived, Extreme, Held, Integrated, Summed, find
from colloca.problem.schema import read_toml


def square(**keys):
    given = dict(unknowns="u", equations="laplace(u) = 1", conditions="u = 0 on boundary")
    return Problem(**(given | {"domain": {"x": [0, 1], "y": [0, 2]}} | keys))


def test_outputs_use_one_another_and_may_repeat_a_definition():
    outputs = {"twice": "2*total", "total": "total", "maximum": "maximum(u)", "span": "maximum - minimum(u)"}
    problem = square(define={"total": "integral(u)"}, outputs=outputs)
    assert list(problem.outputs) == list(outputs)
    assert problem.outputs["twice"] == 2 * problem.outputs["total"] == problem.expression("twice")
    assert {node.sign for node in find(Extreme, problem.outputs["span"])} == {1, -1}


def test_nodes_carry_the_part_of_the_boundary():
    problem = square(
        shapes={"hole": "disk([0, 0], 1)"},
        domain={"shape": "disk([0, 0], 2) - hole"},
        outputs={"flow": "integral(dn(u), hole)", "total": "integral(u)", "peak": "maximum(dn(u), hole)"},
    )
    assert [find((Summed, Extreme), output)[0].part for output in problem.outputs.values()] == ["hole", None, "hole"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"outputs": {"a": "value(u, x = 0)"}}, "output 'a': it still depends on y"),
        ({"outputs": {"a": "integral(grad(u))"}}, "is a vector"),
        ({"outputs": {"a": "b", "b": "a"}}, "circle"),
        ({"outputs": {"u": "integral(u)"}}, "already declared"),
        ({"outputs": {"a": "maximum(u, nowhere)"}}, "'nowhere' is not a shape"),
        ({"outputs": {"a": "maximum(u, x)"}}, "runs over all coordinates"),
        ({"outputs": {"a": "maximum(dn(u))"}}, "only in boundary conditions"),
        ({"equations": "laplace(u) = maximum(u)"}, "belong in .outputs."),
        ({"conditions": ["u = 0 on boundary", "maximum(u) = 1"]}, "belong in .outputs."),
        ({"infer": {"k": {"guess": 1, "count": 0}}}, "count must be a whole number"),
        ({"infer": {"k": {"guess": 1, "count": 2}}, "minimize": "k^2"}, "several eigenvalues"),
        ({"define": {"g": {"table": "g.csv", "interpolation": "cubic"}}}, "interpolation must be"),
    ],
)
def test_faults_are_named(keys, message):
    with pytest.raises(InputError, match=message):
        square(**keys)


def test_pasted_spaces_are_read():
    assert read_toml('ν\xa0=\xa0\xa0[1,\xa02]\nfile\xa0= "a\xa0b"') == {"ν": [1, 2], "file": "a\xa0b"}


def test_a_shape_is_an_argument_of_a_shape():
    made = parse("repeat(extrude(a & disk([0, 0], 1) - move, 0, 1), [1, 1], [2, 2])", "shape").children[0]
    assert [str(made.children[0]), made.children[1].data] == ["repeat", "shape"]


@pytest.mark.parametrize(
    ("keys", "integrand", "expected"),
    [
        ({}, "1", 6),
        ({}, "dot([x^2, y], normal)", 4),
        ({"conditions": ["periodic in x", "u = 0 on boundary"]}, "1", 2),
        ({"domain": {"r": [0, 2], "theta": [0, 1]}, "coordinates": "polar"}, "1", 6),
        ({"domain": {"r": [0, 1], "z": [0, 3]}, "coordinates": "axisymmetric"}, "1", 8 * math.pi),
    ],
)
def test_integral_over_the_boundary_of_a_box(keys, integrand, expected):
    problem = square(**keys)
    assert float(by_quadrature(problem.expression(f"integral({integrand}, boundary)"), problem)) == pytest.approx(
        expected
    )


def test_integral_over_a_side_of_a_box():
    problem = square(domain={"y": [0, 2], "x": [0, 1]})
    integrals = [problem.expression(f"integral(x*y*normal[1], {side})") for side in ("top", "right")]
    assert [float(by_quadrature(each, problem)) for each in integrals] == [1, 0]


def test_fluxes_can_be_kept_as_written():
    problem = square(equations="div((1 + u)*grad(u)) + diff(u^2, y) = 1")
    (residual,) = problem.equations_with(Derived)
    fluxes = {(problem.expression(text), axis) for text, axis in [("(1 + u)*u_x", 0), ("(1 + u)*u_y", 1), ("u^2", 1)]}
    assert {node.args for node in find(Derived, residual)} == fluxes


def by_quadrature(expression, problem):
    """Held values and integrals of polynomials, worked out by SymPy."""
    if not isinstance(expression, Held):
        return (
            expression.func(*(by_quadrature(part, problem) for part in expression.args))
            if expression.args
            else expression
        )
    inner = by_quadrature(expression.args[0], problem)
    axis = expression.axes[0]
    if isinstance(expression, Integrated):
        return inner.integrate((Coordinate.of(axis), *problem.box.ends(axis)))
    return inner.subs(Coordinate.of(axis), expression.args[2])
