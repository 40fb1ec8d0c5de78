"""Solve and check all the blocks of a Model at once, and keep a record of each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.blocks import BoxQPs, FreeQPs, as_blocks
from indefopt.model.gaps import balanced_bounds, free_bounds, hinge_bounds, relative_gap
from indefopt.model.program import Program, Refusal, Result
from indefopt.solve.backend import Backend, kind_of
from indefopt.solve.dispatch import Plan
from indefopt.solve.effort import calling, note_gap, spent_on
from indefopt.solve.solution import Solution

#: The fields in which the records of a batch differ.
OWN = ("objective", "gap", "bound", "violation")


@dataclass(frozen=True, eq=False)
class Batch:
    """The records of problems that were solved together."""

    #: What they have in common. Its `values` and `duals` are those of all blocks, end to end. A
    #: parameter may be an array, with an entry for each record.
    shared: Solution
    #: The place of each among a model's solutions, and its values of the fields `OWN`.
    numbers: Index
    table: Array
    #: The block of each, and where the blocks start in each of the `values`, and in the `duals`.
    blocks: Index | None = None
    starts: dict[str, Index] = field(default_factory=dict)
    row_starts: Index | None = None

    @classmethod
    def of(cls, number: int, solution: Solution) -> "Batch":
        """A batch of one."""
        return cls(solution, np.array([number]), np.array([[getattr(solution, n) for n in OWN]]))

    def record(self, at: int) -> Solution:
        one = replace(self.shared, **dict(zip(OWN, self.table[at].tolist())))
        one.parameters = {
            name: value[at].item() if isinstance(value, np.ndarray) else value
            for name, value in one.parameters.items()
        }
        if np.isnan(one.infeasibility):  # A block that holds violates no dual constraint.
            one.infeasibility = one.violation
        if self.blocks is not None and self.row_starts is not None:
            ends = slice(self.blocks[at], self.blocks[at] + 2)
            one.values = {n: v[slice(*self.starts[n][ends])] for n, v in one.values.items()}
            one.duals = {n: v[slice(*self.row_starts[ends])] for n, v in one.duals.items()}
        return one


class Solutions(Sequence[Solution]):
    """The solutions of a model, in order. Each record is made when it is asked for."""

    def __init__(self, batches: list[Batch]) -> None:
        self.batches, self._length = batches, sum(len(batch.numbers) for batch in batches)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _places(self) -> Index:
        """For each solution: its batch, and its place in that."""
        places = np.empty((len(self), 2), np.intp)
        for number, batch in enumerate(self.batches):
            places[batch.numbers, 0] = number
            places[batch.numbers, 1] = np.arange(len(batch.numbers))
        return places

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return [self[number] for number in range(len(self))[at]]
        batch, place = self._places[at]
        return self.batches[batch].record(place)

    def __iter__(self) -> Iterator[Solution]:
        return (self.batches[batch].record(place) for batch, place in self._places.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        more = f" and {len(self) - 10:,} more" * (len(self) > 10)
        return f"{self[:10]}{more}"


def stopped_short(solutions: Sequence[Solution]) -> list[Solution]:
    """Those that ended at a limit on time or steps. No record is made of the others."""
    limits = ("time_limit", "step_limit")
    if not isinstance(solutions, Solutions):
        return [solution for solution in solutions if solution.status in limits]
    short = (batch for batch in solutions.batches if batch.shared.status in limits)
    return [batch.record(at) for batch in short for at in range(len(batch.numbers))]


def takes_blocks(plan: Plan) -> bool:
    """Whether a backend that may be tried first solves blocks together."""
    firsts = list(plan.backends.values())[: None if plan.automatic else 1]
    return any(type(backend).solve_blocks is not Backend.solve_blocks for backend in firsts)


@dataclass(frozen=True, eq=False)
class BlockAnswer:
    """The point and the duals of a whole Program, which are zero in the blocks that failed."""

    x: Array
    duals: Array
    #: A mask of the blocks whose answers hold, and their records.
    held: Array
    batch: Batch
    #: The backend's own answer, from which it may start on a similar Program.
    result: Result


def solve_blocks(
    program: Program, numbers: Index, plan: Plan, start: Result | None
) -> BlockAnswer | None:
    """The first backend's checked answer, or None if it does not take these blocks together.

    `numbers` has an entry for each block. A block that fails its check is left out of the batch,
    to be solved alone, with all the repairs and the other backends that a Dispatcher has.
    """
    began, found, names = perf_counter(), as_blocks(program), plan.candidates(kind_of(program))
    if isinstance(found, Refusal) or not names or plan.backends[names[0]].unavailable():
        return None
    (view, starts), backend = found, plan.backends[names[0]]
    tolerance = plan.tolerance or backend.tolerance
    settings = plan.settings_for(names[0], tolerance)
    with spent_on("backend"), calling(names[0], backend.get_params() | settings.options):
        if isinstance(view, FreeQPs):
            result = backend.solve_systems(view, settings)
        else:
            result = backend.solve_blocks(view, settings, start)
    if result is None or result.x is None or not np.isfinite(result.x).all():
        return None
    if isinstance(view, BoxQPs):
        x = np.minimum(np.maximum(result.x / view.a, program.lower), program.upper)
        bounds, duals = balanced_bounds(program, view.a, view.K.row_starts, x)
        row_starts = np.arange(len(numbers) + 1)
    elif isinstance(view, FreeQPs):
        x, duals, row_starts = result.x, np.empty(0), np.zeros(len(numbers) + 1, np.intp)
        bounds = free_bounds(program, view.P.row_starts, x)
    else:
        point, x = np.where(view.free, result.x, np.maximum(result.x, 0)), np.empty(len(result.x))
        u = np.zeros(program.n_rows) if result.duals is None else result.duals
        bounds, duals = hinge_bounds(view, point, u)
        x[view.order], row_starts = point, view.A.row_starts
    gaps = relative_gap(bounds.primal, bounds.bound, bounds.terms)
    mask = np.maximum(gaps, bounds.excess) <= tolerance
    held = np.flatnonzero(mask)
    if len(held) < len(mask):  # What is to be solved again leaves nothing in the model yet.
        x = x * np.concatenate([mask.repeat(np.diff(at)) for at in starts.values()])
        duals = np.where(mask.repeat(np.diff(row_starts)), duals, 0.0)
    shared = Solution(
        "optimal" if program.convex else "stationary", np.nan, np.nan, names[0],
        (perf_counter() - began) / len(numbers),
        values={name: x[at] for name, at in program.variables.items()},
        duals=dict.fromkeys(program.rows, duals), infeasibility=np.nan if program.rows else 0.0,
    )  # fmt: skip
    by_name = {name: starts[at.start] for name, at in program.variables.items()}
    bound = program.sense * bounds.bound if program.convex else np.full(len(gaps), np.nan)
    table = np.array([program.sense * bounds.primal, gaps, bound, bounds.excess]).T[held]
    note_gap(table[:, 1].max(initial=0))
    batch = Batch(shared, numbers[held], table, held, by_name, row_starts)
    return BlockAnswer(x, duals, mask, batch, result)
