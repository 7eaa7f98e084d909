"""Dask's graphs as tasks. Only this file needs Dask."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from dask._task_spec import Alias, DataNode, Task, convert_legacy_graph
from dask.core import flatten
from dask.utils import key_split

from cudacluster import _native, _pickling, _submission
from cudacluster.future import Future

if TYPE_CHECKING:
    from cudacluster.client import Client

_GIVEN = Task(None, object)  # a node without needs


def _depth_first(nodes: Mapping[Hashable, Any], keys: list[Hashable]) -> Iterator[Hashable]:
    """The keys that are needed, each after those it needs, and one branch after the other."""
    position = {key: index for index, key in enumerate(nodes)}
    is_done: dict[Hashable, bool] = {}
    stack = [(key, False) for key in reversed(keys)]
    while stack:
        key, is_return = stack.pop()
        if is_return:
            is_done[key] = True
            yield key
        elif key not in is_done:
            if key not in nodes:
                raise KeyError(f"the graph lacks the key {key!r}")
            is_done[key] = False
            stack.append((key, True))
            needs = sorted(nodes[key].dependencies, key=lambda need: -position.get(need, 0))
            stack.extend((need, False) for need in needs)
        elif not is_done[key]:
            raise RuntimeError(f"the graph has a cycle through {key!r}")


def _note_read(
    keys: Iterable[Hashable], n_readers: Counter[Hashable], values: dict[Hashable, Any]
) -> None:
    for key in keys:
        n_readers[key] -= 1
        if n_readers[key] == 0:
            del values[key]


def _run_fused(nodes: Mapping[Hashable, Any], output: Hashable, names: Any, *inputs: Any) -> Any:
    """Dask's own way to run a fused task spends longer on finding an order than most take to run."""
    values = dict(zip(names, inputs))
    nodes = {**nodes, **dict.fromkeys(values, _GIVEN)}
    order = [key for key in _depth_first(nodes, [output]) if key not in values]
    n_readers = Counter(need for key in order for need in nodes[key].dependencies)
    for key in order:
        values[key] = nodes[key](values)
        _note_read(nodes[key].dependencies, n_readers, values)
    return values[output]


def _submit_node(
    client: "Client", task: _native.Task, key: Hashable, node: Any, inputs: dict[Hashable, Future]
) -> Future:
    if isinstance(node, Alias):
        return inputs[node.target]
    if isinstance(node, DataNode):
        if isinstance(node.value, Future):
            return node.value
        try:
            return client.put(node.value)
        except _pickling.FutureOutsideTask:
            pass
    if type(node) is Task and getattr(node.func, "__name__", "") == "_execute_subgraph":
        node = Task(node.key, _run_fused, *node.args)
    return _submission.submit_call(client, task, key_split(key), (node, (inputs,), {}))


def _nest(keys: Any, futures: Mapping[Hashable, Future]) -> Any:
    return [_nest(key, futures) for key in keys] if isinstance(keys, list) else futures[keys]


def submit_graph(client: "Client", graph: Any, keys: Any, task: _native.Task) -> Any:
    """Returns futures, nested as the keys are. The others go with their last reader."""
    nodes = convert_legacy_graph(graph if isinstance(graph, Mapping) else graph.__dask_graph__())
    wanted = list(flatten([keys]))  # type: ignore[no-untyped-call]
    order = list(_depth_first(nodes, wanted))
    n_readers = Counter(need for key in order for need in nodes[key].dependencies)
    n_readers.update(wanted)
    futures: dict[Hashable, Future] = {}
    for key in order:
        inputs = {need: futures[need] for need in nodes[key].dependencies}
        futures[key] = _submit_node(client, task, key, nodes[key], inputs)
        _note_read(inputs, n_readers, futures)
    return _nest(keys, futures)
