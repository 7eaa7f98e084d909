"""The methods of `Client` for Dask's graphs and collections. Dask is imported on their first use."""

import importlib
import sys
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import closing
from typing import Any

from cudacluster._client.future import Future
from cudacluster._client.methods.data import DataMethods
from cudacluster._client.methods.whereabouts import held_futures
from cudacluster._dask import integration, task_options

_SEQUENCES = (list, tuple, set, frozenset)


def _evaluate(verb: str, collections: Any, optimize: bool, get: Callable[[Any, Any], Any]) -> Any:
    """Calls `dask.compute` or `dask.persist` on a collection or several, with scheduler `get`."""
    is_many = isinstance(collections, _SEQUENCES)
    results = getattr(importlib.import_module("dask"), verb)(
        *(collections if is_many else [collections]), scheduler=get, optimize_graph=optimize
    )
    return list(results) if is_many else results[0]


def _as_collection(value: Any) -> Any:
    is_container = isinstance(value, list | tuple | set | dict | Iterator)
    return importlib.import_module("dask").delayed(value) if is_container else value


class GraphMethods(DataMethods):
    @abstractmethod
    def _submit_actors(self, method: str, /, *args: Any, **options: Any) -> Any:
        """Calls a method of `distributed`'s client, which alone makes actors."""

    @abstractmethod
    def _find_elsewhere(self, keys: list[Hashable]) -> dict[Hashable, Future]:
        """Returns futures for those of the keys that belong to futures of `distributed`."""

    @abstractmethod
    def _note_computation(self) -> None: ...

    def get(
        self,
        dsk: Any,
        keys: Any,
        sync: bool = True,
        *,
        asynchronous: bool | None = None,
        **options: Any,
    ) -> Any:
        """Computes keys of a Dask graph. Options of other schedulers are ignored.

        After a failure or Ctrl-C the rest of the graph stops. With `pure=False` it runs whole, and
        shares no result with other graphs.
        """
        integration.check_version()
        from cudacluster._dask import graphs, local  # These import Dask, which is optional.

        integration.check_keys(keys)
        sync = sync and not integration.is_persist(sys._getframe(1))
        if task_options.has_actors(options):
            options |= {"sync": sync, "asynchronous": asynchronous}
            return self._submit_actors("get", dsk, keys, **options)
        # No function gets a graph's keywords, so the short name cannot collide.
        options.setdefault("cudacluster_deadline", options.get("deadline"))
        shares = options.pop("pure", None) is not False
        graph = graphs.Graph(self, dsk, task_options.take(options), shares)
        graph.find_elsewhere = self._find_elsewhere
        self._note_computation()
        if not sync:
            local.callback.register()  # A local scheduler may be given these futures.
            return graph.submit_to_keep(keys)
        if self.asynchronous if asynchronous is None else asynchronous:
            return self.gather(graph.submit(keys), asynchronous=True)
        with closing(graph):
            return self.gather(graph.submit(keys), asynchronous=False)

    def compute(
        self,
        collections: Any,
        sync: bool = False,
        optimize_graph: bool = True,
        *,
        traverse: bool = True,
        **options: Any,
    ) -> Any:
        """Returns a future for each Dask collection. A graph runs only while its future lives.

        With `traverse`, a dict or a nested container has one future too.
        """
        if traverse:
            is_many = isinstance(collections, _SEQUENCES)
            collections = (
                [*map(_as_collection, collections)] if is_many else _as_collection(collections)
            )
        blocks = sync and not self.asynchronous
        results = _evaluate(
            "compute",
            collections,
            optimize_graph,
            lambda dsk, keys: self.get(dsk, keys, sync=blocks, **options),
        )
        has_futures = sync and (not blocks or _has_future(collections))
        return self.gather(results) if has_futures else results

    def persist(self, collections: Any, optimize_graph: bool = True, **options: Any) -> Any:
        """Returns the same collections, made of futures whose results stay on the workers."""
        options["sync"] = False
        return _evaluate(
            "persist", collections, optimize_graph, lambda dsk, keys: self.get(dsk, keys, **options)
        )

    def normalize_collection(self, collection: Any) -> Any:
        """Returns the collection with this client's futures in place of the tasks of their keys."""
        futures = held_futures(self)
        counts = Counter(each.name for each in futures)
        graph = dict(collection.__dask_graph__())
        known = {f.name: f for f in futures if f.name in graph and counts[f.name] == 1}
        if not known:
            return collection
        cull = importlib.import_module("dask.optimization").cull
        graph, _ = cull(graph | known, collection.__dask_keys__())
        rebuild, state = collection.__dask_postpersist__()
        return rebuild(graph, *state)


def _has_future(collections: Any) -> bool:
    given = collections if isinstance(collections, _SEQUENCES) else [collections]
    return any(isinstance(each, Future) for each in given)
