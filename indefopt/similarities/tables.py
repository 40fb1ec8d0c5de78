"""Sums over the features of two tables of samples, each dense or CSR. Sparse ones stay sparse."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from indefopt.api import Array, InputError, Samples, Similarity, compiled, inliers
from indefopt.similarities import pairs, simd

STRIP, LANES = 128, simd.BYTES // 8  # The samples that are transposed, and multiplied, at a time.


@dataclass
class OnVectors(Similarity):
    """A symmetric function of two feature vectors that is cheap enough to compute again."""

    symmetric = True
    costly = False

    def compute_square(self, A: Samples) -> Array:
        if sparse.issparse(A) and np.square(np.bincount(A.indices) / A.shape[0]).sum() < 2:
            return self.compute(A, A)  # Pairs share so few features that a mirror costs more.
        return pairs.square(self.compute, A)


def aligned(A: Samples, B: Samples) -> tuple[Samples, Samples]:
    """Both tables in double precision, if they have the same features."""
    if A.shape[1] != B.shape[1]:
        raise InputError(
            f"X has {A.shape[1]} features, but the training samples have {B.shape[1]}. "
            "Pass the same columns as in training."
        )
    return double(A), double(B)


def double(X: Samples) -> Samples:
    if isinstance(X, np.ndarray):
        return np.ascontiguousarray(X, dtype=np.float64)
    return X.astype(np.float64, copy=False)


def dense(X: Samples) -> Array:
    return X if isinstance(X, np.ndarray) else X.toarray()


def entries(X: Samples) -> Array:
    """The stored values of a table."""
    return X if isinstance(X, np.ndarray) else X.data


def non_negative(X: Samples, name: str) -> Samples:
    """`X`, if no entry is below zero."""
    if entries(X).min(initial=0.0) < 0:
        row, column = (index[0] for index in (X < 0).nonzero())
        raise InputError(
            f"{name} compares counts or weights, but X has {X[row, column]:g} at row {row}, "
            f'column {column} (counted from 0). Make the values non-negative, or use e.g. "rbf".'
        )
    return X


def without_outliers(X: Samples) -> Samples:
    """`X` less a few rows that lie so far out that they would decide its scale."""
    usual = np.median(X[:: 1 + len(X) // 15], axis=0) if isinstance(X, np.ndarray) else None
    kept = inliers(squared_norms(double(X if usual is None else X - usual)))
    return X if kept is None else X[np.flatnonzero(kept)]


def variance(X: Samples) -> float:
    """The variance of all entries, zeros that are not stored included."""
    stored, size = entries(X), X.shape[0] * X.shape[1]
    mean = stored.sum(dtype=np.float64) / size
    deviations = np.subtract(stored, mean, dtype=np.float64).ravel(order="K")
    return float((deviations @ deviations + (size - stored.size) * mean**2) / size)


def squared_norms(X: Samples) -> Array:
    if isinstance(X, np.ndarray):
        _dense_norms(X, norms := np.empty(len(X)))
        return norms
    return _sparse_norms(X.indptr, X.data)


def products(A: Samples, B: Samples) -> Array:
    """The inner product of each pair of rows."""
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray) and _has_few_terms(A, len(B)):
        (m, d), n = A.shape, len(B)
        G, half = np.empty((m + 1) * n + LANES), (m + 1) // 2
        terms = (
            np.empty(half + 1, np.intp),
            np.empty(half * d + 1, np.intp),
            np.empty((half * d + 1, 2)),
        )
        _list_terms(A, *terms)
        _sum_terms(*terms, B, simd.zeros((d, STRIP + 8)), G)
        return G[: m * n].reshape(m, n)
    if isinstance(A, np.ndarray) or isinstance(B, np.ndarray):
        return np.ascontiguousarray(A @ B.T)
    if A.shape[0] == 1:  # One dense row costs less than sorting B by column.
        return (B @ A.toarray()[0])[None]
    return _over_shared_features(A, B, minimum=False)


def _has_few_terms(A: Array, n_others: int) -> bool:
    """Whether the products are sums so short that BLAS is slower, as for one-hot categories."""
    if min(len(A), n_others) < 16 or len(A) * n_others < 2**17 or A.shape[1] > 500:
        return False  # Too little work to repay compiling, or a strip would not fit the cache.
    sample = A[:: len(A) // 16]
    return int(np.count_nonzero(sample)) <= len(sample) * max(A.shape[1] / 5, 24)


@compiled
def _list_terms(A: Array, starts: Array, features: Array, values: Array) -> None:
    """For each two rows of A in turn, list the features at which either is not zero."""
    n = starts[0] = 0
    for i in range(0, len(A), 2):
        other = i + (i + 1 < len(A))
        for k in range(A.shape[1]):
            features[n], values[n, 0], values[n, 1] = k, A[i, k], A[other, k]
            n += (A[i, k] != 0) | (A[other, k] != 0)
        starts[i // 2 + 1] = n


@compiled
def _sum_terms(
    starts: Array, features: Array, values: Array, B: Array, strip: Array, G: Array
) -> None:
    """A @ B' into the flat G, two rows at a time. What overshoots a row is written over."""
    n = len(B)
    for first in range((n - 1) // STRIP * STRIP, -1, -STRIP):
        width = STRIP if first + STRIP < n else n - first
        for j in range(width):
            for k in range(len(strip)):
                strip[k, j] = B[first + j, k]
        for i in range(len(starts) - 1):
            for j in range((width - 1) // LANES * LANES, -1, -LANES):
                upper = lower = simd.full(G, 0.0)
                for t in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                    feature = simd.load(strip, (features[t], j))
                    upper, lower = upper + values[t, 0] * feature, lower + values[t, 1] * feature
                simd.store(G, 2 * i * n + first + j, upper)
                simd.store(G, (2 * i + 1) * n + first + j, lower)


def overlaps(A: Samples, B: Samples) -> Array:
    """sum(min(a, b)) for each pair of non-negative rows."""
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
        height = max(16, 2**24 // B.size)
        return pairs.stacked(lambda rows: _dense_overlaps(A[rows], B), (len(A), len(B)), height)
    return _over_shared_features(sparse.csr_array(A), sparse.csr_array(B), minimum=True)


def squared_distances(A: Samples, B: Samples) -> Array:
    """|a - b|^2 for each pair of rows, from their differences: slow, but nothing cancels."""
    if isinstance(A, np.ndarray) and isinstance(B, np.ndarray):
        from scipy.spatial.distance import cdist

        return cdist(A, B, "sqeuclidean")
    A, B = sparse.csr_array(A), sparse.csr_array(B)
    return np.array([squared_norms(B - A[np.full(B.shape[0], i)]) for i in range(A.shape[0])])


def _over_shared_features(A: Samples, B: Samples, minimum: bool) -> Array:
    G = np.zeros((A.shape[0], B.shape[0]))
    columns = B.tocsc()
    _scatter(G, A.indptr, A.indices, A.data, columns.indptr, columns.indices, columns.data, minimum)
    return G


@compiled
def _scatter(
    G: Array,
    a_starts: Array,
    a_features: Array,
    a_values: Array,
    b_starts: Array,
    b_samples: Array,
    b_values: Array,
    minimum: bool,
) -> None:
    """Add to G the product or minimum of entries that share a feature; A by row, B by column."""
    for i in range(len(G)):
        row = G[i]
        for p in range(a_starts[i], a_starts[i + 1]):
            feature, a = a_features[p], a_values[p]
            # Unsigned indices spare Numba's test for negative ones.
            for q in range(np.uintp(b_starts[feature]), np.uintp(b_starts[feature + 1])):
                row[np.uintp(b_samples[q])] += min(a, b_values[q]) if minimum else a * b_values[q]


@compiled
def _dense_overlaps(A: Array, B: Array) -> Array:
    G = np.empty((len(A), len(B)))
    for j in range(len(B)):
        for i in range(len(A)):
            total = 0.0
            for k in range(A.shape[1]):
                total += A[i, k] if A[i, k] < B[j, k] else B[j, k]
            G[i, j] = total
    return G


@compiled
def _dense_norms(X: Array, norms: Array) -> None:
    for i in range(len(X)):
        total = 0.0
        for k in range(X.shape[1]):
            total += X[i, k] * X[i, k]
        norms[i] = total


@compiled
def _sparse_norms(starts: Array, values: Array) -> Array:
    norms = np.zeros(len(starts) - 1)
    for i in range(len(norms)):
        for p in range(starts[i], starts[i + 1]):
            norms[i] += values[p] * values[p]
    return norms
