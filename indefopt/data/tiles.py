"""A costly similarity's values in tiles, on the workers of joblib."""

from itertools import chain, pairwise
from time import perf_counter

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from indefopt.base.arrays import Array, Index
from indefopt.base.progress import stage
from indefopt.base.resources import has_remote_workers, taking_turns
from indefopt.contracts.samples import Samples
from indefopt.contracts.similarity import Similarity

#: Less work than this many seconds is done sooner than workers start.
WORTH_SPREADING = 1.0


def pick(samples: Samples, at: Index | slice | None) -> Samples:
    """Some of the samples, by position. None is all."""
    if at is None:
        return samples
    return samples.iloc[at] if hasattr(samples, "iloc") else samples[at]


def values_of(similarity: Similarity, A: Samples, B: Samples = None) -> Array:
    """`compute(A, B)`, or without B `compute_square(A)`.

    Workers take part only if the user has asked for them: by `n_jobs`, where the similarity is
    Python code that threads would not speed up, or by a backend of joblib.
    """
    n, m = A.shape[0], (A if B is None else B).shape[0]
    if not similarity.costly:
        return _tile(similarity, A, B)
    if n * m <= 64 or _workers(similarity) == 1:
        # A costly similarity has threads of its own, and may not be safe to run twice at once.
        with taking_turns():
            return _tile(similarity, A, B)
    edges = 4 * _workers(similarity)
    rows, columns = _slices(n, edges), _slices(m, edges)
    mirrored = B is None and similarity.symmetric
    tiles = [(r, c) for r in rows for c in columns if not (mirrored and c.start < r.start)]
    calls = [
        (similarity, pick(A, r), None if B is None and r == c else pick(A if B is None else B, c))
        for r, c in tiles
    ]
    values = np.empty((n, m))
    with stage("Comparing samples", len(tiles), "tiles") as advance:
        began = perf_counter()
        first = _tile(*calls[0])
        slow = (perf_counter() - began) * len(tiles) > WORTH_SPREADING
        parallel = Parallel(None if slow else 1, return_as="generator", batch_size=1)
        blocks = chain([first], parallel(delayed(_tile)(*call) for call in calls[1:]))
        for (r, c), block in zip(tiles, blocks, strict=True):
            if np.shape(block) != values[r, c].shape:
                return block  # The caller names the fault.
            values[r, c] = block
            if mirrored and r != c:
                values[c, r] = block.T
            advance(1)
    return values


def _workers(similarity: Similarity) -> int:
    return effective_n_jobs(None) if similarity.interpreted or has_remote_workers() else 1


def _tile(similarity: Similarity, A: Samples, B: Samples) -> Array:
    return similarity.compute_square(A) if B is None else similarity.compute(A, B)


def _slices(size: int, number: int) -> list[slice]:
    edges = np.unique(np.linspace(0, size, number + 1).astype(int))
    return [slice(start, stop) for start, stop in pairwise(edges)]
