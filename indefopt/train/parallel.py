"""Work on folds side by side: on threads, or on the workers of joblib's active backend."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, parallel_config

from indefopt.base.arrays import Index
from indefopt.base.progress import Progress, stage
from indefopt.base.resources import has_remote_workers, thread_map, threads
from indefopt.contracts.similarity import Similarity
from indefopt.data.fold import Fold
from indefopt.train.trainer import Trainer

Outcome = TypeVar("Outcome")
Work = Callable[[Trainer, Fold, Index], Outcome]

#: Smaller folds are mostly Python, and larger ones keep all threads busy by themselves.
THREADED_SAMPLES = range(300, 2500)


def over_folds(
    trainer: Trainer,
    splits: Sequence[tuple[Index, Index]],
    work: Work[Outcome],
    also: Callable[[], Any] | None = None,
) -> list[Outcome]:
    """`work(trainer, fold, held-out rows)` for each split, in order.

    Under a time limit the folds go one by one, each with an equal share of what is left. `also` is
    one more job, such as a refit, which runs beside the folds if they have threads, or else last.
    """
    data, timed = trainer.data, trainer.plan.settings.deadline < np.inf
    costly = [] if data.samples is None else [member for member in data.members if member.costly]
    anew = [m for m in costly if data.preprocess is not None or type(m).fit is not Similarity.fit]
    remote = has_remote_workers()
    # Only this thread can hand Python code to the processes that the user asked for.
    threaded = threads() > 1 and data.n in THREADED_SAMPLES and not any(m.interpreted for m in anew)
    # The first fold computes a costly matrix, on all workers, and the others share it.
    alone = len(splits) if timed or not (remote or threaded) else int(len(costly) > len(anew))
    outcomes = [
        _run(trainer.with_share(1 / (len(splits) - number)), work, split)
        for number, split in enumerate(splits[:alone])
    ]
    if (rest := splits[alone:]) and not remote:
        jobs: list[Any] = [also] * bool(also) + [partial(_run, trainer, work, s) for s in rest]
        return outcomes + thread_map(lambda job: job(), jobs)[-len(rest) :]
    if rest:
        portable: Any = replace(trainer, progress=None)  # type: ignore[arg-type]
        calls = [delayed(_run_remotely)(portable, work, split) for split in rest]
        with stage("Training", len(calls), "folds") as advance:
            for outcome in Parallel(return_as="generator")(calls):
                outcomes.append(outcome)
                advance(1)
    if also:
        also()
    return outcomes


def _run(trainer: Trainer, work: Work[Outcome], split: tuple[Index, Index]) -> Outcome:
    return work(trainer, trainer.fold(split[0]), split[1])


def _run_remotely(trainer: Trainer, work: Work[Outcome], split: tuple[Index, Index]) -> Outcome:
    with parallel_config(backend="sequential"):
        return _run(replace(trainer, progress=Progress()), work, split)
