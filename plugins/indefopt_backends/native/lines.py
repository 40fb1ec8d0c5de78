"""Rows of arrays as bare addresses, for loops that must compile quickly.

A user's first fit waits for Numba, whose time goes mostly into the bookkeeping of array slices and
indices. A Line has none: it is indexed from zero like a vector, but knows no length, so loops are
told theirs. It does not keep its array alive either. A Grid is a Line and the distance between the
rows that follow each other in it.
"""

import threading
from functools import partial
from typing import Any, TypeAlias

import numba
import numpy as np
from numba.core import types
from numba.extending import intrinsic

from indefopt.api import Array, compiled

Line: TypeAlias = Any
Grid: TypeAlias = tuple[Line, int]

MOST_KEPT = 2**19
_kept = threading.local()

#: Give such a function no literal integers, or it is compiled again for each.
inner: Any = partial(compiled, inner=True)


def work_space(name: str, size: int, dtype: type = np.float64) -> Array:
    """At least `size` entries that start on a cache line, for use within one compiled call.

    Each thread keeps the small ones, since new pages cost a small problem a tenth of its time.
    """
    if size > MOST_KEPT:
        return _aligned(np.empty(size + 16, dtype))
    kept, key = vars(_kept), f"{name} {dtype.__name__}"
    if len(kept.get(key, ())) < size:  # With zeros, no padding holds a slow subnormal number.
        kept[key] = _aligned(np.zeros(size + size // 2 + 16, dtype))
    return kept[key]


def _aligned(memory: Array) -> Array:
    return memory[-memory.ctypes.data % 64 // memory.itemsize :]


def _line(context: Any, M: Any, i: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start, stride = (builder.extract_value(values[0], field) for field in (0, 1))
        return builder.gep(start, [builder.mul(values[1], stride)])

    return M[0](M, types.intp), generate


def _after(context: Any, vector: Any, j: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(vector, types.Array):
            start = context.data_model_manager[vector].get(builder, start, "data")
        return builder.gep(start, [values[1]])

    fits = isinstance(vector, types.CPointer) or (vector.ndim == 1 and vector.layout == "C")
    kind = types.int8 if vector.dtype == types.bool_ else vector.dtype  # As a mask is stored.
    return (types.CPointer(kind)(vector, types.intp), generate) if fits else None


def _bits(context: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return types.Integer.from_bitwidth(number.bitwidth)(number), generate


_in_python = getattr(numba.config, "DISABLE_JIT", False)
#: `line(M, i)` is row i of a Grid.
line: Any = (lambda M, i: M[0][i * M[1] :]) if _in_python else intrinsic(_line)
#: `after(vector, j)` is vector[j:], for a Line or a contiguous vector.
after: Any = (lambda vector, j: vector[j:]) if _in_python else intrinsic(_after)
#: `bits(number)` reads a float as an integer. Positive floats order as their bits do, and a maximum
#: of integers vectorises, so an arg-max is a maximum of keys that end in their own positions.
bits: Any = (
    (lambda x: (x := np.array(x)).view(f"i{x.itemsize}")[()]) if _in_python else intrinsic(_bits)
)
