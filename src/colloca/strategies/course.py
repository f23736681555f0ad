"""The constants and the state of a march on cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from colloca.arrays import Floats
from colloca.assess.diagnosis import Diagnosis
from colloca.assess.totals import Totals
from colloca.discretise.collocation import Discretisation
from colloca.discretise.formulation import Formulation
from colloca.discretise.initial import initial_formulation
from colloca.discretise.space import Transfer
from colloca.discretise.switching import switching_times
from colloca.geometry.tree import Tree
from colloca.language.features import switch_arguments
from colloca.language.nodes import walk
from colloca.networks.cellwise import CellField, Slab
from colloca.partition.meshing import first_tree
from colloca.problem.evolution import Evolution
from colloca.problem.interfaces import axes_of
from colloca.strategies.allowance import Allowance, Extent
from colloca.strategies.degrees import degree_for
from colloca.strategies.steady import Task
from colloca.strategies.tracks import Track


@dataclass(frozen=True)
class Control:
    first: float = 1 / 16  # of the range: the first slab that is tried
    finest_first: float = 1e-9
    safety: float = 0.8  # on the length that the error predicts
    most_growth: float = 4.0
    most_shrinking: float = 0.1
    # By the number of space coordinates, the least growth that is worth a new factorisation.
    worthwhile: tuple[float, ...] = (1.0, 1.2, 1.6, 1.8)
    newton: float = 0.03  # of the allowance, for Newton's last step; the reference gets a third of that
    left: float = 0.45  # of the allowance: the error that stays in unmarked cells
    e_folds: float = 0.6  # of growth in a slab, for each stage. A much longer one would damp what should grow
    finest_for_growth: float = 1 / 400  # of the range
    shortest: float = 1e-13  # of the time itself
    unseen_volume: float = 0.03  # times the allowance: a feature in the unknowns may pass unseen in that much of space
    reference_retries: int = 6  # with shorter slabs, before the pass goes on without a reference
    merge_every: int = 8  # slabs
    merge_gain: tuple[float, float] = (0.75, 0.95)  # the most that is left of the tree: at a cost, and for free
    phase: float = 1.5  # radians of a growing wave across a cell, for each degree
    jump_safety: float = 5.0  # on the shift of the reference at a jump, whose own error there may cancel a part
    sudden: float = 30.0  # a mismatch of start and boundary, over the allowance, beyond which a layer forms


CONTROL = Control()


class Halt(Exception):
    """The march cannot go on."""

    def __init__(self, reason: Diagnosis) -> None:
        self.reason = reason


class Stuck(Halt):
    """Its slabs have shrunk to nothing."""


@dataclass(frozen=True, eq=False)
class Course:
    """What stays the same through a march."""

    task: Task
    moving: Evolution
    initial: Formulation
    first: Tree
    stops: tuple[float, ...]  # where a source or a condition switches, and the end
    pattern: Floats | None = None  # the wave vector that grows fastest, if one stands out

    @classmethod
    def of(cls, task: Task, moving: Evolution) -> "Course":
        formulation = task.formulation
        stops = tuple(switching_times(formulation.problem, moving))
        return cls(
            task, moving, initial_formulation(formulation), first_tree(formulation.layout, formulation.periodic), stops
        )

    @property
    def span(self) -> float:
        return abs(self.moving.end - self.moving.start)

    @property
    def has_changing_places(self) -> bool:
        tests = [patch.test for condition in self.task.formulation.problem.conditions for patch in condition.patches]
        return self.moving.axis in axes_of(*switch_arguments(walk(*tests)))

    def stop_after(self, time: float) -> float:
        return next(stop for stop in self.stops if self.moving.direction * (stop - time) > 0)

    def discretised(self, tree: Tree, degree: int, time: float) -> Discretisation:
        """With the conditions' places as they are until the next stop."""
        return Discretisation.of(self.task.formulation, tree, degree, (time + self.stop_after(time)) / 2)

    def field(self, slabs: Sequence[Slab], breaks: Sequence[float]) -> CellField:
        formulation = self.task.formulation
        if not slabs:
            empty = self.discretised(self.first, degree_for(formulation, 1.0), self.moving.start)
            slabs = [empty.slab(np.zeros((1, empty.space.size)))]
            breaks = [self.moving.start, self.moving.end]
        rising = slice(None, None, self.moving.direction)
        ends = np.array(breaks[: len(slabs) + 1])[rising]
        return CellField(tuple(slabs[rising]), formulation.axes, formulation.layout.regions, formulation.time, ends)


@dataclass(frozen=True, eq=False)
class Marched:
    """All of a pass that a checkpoint holds."""

    allowance: Allowance
    breaks: tuple[float, ...]  # the slabs' ends so far, from the start
    length: float  # of the next slab, without its sign
    extent: Extent
    sudden_at: float | None = None  # the last time at which the state did not meet the boundary conditions
    slabs: tuple[Slab, ...] = ()
    reference_slabs: tuple[Slab, ...] = ()  # fewer, if the reference solution failed
    totals: Totals = Totals()  # noqa: RUF009 (it is frozen)
    peaks: tuple[Floats, ...] = ()  # the extent's, after each slab
    error: float | None = None  # once the pass is finished and judged

    @property
    def time(self) -> float:
        return self.breaks[-1]


@dataclass(frozen=True, eq=False)
class Progress:
    marched: Marched
    track: Track
    reference: Track | None  # None before the first slab, and after it has failed
    transfer: Transfer | None = None  # from the track's space to the reference's
    errors: Floats | None = None  # each cell's in the last slab, over the allowance
    seconds: float = 0.0  # that the last slab took
