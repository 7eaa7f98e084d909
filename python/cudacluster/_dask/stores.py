"""Finds the writes of a Dask graph that give right data only in the client's process.

The locks of `dask.array.store` and `to_hdf` exclude the threads of one process, and a target in the
client's memory would be written as a copy. Such writes run in the client, on chunks that the workers
compute. Writes of whole chunks to a Zarr store on a disk or a server stay on the workers.
Appends to an HDF5 file, a CSV file or an SQL table run in the client too, since the loss of a
worker would repeat them.
A delayed target is judged in the same way, once it has been computed.
"""

import importlib
import inspect
from _thread import LockType
from collections import ChainMap, Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
from typing import Any

from dask._task_spec import Alias, DataNode, GraphNode, Task, TaskRef
from dask.utils import apply, key_split

from cudacluster._client.future import Future

Nodes = dict[Hashable, Any]

# load_chunk reads back what `return_stored` wrote, so it must run where the target is.
# With _finalize_store, xarray closes the file of a write that it was asked not to compute.
WRITERS = {"load_chunk", "load_store_chunk", "store_chunk", "_finalize_store"}
_FRAME_WRITERS = {"_write_csv", "_extra_deps", "_to_sql_chunk"}  # These serve to_csv and to_sql.
WRITERS |= {"_pd_to_hdf", *_FRAME_WRITERS}
_SHARED_ZARR_STORES = {
    "DirectoryStore",
    "FSStore",
    "FsspecStore",
    "LocalStore",
    "NestedDirectoryStore",
    "ObjectStore",
}
_PACKAGES_OF_LOCAL_TARGETS = {"h5netcdf", "h5py", "netCDF4", "scipy", "tables", "xarray"}
_WRAPPER = "ProhibitReuse._identity"
_COMPUTED = object()  # This stands for an argument that a task has yet to compute.

_signature = cache(inspect.signature)


def is_fused(node: Any) -> bool:
    return type(node) is Task and getattr(node.func, "__name__", "") == "_execute_subgraph"


def _unwrap(node: Any) -> Any:
    """Removes the wrapper that Dask puts on the nodes of a delayed call's arguments."""
    while type(node) is Task and getattr(node.func, "__qualname__", "") == _WRAPPER:
        node = node.args[0]
    return node


def _writes(node: Any) -> Iterator[Any]:
    """Yields the calls of the writing functions in a node, however deep."""
    node = _unwrap(node)
    if type(node) is not Task:
        return
    name = getattr(node.func, "__name__", "")
    if name == "_execute_subgraph":
        for inner in node.args[0].values():
            yield from _writes(inner)
    elif name in ("_link", "_discard"):  # to_hdf orders its writes with _link.
        yield from _writes(node.args[-1])
    elif node.func is apply:  # Dask 2025.2 wraps a delayed call that has keywords in it.
        function, arguments = node.args[:2]
        if getattr(function, "__name__", "") in _FRAME_WRITERS:
            yield from _writes(Task(None, function, *getattr(arguments, "args", arguments)))
    elif name == "_apply2":  # Dask 2025.4 wraps such a call in this.
        if getattr(node.args[0], "__name__", "") in _FRAME_WRITERS:
            yield from _writes(Task(None, *node.args))
    elif name in WRITERS and node.func.__module__.startswith(("dask.", "xarray.")):
        yield node


def _key_of(reference: Any) -> Any:
    return reference.target if isinstance(reference, Alias) else reference.key


def _value_of(argument: Any, nodes: Nodes) -> Any:
    while isinstance(argument := _unwrap(argument), Alias | TaskRef):
        argument = nodes.get(_key_of(argument))
    if isinstance(argument, DataNode):
        argument = argument.value
    return _COMPUTED if isinstance(argument, GraphNode | Future) else argument


def _is_shared(store: Any) -> bool:
    """Whether a copy of the Zarr store in another process has the same contents."""
    system = getattr(store, "fs", None)
    while system is not None:  # Caches and other wrappers lead to the file system with the data.
        if "memory" in system.protocol:
            return False
        system = getattr(system, "sync_fs", None) or getattr(system, "fs", None)
    return type(store).__name__ in _SHARED_ZARR_STORES


def _covers_whole_chunks(array: Any, index: Any, region: Any) -> bool:
    if index is _COMPUTED or region is _COMPUTED:
        return False
    if region:
        fuse_slice = importlib.import_module("dask.array.optimization").fuse_slice
        index = fuse_slice(region, index) if index else region
    units = getattr(array, "shards", None) or array.chunks
    for part, unit, length in zip(index, units, array.shape):
        part = slice(part, part + 1) if isinstance(part, int) else part
        if not isinstance(part, slice):
            return False
        start, stop, step = part.indices(length)
        if step != 1 or start % unit != 0 or (stop % unit != 0 and stop != length):
            return False
    return True


def _bind(write: Any) -> dict[str, Any]:
    return _signature(write.func).bind_partial(*write.args, **write.kwargs).arguments


def _arguments(write: Any, nodes: Nodes, *names: str) -> list[Any]:
    arguments = _bind(write)
    return [_value_of(arguments.get(name), nodes) for name in names]


def _file_of(write: Any, nodes: Nodes) -> Any:
    """Returns the path or open store that `to_csv` or `to_hdf` writes to, or else None."""
    if write.func.__name__ == "_write_csv":
        return _value_of(write.args[1], nodes).path
    if write.func.__name__ != "_pd_to_hdf":
        return None
    arguments = write.args[2]
    return _value_of(getattr(arguments, "args", arguments)[1], {})


def _is_zarr(target: Any) -> bool:
    return type(target).__module__.startswith("zarr.") and hasattr(target, "store")


def _is_in_memory(target: Any) -> bool:
    if _is_zarr(target):
        return not _is_shared(target.store)
    kind = type(target)
    return hasattr(kind, "__array_interface__") or hasattr(kind, "__cuda_array_interface__")


def _is_local(target: Any) -> bool:
    """Whether a write to a copy of the target, in another process, would not reach the target."""
    package = type(target).__module__.partition(".")[0]
    return _is_in_memory(target) or package in _PACKAGES_OF_LOCAL_TARGETS


def _refusal_of(target: Any) -> TypeError:
    return TypeError(
        f"a delayed {type(target).__name__} exists only in the worker that made it, and cannot "
        "be written: give the target itself, or one that writes to a disk or a server"
    )


def _needs_lock(write: Any, nodes: Nodes, target: Any) -> bool:
    index, region, lock = _arguments(write, nodes, "index", "region", "lock")
    is_read = write.func.__name__ == "load_chunk"
    if isinstance(lock, LockType):  # A thread's lock cannot be pickled.
        return True
    if target is _COMPUTED:
        return not is_read
    if _is_zarr(target):
        return not is_read and not _covers_whole_chunks(target, index, region)
    return bool(lock)


def _needs_client(write: Any, nodes: Nodes, n_writes_to: Counter[Any]) -> bool:
    """A write to a delayed target counts as the client's, until may_leave_client() has seen it."""
    if write.func.__module__ == "dask.dataframe.io.sql":
        return True
    target, lock, store, csv = _arguments(write, nodes, "out", "lock", "store", "fil")
    if store is not None:
        return not hasattr(store, "zarr_group") or _is_local(store.zarr_group)
    if (file := _file_of(write, nodes)) is not None:
        return bool(lock) or n_writes_to[file] > 1 or (csv is not None and "w" not in csv.mode)
    return _is_local(target) or _needs_lock(write, nodes, target)


def may_leave_client(node: Any, fetch: Callable[[Hashable], Any]) -> bool:
    """Whether a write of the client's has a delayed target that the workers can write after all.

    `fetch` returns a key's value. A delayed target that nobody can write is refused.
    """
    write = next(_writes(node))
    argument = _unwrap(_bind(write).get("out"))
    if write.func.__name__ == "load_chunk" or not isinstance(argument, Alias | TaskRef):
        return False
    target = fetch(_key_of(argument))
    if _is_local(target):
        raise _refusal_of(target)
    return not _needs_lock(write, {}, target)


def _unless_in_memory(target: Any) -> Any:
    if _is_in_memory(target) and not hasattr(target, "__cuda_array_interface__"):
        raise _refusal_of(target)
    return target


def guard_delayed_targets(nodes: Nodes) -> None:
    """Makes a write fail if its delayed target is in a worker's RAM, where it would get a copy.

    This serves a graph whose writes all run on the workers.
    """
    for write in [write for node in nodes.values() for write in _writes(node)]:
        if write.func.__name__ in ("load_store_chunk", "store_chunk") and len(write.args) > 1:
            chunk, target, *rest = write.args
            if _value_of(target, nodes) is _COMPUTED:
                write.args = (chunk, Task(None, _unless_in_memory, target), *rest)


def _unfuse(key: Hashable, node: Any) -> Nodes:
    """Splits a fused node that writes into nodes for the same key, so that each write is one."""
    if not is_fused(_unwrap(node)) or not any(_writes(node)):
        return {key: node}
    inner, output, names, *arguments = _unwrap(node).args
    renamed: Nodes = {each: (key_split(each), key, each) for each in inner}
    parts: Nodes = {key: Alias(key, renamed[output])}  # type: ignore[arg-type]
    for name, argument in zip(names, arguments):
        if isinstance(argument, TaskRef):
            renamed[name] = argument.key
        else:
            is_node = isinstance(argument, GraphNode)
            renamed[name] = argument if is_node else DataNode(None, argument)
    for each, part in inner.items():
        parts |= _unfuse(renamed[each], part.substitute(renamed, key=renamed[each]))
    return parts


def _for_client(key: Hashable, node: Any, nodes: Nodes) -> Nodes:
    """Rewrites a write so that the client can run it.

    Its data dependencies are inlined, so that its target is never sent to the cluster. A future
    among its arguments becomes a dependency, since the client fetches only those.
    """
    values = {need: _value_of(nodes.get(need), nodes) for need in node.dependencies}
    data = {need: DataNode(None, value) for need, value in values.items() if value is not _COMPUTED}
    node = _unwrap(node.substitute(data))
    made: Nodes = {}
    arguments = list(node.args)
    for index, argument in enumerate(arguments):
        future = argument.value if isinstance(argument, DataNode) else argument
        if isinstance(future, Future):
            name = ("future", future.id)
            made[name], arguments[index] = DataNode(name, future), TaskRef(name)
    return made | {key: Task(key, node.func, *arguments, **node.kwargs)}


def separate_client_writes(nodes: Nodes) -> tuple[set[Hashable], dict[Hashable, Hashable]]:
    """Rewrites `nodes` so that the writes which must run in the client are nodes of their own.

    Returns the keys of those writes, and for each new key the key that it was split from.
    """
    in_client: set[Hashable] = set()
    origins: dict[Hashable, Hashable] = {}
    writing = [key for key, node in nodes.items() if any(_writes(node))]
    n_writes_to = Counter(_file_of(each, nodes) for key in writing for each in _writes(nodes[key]))
    for key in writing:
        parts = _unfuse(key, nodes[key])
        scope: Any = ChainMap(parts, nodes)
        found = [
            each
            for each, part in parts.items()
            if any(_needs_client(write, scope, n_writes_to) for write in _writes(part))
        ]
        if found:
            nodes |= parts
            for each in found:
                nodes |= _for_client(each, parts[each], nodes)
            in_client.update(found)
            origins |= dict.fromkeys(parts, key)
    return in_client, origins


def _discard(result: object) -> None:
    pass


def keep_returned_targets(
    nodes: Nodes, wanted: Iterable[Hashable], n_readers: Counter[Hashable], in_client: set[Hashable]
) -> dict[Hashable, Any]:
    """Makes the client's writes whose results no task reads return nothing.

    With `return_stored`, each write's result is the whole target, which must not be sent to the
    cluster. Returns those targets, by wanted key.
    """
    targets = {}
    for key in wanted:
        end = key
        while isinstance(nodes[end], Alias) and n_readers[end] == 1:
            end = nodes[end].target
        if end not in in_client or n_readers[end] != 1:
            continue
        write = next(_writes(nodes[end]))
        target, returns, loads = _arguments(write, nodes, "out", "return_stored", "load_stored")
        if returns and not loads and target is not _COMPUTED:
            targets[key] = target
            nodes[end] = Task(end, _discard, nodes[end])
    return targets
