"""Quick ways with the frames and series of pandas, whose own pickling methods are slow."""

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

from cudacluster._worker.live.frozen import SMALLEST_SNAPSHOT

# The arrays that own_arrow_array() has made are here by their ids. They never change.
_own_arrow_arrays: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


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


def is_arrow_column(kind: type) -> bool:
    """Whether the class is one of pandas's wrappers of an Arrow array, such as a column of texts."""
    return issubclass(kind, getattr(sys.modules.get("pandas.arrays"), "ArrowExtensionArray", ()))


def beside_arrow_array(column: Any) -> list[Any]:
    return [part for name, part in vars(column).items() if name != "_pa_array"]


def own_arrow_array(column: Any) -> bool:
    """Gives the column an array over memory that nothing else has. Returns whether it could."""
    array, pyarrow = column._pa_array, sys.modules["pyarrow"]
    if id(array) in _own_arrow_arrays:
        return True
    # Joining would share the dictionaries and views of other types, and not copy them.
    texts = pyarrow.string(), pyarrow.large_string(), pyarrow.binary(), pyarrow.large_binary()
    if array.type not in texts and not pyarrow.types.is_primitive(array.type):
        return False
    chunks = [pyarrow.concat_arrays([chunk]) for chunk in array.chunks]
    column._pa_array = array = pyarrow.chunked_array(chunks, array.type)
    _own_arrow_arrays[id(array)] = array
    return True


def _has_only_values(array: Any) -> bool:
    """Whether a copy of the array shares nothing with it that could be changed."""
    if type(array).__module__ == "numpy":
        return not array.dtype.hasobject
    if is_arrow_column(type(array)):
        return own_arrow_array(array)
    return (
        type(array).__module__.startswith("pandas.")
        and type(array.dtype).__name__ != "NumpyEADtype"
    )


def _copy(value: Any) -> Any:
    copy = value.copy(deep=True)
    for name, axis in zip(("index", "columns"), value.axes):
        if type(axis).__name__ == "RangeIndex":  # Its own copy would share a cache with it.
            setattr(copy, name, type(axis)(axis.start, axis.stop, axis.step, name=axis.name))
        else:
            setattr(copy, name, axis.copy(deep=True))
    return copy


def copier_of(value: Any) -> Callable[[], Any] | None:
    """Returns a function that copies a small frame or series as it is now, or None."""
    columns = columns_of(value)
    if columns is None:
        return None
    size = sum(array.nbytes for array in columns) + size_of_index(value.index)
    is_quick = size < SMALLEST_SNAPSHOT and all(map(_has_only_values, columns))
    return partial(_copy, _copy(value)) if is_quick else None
