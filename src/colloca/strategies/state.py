"""What a solve leaves behind so that another can go on from there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from colloca.arrays import Array
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.estimate import Evidence
from colloca.assess.verdict import Verdict, relative_error
from colloca.networks.trial import Trial

UNFINISHED = Verdict(
    "failed",
    None,
    (Diagnosis("interrupted", "This is a checkpoint of a solve that had not finished. Go on with 'colloca resume'."),),
)


@dataclass(frozen=True)
class State:
    parts: Sequence[Evidence] = ()  # on the finished time windows
    trials: Sequence[Trial] = ()  # the networks in training, on the whole domain or on the next window
    records: Sequence[dict[str, Any]] = ()  # how each has fared
    guide: Trial | None = None
    marched: Any = None  # a march on cells, as `passes.Marched`

    def within(self, tol: float, natural: Array) -> list[Evidence]:
        """The first windows, as far as they leave room within this tolerance for the rest."""
        count = 0
        while count < len(self.parts) and relative_error(self.parts[: count + 1], natural) <= 0.8 * tol:
            count += 1
        return list(self.parts[:count])
