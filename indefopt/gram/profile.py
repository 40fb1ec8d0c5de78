"""One pass over a matrix: is it finite, is it symmetric, and what is its scale?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from indefopt.base.arrays import Array, Index, compiled
from indefopt.gram.outliers import inliers
from indefopt.model.matrix import Matrix
from indefopt.model.stored import Dense, Sparse


@dataclass(frozen=True)
class Profile:
    """What one pass over a matrix shows."""

    #: Whether the entries, and the sum of their squares, are finite.
    finite: bool
    #: The root mean square of the entries once the means of rows and columns are taken out.
    #: An intercept absorbs those means, so this is the scale that C must follow.
    spread: float
    #: About the root mean square of (S - S') / 2, over the spread. Infinite if S is not square.
    asymmetry: float

    @property
    def symmetric(self) -> bool:
        """Whether S and S' differ by no more than single-precision rounding."""
        return self.asymmetry <= 2e-6

    @property
    def mirrored(self) -> bool:
        """Whether S and S' are so alike that either may be read for the other."""
        return self.asymmetry <= 1e-14


def profile(S: Matrix) -> Profile:
    """The profile of S. A few samples that would decide the spread are left out of it."""
    found, row_squares = _profile(S)
    if not found.finite or (kept := inliers(row_squares)) is None:
        return found
    rows = np.flatnonzero(kept)
    usual, _ = _profile(S.view(rows, rows if S.shape[0] == S.shape[1] else None))
    return replace(found, spread=usual.spread)


def _profile(S: Matrix) -> tuple[Profile, Array]:
    """The profile of all of S, and the sum of squares of each row.

    Symmetry is read from Sv - S'v for a random v, which needs no access across the rows.
    """
    n, m = S.shape
    v = probe(max(n, m))
    # Sums, products with v and, for rows, sums of squares.
    by_row, by_column, shift = np.zeros((3, n)), np.zeros((2, m)), np.float64(0)
    with np.errstate(all="ignore"):
        if isinstance(S, Sparse):
            by_row[:] = S.dot(np.ones(m)), S.dot(v[:m]), S.array.power(2).sum(axis=1)
            by_column[:] = S.tdot(np.ones(n)), S.tdot(v[:n])
        else:
            # Squares are taken about a typical entry, lest a large common part cancel in them.
            shift = np.sort(S.take(evenly(n, 5), m - 1 - evenly(m, 5)), axis=None)[
                min(n, m, 5) ** 2 // 2
            ]
            for start, block in _strips(S):
                block.flags.writeable = False
                _scan(block, start, shift, v, by_row, by_column)
        total, squares, size = by_row[0].sum(), by_row[2].sum(), n * m
        centred = (
            squares - by_row[0] @ by_row[0] / m - by_column[0] @ by_column[0] / n + total**2 / size
        )
        mean_square = (squares + 2 * shift * total) / size + shift**2
        spread = np.sqrt(centred / size if centred > 1e-13 * squares else mean_square) or 1.0
        asymmetry = np.inf
        if n == m:
            asymmetry = np.linalg.norm(by_row[1] - by_column[1]) / (2 * n * spread)
    finite = bool(np.isfinite(mean_square * size))
    return Profile(finite, float(spread), float(asymmetry)), by_row[2]


def evenly(n: int, number: int) -> Index:
    """Up to `number` indices below n, evenly spaced."""
    return np.arange(min(n, number)) * n // max(min(n, number), 1)


def probe(n: int) -> Array:
    """A fixed vector with unit variance and no pattern."""
    return np.sqrt(2) * np.sin(np.arange(1.0, n + 1) ** 2)


def _strips(S: Matrix) -> Iterator[tuple[int, Array]]:
    """Runs of rows with their starts. A square S has the profile of S', so memory order decides."""
    array = S.array if isinstance(S, Dense) else None
    if array is not None and array.flags.f_contiguous and S.shape[0] == S.shape[1]:
        array = array.T
    if array is not None and array.flags.c_contiguous:
        yield 0, np.asarray(array).view()
        return
    columns = np.arange(S.shape[1])
    for rows in S.strips():
        yield rows[0], np.ascontiguousarray(S.take(rows, columns))


@compiled
def _scan(
    block: Array, start: int, shift: float, v: Array, by_row: Array, by_column: Array
) -> None:
    sums, products = by_column[0], by_column[1]
    for i in range(0, len(block), 2):
        # Two rows at a time halve the traffic to the column totals. An odd last row has weight 0.
        k = i + (i + 1 < len(block))
        first, second, live = block[i], block[k], 1.0 * (k > i)
        vi, vk = v[start + i], v[start + k]
        sum_i = sum_k = dot_i = dot_k = square_i = square_k = 0.0
        for j in range(len(sums)):
            a, b = first[j] - shift, (second[j] - shift) * live
            sum_i, sum_k, dot_i, dot_k = sum_i + a, sum_k + b, dot_i + a * v[j], dot_k + b * v[j]
            square_i, square_k = square_i + a * a, square_k + b * b
            sums[j] += a + b
            products[j] += a * vi + b * vk
        by_row[0, start + k], by_row[1, start + k], by_row[2, start + k] = sum_k, dot_k, square_k
        by_row[0, start + i], by_row[1, start + i], by_row[2, start + i] = sum_i, dot_i, square_i
