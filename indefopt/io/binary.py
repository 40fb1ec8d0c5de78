"""NumPy and MATLAB files. Nothing is unpickled."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from indefopt.base.errors import InputError, unknown
from indefopt.base.resources import require_memory
from indefopt.io.dataset import MAX_INDEX, Array, Dataset, Request, some, too_large
from indefopt.io.dialect import ID_NAME, LABEL_NAMES
from indefopt.io.matrices import from_array


def load_arrays(path: Path) -> dict[str, Any] | None:
    """The arrays in a binary file by name, or None if it is not one."""
    with path.open("rb") as file:
        start = file.read(8)
    load: Callable[[Path], dict[str, Any]]
    if start.startswith(b"\x93NUMPY"):
        load = _load_npy
    elif start.startswith(b"PK\x03\x04"):
        load = _load_npz
    elif path.suffix.lower() == ".mat" and (start.startswith(b"MATLAB") or b"\0" in start):
        load = _load_mat
    else:
        return None
    try:
        return load(path)
    except InputError:
        raise
    except Exception as error:  # A damaged file makes these parsers raise nearly any type.
        raise InputError(
            f"The arrays cannot be read ({error}). Save plain arrays of numbers or strings, with "
            "numpy.save or MATLAB's save -v7; pickled objects are never loaded."
        ) from error


def _load_npy(path: Path) -> dict[str, Any]:
    return {path.stem: np.load(path, mmap_mode="r", allow_pickle=False)}


def _load_npz(path: Path) -> dict[str, Any]:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        members = archive.zip.infolist()
        if not all(member.filename.endswith(".npy") for member in members):
            raise InputError("This is a workbook or a zip file. Save or unpack the table as CSV.")
        require_memory(sum(m.file_size for m in members), "Unpacking", "Use .npy, which is mapped.")
        if not {"format", "shape", "data"} <= set(archive):
            return dict(archive)
    from scipy import sparse

    return {path.stem: _as_csr(sparse.load_npz(path))}


def _load_mat(path: Path) -> dict[str, Any]:
    from scipy import io, sparse

    arrays = {}
    for name, value in io.loadmat(path).items():
        if name.startswith("__"):
            continue
        if sparse.issparse(value):
            arrays[name] = _as_csr(value)
        elif {"data", "nlab", "lablist"} <= set(value.dtype.names or ()):  # A PRTools data set.
            fields = value[0, 0]
            arrays[name] = fields["data"]
            arrays[f"{name}_labels"] = fields["lablist"].ravel()[fields["nlab"].astype(int) - 1]
        elif value.dtype == object and all(np.shape(cell) == (1,) for cell in value.flat):
            arrays[name] = np.array([str(cell[0]) for cell in value.flat])
        else:
            arrays[name] = value
    return arrays


def _as_csr(matrix: Any) -> Any:
    from scipy import sparse

    if max(matrix.shape) > MAX_INDEX:
        raise too_large(f"The shape {matrix.shape}")
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return sparse.csr_array(matrix)


def as_vector(array: Any) -> Array | None:
    """`array` as a plain vector, if it is one row or one column of numbers or strings."""
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "fiubUS" or not array.size:
        return None
    if array.size not in array.shape:
        return None
    vector = np.array(array).ravel()
    return np.char.decode(vector, errors="replace") if vector.dtype.kind == "S" else vector


def from_arrays(arrays: dict[str, Any], request: Request) -> Dataset:
    """Choose the samples among `arrays`, and the labels, ids and groups that go with them."""
    name = _data_name(arrays, request)
    dataset = from_array(arrays[name], request)
    if len(arrays) > 1:
        request.note(f"the data is the variable {name!r} (change with --variable)")
    other_part = "train" if "test" in name.lower() else "test"
    vectors = {
        key: vector
        for key, array in arrays.items()
        if key != name
        and (vector := as_vector(array)) is not None
        and len(vector) == dataset.X.shape[0]
    }

    def take(chosen: str | int | None, guesses: list[str]) -> Array | None:
        if chosen is not None and chosen != "none" and chosen not in vectors:
            raise unknown("variable with a value for each sample", chosen, vectors)
        guesses = [key for key in guesses if other_part not in key.lower()]
        if chosen is None and len(guesses) > 1:
            raise InputError(f"Choose among {some(guesses)} with --label-column or --id-column.")
        return vectors.pop(str(chosen if chosen is not None else next(iter(guesses), "")), None)

    dataset.groups = take(request.group_column, [])
    ids = take(request.id_column, [key for key in vectors if ID_NAME.fullmatch(key)])
    dataset.ids = None if ids is None else ids.astype(str).astype(object)
    if not request.labels:
        named = [key for key in vectors if LABEL_NAMES & set(key.lower().split("_"))]
        dataset.y = take(request.label_column, named or list(vectors))
    return dataset


def _data_name(arrays: dict[str, Any], request: Request) -> str:
    if request.variable is not None:
        if request.variable not in arrays:
            raise unknown("variable", request.variable, arrays)
        return request.variable
    names = [key for key, array in arrays.items() if sum(n > 1 for n in array.shape) > 1]
    part = "test" if request.trained else "train"
    names = [key for key in names if part in key.lower()] or names or list(arrays)
    if len(names) != 1:
        raise InputError(f"Choose the data with --variable, among: {some(names) or 'none'}.")
    return names[0]
