"""Declare and solve a group's tasks under each formulation of a path: singly, or in batches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.base.errors import IndefoptError, InputError, Setting
from indefopt.base.resources import require_memory, thread_map
from indefopt.contracts.batch import TaskBatch
from indefopt.contracts.formulation import Formulation
from indefopt.contracts.task import Task
from indefopt.gram.gram import Gram
from indefopt.model.declaration import Model
from indefopt.model.rowmap import Mapped, RowMap
from indefopt.solve.blocks import BlockAnswer, solve_blocks, takes_blocks
from indefopt.solve.dispatch import Dispatcher, Plan
from indefopt.solve.solution import Solution, solve_model, solve_problem
from indefopt.train.assembly import SMALL, Entries, Part
from indefopt.train.targets import TaskGroup

PARALLEL_ROWS = 600  # Smaller problems are mostly Python, and threads would only queue for it.
#: The most rows of a task that joins a batch. An LP with more gains from generation.
LARGEST = {"joint": 1000, "separate": 240}
#: A cheap block with more rows is computed sooner than it is gathered from the whole matrix.
RECOMPUTED_ROWS = 200
#: About the most rows in a batch, and the most entries in its blocks.
BATCH_ROWS, BATCH_ENTRIES = 2**15, 2**21

#: For each formulation of a path: the parts that it made of some tasks, or its error.
Outcomes = list[list[Part] | IndefoptError]


@dataclass(frozen=True, eq=False)
class Grouped:
    """A group on its own Gram. `columns` is its basis in the fold, `first` its first task."""

    group: TaskGroup
    first: int
    gram: Gram
    columns: Index
    #: Whether it has all the samples of the fold.
    is_whole: bool


@dataclass(frozen=True, eq=False)
class Path:
    """Formulations of one class on the Gram of a fold, with its rows' weights and groups."""

    formulations: Sequence[Formulation]
    gram: Gram
    weight: Array
    mean_weight: float
    groups: Index | None
    plan: Plan
    advance: Callable[[int], None]

    def in_batches(
        self, groups: Sequence[TaskGroup]
    ) -> tuple[list[Outcomes], list[tuple[TaskGroup, int, Index]]]:
        """Solve the small tasks in batches. Also gives the others, as arguments of `follow`."""
        done, others, first = [], [], 0
        for group in groups:
            kind, chosen = "separate" if group.separate else "joint", np.arange(len(group.tasks))
            if len(self.formulations) > 1 and self._batches("joint"):
                self._store()
            if len(chosen) > 1 and self._batches(kind):
                sizes = group.sizes()
                small, chosen = chosen[sizes <= LARGEST[kind]], chosen[sizes > LARGEST[kind]]
                if len(small):
                    if not (self.gram.at_hand.cheap and sizes[small].mean() > RECOMPUTED_ROWS):
                        self._store()
                    follow = partial(self._follow_batch, self._grouped(group, first))
                    batches = _cut(small, sizes[small])
                    # The first may decompose the matrix, for which it should have all the threads.
                    done += [follow(batches[0]), *self.mapper(np.inf)(follow, batches[1:])]
            others += _apart(group, first, chosen)
            first += len(group.tasks)
        return done, others

    def follow(self, job: tuple[TaskGroup, int, Index]) -> Outcomes:
        """Solve the chosen tasks of a group one by one, given the number of its first."""
        (group, first, chosen), dispatcher = job, Dispatcher(self.plan)
        on = self._grouped(group, first)
        tasks, outcomes = self._tasks(on, chosen, dispatcher), list[list[Part] | IndefoptError]()
        for formulation in self.formulations:
            with self._failure_in(outcomes):
                outcomes.append([self._solve_singly(formulation, on, chosen, tasks, dispatcher)])
        return outcomes

    def declare(self, groups: Sequence[TaskGroup]) -> Iterator[Any]:
        """The first formulation's problems, one by one."""
        for whole in groups:
            for group, _, chosen in _apart(whole, 0, np.arange(len(whole.tasks))):
                tasks = self._tasks(self._grouped(group, 0), chosen, Dispatcher(self.plan))
                yield from self.formulations[0].declare_group(tasks)

    def mapper(self, n_rows: float) -> Callable[..., Iterable[Any]]:
        """A map over threads, if problems of this many rows gain from them, or a plain one."""
        return thread_map if n_rows >= PARALLEL_ROWS and self.gram.matrix.threaded else map

    def _store(self) -> None:
        """Store a lazy matrix that is about to be read many times, if it is square and fits."""
        if self.gram.landmarks is None:
            _ = self.gram.S

    def _batches(self, kind: str) -> bool:
        has_own_basis = kind == "joint" or self.gram.landmarks is None
        return self.formulations[0].batches == kind and has_own_basis and takes_blocks(self.plan)

    @contextmanager
    def _failure_in(self, outcomes: Outcomes) -> Iterator[None]:
        """On a path of several formulations, an error is the outcome of just the one."""
        try:
            yield
        except IndefoptError as error:
            if len(self.formulations) == 1:
                raise
            outcomes.append(error)

    def _grouped(self, group: TaskGroup, first: int) -> Grouped:
        gram, columns = self.gram.part(group.samples)
        if not len(columns):
            raise InputError(
                "Some of the classes have no landmark. Raise ",
                Setting("landmarks"),
                ", so that each class has at least one.",
            )
        return Grouped(group, first, gram, columns, gram is self.gram)

    def _tasks(self, on: Grouped, chosen: Index, dispatcher: Dispatcher) -> list[Task]:
        require_memory(
            16.0 * len(chosen) * len(on.columns),
            f"Solving {len(chosen):,} problems on all samples, one by one,",
            "Set ", Setting("coupling", "ovo"), ".",
        )  # fmt: skip
        tasks = []
        for number in chosen.tolist():
            rows, y = on.group.tasks[number]
            at, solve = on.group.samples[rows], partial(_solve_now, dispatcher, -1 - number)
            groups = None if self.groups is None else self.groups[at]
            tasks.append(Task(on.gram, rows, y, self.weight[at], self.mean_weight, solve, groups))
        return tasks

    def _solve_singly(
        self, formulation: Formulation, on: Grouped, chosen: Index, tasks: list[Task],
        dispatcher: Dispatcher,
    ) -> Part:  # fmt: skip
        began = perf_counter()
        problems = formulation.declare_group(tasks)
        seconds = (perf_counter() - began) / max(len(problems), 1)
        solve = partial(solve_problem, dispatcher=dispatcher, advance=self.advance)
        solved = list(self.mapper(tasks[0].n_rows)(solve, list(enumerate(problems))))
        rules = [rule for _, found in solved for rule in found]
        shapes = {np.shape(coef) for coef, _ in rules}
        if len(rules) != len(tasks) or shapes != {on.columns.shape}:
            raise InputError(
                f"{type(formulation).__name__} must decide each of {len(tasks)} task(s) with "
                f"{len(on.columns)} coefficients (task.n_basis), but gave {len(rules)} of shape "
                f"{shapes}."
            )
        extras, covered = [], 0
        for solution, found in solved:
            solution.build_seconds += seconds
            if more := formulation.extras(tasks[covered], solution):
                extras.append(more)
            covered += len(found)
        numbers, solutions = on.first + chosen, [solution for solution, _ in solved]
        coef = Entries.of(np.array([coef for coef, _ in rules]), numbers, on.columns)
        intercepts, samples = np.array([b for _, b in rules]), on.group.samples
        return Part(numbers, intercepts, coef, None, solutions, extras, samples, on.columns)

    def _follow_batch(self, on: Grouped, chosen: Index) -> Outcomes:
        """Solve the tasks together, and then alone each one that has no checked answer yet."""
        rows, y, starts = on.group.joined(chosen)
        weight = self.weight[on.group.samples[rows]]
        batch = TaskBatch(on.gram, rows, y, weight, self.mean_weight, _not_now, starts=starts)
        last, outcomes = None, list[list[Part] | IndefoptError]()
        for formulation in self.formulations:
            with self._failure_in(outcomes):
                began = perf_counter()
                model, parts, left = formulation.declare(batch), [], chosen
                program = model.compile()
                seconds = (perf_counter() - began) / len(chosen)
                if answer := solve_blocks(program, on.first + chosen, self.plan, last):
                    last, left, shared = answer.result, chosen[~answer.held], answer.batch.shared
                    shared.build_seconds = seconds
                    shared.parameters = {
                        name: value[answer.held] if np.ndim(value) else value
                        for name, value in model.parameters.items()
                    }
                    parts.append(_part_of_batch(on, batch, formulation, model, answer))
                    self.advance(len(chosen) - len(left))
                for group, first, some in _apart(on.group, on.first, left):
                    alone = on if group is on.group else self._grouped(group, first)
                    tasks = self._tasks(alone, some, dispatcher := Dispatcher(self.plan))
                    parts.append(self._solve_singly(formulation, alone, some, tasks, dispatcher))
                outcomes.append(parts)
        return outcomes


def _apart(group: TaskGroup, first: int, chosen: Index) -> list[tuple[TaskGroup, int, Index]]:
    """The chosen tasks, gathered by the samples that they share."""
    if not group.separate:
        return [(group, first, chosen)] if len(chosen) else []
    only = np.zeros(1, np.intp)
    return [(group.alone(number), first + number, only) for number in chosen.tolist()]


def _cut(tasks: Index, sizes: Index) -> list[Index]:
    """The tasks, in runs that fit the processor's cache."""
    load = np.maximum(sizes / BATCH_ROWS, sizes**2 / BATCH_ENTRIES).cumsum()
    return [tasks] if load[-1] <= 1 else np.split(tasks, load.searchsorted(np.arange(1, load[-1])))


def _part_of_batch(
    on: Grouped, batch: TaskBatch, formulation: Formulation, model: Model, answer: BlockAnswer
) -> Part:
    """The rules, the records and the extras of the tasks whose answers hold."""
    coef = model.decisions[0][0]
    intercepts = np.broadcast_to(model.intercepts(answer.x, answer.duals), batch.n_tasks)
    back: RowMap | None = None
    if isinstance(coef, Mapped):
        back, coef = None if coef.back.is_identity else coef.back, coef.z
    coef = coef.at(answer.x)
    numbers, sizes = answer.batch.numbers, batch.starts[1:] - batch.starts[:-1]
    (at,) = (coef != 0).nonzero()
    owners = (answer.held.cumsum() - 1).repeat(sizes)[at]
    rows, values = batch.rows[at], coef[at]
    if back is None:
        entries = Entries(
            numbers.astype(np.int32)[owners], on.columns[rows].astype(np.int32), values
        )
    elif _stays_factored(on, back):
        entries = Entries(numbers.astype(np.int32)[owners], rows.astype(np.int32), values)
    else:
        z = np.zeros((len(numbers), len(on.gram)))
        z[owners, rows] = values
        entries, back = Entries.of(back.T.applied(z), numbers, on.columns), None
    extras = formulation.extras(batch, answer.batch.shared)
    return Part(
        numbers, intercepts[answer.held], entries, back, answer.batch, [extras] if extras else [],
        on.group.samples, on.columns,
    )  # fmt: skip


def _stays_factored(on: Grouped, back: RowMap) -> bool:
    """Whether the group's coefficients would be larger than the map. A model has only one map."""
    return on.is_whole and len(on.group.tasks) * len(on.columns) > max(SMALL, 2 * back.left.size)


def _solve_now(dispatcher: Dispatcher, key: int, model: Any) -> Solution:
    return solve_model(model, dispatcher, key)[0]


def _not_now(model: Any) -> Solution:
    raise InputError("A formulation that calls task.solve cannot take batches. Remove `batches`.")
