"""Files that give a label or a group for each sample, and matching them to the samples."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError
from indefopt.io.binary import as_vector, load_arrays
from indefopt.io.dataset import Array, Request, some
from indefopt.io.dialect import ID_NAME, LABEL_NAMES, Dialect, Lines
from indefopt.io.formats import fasta_records
from indefopt.io.table import Table, parse_table


class FileError(InputError):
    """An error whose message already names its file."""


@contextmanager
def reading(path: Any) -> Iterator[Path]:
    """Put the file's name before the message of whatever goes wrong with it."""
    try:
        yield Path(path)
    except FileError:
        raise
    except (InputError, OSError) as error:
        raise FileError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


@dataclass
class Sidecar:
    """One value for each sample, with the samples' ids if the file gives them."""

    role: str
    values: Array
    ids: Array | None = None

    def matched(self, ids: Array | None, count: int, request: Request) -> Array:
        """The values of `count` samples: by id if both sides have ids, otherwise in order."""
        if self.ids is not None and ids is None:
            numbered = (row_numbers(count, start) for start in (0, 1))
            ids = next((rows for rows in numbered if set(rows) == set(self.ids)), None)
        if self.ids is None or ids is None:
            if len(self.values) != count:
                raise InputError(
                    f"There are {len(self.values)} {self.role}s for {count} samples. Give one for "
                    "each, or ids in both files. If the data is an edge list, pass --kind."
                )
            if ids is not None or self.ids is not None:
                request.note(f"only one file has ids, so {self.role}s are taken in file order")
            return self.values
        at = pd.Index(self.ids).get_indexer(ids)
        if (at < 0).any():
            raise InputError(
                f"No {self.role} is given for the id(s) {some(ids[at < 0])}. The ids in this file "
                f"are {some(self.ids)}. Add the missing ones, or check --id-column."
            )
        if spare := len(self.ids) - len(np.unique(at)):
            request.note(f"{spare} {self.role}(s) are for ids that the data does not hold")
        return self.values[at]


def row_numbers(count: int, start: int) -> Array:
    return np.arange(start, start + count).astype(str).astype(object)


def read_sidecar(path: Any, role: str, ids: Collection[str] = ()) -> Sidecar:
    """Read the labels or groups (`role`) of the samples named `ids`."""
    with reading(path) as file:
        if (arrays := load_arrays(file)) is not None:
            vectors = [v for v in map(as_vector, arrays.values()) if v is not None]
            if len(vectors) != 1:
                raise InputError(f"One vector of {role}s is needed, but it has {len(vectors)}.")
            return Sidecar(role, vectors[0])
        lines = Lines.read(file)
        table = parse_table(lines, Request(id_column=role), set(ids))
        if table.dialect.separator == " " and len(set(table.text(0))) < len(table):
            whole = Table(lines.after(len(lines.text) - len(table)), Dialect("\t"))
            if whole.width == 1 and set(ids).isdisjoint(table.text(0)):
                table = whole  # Values of two words, such as "Iris setosa", rather than ids.
        columns = table.columns()
        if len(columns) == 1:
            return Sidecar(role, table.text(columns[0]))
        if len(table) == 1 and len(columns) > 2 and not table.names:
            return Sidecar(role, np.concatenate([table.text(j) for j in columns]))
        key, value = _key_and_value(table, role, set(ids))
        pairs = pd.DataFrame({"id": table.text(key), "value": table.text(value)}).drop_duplicates()
        if len(twice := pairs["id"][pairs["id"].duplicated()]):
            raise InputError(f"The id(s) {some(twice.unique())} have more than one {role}.")
        return Sidecar(role, pairs["value"].to_numpy(object), pairs["id"].to_numpy(object))


def _key_and_value(table: Table, role: str, ids: set[str]) -> tuple[int, int]:
    columns = table.columns()
    names = LABEL_NAMES if role == "label" else {role, role + "s"}
    named = [j for j in columns if table.name(j).lower() in names][:1]

    def fitness(j: int) -> tuple[int, bool]:
        return len(ids.intersection(table.text(j))), bool(ID_NAME.fullmatch(table.name(j)))

    key = max((j for j in columns[:20] if j not in named), key=fitness)
    values = named or [j for j in columns if j != key]
    if len(values) > 1:
        raise InputError(
            f"It is not clear which of {len(columns)} columns holds the {role}s. Name it {role!r} "
            f"in a header, or give two columns: id,{role}."
        )
    return key, values[0]


def read_ids(path: Any) -> Array:
    """The ids in a FASTA file or in the first column of a table."""
    with reading(path) as file:
        lines = Lines.read(file)
        if lines.text[0].startswith(">"):
            return pd.unique(fasta_records(lines)[0])
        return pd.unique(parse_table(lines, Request(trained={"names": None})).text(0))
