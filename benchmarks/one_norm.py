"""The native LP solver against Gurobi and HiGHS."""

import tracemalloc
from collections.abc import Iterator
from functools import partial
from math import isclose

from benchmarks import by_hand, data
from benchmarks.harness import Race, report, timed
from indefopt import OneNormSVC

PROBLEMS = ("splice", "magic-rbf", "magic-sigmoid", "digits", "checker", "gauss-sigmoid")
PEER_SECONDS = 45


def _races(m: int, peer: str, values: dict[str, tuple[int, ...]]) -> Iterator[Race]:
    for problem in data.available(values):
        S, y = data.matrix(problem, m)
        for C in values[problem]:
            ours = timed(partial(OneNormSVC(C).fit, S, y))
            theirs = by_hand.fastest(peer, S, y, C, PEER_SECONDS)
            objective = ours.value.solutions_[0].objective
            assert theirs.value is None or isclose(objective, theirs.value, rel_tol=1e-5)
            note = f"support {len(ours.value.support_)}"
            yield Race(
                f"{problem}, m={len(y)}, C={C}",
                ours.seconds,
                theirs.seconds,
                note,
                theirs.value is None,
            )


def gurobi() -> None:
    values = dict.fromkeys(PROBLEMS, (1, 8, 64))
    report("1-norm SVM fit, m = 1,800", "Gurobi", _races(1800, "gurobi", values))


def highs() -> None:
    values = dict(zip(PROBLEMS, [(1,), (8,), (1, 64), (8,), (64,), (1,)]))
    report("1-norm SVM fit, m = 5,000", "HiGHS", _races(5000, "highs", values))


def memory() -> None:
    for problem in data.available(("magic-rbf", "gauss-sigmoid")):
        S, y = data.matrix(problem, 5000)
        tracemalloc.start()
        OneNormSVC(8).fit(S, y)
        share = tracemalloc.get_traced_memory()[1] / S.nbytes
        print(f"{problem}, m=5000, C=8: peak beyond the matrix {share:.0%} of it")
        tracemalloc.stop()


PARTS = (gurobi, highs, memory)
