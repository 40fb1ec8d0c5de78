"""What a backend plugin is."""

from dataclasses import dataclass, field
from time import monotonic
from typing import Any, ClassVar, Self

import numpy as np

from indefopt.base.component import Component
from indefopt.base.resources import stop_if_abandoned
from indefopt.model.program import Program, Refusal, Result, Status

#: The statuses after which a solver's numbers are a point. After others they only look like one.
WITH_POINT = ("optimal", "time_limit", "step_limit")


@dataclass(frozen=True)
class Settings:
    """What every backend is told, in the same terms."""

    #: The relative gap that the core will ask of the answer.
    tolerance: float = 1e-6
    #: The `time.monotonic()` at which to stop.
    deadline: float = np.inf
    #: The solver's own options, by its own names.
    options: dict[str, Any] = field(default_factory=dict)
    cache_bytes: float = 2.0**30
    verbose: bool = False

    def seconds_left(self) -> float:
        """The time to the deadline. In a worker thread this is also where Ctrl-C arrives."""
        stop_if_abandoned()
        return max(self.deadline - monotonic(), 0.0)

    def timed(self, status: Status) -> Status:
        """`status`, or "time_limit" if the solver gave up and the deadline has passed."""
        gave_up = status in ("failed", "step_limit")
        return "time_limit" if gave_up and not self.seconds_left() else status


@dataclass
class Backend(Component):
    """A solver. Subclass it as a dataclass and write `solve`."""

    #: The kinds of Program that it takes: "lp", "qp" (convex) and "nonconvex-qp".
    solves: ClassVar[tuple[str, ...]] = ("lp",)
    #: The relative gap that it is held to, unless the user sets `tol`.
    tolerance: ClassVar[float] = 1e-6
    #: For each kind, its place in the order in which "auto" tries backends: lowest first.
    #: "auto" never picks it for a kind that is not listed.
    rank: ClassVar[dict[str, int]] = {}
    #: Whether answers have exact zeros. If not, the core cleans them.
    exact_zeros: ClassVar[bool] = True
    #: Whether `solve` makes use of `start`.
    warm: ClassVar[bool] = False
    #: Whether it reads lazy matrices itself, and so should get each Program as it was declared.
    lazy: ClassVar[bool] = False

    def refuses(self, program: Program) -> Refusal | None:
        """Why this backend cannot take `program`, or None if it can."""
        if kind_of(program) not in self.solves:
            return Refusal(f"takes {' and '.join(self.solves)}, not {kind_of(program)}")
        return None

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        """Solve `program`. `start`, if given, answers a similar Program of the same shape."""
        raise NotImplementedError

    def open(self, settings: Settings | None = None) -> "Solver":
        """A solver that starts each solve from its last answer."""
        return Solver(self, settings or Settings(self.tolerance))


def kind_of(program: Program) -> str:
    return "lp" if program.P is None else "qp" if program.convex else "nonconvex-qp"


class Solver:
    """A backend with the memory of its last answer."""

    def __init__(self, backend: Backend, settings: Settings) -> None:
        self.backend, self.settings = backend, settings
        self._last: dict[tuple[int, int], Result] = {}

    def solve(self, program: Program) -> Result:
        result = self.backend.solve(program, self.settings, self._last.get(program.A.shape))
        self._last = {} if result.x is None else {program.A.shape: result}
        return result

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._last = {}
