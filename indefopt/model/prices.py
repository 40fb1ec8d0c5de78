"""The product A'u that prices columns, kept up to date as the duals change."""

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.matrix import Matrix


class Prices:
    """A'u for a changing u, from only the rows whose dual changed."""

    def __init__(self, A: Matrix) -> None:
        self.A, self.u, self._pull = A, np.zeros(A.shape[0]), np.zeros(A.shape[1])
        self._traffic = 0.0

    def at(self, u: Array) -> Array:
        change, size = u - self.u, np.abs(u).sum()
        self._traffic += np.abs(change).sum()
        # Rounding error grows with all that was ever added, so start afresh once that dwarfs u.
        if self._traffic > 32 * size or np.count_nonzero(change) >= np.count_nonzero(u):
            self._pull, self._traffic = self.A.tdot(u), size
        elif change.any():
            self._pull = self._pull + self.A.tdot(change)
        self.u = u.copy()
        return self._pull

    def part(self, columns: Index) -> "Prices":
        """The prices of some columns, which go on from these without a pass of their own."""
        part = Prices(self.A.view(None, columns))
        part.u, part._pull, part._traffic = self.u, self._pull[columns], self._traffic
        return part
