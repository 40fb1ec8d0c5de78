"""LIBSVM, as it comes with scikit-learn."""

import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np

from indefopt.api import (
    Backend,
    BoxQP,
    Program,
    Refusal,
    Result,
    Settings,
    Status,
    as_box_qp,
    interruptibly,
    set_options,
)

OPTIONS = ("cache_size", "max_iter", "shrinking", "tol")


@dataclass
class Libsvm(Backend):
    """LIBSVM: SMO for the dual of the standard SVM, and no other QP."""

    solves = ("qp",)
    tolerance = 1e-4  # It holds the kernel in single precision.

    def refuses(self, program: Program) -> Refusal | None:
        view = super().refuses(program) or _as_svm(program)
        return view if isinstance(view, Refusal) else None

    def solve(self, program: Program, settings: Settings, start: Result | None) -> Result:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.svm import SVC

        qp = _as_svm(program)
        assert isinstance(qp, BoxQP)
        svm = SVC(
            kernel="precomputed", tol=max(settings.tolerance / 10, 1e-9), max_iter=10**7,
            cache_size=settings.cache_bytes / 2**20, verbose=settings.verbose,
        )  # fmt: skip

        def assign(name: str, value: object) -> bool:
            SVC(**{name: value}).fit([[0], [1]], [0, 1])  # Only a fit checks a value.
            return name in OPTIONS and svm.set_params(**{name: value}) is svm

        set_options("LIBSVM", settings.options, assign, lambda: OPTIONS)
        reward, most = abs(qp.q[0]), svm.max_iter if svm.max_iter > 0 else 2**31 - 1
        fit = partial(svm.fit, qp.K.dense(), qp.upper > 0, (qp.upper - qp.lower) / reward)
        # It has no clock, so under a time limit it starts anew with ever more iterations.
        svm.max_iter = most if settings.deadline == np.inf else min(len(qp.q), most)
        while True:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                interruptibly(fit)
            if not svm.fit_status_ or svm.max_iter == most or not settings.seconds_left():
                break
            svm.max_iter = min(3 * svm.max_iter, most)
        z = np.zeros(len(qp.q))
        z[svm.support_] = reward * svm.dual_coef_[0]
        status: Status = "step_limit" if svm.fit_status_ else "optimal"
        return Result(settings.timed(status), z / qp.a, -reward * svm.intercept_)


def _as_svm(program: Program) -> BoxQP | Refusal:
    qp = as_box_qp(program)
    if isinstance(qp, Refusal):
        return qp
    y = np.where(qp.upper > 0, 1, -1)
    one_sided = ((qp.lower == 0) != (qp.upper == 0)) & (qp.lower * qp.upper == 0)
    same_reward = qp.q[0] != 0 and (qp.q == -abs(qp.q[0]) * y).all()
    if qp.total or not one_sided.all() or not same_reward or abs(y.sum()) == len(y):
        return Refusal("needs the dual of a standard SVM, with the same reward for each alpha")
    return qp
