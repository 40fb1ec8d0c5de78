"""The robust SVM's inner problem, without an eigendecomposition at each point."""

from collections.abc import Sequence

import numpy as np

from indefopt.api import Array, Blocks, Dense, Gram, Inner, LowRank, Matrix, Task

#: The quadrature's nodes t on the imaginary axis, relative to the largest eigenvalue.
NODES = np.exp(np.arange(-22, 22, 0.5))


def nonzero_eigenvectors(gram: Gram) -> Array:
    """The eigenvectors whose eigenvalues are not zero, shared by all tasks on `gram`."""
    spectrum = gram.spectrum()
    return gram.cached(
        "nonzero", lambda: np.ascontiguousarray(spectrum.vectors(spectrum.values != 0))
    )


class ResolventKernel(Inner):
    """The minimiser K = (K0 + s zz')+, s = 1 / (4 rho), from the spectrum of K0 alone.

    Clipping is an integral of the resolvent along the imaginary axis, and a rank-one change of
    the resolvent is explicit. The trapezoid rule on the logarithmic `NODES` is good to 1e-8.

    With K0 = U diag(values) U' and c = U'z, `R` (eigenvalues, nodes) is the resolvent of K0 at the
    nodes `it`, whose weights are `h`. `phi` is the Sherman-Morrison denominator 1 + s c'Rc, and
    Kz = U diag(D) c.
    """

    def __init__(self, task: Task, rho: float, rule: str, point: Sequence[Array]) -> None:
        self.task, self.rule, self.spectrum = task, rule, task.gram.spectrum()
        self.known = self.spectrum.values != 0
        self.U = nonzero_eigenvectors(task.gram)
        self.rows = Dense(self.U).view(task.subset, None)
        self.z = z = task.y * point[0]
        self.c = self.rows.tdot(z)
        self.s = s = 1 / (4 * rho)
        # The part of z outside the known eigenvectors has the eigenvalue zero, and comes last.
        self.values = values = np.append(self.spectrum.values[self.known], 0)
        outside = max(z @ z - self.c @ self.c, 0) if len(self.c) < len(self.U) else 0
        mass = np.append(self.c**2, outside)

        # The nodes move by whole steps, so that points and tasks share their resolvents.
        shift = int(np.ceil(2 * np.log(np.abs(values).max() + s * mass.sum() or 1.0)))
        t = np.exp(shift / 2) * NODES
        self.h, self.it = t / (2 * np.pi), 1j * t
        self.R = task.gram.cached(("resolvent", shift), lambda: 1 / (values[:, None] - self.it))
        eps = s * (mass @ self.R)
        self.phi, clipped = 1 + eps, np.maximum(values, 0)
        self.D = clipped + s * mass.sum() / 2 - (self.R @ (self.it * self.h * eps / self.phi)).real
        self.D[-1] *= len(self.c) < len(self.U)

        Kz = self.rows.dot((self.D[:-1] - self.D[-1]) * self.c) + self.D[-1] * z
        self.gradient = [-task.y * Kz]
        # The value is the integral of the gradient along the ray to z, which does not cancel.
        remainder = np.where(np.abs(eps) < 1e-4, eps**2 / 2 - eps**3 / 3, eps - np.log(self.phi))
        rest = (self.it * self.h * remainder).sum().real / s
        self.value = -(mass @ clipped + s * mass.sum() ** 2 / 4 - rest) / 2
        self.constant = rho * np.sum((values - clipped) ** 2)

    def curvature(self, block: int) -> Matrix:
        """U diag(D) U' + s zz' - 2s Re[G diag(i t h / phi^2) G'], where G holds resolvents of z."""
        z, y, ridge, r = self.z, self.task.y, self.D[-1], len(self.c)
        G = np.vstack([self.c[:, None] * (self.R[:-1] - self.R[-1]), self.R[-1]])  # In [U, z].
        weights, diagonal = -2 * self.s * self.it * self.h / self.phi**2, self.D[:-1] - ridge
        if self.task.gram.landmarks is not None:
            core = _real_gram(G, weights) + np.diag(np.append(diagonal, self.s))
            factor = Blocks((len(z), r + 1), [(0, 0, self.rows), (0, r, Dense(z[:, None]))])
            return LowRank(factor, core, ridge).scaled(y, y)
        U = self.U if self.task.subset is None else self.U[self.task.rows]
        H = self.spectrum.gram(U, diagonal)
        if z.any():
            G = (U @ G[:-1].view(np.float64)).view(np.complex128) + np.outer(z, G[-1])
            H += _real_gram(np.column_stack([G, z]), np.append(weights, self.s))
        H[np.diag_indices(len(H))] += ridge + 1e-9 * H.diagonal().mean()
        return Dense(H).scaled(y, y)

    def coef(self, block: int) -> Array:
        if self.rule == "exact":
            factors = self.D[:-1] / self.values[:-1]
        else:
            factors = 0.5 + (self.R[:-1] @ (self.h / self.phi)).real
        return self.spectrum.lift(self.known) @ (factors * self.c)


def _real_gram(G: Array, weights: Array) -> Array:
    """The real part of G diag(weights) G', by one real product."""
    return (G * weights).view(np.float64) @ G.conj().view(np.float64).T
