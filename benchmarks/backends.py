"""General solvers: generation against their own whole model, and our overhead on that."""

import warnings
from collections.abc import Iterator
from functools import partial

from benchmarks import by_hand, data
from benchmarks.harness import Race, race, report
from indefopt import OneNormSVC
from indefopt.studies.timing import measure

PROBLEMS = {"magic-rbf": 8, "digits": 8, "checker": 8, "gauss-sigmoid": 1}


def _races(backend: str, m: int, problems: list[str]) -> Iterator[Race]:
    for problem in data.available(problems):
        S, y = data.matrix(problem, m)
        model = partial(OneNormSVC, PROBLEMS[problem], backend=backend)
        ours = measure(
            partial(model(strategy="generate").fit, S, y),
            warm_up=partial(model().fit, S[:50, :50], y[:50]),
        )
        if backend in by_hand.SETTINGS:
            peer = by_hand.fastest(backend, S, y, PROBLEMS[problem], 45)
            stopped = peer.value is None
        else:
            whole = model(strategy="whole", time_limit=max(8 * ours.seconds, 20))
            with warnings.catch_warnings(action="ignore"):
                peer = measure(partial(whole.fit, S, y))
            stopped = whole.solutions_[0].status != "optimal"
        yield Race(problem, ours.seconds, peer.seconds, stopped=stopped)


def generation() -> None:
    for backend in ("highs", "glop", "gurobi", "scs"):
        problems = list(PROBLEMS)[1:3] if backend == "scs" else list(PROBLEMS)
        report(
            f"Generation on {backend}, m = 1,800",
            "its whole model",
            _races(backend, 1800, problems),
        )


def large() -> None:
    report(
        "Generation on highs, m = 5,000",
        "its whole model",
        _races("highs", 5000, list(PROBLEMS)[:3]),
    )


def overhead() -> None:
    S, y = data.matrix("digits", 1200)
    races = (
        race(
            name,
            partial(OneNormSVC(8, backend=name, strategy="whole").fit, S, y),
            partial(getattr(by_hand, name), S, y, 8, 60, **settings),
        )
        for name, settings in (("highs", by_hand.SETTINGS["highs"][0]), ("gurobi", {}))
    )
    report('strategy="whole", m = 1,200', "the same solver by hand", races)


PARTS = (generation, large, overhead)
