"""Generation's columns: the cache of those in use, and the choice of new ones."""

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.matrix import TILE, Matrix, pieces
from indefopt.model.stored import Dense


class Columns:
    """Ax for a sparse, changing x, from a cache of the columns that were used last."""

    def __init__(self, A: Matrix, budget: float) -> None:
        n_rows, n_columns = A.shape
        small = n_rows * n_columns < 2**20  # Then reading a column costs less than keeping it.
        room = 0 if small else int(min(budget / (8 * n_rows), max(n_columns / 8, 256)))
        self.A, self._rows = A, np.arange(n_rows)
        self._store = np.empty((room, n_rows))  # Pages that are never written cost nothing.
        self._stored = Dense(self._store)
        self._held = np.full(room, -1)
        self._slot = np.full(n_columns + 1, -1)

    def dot(self, x: Array) -> Array:
        used = x.nonzero()[0]
        if not 0 < len(used) <= len(self._held):
            return self.A.dot(x)
        new = used[self._slot[used] < 0]
        if len(new):
            spare = np.flatnonzero((self._held < 0) | (x[self._held] == 0))[: len(new)]
            self._slot[self._held[spare]] = -1
            self._held[spare], self._slot[new] = new, spare
            for rows in pieces(self._rows, max(TILE // len(new), 1)):
                self._store[spare, rows[0] : rows[-1] + 1] = self.A.take(rows, new).T
        weights = np.zeros(len(self._held))
        weights[self._slot[used]] = x[used]
        return self._stored.tdot(weights)


def entering(excess: Array, number: int, rng: np.random.Generator) -> Index:
    """`number` columns to try, given by how much each exceeds its dual constraint.

    Half are the most violated. The rest are drawn at random from the other violated ones, since
    in a similarity matrix the most violated are near copies of each other. If few are violated,
    those that come closest make up the number: the next pivots are likely to need them.
    """
    if number >= len(excess):
        return np.arange(len(excess))
    best = number // 2
    keys = np.where(excess > 0, rng.random(len(excess)), excess)
    keys[np.argpartition(-excess, best)[:best]] = np.inf
    return np.argpartition(-keys, number)[:number]
