"""The least-squares SVM in closed form: every ridge and every target from one decomposition."""

from dataclasses import dataclass

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.gram.spectrum import Spectrum

#: The ridges that `best` tries, in units of the mean eigenvalue of the centred kernel.
RIDGES = np.logspace(-4, 2, 13)
#: With over twice as many targets, the ridge is chosen on this many random sums of them.
SKETCH = 64


@dataclass(frozen=True, eq=False)
class RidgeFit:
    """The least-squares SVM at one ridge."""

    ridge: float
    #: (n_samples, n_targets): each sample's scores from the fit that leaves it, or its group, out.
    held_out: Array
    #: (n_basis, n_targets) and (n_targets,): the decision rule of the fit on all samples.
    coef: Array
    intercept: Array


class RidgePath:
    """Minimise sum(weight * (y - f - b)^2) + ridge |f|^2 on a repaired kernel, for many ridges.

    With the kernel K = U diag(g) U', rows scaled by s = sqrt(weight), R = ridge (K + ridge I)^-1
    and M = R - Rs s'R / s'Rs, the scaled residuals are M y. Leaving the samples G out changes
    theirs to inv(M_GG) (M y)_G. The kernel is repaired once, with all samples, so these scores
    can guide a choice but are no estimate of the error.

    Parameters
    ----------
    spectrum : Spectrum
        The eigenpairs of the training matrix.
    multipliers : ndarray of shape (n_values,)
        What the repair multiplies each eigenvalue by, such as its sign. No product is negative.
    weight : ndarray of shape (n_samples,)
        The weight of each sample.
    rows : ndarray, optional
        The samples to train on, if not all of the spectrum's.

    Attributes
    ----------
    features : ndarray of shape (n_samples, rank)
        F, with FF' the repaired kernel.
    to_coef : ndarray of shape (n_basis, rank)
        Takes weights of the features to coefficients of the basis.
    """

    def __init__(
        self, spectrum: Spectrum, multipliers: Array, weight: Array, rows: Index | None = None
    ) -> None:
        self._spectrum, self._used = spectrum, multipliers * spectrum.values > 0
        self._multipliers = multipliers[self._used]
        self._root = np.sqrt(self._multipliers * spectrum.values[self._used])
        vectors = spectrum.vectors(self._used)
        self._vectors = vectors if rows is None else vectors[rows]
        self._s = np.sqrt(weight)
        self._U, self._g, self._rotation = self._vectors, weight[0] * self._root**2, None
        if rows is not None or (weight != weight[0]).any():
            # The scaled features are no longer orthogonal, so they are decomposed again.
            scaled = self._s[:, None] * self.features
            g, V = np.linalg.eigh(scaled.T @ scaled)
            kept = g > 1e-12 * g.max(initial=0)
            self._g, self._rotation = g[kept], V[:, kept]
            self._U = scaled @ (self._rotation / np.sqrt(self._g))

    @property
    def features(self) -> Array:
        return self._vectors * self._root

    @property
    def to_coef(self) -> Array:
        return self._spectrum.lift(self._used) * (self._multipliers / self._root)

    @property
    def unit(self) -> float:
        """The mean eigenvalue of the weighted kernel once it is centred."""
        along = (self._s @ self._U) ** 2 / (self._s @ self._s)
        centred, whole = float(self._g @ (1 - along)), float(self._g.sum())
        # A constant kernel has nothing left once it is centred.
        return (centred if centred > 1e-12 * whole else whole or 1.0) / len(self._s)

    def held_out(self, Y: Array, ridges: Array, groups: Index | None = None) -> Array:
        """The scores of samples that are left out one by one, or group by group.

        Parameters
        ----------
        Y : ndarray of shape (n_samples, n_targets)
            The targets.
        ridges : ndarray of shape (n_ridges,)
            The ridges.
        groups : ndarray of shape (n_samples,), optional
            The number of each sample's group.

        Returns
        -------
        ndarray of shape (n_ridges, n_samples, n_targets)
        """
        U, s, (n, k) = self._U, self._s, Y.shape
        # R = rest * I + U diag(d) U'. If U is complete, I is left out, as it would cancel.
        rest = 1.0 * (U.shape[1] < n)
        d = ridges[:, None] / (self._g + ridges[:, None]) - rest
        sides = s[:, None] * np.column_stack([Y - np.average(Y, 0, s**2), np.ones(n)])
        shrunk = d.T[:, :, None] * (U.T @ sides)[:, None]
        R_sides = (U @ shrunk.reshape(len(shrunk), len(d) * (k + 1))).reshape(n, len(d), k + 1)
        R_sides = R_sides.transpose(1, 0, 2) + rest * sides
        RY, Rs = R_sides[:, :, :k], R_sides[:, :, k:]
        c = Rs / np.sqrt(s @ Rs)[:, None]
        residuals = RY - Rs * ((s @ RY) / (s @ Rs))[:, None]
        if groups is None:
            diagonal = rest + np.vstack(
                [np.square(U[at : at + 2048]) @ d.T for at in range(0, n, 2048)]
            )
            residuals /= np.maximum(diagonal.T[:, :, None] - c**2, 1e-12)
        for members in [] if groups is None else _by_size(groups):
            UG, identity = U[members], np.eye(members.shape[1])
            for at, cG in enumerate(c[:, members]):
                M = (rest + 1e-12) * identity + (UG * d[at]) @ UG.mT - cG @ cG.mT
                residuals[at, members] = np.linalg.solve(M, residuals[at, members])
        return Y - residuals / s[:, None]

    def best(self, Y: Array, groups: Index | None = None) -> RidgeFit:
        """The fit at the ridge, among RIDGES, whose held-out scores have the least squared error.

        The parameters are those of `held_out`. With over 128 targets, that error is estimated.
        """
        if Y.shape[1] <= 2 * SKETCH:
            ridge, held_out = self._least_error(Y, groups)
        else:  # Scores are linear in the targets, and random signs keep squared errors on average.
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (Y.shape[1], SKETCH))
            ridge, _ = self._least_error(Y @ signs, groups)
            (held_out,) = self.held_out(Y, np.array([ridge]), groups)
        return RidgeFit(ridge, held_out, *self._rule(Y, ridge))

    def _least_error(self, Y: Array, groups: Index | None) -> tuple[float, Array]:
        """The best ridge, and its held-out scores."""
        ridges, least = RIDGES * self.unit, np.inf
        step = max(1, 2**23 // Y.size)  # This bounds the memory of the scores.
        for some in np.split(ridges, range(step, len(ridges), step)):
            scores = self.held_out(Y, some, groups)
            errors = np.square(scores - Y).sum(axis=2) @ self._s**2
            if errors[at := errors.argmin()] <= least:
                least, ridge, held_out = errors[at], some[at], scores[at]
        return float(ridge), held_out.copy()

    def _rule(self, Y: Array, ridge: float) -> tuple[Array, Array]:
        U, s, g = self._U, self._s, self._g
        mean = np.average(Y, 0, s**2)
        along, UY = s @ U, U.T @ (s[:, None] * (Y - mean))
        fitted = along * g / (g + ridge)
        offset = -(fitted @ UY) / (s @ s - fitted @ along)
        w = (np.sqrt(g) / (g + ridge))[:, None] * (UY - np.outer(along, offset))
        w = w if self._rotation is None else self._rotation @ w
        coef = self._spectrum.lift(self._used) @ ((self._multipliers / self._root)[:, None] * w)
        return coef, mean + offset


def _by_size(groups: Index) -> list[Index]:
    """For each size of group, an (n_groups, size) array of the members of such groups."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    return [order[sizes[groups[order]] == size].reshape(-1, size) for size in set(sizes) - {0}]
