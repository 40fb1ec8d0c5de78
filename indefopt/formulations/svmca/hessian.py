"""The curvature of SVM-CA's smoothed sum of eigenvalues, within and between its tasks."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, count
from operator import is_not

import numpy as np

from indefopt.api import Array, Dense, Index, Interaction, LowRank, Matrix
from indefopt.formulations.svmca.problem import Problem


class Hessian(Interaction):
    """Minus the second derivative of the smoothed sum, given its eigenvalues, G, A = T'Z and w.

    A step dZ gives dA = T'dZ, and moves the eigenproblem by E = (A dA' + dA A') / 2. The form is

        sum(w dA^2) + sum(O E^2) - (w1' diag(E))^2 / sum(w1),

    and `tail` adds the second term for the eigenvectors left out, as if they had one value.
    """

    def __init__(
        self, problem: Problem, tau: float, mu: Array, G: Array, A: Array, w: Array
    ) -> None:
        self.problem = p = problem
        self.G, self.A, self.w = G, A, w
        self.w1, apart = w * (1 - w) / tau, mu[:, None] - mu
        close = np.abs(apart) < 1e-6 * tau
        #: The divided differences of the weights, whose derivatives are w1.
        self.O = np.where(close, self.w1, (w[:, None] - w) / np.where(close, 1, apart))
        #: What keeps the sum of the weights at d.
        self.balance = A * (self.w1 / np.sqrt(self.w1.sum() or 1))[:, None]
        #: How each pair of blocks interacts through the eigenvectors that are left out.
        self.tail = A.T @ (self.O[-1, :, None] * A) / 2 if p.n_top < p.n_positive else None
        # For `times`, which redoes only the blocks that moved: their steps, U'dZ, dA, O E, and the
        # product of dA with `balance`.
        self._steps: list[Array | None] = [None] * len(p.tasks)
        self._dc, self._dA = np.zeros((len(p.tasks), len(G))), np.zeros_like(A.T)
        self._change, self._imbalance = np.zeros_like(self.O), 0.0

    @cached_property
    def T(self) -> Array:
        return self.problem.U @ self.G

    def within(self, block: int) -> Matrix:
        p, a, task = self.problem, self.A[:, block], self.problem.tasks[block]
        tail = 0.0 if self.tail is None else self.tail[block, block]
        core = self.O * np.outer(a / 2, a) - np.outer(
            self.balance[:, block], self.balance[:, block]
        )
        core.flat[:: len(a) + 1] += self.w + self.O @ a**2 / 2 - tail
        if self.tail is None and task.n_rows > 8 * len(self.G):
            return LowRank(p.rows[block], self.G @ core @ self.G.T).scaled(task.y, task.y)
        T = self.T[task.rows]
        H = T @ core @ T.T
        if tail:
            scale = np.full(task.n_rows, np.sqrt(tail))
            p.clipped.add_to(H, 0, 0, task.rows, task.rows, scale, scale)
        return Dense(H).scaled(task.y, task.y)

    def times(self, block: int, steps: Sequence[Array]) -> Array:
        p, A, dA = self.problem, self.A, self._dA
        if moved := list(compress(count(), map(is_not, steps, self._steps))):
            for j in moved:
                self._steps[j], self._dc[j] = steps[j], p.rows[j].tdot(p.tasks[j].y * steps[j])
            new = self._dc[moved] @ self.G
            added = new - dA[moved]
            change = A[:, moved] @ added / 2
            self._imbalance += np.vdot(self.balance.T[moved], added)
            self._change += self.O * (change + change.T)
            dA[moved] = new
        product = self.w * dA[block] + self._change @ A[:, block]
        product -= self._imbalance * self.balance[:, block]
        if self.tail is None:
            return p.tasks[block].y * p.rows[block].dot(self.G @ product)
        rest = p.values * (self.tail[block] @ self._dc) - self.G @ (self.tail[block] @ dA - product)
        return p.tasks[block].y * p.rows[block].dot(rest)

    def among(self, chosen: Sequence[Index]) -> Array:
        p, sizes = self.problem, [len(at) for at in chosen]
        rows = np.concatenate([task.rows[at] for task, at in zip(p.tasks, chosen)])
        y = np.concatenate([task.y[at] for task, at in zip(p.tasks, chosen)])
        blocks = np.repeat(np.arange(len(sizes)), sizes)
        T, A = y[:, None] * (p.U[rows] @ self.G), self.A.T[blocks]
        H = np.empty((len(rows), len(rows)))
        for block, end in enumerate(np.cumsum(sizes)):
            if sizes[block]:
                a, own = self.A[:, block], slice(end - sizes[block], end)
                weights = (self.A.T[: block + 1] * a) @ self.O / 2
                weights[block] += self.w
                products = T[:end] * weights[blocks[:end]] + A[:end] * (
                    T[:end] @ (self.O * a).T / 2
                )
                H[own, :end] = T[own] @ products.T
                H[:end, own] = H[own, :end].T
        balance = (T * self.balance.T[blocks]).sum(axis=1)
        H -= np.outer(balance, balance)
        if self.tail is not None:
            rest = p.clipped.take(rows, rows) * np.outer(y, y) - T @ T.T
            H += rest * self.tail[np.ix_(blocks, blocks)]
        return H
