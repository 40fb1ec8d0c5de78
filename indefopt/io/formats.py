"""Text formats that announce themselves: FASTA, LIBSVM, ARFF and the .ts of time series."""

import io
import re
from typing import Any

import numpy as np

from indefopt.base.errors import InputError
from indefopt.base.resources import require_memory
from indefopt.io.dataset import MATRICES, MAX_INDEX, Array, Dataset, Request, too_large
from indefopt.io.dialect import Dialect, Lines
from indefopt.io.table import Table

LIBSVM_LINE = re.compile(r"\s*([^\s:,;]+\s+)?(qid:\d+\s+)?\d+:[-+.\w?]+(\s+\d+:|\s*(#|$))")
_ATTRIBUTE = re.compile(r"""@attribute\s+('[^']*'|"[^"]*"|[^\s{]+)\s*(.+)""", re.IGNORECASE)


def fasta_records(lines: Lines) -> tuple[Array, Array]:
    """The ids, which end at the first space as they do for BLAST, and the sequences."""
    ids: list[str] = []
    parts: list[list[str]] = []
    for number, line in zip(lines.numbers, lines.text):
        if line.startswith(">"):
            if not line[1:].split():
                raise InputError(f"Line {number} has no id after '>'.")
            ids.append(line[1:].split()[0])
            parts.append([])
        elif ">" in line:
            raise InputError(f"Line {number} has a '>' inside it. Start each record on a new line.")
        elif not line.startswith(";"):
            parts[-1] += line.split()
    if [] in parts:
        raise InputError(f"The record {ids[parts.index([])]!r} has no sequence.")
    return np.array(ids, dtype=object), np.array(list(map("".join, parts)), dtype=object)


def from_fasta(lines: Lines, request: Request) -> Dataset:
    ids, sequences = fasta_records(lines)
    upper = np.array([sequence.upper() for sequence in sequences], dtype=object)
    if (upper != sequences).any():
        request.note("lower-case residues are read as upper case")
    return Dataset(upper, ids=ids, kind="strings")


def from_libsvm(lines: Lines, request: Request) -> Dataset:
    """Sparse features, or a kernel whose rows start with `0:serial`."""
    labels, rows = [], []
    for line in lines.text:
        label, *rest = line.split(maxsplit=1)
        labels.append("" if ":" in label else label)
        row = line if ":" in label else "".join(rest)
        rows.append(f"0 {row.strip().replace('0:?', '0:0', 1)}\n".encode())
    X = _sparse_rows(rows, lines)
    y = np.array(labels, dtype=object) if any(labels) else None
    trained, serial = request.trained, X[:, :1].toarray().ravel()
    if trained and request.kind in MATRICES:
        return Dataset(_kernel(X, trained.get("serials")), y, kind=str(request.kind))
    if not trained and request.kind in (None, *MATRICES) and _is_kernel(X, serial):
        request.note("read as a precomputed LIBSVM kernel")
        serials = serial.astype(int).tolist()
        kind = request.kind or "similarity"
        return Dataset(_kernel(X, serials), y, kind=kind, layout={"serials": serials})
    start = trained.get("first_index", int(0 not in X.indices))
    if start and serial.any():
        raise InputError("Features are numbered from 0 here, but from 1 in the training file.")
    width = trained.get("width", max(X.shape[1] - start, 1))
    if X.shape[1] > start + width:
        request.note(f"features after the {width} that were seen in training are left out")
    X.resize(X.shape[0], start + width)
    return Dataset(X[:, start:], y, layout={"first_index": start})


def _sparse_rows(rows: list[bytes], lines: Lines) -> Any:
    from scipy import sparse
    from sklearn.datasets import load_svmlight_file

    def parse(part: list[bytes]) -> Any:
        return load_svmlight_file(io.BytesIO(b"".join(part)), zero_based=True)[0]

    try:
        X = parse(rows)
    except OverflowError:
        raise too_large("A feature index") from None
    except ValueError as error:
        low, high = 0, len(rows)
        while high - low > 1:  # The parser does not say where it failed, so bisect.
            middle = (low + high) // 2
            try:
                parse(rows[low:middle])
                low = middle
            except (ValueError, OverflowError):
                high = middle
        raise InputError(
            f"Line {lines.numbers[low]} is not 'label index:value ...' in rising order: {error}"
        ) from error
    if X.shape[1] > MAX_INDEX:
        raise too_large(f"The feature index {X.shape[1] - 1}")
    return sparse.csr_array(X)


def _kernel(X: Any, serials: list[int] | None) -> Array:
    """The kernel values in training order: column j is for the sample with serial number j."""
    require_memory(8 * X.shape[0] * X.shape[1], "The kernel", "Check the largest index.")
    complete = serials is not None and len(serials) == X.shape[1] - 1
    return (X[:, serials] if complete else X[:, 1:]).toarray()


def _is_kernel(X: Any, serial: Array) -> bool:
    numbered = (serial == serial.round()).all() and serial.min() >= 1 and serial.max() < X.shape[1]
    return bool(numbered and len(set(serial)) == len(serial) and X.nnz >= len(serial) ** 2 / 4)


def split_declarations(lines: Lines) -> tuple[list[str], Lines]:
    """The @ lines of an ARFF or .ts file, and the lines after @data."""
    lines = lines.where(not line.lstrip().startswith(("%", "#")) for line in lines.text)
    for at, line in enumerate(lines.text[:-1]):
        if line.strip().lower() == "@data":
            return [line.strip() for line in lines.text[:at]], lines.after(at + 1)
    raise InputError("The file has @ declarations, but no data after a line '@data'.")


def arff_table(declarations: list[str], lines: Lines) -> Table:
    """The data of an ARFF file. SciPy's reader is not used, as it refuses string attributes."""
    attributes = [match.groups() for match in map(_ATTRIBUTE.match, declarations) if match]
    types = [declared.lower() for _, declared in attributes]
    if not types or "relational" in types or lines.text[0].lstrip().startswith("{"):
        raise InputError("Only dense ARFF with plain attributes is read. Save it as CSV or .ts.")
    quote = "'" if any("'" in line for line in lines.text) else '"'
    separator = "," if "," in lines.text[0] else " "
    names = [name.strip("'\"") for name, _ in attributes]
    table = Table(lines, Dialect(separator, quote=quote, escape="\\"), names)
    table.nominal = {j for j, declared in enumerate(types) if declared.startswith("{")}
    return table


def from_ts(declarations: list[str], lines: Lines) -> Dataset:
    """Values are separated by commas; channels, and then the label, by colons."""
    on = {words[0] for line in declarations if (words := line.lower().split())[1:2] == ["true"]}
    if "@timestamps" in on:
        raise InputError("Series with time stamps are not read. Save the values alone.")
    labelled = bool(on & {"@classlabel", "@targetlabel"})
    labels, series = [], []
    for number, line in zip(lines.numbers, lines.text):
        channels = line.strip().split(":")
        labels.append(channels.pop() if labelled else "")
        try:
            values = np.array([c.replace("?", "nan").split(",") for c in channels], dtype=float).T
            series.append(values[:, 0] if values.shape[1] == 1 else values)
        except (ValueError, IndexError) as error:
            raise InputError(
                f"Line {number} must hold channels of numbers, all of one length"
                f"{', then a colon and the label' * labelled}."
            ) from error
    y = np.array(labels, dtype=object) if labelled else None
    return Dataset(stack_series(series), y, kind="series")


def stack_series(series: list[Array]) -> Array:
    """One array if the series have one shape, otherwise an object array of them."""
    if len({one.shape for one in series}) == 1:
        return np.array(series)
    return np.fromiter(series, dtype=object, count=len(series))
