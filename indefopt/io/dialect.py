"""From a text file to its lines, and from the first lines to how the table is written."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any
from unicodedata import normalize

from indefopt.base.errors import InputError
from indefopt.io.dataset import some

MISSING = frozenset(
    {"", "?", "-", "NA", "N/A", "n/a", "na", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>"}
)
LABEL_NAMES = frozenset({"label", "labels", "class", "target", "y"})
TEXT_NAMES = frozenset({"sequence", "seq", "text", "string"})
ID_NAME = re.compile(r"(?i:|ids?|name|sample|index|accession|unnamed: 0|.*[ _.-]id)|.*[a-z]I[Dd]")
NUMBER = re.compile(r"[+-]?((\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?|inf)", re.IGNORECASE | re.ASCII)
HEAD = 40  # The lines from which the dialect is judged.

COLUMN_NAMES = TEXT_NAMES | {"id", "label", "labels", "class", "group", "source"}
_COMMENT = re.compile(r"[#%]([\s#%]|$)")
_CONTENT = re.compile(r'[^\s,;|"]')
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")

Row = list[str]


@dataclass
class Lines:
    """Lines of text, with the number that each has in its file."""

    text: list[str]
    numbers: Sequence[int]

    @classmethod
    def read(cls, path: Path) -> "Lines":
        """The lines that hold something. A file has comments only if it opens with one."""
        try:
            text = normalize("NFC", path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise _not_text() from None
        if "\0" in text:
            raise _not_text()
        every = text.split("\n")
        if not every[-1]:
            every.pop()
        lines = cls(every, range(1, len(every) + 1))
        if not all(map(_CONTENT.match, {line[:1] for line in every})):  # Some line may be blank.
            lines = lines.where(map(_CONTENT.search, every))
        if lines.text and _COMMENT.match(lines.text[0]):
            lines = lines.where(not _COMMENT.match(line) for line in lines.text)
        if not lines.text:
            raise InputError("The file holds no data.")
        return lines

    def where(self, keep: Iterable[object]) -> "Lines":
        mask = list(map(bool, keep))
        return Lines(list(compress(self.text, mask)), list(compress(self.numbers, mask)))

    def after(self, count: int) -> "Lines":
        return Lines(self.text[count:], self.numbers[count:])


def _not_text() -> InputError:
    return InputError(
        "The file is not UTF-8 text. Unpack it if it is compressed, or save it as CSV in UTF-8."
    )


@dataclass(frozen=True)
class Dialect:
    separator: str = ","  # A space stands for any run of spaces and tabs.
    decimal: str = "."
    quote: str = '"'
    escape: str | None = None

    def tidy(self, lines: list[str]) -> list[str]:
        if self.separator != " ":
            return lines
        return [line.strip().replace("\t", " ") for line in lines]

    def options(self) -> dict[str, Any]:
        """The keywords that `csv.reader` and `pandas.read_csv` share."""
        return {
            "delimiter": self.separator,
            "quotechar": self.quote,
            "escapechar": self.escape,
            "skipinitialspace": True,
        }

    def split(self, lines: list[str]) -> list[Row]:
        try:
            rows = csv.reader(self.tidy(lines), **self.options())
            return [[cell.strip() for cell in row] for row in rows]
        except csv.Error:  # A cell too long for the csv module: a genome, or a wrong separator.
            return [line.strip().split(self.separator) for line in lines]


def is_number(cell: str) -> bool:
    return NUMBER.fullmatch(cell) is not None


def share_of_numbers(cells: Sequence[str]) -> float:
    present = [cell for cell in cells if cell not in MISSING]
    return sum(map(is_number, present)) / max(len(present), 1)


def usual_width(rows: Sequence[Row]) -> int:
    """The commonest length; of equals the later one, because titles come first."""
    return Counter(map(len, reversed(rows))).most_common(1)[0][0]


def sniff(lines: Lines) -> Dialect:
    """The separator that gives the most regular table, and the decimal mark."""
    head = lines.text[:HEAD]
    best, separator = (0.0, 0.0), ","
    cells: Row = []
    for candidate in "\t;,| ":
        if sum(candidate in line for line in head) * 2 < len(head):
            continue
        rows = Dialect(candidate).split(head)
        width, body = usual_width(rows), rows[len(rows) // 4 :]
        found = [cell for row in body for cell in row[:50]]
        regular = sum(len(row) == width for row in body) / len(body)
        score = regular, share_of_numbers(found)
        if candidate == "," and best[0] == 1 and _commas_are_decimal(cells):
            continue
        if candidate == " ":  # Spaces occur inside cells too, so they need more evidence.
            marked = any(re.search("[,;|]", cell) and not is_number(cell) for cell in found)
            if marked or separator == "\t" or (regular < 0.8 and score[1] < 0.5):
                continue
        if width > 1 and score > best:
            best, separator = score, candidate
            cells = [cell for row in rows for cell in row[:200]]
    return Dialect(separator, _decimal_mark([cell for cell in cells if is_number(cell)]))


def _commas_are_decimal(cells: Row) -> bool:
    return share_of_numbers([cell for cell in cells if "," in cell]) > 0.5


def _decimal_mark(numbers: Row) -> str:
    commas = [cell for cell in numbers if "," in cell]
    if len(commas) <= sum("." in cell for cell in numbers):
        return "."
    if all(map(_GROUPED.fullmatch, commas)):
        raise InputError(
            f"The comma in {commas[0]!r} may mark decimals or thousands. Save the numbers with a "
            "decimal point and without thousands separators."
        )
    return ","


def count_titles(rows: Sequence[Row]) -> int:
    """How many lines of words stand above the table."""
    width = usual_width(rows)
    for at, row in enumerate(rows[:-1]):
        padded = width > 1 and not any(row[1:]) and not is_number(row[0])
        words = share_of_numbers(row) < 0.5 and not lacks_corner(row, rows[at + 1])
        if not (padded or (len(row) != width and words)):
            return at
    return len(rows) - 1


def lacks_corner(row: Row, below: Row) -> bool:
    """Whether `row` is a header as R writes it, with no name for the column of row names."""
    return (
        len(row) == len(below) - 1 > 1
        and share_of_numbers(row) == 0
        and share_of_numbers(below) > 0
        and not any(" " in cell for cell in row)
    )


def has_header(rows: Sequence[Row], count: int, known: Collection[str], new: bool) -> bool:
    """Whether the first of `rows`, the head of `count` in all, names the columns.

    `known` holds names that are expected. `new` data may be too short to show what is usual.
    """
    first, body = rows[0], rows[1:]
    columns = [[row[j] for row in body if j < len(row)] for j in range(min(len(first), 50))]
    words = [cell for cell in first if cell not in MISSING and not is_number(cell)]
    recurs = any(cell in column for cell, column in zip(first, columns) if cell in words)
    if not recurs and any(cell.lower() in COLUMN_NAMES or cell in known for cell in words):
        return True
    above_numbers = [
        cell
        for cell, column in zip(first, columns)
        if cell not in MISSING and share_of_numbers(column) > 0.6
    ]
    if not above_numbers:
        repeats = any(len(set(column)) * 2 <= len(column) > 3 for column in columns)
        return repeats and bool(words) and not recurs and not new
    if share_of_numbers(above_numbers) < 0.5:
        return True
    if not recurs and _names_are_numbers(first, columns, count):
        return True
    if odd := [cell for cell in above_numbers if not is_number(cell)]:
        raise InputError(
            f"The first row has numbers, but also {some(odd)} above a column of numbers. Pass "
            "--header if it names the columns; otherwise correct the value."
        )
    return False


def _names_are_numbers(first: Row, columns: list[Row], count: int) -> bool:
    """Whether `first` counts the columns, or repeats the ids that begin the rows."""
    if count == len(first) > 3:
        ids = set(columns[0])
        if not is_number(first[0]) and len(ids) == len(columns[0]) and ids <= set(first[1:]):
            return True
        if is_number(first[0]):
            return False
    numbers = [cell for cell in first if is_number(cell)]
    counting = any(numbers == [str(k + j) for j in range(len(numbers))] for k in (0, 1))
    fractions = all(any("." in cell for cell in column) for column in columns[1:-1])
    return counting and (len(numbers) > 4 or (len(numbers) > 2 and fractions))
