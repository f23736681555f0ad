"""Interval bounds hold, and features are flagged until samples see them, and no longer."""

import numpy as np
import pytest

import colloca
from colloca.language.evaluate import evaluate
from colloca.language.features import Features
from colloca.language.intervals import Interval, enclose
from colloca.language.nodes import Coordinate, supplied

T = Coordinate.of(0)
NODES = np.polynomial.legendre.leggauss(8)[0]


@pytest.fixture(scope="module")
def read():
    problem = colloca.Problem(
        unknowns=["u", "v"],
        domain={"t": [0, 10]},
        equations=["u_t = 1", "v_t = 1"],
        conditions=["u = 0 at t = 0", "v = 0 at t = 0"],
    )
    return problem.expression


def bisected(expression, start=0.0, end=10.0, along=None):
    """Boxes split until none is flagged: their number, and the samples of the expression in them all."""
    features = Features([expression])
    along = along or {}
    low, high, seen, count = np.array([start]), np.array([end]), [], 0
    for _ in range(30):
        times = low[:, None] + (high - low)[:, None] * (NODES + 1) / 2
        lows, highs, samples = ({T: each} | {jet: f(each) for jet, f in along.items()} for each in (low, high, times))
        flags = features.hidden(lows, highs, samples)
        with np.errstate(all="ignore"):
            seen.append(evaluate(expression, {leaf: each[~flags].ravel() for leaf, each in samples.items()}))
        count += (~flags).sum()
        if not flags.any():
            return count, np.concatenate(seen)
        middle = (low + high)[flags] / 2
        low, high = np.concatenate([low[flags], middle]), np.concatenate([middle, high[flags]])
    raise AssertionError("the splitting does not end")


@pytest.mark.parametrize(
    "text",
    [
        "sin(3*t)*cos(t) - t^3/(1 + t^2)",
        "exp(-t)*tanh(t - 1) + sech(t) + cosh(t/3) - sinh(t/4)",
        "where(t < 1, abs(t), max(t^2, 2 - t)) + atan2(t, t - 1)",
        "tan(t) + 1/t + erf(t) - erfc(2*t) + atan(t)",
        "sqrt(abs(t)) + log(t^2 + 0.1) + 2^t + asin(t/10) - acos(t/9) + t^(-3)",
    ],
)
def test_bounds_hold_and_shrink_with_the_box(read, text):
    rng = np.random.default_rng(0)
    low = rng.uniform(-4, 4, 500)
    for width in (2.0, 1e-7):
        values = evaluate(read(text), {T: low[:, None] + width * rng.random((500, 50))})
        with np.errstate(all="ignore"):
            bounds = enclose(read(text), {T: Interval(low, low + width)})
        assert (bounds.low[:, None] <= values).all() and (values <= bounds.high[:, None]).all()
    assert np.median(bounds.high - bounds.low) < 1e-5


@pytest.mark.parametrize(
    "text",
    [
        "exp(-(t - 3.3)^2/1e-8)",
        "exp(-1e6*(t*t - 6.6*t + 10.89))",
        "1e20*exp(-46 - (t - 3.3)^2/1e-6)",
        "10^(-(t - 3.3)^2/1e-6)",
        "where(abs(t - 3.3) < 1e-4, 1, 0)",
        "where(3 < t < 3.003, 1, 0)",
        "where(t < 3, 0, where(t < 3.003, 1, 0))",
        "max(0, 1 - abs(t - 3.3)/1e-3)*3",
        "tanh((t - 3.3)/1e-4) - tanh((t - 3.301)/1e-4)",
        "1 - tanh((t - 3.3)/1e-4)^2",
        "1/(1 + exp((3.3 - t)/1e-2)) - 1/(1 + exp((3.35 - t)/1e-2))",
        "1e-8/((t - 3.3)^2 + 1e-8)",
        "1e-6/((1 - (t/3.3)^2)^2 + (1e-3*t/3.3)^2)",
        "sin(t/2.1)^20000",
        "exp(-1e5*t)",
        "(sin(1e5*(t - 3.3))/(t - 3.3))^2/1e10",
        "where(t > 9.999, 1, 0)",
    ],
)
def test_splitting_finds_a_narrow_feature_in_few_boxes(read, text):
    count, seen = bisected(read(text))
    assert seen.max() > 0.09
    assert count < 40


@pytest.mark.parametrize(
    "text",
    [
        "exp(-t)*sin(t) + 1/(1 + t) + tanh(t - 5) + t^12",
        "1/t + log(t) + sin(t)/t + 1/sqrt(10 - t) + 1/sin(pi*t/10) + 1/(t + t^2)",
        "where(t > 0, 1, 0) + where(t <= 10, 1, 0) + abs(t)",
        "where(t > 3.3, 1, 0) + where(3*t < 9.9, 2, 0) + where(t^2 >= 3.3^2, 1, 0)",
        "where(t*t - 6*t + 9.001 > 0, 1, 0)",
        "exp(-(t - 10.06)^2/1e-4) + 1/(1 + exp(50*(t + 1)))",
    ],
)
def test_ordinary_coefficients_are_not_flagged(read, text):
    assert bisected(read(text))[0] == 1


def test_a_feature_in_an_unknown_is_found_and_a_near_miss_is_not_flagged(read):
    along = {read("u"): lambda t: 12 * t - 20, read("v"): lambda t: 12 * t - 20.001}
    assert bisected(read("where(abs(u) < 0.01, 1, 0)"), along=along)[1].max() == 1
    assert bisected(read("exp(-(u - t)^2/1e-6)"), along=along)[1].max() > 0.09
    assert bisected(read("max(u, v)"), along=along)[0] == 1


def test_only_switches_in_an_unknown_count_as_switching(read):
    features = Features([read("abs(u - 1) + where(t > 3, 1, 0)")])
    low = {T: np.array([0.0, 0.0, 0.0]), read("u"): np.array([0.0, 1.0, 2.0])}
    high = {T: np.array([5.0, 5.0, 5.0]), read("u"): np.array([2.0, 2.0, 3.0])}
    assert features.switching(low, high).tolist() == [True, False, False]
    assert not Features([read("u^2*sin(t) + value(exp(u), t = 1)")])


def test_a_spike_is_found_in_a_function_that_bounds_itself(read):
    spike = read("max(0, 1 - abs(t - 3.3)/1e-3)")

    def call(orders, times):
        return evaluate(spike, {T: times})

    def enclosure(lows, highs):
        return enclose(spike, {T: Interval(lows[0], highs[0])})

    assert bisected(supplied("table", call, (0,), enclosure=staticmethod(enclosure))(T))[1].max() > 0.3
    assert not Features([supplied("opaque", call, (0,))(T)])


@pytest.mark.parametrize("interpolation", ["linear", "shape"])
@pytest.mark.parametrize("bump", [0, 0.3])
def test_a_small_spike_on_a_tables_slope_is_found(tmp_path, interpolation, bump):
    times = np.union1d(np.linspace(0, 10, 201), [3.31, 3.311, 3.312])
    rows = np.column_stack([times, 5 * times + np.sin(times / 3) + bump * (times == 3.311)])
    np.savetxt(tmp_path / "log.csv", rows, delimiter=",", header="t,f", comments="")
    define = {"f": {"table": str(tmp_path / "log.csv"), "interpolation": interpolation}}
    problem = colloca.Problem(unknowns=["u"], equations=["u = f"], conditions=[], domain={"t": [0, 10]}, define=define)
    count, seen = bisected(problem.expression("f - 5*t - sin(t/3)"))
    assert (seen.max() > 0.03) == bool(bump)
    assert count < (30 if bump else 2)


@pytest.mark.parametrize(
    "text",
    [
        "exp(-(x - 0.37)^2/1e-8)*exp(-(y - 0.61)^2/1e-8)",
        "exp(-(x + y - 0.9)^2/1e-8)*exp(-(x - 0.37)^2/1e-8)",
        "where(abs(x - 0.37) < 1e-4 and 0.61 < y < 0.6101, 1, 0)",
        "where(abs(x - 0.37) < 1e-4, 1/(1 + ((y - 0.61)/1e-4)^2), 0)*exp(-((y - 0.61)/1e-3)^2)",
    ],
)
def test_a_spot_where_two_thin_bands_cross_is_found_without_following_the_bands(text):
    square = colloca.Problem(unknowns=["u"], equations=["u = 0"], conditions=[], domain={"x": [0, 1], "y": [0, 1]})
    expression, leaves = square.expression(text), [square.expression(name) for name in "xy"]
    features = Features([expression])
    shares = np.reshape(np.meshgrid(NODES + 1, NODES + 1), (2, 1, -1)) / 2
    low, width, count, seen = np.zeros((2, 1)), 1.0, 0, 0.0
    while low.size and count < 300:
        samples = dict(zip(leaves, low[:, :, None] + width * shares))
        flags = features.hidden(dict(zip(leaves, low)), dict(zip(leaves, low + width)), samples)
        count += len(flags)
        seen = max(seen, evaluate(expression, samples).max())
        width /= 2
        low = np.hstack([low[:, flags] + width * np.reshape(corner, (2, 1)) for corner in np.ndindex(2, 2)])
    assert count < 300
    assert seen > 0.01


def test_a_switch_that_the_boxes_already_follow_is_not_watched(read):
    source = read("where(t^2 < 1e-6, 1, 0)")
    assert Features([source])
    assert not Features([source], followed=[source.args[0]])
