"""Submits a Dask graph as tasks. This module imports Dask, so it is loaded only for a graph.

`extension/client/graph/model.h` lists the passes. A graph's tasks run only for the sake of their
results: see CC_TASK_CANCEL_IF_UNUSED. So to stop a graph, it is enough to release its futures.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from dask._task_spec import DataNode, Task, convert_legacy_graph
from dask.core import flatten
from dask.utils import ensure_dict

from cudacluster._binding import capi
from cudacluster._binding.compiled_client import Nodes
from cudacluster._client import handles, large_graphs
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._dask import layers, stores, task_options
from cudacluster._dask.client_writes import ClientWrites
from cudacluster._dask.exchange import p2p, patches
from cudacluster._dask.known_keys import KnownKeys
from cudacluster._dask.reading import Kind, Source
from cudacluster._dask.submitting import Submitter

_REWRITTEN = frozenset((*stores.WRITERS, "p2p_barrier"))


def _needs_rewriting(nodes: Nodes) -> bool:
    names = [getattr(each, "__name__", None) for each in nodes.list_values(Kind.CONSTANT)]
    return any(type(name) is str and name in _REWRITTEN for name in names)


def _lacking(missing: list[Hashable]) -> KeyError:
    return KeyError(f"the graph lacks the key {missing[0]!r}")


def submit_alone(
    client: Owner, task: capi.Task, key: Hashable, node: Task, inputs: dict[Hashable, Future]
) -> Future:
    """Does for a graph of one task what a Graph does that neither shares results nor writes."""
    definitions: stores.Nodes = {need: DataNode(need, future) for need, future in inputs.items()}
    definitions[key] = node
    if inputs:
        stores.guard_delayed_targets(definitions)
    nodes = Nodes()
    if missing := nodes.read(Source(definitions), [key]):
        raise _lacking(missing)
    submitter = Submitter(client, task_options.pair_of(task), KnownKeys(client))
    with submitter.batch:
        future: Future = nodes.submit(submitter, False)[0]
    if future not in inputs.values():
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
        self._graph = graph
        self._options = options
        self._shares = shares
        self._writes_in_client = writes_in_client
        self.find_elsewhere: Callable[[list[Hashable]], dict[Hashable, Future]] = lambda keys: {}
        self._nodes = Nodes()
        self._writes: ClientWrites | None = None
        self._results: list[Future] = []  # Each wanted key has one.
        self._given: set[Future] = set()  # These are the caller's, and outlive the graph.

    def close(self) -> None:
        """Releases the graph's results now, since a traceback may keep their futures alive.

        It waits until the scheduler knows, so that no client's next graph finds these results.
        """
        futures = {*self._results, *(self._writes.futures() if self._writes else ())}
        self._client.connection.release_all([future.id for future in futures - self._given])
        if self._shares:
            with suppress(ConnectionError):
                self._client.connection.call("cc_export", None, 0, None)

    def _read_layers(self, wanted: list[Hashable]) -> Source | None:
        """Returns None unless the nodes could be read without Dask's optimizer."""
        source = layers.source_of(self._graph)
        if source is None or self._nodes.read(source, wanted):
            return None
        if _needs_rewriting(self._nodes) or (source.fuses and layers.merges_slices(self._nodes)):
            return None
        return source

    def _read(self, source: Source, wanted: list[Hashable]) -> None:
        """Dask turns a future of `distributed` into a reference to a key that the graph lacks."""
        if missing := self._nodes.read(source, wanted):
            found = self.find_elsewhere(missing)
            source.definitions |= {key: DataNode(key, future) for key, future in found.items()}
            if missing := self._nodes.read(source, wanted):
                raise _lacking(missing)

    def _rewrite(
        self, source: Source, wanted: list[Hashable], tasks: task_options.GraphTasks
    ) -> None:
        """Replaces the P2P shuffles, and sets apart the writes that the client must do."""
        nodes = source.definitions = convert_legacy_graph(source.definitions)
        tasks.origins |= p2p.rewrite(nodes)
        if not self._writes_in_client:
            stores.guard_delayed_targets(nodes)
            return
        keys, split_from = stores.separate_client_writes(nodes)
        tasks.origins |= split_from
        if keys:
            client = self._client
            self._writes = ClientWrites(
                client,
                nodes,
                keys,
                wanted,
                lambda key, inputs: submit_alone(client, tasks.of(key)[0], key, nodes[key], inputs),
            )
            source.deferred = self._writes.needs

    def _read_dasks(self, wanted: list[Hashable]) -> task_options.GraphTasks:
        graph = self._graph
        tasks = task_options.GraphTasks(self._client.connection, graph, self._options)
        with patches.for_cluster():
            definitions = graph if isinstance(graph, Mapping) else graph.__dask_graph__()
        source = Source(ensure_dict(definitions, copy=True))
        self._read(source, wanted)
        if _needs_rewriting(self._nodes):
            self._rewrite(source, wanted, tasks)
            self._read(source, wanted)
        return tasks

    def _submit(self, wanted: list[Hashable], known: KnownKeys) -> None:
        layered = self._read_layers(wanted)
        if layered is not None:
            fuses = layered.fuses
            tasks = task_options.GraphTasks(self._client.connection, None, self._options)
        else:
            tasks = self._read_dasks(wanted)
            fuses = self._writes is None and layers.is_of_frames(self._graph)
        given = self._nodes.list_values(Kind.FUTURE)
        own = dict(zip(given, adopt(self._client, given)))
        self._given = {*given, *own.values()}
        if self._shares:
            known.substitute(self._nodes, tasks.workers())
        submitter = Submitter(self._client, tasks.pairs(), known)
        submitter.deferred = self._writes
        with submitter.batch:
            self._results = [own.get(f, f) for f in self._nodes.submit(submitter, fuses)]
        if self._writes_in_client:  # The gateway's clients have been warned by `distributed`.
            large_graphs.warn_if_large(submitter.size)

    def _nest(self, keys: Any, results: Iterator[Future]) -> Any:
        if isinstance(keys, list):
            return [self._nest(key, results) for key in keys]
        future = next(results)
        if future not in self._given:
            future.key = keys
        return self._writes.targets.get(keys, future) if self._writes else future

    def submit(self, keys: Any) -> Any:
        """Returns futures, nested as the keys are. The other results go with their last reader."""
        known = KnownKeys(self._client)
        try:
            try:
                self._submit(list(flatten([keys])), known)  # type: ignore[no-untyped-call]
            finally:
                # The tasks now hold what they need.
                self._nodes.clear()
                for future in set(known.found.values()).difference(self._results):
                    future.release()
            return self._nest(keys, iter(self._results))
        except BaseException:
            self.close()
            raise

    def submit_to_keep(self, keys: Any) -> Any:
        """Also fetches the handles of a collection's chunks, which every later use of it needs."""
        futures = self.submit(keys)
        if len(self._results) > 1:
            handles.export(self._results)
        return futures
