"""A symbol stands for an array, and records what NumPy's functions and operators do with it.

Dask's own functions run on symbols as they do on any array, so their logic is not repeated here.
Whatever a symbol cannot do raises an exception, and the steps then run on the real arrays.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from cudacluster._kernels.symbolic import expressions, operations
from cudacluster._kernels.symbolic.expressions import (
    FIXED,
    Concatenation,
    UnsupportedError,
    View,
    along,
)


def _operand(value: Any) -> operations.Operand:
    if type(value) is Symbol:
        return value.view
    if type(value) in (bool, int, float) or isinstance(value, np.number | np.bool_):
        return value  # type: ignore[no-any-return]
    raise UnsupportedError(f"an operand is of {type(value)}")


def _axes(axis: Any, ndim: int) -> list[int]:
    if axis is None:
        return list(range(ndim))
    given = axis if type(axis) is tuple else [axis]
    axes = [range(ndim)[operator.index(each)] for each in given]
    if len(set(axes)) != len(axes):
        raise UnsupportedError("an axis is repeated")
    return axes


def _expand_ellipsis(key: Any, ndim: int) -> list[Any]:
    items = list(key) if type(key) is tuple else [key]
    ellipses = [i for i, item in enumerate(items) if item is Ellipsis]
    n_missing = ndim - sum(item is not None and item is not Ellipsis for item in items)
    if n_missing < 0 or len(ellipses) > 1:
        raise UnsupportedError("there are too many indices")
    at = ellipses[0] if ellipses else len(items)
    return [*items[:at], *[slice(None)] * n_missing, *items[at + 1 :]]


class Symbol:
    __slots__ = ("library", "view")
    __array_priority__ = 100  # This is CuPy's.
    __hash__ = None  # type: ignore[assignment]
    flags = SimpleNamespace(owndata=False)  # Dask asks this of slices, to copy the small ones.

    def __init__(self, library: Any, view: View) -> None:
        if 0 in view.shape:
            raise UnsupportedError("an array is empty")
        self.library, self.view = library, view

    def like(self, view: View) -> "Symbol":
        return Symbol(self.library, view)

    @property
    def shape(self) -> expressions.Shape:
        return self.view.shape

    @property
    def dtype(self) -> Any:
        return self.view.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise UnsupportedError("the values of an array are needed")

    __array__ = __bool__ = __iter__ = __len__ = _refuse

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, dtype: Any = None) -> "Symbol":
        if method != "__call__" or getattr(np, ufunc.__name__) is not ufunc:
            raise UnsupportedError(f"kernels have no {ufunc.__name__}.{method}")
        if ufunc is np.matmul and dtype is None:
            return _matmul(*inputs)
        return call_ufunc(ufunc.__name__, *inputs, dtype=dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return FUNCTIONS[function](*args, **kwargs)

    def __getitem__(self, key: Any) -> "Symbol":
        shape: list[int] = []
        index: list[expressions.Coordinate] = []
        for item in _expand_ellipsis(key, self.ndim):
            if item is None:
                shape.append(1)
            elif type(item) is slice:
                taken = range(self.shape[len(index)])[item]
                index.append(along(len(shape), len(taken), taken.start, taken.step))
                shape.append(len(taken))
            elif type(item) is int or isinstance(item, np.integer):
                index.append((FIXED, range(self.shape[len(index)])[item], 0))
            else:
                raise UnsupportedError("an index is advanced")
        return self.like(self.view.select(tuple(shape), tuple(index)))

    # Dask makes the next two changes only to arrays that it has just made, and that have no views.

    def __setitem__(self, mask: "Symbol", value: float) -> None:
        if mask.dtype != bool or mask.shape != self.shape:
            raise UnsupportedError("an index is not a mask")
        self.view = operations.choose(mask.view, _operand(value), self.view, self.dtype)

    def __iadd__(self, other: Any) -> Self:
        self.view = call_ufunc("add", self, other).astype(self.dtype, casting="same_kind").view
        return self

    def __pow__(self, exponent: Any) -> "Symbol":
        """NumPy and CuPy have the same quick ways for a few exponents."""
        if self.dtype.kind == "f" and type(exponent) in (int, float) and exponent in (2, 0.5):
            return call_ufunc("square" if exponent == 2 else "sqrt", self)
        return call_ufunc("power", self, exponent)

    def copy(self) -> "Symbol":
        return self.like(expressions.copy(self.view))

    def astype(self, dtype: Any, *, casting: Any = "unsafe", copy: bool = True) -> "Symbol":
        if not np.can_cast(self.dtype, dtype, casting):
            raise UnsupportedError("the cast is not allowed")
        if self.view.order() == "F":
            return self.transpose().astype(dtype, copy=copy).transpose()
        if self.dtype == dtype:
            return self.copy() if copy else self
        return self.like(operations.cast(self.view, np.dtype(dtype)))

    def transpose(self, axes: Any = None) -> "Symbol":
        order = list(range(self.ndim))[::-1] if axes is None else _axes(tuple(axes), self.ndim)
        if len(order) != self.ndim:
            raise UnsupportedError("the axes do not match the array")
        return self.like(self.view.transpose(order))

    def squeeze(self, axis: Any = None) -> "Symbol":
        ones = [i for i, length in enumerate(self.shape) if length == 1]
        axes = ones if axis is None else _axes(axis, self.ndim)
        if not set(axes) <= set(ones):
            raise UnsupportedError("an axis is longer than 1")
        return self[tuple(0 if i in axes else slice(None) for i in range(self.ndim))]

    def sum(self, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> "Symbol":
        return _accumulate("add", False, self, axis, dtype, keepdims=keepdims)


def call_ufunc(name: str, *inputs: Any, dtype: Any = None) -> Symbol:
    first = next(each for each in inputs if type(each) is Symbol)
    return first.like(operations.ufunc(first.library, name, [*map(_operand, inputs)], dtype))


def _operator(self: Symbol, name: str, *others: Any) -> Symbol:
    return call_ufunc(name, self, *others)


def _reflected_operator(self: Symbol, name: str, other: Any) -> Symbol:
    return call_ufunc(name, other, self)


ARITHMETIC_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power",
    "floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor",
}  # fmt: skip
OPERATORS = ARITHMETIC_OPERATORS | {
    "neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert", "eq": "equal",
    "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
}  # fmt: skip

for _method, _name in OPERATORS.items():
    if f"__{_method}__" not in vars(Symbol):
        setattr(Symbol, f"__{_method}__", partialmethod(_operator, _name))
    if _method in ARITHMETIC_OPERATORS:
        setattr(Symbol, f"__r{_method}__", partialmethod(_reflected_operator, _name))


def _reduce(name: str, array: Symbol, axis: Any = None, *, keepdims: bool = False) -> Symbol:
    axes = _axes(axis, array.ndim)
    result = array.like(operations.reduce(name, array.view, axes))
    return result if keepdims else result.squeeze(tuple(axes))


def _accumulate(
    name: str,
    skips_nan: bool,
    array: Symbol,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Symbol:
    dtype = np.zeros(0, array.dtype).sum().dtype if dtype is None else np.dtype(dtype)
    if dtype != array.dtype and dtype.kind != "f" and not np.can_cast(array.dtype, dtype):
        raise UnsupportedError("NumPy and CuPy narrow the terms at different times")
    view = operations.without_nan(array.view, int(name == "multiply")) if skips_nan else array.view
    return _reduce(name, array.like(operations.cast(view, dtype)), axis, keepdims=keepdims)


def _test(name: str, array: Symbol, axis: Any = None, *, keepdims: bool = False) -> Symbol:
    truths = array.like(operations.cast(array.view, operations.BOOL))
    return _reduce(name, truths, axis, keepdims=keepdims)


def _concatenate(arrays: Sequence[Symbol], axis: int = 0) -> Symbol:
    if any(type(each) is not Symbol for each in arrays):
        raise UnsupportedError("a piece is not on the device")
    first, axis = arrays[0], range(arrays[0].ndim)[axis]
    if len({(each.ndim, each.shape[:axis], each.shape[axis + 1 :]) for each in arrays}) != 1:
        raise UnsupportedError("the pieces do not fit together")
    if len(arrays) == 1:
        return first.copy()
    dtype = np.result_type(*{each.dtype for each in arrays})
    length = sum(each.shape[axis] for each in arrays)
    shape = (*first.shape[:axis], length, *first.shape[axis + 1 :])
    pieces = tuple(operations.cast(each.view, dtype) for each in arrays)
    return first.like(expressions.whole(Concatenation(shape, dtype, axis, pieces)))


def _expand_dims(array: Symbol, axis: Any) -> Symbol:
    ndim = array.ndim + (len(axis) if type(axis) is tuple else 1)
    axes = _axes(axis if type(axis) is tuple else (axis,), ndim)
    return array[tuple(None if i in axes else slice(None) for i in range(ndim))]


def _stack(arrays: Sequence[Symbol], axis: int = 0) -> Symbol:
    return _concatenate([_expand_dims(each, axis) for each in arrays], axis)


def _broadcast_to(array: Symbol, shape: Sequence[int]) -> Symbol:
    lengths = tuple(map(operator.index, shape))
    if min(lengths, default=1) < 0:
        raise UnsupportedError("a length is negative")
    return array.like(array.view.broadcast(lengths))


def _full_like(array: Symbol, value: Any, dtype: Any = None, *, shape: Any = None) -> Symbol:
    number = array.like(operations.cast(_operand(value), array.dtype if dtype is None else dtype))
    return _broadcast_to(number, array.shape if shape is None else shape).copy()


def _where(condition: Symbol, if_true: Any, if_false: Any) -> Symbol:
    choices = _operand(if_true), _operand(if_false)
    return condition.like(operations.where(condition.library, condition.view, *choices))


def _clip(array: Symbol, low: Any, high: Any) -> Symbol:
    bounds = (None if each is None else _operand(each) for each in (low, high))
    return array.like(operations.clip(array.library, array.view, *bounds))


def _inner_product(left: Symbol, right: Symbol, axis: int) -> Symbol:
    """A product with a vector is bound by memory, as a reduction is. Others are left to cuBLAS."""
    products = call_ufunc("multiply", left, right)
    if products.dtype.kind != "f" or products.size > max(left.size, right.size):
        raise UnsupportedError("the factors are integers, or neither is a vector")
    return products.sum(axis)


def _tensordot(left: Symbol, right: Symbol, axes: Any) -> Symbol:
    (left_axis,), (right_axis,) = axes
    if right.ndim != 1:
        left, right, left_axis, right_axis = right, left, right_axis, left_axis
    axis = range(left.ndim)[left_axis]
    if right.shape != (left.shape[axis],) or right_axis not in (0, -1):
        raise UnsupportedError("neither factor is a vector that fits the other")
    return _inner_product(left, right[(..., *[None] * (left.ndim - axis - 1))], axis)


def _matmul(left: Symbol, right: Symbol) -> Symbol:
    """Dask makes a vector a matrix of one row or one column before it calls this."""
    if min(left.ndim, right.ndim) < 2 or left.shape[-1] != right.shape[-2]:
        raise UnsupportedError("the factors are not matrices that fit")
    return _inner_product(left[..., None], right[..., None, :, :], -2)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.sum: partial(_accumulate, "add", False),
    np.nansum: partial(_accumulate, "add", True),
    np.prod: partial(_accumulate, "multiply", False),
    np.nanprod: partial(_accumulate, "multiply", True),
    np.min: partial(_reduce, "minimum"),
    np.amin: partial(_reduce, "minimum"),
    np.max: partial(_reduce, "maximum"),
    np.amax: partial(_reduce, "maximum"),
    np.nanmin: partial(_reduce, "fmin"),
    np.nanmax: partial(_reduce, "fmax"),
    np.any: partial(_test, "maximum"),
    np.all: partial(_test, "minimum"),
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.transpose: Symbol.transpose,
    np.squeeze: Symbol.squeeze,
    np.expand_dims: _expand_dims,
    np.broadcast_to: _broadcast_to,
    np.full_like: _full_like,
    np.where: _where,
    np.clip: _clip,
    np.tensordot: _tensordot,
}
