"""A table as features, strings, series or a matrix."""

from typing import Any

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError
from indefopt.io import columns
from indefopt.io.columns import Roles
from indefopt.io.dataset import MATRICES, Array, Dataset, Request
from indefopt.io.dialect import TEXT_NAMES
from indefopt.io.formats import stack_series
from indefopt.io.labels import note_lookalikes
from indefopt.io.matrices import guess_kind
from indefopt.io.matrix_tables import as_dataset, is_symmetric, named_matrix, new_matrix
from indefopt.io.table import Table


def from_table(table: Table, request: Request) -> Dataset:
    if request.trained and request.kind in MATRICES:
        return new_matrix(table, request)
    if request.trained:
        roles, kind = columns.trained_roles(table, request), str(request.kind)
    elif len(table) == 1:
        raise InputError("The file has only one row, and training needs a row for each sample.")
    elif (matrix := named_matrix(table, request)) is not None:
        return matrix
    else:
        roles, kind = _training_roles(table, request)
    if not roles.data:
        raise InputError("No column is left for the data. Check --label-column and --id-column.")
    text: list[int] = []
    X: Any
    if kind == "strings":
        X = table.text(_text_column(table, roles, request))
    elif kind == "series":
        X = _series(table, roles)
    elif kind == "vectors":
        text = request.trained.get("text", []) if request.trained else _text_features(table, roles)
        X = _features(table, roles, text, request)
        if not (request.kind or text):
            kind = guess_kind(X, request)
    else:
        X = table.block(roles.data)
    dataset = as_dataset(X, kind, table, roles)
    dataset.layout = {
        "names": columns.unique_names(table) if table.names else None,
        "columns": table.columns(),
        "data": roles.data,
        "label": roles.label,
        "id": roles.id,
        "text": text,
        "features": list(X.columns) if text else None,
    }
    return dataset


def _training_roles(table: Table, request: Request) -> tuple[Roles, str]:
    roles = columns.stated_roles(table, request)
    kind = request.kind or ("vectors" if request.text_column is None else "strings")
    text = None if request.text_column is None else roles.take(table.find(request.text_column))
    if text is not None:
        roles.data.insert(len(roles.data) // 2, text)  # Away from the ends, where guesses look.
    bare_matrix = kind in MATRICES or (request.kind is None and is_symmetric(table, roles))
    if not (bare_matrix and len(roles.data) == len(table)):
        columns.guess_id(table, roles, request)
    if not (bare_matrix and len(roles.data) == len(table)):
        columns.guess_label(table, roles, request)
        if roles.id is None and roles.label == 0 and kind != "series":
            columns.guess_id(table, roles, request)
    if text is not None:
        roles.data = [text]
    elif not (request.kind or table.nominal) and roles.data and all(map(table.is_text, roles.data)):
        varied = [j for j in roles.data if not columns.looks_like_labels(table, j)]
        named = any(table.name(j).lower() in TEXT_NAMES for j in varied)
        if named or len(roles.data) in (1, len(varied)):
            kind = "strings"
    return roles, kind


def _text_column(table: Table, roles: Roles, request: Request) -> int:
    """The only column left, the one named so, or the one whose text is by far the longest."""
    if len(roles.data) > 1:
        named = [j for j in roles.data if table.name(j).lower() in TEXT_NAMES]
        text = named or filter(table.is_text, roles.data)
        length = {j: np.mean([len(cell) for cell in table.text(j)[:1000]]) for j in text}
        order = sorted(length, key=length.__getitem__, reverse=True)
        if not order or (len(order) > 1 and length[order[0]] < 2 * length[order[1]]):
            raise InputError("Say which column holds the strings, with --text-column.")
        roles.data = order[:1]
        request.note(f"only {table.describe(order[0])} is compared (change with --text-column)")
    return roles.data[0]


def _series(table: Table, roles: Roles) -> Array:
    """The rows, without the NaN that pad the shorter ones."""
    block = table.block(roles.data)
    missing = np.isnan(block)
    if (empty := missing.all(axis=1)).any():
        raise InputError(f"Line {table.line(empty.argmax())} holds no series. Remove it.")
    padding = missing[:, ::-1].argmin(axis=1)
    if not padding.any():
        return block
    return stack_series([row[: len(row) - extra] for row, extra in zip(block, padding)])


def _text_features(table: Table, roles: Roles) -> list[int]:
    return [at for at, j in enumerate(roles.data) if table.is_text(j)]


def _features(table: Table, roles: Roles, text: list[int], request: Request) -> Any:
    """A float array, or a DataFrame if the features at the positions `text` are categories."""
    if not text:
        return table.block(roles.data)
    if not request.trained:
        described = ", ".join(table.describe(roles.data[at]) for at in text[:3])
        request.note(f"{len(text)} feature(s) are text: {described}{', ...' * (len(text) > 3)}")
    everything = columns.unique_names(table)
    names = request.trained.get("features") or [everything[j] for j in roles.data]
    categories = set(text)

    def feature(at: int, j: int) -> Any:
        if at not in categories:
            return table.block([j])[:, 0]
        cells = pd.Series(table.text(j), dtype=object)
        note_lookalikes(list(cells.unique()), f"in {table.describe(j)}, the values", request)
        return cells.mask(cells.isin(["", "?"]))

    return pd.DataFrame({names[at]: feature(at, j) for at, j in enumerate(roles.data)})
