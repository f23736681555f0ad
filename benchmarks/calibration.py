"""The error estimate against the true error, on random problems with manufactured solutions.

python benchmarks/calibration.py [--count 60] [--first 0] [--plot FILE.png]
"""

import argparse
import math
import random

import numpy as np

import colloca

# Each operator acts on U. The coordinates S and X, Y run over the unit range; c is the strength of a nonlinear term.
OPERATORS = {
    "ode": ("t", "Ds(U) + {a}*U + {c}*U^3", 1),
    "oscillator": ("t", "Ds(Ds(U)) + {b}^2*U + {c}*U^3", 2),
    "two-point": ("x", "-Dx(Dx(U)) + {a}*Dx(U) + {c}*U^3", 0),
    "elliptic": ("xy", "-Dx((1 + X*Y)*Dx(U)) - Dy(Dy(U)) + {a}*U + {c}*U^3", 0),
    "parabolic": ("tx", "Ds(U) - {a}/20*Dx(Dx(U)) + {c}*U*Dx(U)", 1),
    "hyperbolic": ("tx", "Ds(Ds(U)) - {a}*Dx(Dx(U)) + {c}*sin(U)", 2),
}


def apply(operator: str, field: str) -> str:
    """An operator's text, with each D(...) written as a derivative in physical units."""
    text = operator.replace("U", field)
    while (start := max(text.rfind(f"D{axis}(") for axis in "sxy")) >= 0:
        depth, end = 1, start + 3
        while depth:
            depth += {"(": 1, ")": -1}.get(text[end], 0)
            end += 1
        name = text[start + 1].replace("s", "t")
        text = f"{text[:start]}(L{name}*diff({text[start + 3 : end - 1]}, {name})){text[end:]}"
    return text


def manufactured(seed: int) -> tuple[str, colloca.Problem]:
    rng = random.Random(seed)
    kind = list(OPERATORS)[seed % len(OPERATORS)]
    names, operator, starts = OPERATORS[kind]
    operator = operator.format(a=round(rng.uniform(0.3, 3), 2), b=rng.randint(2, 30), c=rng.choice([0, 0, 0.5, 1]))
    units = [{"t": "S", "x": "X", "y": "Y"}[name] for name in names]

    def line(size: float) -> str:
        return " + ".join(f"{rng.uniform(-size, size):.2f}*({unit} - {rng.uniform(0.2, 0.8):.2f})" for unit in units)

    sharp = 10 ** rng.uniform(0.7, 2.5 if len(names) == 1 else 1.4)
    features = {
        "smooth": f"exp({line(1.5)})/2",
        "wave": f"sin({line(25)})",
        "front": f"tanh({line(sharp)})",
        "pulse": f"exp(-{sharp**2:.0f}*({' + '.join(f'({unit} - {rng.uniform(0.2, 0.8):.2f})^2' for unit in units)}))",
        "pole": f"0.1/(0.1 + ({line(2)})^2)",
    }
    feature = rng.choice(list(features))
    size = 10 ** rng.uniform(-6, 6)
    define = {f"L{name}": 10 ** rng.uniform(-6, 6) for name in names}
    define |= {unit: f"{name}/L{name}" for unit, name in zip(units, names)}
    define |= {
        "shape": f"{features[feature]} + 0.5*cos({line(4)})",
        "size": size,
        "base": size * rng.choice([0, 0, 100]),
    }
    define |= {"g": "base + size*shape"}
    conditions = ["u = g at t = 0", "u_t = diff(g, t) at t = 0"][:starts]
    if "x" in names:
        conditions += rng.choice([["u = g on boundary"], ["u_x = diff(g, x) at x = 0", "u = g elsewhere"]])
    problem = colloca.Problem(
        unknowns=["u"],
        equations=[f"{apply(operator, '((u - base)/size)')} = {apply(operator, 'shape')}"],
        conditions=conditions,
        domain={name: (0, f"L{name}") for name in names},
        define=define,
    )
    return f"{kind} {feature}", problem


def measure(seed: int) -> dict:
    name, problem = manufactured(seed)
    rng = np.random.default_rng(seed)
    tol, short = 10.0 ** -rng.integers(3, 8), rng.random() < 0.15
    try:
        solution = colloca.solve(problem, tol=tol, seed=seed, time=0.3 if short else 60)
    except colloca.NotConverged as miss:
        solution = miss.solution
    points = rng.random((30_000, len(problem.coordinates))) * problem.box.width
    gap, exact = solution.evaluate(["u - g", "g"], points)
    error = math.sqrt(np.mean(gap**2)) / exact.std()
    estimate = math.nan if solution.error_estimate is None else solution.error_estimate
    print(
        f"{seed:4} {name:18} tol {tol:.0e} {solution.status:10} estimate {estimate:7.1e} true {error:7.1e} "
        f"{solution.report['seconds']:5.1f} s{' (cut short)' * short}",
        flush=True,
    )
    return dict(tol=tol, short=short, converged=solution.status == "converged", estimate=estimate, error=error)


def plot(runs: list[dict], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes, ends = figure.add_subplot(xscale="log", yscale="log"), np.array([1e-14, 1])
    axes.fill_between(ends, ends / 3, ends * 30, color="0.9", label="a third to 30 times the error")
    axes.plot(ends, ends, color="0.5", linewidth=1)
    for converged, label in (True, "converged"), (False, "inaccurate"):
        pairs = [(run["error"], run["estimate"]) for run in runs if run["converged"] == converged]
        axes.scatter(*np.reshape(pairs, (-1, 2)).T, s=12, label=label)
    axes.set(xlabel="true error", ylabel="estimated error", xlim=ends, ylim=ends)
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--plot")
    options = parser.parse_args()
    runs = [measure(seed) for seed in range(options.first, options.first + options.count)]
    full = [run for run in runs if not run["short"]]
    ratios = np.array([run["estimate"] / run["error"] for run in runs if not math.isnan(run["estimate"])])
    wrong = sum(run["converged"] and run["error"] > 2 * run["tol"] for run in runs)
    print(f"converged with an error above twice the tolerance: {wrong}")
    print(f"converged, of those not cut short: {sum(run['converged'] for run in full)} of {len(full)}")
    print(
        f"estimates from a third to 30 times the error: {np.sum((ratios >= 1 / 3) & (ratios <= 30))} of {len(ratios)}"
    )
    print(f"estimate over error: least {ratios.min():.2f}, median {np.median(ratios):.2f}, most {ratios.max():.1f}")
    if options.plot:
        plot(runs, options.plot)


if __name__ == "__main__":
    main()
