"""The element-wise operations and reductions that kernels can do, and the dtypes of their results.

An operation is here only for the dtypes on which NumPy and CuPy agree. Its code may call the
functions of arithmetic.cuh.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cudacluster._kernels.symbolic import expressions
from cudacluster._kernels.symbolic.expressions import (
    FIXED,
    Cost,
    Reduction,
    Scalar,
    UnsupportedError,
    View,
)

NUMBER_TYPES = {
    np.dtype(code): name
    for code, name in {
        "?": "bool", "i1": "i8", "i2": "i16", "i4": "i32", "i8": "i64", "u1": "u8", "u2": "u16",
        "u4": "u32", "u8": "u64", "f4": "float", "f8": "double",
    }.items()
}  # fmt: skip
# Kernels only move the elements of the further dtypes.
TYPES = NUMBER_TYPES | {np.dtype("f2"): "u16", np.dtype("c8"): "u64", np.dtype("c16"): "u128"}

BOOL = np.dtype(bool)

# A short reduction of concatenated pieces is done element-wise, which needs no concatenation.
_MAX_UNROLLED = 16

_MATH_FUNCTIONS = {
    name: name.replace("arc", "a")
    for name in (
        "sqrt", "cbrt", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sin", "cos",
        "tan", "arcsin", "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh",
        "arctanh",
    )
}  # fmt: skip
_COMPARISONS = {
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">",
    "greater_equal": ">=",
}  # fmt: skip

# Each ufunc has its code by the kinds of the operands, after they have been promoted.
_COSTLY_UFUNCS = {
    **{name: {"f": function + "({0})"} for name, function in _MATH_FUNCTIONS.items()},
    "arctan2": {"f": "atan2({0}, {1})"},
    "hypot": {"f": "hypot({0}, {1})"},
    "power": {"f": "pow({0}, {1})", "iu": "integer_power({0}, {1})"},
    "floor_divide": {"iu": "floor_quotient({0}, {1})"},
    "remainder": {"iu": "floor_remainder({0}, {1})"},
}
_DIVISIONS = {"divide": {"f": "{0} / {1}"}, "reciprocal": {"f": "1 / {0}"}}
_COSTS = dict.fromkeys(_COSTLY_UFUNCS, Cost.MANY) | dict.fromkeys(_DIVISIONS, Cost.SOME)
UFUNCS = {
    **_COSTLY_UFUNCS,
    **_DIVISIONS,
    **{name: {"biuf": f"{{0}} {sign} {{1}}"} for name, sign in _COMPARISONS.items()},
    **{name: {"f": name + "({0})"} for name in ("floor", "ceil", "trunc", "rint", "fabs")},
    "add": {"biuf": "add({0}, {1})"},
    "subtract": {"iuf": "subtract({0}, {1})"},
    "multiply": {"biuf": "multiply({0}, {1})"},
    "square": {"iuf": "multiply({0}, {0})"},
    "negative": {"f": "-{0}", "iu": "0 - (u64){0}"},
    "positive": {"iuf": "{0}"},
    "conjugate": {"iuf": "{0}"},
    "absolute": {"f": "fabs({0})", "i": "{0} < 0 ? 0 - (u64){0} : (u64){0}", "bu": "{0}"},
    "sign": {"f": "{0} > 0 ? 1 : {0} < 0 ? -1 : {0} - {0}", "iu": "({0} > 0) - ({0} < 0)"},
    "copysign": {"f": "copysign({0}, {1})"},
    "maximum": {"biuf": "larger({0}, {1})"},
    "minimum": {"biuf": "smaller({0}, {1})"},
    "fmax": {"f": "fmax({0}, {1})", "biu": "larger({0}, {1})"},
    "fmin": {"f": "fmin({0}, {1})", "biu": "smaller({0}, {1})"},
    "isnan": {"biuf": "{0} != {0}"},
    "isinf": {"f": "isinf({0})", "biu": "false"},
    "isfinite": {"f": "isfinite({0})", "biu": "true"},
    "signbit": {"f": "signbit({0})"},
    "logical_and": {"biuf": "{0} && {1}"},
    "logical_or": {"biuf": "{0} || {1}"},
    "logical_xor": {"biuf": "!{0} != !{1}"},
    "logical_not": {"biuf": "!{0}"},
    "bitwise_and": {"biu": "{0} & {1}"},
    "bitwise_or": {"biu": "{0} | {1}"},
    "bitwise_xor": {"biu": "{0} ^ {1}"},
    "invert": {"b": "!{0}", "iu": "~{0}"},
}

# An operand is an array, or a number of Python or of NumPy.
Operand = View | bool | int | float | np.generic


def number_dtype(dtype: Any) -> Any:
    dtype = np.dtype(dtype)
    if dtype not in NUMBER_TYPES or dtype.metadata is not None:
        raise UnsupportedError(f"kernels do not compute with {dtype}")
    return dtype


def scalar(value: Any, dtype: Any) -> View:
    """A Python number that the dtype cannot hold raises an error."""
    with np.errstate(all="raise"):
        data = np.array(value, number_dtype(dtype)).tobytes()
    return expressions.whole(Scalar((), np.dtype(dtype), data))


def cast(operand: Operand, dtype: Any) -> View:
    if not isinstance(operand, View):
        return scalar(operand, dtype)
    if operand.node.dtype == dtype:
        return operand
    number_dtype(operand.node.dtype)
    return expressions.apply("{0}", number_dtype(dtype), [operand])


def _broadcast(views: Sequence[View]) -> list[View]:
    shape = np.broadcast_shapes(*{view.shape for view in views})
    return [view.broadcast(shape) for view in views]


def _type_of(operand: Operand) -> Any:
    """Python's int and float stand for themselves, since they adapt to the other operands."""
    if isinstance(operand, View):
        return operand.node.dtype
    return type(operand) if type(operand) in (int, float) else np.dtype(type(operand))


def _confirm(
    library: Any, name: str, operands: Sequence[Operand], gives: Any, **given: Any
) -> None:
    """Checks that the arrays' library gives that dtype too. On empty arrays it runs no kernel."""
    empty = [library.empty(0, v.node.dtype) if isinstance(v, View) else v for v in operands]
    if getattr(library, name)(*empty, **given).dtype != gives:
        raise UnsupportedError(f"{library.__name__}.{name} does not give NumPy's dtype")


def ufunc(library: Any, name: str, operands: Sequence[Operand], dtype: Any = None) -> View:
    function = getattr(np, name)
    *inputs, output = function.resolve_dtypes(
        (*map(_type_of, operands), None),
        signature=(*[None] * function.nin, None if dtype is None else np.dtype(dtype)),
    )
    codes = [code for kinds, code in UFUNCS[name].items() if inputs[0].kind in kinds]
    if not codes or len(set(inputs)) != 1:
        raise UnsupportedError(f"kernels have no {name} for {inputs}")
    _confirm(library, name, operands, output, dtype=dtype)
    views = _broadcast([cast(each, number_dtype(inputs[0])) for each in operands])
    return expressions.apply(codes[0], number_dtype(output), views, _COSTS.get(name, Cost.FEW))


def _common_dtype(operands: Sequence[Operand]) -> Any:
    kinds = (each.node.dtype if isinstance(each, View) else each for each in operands)
    return number_dtype(np.result_type(*kinds))


def choose(condition: View, if_true: Operand, if_false: Operand, dtype: Any) -> View:
    views = [cast(condition, BOOL), cast(if_true, dtype), cast(if_false, dtype)]
    return expressions.apply("{0} ? {1} : {2}", dtype, _broadcast(views))


def where(library: Any, condition: View, if_true: Operand, if_false: Operand) -> View:
    dtype = _common_dtype([if_true, if_false])
    _confirm(library, "where", [condition, if_true, if_false], dtype)
    return choose(condition, if_true, if_false, dtype)


def clip(library: Any, array: View, low: Any, high: Any) -> View:
    """A bound is a number or None, since NumPy and CuPy differ on one that is NaN."""
    bounds = [each for each in (low, high) if each is not None]
    if not bounds or View in map(type, bounds) or not bounds[0] <= bounds[-1]:
        raise UnsupportedError("the bounds are not numbers in order")
    dtype = _common_dtype([array, *bounds])
    _confirm(library, "clip", [array, low, high], dtype)
    view = cast(array, dtype)
    for code, bound in (("{0} < {1} ? {1} : {0}", low), ("{0} > {1} ? {1} : {0}", high)):
        if bound is not None:
            view = expressions.apply(code, dtype, _broadcast([view, scalar(bound, dtype)]))
    return view


def without_nan(view: View, replacement: int) -> View:
    dtype = view.node.dtype
    if dtype.kind != "f":
        return view
    views = _broadcast([view, scalar(replacement, dtype)])
    return expressions.apply("{0} != {0} ? {1} : {0}", dtype, views)


def _identity(name: str, dtype: Any) -> Any:
    if name in ("add", "multiply"):
        return int(name == "multiply")
    is_minimum = name in ("minimum", "fmin")
    if dtype.kind == "f":
        return math.nan if name in ("fmin", "fmax") else math.inf if is_minimum else -math.inf
    if dtype.kind == "b":
        return is_minimum
    return np.iinfo(dtype).max if is_minimum else np.iinfo(dtype).min


def _unroll(code: str, view: View, shape: expressions.Shape, axes: Sequence[int]) -> View:
    index, terms = list(expressions.whole_index(shape)), []
    for position in itertools.product(*(range(view.shape[axis]) for axis in axes)):
        for axis, start in zip(axes, position):
            index[axis] = (FIXED, start, 0)
        terms.append(view.select(shape, tuple(index)))
    result = terms[0]
    for term in terms[1:]:
        result = expressions.apply(code, view.node.dtype, [result, term])
    return expressions.copy(result) if len(terms) == 1 else result


def reduce(name: str, view: View, axes: Sequence[int]) -> View:
    """Reduces by the ufunc of that name, in the view's dtype. The axes stay, with the length 1."""
    dtype = number_dtype(view.node.dtype)
    (code,) = (code for kinds, code in UFUNCS[name].items() if dtype.kind in kinds)
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(view.shape))
    n_terms = math.prod(view.shape[axis] for axis in axes)
    if n_terms == 1 or (n_terms <= _MAX_UNROLLED and view.reads_concatenation()):
        return _unroll(code, view, shape, axes)
    identity = np.array(_identity(name, dtype), dtype).tobytes()
    return expressions.whole(Reduction(shape, dtype, code, identity, view))
