"""Finds the results of a Dask graph that the cluster has, and puts their futures in its nodes.

A node's digest covers its key, its call and the digests of its dependencies. The parts of a fused
node are treated as nodes, so that a result is found however Dask has fused the graph around it.
"""

import ctypes
import re
from collections.abc import Callable, Container, Hashable, Iterator
from typing import Any

from dask._task_spec import Alias, DataNode, Dict, GraphNode, List, Set, Task, TaskRef, Tuple

from cudacluster._binding import capi
from cudacluster._client import digests
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._dask import stores

# These are the names of functions that write, and of the modules of arrays that others may rewrite.
# A task that has one of them in its pickle runs each time, and so do those that depend on it.
_VOLATILE = re.compile(
    rb"store_chunk|load_chunk|_finalize_store|_write_csv|_pd_to_hdf|_to_sql_chunk|ToParquet"
    rb"|write_partition|write_json_partition|_to_textfiles_chunk|_write_avro_part|\x04save\x94"
    rb"|zarr\.core|h5py\.|h5pickle|xarray\.backends|tiledb\.|\x05numpy\x94\x8c\x04load\x94"
)
_INDICES = re.compile(r"(_(\.\d+)+)+$")  # Dask adds these to the name of a layer that it fuses.
_PLAIN_TASKS = frozenset((Task, List, Tuple, Set, Dict))
_KEYS_IN_A_REQUEST = 2**20

Scope = dict[Hashable, Any]  # the form of each key's result
Path = tuple[Hashable, ...]  # a node's key, and then the keys that lead to one of its fused parts


def _dependencies_first(nodes: stores.Nodes, output: Hashable, scope: Scope) -> Iterator[Hashable]:
    """Yields the keys that `output` needs and `scope` lacks. The caller adds each to `scope`."""
    stack, entered = [output], set()
    while stack:
        key = stack[-1]
        missing = () if key in scope else [k for k in nodes[key].dependencies if k not in scope]
        if not missing:
            if stack.pop() not in scope:
                yield key
        elif key in entered:
            raise RuntimeError(f"the graph has a cycle through {key!r}")
        else:
            entered.add(key)
            stack += missing


def _with_parts(node: Any, found: dict[Path, Future], path: Path) -> Any:
    """Returns a fused node in which futures stand for some parts, without what only those need."""
    inner, output, names, *arguments = node.args
    kept, stack = {}, [output]
    while stack:
        if (key := stack.pop()) in inner and key not in kept:
            kept[key] = inner[key]
            if (*path, key) in found:
                kept[key] = DataNode(key, found[*path, key])
            elif stores.is_fused(inner[key]):
                kept[key] = _with_parts(inner[key], found, (*path, key))
            stack += kept[key].dependencies
    needed = {need for part in kept.values() for need in part.dependencies}
    given = {name: argument for name, argument in zip(names, arguments) if name in needed}
    return Task(node.key, node.func, kept, output, tuple(given), *given.values())


class KnownKeys:
    def __init__(
        self,
        client: Owner,
        nodes: stores.Nodes,
        writes: Container[Hashable],
        task_of: Callable[[Hashable], capi.Task],
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._writes = writes
        self._task_of = task_of
        self._forms = digests.Forms(_VOLATILE)
        self._workers: list[int] = []  # The node that is being identified must run on one of these.
        self._digests: dict[Hashable, bytes] = {}
        self._parts: dict[Path, bytes] = {}

    def _form(self, node: Any, scope: Scope) -> Any:
        """Returns the form of what Dask makes of a node, or of a task's argument."""
        kind = type(node)
        if kind is TaskRef:
            return scope[node.key]
        if kind in _PLAIN_TASKS:
            if stores.is_fused(node):
                return self._of_fused(node, scope, None, None)
            form = self._form
            keywords = node.kwargs and [(k, form(each, scope)) for k, each in node.kwargs.items()]
            arguments = [form(each, scope) for each in node.args]
            return ["call", self._forms.of(node.func), arguments, keywords]
        if kind is Alias:
            return scope[node.target]
        if kind is DataNode:
            return self._forms.of(node.value)
        if isinstance(node, GraphNode):
            needs = sorted(digests.digest_of((repr(k), scope[k])) for k in node.dependencies)
            return ["node", self._forms.of(node), needs]
        return scope[node.key] if isinstance(node, TaskRef) else self._forms.of(node)

    def _of_named(self, node: Any, scope: Scope, name: Hashable, path: Path | None) -> Any:
        """The name tells apart two tasks with equal calls, which may draw random numbers."""
        if type(node) is Alias or type(node) is DataNode:
            return self._form(node, scope)
        if stores.is_fused(node):
            return self._of_fused(node, scope, name, path)
        whole = self._forms.of(name), self._form(node, scope), self._workers
        return ["result", digests.digest_of(whole)]

    def _of_fused(self, node: Any, outer: Scope, name: Any, path: Path | None) -> Any:
        """Each part has the name that it would have as a node, where that can be told.

        A chain keeps its nodes' keys. The parts of a blockwise task have only their layers' names.
        """
        inner, output, names, *arguments = node.args
        alias = self._nodes.get(output)
        is_chain = name == output or (type(alias) is Alias and alias.target == name)
        is_blockwise = type(name) is tuple and name[:1] == (output,)
        scope = {each: self._form(argument, outer) for each, argument in zip(names, arguments)}
        for key in _dependencies_first(inner, output, scope):
            if is_blockwise and type(key) is str:
                own: Hashable = (_INDICES.sub("", key) if key != output else key, *name[1:])
            else:
                own = key if is_chain else (name, key)
            inside = (*path, key) if path and (is_chain or is_blockwise) else None
            form = scope[key] = self._of_named(inner[key], scope, own, inside)
            if inside and key != output and isinstance(inner[key], Task):
                self._parts[inside] = self._digest_of(own, form)
        return scope[output]

    def _digest_of(self, name: Hashable, form: Any) -> bytes:
        if type(form) is list and form[0] == "result":
            return form[1]  # type: ignore[no-any-return]
        return digests.digest_of((self._forms.of(name), form))

    def _identify(self, order: list[Hashable]) -> None:
        scope: Scope = {}
        for key in order:
            node = self._nodes[key]
            if type(node) is Alias:
                scope[key] = scope[node.target]
                continue
            self._workers = digests.workers_of(self._task_of(key))
            scope[key] = ["result", digests.unique()] if key in self._writes else None
            try:
                scope[key] = scope[key] or self._of_named(node, scope, key, (key,))
            except Exception:  # noqa: BLE001
                # If it cannot be pickled, submitting it says so.
                scope[key] = ["result", digests.unique()]
            self._digests[key] = self._digest_of(key, scope[key])

    def identify(self, order: list[Hashable]) -> dict[Hashable, bytes]:
        """Returns the digests of the nodes, of which `order` has each after its dependencies."""
        self._forms.settle(lambda: self._identify(order))
        adopt(self._client, list(self._forms.futures))  # One round trip serves all the tasks.
        return self._digests

    def _find(self, wanted: list[bytes]) -> dict[bytes, Future]:
        found: dict[bytes, Future] = {}
        for start in range(0, len(wanted), _KEYS_IN_A_REQUEST):
            part = wanted[start : start + _KEYS_IN_A_REQUEST]
            keys = (ctypes.c_char_p * len(part))()
            keys[:] = [each.hex().encode() for each in part]
            ids = (ctypes.c_uint64 * len(part))()
            try:
                capi.check(self._client.connection.call("cc_find_keys", keys, len(part), ids))
            finally:
                found |= {d: Future(self._client, id, "known") for d, id in zip(part, ids[:]) if id}
        return found

    def substitute(self) -> dict[bytes, Future]:
        """Rewrites the nodes whose results or parts are known. Returns those futures, by digest."""
        found = self._find(list({*self._digests.values(), *self._parts.values()}))
        if not found:
            return found
        parts = {path: found[each] for path, each in self._parts.items() if each in found}
        for key in {path[0] for path in parts}:
            self._nodes[key] = _with_parts(self._nodes[key], parts, (key,))
        for key, digest in self._digests.items():
            if digest in found:
                self._nodes[key] = DataNode(key, found[digest])
        return found
