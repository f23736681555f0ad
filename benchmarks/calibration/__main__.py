"""Solve drawn problems, and compare the verdicts with the true errors.

python -m benchmarks.calibration [--first 0] [--count 320] [--family NAME ...] [--time 30] [--plot FILE.png]

Each line gives the true relative errors, with their estimates in brackets. The exit status is 1 if any is WRONG.
"""

import argparse
import sys

import numpy as np

from .trials import FAMILIES, Trial, family_of, run

ORACLE_ERROR = 1e-9  # a true error below this may be the oracle's, so it says nothing about the estimate


def pairs(trials: list[Trial], of_fields: bool) -> np.ndarray:
    """The true errors and their estimates, of the fields or of the outputs, shaped (2, count)."""
    found = [
        (trial.errors[name], estimate)
        for trial in trials
        for name, estimate in trial.estimates.items()
        if (name == "fields") == of_fields and trial.errors[name] > ORACLE_ERROR
    ]
    return np.reshape(found, (-1, 2)).T


def report(trials: list[Trial]) -> None:
    converged = sum(trial.status == "converged" for trial in trials)
    print(f"\nconverged: {converged} of {len(trials)}, in a median of {np.median([t.seconds for t in trials]):.2f} s")
    print(f"converged with an error above twice the tolerance: {sum(trial.is_wrong for trial in trials)}")
    for label in ("fields", "outputs"):
        errors, estimates = pairs(trials, label == "fields")
        if len(errors):
            spread = ", ".join(f"{each:.3g}" for each in np.percentile(estimates / errors, [0, 5, 50, 95, 100]))
            print(f"estimate over error, for {len(errors)} {label} (least, 5%, median, 95%, most): {spread}")
    if misses := [trial for trial in trials if trial.is_wrong or trial.status != "converged"]:
        print("misses:", *misses, sep="\n")


def plot(trials: list[Trial], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 5), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    ends = np.array([ORACLE_ERROR, 1])
    axes.fill_between(ends, ends / 3, ends * 30, color="0.9", label="a third to 30 times the error")
    axes.plot(ends, ends, color="0.5", linewidth=1)
    for label in ("fields", "outputs"):
        axes.scatter(*pairs(trials, label == "fields"), s=12, label=label)
    axes.set(xlabel="true error", ylabel="estimated error", xlim=ends, ylim=ends)
    axes.legend()
    figure.savefig(path)


def main() -> int:
    names = [family.__name__ for family in FAMILIES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=8 * len(FAMILIES), help="of indices, before families are picked")
    parser.add_argument("--family", nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--time", type=float, default=30, help="seconds for each solve")
    parser.add_argument("--plot")
    options = parser.parse_args()
    trials = []
    for index in range(options.first, options.first + options.count):
        if family_of(index).__name__ in options.family:
            trials.append(run(index, options.time))
            print(trials[-1], flush=True)
    if not trials:
        parser.error("none of these indices is of those families. Raise --count.")
    report(trials)
    if options.plot:
        plot(trials, options.plot)
    return int(any(trial.is_wrong for trial in trials))


if __name__ == "__main__":
    sys.exit(main())
