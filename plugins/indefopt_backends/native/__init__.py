"""The native backend: NumPy and Numba solvers for the structures that SVMs have."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from indefopt.api import (
    EPS,
    Array,
    Backend,
    BoxQP,
    BoxQPs,
    Dense,
    FreeQPs,
    HingeLP,
    HingeLPs,
    LowRank,
    Program,
    Refusal,
    Result,
    Settings,
    Status,
    as_box_qp,
    as_hinge_lp,
    generate,
    unknown,
    with_signed_columns,
)
from indefopt_backends.native import blocks, crossover, linear, lowrank, quadratics, simplex, smo

WHOLE = 450**2  # An LP with no more entries is solved sooner whole than by generation.


@dataclass
class Native(Backend):
    """A long-step simplex for hinge LPs, and SMO and Newton's method for the QPs of SVMs."""

    solves = ("lp", "qp", "nonconvex-qp")
    rank: ClassVar = {"lp": 0, "qp": 0, "nonconvex-qp": 0}
    warm = True
    lazy = True

    def refuses(self, program: Program) -> Refusal | None:
        if program.integer is not None:
            return Refusal("takes no integer variables")
        view: object = _view(program)
        if isinstance(view, Refusal) and program.P is not None:
            view = quadratics.method(program, self.solve)
        return view if isinstance(view, Refusal) else None

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        for option in settings.options:
            raise unknown("option of the native backend", option, [])
        view = _view(program)
        if isinstance(view, HingeLP):
            master = simplex.Simplex(settings).improve

            def solve(lp: HingeLP, start: Result | None) -> Result:
                return generate(
                    lp, master, settings, start, shortcut=crossover.shortcut, whole_up_to=WHOLE
                )

            return with_signed_columns(solve, view, start)
        if isinstance(view, BoxQP):
            z, b, status = _descend(view, smo.feasible(view, start), settings, program.convex)
            return Result(status, view.to_program(z), np.array([b]))
        method = quadratics.method(program, self.solve)
        assert not isinstance(method, Refusal)
        return method(program, settings, start)

    def solve_blocks(
        self, problems: BoxQPs | HingeLPs, settings: Settings, start: Result | None
    ) -> Result | None:
        if settings.options:  # `solve` reports them.
            return None
        if isinstance(problems, BoxQPs):
            return smo.descend_blocks(problems, settings, start)
        return blocks.pivot_blocks(problems, settings, start)

    def solve_systems(self, problems: FreeQPs, settings: Settings) -> Result | None:
        return None if settings.options else linear.solve_each(problems)


def _descend(qp: BoxQP, z: Array, settings: Settings, convex: bool) -> tuple[Array, float, Status]:
    n = len(z)
    if isinstance(qp.K, LowRank) and n > 8 * len(qp.K.core):
        return lowrank.descend(qp, z, settings)
    # SMO crawls on an ill-conditioned kernel with a wide box. Once it has spent what Newton's
    # method would, that takes over, and SMO then only finishes.
    budget = 4 * n**3 + 1e7
    z, b, status = smo.descend(qp, z, settings, budget if convex else np.inf)
    if status != "step_limit":
        return z, b, status
    K = qp.K.dense()
    centred = K - K.mean(axis=0) - K.mean(axis=1, keepdims=True) + K.mean()
    values, vectors = np.linalg.eigh(centred)
    kept = values > 1e-14 * values[-1]
    factors = LowRank(Dense(vectors[:, kept]), np.diag(values[kept]))
    z = lowrank.descend(replace(qp, K=factors, q=qp.q + qp.total * K.mean(axis=1)), z, settings)[0]
    # If the gradient's rounding error may exceed the tolerance, SMO might never finish.
    rounding = EPS * (np.abs(K) @ (qp.upper - qp.lower)).max()
    if rounding <= settings.tolerance * np.ptp(qp.q):
        return smo.descend(qp, z, settings)
    z, b, status = smo.descend(qp, z, settings, budget / 8)
    return z, b, status if status == "time_limit" else "precision_limit"


def _view(program: Program) -> HingeLP | BoxQP | Refusal:
    return as_hinge_lp(program) if program.P is None else as_box_qp(program)
