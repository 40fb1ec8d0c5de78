"""What a backend plugin is."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Real
from time import monotonic
from typing import Any, ClassVar, TypeAlias

import numpy as np

from indefopt.base.component import Component
from indefopt.base.resources import stop_if_abandoned
from indefopt.model.blocks import BoxQPs, FreeQPs, HingeLPs
from indefopt.model.program import Program, Refusal, Result, Status

#: The statuses after which a solver's numbers are a point. After others they only look like one.
WITH_POINT = ("optimal", "time_limit", "step_limit")


@dataclass(frozen=True)
class Settings:
    """What every backend is told, in the same terms.

    Attributes
    ----------
    tolerance : float
        The relative gap to aim at. If the answer misses, the core asks again with a lower one.
    deadline : float
        The `time.monotonic()` at which to stop, or inf.
    options : dict
        The solver's own options, by its own names.
    cache_bytes : float
        The memory that a solver may use to keep parts of a lazy matrix.
    verbose : bool
        Whether the solver may print its log.
    """

    tolerance: float = 1e-6
    deadline: float = np.inf
    options: dict[str, Any] = field(default_factory=dict)
    cache_bytes: float = 2.0**30
    verbose: bool = False

    def options_until_deadline(self, name: str) -> dict[str, Any]:
        """`options`, with the solver's time limit `name` ending no later than the deadline."""
        own = self.options.get(name, np.inf)
        if self.deadline == np.inf or not isinstance(own, Real):
            return self.options
        # Some solvers take a limit of zero for none.
        return self.options | {name: min(float(own), max(self.seconds_left(), 1e-9))}

    def seconds_left(self) -> float:
        """The time to the deadline. In a worker thread this is also where Ctrl-C arrives."""
        stop_if_abandoned()
        return max(self.deadline - monotonic(), 0.0)

    def timed(self, status: Status) -> Status:
        """`status`, or "time_limit" if the solver gave up and the deadline has passed."""
        gave_up = status in ("failed", "step_limit")
        return "time_limit" if gave_up and not self.seconds_left() else status


#: Solves a CVXPY or Pyomo problem in place. Returns the status, and whether it left a point.
LibrarySolver: TypeAlias = Callable[[Any, Settings], tuple[Status, bool]]


@dataclass
class Backend(Component):
    """A solver. Subclass it as a dataclass and write `solve`.

    Attributes
    ----------
    solves : tuple of str, default ("lp",)
        The kinds of Program that it takes: "lp", "qp" (convex), "nonconvex-qp", "milp" and "miqp".
    tolerance : float, default 1e-6
        The relative gap that it is held to, unless the user sets `tol`.
    rank : dict, default {}
        For each kind, its place in the order in which "auto" tries backends: lowest first.
        "auto" never picks it for a kind that is not listed. The kinds "cvxpy" and "pyomo" are
        the problems of those libraries that are no LP or QP.
    exact_zeros : bool, default True
        Whether its answers have exact zeros. If not, the core cleans them.
    warm : bool, default False
        Whether `solve` makes use of `start`.
    lazy : bool, default False
        Whether it reads lazy matrices itself, and so should get each Program as it was declared,
        with no rescaling and no generation.
    unlimited : dict, default {}
        The options that lift the adapter's own limits on iterations. A study that sets a time
        limit passes them, so that only that limit stops the solver.
    """

    solves: ClassVar[tuple[str, ...]] = ("lp",)
    tolerance: ClassVar[float] = 1e-6
    rank: ClassVar[dict[str, int]] = {}
    exact_zeros: ClassVar[bool] = True
    warm: ClassVar[bool] = False
    lazy: ClassVar[bool] = False
    unlimited: ClassVar[dict[str, Any]] = {}

    def refuses(self, program: Program) -> Refusal | None:
        """Why this backend cannot take `program`, or None if it can."""
        if kind_of(program) not in self.solves:
            return Refusal(f"takes {' and '.join(self.solves)}, not {kind_of(program)}")
        return None

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        """Solve a Program.

        Parameters
        ----------
        program : Program
            One that `refuses` has let through.
        settings : Settings
            The tolerance, the deadline and the solver's own options.
        start : Result or None
            The answer to a similar Program of the same shape.

        Returns
        -------
        Result
            The answer, which the core then checks.
        """
        raise NotImplementedError

    def libraries(self) -> list[str]:
        """The modules of the solver, whose versions a study records: by default, `requires`."""
        return [self.requires.module] if self.requires else []

    def version(self) -> str | None:
        """The version of a solver that is no Python package, for a study's record."""
        return None

    def solve_blocks(
        self, problems: BoxQPs | HingeLPs, settings: Settings, start: Result | None
    ) -> Result | None:
        """Solve many small, independent problems in one call. This is optional.

        Parameters
        ----------
        problems : BoxQPs or HingeLPs
            The problems, end to end.
        settings : Settings
            The tolerance, which holds for each problem, the deadline and the solver's options.
        start : Result or None
            This method's answer for the same tasks under other parameters.

        Returns
        -------
        Result or None
            The points, and for LPs the duals, in the variables of `problems`. The core checks
            each block, and gives `solve` those that fail. With None it gives it all of them.
        """
        return None

    def solve_systems(self, problems: FreeQPs, settings: Settings) -> Result | None:
        """As `solve_blocks`, for QPs with no constraint. It is asked only of a backend with that.

        Parameters
        ----------
        problems : FreeQPs
            The problems, end to end.
        settings : Settings
            The tolerance, which holds for each problem, the deadline and the solver's options.

        Returns
        -------
        Result or None
        """
        return None

    def library_solvers(self, library: str, integer: bool) -> dict[str, LibrarySolver]:
        """How this backend takes a problem of CVXPY or Pyomo that is no LP or QP.

        Parameters
        ----------
        library : {"cvxpy", "pyomo"}
            The library in which the problem was declared.
        integer : bool
            Whether the problem has discrete variables.

        Returns
        -------
        dict
            The solvers to try, in order, by the library's names for them. Each is a function of
            the problem and the Settings that puts its answer in the problem's variables, and
            returns the status and whether it found a point. By default there are none.
        """
        return {}


def kind_of(program: Program) -> str:
    """The kind of a Program, as `Backend.solves` and `Backend.rank` name it.

    Parameters
    ----------
    program : Program
        Any Program.

    Returns
    -------
    {"lp", "qp", "nonconvex-qp", "milp", "miqp", "nonconvex-miqp"}
        The kind.
    """
    return program.kind
