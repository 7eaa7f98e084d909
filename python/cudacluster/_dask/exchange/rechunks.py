"""Makes the nodes of a rechunk from its levels."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain, groupby, pairwise, product
from typing import Any, NamedTuple

from dask._task_spec import Alias, List, Task, TaskRef
from dask.array.core import Array, concatenate3
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize

from cudacluster._dask.exchange import blocks
from cudacluster._dask.exchange.levels import Bounds, Level
from cudacluster._dask.exchange.outputs import Split, output_of

Index = tuple[int, ...]


class _Piece(NamedTuple):
    block: TaskRef
    number: int
    n_pieces: int  # The block is cut into so many.


def _indices(level: Level) -> Iterator[Index]:
    return product(*(range(len(bounds) - 1) for bounds in level))


def _readers(bounds: Bounds, following: Bounds) -> list[range]:
    """Returns for each block along an axis the blocks of the following level that it overlaps."""
    return [
        range(bisect_right(following, start) - 1, bisect_left(following, end))
        for start, end in pairwise(bounds)
    ]


def _cuts(level: Level, following: Level) -> Iterator[blocks.Cuts]:
    """Yields for each block the places within it at which blocks of the following level start."""
    axes = [
        [
            tuple(after[reader] - start for reader in readers[1:])
            for start, readers in zip(bounds, _readers(bounds, after))
        ]
        for bounds, after in zip(level, following)
    ]
    return product(*axes)


def _sources(name: str, level: Level, following: Level) -> Iterator[tuple[Index, list[_Piece]]]:
    """Yields for each block of the following level the shape of its grid of pieces, and those."""
    axes = list(map(_readers, level, following))
    pieces: defaultdict[Index, list[_Piece]] = defaultdict(list)
    for index, readers in zip(_indices(level), product(*axes)):
        block, count = TaskRef((name, *index)), math.prod(map(len, readers))
        for number, reader in enumerate(product(*readers)):
            pieces[reader].append(_Piece(block, number, count))
    grids = product(*(Counter(chain.from_iterable(axis)).values() for axis in axes))
    return zip(grids, map(pieces.__getitem__, _indices(following)))


def _node(key: Hashable, grid: Index, pieces: list[_Piece], cuts: blocks.Cuts) -> Any:
    if len(pieces) == 1 and not any(cuts):
        [piece] = pieces
        return output_of(*piece, key) if piece.n_pieces > 1 else Alias(key, piece.block)  # type: ignore[arg-type]
    parts = [output_of(*piece) if piece.n_pieces > 1 else piece.block for piece in pieces]
    if any(cuts):
        return Split(key, blocks.regroup, grid, cuts, *parts)
    return Task(key, concatenate3, blocks.nest(grid, parts, lambda items: List(*items)))


def rechunk(array: Any, chunks: tuple[tuple[float, ...], ...], plan: list[Level]) -> Any:
    """Takes a result of `levels.plan`."""
    # The old chunks exist, and the first level cuts none of them.
    old, *levels = plan
    levels = [level for level, _ in groupby(levels)]
    token = tokenize(array.name, repr(plan))
    names = [f"rechunk-split-{token}-{number}" for number in range(len(levels) - 1)]
    names.append(f"rechunk-merge-{token}")
    nodes: dict[Any, Any] = {}
    sources = _sources(array.name, old, levels[0])
    for name, level, following in zip(names, levels, [*levels[1:], levels[-1]]):
        for index, (grid, pieces), cuts in zip(_indices(level), sources, _cuts(level, following)):
            key = (name, *index)
            nodes[key] = _node(key, grid, pieces, cuts)
        if following is not level:
            sources = _sources(name, level, following)
    graph = HighLevelGraph.from_collections(names[-1], nodes, dependencies=[array])
    return Array(graph, names[-1], chunks, meta=array)  # type: ignore[no-untyped-call]
