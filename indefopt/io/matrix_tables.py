"""Tables that hold a matrix, whose columns are samples and are aligned by id."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError
from indefopt.io import columns
from indefopt.io.columns import Roles
from indefopt.io.dataset import MATRICES, Dataset, Request, some
from indefopt.io.dialect import ID_NAME
from indefopt.io.labels import share_known
from indefopt.io.matrices import guess_kind
from indefopt.io.table import Table


def as_dataset(X: Any, kind: str, table: Table, roles: Roles) -> Dataset:
    if kind in MATRICES and np.isnan(X).any():
        row, at = np.argwhere(np.isnan(X))[0]
        raise InputError(
            f"Line {table.line(row)} has no value in {table.describe(roles.data[at])}. A {kind} "
            "matrix must be complete, in both triangles."
        )
    y, ids, groups = (
        j if j is None else table.text(j) for j in (roles.label, roles.id, roles.group)
    )
    return Dataset(X, y, ids, groups, kind)


def is_symmetric(table: Table, roles: Roles) -> bool:
    """Whether the columns, bar one of row names, are a matrix whose last column is no label."""
    data = roles.data[-len(table) :]
    if len(roles.data) - len(table) not in (0, 1) or any(map(table.is_text, data[:50] + data[-1:])):
        return False
    corner = np.array([table.numbers(j)[:50] for j in data[:50]])
    return len(data) > 2 and guess_kind(corner, Request()) != "vectors"


def named_matrix(table: Table, request: Request) -> Dataset | None:
    """A square matrix whose header holds the samples' ids, if the table is one."""
    if not table.names or request.kind not in (None, *MATRICES) or 2 * table.width < len(table):
        return None
    roles = columns.stated_roles(table, request)
    if roles.id is None and roles.data:
        ends = roles.data[0], roles.data[-1]
        listed = [j for j in ends if table.is_text(j) and table.text(j)[0] in table.names]
        if listed or len(roles.data) > len(table):
            roles.id = roles.take((listed or ends)[0])
    names = [table.name(j) for j in roles.data]
    ids = np.array(names, dtype=object) if roles.id is None else table.text(roles.id)
    shared = len(set(ids) & set(names))
    if roles.id is None or not shared:
        if roles.id is not None or len(names) != len(table):
            return None
        if request.kind is None and not is_symmetric(table, roles):
            return None
    elif shared < len(table) / 2 or (shared < len(table) and not table.is_text(roles.id)):
        return None
    spare = _align(table, roles, list(ids))
    if len(spare) == 1 and roles.label is None and request.label_column is None:
        roles.label = spare.pop()
        request.note(f"{table.describe(roles.label)} holds the labels (see --label-column)")
    if spare:
        raise InputError(f"The column(s) {some(map(table.name, spare))} have no row of that id.")
    X = table.block(roles.data)
    dataset = as_dataset(X, request.kind or guess_kind(X, request, square=True), table, roles)
    dataset.ids = ids
    return dataset


def _align(table: Table, roles: Roles, ids: Sequence[str]) -> list[int]:
    """Order the data columns as `ids`, and return the columns that are left over."""
    position = {table.name(j): j for j in roles.data}
    if len(position) < len(roles.data) or len(set(ids)) < len(ids):
        names = pd.Index(ids if len(set(ids)) < len(ids) else map(table.name, roles.data))
        raise InputError(f"The id(s) {some(names[names.duplicated()])} occur more than once.")
    if lost := [name for name in ids if name not in position]:
        raise InputError(f"The header has no column for the id(s) {some(lost)}.")
    roles.data = [position.pop(name) for name in ids]
    return list(position.values())


def new_matrix(table: Table, request: Request) -> Dataset:
    """Rows of new samples against the training samples, in training order."""
    trained = request.trained
    roles = columns.stated_roles(table, request)
    if table.names and trained.get("ids") and not trained.get("names"):
        spare = _align(table, roles, trained["ids"])
        naming = [j for j in spare if j == 0 or ID_NAME.fullmatch(table.name(j))]
        if naming and roles.id is None:
            roles.id = spare.pop(spare.index(naming[0]))
        if len(spare) == 1 and share_known(table.text(spare[0]), trained) > 0.5:
            roles.label = spare.pop()
        if spare:
            request.note(f"{len(spare)} column(s) are not training samples and are left out")
    elif "data" in trained and _same_columns(table, trained):
        roles = columns.trained_roles(table, request)
    elif len(roles.data) > trained["width"]:
        for j in (roles.data[-1], roles.data[0]):
            if roles.label is None and share_known(table.text(j), trained) == 1:
                roles.label = roles.take(j)
        if len(roles.data) == trained["width"] + 1 and columns.is_discrete(table, roles.data[0]):
            request.note(f"{table.describe(roles.data[0])} holds the ids")
            roles.id = roles.take(roles.data[0])
    return as_dataset(table.block(roles.data), str(request.kind), table, roles)


def _same_columns(table: Table, trained: dict[str, Any]) -> bool:
    if table.names and trained["names"]:
        return any(trained["names"][j] in table.names for j in trained["data"][:5])
    if table.columns() != trained["columns"]:
        return False
    return trained["label"] is None or share_known(table.text(trained["label"]), trained) > 0
