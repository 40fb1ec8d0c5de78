"""The rows of a lazy kernel that a solver needs again and again."""

import numpy as np

from indefopt.base.arrays import Array, Index
from indefopt.model.matrix import Matrix, pieces
from indefopt.model.prices import Running
from indefopt.model.stored import Dense


class KeptRows:
    """A symmetric lazy kernel, some of whose rows are kept while `budget` bytes last.

    Most variables move once, to a bound, and the others move in almost every round. So a row is
    worth its memory from the second time that it is read, unless the kernel is `cheap`.
    """

    def __init__(self, K: Matrix, budget: float) -> None:
        n = K.shape[0]
        self.K, self._slots, self._filled = K, np.full(n, -1), 0
        self._read, room = np.zeros(n, bool), int(min(n, max(budget / (8 * n), 1)))
        # Pages that are never written cost nothing.
        self._store = np.empty((1 if K.cheap else room, n))
        self._stored = Dense(self._store)
        self._product = Running(K.tdot if K.cheap else self._times, n, (n,))

    def block(self, chosen: Index) -> tuple[Index, Dense]:
        """The `chosen` variables, perhaps in another order, and the kernel among them."""
        if self.K.cheap:
            return chosen, Dense(self.K.take(chosen, chosen), symmetric=True)
        chosen = chosen[np.argsort(self._slots[chosen] < 0, kind="stable")]
        kept = int(np.count_nonzero(self._slots[chosen] >= 0))
        block = np.empty((len(chosen), len(chosen)))
        block[:kept] = self._stored.take(self._slots[chosen[:kept]], chosen)
        block[kept:, :kept] = block[:kept, kept:].T
        block[kept:, kept:] = self.K.take(chosen[kept:], chosen[kept:])
        return chosen, Dense(block, symmetric=True)

    def at(self, z: Array) -> Array:
        """Kz, from the entries that differ from the last z."""
        return self._product.at(z)

    def _times(self, change: Array) -> Array:
        """K @ change."""
        new = np.flatnonzero((change != 0) & self._read & (self._slots < 0))
        self._read |= change != 0
        new, every = new[: len(self._store) - self._filled], np.arange(len(change))
        self._slots[new] = self._filled + np.arange(len(new))
        self._filled += len(new)

        def fill(rows: Index) -> None:
            first = self._slots[rows[0]]
            self._store[first : first + len(rows)] = self.K.take(rows, every)

        self.K.map(fill, pieces(new, max(8, 2**19 // len(change))))
        kept, weights = self._slots >= 0, np.zeros(len(self._store))
        weights[self._slots[kept]] = change[kept]
        return self._stored.tdot(weights) + self.K.tdot(np.where(kept, 0, change))
