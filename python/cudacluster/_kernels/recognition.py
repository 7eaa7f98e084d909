"""Knows the functions that may run on symbols, which only compute results from their arguments.

A function is known by its identity, so one that has been replaced or wrapped is not. No library is
imported here, since unpickling a function has imported its library already.
"""

import functools
import sys
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from cudacluster._serialization import cupy_ufuncs


class Work(IntEnum):
    """How many calls of the library a function makes, which fusing it would save."""

    NONE = 0
    ONE_CALL = 1
    MORE = 2


_ARRAY_FUNCTIONS = {
    Work.NONE: "transpose squeeze expand_dims broadcast_to",
    Work.ONE_CALL: "where clip",
    Work.MORE: "sum nansum prod nanprod min amin max amax nanmin nanmax any all concatenate stack",
}
_FUNCTIONS = {
    "builtins": {Work.ONE_CALL: "abs"},
    "operator": {
        Work.NONE: "getitem",
        Work.ONE_CALL: "add sub mul truediv floordiv mod pow and_ or_ xor neg pos abs invert "
        "eq ne lt le gt ge",
    },
    "numpy": _ARRAY_FUNCTIONS,
    "cupy": _ARRAY_FUNCTIONS,
    "cudacluster._serialization.programs": {Work.NONE: "make_list make_tuple"},
    "cudacluster._dask.exchange.blocks": {Work.MORE: "regroup"},
    "dask.array.chunk": {Work.ONE_CALL: "getitem astype trim"},
    "dask.array.core": {
        Work.NONE: "getter getter_inline getter_nofancy",
        Work.ONE_CALL: "_enforce_dtype finalize",
        Work.MORE: "_concatenate2 concatenate3 concatenate_axes concatenate_shaped "
        "_pass_extra_kwargs",
    },
    "dask.array.overlap": {Work.ONE_CALL: "_trim"},
    "dask.array.reductions": {
        Work.ONE_CALL: "_sqrt numel",
        Work.MORE: "chunk_min chunk_max _nanmin_skip _nanmax_skip nannumel mean_chunk mean_combine "
        "mean_agg moment_chunk moment_combine moment_agg",
    },
    "dask.array.routines": {Work.ONE_CALL: "_chunk_sum _matmul", Work.MORE: "_tensordot"},
}
_LIBRARIES = ("numpy", "cupy")


def _index_by_name() -> dict[str, list[tuple[str, Work]]]:
    index: dict[str, list[tuple[str, Work]]] = {}
    for module, groups in _FUNCTIONS.items():
        for work, names in groups.items():
            for name in names.split():
                index.setdefault(name, []).append((module, work))
    return index


_BY_NAME = _index_by_name()


def _member(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def _is_original(function: Any, module: str) -> bool:
    """A function that somebody has put in the place of the original is from another package."""
    namespace = getattr(function, "__globals__", None)
    package = module.partition(".")[0]
    return namespace is None or str(namespace.get("__name__")).partition(".")[0] == package


def _name_of(function: Any) -> str:
    is_ufunc_of_cupy = type(function) is cupy_ufuncs.loaded_type()
    return cupy_ufuncs.name_of(function) if is_ufunc_of_cupy else getattr(function, "__name__", "")


def _home_of(function: Any) -> tuple[str, Work] | None:
    """Returns the module that has the function under its own name."""
    kind = type(function)
    if kind.__module__.partition(".")[0] not in ("builtins", *_LIBRARIES):
        return None
    name = _name_of(function)
    as_ufunc = [(each, Work.ONE_CALL) for each in _LIBRARIES if kind is _member(each, "ufunc")]
    for module, work in as_ufunc or _BY_NAME.get(name, []):
        if _member(module, name) is function and _is_original(function, module):
            return module, work
    return None


def _is_composition(function: Any) -> bool:
    kind = type(function)
    return any(kind is _member(f"{each}.functoolz", "Compose") for each in ("toolz", "cytoolz"))


def _is_type_of_number(value: Any) -> bool:
    if value is bool or value is int or value is float:
        return True
    is_of_numpy = isinstance(value, type) and _member("numpy", value.__name__) is value
    return is_of_numpy and issubclass(value, _member("numpy", "generic"))


def is_dtype(value: Any) -> bool:
    return isinstance(value, _member("numpy", "dtype") or ())


def _is_numpy_number(value: Any) -> bool:
    return _is_type_of_number(type(value)) and value.dtype.kind in "biuf"


def is_plain(value: Any) -> bool:
    """Whether the value is data that a known function may be given, or is such a function."""
    kind = type(value)
    if kind in (bool, int, float, str) or value is None or value is Ellipsis:
        return True
    if kind is tuple or kind is list:
        return all(map(is_plain, value))
    if kind is dict:
        return is_plain(list(value.items()))
    if kind is slice:
        return is_plain((value.start, value.stop, value.step))
    if callable(value):
        return _is_type_of_number(value) or work_of(value) is not None
    return is_dtype(value) or _is_numpy_number(value)


def work_of(function: Any) -> Work | None:
    """Returns None for a function that is not known."""
    if type(function) is functools.partial:
        is_known = is_plain(function.args) and is_plain(function.keywords)
        return work_of(function.func) if is_known else None
    if _is_composition(function):
        is_known = all(work_of(each) is not None for each in (function.first, *function.funcs))
        return Work.MORE if is_known else None
    home = _home_of(function)
    return None if home is None else home[1]


def is_of_cupy(function: Any) -> bool:
    if type(function) is functools.partial:
        return is_of_cupy(function.func)
    home = _home_of(function)
    return home is not None and home[0] == "cupy"


def for_symbols(function: Callable[..., Any]) -> Callable[..., Any]:
    """CuPy's functions take only its own arrays, so NumPy's of the same names stand in for them."""
    if type(function) is functools.partial:
        return functools.partial(for_symbols(function.func), *function.args, **function.keywords)
    return _member("numpy", _name_of(function)) if is_of_cupy(function) else function
