"""The indefinite kernel Fisher discriminant."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from indefopt.api import (
    Array,
    BlockDiagonal,
    Diagonal,
    Formulation,
    Gram,
    Index,
    Model,
    Setting,
    Task,
    multiples,
    quadratic,
    require_memory,
    resolve,
)


@dataclass
class Fisher(Formulation):
    """The indefinite kernel Fisher discriminant: ridge LDA on the rows of the matrix.

    Minimise beta'(N + ridge I)beta/2 - beta'(m+ - m-), where m+ and m- are the class means of the
    rows and N is their pooled covariance (Haasdonk and Pekalska 2008). The threshold lies midway
    between the means, unless one class has more weight than it takes to balance them.

    Parameters
    ----------
    ridge : float or str, default="auto"
        What is added to the diagonal of N. "auto" is a fifth of its mean.
    """

    ridge: float | str = "auto"

    tasks = ("classify",)
    batches = "separate"

    def declare(self, task: Task) -> Model:
        means, N = task.gram.cached(
            ("scatter", task.rows.tobytes(), task.y.tobytes(), task.weight.tobytes()),
            lambda: _scatter(task),
        )
        ridge: Any = resolve("ridge", self.ridge, lambda: 1.0)  # Each task has its own "auto".
        ones = np.ones(task.n_basis)
        if isinstance(self.ridge, str):
            mean = task.sum(N.diagonal()) / task.sum(ones)
            flat = mean <= 1e-28 * task.sum(means[0] ** 2 + means[1] ** 2) / task.sum(ones)
            ridge *= np.where(flat, task.scale**2, 0.2 * mean) if np.any(flat) else 0.2 * mean
        m = Model(parameters={"ridge": ridge if np.ndim(ridge) else float(ridge)})
        beta = m.variable("beta", task.n_basis)
        penalty = Diagonal(task.repeat(np.full(task.n_tasks, ridge)) * ones)
        scatter = quadratic(beta, N, psd=True) + quadratic(beta, penalty, psd=True)
        m.minimize(scatter / 2 - (means[1] - means[0]) @ beta)
        m.decision(coef=beta, intercept=_log_odds(task) - task.sum(means.mean(axis=0) * beta))
        return m

    def grid(self, gram: Gram) -> dict[str, list[Any]]:
        return {"ridge": multiples(100, 10, 1, 0.1, 0.01, 0.001)}


def _log_odds(task: Task) -> Any:
    """What the weights add to the scores, which are log odds.

    The midway threshold already treats the classes as equally likely. So weights that only make
    up for the size of a class add nothing, and weights beyond that add the log of their ratio.
    """
    plus, minus = task.y > 0, task.y < 0
    totals = task.sum(task.weight * plus) / task.sum(task.weight * minus)
    means = totals * task.sum(1.0 * minus) / task.sum(1.0 * plus)
    return np.log(np.sort([np.ones_like(totals), totals, means], axis=0)[1])


def _scatter(task: Task) -> tuple[Array, Any]:
    """The (2, n_basis) mean rows of the classes, and the covariance within the classes."""
    S, side, n = task.S, (task.y > 0).astype(int), task.n_basis
    size = 32.0 * (n / task.n_tasks) * n
    require_memory(size, f"IKFD on {n:,} samples", "Set ", Setting("landmarks", 1000), ".")

    def shares(weight: Array) -> Array:
        return weight / task.repeat(task.sum(weight))

    means = np.array([S.tdot(shares(task.weight * (side == c))) for c in (0, 1)])
    roots = np.sqrt(shares(task.weight))

    def covariance(rows: Index, centred: Array) -> Array:
        centred *= roots[rows][..., None]
        return centred.mT @ centred

    if isinstance(S, BlockDiagonal):
        return means, S.transformed(
            lambda at, blocks: covariance(at, blocks - means[side[at][..., None], at[:, None]])
        )
    N = np.zeros((n, n))
    for rows in np.array_split(np.arange(task.n_rows), 1 + task.n_rows // 4096):
        block = S.take(rows, np.arange(n))
        block -= means[side[rows]]
        N += covariance(rows, block)
    return means, N
