"""The native backend: NumPy and Numba solvers for the structures that SVMs have."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import linalg

from indefopt.api import (
    Backend,
    BoxQP,
    HingeLP,
    LowRank,
    Program,
    Refusal,
    Result,
    Settings,
    as_box_qp,
    as_hinge_lp,
    generate,
    unknown,
)
from indefopt_backends.native import lowrank, simplex, smo


@dataclass
class Native(Backend):
    """A long-step simplex for hinge LPs, and SMO for box QPs with one equality."""

    solves = ("lp", "qp", "nonconvex-qp")
    rank: ClassVar = {"lp": 0, "qp": 0, "nonconvex-qp": 0}
    warm = True
    lazy = True

    def refuses(self, program: Program) -> Refusal | None:
        if _is_linear_system(program):
            return None
        view = _view(program)
        return view if isinstance(view, Refusal) else None

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        for option in settings.options:
            raise unknown("option of the native backend", option, [])
        view = _view(program)
        if isinstance(view, HingeLP):
            return generate(view, simplex.improve, settings, start)
        if isinstance(view, BoxQP):
            tall = isinstance(view.K, LowRank) and len(view.q) > 8 * len(view.K.core)
            descend = lowrank.descend if tall else smo.descend
            z, b, status = descend(view, smo.feasible(view, start), settings)
            return Result(status, z / view.a, np.array([b]))
        assert program.P is not None
        factor = linalg.cho_factor(program.P.dense().T, check_finite=False)
        return Result("optimal", linalg.cho_solve(factor, -program.cost), np.zeros(0))


def _view(program: Program) -> HingeLP | BoxQP | Refusal:
    return as_hinge_lp(program) if program.P is None else as_box_qp(program)


def _is_linear_system(program: Program) -> bool:
    """Whether this is a convex QP with no rows and no bounds."""
    if program.P is None or program.n_rows or not program.convex:
        return False
    return bool(np.isinf(program.lower).all() and np.isinf(program.upper).all())
