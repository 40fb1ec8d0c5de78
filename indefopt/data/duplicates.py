"""Find identical samples, which must be held out together."""

from collections.abc import Hashable
from numbers import Number
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from indefopt.base.arrays import Array, Index
from indefopt.data.encoding import Table
from indefopt.data.training import TrainingData
from indefopt.gram.profile import probe

#: With no more distinct samples than this, as in a table of a few categories, repeats are the data.
FEW = 20


def with_identical_joined(data: TrainingData, groups: Index | None) -> Index | None:
    """`groups`, merged wherever they hold identical samples. None if each sample stands alone.

    The samples of a matrix are identical if their rows are, to six digits of its largest entries.
    """
    samples, rounded = data.samples, data.layers is not None
    parts = data.layers or [samples]
    if isinstance(samples, Table):
        parts = [samples.numbers, *samples.text.values()]
    rows = _suspects(parts[0], rounded)
    if not len(rows):
        return groups
    first: dict[Hashable, int] = {}
    twins, keys = np.arange(data.n), zip(*(_keys(part, rows, rounded) for part in parts))
    twins[rows] = [first.setdefault(key, row) for row, key in zip(rows, keys)]
    if len(first) == len(rows):
        return groups
    joined = np.unique(twins, return_inverse=True)[1]
    if groups is not None:
        size = groups.max() + 1
        links = sparse.coo_array((np.ones(data.n), (groups, groups[twins])), (size, size))
        joined = connected_components(links, directed=False)[1][groups]
    return joined if joined.max() >= FEW else groups


def _is_dense_table(samples: Any) -> bool:
    return isinstance(samples, np.ndarray) and samples.ndim == 2 and samples.dtype.kind == "f"


def _few_columns(table: Array) -> tuple[Array, float]:
    """Up to 16 columns, and the unit to which a matrix like them is rounded."""
    some = np.array(table[:, :: table.shape[1] // 16 + 1], np.float64)
    return some, 1e-6 * np.abs(some).max(initial=0) or 1.0


def _suspects(samples: Any, rounded: bool) -> Index:
    """The samples that may have a twin. A few columns of a dense table clear most of them."""
    if not _is_dense_table(samples):
        return np.arange(np.shape(samples)[0])
    with np.errstate(all="ignore"):  # Values that are not finite are refused later.
        if rounded:
            sums = np.rint(np.divide(*_few_columns(samples))).sum(axis=1)
        else:
            some = samples[:, :: samples.shape[1] // 128 + 1]
            sums = (some * probe(some.shape[1])).sum(axis=1)
    ordered = np.sort(sums)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated) and not np.isnan(ordered[-1]):
        return np.empty(0, np.intp)
    return np.flatnonzero(np.isin(sums, repeated) | np.isnan(sums))


def _keys(samples: Any, rows: Index, rounded: bool) -> list[Hashable]:
    if rounded and _is_dense_table(samples) and np.isfinite(unit := _few_columns(samples)[1]):
        return [_key(np.rint(samples[row] / unit) + 0.0) for row in rows]
    if hasattr(samples, "itertuples"):
        return [tuple(map(_key, row)) for row in samples.iloc[rows].itertuples(index=False)]
    if sparse.issparse(samples):
        S = sparse.csr_array(samples).sorted_indices()
        spans = map(slice, S.indptr[rows], S.indptr[rows + 1])
        return [(_key(S.indices[at]), _key(S.data[at])) for at in spans]
    return [_key(samples[row]) for row in rows.tolist()]


def _key(sample: Any) -> Hashable:
    """Equal for equal numbers, text, and collections of those. Other objects equal themselves."""
    if isinstance(sample, str | bytes | Number | frozenset):
        return sample
    if isinstance(sample, np.ndarray) and sample.dtype != object:
        return sample.shape, hash(sample.tobytes())
    if isinstance(sample, dict):
        return frozenset((key, _key(value)) for key, value in sample.items())
    if isinstance(sample, list | tuple | np.ndarray) or hasattr(sample, "iloc"):
        return tuple(map(_key, getattr(sample, "values", sample)))
    return frozenset(sample) if isinstance(sample, set) else (None, id(sample))
