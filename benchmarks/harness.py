"""What a suite yields, and how it is printed. Timing itself is the study runner's."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import geometric_mean
from typing import Any

from indefopt.studies.timing import Timed, measure


@dataclass(frozen=True)
class Race:
    case: str
    ours: float
    peer: float
    note: str = ""
    #: Whether the peer was stopped before it finished, so that the ratio is a lower bound.
    stopped: bool = False

    @property
    def ratio(self) -> float:
        return self.peer / self.ours


def timed(function: Callable[[], Any], threads: int = 1) -> Timed[Any]:
    """The best of as many calls as fit in half a second, and at least five unless they are long."""
    first = measure(function, threads=threads)
    if first.seconds > 1.5:
        return first
    again = measure(function, repeats=max(min(int(0.5 / first.seconds), 20), 4), threads=threads)
    return min(first, again, key=lambda call: call.seconds)


def race(case: str, ours: Callable[[], Any], peer: Callable[[], Any], threads: int = 1) -> Race:
    return Race(case, timed(ours, threads).seconds, timed(peer, threads).seconds)


def report(title: str, peer: str, races: Iterable[Race]) -> None:
    print(f"\n## {title}\n\n{'':44}{'indefopt':>10}  {'peer':>10}  ratio to {peer}", flush=True)
    done = []
    for r in races:
        done.append(r)
        ratio = f"{'>' * r.stopped}{r.ratio:.2f}x"
        print(f"{r.case:44}{r.ours:9.4f}s  {r.peer:9.4f}s  {ratio:>9}  {r.note}", flush=True)
    if done:
        ratios, bound = [r.ratio for r in done], ">" * any(r.stopped for r in done)
        print(
            f"geometric mean {bound}{geometric_mean(ratios):.2f}x, least {min(ratios):.2f}x",
            flush=True,
        )
