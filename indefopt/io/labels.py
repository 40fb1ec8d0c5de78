"""Class labels: their type, and how those of new data answer to those of the training data."""

import re
from itertools import compress
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError
from indefopt.io.dataset import Array, Request, some

_BLANK = ("", "?")
_NUMERAL = re.compile(r"[+-]?((0|[1-9]\d{0,14})([.,]0+)?|\d[.,]\d+[eE][+-]0\d)", re.ASCII)


def _integer(label: str) -> int | None:
    """The whole number that "+1", "1.0" or "1.000e+00" spells. "007" and "1e3" are names."""
    if not _NUMERAL.fullmatch(label):
        return None
    value = float(label.replace(",", "."))
    return int(value) if value.is_integer() else None


def _spelling(label: str) -> str:
    """What the spellings of one label have in common."""
    number = _integer(label)
    return normalize("NFKC", label).rstrip(".").casefold() if number is None else str(number)


def _levels(labels: Array) -> tuple[Array, list[str]]:
    codes, levels = pd.factorize(labels, use_na_sentinel=False)
    return codes, ["" if pd.isna(level) else str(level).strip() for level in levels]


def note_lookalikes(levels: list[str], what: str, request: Request) -> None:
    """Report categories that differ only in case or by a full stop."""
    alike = pd.Index(map(_spelling, levels)).duplicated(keep=False)
    if alike.any():
        request.note(f"{what} {some(compress(levels, alike))} look alike but are kept apart")


def as_labels(labels: Array, request: Request) -> Array:
    """Integers if every label is a whole number, otherwise the text as it was written."""
    codes, levels = _levels(labels)
    if blank := [code for code, level in enumerate(levels) if level in _BLANK]:
        rows = np.flatnonzero(np.isin(codes, blank))
        raise InputError(
            f"{len(rows)} sample(s) have no label, the first being sample {rows[0] + 1} of "
            f"{len(codes)}. Label or remove them, or choose another column with --label-column."
        )
    if len(levels) == len(codes) > 20:
        raise InputError(
            f"No two labels are alike ({some(levels)}), so they are ids or measurements. Give "
            "class labels, with --labels or --label-column."
        )
    integers = [_integer(level) for level in levels]
    if None not in integers:
        return np.array(integers)[codes]
    note_lookalikes(levels, "the labels", request)
    if max(map(len, levels)) > 1000:
        raise InputError("A label is over 1,000 characters long. Check --label-column.")
    return np.array(levels)[codes]


def _recognise(levels: list[str], trained: dict[str, Any]) -> list[Any]:
    """The training class that each level spells, or None."""
    classes = trained.get("classes", [])
    exact = {str(label): label for label in classes}
    loose: dict[str, Any] = {}
    for text, label in exact.items():
        loose[_spelling(text)] = None if _spelling(text) in loose else label
    return [exact.get(level, loose.get(_spelling(level))) for level in levels]


def share_known(labels: Array, trained: dict[str, Any]) -> float:
    """The share of `labels` that are classes of the training data."""
    codes, levels = _levels(labels)
    return float(np.array([c is not None for c in _recognise(levels, trained)])[codes].mean())


def as_trained_labels(labels: Array, request: Request) -> Array | None:
    """The labels of new data, spelled as in training so that they compare with predictions."""
    codes, levels = _levels(labels)
    if any(level in _BLANK for level in levels):
        request.note("labels are missing, so the label column is not used")
        return None
    if not request.trained.get("classes"):
        return as_labels(labels, request)
    classes = _recognise(levels, request.trained)
    pairs = list(zip(levels, classes))
    for level, label in pairs:
        if isinstance(label, str) and label != level:
            request.note(f"the label {level!r} is read as the training label {label!r}")
    unseen = [level for level, label in pairs if label is None]
    if len(unseen) == len(levels):
        request.note(
            f"none of the labels ({some(unseen)}) is a training label "
            f"({some(request.trained['classes'])}), so they are not used"
        )
        return None
    if unseen:
        request.note(f"the label(s) {some(unseen)} did not occur in training")
    numeric = isinstance(request.trained["classes"][0], int)
    spare = [_integer(level) if numeric else level for level in levels]
    values = [new if label is None else label for new, label in zip(spare, classes)]
    if None in values:
        request.note("some labels are not numbers as in training, so they are not used")
        return None
    return np.array(values)[codes]
