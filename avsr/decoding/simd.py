"""Sixteen float32 lanes as one SIMD vector, inside numba kernels.

numba vectorizes only long loops, and a row of lanes is too short. With `load`, `store`,
`compute_max`, `+` and `*`, one kernel accepts both a 1-D array, whose elements are scalars, and a
contiguous (rows, LANE_COUNT) array, whose elements are vectors. LLVM splits a vector to fit the
processor's registers.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba.extending
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from avsr.base import Floats, Ints

intrinsic: Any = numba.extending.intrinsic  # its hints count the typing context as an argument
LANE_COUNT = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANE_COUNT)


def group_lanes(count: int) -> list[Ints]:
    """Split `count` lanes into groups of LANE_COUNT, padded with the last. One lane is scalar."""
    if count == 1:
        return [np.zeros(1, int)]
    starts = range(0, count, LANE_COUNT)
    return [np.minimum(np.arange(LANE_COUNT) + start, count - 1) for start in starts]


def select_lanes(array: Floats, lanes: Ints) -> Floats:
    """Index the last axis of `array`, without a copy if `lanes` selects all of it."""
    selects_all = array.shape[-1] == len(lanes) == lanes[-1] + 1
    return array if selects_all else array.take(lanes, axis=-1)


def allocate_aligned(shape: tuple[int, ...]) -> Floats:
    """Return an uninitialized float32 array in which no vector of lanes spans two cache lines."""
    size = math.prod(shape)
    buffer = np.empty(size + LANE_COUNT, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANE_COUNT
    return buffer[start : start + size].reshape(shape)


def as_kernel_array(array: Floats) -> Floats:
    """Drop the last axis of a contiguous `array` if it has one lane, so elements are scalars."""
    return array[..., 0] if array.shape[-1] == 1 else array


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Float32Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _get_element_type(array: Any) -> Any:
    return types.float32 if array.ndim == 1 else _VectorType()


def _get_element_pointer(context: Any, builder: Any, array: Any, args: Any) -> Any:
    data = context.make_array(array)(context, builder, args[0]).data
    pointer_type = context.get_value_type(_get_element_type(array)).as_pointer()
    return builder.gep(builder.bitcast(data, pointer_type), [args[1]])


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.load(_get_element_pointer(context, builder, array, args), align=4)

    return _get_element_type(array)(array, types.intp), generate_code


@intrinsic
def store(_: Any, array: Any, row: Any, element: Any) -> Any:
    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> None:
        builder.store(args[2], _get_element_pointer(context, builder, array, args), align=4)

    return types.void(array, types.intp, _get_element_type(array)), generate_code


@intrinsic
def fill_lanes(_: Any, array: Any, value: Any) -> Any:
    """Return an element of `array`'s type with `value` in every lane."""

    def generate_code(context: Any, builder: Any, _: Any, args: Any) -> Any:
        if array.ndim == 1:
            return args[1]
        vector = builder.insert_element(_VECTOR(None), args[1], ir.IntType(32)(0))
        zero_mask = ir.VectorType(ir.IntType(32), LANE_COUNT)(None)
        return builder.shuffle_vector(vector, vector, zero_mask)

    return _get_element_type(array)(array, types.float32), generate_code


def _make_binary_intrinsic(emit: Callable[[Any, Any, Any], Any]) -> Any:
    def apply(_: Any, left: Any, right: Any) -> Any:
        return left(left, left), lambda _, builder, __, args: emit(builder, *args)

    return intrinsic(apply)


def _register_operator(python_operator: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    operation = _make_binary_intrinsic(emit)

    def apply(left: Any, right: Any) -> Any:
        return operation(left, right)

    @overload(python_operator)
    def _(left: Any, right: Any) -> Any:
        return apply if isinstance(left, _VectorType) else None


compute_max = _make_binary_intrinsic(
    lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b)
)
_register_operator(operator.add, ir.IRBuilder.fadd)
_register_operator(operator.mul, ir.IRBuilder.fmul)
