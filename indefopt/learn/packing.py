"""The parts of a model that are compact with many classes, as values that an archive holds."""

from collections.abc import Sequence
from dataclasses import fields
from typing import Any

import numpy as np
from scipy import sparse

from indefopt.base.arrays import Array
from indefopt.contracts.coupling import AllPairs
from indefopt.model.rowmap import RowMap
from indefopt.solve.blocks import OWN, Batch, Solutions
from indefopt.solve.solution import Solution
from indefopt.train.coefficients import Coefficients


def pack_codes(codes: Array | AllPairs) -> Array | int:
    return codes.n_classes if isinstance(codes, AllPairs) else codes


def unpack_codes(stored: Array | int) -> Array | AllPairs:
    return AllPairs(stored) if isinstance(stored, int) else stored


def pack_coef(coef: Array | Coefficients) -> Any:
    if not isinstance(coef, Coefficients):
        return coef
    stored = {"direct": coef.direct, "dual": coef.dual, "back": None}
    if (back := coef.back) is not None:
        symmetric = back.right is back.left  # Then the one factor is stored once.
        single = back.left.astype(np.float32)
        stored["back"] = {
            "factors": [
                single if np.array_equal(single, back.left) else back.left,
                None if symmetric else back.right,
            ],
            "symmetric": symmetric,
            "scales": back.scales,
            "usual": back.usual,
        }
    return stored


def unpack_coef(stored: Any) -> Array | Coefficients:
    """Raises a ValueError if the parts do not fit together."""
    if not isinstance(stored, dict):
        return stored
    direct, dual, back = stored["direct"], stored["dual"], stored["back"]
    if back is not None:
        left, right = back["factors"]
        left = left.astype(np.float64, copy=False)
        right = left if back["symmetric"] else right
        back = RowMap(left, right, back["scales"], back["usual"])
    coef = Coefficients(direct, dual, back)
    sums = coef @ np.ones(coef.shape[1])
    if not (sparse.issparse(direct) and sums.shape == (len(coef),) and np.isfinite(sums).all()):
        raise ValueError("its coefficients do not fit together")
    return coef


def pack_solutions(solutions: Sequence[Solution]) -> Any:
    if not isinstance(solutions, Solutions):
        return [_record(solution) for solution in solutions]
    batches = solutions.batches
    return {
        "shared": [_record(batch.shared) for batch in batches],
        "sizes": np.array([len(batch.numbers) for batch in batches]),
        "numbers": np.concatenate([batch.numbers for batch in batches], dtype=np.int32),
        "table": np.concatenate([batch.table for batch in batches]),
    }


def _record(solution: Solution) -> dict[str, Any]:
    return {f.name: getattr(solution, f.name) for f in fields(solution) if f.repr}


def unpack_solutions(stored: Any) -> Sequence[Solution]:
    if isinstance(stored, list):
        return [Solution(**record) for record in stored]
    numbers, table, ends = stored["numbers"], stored["table"], stored["sizes"].cumsum()
    in_turn = np.array_equal(np.sort(numbers), np.arange(ends[-1]))
    if not (in_turn and table.shape == (len(numbers), len(OWN))):
        raise ValueError("its solutions do not fit together")
    pieces = zip(stored["shared"], *(np.split(a, ends[:-1]) for a in (numbers, table)), strict=True)
    return Solutions([Batch(Solution(**record), *arrays) for record, *arrays in pieces])
