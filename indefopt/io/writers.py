"""CSV output that is safe to open in a spreadsheet."""

import os
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

import pandas as pd

from indefopt.base.errors import InputError
from indefopt.io.dialect import is_number


def write_table(frame: pd.DataFrame, path_or_stream: str | os.PathLike[str] | IO[str]) -> None:
    """Write `frame` without its index. A file appears whole or not at all.

    Text that a spreadsheet would run as a formula gets a leading apostrophe; numbers, "-1" and
    "+1" among them, stay as they are.
    """
    safe = frame.rename(columns=_as_text)
    for j, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "fiub":
            safe.isetitem(j, frame.iloc[:, j].astype(object).map(_as_text))
    text = safe.to_csv(index=False, lineterminator="\n")
    if not isinstance(path_or_stream, str | os.PathLike):
        path_or_stream.write(text)
        return
    try:
        _replace(Path(path_or_stream), text.encode())
    except OSError as error:
        raise InputError(f"Cannot write {path_or_stream}: {error.strerror}.") from error


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\r\n", "\n").replace("\r", "\n")  # A lone CR would go out unquoted.
    formula = cell.startswith("\t") or cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if formula and not is_number(cell) else cell


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        path.write_bytes(content)
        return
    path = path.resolve()
    draft = path.with_name(f".{uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
