"""What training looked like as it went, kept to a bounded size."""

from dataclasses import dataclass, field

from colloca.networks.trial import Trial

_LOSSES, _SNAPSHOTS = 600, 8


@dataclass
class History:
    steps: list[int] = field(default_factory=list)
    losses: list[dict[str, float]] = field(default_factory=list)  # each kind of term's mean square, at those steps
    snapshots: list[tuple[int, Trial]] = field(default_factory=list)

    def wants(self, step: int) -> bool:
        return not self.steps or step - self.steps[-1] >= step // _LOSSES

    def add(self, step: int, losses: dict[str, float], trial: Trial | None = None) -> None:
        self.steps.append(step)
        self.losses.append(losses)
        if len(self.steps) > 2 * _LOSSES:
            del self.steps[1::2], self.losses[1::2]
        if trial:
            self.snapshots.append((step, trial))
        if len(self.snapshots) > _SNAPSHOTS:
            # Most changes early, so the one to go is that whose neighbours are closest in the root of the step.
            marks = [mark**0.5 for mark, _ in self.snapshots]
            del self.snapshots[min(range(1, _SNAPSHOTS), key=lambda place: marks[place + 1] - marks[place - 1])]
