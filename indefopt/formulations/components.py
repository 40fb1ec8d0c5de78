"""SVM-CA's inner problem: minus the sum of the d largest eigenvalues of M^(1/2) K0 M^(1/2).

The sum has a kink where eigenvalues d and d + 1 meet, so each gets a weight w in [0, 1] from a
sigmoid of width tau, with sum(w) = d. The learned kernel is T diag(w) T', where T = K0 V. All
work is done in the eigenbasis U of K0, in which T = U G.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from indefopt.api import Array, Dense, Inner, LowRank, Matrix, Task

SPARE = 30  # Eigenpairs kept beyond those that the components and the tasks can lift to the top.
LOGIT = 12  # A weight is pushed no nearer to 0 or 1 than this logit.


class Problem:
    """What stays the same from one point to the next, and the current smoothing."""

    def __init__(self, tasks: Sequence[Task], rho: float, d: int, convex: bool) -> None:
        self.tasks, self.rho, self.d, self.gram = tasks, rho, d, tasks[0].gram
        spectrum = self.gram.spectrum()
        self.used = spectrum.values > 0 if convex else spectrum.values != 0
        if rho == np.inf:
            self.used = np.arange(len(self.used)) < d
        self.values, self.U = spectrum.values[self.used], spectrum.vectors(self.used)
        if self.U.strides[1] != self.U.itemsize:
            self.U = np.ascontiguousarray(self.U)
        self.rows = [Dense(self.U).view(task.subset, None) for task in tasks]
        self.n_positive = int(np.count_nonzero(self.values > 0))
        # Only the top of the spectrum carries weight. The rest enters the curvature as one lump.
        self.n_top = d + SPARE + len(tasks)
        if not convex or self.gram.landmarks is not None or 3 * self.n_top > self.n_positive:
            self.n_top = self.n_positive
        #: The smoothing's width, and columns added to U'Z that hold it to the last weights.
        self.tau, self.push, self.last_gap = 0.0, np.empty((len(self.values), 0)), np.inf

    @cached_property
    def clipped(self) -> list[Array]:
        """Each task's block of the clipped kernel."""
        K = self.gram.cached("clipped", lambda: self.gram.spectrum().gram(self.U, self.values))
        return [
            K if task.subset is None else K[np.ix_(task.rows, task.rows)] for task in self.tasks
        ]

    def eigenpairs(self, c: Array) -> tuple[Array, Array]:
        """The top eigenvalues mu, descending, and G, given c = U'Z."""
        values, rho, t = self.values, self.rho, self.n_top
        if values[-1] > 0:
            root = np.sqrt(values)[:, None]
            mu, E = _top_of_low_rank_update(rho * values, root * c / np.sqrt(2), t)
            return mu, root * E
        Q, s, _ = np.linalg.svd(c, full_matrices=False)

        def power(p: float, B: Array) -> Array:  # M^p B
            return rho**p * B + Q * ((rho + s**2 / 2) ** p - rho**p) @ (Q.T @ B)

        mu, E = np.linalg.eigh(power(0.5, power(0.5, np.diag(values)).T))
        mu = np.maximum(mu[::-1][:t], 1e-300)
        return mu, power(-0.5, E[:, ::-1][:, :t]) * np.sqrt(mu)


def _top_of_low_rank_update(diagonal: Array, A: Array, t: int) -> tuple[Array, Array]:
    """The t largest eigenpairs of diag(diagonal) + AA', for a descending diagonal.

    Past its first entries an eigenvector is A y / (mu - diagonal), and a few fixed values of mu
    span all such vectors. So the problem is projected on those and on the first entries.
    """
    head, shifts = t + 10, 5
    if head + shifts * A.shape[1] > 0.7 * len(diagonal):
        mu, E = np.linalg.eigh(np.diag(diagonal) + A @ A.T)
        return mu[::-1][:t], E[:, ::-1][:, :t]
    tail = diagonal[head:, None]
    poles = diagonal[head] * (1 + np.geomspace(0.03, 30, shifts))
    Q = np.linalg.qr(np.hstack([A[head:] / (pole - tail) for pole in poles]))[0]
    B = np.vstack([A[:head], Q.T @ A[head:]])
    B = B @ B.T
    B[:head, :head] += np.diag(diagonal[:head])
    B[head:, head:] += Q.T @ (tail * Q)
    mu, E = np.linalg.eigh(B)
    E = E[:, ::-1][:, :t]
    return mu[::-1][:t], np.vstack([E[:head], Q @ E[head:]])


def _balanced(x: Array, d: int) -> Array:
    """The descending x, shifted so that its sigmoids sum to d."""
    if x[d] < -600:
        return x
    return x - brentq(lambda at: expit(x[d:] - at).sum() - expit(at - x[:d]).sum(), -40, 40)


class Components(Inner):
    def __init__(self, problem: Problem, point: Sequence[Array]) -> None:
        self.problem = p = problem
        self.point = point
        self.c = np.column_stack([U.tdot(t.y * a) for U, t, a in zip(p.rows, p.tasks, point)])
        self.pushed = np.hstack([self.c, p.push])
        if p.rho == np.inf:
            self.mu, self.G = p.values, np.diag(np.sqrt(p.values))
        else:
            self.mu, self.G = p.eigenpairs(self.pushed)
            self.constant = -p.rho * p.values[: p.d].sum()
        self.A = self.G.T @ self.c
        p.tau = p.tau or 0.05 * self.mu[p.d - 1]
        mu, d, tau = self.mu, p.d, p.tau
        self.logits, smoothing = np.full(d, np.inf), 0.0
        if len(mu) > d:
            self.logits = x = _balanced((mu - (mu[d - 1] + mu[d]) / 2) / tau, d)
            smoothing = tau * (np.logaddexp(0, -x[:d]).sum() + np.logaddexp(0, x[d:]).sum())
        self.value = -mu[:d].sum() - self.constant - smoothing
        if p.rho == np.inf:
            self.value = -np.sum(self.A**2) / 2
        self.w = w = expit(self.logits)
        pulls = self.G @ (w[:, None] * self.A)
        self.gradient = [-t.y * U.dot(pull) for U, t, pull in zip(p.rows, p.tasks, pulls.T.copy())]

        self.w1, apart = w * (1 - w) / tau, mu[:, None] - mu
        close = np.abs(apart) < 1e-6 * tau
        self.O = np.where(close, self.w1, (w[:, None] - w) / np.where(close, 1, apart))
        self._steps: list[Array | None] = [None] * len(p.tasks)
        self._dc, self._dA = np.zeros_like(self.c), np.zeros_like(self.A)

    @cached_property
    def _exact_sum(self) -> float:
        p = self.problem
        is_pushed = self.pushed.shape != self.c.shape
        return (p.eigenpairs(self.c)[0] if is_pushed else self.mu)[: p.d].sum()

    def exact(self) -> tuple[float, float]:
        if len(self.mu) == self.problem.d:
            return self.value + self.constant, 0.0
        push = self.G.T @ self.pushed[:, self.c.shape[1] :]
        attained = self.w @ (self.mu - (push**2).sum(axis=1) / 2)
        return -self._exact_sum, max(self._exact_sum - attained, 0.0)

    def sharpened(self) -> Inner:
        """Centre the smoothing on the present weights, as in the exponential multiplier method.

        Shrinking tau alone would work too, but each time throw Newton's method far back.
        """
        p, gap = self.problem, self.exact()[1]
        if gap > p.last_gap / 2:
            p.tau /= 2
        p.last_gap = gap
        lifts = p.tau * (np.clip(self.logits, -LOGIT, LOGIT) - max(self.logits[-1], -LOGIT))
        p.push = self._coordinates(lifts > 0) * np.sqrt(2 * lifts[lifts > 0])
        return Components(p, self.point)

    def _coordinates(self, which: Array) -> Array:
        """U'V for some of the eigenvectors. V = M T / mu needs no inverse of K0."""
        G, rho = self.G[:, which], self.problem.rho
        MG = G if rho == np.inf else rho * G + self.pushed @ (self.pushed.T @ G) / 2
        return MG / self.mu[which]

    def _bend(self, dA: Array, block: int) -> Array:
        """How the block's column of diag(w) A changes with A, in the old eigenvectors."""
        a, da = self.A[:, block], dA[:, block]
        change = (self.A @ dA.T + dA @ self.A.T) / 2
        balance = self.w1 @ change.diagonal() / (self.w1.sum() or 1)
        return self.w * da + (self.O * change) @ a - balance * self.w1 * a

    def _lump(self, block: int) -> Array:
        """How the block interacts with each block through the eigenvectors that are left out."""
        return self.A.T @ (self.O[-1] * self.A[:, block]) / 2

    def curvature(self, block: int) -> Matrix:
        p, a, task = self.problem, self.A[:, block], self.problem.tasks[block]
        core = np.diag(self.w + self.O @ a**2 / 2) + self.O * np.outer(a, a) / 2
        core -= np.outer(self.w1 * a, self.w1 * a) / (self.w1.sum() or 1)
        if p.n_top == p.n_positive and task.n_rows > 8 * len(self.G):
            return LowRank(p.rows[block], self.G @ core @ self.G.T).scaled(task.y, task.y)
        T = self.T[task.rows]
        lump = self._lump(block)[block] if p.n_top < p.n_positive else 0.0
        H = T @ (core - lump * np.eye(len(a))) @ T.T
        if lump:
            H += lump * p.clipped[block]
        return Dense(H).scaled(task.y, task.y)

    @cached_property
    def T(self) -> Array:
        return self.problem.U @ self.G

    def coupling(self, block: int, steps: Sequence[Array]) -> Array | None:
        p = self.problem
        if len(self.mu) == p.d:
            return None
        for j, step in enumerate(steps):
            if step is not self._steps[j]:
                self._steps[j], self._dc[:, j] = step, p.rows[j].tdot(p.tasks[j].y * step)
                self._dA[:, j] = self._dc[:, j] @ self.G
        bend, pull = self._bend(self._dA, block), 0
        if p.n_top < p.n_positive:
            lump = self._lump(block)
            bend, pull = bend - self._dA @ lump, p.values * (self._dc @ lump)
        return p.tasks[block].y * p.rows[block].dot(self.G @ bend + pull)

    @cached_property
    def V(self) -> Array:
        """The components that have weight, as coefficients of the basis."""
        p = self.problem
        return p.gram.spectrum().lift(p.used) @ self._coordinates(self.w > 1e-12)

    def coef(self, block: int) -> Array:
        return self.V @ (self.w * self.A[:, block])[: self.V.shape[1]]

    def learned(self) -> dict[str, Array]:
        V = self.V[:, : self.problem.d]
        return {"components": V * np.sign(V[np.abs(V).argmax(axis=0), np.arange(V.shape[1])])}
