"""Check the labels, the weights and the column names that come with a data set."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from indefopt.base.arrays import Array, Index
from indefopt.base.component import finite
from indefopt.base.errors import InputError

MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class Targets:
    """The labels of a data set. `y` counts classes from 0, and means nothing at weight 0."""

    classes: Array
    y: Index
    weight: Array
    groups: Array | None = None

    @property
    def kept(self) -> Index:
        """The samples that take part. Weight 0 is the same as leaving a sample out."""
        return np.flatnonzero(self.weight)


def read_targets(
    y: Any, n: int, sample_weight: Any, class_weight: Any, groups: Any = None
) -> Targets:
    labels = _labels(y, n)
    weight = np.ones(n) if sample_weight is None else _weights(sample_weight, n)
    try:
        classes, codes = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError(
            f"The labels cannot be sorted ({error}). Give them all one type."
        ) from error
    if len(classes) > MAX_CLASSES:
        raise InputError(
            f"y has {len(classes):,} classes, and the limit is {MAX_CLASSES:,}. Check that it "
            "holds labels, not ids or measurements."
        )
    if class_weight is not None:
        weight = weight * _class_weights(class_weight, classes, np.bincount(codes, weight))[codes]
    present = np.bincount(codes, weight) > 0
    if present.sum() < 2:
        found = f"1 class, {classes[present].tolist()[0]!r}" if present.any() else "no class"
        among = "" if weight.all() else " among the samples whose weight is not zero"
        raise InputError(f"y has {found}{among}. Training needs at least 2 classes.")
    if groups is not None and len(groups := np.asarray(groups)) != n:
        raise InputError(f"X has {n} samples but groups has {len(groups)}. Give one for each.")
    return Targets(classes[present], (np.cumsum(present) - 1)[codes], weight, groups)


def _labels(y: Any, n: int) -> Array:
    if y is None:
        raise InputError("Training requires y to be passed, but the target y is None.")
    try:
        labels = np.asarray(y)
    except ValueError as error:
        raise InputError(f"y should be a 1d array of labels, but: {error}") from error
    if labels.ndim == 2 and labels.shape[1] == 1:
        message = "A column-vector y was passed when a 1d array was expected. Use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=5)
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"y should be a 1d array of labels, but has shape {labels.shape}.")
    if len(labels) != n:
        raise InputError(f"X has {n} samples but y has {len(labels)} labels. Give one for each.")
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        missing = np.array([label != label for label in y]).reshape(n)  # NumPy made NaN "nan".
    elif labels.dtype.kind == "O":
        import pandas as pd

        missing = pd.isna(labels)
    else:
        missing = ~np.isfinite(labels) if labels.dtype.kind == "f" else np.zeros(1, bool)
    if missing.any():
        at = missing.argmax()
        raise InputError(f"y contains {labels[at]} at position {at}. Label or drop that sample.")
    if (
        labels.dtype.kind in "fc"
        and (labels != labels.round()).any()
        and len(set(labels)) > max(2, n / 4)
    ):
        raise InputError("Unknown label type: y is continuous. A classifier needs class labels.")
    return labels


def _weights(sample_weight: Any, n: int) -> Array:
    try:
        weight = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers, but: {error}.") from error
    if weight.shape not in ((), (n,)):
        raise InputError(f"sample_weight has shape {weight.shape}, but X has {n} samples.")
    weight = np.broadcast_to(weight, n)
    if (bad := ~np.isfinite(weight) | (weight < 0)).any():
        at = bad.argmax()
        raise InputError(f"sample_weight is {weight[at]} at position {at}; it must be 0 or more.")
    return weight


def _class_weights(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, dict):
        raise InputError(f'class_weight is None, "balanced" or a dict, not {class_weight!r}.')
    names = classes.tolist()
    strangers = [label for label in class_weight if label not in names]
    if strangers and len(class_weight) - len(strangers) < len(names):
        raise InputError(f"class_weight names {strangers}, but the classes are {names}.")
    weights = np.array([finite("A class_weight", class_weight.get(label, 1)) for label in names])
    if (weights < 0).any():
        raise InputError(f"Each class_weight must be a number from 0 up, not {class_weight}.")
    return weights


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns") and hasattr(X, "iloc")


def training_columns(X: Any, square: bool) -> tuple[Any, Array | None]:
    """A DataFrame's column names. A square one has its columns put in the order of its rows."""
    if not is_frame(X):
        return X, None
    wide = (
        square
        and X.shape[0] < X.shape[1]
        and not (is_unlabelled(X.index) and is_unlabelled(X.columns))
    )
    if wide and set(_keys(X.index)) <= set(_keys(X.columns)):
        X = X.iloc[:, _positions(_keys(X.index), _keys(X.columns))]  # Some rows of a whole matrix.
    names = X.columns
    if square and X.shape[0] == X.shape[1] and not X.index.equals(names):
        rows, columns = _keys(X.index), _keys(names)
        if len(set(rows)) == len(rows) and set(rows) == set(columns):
            X = X.iloc[:, _positions(rows, columns)]
            names = X.columns
        elif _is_numbered(names) and not _is_numbered(X.index):
            names = X.index
        elif not _is_numbered(X.index):
            raise InputError(
                "The matrix's rows and columns name different samples, for example "
                f"{min(set(rows) ^ set(columns), default=rows[0])!r}. Give both the same unique "
                "names, or pass X.to_numpy() to match them by position."
            )
    return X, np.asarray(names, dtype=object)


def aligned_labels(y: Any, X: Any) -> Any:
    """A Series of labels in the order of X, if both are indexed by names.

    The index 0, 1, 2, ... is what pandas gives to any array, so it names nothing.
    """
    if not (hasattr(X, "iloc") and hasattr(y, "iloc")):
        return y
    is_square = is_frame(X) and X.shape[0] == X.shape[1]
    names = X.columns if is_square and is_unlabelled(X.index) else X.index
    if names.equals(y.index) or is_unlabelled(names):
        return y
    if _is_numbered(names) and len(y) == len(X) and is_unlabelled(y.index):
        return y
    rows, labelled = _keys(names), _keys(y.index)
    if len(known := set(labelled)) == len(labelled) and known.issuperset(rows):
        return y.iloc[_positions(rows, labelled)]
    if rows == labelled or _is_numbered(X.index) or _is_numbered(y.index):
        return y
    strangers = sorted(set(rows) - known)
    cause = f"has no entry for {strangers[0]!r}" if strangers else "repeats a name"
    raise InputError(
        f"X and the Series that goes with it are indexed by different names: the Series {cause}. "
        "Give both the same unique names. Before cross-validation, which slices by position, put "
        "the Series in the order of X with y.loc[X.index]."
    )


def aligned_columns(X: Any, names: Array | None, square: bool) -> Any:
    """New data with its columns in training order. Labelled ones never go by position."""
    if not is_frame(X):
        return X
    columns, wanted = _keys(X.columns), [] if names is None else _keys(names)
    if columns == wanted:
        return X
    unique = len(set(columns)) == len(columns) and len(set(wanted)) == len(wanted)
    if wanted and unique and set(wanted) <= set(columns):
        return X.iloc[:, _positions(wanted, columns)]
    if is_unlabelled(X.columns):
        return X
    if names is None:
        raise InputError(
            "X has named columns, but the model was fitted without names, so they cannot be "
            "matched. Fit on a DataFrame, or pass X.to_numpy() to go by position."
        )
    missing = sorted(set(wanted) - set(columns))
    cause = f"lacks {len(missing)} of them, such as {missing[0]!r}" if missing else "repeats a name"
    transposed = square and set(wanted) <= set(_keys(X.index))
    raise InputError(
        f"The feature names should match those that were passed during fit, but X {cause}. "
        + ("Its rows have those names: pass X.T." if transposed else "Add or rename the columns.")
    )


def _keys(names: Any) -> list[str]:
    """Names as text, since a file gives "7" for a column where it gives 7 for a row."""
    return [str(name) for name in names]


def _positions(wanted: list[str], present: list[str]) -> list[int]:
    at = {name: position for position, name in enumerate(present)}
    return [at[name] for name in wanted]


def is_unlabelled(names: Any) -> bool:
    return _is_numbered(names) and np.array_equal(names, np.arange(len(names)))


def _is_numbered(names: Any) -> bool:
    return names.dtype.kind in "iu"
