"""A backend: SciPy's `linprog`, by interior point with crossover."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linprog

from indefopt.api import (
    Backend,
    Program,
    Result,
    Settings,
    Status,
    cone_form,
    interruptibly,
    one_of,
)

STATUSES: dict[int, Status] = {0: "optimal", 1: "step_limit", 2: "infeasible", 3: "unbounded"}
OPTIONS = ("ipm_optimality_tolerance", "maxiter", "presolve")


@dataclass
class Linprog(Backend):
    """SciPy's interior-point method for LPs."""

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        for name in settings.options:
            one_of("linprog option", name, OPTIONS)
        options = {"disp": settings.verbose, "time_limit": settings.seconds_left()}
        cone = cone_form(program.standard_form())
        A, b, k = cone.A.tocsr(), cone.b, cone.n_equal
        found = interruptibly(
            lambda: linprog(
                cone.cost, A[k:], b[k:], A[:k], b[:k], (None, None), "highs-ipm",
                options=options | settings.options,
            )
        )  # fmt: skip
        if found.status != 0:
            status = settings.timed(STATUSES.get(found.status, "failed"))
            return Result(status, message=found.message)
        marginals = np.concatenate([found.eqlin.marginals, found.ineqlin.marginals])
        return Result("optimal", found.x, cone.duals(-marginals))
