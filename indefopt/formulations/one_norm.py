"""The 1-norm SVM."""

from dataclasses import dataclass
from typing import Any

from indefopt.api import Formulation, Gram, Model, Task, multiples, switch


@dataclass
class OneNorm(Formulation):
    """The 1-norm SVM: a sparse LP that takes any similarity as it is.

    Minimise sum(lam) + C sum(xi) with y * (S (y * lam) + b) >= 1 - xi and lam, xi >= 0
    (Alabdulmohsin, Gao and Zhang 2014, problem 4). If `signed`, a sample may also count against
    its own class, so the first term is the 1-norm of free coefficients.
    """

    C: float | str = "auto"
    signed: bool = False

    def declare(self, task: Task) -> Model:
        size = min(1, (1000 / task.n_rows) ** 0.5)  # More samples need less weight each.
        C = task.parameter("C", self.C, lambda: 2 * size / task.scale / task.mean_weight)
        m = Model()
        if switch("signed", self.signed):
            up, down = (m.variable(name, task.n_basis, lower=0) for name in ("up", "down"))
            coef, norm = up - down, up.sum() + down.sum()
        else:
            lam = m.variable("lam", task.n_basis, lower=0)
            coef, norm = task.basis_y * lam, lam.sum()
        b = m.variable("b")
        m.require("margin", task.y * (task.S @ coef + b) >= 1, penalty=C * task.weight)
        m.minimize(norm)
        m.decision(coef=coef, intercept=b)
        return m

    def grid(self, gram: Gram) -> dict[str, list[Any]]:
        return {"C": multiples(0.03, 0.1, 0.3, 1, 3)}
