"""The linear map from a sample's similarities to its row of a transformed kernel."""

from dataclasses import dataclass

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.expression import Affine
from indefopt.model.matrix import Matrix


class RowMap(Matrix):
    """The matrix usual * I + left diag(scales) right', kept in that form.

    Parameters
    ----------
    left : ndarray of shape (n_basis, rank)
        The left factor or, without `right`, the whole matrix.
    right : ndarray of shape (n_samples, rank), optional
        The right factor, which may be `left` itself.
    scales : ndarray of shape (rank,) or float, default=1
        The weight of each pair of columns.
    usual : float, default=0
        The multiple of the identity.
    rough : bool, default=False
        Whether rounding the factors to single precision would lose nothing that is known.
    """

    def __init__(
        self, left: Array, right: Array | None = None, scales: Array | float = 1.0,
        usual: float = 0.0, rough: bool = False,
    ) -> None:  # fmt: skip
        self.left, self.right, self.scales, self.usual = left, right, scales, usual
        self.rough = rough
        self.shape = (len(left), left.shape[1] if right is None else len(right))

    @property
    def is_identity(self) -> bool:
        return self.usual == 1 and not self.left.size

    def take(self, rows: Index, columns: Index) -> Array:
        if self.right is None:
            return self.left[np.ix_(rows, columns)]
        product = self.left[rows] * self.scales @ self.right[columns].T
        return product + self.usual * (rows[:, None] == columns)

    def dot(self, x: Array) -> Array:
        return self.T.applied(x)

    @property
    def T(self) -> "RowMap":
        if self.right is None:
            return RowMap(self.left.T)
        return RowMap(self.right, self.left, self.scales, self.usual)

    def applied(self, rows: Array) -> Array:
        """rows @ self."""
        product = rows @ self.left
        if self.right is not None:
            product = product * self.scales @ self.right.T
        return product + self.usual * rows if self.usual else product

    def detached(self) -> "RowMap":
        """This map for a model to keep: rounded if it is rough, and sharing no user's memory."""
        if self.right is None:
            return RowMap(self.left.copy())
        if not (self.rough and self.right is self.left):
            return self
        rounded = self.left.astype(np.float32).astype(np.float64)
        return RowMap(rounded, rounded, self.scales, self.usual)


@dataclass(frozen=True, eq=False)
class Mapped:
    """The coefficients of a batch of tasks: for each, `back[:, its rows] @ its part of z`."""

    back: RowMap
    z: Affine
