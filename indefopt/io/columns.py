"""Which columns of a table hold the labels, the ids and the groups, and which the data."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError
from indefopt.io.dataset import Array, Request, some
from indefopt.io.dialect import ID_NAME, LABEL_NAMES, TEXT_NAMES, is_number
from indefopt.io.labels import share_known
from indefopt.io.table import Table


@dataclass
class Roles:
    """Positions in a table."""

    data: list[int]
    label: int | None = None
    id: int | None = None
    group: int | None = None

    def take(self, j: int | None) -> int | None:
        if j is not None:
            if j not in self.data:
                raise InputError(f"Column {j} is given two roles, or is empty. Check the flags.")
            self.data.remove(j)
        return j


def stated_roles(table: Table, request: Request) -> Roles:
    """The roles that the caller or the header states outright."""
    roles = Roles(table.columns())

    def take(column: str | int | None) -> int | None:
        return None if column in (None, "none") else roles.take(table.find(str(column)))

    roles.label, roles.id = take(request.label_column), take(request.id_column)
    roles.group = take(request.group_column)
    if request.label_column is None:
        named = [j for j in roles.data if table.name(j).lower() in LABEL_NAMES]
        named = [j for j in named if table.name(j).lower() != "y"] or [
            j for j in named if j == roles.data[-1] and looks_like_labels(table, j)
        ]
        if len(named) > 1:
            found = some(map(table.name, named))
            raise InputError(f"Each of {found} may hold the labels. Choose with --label-column.")
        roles.label = roles.take(named[0] if named else None)
    return roles


def _needs_label(roles: Roles, request: Request) -> bool:
    return roles.label is None and not (request.label_column or request.labels or request.trained)


def guess_label(table: Table, roles: Roles, request: Request) -> None:
    """Take the last column or else the first, if it looks like classes; for series the reverse."""
    if not _needs_label(roles, request) or len(roles.data) < 2:
        return
    first, last = roles.data[0], roles.data[-1]
    numbered = table.names and all(is_number(table.name(j)) for j in roles.data[1:])
    leads = request.kind == "series" or (numbered and not is_number(table.name(first)))
    ends = [j for j in ((first, last) if leads else (last, first)) if looks_like_labels(table, j)]
    if not ends:
        request.note("no column looks like class labels (name one with --label-column)")
        return
    if ends == [last, first] and not table.is_text(last) and _may_lead(table, roles.data):
        raise InputError(
            "The first and the last column both look like class labels. Pass --label-column 0 "
            "or --label-column -1."
        )
    roles.label = roles.take(ends[0])
    request.note(f"{table.describe(ends[0])} holds the labels (change with --label-column)")


def _may_lead(table: Table, data: list[int]) -> bool:
    """Whether the first column is as good a guess as a last column of whole numbers."""
    first, last = (_distinct(table, j) for j in (data[0], data[-1]))
    only_text = table.is_text(data[0]) and not any(map(table.is_text, data[1:]))
    return (last > 10 and first <= 10) or (only_text and last > 2)


def guess_id(table: Table, roles: Roles, request: Request) -> None:
    """Set aside the columns that name the samples. The first of them gives the ids."""
    if request.id_column == "none":
        return
    spare = len(roles.data) - 1 - _needs_label(roles, request)
    for j in list(roles.data):
        named = bool(table.names and ID_NAME.fullmatch(table.name(j)))
        leading = j == roles.data[0] and roles.id is None and spare > 0
        leading = leading and not _holds_strings(table, roles, request)
        if len(roles.data) < 2 or not (named or leading) or not is_discrete(table, j):
            continue
        distinct = _distinct(table, j) >= 0.9 * len(table)
        if table.name(j).lower() == "id" or (distinct and (named or _counts_rows(table, j))):
            roles.take(j)
            roles.id = j if roles.id is None else roles.id
            request.note(f"{table.describe(j)} is an id and is not a feature (see --id-column)")
        elif (named and table.name(j)) or (distinct and len(table) >= 20):
            request.note(f"{table.describe(j)} is a feature; if it is an id, pass --id-column")


def _holds_strings(table: Table, roles: Roles, request: Request) -> bool:
    """Whether the first column is the samples themselves, which are as distinct as ids."""
    first, *others = roles.data
    if table.name(first).lower() in TEXT_NAMES:
        return True
    varied = (table.is_text(j) and not looks_like_labels(table, j) for j in others)
    return request.kind == "strings" and not any(varied)


def _counts_rows(table: Table, j: int) -> bool:
    """Whether distinct values are names, row numbers, or serial numbers under no header."""
    if table.is_text(j):
        return len(table) > 2
    values = table.numbers(j)
    consecutive = len(table) > 4 and (np.diff(np.sort(values)) == 1).all() and values.min() <= 1
    return bool(consecutive or (not table.names and len(table) >= 20 and values.min() >= 10_000))


def looks_like_labels(table: Table, j: int) -> bool:
    few = max(2, min(10, len(table) - 1), len(table) // 2)
    return j in table.nominal or (is_discrete(table, j) and _distinct(table, j) <= few)


def is_discrete(table: Table, j: int) -> bool:
    return table.is_text(j) or is_whole(table.numbers(j))


def is_whole(values: Array) -> bool:
    """Whether there are numbers, and none has a fraction."""
    present = values[~np.isnan(values)]
    return len(present) > 0 and bool((present == np.round(present)).all())


def _distinct(table: Table, j: int) -> int:
    return len(pd.unique(table.text(j) if table.is_text(j) else table.numbers(j)))


def unique_names(table: Table) -> list[str]:
    """The names of all columns, where an empty or repeated one is told apart by its position."""
    names = pd.Index([table.name(j) for j in range(table.width)])
    unclear = names.duplicated() | (names == "")
    return [f"{name}#{j}" if unclear[j] else name for j, name in enumerate(names)]


def trained_roles(table: Table, request: Request) -> Roles:
    """The roles in new data: by name if both tables have names, otherwise by position."""
    trained = request.trained
    if request.kind == "series":
        return _roles_of_other_shape(table, request)
    if table.names and (
        trained.get("names") or ("data" not in trained and trained.get("features"))
    ):
        return _by_name(table, request)
    if "data" not in trained or request.label_column or request.id_column:
        return _roles_of_other_shape(table, request)
    moved = _by_position(table, request)
    data = [at for j in trained["data"] if (at := moved[j]) is not None]
    return Roles(data, moved.get(trained["label"]), moved.get(trained["id"]))


def _by_name(table: Table, request: Request) -> Roles:
    trained = request.trained
    names = trained.get("names") or trained["features"]
    here = {name.lower(): j for j, name in enumerate(unique_names(table))}
    here |= {name: j for j, name in enumerate(unique_names(table))}
    moved = {j: here[key] for j, n in enumerate(names) for key in (n.lower(), n) if key in here}
    wanted = trained.get("data", range(len(names)))
    if lost := [names[j] for j in wanted if j not in moved]:
        raise InputError(f"The model needs the column(s) {some(lost)}, which the header lacks.")
    data = [moved[j] for j in wanted]
    spare = sorted(set(table.columns()) - set(data))

    def find(role: str, stated: str | int | None, usual: Callable[[str], object]) -> int | None:
        if stated is not None:
            return None if stated == "none" else table.find(stated)
        return moved.get(
            trained.get(role, -1), next((j for j in spare if usual(table.name(j))), None)
        )

    label = find("label", request.label_column, lambda name: name.lower() in LABEL_NAMES)
    return Roles(data, label, find("id", request.id_column, ID_NAME.fullmatch))


def _by_position(table: Table, request: Request) -> dict[int, int | None]:
    trained = request.trained
    whole, label = trained["columns"], trained["label"]
    columns = table.columns(at_least=len(whole))
    unlabelled = [j for j in whole if j != label]
    for kept in (whole, unlabelled, trained["data"]):
        if len(kept) != len(columns):
            continue
        moved: dict[int, int | None] = dict(zip(kept, columns))
        if kept is not whole and trained["id"] in kept:  # Is it the id that is gone, instead?
            at = dict(zip((j for j in whole if j != trained["id"]), columns)).get(label)
            ids = columns[kept.index(trained["id"])]
            unlike_ids = not is_discrete(table, ids) or _distinct(table, ids) < len(table) / 2
            if unlike_ids and at is not None and share_known(table.text(at), trained) == 1:
                raise InputError(
                    "One column is missing, and it seems to be the ids rather than the labels. "
                    "Add the ids, or remove the labels too."
                )
        return moved
    raise InputError(
        f"The table has {len(columns)} columns, but the training table had {len(whole)}, of which "
        f"{len(trained['data'])} were data. Give the same columns, with or without the labels."
    )


def _roles_of_other_shape(table: Table, request: Request) -> Roles:
    """For series, whose length is free, and for a model trained on another format."""
    trained = request.trained
    roles = stated_roles(table, request)
    if len(roles.data) != trained.get("width"):
        guess_id(table, roles, request)
    if roles.label is None and 1 < len(roles.data) != trained.get("width"):
        ends = roles.data[0], roles.data[-1]
        found = [j for j in ends if share_known(table.text(j), trained) > 0.5]
        if not found and trained.get("label") is not None and looks_like_labels(table, ends[0]):
            found = [ends[0]] if len(roles.data) - 1 == trained.get("width") else []
        if found:
            last = trained.get("label") is not None and trained["label"] > trained["data"][0]
            roles.label = roles.take(found[-1] if last else found[0])
            request.note(f"{table.describe(roles.label or 0)} holds the labels")
    return roles
