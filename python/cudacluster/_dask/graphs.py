"""Submits a Dask graph as tasks. This module imports Dask, so it is loaded only for a graph.

A graph's tasks run only for the sake of their results: see CC_TASK_CANCEL_IF_UNUSED. So to stop a
graph, it is enough to release the futures that were made for it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any

from dask._task_spec import Alias, DataNode, Task, convert_legacy_graph
from dask.core import flatten
from dask.utils import key_split

from cudacluster._binding import capi
from cudacluster._client import carrying, handles, large_graphs, literals, submission, transfers
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._dask import packing, stores, task_options
from cudacluster._dask.exchange import p2p
from cudacluster._dask.known_keys import KnownKeys
from cudacluster._serialization import pickling
from cudacluster._worker import coroutines

_GIVEN = Task(None, object)  # This node has no dependencies, and stands for a known value.


def _depth_first(nodes: Mapping[Hashable, Any], keys: list[Hashable]) -> Iterator[Hashable]:
    """Yields `keys` and all they need, each after its dependencies, one branch at a time."""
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


def _run_fused(nodes: Mapping[Hashable, Any], output: Hashable, names: Any, *inputs: Any) -> Any:
    """Runs a fused task. Dask's own function takes longer to order one than most take to run."""
    values = dict(zip(names, inputs))
    nodes = {**nodes, **dict.fromkeys(values, _GIVEN)}
    order = [key for key in _depth_first(nodes, [output]) if key not in values]
    n_readers = Counter(need for key in order for need in nodes[key].dependencies)
    for key in order:
        values[key] = coroutines.resolve(nodes[key](values))
        for need in nodes[key].dependencies:
            n_readers[need] -= 1
            if n_readers[need] == 0:
                del values[need]
    return values[output]


def _submit_task(
    client: Owner,
    task: capi.Task,
    key: Hashable,
    node: Any,
    inputs: dict[Hashable, Future],
    known: literals.Literals,
) -> Future:
    task = packing.adjust(task, node)
    if stores.is_fused(node):
        node = Task(node.key, _run_fused, *node.args)
    label = key_split(key)
    pickled, futures = submission.dump((node, (inputs,), {}), known)
    return Future(client, submission.submit_pickled(client, task, label, pickled, futures), label)


def submit_alone(
    client: Owner, task: capi.Task, key: Hashable, node: Task, inputs: dict[Hashable, Future]
) -> Future:
    """Does for a graph of one task what a Graph does that neither shares results nor writes."""
    if inputs:
        given = {need: DataNode(need, future) for need, future in inputs.items()}
        stores.guard_delayed_targets(given | {key: node})
    future = _submit_task(client, task, key, node, inputs, literals.of_client(client))
    future.key = key
    return future


class Graph:
    """Submits one graph. Closing it stops what is left of the graph.

    The gateway submits for others, so it must not do their writes: see `writes_in_client`.
    """

    def __init__(
        self,
        client: Owner,
        graph: Any,
        options: Mapping[str, Any],
        shares: bool,
        writes_in_client: bool = True,
    ) -> None:
        self._client = client
        self.find_elsewhere: Callable[[list[Hashable]], dict[Hashable, Future]] = lambda keys: {}
        self._shares = shares
        self._tasks = task_options.GraphTasks(client.connection, graph, options)
        given = graph if isinstance(graph, Mapping) else graph.__dask_graph__()
        self._nodes: dict[Hashable, Any] = convert_legacy_graph(given)
        self._origins = p2p.rewrite(self._nodes)
        self._client_writes: set[Hashable] = set()
        if writes_in_client:
            self._client_writes, split_from = stores.separate_client_writes(self._nodes)
            self._origins |= split_from
        else:
            stores.guard_delayed_targets(self._nodes)
        self._n_readers: Counter[Hashable] = Counter()
        self._results: dict[Hashable, Future] = {}  # Each is dropped with its last reader.
        self._given: set[Future] = set()  # These are the caller's, and outlive the graph.
        self._pending_writes: dict[Hashable, None] = {}  # The oldest write is first.
        self._targets: dict[Hashable, Any] = {}  # These results stay in the client.
        self._literals = literals.of_client(client)
        self._data_size = 0  # This counts the bytes of the data nodes that have been put.
        self._warns = writes_in_client  # The gateway's clients have been warned by `distributed`.
        self._digests: dict[Hashable, bytes] = {}  # These are the cluster's keys for the nodes.
        self._found: dict[bytes, Future] = {}  # The cluster has these already, by digest.

    def close(self) -> None:
        """Releases the graph's results now, since a traceback may keep their futures alive.

        It waits until the scheduler knows, so that no client's next graph finds these results.
        """
        futures = {*self._results.values(), *self._found.values()} - self._given
        self._client.connection.release_all([future.id for future in futures])
        if self._digests:
            with suppress(ConnectionError):
                self._client.connection.call("cc_export", None, 0, None)

    def _put(self, value: Any, digest: bytes | None = None) -> Future:
        packed = carrying.pack_without_futures(value)
        self._data_size += packed.size
        hold = partial(Future, self._client, label=type(value).__name__)
        return transfers.put_for_task(
            self._client, packed, hold, key=digest and digest.hex().encode()
        )

    def _inputs_of(self, key: Hashable) -> dict[Hashable, Future]:
        return {need: self._results[need] for need in self._nodes[key].dependencies}

    def _set_result(self, key: Hashable, result: Future) -> None:
        self._results[key] = result
        for need in self._nodes[key].dependencies:
            self._n_readers[need] -= 1
            if self._n_readers[need] == 0:
                del self._results[need]

    def _task_of(self, key: Hashable) -> capi.Task:
        return self._tasks.of(self._origins.get(key, key))

    def _submit_node(self, key: Hashable) -> Future:
        node, digest = self._nodes[key], self._digests.get(key)
        if isinstance(node, Alias):
            return self._results[node.target]
        if isinstance(node, DataNode):
            if isinstance(node.value, Future):
                [future] = adopt(self._client, [node.value])
                if digest not in self._found:
                    self._given.add(future)
                return future
            with suppress(pickling.FutureOutsideTask):
                return self._put(node.value, digest)
        task = self._task_of(key)
        if digest is not None:
            submission.set_key(task, digest)
        return _submit_task(self._client, task, key, node, self._inputs_of(key), self._literals)

    def _run_oldest_write(self) -> None:
        key = next(iter(self._pending_writes))
        inputs = self._inputs_of(key)
        values = transfers.get_all(self._client.connection, list(inputs.values()), None)
        self._set_result(key, self._put(self._nodes[key](dict(zip(inputs, values)))))
        del self._pending_writes[key]

    def _submit_with_writes(self, order: list[Hashable]) -> None:
        """Runs the client's writes as it submits, with the workers a few chunks ahead of them."""
        workers = self._client.connection.describe()["workers"]
        max_pending = 4 * max(sum(worker["nthreads"] for worker in workers), 1)
        fetch = cache(lambda key: self._results[key].fetch())
        for key in order:
            needs = self._nodes[key].dependencies
            while len(self._pending_writes) >= max_pending or not needs.isdisjoint(
                self._pending_writes
            ):
                self._run_oldest_write()
            if key in self._client_writes and not stores.may_leave_client(self._nodes[key], fetch):
                self._pending_writes[key] = None
            else:
                self._set_result(key, self._submit_node(key))
        while self._pending_writes:
            self._run_oldest_write()

    def _as_futures(self, keys: Any) -> Any:
        if isinstance(keys, list):
            return [self._as_futures(key) for key in keys]
        if self._results[keys] not in self._given:
            self._results[keys].key = keys
        return self._targets.get(keys, self._results[keys])

    def _add_missing(self, wanted: list[Hashable]) -> None:
        """Dask turns a future of `distributed` into a reference to a key that the graph lacks."""
        needed = set(wanted).union(*(node.dependencies for node in self._nodes.values()))
        found = self.find_elsewhere([key for key in needed if key not in self._nodes])
        self._nodes |= {key: DataNode(key, future) for key, future in found.items()}

    def _order(self, wanted: list[Hashable]) -> list[Hashable]:
        """Returns the keys to submit, less all that leads only to results that the cluster has."""
        try:
            order = list(_depth_first(self._nodes, wanted))
        except KeyError:
            self._add_missing(wanted)
            order = list(_depth_first(self._nodes, wanted))
        if not self._shares:
            return order
        known = KnownKeys(self._client, self._nodes, self._client_writes, self._task_of)
        self._digests = known.identify(order)
        self._found = known.substitute()
        return list(_depth_first(self._nodes, wanted)) if self._found else order

    def submit(self, keys: Any) -> Any:
        """Returns futures, nested as the keys are. The other results go with their last reader."""
        wanted = list(flatten([keys]))  # type: ignore[no-untyped-call]
        order = self._order(wanted)
        self._n_readers.update(need for key in order for need in self._nodes[key].dependencies)
        self._n_readers.update(wanted)
        try:
            if self._client_writes:
                self._targets = stores.keep_returned_targets(
                    self._nodes, wanted, self._n_readers, self._client_writes
                )
                self._submit_with_writes(order)
            else:
                for key in order:
                    self._set_result(key, self._submit_node(key))
            if self._warns:
                large_graphs.warn_if_large(self._data_size + self._literals.size)
            return self._as_futures(keys)
        except BaseException:
            self.close()
            raise
        finally:
            # The tasks now hold what they need.
            self._literals = literals.of_client(self._client)
            for future in set(self._found.values()).difference(self._results.values()):
                future.release()
            self._found = {}

    def submit_to_keep(self, keys: Any) -> Any:
        """Also fetches the handles of a collection's chunks, which every later use of it needs."""
        futures = self.submit(keys)
        if len(self._results) > 1:
            handles.export(self._results.values())
        return futures
