"""A delimited text table, whose columns can be had as numbers or exactly as they were written."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from indefopt.base.errors import InputError, unknown
from indefopt.base.resources import require_memory
from indefopt.io import dialect as dialects
from indefopt.io.dataset import Array, Request
from indefopt.io.dialect import HEAD, MISSING, Dialect, Lines, Row, is_number

_DRESSED = re.compile(r"[-+\u2212($€£\s]*\d[\d.,'\u2019\s]*[-%)$€£\s]*")


class Table:
    """The rows under the header. Columns are addressed by position."""

    def __init__(
        self, lines: Lines, dialect: Dialect, names: Row | None = None, ragged: bool = False
    ) -> None:
        if not lines.text:
            raise InputError("The file has a header but no rows of data.")
        self.dialect, self.names = dialect, names
        self.size: int | None = None  # The number of nodes, if a line above the table states it.
        self.nominal: set[int] = set()  # Columns that the file declares to be categories.
        self._lines = Lines(dialect.tidy(lines.text), lines.numbers)
        self._starts = lines.numbers
        self._texts: dict[int, Array] = {}
        self._numbers: dict[int, Array] = {}
        head = dialect.split(lines.text[:HEAD])
        self.width = len(names or head[0])
        if ragged:
            self.width = max(self.width, *map(self._count_cells, self._lines.text))
            require_memory(16 * self.width * len(lines.text), "Padding the series", "Use .ts.")
            self.names = names and names + [""] * (self.width - len(names))
        elif len(head[0]) != self.width:
            self._check_rows(ragged)
        words = {j for j, cell in enumerate(head[0]) if cell not in MISSING and not is_number(cell)}
        ends = {j for j in (0, len(head[0]) - 1) if head[0][j].lstrip("+-").isdigit()}
        as_text = dict.fromkeys(ends | words, object)  # What is likely to be wanted as text.
        self._columns = self._parse(dtype=as_text, na_values=MISSING, keep_default_na=False)
        for j in as_text:  # A column where "NA" or the like was met is read again, if needed.
            if pd.notna(self._columns[j]).all():
                self._texts[j] = _stripped(self._columns[j])
        spans_lines = len(self) != len(lines.text)
        if spans_lines or pd.isna(self._columns[self.width - 1]).any():
            self._check_rows(ragged, strict=spans_lines)

    def __len__(self) -> int:
        return len(self._columns[0])

    def _count_cells(self, line: str) -> int:
        separator = self.dialect.separator
        return len(line.split()) if separator == " " else line.count(separator) + 1

    def _parse(self, **options: Any) -> dict[Any, Array]:
        options |= self.dialect.options()
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                frame = pd.read_csv(
                    io.BytesIO("\n".join(self._lines.text).encode()),
                    names=range(self.width),
                    decimal=self.dialect.decimal,
                    **options,
                )
        except (ValueError, OverflowError) as error:
            self._check_rows(ragged=False, strict=True)
            raise InputError(f"The table cannot be parsed: {error}") from error
        return {j: cells.to_numpy() for j, cells in frame.items()}

    def _check_rows(self, ragged: bool, strict: bool = False) -> None:
        """Find what pandas lets pass: it pads short rows, and lets a stray quote swallow lines."""
        if max(map(len, self._lines.text)) > csv.field_size_limit():
            csv.field_size_limit(2**31 - 1)
        lines = (line.rstrip(" ") + "\n" for line in self._lines.text)
        rows = csv.reader(lines, strict=strict, **self.dialect.options())
        self._starts = starts = [self._lines.numbers[0]]
        try:
            for row in rows:
                if len(row) != self.width and not ragged:
                    raise InputError(
                        f"Line {starts[-1]} has {len(row)} values, where the table has "
                        f"{self.width} columns. Complete or remove it, and quote values that hold "
                        f"{self.dialect.separator!r}. Series of any length need --kind series."
                    )
                starts += self._lines.numbers[rows.line_num : rows.line_num + 1]
        except csv.Error as error:
            raise InputError(f"Line {starts[-1]} has an unmatched quote.") from error

    def line(self, row: Any) -> int:
        return self._starts[min(int(row), len(self._starts) - 1)]

    def name(self, j: int) -> str:
        return self.names[j] if self.names else ""

    def describe(self, j: int) -> str:
        return f"column {self.name(j)!r:.40}" if self.name(j) else f"column {j} (counted from 0)"

    def find(self, column: str | int) -> int:
        """The position of a column, given its name or its index."""
        names, wanted = self.names or [], str(column).strip()
        if re.fullmatch(r"-?[0-9]{1,9}", wanted):
            if -self.width <= int(wanted) < self.width:
                return int(wanted) % self.width
            if wanted not in names:
                raise InputError(f"There is no column {wanted}: they are 0 to {self.width - 1}.")
        if not names:
            raise InputError(
                f"There is no column {wanted!r}, as no header was found. Give its index, counted "
                "from 0, or pass --header."
            )
        found = [j for j, name in enumerate(names) if name == wanted]
        found = found or [j for j, name in enumerate(names) if name.lower() == wanted.lower()]
        if len(found) > 1:
            raise InputError(f"{len(found)} columns are named {wanted!r}. Give its index.")
        if not found:
            raise unknown("column", wanted, names[:30])
        return found[0]

    def text(self, j: int) -> Array:
        """The cells as written, less the spaces around them."""
        if j not in self._texts:
            # One pass for every column that may be wanted as text, so that time stays linear.
            odd = [k for k, cells in self._columns.items() if cells.dtype.kind not in "fiu"]
            wanted = sorted({j, *odd, *self.nominal} - set(self._texts))
            parsed = self._parse(usecols=wanted, dtype=object, na_filter=False)
            self._texts |= {k: _stripped(cells) for k, cells in parsed.items()}
        return self._texts[j]

    def numbers(self, j: int) -> Array:
        """The cells as floats, with NaN for any that is not a number."""
        if self._columns[j].dtype.kind in "fiu":
            return self._columns[j].astype(np.float64, copy=False)
        if j not in self._numbers:
            codes, cells = pd.factorize(self.text(j))
            if self.dialect.decimal == ",":
                cells = ["" if "." in cell else cell.replace(",", ".") for cell in cells]
            self._numbers[j] = _floats(cells)[codes]
        return self._numbers[j]

    def words(self, j: int) -> Array:
        """The rows whose cell is neither a number nor missing."""
        if self._columns[j].dtype.kind in "fiu":
            return np.empty(0, dtype=np.intp)
        rows = np.flatnonzero(np.isnan(self.numbers(j)))
        return rows[~pd.Series(self.text(j)[rows], dtype=object).isin(MISSING).to_numpy()]

    def is_text(self, j: int) -> bool:
        """Whether a column holds categories, as opposed to numbers, however badly written."""
        if j in self.nominal:
            return True
        if not len(rows := self.words(j)):
            return False
        words, numbers = self.text(j)[rows], self.numbers(j)[~np.isnan(self.numbers(j))]
        if all(_DRESSED.fullmatch(word) for word in set(words)):
            return False
        few_levels = len(np.unique(numbers)) <= 10 and len(words) > max(2, len(self) / 20)
        return len(words) > len(numbers) or few_levels  # such as 2, 3, 4, "5more"

    def block(self, columns: Sequence[int]) -> Array:
        """These columns as a float array, with NaN where a value is missing."""
        block = np.empty((len(self), len(columns)))
        for start in range(0, len(columns), 64):  # In strips, which the cache can transpose.
            strip = columns[start : start + 64]
            block[:, start : start + 64] = np.array([self._checked(j) for j in strip]).T
        return block

    def _checked(self, j: int) -> Array:
        if len(rows := self.words(j)):
            raise InputError(
                f"Line {self.line(rows[0])} has {self.text(j)[rows[0]]!r:.40} in "
                f"{self.describe(j)}, where a number is needed. Write a plain number such as "
                f"1234{self.dialect.decimal}5 or leave the cell empty; if the column is not data, "
                "name it with --label-column or --id-column."
            )
        return self.numbers(j)

    def columns(self, at_least: int = 1) -> list[int]:
        """All positions, less the empty ones that separators at the ends of lines leave."""
        kept = list(range(self.width))
        for end in (-1, 0):
            while len(kept) > at_least and self._is_empty(kept[end]):
                kept.pop(end)
        return kept

    def _is_empty(self, j: int) -> bool:
        return not self.name(j) and pd.isna(self._columns[j][0]) and not any(self.text(j))


def _stripped(cells: Array) -> Array:
    codes, distinct = pd.factorize(cells, use_na_sentinel=False)
    return np.array([c.strip() if isinstance(c, str) else "" for c in distinct], object)[codes]


def _floats(cells: Sequence[str]) -> Array:
    return np.array(
        [float(cell) if is_number(cell) and "," not in cell else np.nan for cell in cells]
    )


def parse_table(lines: Lines, request: Request, values: Collection[str] = ()) -> Table:
    """Find the dialect, titles and header. A row that starts with one of `values` is data."""
    dialect = dialects.sniff(lines)
    rows = dialect.split(lines.text[:HEAD])
    size = _stated_size(rows, len(lines.text))
    titles = 1 if size is not None else dialects.count_titles(rows)
    if titles and size is None:
        skipped = f"{lines.text[0].strip()!r:.40}"
        request.note(f"{titles} line(s) above the table are skipped, from {skipped}")
    lines, rows = lines.after(titles), rows[titles:]
    if len(rows) > 1 and dialects.lacks_corner(rows[0], rows[1]):
        rows[0].insert(0, "")
    header = request.header
    if header is None and rows[0][0] not in values:
        chosen = request.label_column, request.id_column, request.text_column, request.group_column
        known = {name for name in chosen if isinstance(name, str) and not is_number(name)}
        known.update(request.trained.get("names") or request.trained.get("features") or ())
        header = _repeats_training(rows[0], request.trained) or dialects.has_header(
            rows, len(lines.text), known, bool(request.trained)
        )
        numbers = dialects.share_of_numbers
        plain = dialects.COLUMN_NAMES & set(rows[0]) or numbers(rows[0]) < numbers(rows[-1]) / 2
        if header and not plain:
            request.note(f"line {lines.numbers[0]} is the header (if not, pass --no-header)")
    names = rows[0] if header else None
    table = Table(lines.after(bool(header)), dialect, names, ragged=request.kind == "series")
    table.size = size
    return table


def _repeats_training(row: Row, trained: dict[str, Any]) -> bool:
    """Whether `row` names the training columns, which tells a header even if they are numbers."""
    if trained.get("names"):
        wanted = dict.fromkeys(trained["names"][j] for j in trained["data"])
        return len(wanted) > 2 and [cell for cell in row if cell in wanted] == list(wanted)
    ids = trained.get("ids") or ()
    return len(ids) > 3 and set(ids) <= set(row)


def _stated_size(rows: list[Row], count: int) -> int | None:
    """The n of a first line "n,n" above an edge list, or "n" above a matrix with row names."""
    first = rows[0]
    if len(rows) < 2 or len(set(first)) > 1 or not re.fullmatch("[0-9]{1,30}", first[0]):
        return None
    size, shape = int(first[0]), (len(first), len(rows[1]))
    return size if shape == (2, 3) or (shape == (1, count) and size == count - 1) else None
