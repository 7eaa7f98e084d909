"""Tells the extension module where a graph's nodes are, and what Dask's types mean.

`extension/client/graph/reading.c` reads the usual nodes itself, and calls back for the rare ones.
"""

import enum
import re
import types
from collections.abc import Hashable
from functools import lru_cache
from operator import call
from typing import Any

from dask import _task_spec
from dask._task_spec import Alias, DataNode, Dict, GraphNode, NestedContainer, Task, TaskRef

from cudacluster._client.future import Future
from cudacluster._dask.exchange import outputs
from cudacluster._serialization import programs

_INDICES = re.compile(r"(_(\.\d+)+)+$")  # Dask adds these to the name of a layer that it fuses.
_CONSTANT_TYPES = (type, types.FunctionType, types.BuiltinFunctionType, types.NoneType, bool)
# Their callable objects are ufuncs, partials and the like, which many tasks have in common.
_PACKAGES_OF_FUNCTIONS = ("cupy", "cytoolz", "functools", "numpy", "operator", "toolz")
_SEQUENCES = (list, tuple, set, frozenset)


class Kind(enum.IntEnum):
    """`extension/client/graph/model.h` has the same list, and describes it."""

    PARAMETER = 0
    CONSTANT = 1
    FUTURE = 2
    COLLECTION = 3
    TASK = 4
    CONTAINER = 5
    ALIAS = 6
    REFERENCE = 7
    DATA = 8
    OTHER_NODE = 9


_NODE_TYPES = (
    (NestedContainer, Kind.CONTAINER),
    (Task, Kind.TASK),
    (Alias, Kind.ALIAS),
    (DataNode, Kind.DATA),
)


def _kind_of(kind: type) -> Kind:
    """A user's callable object is a parameter, since it may share a part with the arguments."""
    if issubclass(kind, Future):
        return Kind.FUTURE
    if issubclass(kind, TaskRef):
        return Kind.REFERENCE
    if issubclass(kind, GraphNode):
        for base, found in _NODE_TYPES:
            if issubclass(kind, base) and kind.__call__ is base.__call__:
                return found
        return Kind.OTHER_NODE
    if kind in (list, tuple):
        return Kind.PARAMETER
    if issubclass(kind, _SEQUENCES) or getattr(kind, "__dask_future__", False):
        return Kind.COLLECTION
    is_library = str(kind.__module__).partition(".")[0] in _PACKAGES_OF_FUNCTIONS
    is_function = is_library and any("__call__" in vars(base) for base in kind.__mro__)
    is_dtype = is_library and hasattr(kind, "isbuiltin")
    is_constant = is_function or is_dtype or issubclass(kind, _CONSTANT_TYPES)
    return Kind.CONSTANT if is_constant else Kind.PARAMETER


class _Kinds(dict[type, int]):
    _MAX_SIZE = 1024  # A program may make classes without end.

    def __missing__(self, kind: type) -> int:
        if len(self) >= self._MAX_SIZE:
            self.clear()
        found = self[kind] = int(_kind_of(kind))
        return found


@lru_cache(1024)
def _layer_of(part: str) -> str:
    return _INDICES.sub("", part)


class Source:
    """The definition of each key, as Dask has it, and the blockwise layers that make further keys."""

    kinds = _Kinds()
    execute_subgraph = staticmethod(_task_spec._execute_subgraph)
    identity_cast = staticmethod(_task_spec._identity_cast)
    pick = staticmethod(outputs.pick)
    make_list = staticmethod(programs.make_list)
    make_tuple = staticmethod(programs.make_tuple)

    def __init__(self, definitions: dict[Hashable, Any], fuses: bool = False) -> None:
        self.definitions = definitions
        self.fuses = fuses  # Dask would have fused these nodes, had it been asked for the graph.
        self.layers: dict[str, Any] = {}  # Each `layers.Blocks` is here by the name in its keys.
        self.deferred: dict[Hashable, list[Hashable]] = {}  # The client runs these, on these keys.

    def __contains__(self, key: Any) -> bool:
        if key in self.definitions:
            return True
        layer = self.layers.get(key[0]) if type(key) is tuple and key else None
        if layer is None or len(layer.shape) != len(key) - 1:
            return False
        return all(index in range(length) for index, length in zip(key[1:], layer.shape))

    def convert(self, argument: Any) -> Any:
        return _task_spec.convert_legacy_task(None, argument, self)

    def convert_dict(self, argument: dict[Any, Any]) -> Any:
        """Dask treats a dict that is an argument of a legacy call apart from other dicts."""
        converted = self.convert((int, argument)).args[0]
        parts = converted.args if type(converted) is Dict else [converted]
        has_nodes = any(isinstance(each, GraphNode | TaskRef) for each in parts)
        return argument if type(argument) is dict and not has_nodes else converted

    def as_task(self, node: Any) -> Task:
        """Returns a task that calls a node of an unknown type, as Dask's schedulers would."""
        inputs = {need: TaskRef(need) for need in sorted(node.dependencies, key=repr)}
        return Task(None, call, DataNode(None, node), Dict(inputs))

    def name_parts(self, fused: tuple[Any, ...], name: Any) -> list[tuple[Hashable, Hashable, Any]]:
        """Returns each part of a fused task with its key, and the key that it had as a node.

        A chain keeps its nodes' keys. The parts of a blockwise task have only their layers' names.
        """
        inner, output, inputs = fused[:3]
        parts = [(key, part) for key, part in inner.items() if key not in inputs]
        if type(name) is tuple and name[:1] == (output,):
            index = name[1:]
            return [
                (key, (_layer_of(key), *index) if type(key) is str else (name, key), part)
                for key, part in parts
            ]
        alias = self.definitions.get(output)
        is_chain = name == output or (type(alias) is Alias and alias.target == name)
        return [(key, key if is_chain else (name, key), part) for key, part in parts]
