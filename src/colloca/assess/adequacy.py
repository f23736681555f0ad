"""Whether a model fits its readings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from colloca.arrays import Floats, rms
from colloca.assess.diagnosis import Diagnosis
from colloca.discretise.series import spread
from colloca.problem.data import Readings
from colloca.problem.problem import Problem


def adequacy(
    problem: Problem, series: Sequence[Floats], taken: Sequence[float], error: float
) -> tuple[list[dict[str, Any]], tuple[Diagnosis, ...]]:
    """Each series' entry in the report, and a diagnosis for each that the model does not fit.

    `series` has the misfits of each of the problem's readings, and `taken` the freedoms that the fit took from them.
    """
    entries, reasons = [], []
    for readings, misfits, used in zip(problem.readings, series, taken):
        spare = max(len(misfits) - used, 1.0)
        misfit, scatter = float(np.sqrt(misfits @ misfits / spare)), _scatter(readings, misfits)
        real = misfit > 5 * error * spread(readings) + 1e-9 * np.abs(readings.values).max()
        patterned = bool(real and len(misfits) > 10 and misfit > (1.2 + 3 / np.sqrt(len(misfits))) * scatter)
        entries.append(
            {
                "name": readings.name,
                "of": readings.text,
                "count": len(misfits),
                "misfit": misfit,
                "patterned": patterned,
            }
        )
        if readings.sigma is not None:
            wrong, against = misfit > readings.sigma * (2 + 3 / np.sqrt(spare)), f"a stated noise of {readings.sigma:g}"
        else:
            # With no stated noise, only a misfit that is both large and far smoother than noise is surely the model's.
            wrong = misfit > 0.15 * spread(readings) and (misfit > 3 * scatter or not readings.values.std())
            against = f"a scatter between neighbours of {scatter:.2g}"
        if real and wrong:
            place = problem.spell(readings.points[np.abs(misfits).argmax()])
            message = (
                f"The model does not fit the {readings} in {readings.name}: they are off by {misfit:.2g}, against "
                f"{against}, and most near {place}. Check the equations, the units and sigma, or try other guesses."
            )
            reasons.append(Diagnosis("model-mismatch", message))
    return entries, tuple(reasons)


def _scatter(readings: Readings, misfits: Floats) -> float:
    """The noise, as the difference between neighbouring readings' misfits shows it."""
    from scipy.spatial import KDTree

    if len(misfits) < 2:
        return 0.0
    step = len(misfits) // 20_000 + 1
    unit = readings.points[::step] / np.maximum(np.ptp(readings.points, axis=0), 1e-300)
    pairs = KDTree(unit).query(unit, 2)[1]
    return float(rms(np.diff(misfits[::step][pairs], axis=1)) / np.sqrt(2))
