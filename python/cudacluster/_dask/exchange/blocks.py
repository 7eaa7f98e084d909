"""The function that a rechunk's tasks run."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from dask.array.chunk import getitem
from dask.array.core import concatenate3

Cuts = tuple[tuple[int, ...], ...]  # For each axis, this has the places at which a piece ends.
Overlap = tuple[int, slice, slice]  # This is a part, and some cells' places in it and in a piece.


def nest(grid: tuple[int, ...], items: list[Any], as_list: Callable[[list[Any]], Any]) -> Any:
    """Returns the items, which are in row-major order, as nested lists of that shape."""
    for length in reversed(grid):
        items = [as_list(items[start : start + length]) for start in range(0, len(items), length)]
    return items[0]


def _lengths_of(grid: tuple[int, ...], parts: tuple[Any, ...]) -> list[list[int]] | None:
    """Returns the parts' lengths along each axis, if they are NumPy arrays that fit together."""
    first = parts[0]
    if any(
        type(part) is not np.ndarray or part.dtype != first.dtype or part.ndim != len(grid)
        for part in parts
    ):
        return None
    lengths = [
        [parts[index * math.prod(grid[axis + 1 :])].shape[axis] for index in range(count)]
        for axis, count in enumerate(grid)
    ]
    shapes = itertools.product(*lengths)
    return lengths if all(part.shape == shape for part, shape in zip(parts, shapes)) else None


def _overlaps(lengths: list[int], cuts: tuple[int, ...]) -> list[tuple[int, list[Overlap]]]:
    """Returns the length of each piece along one axis, and the parts that it has cells of."""
    bounds = [0, *itertools.accumulate(lengths)]
    ends = [0, *(min(cut, bounds[-1]) for cut in cuts), bounds[-1]]
    pieces = []
    for start, end in itertools.pairwise(ends):
        found = [
            (index, slice(first - low, last - low), slice(first - start, last - start))
            for index, (low, high) in enumerate(itertools.pairwise(bounds))
            if (first := max(low, start)) < (last := min(high, end))
        ]
        pieces.append((end - start, found))
    return pieces


def _copy_directly(lengths: list[list[int]], cuts: Cuts, parts: tuple[Any, ...]) -> tuple[Any, ...]:
    part_at = dict(zip(itertools.product(*(range(len(axis)) for axis in lengths)), parts))
    pieces = []
    for layout in itertools.product(*map(_overlaps, lengths, cuts)):
        shape, overlaps = zip(*layout)
        piece = np.empty(shape, parts[0].dtype)
        for overlap in itertools.product(*overlaps):
            index, source, target = zip(*overlap)
            piece[target] = part_at[index][source]
        pieces.append(piece)
    return tuple(pieces)


def _join(grid: tuple[int, ...], parts: tuple[Any, ...]) -> Any:
    """Dask would copy each CuPy array once for every axis, even those with a single part."""
    if len(parts) == 1:
        return parts[0]
    if any(type(part).__module__ != "cupy" for part in parts):
        return concatenate3(nest(grid, list(parts), list))  # type: ignore[no-untyped-call]
    rows = list(parts)
    for axis, count in reversed(list(enumerate(grid))):
        if count > 1:
            rows = [np.concatenate(rows[i : i + count], axis) for i in range(0, len(rows), count)]
    return rows[0]


def regroup(grid: tuple[int, ...], cuts: Cuts, *parts: Any) -> tuple[Any, ...]:
    """Joins a grid of parts into a block, and returns its pieces. Both are in row-major order.

    NumPy's cells are copied once, by a call for each pair of a part and a piece. On a GPU such calls
    cost more than a second copy.
    """
    if (lengths := _lengths_of(grid, parts)) is not None:
        return _copy_directly(lengths, cuts, parts)
    block = _join(grid, parts)
    slices = ([slice(*ends) for ends in itertools.pairwise((None, *axis, None))] for axis in cuts)
    return tuple(getitem(block, index) for index in itertools.product(*slices))  # type: ignore[no-untyped-call]
