"""Fair timing, for studies and benchmarks alike."""

import os
import platform
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from time import perf_counter
from typing import Any, Generic, TypeVar

import psutil
from threadpoolctl import threadpool_limits

from indefopt.base.component import count
from indefopt.base.resources import using_threads
from indefopt.studies.worker import Outcome, Worker

__all__ = ["Outcome", "Timed", "Worker", "environment", "measure"]

Value = TypeVar("Value")

LIBRARIES = (
    *("indefopt", "numpy", "scipy", "scikit-learn", "numba"),
    *("highspy", "ortools", "scs", "clarabel", "gurobipy", "cvxpy", "pyomo"),
)


@dataclass(frozen=True)
class Timed(Generic[Value]):
    """The quickest of some calls: its wall time, and what it returned."""

    seconds: float
    value: Value


def measure(
    function: Callable[[], Value],
    *,
    repeats: int = 1,
    warm_up: Callable[[], Any] | bool = False,
    threads: int = 1,
) -> Timed[Value]:
    """The best of `repeats` calls of `function` on `threads` threads.

    `warm_up` runs first, outside the clock: a cheaper callable, or True for `function` itself.
    """

    def call() -> Timed[Value]:
        began = perf_counter()
        value = function()
        return Timed(perf_counter() - began, value)

    if warm_up:
        with using_threads(threads):
            (function if warm_up is True else warm_up)()
    # Set after the warm-up, so that the limit reaches the libraries that it has loaded.
    with using_threads(threads), threadpool_limits(threads):
        calls = (call() for _ in range(count("repeats", repeats)))
        return min(calls, key=lambda timed: timed.seconds)


@cache
def environment() -> dict[str, str]:
    """This machine, and the versions of the libraries that affect a timing."""
    found = {
        "processor": _processor(),
        "cores": str(os.cpu_count()),
        "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GiB",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def _processor() -> str:
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
