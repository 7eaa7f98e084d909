"""Quick ways with the frames and series of pandas, whose own pickling methods are slow."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from cudacluster._worker.frozen import SMALLEST_SNAPSHOT


def columns_of(value: Any) -> list[Any] | None:
    """Returns the arrays that hold the cells, or None unless it is a frame or a series with no more."""
    pandas: Any = sys.modules.get("pandas")
    if type(value) not in (getattr(pandas, "DataFrame", None), getattr(pandas, "Series", None)):
        return None
    blocks = getattr(getattr(value, "_mgr", None), "blocks", None)
    return None if blocks is None or value.attrs else [block.values for block in blocks]


def size_of_index(index: Any) -> int:
    """A few of the objects in an index stand for the rest."""
    if type(index).__name__ == "RangeIndex":
        return 128
    if type(index).__name__ == "MultiIndex":
        return sum(codes.nbytes for codes in index.codes) + sum(map(size_of_index, index.levels))
    if index.dtype != object or len(index) == 0:
        return int(index.nbytes)
    sample = index.values[:: len(index) // 8 + 1]
    return int(index.nbytes + sum(map(sys.getsizeof, sample)) * len(index) / len(sample))


def _has_only_values(array: Any) -> bool:
    """Whether a copy of the array shares nothing with it that could be changed."""
    if type(array).__module__ == "numpy":
        return not array.dtype.hasobject
    return (
        type(array).__module__.startswith("pandas.")
        and type(array.dtype).__name__ != "NumpyEADtype"
    )


def _copy(value: Any) -> Any:
    copy = value.copy(deep=True)
    for name, axis in zip(("index", "columns"), value.axes):
        if type(axis).__name__ != "RangeIndex":
            setattr(copy, name, axis.copy(deep=True))
    return copy


def copier_of(value: Any) -> Callable[[], Any] | None:
    """Returns a function that copies a small frame or series as it is now, or None."""
    columns = columns_of(value)
    if columns is None or not all(map(_has_only_values, columns)):
        return None
    size = sum(array.nbytes for array in columns) + size_of_index(value.index)
    return partial(_copy, _copy(value)) if size < SMALLEST_SNAPSHOT else None
