"""Makes the nodes of a rechunk from its levels."""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Hashable, Iterator
from typing import Any

from dask._task_spec import Alias, List, Task, TaskRef
from dask.array.core import Array, concatenate3
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize

from cudacluster._dask.exchange import blocks
from cudacluster._dask.exchange.levels import Bounds, Level
from cudacluster._dask.exchange.outputs import Split, output_of

Index = tuple[int, ...]
Place = tuple[
    int, int
]  # Along one axis, this is a block, and one of the pieces that it is cut into.


def _indices(level: Level) -> Iterator[Index]:
    return itertools.product(*(range(len(bounds) - 1) for bounds in level))


def _cuts(bounds: Bounds, following: Bounds) -> list[tuple[int, ...]]:
    """Returns the places within each block at which a block of the following level ends."""
    return [
        tuple(
            cut - start
            for cut in following[bisect_right(following, start) : bisect_left(following, end)]
        )
        for start, end in itertools.pairwise(bounds)
    ]


def _places(bounds: Bounds, following: Bounds) -> list[list[Place]]:
    """Returns the pieces that each block of the following level is made of."""
    found: list[list[Place]] = [[] for _ in following[1:]]
    for block, (start, end) in enumerate(itertools.pairwise(bounds)):
        readers = range(bisect_right(following, start) - 1, bisect_left(following, end))
        for piece, reader in enumerate(readers):
            found[reader].append((block, piece))
    return found


class _Handover:
    """How the blocks of one level are cut for those of the next."""

    def __init__(self, name: str, level: Level, following: Level) -> None:
        self._cuts = list(map(_cuts, level, following))
        self._places = list(map(_places, level, following))
        self._blocks = {
            index: (TaskRef((name, *index)), [len(cuts) + 1 for cuts in self.cuts_of(index)])
            for index in _indices(level)
        }

    def cuts_of(self, index: Index) -> blocks.Cuts:
        return tuple(cuts[i] for cuts, i in zip(self._cuts, index))

    def _piece(self, places: tuple[Place, ...]) -> Any:
        index, pieces = zip(*places)
        block, counts = self._blocks[index]
        number = 0
        for piece, count in zip(pieces, counts):
            number = number * count + piece
        total = math.prod(counts)
        return output_of(block, number, total) if total > 1 else block

    def parts_of(self, index: Index) -> tuple[Index, list[Any]]:
        """Returns the shape of the grid of pieces that a following block is made of, and those."""
        places = [axis[i] for axis, i in zip(self._places, index)]
        return tuple(map(len, places)), list(map(self._piece, itertools.product(*places)))


def _whole(key: Hashable, grid: Index, parts: list[Any]) -> Any:
    """Returns the node of a block that is not cut."""
    if len(parts) > 1:
        return Task(key, concatenate3, blocks.nest(grid, parts, lambda items: List(*items)))
    if isinstance(parts[0], TaskRef):
        return Alias(key, parts[0])  # type: ignore[arg-type]
    return output_of(*parts[0].args, key=key)


def nodes_of(old_name: str, new_name: str, plan: list[Level]) -> dict[Hashable, Any]:
    """Takes a result of `levels.plan`."""
    old, *levels, new = plan
    # The old chunks exist, and none is cut for the first level. The new ones are cut no further.
    levels = [level for level, _ in itertools.groupby([*levels, new])]
    token = tokenize(new_name, plan)
    names = [f"rechunk-split-{token}-{number}" for number in range(len(levels) - 1)] + [new_name]
    nodes: dict[Hashable, Any] = {}
    before = _Handover(old_name, old, levels[0])
    for name, level, following in zip(names, levels, [*levels[1:], new]):
        after = _Handover(name, level, following)
        for index in _indices(level):
            key, cuts = (name, *index), after.cuts_of(index)
            grid, parts = before.parts_of(index)
            if any(cuts):
                nodes[key] = Split(key, blocks.regroup, grid, cuts, *parts)
            else:
                nodes[key] = _whole(key, grid, parts)
        before = after
    return nodes


def rechunk(array: Any, chunks: tuple[tuple[float, ...], ...], plan: list[Level]) -> Any:
    name = f"rechunk-merge-{tokenize(array, chunks, 'in levels')}"
    nodes: Any = nodes_of(array.name, name, plan)
    graph = HighLevelGraph.from_collections(name, nodes, dependencies=[array])
    return Array(graph, name, chunks, meta=array)  # type: ignore[no-untyped-call]
