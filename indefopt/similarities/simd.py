"""Vectors of numbers for compiled loops, on which one operator works in all lanes at once.

A vector is 256 bytes: 32 doubles or 64 singles. LLVM splits it among the registers that the
processor has. Unlike a loop over lanes, it stays in those registers from one step of a recurrence
to the next, and it does not depend on what the compiler can prove about overlapping arrays.

In compiled code, `+ - * /` and `abs` take vectors. A number beside a vector stands for all lanes.
"""

import operator
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from indefopt.api import Array

BYTES = 256
_CACHE_LINE = 64

#: Calls of an intrinsic leave out its first parameter, which a type checker cannot know.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


def zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Zeros that start on a cache line, so that no register of them lies across two."""
    size = prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :][:size].view(dtype).reshape(shape)


def aligned(values: Array, dtype: DTypeLike = np.float64) -> Array:
    """A copy that starts on a cache line."""
    copy = zeros(values.shape, dtype)
    copy[...] = values
    return copy


class _Vector(types.Type):
    """Numba's type for a vector, and the machine code of its operators."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")

    def operands(self, context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
        """The arguments of a call as vectors of this type: a number is copied to all lanes."""
        empty = ir.Constant(context.get_value_type(self), ir.Undefined)
        lane_zero = ir.Constant(ir.VectorType(ir.IntType(32), self.lanes), None)
        vectors = []
        for value, kind in zip(values, signature.args):
            if kind != self:
                number = context.cast(builder, value, kind, self.dtype)
                first = builder.insert_element(empty, number, ir.IntType(32)(0))
                value = builder.shuffle_vector(first, empty, lane_zero)
            vectors.append(value)
        return vectors

    def arithmetic(self, name: str, context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = self.operands(context, builder, signature, values)
        if name != "fabs":
            return getattr(builder, name)(*operands, flags=["contract"])
        kind = ir.FunctionType(operands[0].type, [operands[0].type])
        name = f"llvm.fabs.v{self.lanes}f{self.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


@register_model(_Vector)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        number = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(number, vector.lanes))


def _common(*kinds: Any) -> _Vector | None:
    """The one type of vector among `kinds`, if all others are numbers."""
    others = {kind for kind in kinds if not isinstance(kind, types.Float | types.Integer)}
    only = others.pop() if len(others) == 1 else None
    return only if isinstance(only, _Vector) else None


def _define(function: Callable[..., Any], instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return signature.return_type.arithmetic(instruction, context, builder, signature, values)

    if function is abs:
        type_callable(function)(lambda context: lambda a: _common(a))
        lower_builtin(function, _Vector)(lower)
        return
    type_callable(function)(lambda context: lambda a, b: _common(a, b))
    for kinds in [(_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)]:
        lower_builtin(function, *kinds)(lower)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(abs, "fabs")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Where array[index] starts, for a call whose first two arguments are those."""
    array, index = signature.args[:2]
    single = isinstance(index, types.Integer)
    kinds = [index] if single else list(index)
    given = [values[1]] if single else cgutils.unpack_tuple(builder, values[1])
    at = [context.cast(builder, i, kind, types.intp) for i, kind in zip(given, kinds)]
    data = context.make_array(array)(context, builder, values[0])
    first = cgutils.get_item_pointer(
        context, builder, array, data, [*at, at[0].type(0)][: array.ndim]
    )
    return builder.bitcast(first, context.get_value_type(_Vector(array.dtype)).as_pointer())


@_intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The vector that starts at array[index], along the last axis, which must be contiguous."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4)

    return _Vector(array.dtype)(array, index), lower


@_intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Set array[index] to a vector."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return types.none(array, index, _Vector(array.dtype)), lower


@_intrinsic
def full(typing: Any, like: Any, number: Any) -> Any:
    """A vector that has `number` in all lanes, with the precision of the array `like`."""
    vector = _Vector(like.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return vector.operands(context, builder, vector(number), values[1:])[0]

    return vector(like, number), lower


@_intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, *choices = signature.return_type.operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", a, b), *choices)

    vector = _common(a, b, then, otherwise)
    return vector and (vector(a, b, then, otherwise), lower)


@_intrinsic
def minimum(typing: Any, a: Any, b: Any) -> Any:
    """The lesser of a and b in each lane."""
    return _extreme("<", a, b)


@_intrinsic
def maximum(typing: Any, a: Any, b: Any) -> Any:
    """The greater of a and b in each lane."""
    return _extreme(">", a, b)


def _extreme(comparison: str, *kinds: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b = signature.return_type.operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered(comparison, a, b), a, b)

    vector = _common(*kinds)
    return vector and (vector(*kinds), lower)
