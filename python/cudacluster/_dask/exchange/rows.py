"""The functions that a shuffle's tasks run.

A *table* is a frame, or the *columns* of a plain pandas frame: a tuple of its pickled labels, its
index's array or None, and an array for each column. Those cost far less than a frame to cut and join.

A *piece* has memory of its own, so it moves, spills and is freed alone. It is None if it has no rows,
and else a table. Small columns are packed into bytes, which a worker need not search for shared parts.
"""

import importlib
import pickle
import sys
from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cudacluster._serialization.arrays import is_plain

# pandas handles the columns of a wider frame together, which is then the faster way.
_MOST_COLUMNS = 48
# Past this many bytes, copying them takes longer than the worker's search.
_LARGEST_PACKED = 2 * 2**20


class Routing(NamedTuple):
    column: Hashable  # It has the number of each row's output.
    n_outputs: int
    wanted: Sequence[int]  # Only these outputs are made. They are in order, without repeats.
    ignores_index: bool = False
    drops_column: bool = False


def compact(outputs: Iterable[int]) -> Sequence[int]:
    """Returns the outputs as `Routing.wanted`, which is sent with every task."""
    if type(outputs) is range and outputs.step == 1:
        return outputs
    ordered = tuple(sorted(set(map(int, outputs))))
    is_range = ordered and ordered[-1] - ordered[0] == len(ordered) - 1
    return range(ordered[0], ordered[-1] + 1) if is_range else ordered


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _dispatch() -> Any:
    return importlib.import_module("dask.dataframe.dispatch")


def _array_of(labelled: Any) -> Any:
    return labelled.to_numpy() if isinstance(labelled.dtype, np.dtype) else labelled.array


def _as_columns(frame: Any, routing: Routing) -> Any:
    """Returns the frame itself if it is more than its labels and arrays."""
    pandas: Any = sys.modules.get("pandas")
    if (
        type(frame) is not getattr(pandas, "DataFrame", None)
        or frame.shape[1] > _MOST_COLUMNS
        or frame.columns.nlevels > 1
        or frame.attrs
        or not frame.flags.allows_duplicate_labels
        or (isinstance(frame.index, pandas.MultiIndex) and not routing.ignores_index)
    ):
        return frame
    try:
        labels = pickle.dumps((frame.columns, None if routing.ignores_index else frame.index.name))
    except (pickle.PicklingError, AttributeError, TypeError):
        return frame
    index = None if routing.ignores_index else _array_of(frame.index)
    return (labels, index, *(_array_of(column) for _, column in frame.items()))


def _as_frame(table: Any) -> Any:
    if type(table) is not tuple:
        return table
    pandas = _pandas()
    labels, index, *arrays = table
    # Given a bare array of objects, pandas would infer another dtype.
    cells = {
        place: pandas.Series(array, dtype=object, copy=False) if array.dtype == object else array
        for place, array in enumerate(arrays)
    }
    frame = pandas.DataFrame(cells, copy=False)
    frame.columns, name = pickle.loads(labels)
    if index is not None:
        frame.index = pandas.Index(index, index.dtype, copy=False, name=name, tupleize_cols=False)
    return frame


@lru_cache(64)
def _place_of(labels: bytes, column: Hashable) -> int:
    return 2 + list(pickle.loads(labels)[0]).index(column)


def _count_rows(table: Any) -> int:
    return len(table[2] if type(table) is tuple else table)


def _are_alike(tables: list[Any]) -> bool:
    """Whether all are columns, with the same labels and dtypes."""
    if any(type(table) is not tuple or table[0] != tables[0][0] for table in tables):
        return False
    return all(
        arrays[0] is None or all(array.dtype == arrays[0].dtype for array in arrays)
        for arrays in list(zip(*tables))[1:]
    )


def _concatenate_arrays(arrays: tuple[Any, ...]) -> Any:
    if arrays[0] is None:
        return None
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays)
    return type(arrays[0])._concat_same_type(arrays)


def _pack(table: Any) -> Any:
    """Returns a pickle and, behind it, the bytes of NumPy's arrays from the last to the first.

    Objects are left to the worker, which pickles more kinds of them than `pickle` does.
    """
    if type(table) is not tuple:
        return table
    items, buffers, size = [table[0]], [], 0
    for array in table[1:]:
        size += 0 if array is None else array.nbytes
        is_numpy = type(array) is np.ndarray
        if size > _LARGEST_PACKED or (is_numpy and not is_plain(array.dtype)):
            return table
        items.append((array.dtype.str, len(array)) if is_numpy else array)
        if is_numpy:
            buffers.append(array.view(np.uint8))
    try:
        return b"".join([pickle.dumps(items, 5), *reversed(buffers)])
    except (pickle.PicklingError, AttributeError, TypeError):
        return table


def _unpack(piece: Any) -> Any:
    """NumPy's arrays are read-only views of the piece."""
    if type(piece) is not bytes:
        return piece
    items, offset = pickle.loads(piece), len(piece)
    for place, item in enumerate(items):
        if type(item) is tuple:
            dtype, length = np.dtype(item[0]), item[1]
            offset -= length * dtype.itemsize
            items[place] = np.frombuffer(piece, dtype, length, offset)
    return tuple(items)


def _concatenate(pieces: tuple[Any, ...]) -> Any:
    """As in Dask, a table with no rows has no say in the dtypes, unless there is no other."""
    tables = [_unpack(piece) for piece in pieces if piece is not None]
    tables = [table for table in tables if _count_rows(table) != 0] or tables[:1]
    if not tables:
        return None
    if _are_alike(tables):
        return (tables[0][0], *map(_concatenate_arrays, list(zip(*tables))[1:]))
    frames = [_as_frame(table) for table in tables]
    return _dispatch().concat(frames, uniform=True) if len(frames) > 1 else frames[0]


def _cut(array: Any, order: Any, ranges: list[tuple[int, int]]) -> list[Any]:
    """Returns, for each range of `order`, a copy of those rows of an array or a pandas frame."""
    if array is None:
        return [None] * len(ranges)
    if isinstance(array, np.ndarray):
        return [array.take(order[start:end]) for start, end in ranges]
    # Arrow would join an array's chunks anew for each take, and a slice keeps the whole alive.
    ordered = array.take(order)
    return [ordered.take(np.arange(start, end)) for start, end in ranges]


def _split_on_host(table: Any, column: Hashable, piece_of: Any, count: int) -> dict[int, Any]:
    is_frame = type(table) is not tuple
    outputs = table[column if is_frame else _place_of(table[0], column)]
    numbers = piece_of.take(np.asarray(outputs, np.intp), mode="wrap")
    # Dask uses this counting sort too. It takes a quarter of the time of NumPy's stable sort.
    order, counts = _pandas()._libs.algos.groupsort_indexer(numbers, count + 1)
    bounds = counts[:-1].cumsum().tolist()
    ranges = {number: each for number, each in enumerate(pairwise(bounds)) if each[0] != each[1]}
    if not is_frame:
        cuts = (_cut(array, order, list(ranges.values())) for array in table[1:])
        return {number: (table[0], *arrays) for number, *arrays in zip(ranges, *cuts)}
    frames = _cut(table, order, list(ranges.values()))
    return dict(zip(ranges, map(_without_unused_levels, frames)))


def _without_unused_levels(frame: Any) -> Any:
    if isinstance(frame.index, _pandas().MultiIndex):
        frame.index = frame.index.remove_unused_levels()
    return frame


def _split_by_dispatch(frame: Any, column: Hashable, piece_of: Any, count: int) -> dict[int, Any]:
    outputs = frame[column].values.astype("int64") % len(piece_of)
    numbers = np.asarray(piece_of, like=outputs)[outputs]
    parts = _dispatch().group_split_dispatch(frame, numbers, count + 1)
    return {number: parts[number].copy() for number in range(count) if len(parts[number]) != 0}


def _piece_of_each_output(routing: Routing, first: int, width: int, count: int) -> Any:
    """Rows that go to no piece get the number `count`."""
    numbers = np.full(routing.n_outputs, count, np.intp)
    outputs = routing.wanted[first : first + width * count]
    places = slice(outputs.start, outputs.stop) if type(outputs) is range else list(outputs)
    numbers[places] = np.arange(len(outputs)) // width
    return numbers


def _without_rows(table: Any) -> Any:
    nothing = np.arange(0)
    if type(table) is tuple:
        return (table[0], *(None if array is None else array.take(nothing) for array in table[1:]))
    return _without_unused_levels(table.take(nothing))


def split(
    routing: Routing, first: int, width: int, count: int, is_first: bool, *sources: Any
) -> tuple[Any, ...]:
    """Returns `count` pieces, each with the rows of `width` wanted outputs, from the `first` on.

    No piece of the first task of a stage is None, so that an empty output gets the true dtypes.
    """
    table = _as_columns(_concatenate(sources), routing)
    if table is None:
        return (None,) * count
    is_on_host = type(table) is tuple or isinstance(table, _pandas().DataFrame)
    cut = _split_on_host if is_on_host else _split_by_dispatch
    piece_of = _piece_of_each_output(routing, first, width, count)
    pieces = cut(table, routing.column, piece_of, count) if _count_rows(table) != 0 else {}
    return tuple(
        _pack(_without_rows(table) if is_first and number not in pieces else pieces.get(number))
        for number in range(count)
    )


def join(routing: Routing, *pieces: Any) -> Any:
    """Returns an output partition."""
    frame = _as_frame(_concatenate(pieces))
    if routing.ignores_index:
        frame = frame.reset_index(drop=True)
    return frame.drop(columns=routing.column) if routing.drops_column else frame
