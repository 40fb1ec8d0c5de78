"""Ways to go through all pairs of samples: on several threads, and once if order is irrelevant."""

from collections.abc import Callable

import numpy as np

from indefopt.api import Array, Samples, thread_map


def strips(n: int, height: int) -> list[slice]:
    """Consecutive slices that cover range(n)."""
    return [slice(start, min(start + height, n)) for start in range(0, n, height)]


def stacked(rows_of: Callable[[slice], Array], shape: tuple[int, int], height: int) -> Array:
    """The matrix of which `rows_of` computes each strip of rows."""
    if shape[0] <= height:
        return rows_of(slice(0, shape[0]))
    S = np.empty(shape)

    def fill(rows: slice) -> None:
        S[rows] = rows_of(rows)

    thread_map(fill, strips(shape[0], height))
    return S


def mirrored(rows_of: Callable[[slice], Array], n: int, height: int | None = None) -> Array:
    """The symmetric matrix of which `rows_of` computes each strip from the diagonal rightwards."""
    height = height or max(128, n // 32)
    S = np.empty((n, n))
    below = np.tri(min(height, n), k=-1, dtype=bool)

    def fill(rows: slice) -> None:
        strip, size = rows_of(rows), rows.stop - rows.start
        corner = strip[:, :size]
        np.copyto(corner, corner.T, where=below[:size, :size])
        S[rows, rows.start :] = strip
        S[rows.stop :, rows] = strip[:, size:].T

    thread_map(fill, strips(n, height))
    return S


def square(compute: Callable[[Samples, Samples], Array], A: Samples) -> Array:
    """compute(A, A) for a symmetric function, from little more than half of the pairs."""
    return mirrored(lambda rows: compute(A[rows], A[rows.start :]), A.shape[0])
