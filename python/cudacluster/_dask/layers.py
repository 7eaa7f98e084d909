"""Takes the graph of Dask's arrays or delayed calls from their layers, as they were built.

Dask's optimizer writes out every block, culls them and fuses them, which takes longer than a GPU
takes to compute them. The extension module reads only the blocks that are needed, from their layer's
one task, and fuses them itself. Any graph for which that could differ is left to Dask.
"""

import math
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple

from dask import config
from dask._task_spec import DataNode, GraphNode, List, Task, TaskRef, parse_input
from dask.blockwise import Blockwise, blockwise_token
from dask.highlevelgraph import MaterializedLayer
from dask.layers import ArrayOverlapLayer

from cudacluster._binding.compiled_client import Nodes
from cudacluster._dask.reading import Kind, Source
from cudacluster._serialization import arrays

_EXPRESSIONS = ("HLGExpr", "HLGFinalizeCompute", "_HLGExprGroup")
# A layer with any other attribute comes from a Dask whose blocks may mean something else.
_BLOCKWISE_ATTRIBUTES = frozenset(
    ("output", "output_indices", "output_blocks", "task", "indices", "numblocks", "io_deps")
    + ("concatenate", "new_axes", "annotations", "collection_annotations", "_dims", "_cached_dict")
)
_OVERLAP_ATTRIBUTES = frozenset(
    ("name", "axes", "chunks", "numblocks", "token", "annotations", "collection_annotations")
    + ("_cached_keys", "_cached_dict")
)
_MAX_REMEMBERED_BLOCKS = 1024


class Blocks(NamedTuple):
    """A blockwise layer. Its task's references are the names of its `bindings`, which are:

    | a tuple | The key of an input. Each number but 0 is the position of an index in the block's key |
    | a node or a reference | The same argument for every block |
    | a function | It takes the block's key, and returns a node, a reference or a literal |
    """

    task: Task
    shape: tuple[int, ...]  # It has so many blocks along each axis.
    bindings: dict[str, Any]
    is_repeatable: bool = False  # Each task that needs a block may compute it.


def _may_have_nodes(value: Any) -> bool:
    """Whether `parse_input`, which is slow, may have anything to do."""
    stack = [value]
    while stack:
        kind = type(item := stack.pop())
        if kind is tuple or kind is list:
            stack += item
        elif kind is dict:
            stack += item.values()
        elif kind is not int and (Source.kinds[kind] >= Kind.COLLECTION or isinstance(item, dict)):
            return True
    return False


def _from_table(table: Any, positions: list[int], block: tuple[Any, ...]) -> Any:
    index = tuple([int(block[each]) if each else 0 for each in positions])
    value = table.get(index, index)
    return parse_input(value) if _may_have_nodes(value) else value


def _contract(head: tuple[Any, ...], axes: list[Any], block: tuple[Any, ...]) -> Any:
    """Each axis is a position in the block's key, as in a binding, or a list of indexes."""
    if not axes:
        return TaskRef(head)
    axis, *rest = axes
    if type(axis) is list:
        return List(*[_contract((*head, index), rest, block) for index in axis])
    return _contract((*head, block[axis] if axis else 0), rest, block)


def _concatenate(name: str, axes: list[Any], block: tuple[Any, ...]) -> Task:
    contracted = [number for number, axis in enumerate(axes) if type(axis) is list]
    function = sys.modules["dask.array.core"].concatenate_axes
    return Task(None, function, _contract((name,), axes, block), contracted)


def _lengths_of(layer: Any) -> dict[str, int] | None:
    """Returns the number of blocks for each index, or None if the inputs disagree."""
    lengths: dict[str, int] = {}
    for name, indices in layer.indices:
        for index, length in zip(indices, layer.numblocks[name]) if indices else ():
            if lengths.get(index, 1) == 1:
                lengths[index] = length
            elif length not in (1, lengths[index]):
                return None
    for index, chunks in layer.new_axes.items():
        lengths[index] = len(chunks) if isinstance(chunks, tuple) else 1
    return lengths


def _bind(layer: Any, name: Any, indices: Any, lengths: dict[str, int]) -> Any:
    """Returns the binding of one argument, or None for a table that would be contracted."""
    if indices is None:
        return name if isinstance(name, GraphNode | TaskRef) else DataNode(None, name)
    axes: list[Any] = []
    is_aligned = True
    for index, length in zip(indices, layer.numblocks[name]):
        if index in layer.output_indices:
            axes.append(layer.output_indices.index(index) + 1 if length != 1 else 0)
        else:
            n_repeats = 1 if layer.concatenate else lengths[index]
            axes.append(list(range(lengths[index])) if length != 1 else [0] * n_repeats)
            is_aligned = False
    if name in layer.io_deps:
        return partial(_from_table, layer.io_deps[name], axes) if is_aligned else None
    if is_aligned:
        return (name, *axes)
    return (
        partial(_concatenate, name, axes)
        if layer.concatenate
        else partial(_contract, (name,), axes)
    )


def _blocks_of(layer: Any) -> Blocks | None:
    if not _BLOCKWISE_ATTRIBUTES.issuperset(vars(layer)):
        return None
    outputs, lengths = layer.output_indices, _lengths_of(layer)
    if lengths is None or len(lengths.keys() & outputs) != len(outputs):
        return None
    bindings = {}
    for number, (name, indices) in enumerate(layer.indices):
        if (binding := _bind(layer, name, indices, lengths)) is None:
            return None
        bindings[blockwise_token(number)] = binding  # type: ignore[no-untyped-call]
    return Blocks(layer.task, tuple([lengths[index] for index in outputs]), bindings)


class _Overlap(NamedTuple):
    """The nodes of an overlap, which refer to keys by their positions in `keys`."""

    keys: list[tuple[int, tuple[Any, ...]]]  # Each has the number of its name, and its indexes.
    aliases: list[tuple[int, int]]
    slices: list[tuple[int, Callable[..., Any], int, Any]]
    joins: list[tuple[int, Callable[..., Any], list[int], Any]]


def _overlap_names(name: str, token: str) -> tuple[str, ...]:
    return name, f"getitem-{token}", f"overlap-{token}"


@lru_cache(8)
def _plan_overlap(axes: tuple[Any, ...], chunks: Any, numblocks: Any) -> _Overlap | None:
    """Has Dask build the layer once for all arrays of these chunks, as the steps of a stencil are."""
    names = _overlap_names("array", "token")
    layer = ArrayOverlapLayer(names[0], dict(axes), chunks, numblocks, "token")  # type: ignore[no-untyped-call]
    positions: dict[tuple[int, tuple[Any, ...]], int] = {}

    def place(key: Any) -> int:
        return positions.setdefault((names.index(key[0]), key[1:]), len(positions))

    made = _Overlap([], [], [], [])
    for key, node in layer.items():
        match node:
            case (str(name), *_) if name in names:
                made.aliases.append((place(key), place(node)))
            case (function, list(inputs), shape) if callable(function):
                made.joins.append((place(key), function, [*map(place, inputs)], shape))
            case (function, (str(name), *_) as source, index) if name in names:
                made.slices.append((place(key), function, place(source), index))
            case _:
                return None
    return made._replace(keys=list(positions))


def _nodes_of(layer: Any) -> Mapping[Hashable, Any]:
    if type(layer) is MaterializedLayer:
        return layer.mapping
    plan = None
    if (
        type(layer) is ArrayOverlapLayer
        and _OVERLAP_ATTRIBUTES.issuperset(vars(layer))
        and math.prod(layer.numblocks) <= _MAX_REMEMBERED_BLOCKS
    ):
        depths = tuple((axis, tuple(n) if type(n) is list else n) for axis, n in layer.axes.items())
        plan = _plan_overlap(depths, layer.chunks, layer.numblocks)
    if plan is None:
        return layer  # type: ignore[no-any-return]
    names = _overlap_names(layer.name, layer.token)
    keys = [(names[name], *indexes) for name, indexes in plan.keys]
    nodes: dict[Hashable, Any] = {keys[own]: keys[target] for own, target in plan.aliases}
    for own, function, source, index in plan.slices:
        nodes[keys[own]] = function, keys[source], index
    for own, function, inputs, shape in plan.joins:
        nodes[keys[own]] = function, [keys[each] for each in inputs], shape
    return nodes


def _mark_repeatable(
    blocks: dict[str, Blocks], dependencies: Mapping[str, Iterable[str]]
) -> dict[str, Blocks]:
    """Marks those of the layers that Dask would repeat whose repetition saves memory.

    Dask repeats a layer that is just one argument of just one layer, which contracts nothing. No
    other may be repeated, since its blocks may be random. Memory is saved for views, and for blocks
    that are made from nothing or only from other such blocks.
    """
    n_readers = Counter([need for needs in dependencies.values() for need in needs])
    aligned = {
        name: [each[0] for each in layer.bindings.values() if type(each) is tuple]
        for name, layer in blocks.items()
        if not any(map(_is_contraction, layer.bindings.values()))
    }
    n_uses = Counter([need for needs in aligned.values() for need in needs])
    inputs = {
        name: needs for name, needs in aligned.items() if n_readers[name] == n_uses[name] == 1
    }
    made: set[str] = set()
    fresh = [name for name, needs in inputs.items() if not needs]
    readers = {need: name for name, needs in inputs.items() for need in needs}
    while fresh:
        made.add(name := fresh.pop())
        if name in readers and made.issuperset(inputs[readers[name]]):
            fresh.append(readers.pop(name))
    transpose = sys.modules["numpy"].transpose
    made.update(name for name in inputs if blocks[name].task.func is transpose)
    return blocks | {name: blocks[name]._replace(is_repeatable=True) for name in made}


def _is_contraction(binding: Any) -> bool:
    return type(binding) is partial and binding.func is not _from_table


def _optimizer_in(module: str) -> Any:
    return getattr(sys.modules.get(module), "optimize", NotImplemented)


def _graphs_of(expression: Any) -> tuple[list[Any], bool] | None:
    """Returns the layered graphs, and whether Dask would fuse them or only cull them.

    Returns None if it would do anything else.
    """
    kind = type(expression)
    if kind.__module__ != "dask._expr":
        return None
    parts = expression.operands if kind.__name__ == "_HLGExprSequence" else [expression]
    if not parts or any(type(part).__name__ not in _EXPRESSIONS for part in parts):
        return None
    optimizer = parts[0].low_level_optimizer
    if any(part.low_level_optimizer is not optimizer for part in parts):
        return None
    if fuses := optimizer is _optimizer_in("dask.array.optimization"):
        is_usual = config.get("optimization.fuse.active", None) is not False
    else:
        is_usual = optimizer is _optimizer_in("dask.delayed")
        is_usual = is_usual and not config.get("optimization.fuse.delayed", None)
    return ([part.hlg for part in parts], fuses) if is_usual else None


def source_of(expression: Any) -> Source | None:
    """Returns None if Dask has to make the graph."""
    if (found := _graphs_of(expression)) is None:
        return None
    graphs, fuses = found
    layers: dict[str, Any] = {}
    dependencies: dict[str, Any] = {}
    for graph in graphs:
        layers.update(graph.layers)
        dependencies.update(graph.dependencies)
    if any(layer.annotations for layer in layers.values()):
        return None
    source = Source({}, fuses)
    blocks = {}
    for layer in layers.values():
        if type(layer) is Blockwise and (made := _blocks_of(layer)) is not None:
            blocks[layer.output] = made
        else:
            source.definitions.update(_nodes_of(layer))
    source.layers = _mark_repeatable(blocks, dependencies) if fuses else blocks
    return source


def is_of_frames(expression: Any) -> bool:
    """Whether it is an expression of data frames alone, whose chains of tasks may be fused.

    Dask fuses only their blockwise tasks, and so never a shuffle's with those around it.
    """
    parts = expression.operands if type(expression).__name__ == "_ExprSequence" else [expression]
    frames = getattr(sys.modules.get("dask.dataframe.dask_expr._expr"), "Expr", ())
    return (
        all(isinstance(part, frames) for part in parts)
        and config.get("optimization.fuse.active", None) is not False
    )


def _may_be_file(value: Any) -> bool:
    kind = type(value)
    is_in_memory = arrays.is_array(value) or issubclass(kind, sys.modules["numpy"].generic)
    return kind.__module__ != "builtins" and hasattr(kind, "__getitem__") and not is_in_memory


def merges_slices(nodes: Nodes) -> bool:
    """Whether Dask's optimizer may narrow a read from a file to the slice that is taken of it."""
    core, getitem = sys.modules["dask.array.core"], sys.modules["dask.array.chunk"].getitem
    present = set(map(id, nodes.list_values(Kind.CONSTANT)))
    getters = core.getter, core.getter_nofancy, core.getter_inline
    if id(getitem) not in present or present.isdisjoint(map(id, getters)):
        return False
    return any(map(_may_be_file, nodes.list_values(Kind.PARAMETER)))
