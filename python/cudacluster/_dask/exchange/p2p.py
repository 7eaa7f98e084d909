"""Rewrites the P2P shuffles, merges and rechunks of `distributed` into plain tasks.

Such a graph has a *transfer* for each input partition, one *barrier* that needs them all, and an
*unpack* for each output partition. Its data moves beside the graph, through a plugin of the workers.
Here each transfer yields its partition, the barrier goes, and each unpack joins the pieces that are
its own. Transfers and unpacks may lie deep in fused nodes, but Dask never fuses a barrier.
"""

import importlib
import itertools
import math
import sys
import types
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from dask._task_spec import Alias, DataNode, GraphNode, Task, TaskRef, convert_legacy_graph

from cudacluster._dask import stores
from cudacluster._dask.exchange import levels, patches

_MERGE_OPTIONS = (
    *("how", "left_on", "right_on", "result_meta", "suffixes"),
    *("left_index", "right_index", "indicator"),
)


def _as_node(key: Hashable, argument: Any) -> Any:
    if isinstance(argument, Alias | TaskRef):
        return Alias(key, argument) if key is not None else argument  # type: ignore[arg-type]
    if isinstance(argument, GraphNode):
        return argument.substitute({}, key=key)  # type: ignore[arg-type]
    return DataNode(key, argument)


def _plan_shuffle(spec: Any, inputs: list[Any]) -> Any:
    from cudacluster._dask.exchange import rows, shuffles  # These import NumPy, which is optional.

    wanted = rows.compact(spec.output_partitions)
    routing = rows.Routing(spec.column, spec.npartitions, wanted, drops_column=True)
    return shuffles.Shuffle(spec.id, inputs, routing)


class _Rechunk:
    """The dtype is not known here, so no block may be much larger than a chunk."""

    def __init__(self, spec: Any, inputs: list[Any]) -> None:
        from dask.array.core import Array
        from dask.array.rechunk import rechunk

        from cudacluster._dask.exchange import rechunks

        name = f"rechunk-input-{spec.id}"
        keys = itertools.product([name], *(range(len(axis)) for axis in spec.old))
        given = {key: _as_node(key, each) for key, each in zip(keys, inputs, strict=True)}
        array = Array(given, name, spec.old, dtype="u1")  # type: ignore[no-untyped-call]
        largest = math.prod(max(axis) for axis in spec.old if not math.isnan(sum(axis)))
        limit = 4 * max(largest, 1)
        # Where an output has no cells, the outputs may end before the inputs do.
        rests = (sum(old) - sum(new) for old, new in zip(spec.old, spec.new))
        chunks = tuple((*new, rest) if rest > 0 else new for new, rest in zip(spec.new, rests))
        if (plan := levels.plan(spec.old, chunks, limit, patches.RECHUNK_THRESHOLD)) is not None:
            result = rechunks.rechunk(array, chunks, plan)
        else:
            result = rechunk(array, chunks, block_size_limit=limit, method="tasks")  # type: ignore[no-untyped-call]
        self._name = result.name
        self.nodes: stores.Nodes = convert_legacy_graph(dict(result.dask))

    def output(self, key: Hashable, index: tuple[int, ...]) -> Any:
        return _as_node(key, TaskRef((self._name, *index)))


def _keep(partition: Any, *ignored: Any) -> Any:
    return partition


def _without_transfer(function: Any) -> Any:
    """Dask's transfer for a merge hashes the rows, and then calls a function that it encloses."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    if "merge_transfer" not in cells:
        raise NotImplementedError("this Dask's P2P merge is unknown: use shuffle_method='tasks'")
    closure = tuple((cells | {"merge_transfer": types.CellType(_keep)}).values())
    return types.FunctionType(function.__code__, function.__globals__, closure=closure)


def _rewrite_fused(node: Any, rewrite: Callable[[Any], Any]) -> Any:
    inner, output, names, *arguments = node.args
    parts = {key: rewrite(part) for key, part in inner.items()}
    given = dict(zip(names, map(rewrite, arguments)))
    if _are_same([*parts.values(), *given.values()], [*inner.values(), *arguments]):
        return node
    needs = {need for part in parts.values() for need in part.dependencies}
    outer = [name for name in names if name in needs]
    outer += sorted(needs.difference(names, parts), key=repr)
    references = (given[name] if name in given else TaskRef(name) for name in outer)
    return Task(node.key, node.func, parts, output, tuple(outer), *references)


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return all(a is b for a, b in zip(first, second))


class _Rewriter:
    def __init__(self, barriers: dict[Hashable, Any]) -> None:
        self._barriers = {barrier.spec.id: barrier for barrier in barriers.values()}
        self.plans: dict[str, Any] = {}
        self._hasher = cache(_without_transfer)

    def _output(self, key: Hashable, id: str, index: Any) -> Any:
        if id not in self.plans:
            barrier = self._barriers[id]
            kind = _Rechunk if hasattr(barrier.spec, "old") else _plan_shuffle
            self.plans[id] = kind(barrier.spec, [self.rewrite(each) for each in barrier.args[1:]])
        return self.plans[id].output(key, index)

    def _replace(self, call: Any) -> Any:
        """Returns what takes the place of a transfer or an unpack, and None for any other call."""
        module, name = (getattr(call.func, each, None) for each in ("__module__", "__name__"))
        if not str(module).startswith(("distributed.shuffle.", "dask.dataframe.dask_expr.")):
            return None
        key, args = call.key, call.args
        if name in ("_shuffle_transfer", "shuffle_transfer", "rechunk_transfer"):
            return _as_node(key, self.rewrite(args[0]))
        if name == "assign_index_merge_transfer":
            return Task(key, self._hasher(call.func), *map(self.rewrite, args))
        if name in ("shuffle_unpack", "rechunk_unpack"):
            return self._output(key, *args[:2])
        if name == "merge_unpack":
            sides = (self._output(None, id, args[2]) for id in args[:2])
            merge = importlib.import_module("dask.dataframe.multi").merge_chunk
            return Task(key, merge, *sides, **dict(zip(_MERGE_OPTIONS, args[5:])))
        return None

    def rewrite(self, node: Any) -> Any:
        """Takes a node or a task's argument, and returns the same object unless it has a change."""
        if not isinstance(node, Task):
            return node
        if stores.is_fused(node):
            return _rewrite_fused(node, self.rewrite)
        if (replacement := self._replace(node)) is not None:
            return replacement
        args = [self.rewrite(each) for each in node.args]
        kwargs = {name: self.rewrite(each) for name, each in node.kwargs.items()}
        is_same = _are_same([*args, *kwargs.values()], [*node.args, *node.kwargs.values()])
        return node if is_same else Task(node.key, node.func, *args, **kwargs)


def _find_barriers(nodes: stores.Nodes) -> stores.Nodes:
    function = getattr(sys.modules.get("distributed.shuffle._core"), "p2p_barrier", None)
    if function is None:
        return {}
    barriers = {key: node for key, node in nodes.items() if getattr(node, "func", None) is function}
    if not all(hasattr(barrier, "spec") for barrier in barriers.values()):
        raise ValueError(
            "Dask has dropped the description of a P2P shuffle from this graph, as it does when it "
            "optimizes a bag: persist the frame first, or use shuffle_method='tasks'"
        )
    return barriers


def rewrite(nodes: stores.Nodes) -> dict[Hashable, Hashable]:
    """Changes `nodes` in place. Returns for each new key the barrier whose options it takes."""
    if not (barriers := _find_barriers(nodes)):
        return {}
    rewriter = _Rewriter(barriers)
    for key in barriers:
        del nodes[key]
    nodes |= {key: rewriter.rewrite(node) for key, node in nodes.items()}
    origins: dict[Hashable, Hashable] = {}
    for key, barrier in barriers.items():
        if (plan := rewriter.plans.get(barrier.spec.id)) is not None:
            nodes |= plan.nodes
            origins |= dict.fromkeys(plan.nodes, key)
    return origins
