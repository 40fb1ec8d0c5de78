"""Arrays of numbers as samples, and telling a matrix of similarities from a table of features."""

from math import isqrt
from typing import Any

import numpy as np

from indefopt.base.errors import InputError
from indefopt.base.resources import require_memory
from indefopt.io.dataset import MATRICES, Array, Dataset, Request


def from_array(X: Any, request: Request) -> Dataset:
    """Take a dense, mapped or sparse array as what it is said to be, or else as what it seems."""
    if X.dtype.kind == "U" and X.ndim == 1 and X.size:
        return Dataset(np.array(X, dtype=object), kind="strings")
    if X.dtype.kind not in "fiub" or not 1 <= X.ndim <= 3 or 0 in X.shape:
        raise InputError(f"An array of real numbers is needed, not {X.dtype} of shape {X.shape}.")
    if X.dtype.kind != "f" and not isinstance(X, np.memmap):
        X = X.astype(np.float64)
    if X.ndim == 3:
        return Dataset(X[:, :, 0] if X.shape[2] == 1 else X, kind=_series_kind(X, request))
    if X.ndim == 1:
        if not request.trained or (
            request.kind == "distance" and len(X) > request.trained["width"]
        ):
            return Dataset(_expand(X, request), kind="distance")
        X = X.reshape(1, -1)
    if request.transpose:
        X = X.T
    return Dataset(X, kind=request.kind or guess_kind(X, request))


def _series_kind(X: Array, request: Request) -> str:
    return "vectors" if request.kind == "vectors" and X.shape[2] == 1 else "series"


def _expand(condensed: Array, request: Request) -> Array:
    from scipy.spatial.distance import squareform

    n = (1 + isqrt(1 + 8 * len(condensed))) // 2
    if n * (n - 1) != 2 * len(condensed):
        raise InputError(
            f"A vector is read as condensed distances, but {len(condensed)} is not n(n - 1)/2. "
            "Save a 2-D array with a row for each sample."
        )
    if request.kind not in (None, "distance"):
        raise InputError(
            "A condensed vector has no diagonal, so it can only hold distances. Pass --kind "
            "distance, or save the square matrix."
        )
    require_memory(8 * n * n, "The square matrix", "Save it as a square .npy, which is mapped.")
    request.note(f"the vector is read as the condensed distances of {n} samples")
    return squareform(np.asarray(condensed, dtype=np.float64), checks=False)


def _corner(X: Any) -> Array:
    corner = X[:300, :300]
    dense = corner if isinstance(corner, np.ndarray) else corner.toarray()
    return np.nan_to_num(np.asarray(dense, dtype=np.float64)).clip(-1e100, 1e100)


def asymmetry(X: Any) -> float:
    """0 for a symmetric matrix, about 1 if the two triangles are unrelated. Reads one corner."""
    corner = _corner(X)
    return float(np.square(corner - corner.T).mean() / (2 * corner.var() or 1))


def looks_like_distances(X: Any) -> bool:
    """A zero diagonal, and positive values nearly everywhere else, unlike a graph's adjacency."""
    corner = _corner(X)
    positive = (corner > 0).sum() > 0.8 * (corner.size - len(corner))
    return bool(
        positive and corner.min() > -1e-9 and corner.diagonal().max() <= 1e-6 * corner.max()
    )


def guess_kind(X: Any, request: Request, square: bool = False) -> str:
    """The kind of a 2-D array. `square` says that it is known to compare samples."""
    if not square and X.shape[0] != X.shape[1]:
        return "vectors"
    if not square and asymmetry(X) > 0.5:
        request.note("the table is square but far from symmetric: read as features (see --kind)")
        return "vectors"
    kind = "distance" if looks_like_distances(X) else "similarity"
    request.note(f"the data is read as a {kind} matrix (change with --kind)")
    return kind


def check_matrix(dataset: Dataset, request: Request) -> None:
    """Require one column for each training sample."""
    if dataset.kind not in MATRICES:
        return
    rows, columns = dataset.X.shape
    if not request.trained:
        if rows != columns:
            raise InputError(
                f"A {dataset.kind} matrix must be square, but this is {rows} x {columns}. For a "
                "table of features, choose a --similarity such as rbf; for a matrix with further "
                "columns, name them with --label-column and --id-column."
            )
        if request.kind == "similarity" and looks_like_distances(dataset.X):
            request.note("the diagonal is zero, as for distances; if so, pass --kind distance")
    elif columns != (width := request.trained["width"]):
        raise InputError(
            f"The matrix is {rows} x {columns}, but needs a column for each of the {width} "
            "training samples." + (" Pass --transpose." if rows == width else "")
        )
