"""Generation's rows: the band of those that a round is likeliest to push across the margin."""

import numpy as np

from indefopt.base.arrays import Array, Index, compiled
from indefopt.solve.hinge.pricing import least

MEMORY = 0.95  # How much of a row's largest move is remembered a round later.


class Band:
    """Rows are ranked by their distance from the margin, in units of their own recent moves."""

    def __init__(self, rhs: Array) -> None:
        self.rhs, self.motion = rhs, np.zeros(len(rhs))
        self.width = min(len(rhs) // 2, 4000)  # The first steps are long ones.
        #: Masks of the rows of the last band, and of those outside it that then changed sides.
        self.held, self.crossed = np.zeros((2, len(rhs)), bool)
        self.needed, self.n_crossed = self.held, 0

    def renew(self, tight: Array, k: int, keep: bool) -> None:
        """Begin a round with k basic columns. `keep` drops none of the last round's rows."""
        # The more rows there are for each basic column, the more of them lie near the margin.
        usual = int(1.4 * k + 0.28 * (k * len(self.rhs)) ** 0.5) + 200
        self.width = max(usual, 2 * self.width // 3, 10 * self.n_crossed)
        self.needed = tight | self.crossed | self.held if keep else tight | self.crossed

    def rows(self, Ax: Array) -> Index:
        self.held = least(self._distance(Ax), self.width) | self.needed
        return self.held.nonzero()[0]

    def observe(self, Ax: Array, trial: Array) -> None:
        """Take note of how the rows moved from `Ax` to `trial`."""
        self.n_crossed = _observe(Ax, trial, self.rhs, self.held, self.crossed, self.motion)

    def widen(self, Ax: Array) -> None:
        """Double the band, with the nearest of the rows that crossed."""
        culprits = least(np.where(self.crossed, self._distance(Ax), np.inf), self.width // 2)
        self.needed |= culprits & self.crossed
        self.width = 2 * int(np.count_nonzero(self.held))

    def _distance(self, Ax: Array) -> Array:
        distance = np.abs(Ax - self.rhs) / (
            self.motion + (0.1 * self.motion.sum() / len(Ax) + 1e-9)
        )
        distance[self.needed] = -1.0
        return distance


@compiled
def _observe(
    Ax: Array, trial: Array, rhs: Array, held: Array, crossed: Array, motion: Array
) -> int:
    total, n_crossed = 1e-100, 0
    for i in range(len(Ax)):
        total += abs(trial[i] - Ax[i])
    for i in range(len(Ax)):
        old, new = MEMORY * motion[i], abs(trial[i] - Ax[i]) * (len(Ax) / total)
        motion[i] = old if old > new else new
        crossed[i] = (not held[i]) & ((trial[i] < rhs[i]) != (Ax[i] < rhs[i]))
        n_crossed += crossed[i]
    return n_crossed
