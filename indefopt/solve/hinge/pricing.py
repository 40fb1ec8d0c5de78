"""Generation's columns: the cache of those in use, and the choice of new ones."""

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.matrix import Matrix, pieces, tile_height
from indefopt.model.stored import Dense


class Columns:
    """Ax for a sparse, changing x, from a cache of the columns that were used last."""

    def __init__(self, A: Matrix, budget: float) -> None:
        n_rows, n_columns = A.shape
        small = n_rows * n_columns < 2**20  # Then reading a column costs less than keeping it.
        room = (
            0 if small or A.by_columns else int(min(budget / (8 * n_rows), max(n_columns / 8, 256)))
        )
        self.A, self._rows = A, np.arange(n_rows)
        self._store = np.empty((room, n_rows))  # Pages that are never written cost nothing.
        self._stored = Dense(self._store)
        self._held, self._last_used, self._clock = np.full(room, -1), np.zeros(room), 0
        self._slot = np.full(n_columns + 1, -1)

    def dot(self, x: Array) -> Array:
        used = x.nonzero()[0]
        if not 0 < len(used) <= len(self._held):
            return self.A.dot(x)
        slots, self._clock = self._slot[used], self._clock + 1
        new, self._last_used[slots[slots >= 0]] = used[slots < 0], self._clock
        if len(new):
            # Columns that were dropped often return, so half as many again are kept.
            spare = self._last_used[: 3 * len(used) // 2 + 1].argsort()[: len(new)]
            self._last_used[spare] = self._clock
            self._slot[self._held[spare]] = -1
            self._held[spare], self._slot[new] = new, spare

            def fill(rows: Index) -> None:
                self._store[spare, rows[0] : rows[-1] + 1] = self.A.take(rows, new).T

            self.A.map(fill, pieces(self._rows, 8 * tile_height(len(new))))
        weights = np.zeros(len(self._held))
        weights[self._slot[used]] = x[used]
        return self._stored.tdot(weights)


def entering(excess: Array, number: int, rng: np.random.Generator) -> Index:
    """`number` columns to try, given by how much each exceeds its dual constraint.

    The most violated come first. The rest are drawn at random from the other violated ones, since
    in a similarity matrix the most violated are near copies of each other. If few are violated,
    those that come closest make up the number: the next pivots are likely to need them.
    """
    if number >= len(excess):
        return np.arange(len(excess))
    keys = np.where(excess > 0, -rng.random(len(excess)), -excess)
    keys[least(-excess, 3 * number // 5)] = -np.inf
    return least(keys, number).nonzero()[0]


def least(values: Array, number: int) -> Array:
    """A mask of the `number` least values. This is several times as quick as `argpartition`."""
    if number >= len(values):
        return np.ones(len(values), bool)
    limit = np.partition(values, number)[number]
    mask = values < limit
    if missing := number - np.count_nonzero(mask):
        ties = (values == limit).nonzero()[0]
        mask[ties[np.arange(missing) * len(ties) // missing]] = True
    return mask
