"""Collects a task's options from the keywords of `distributed` and from `dask.annotate`."""

import marshal
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from cudacluster._binding import capi
from cudacluster._client import digests, submission
from cudacluster._client.connection import Connection

# This maps each keyword or annotation to its parameter of describe_task(). Other annotations are
# for plugins, and mean nothing to the scheduler.
_NAMES = {
    "allow_other_workers": "allow_other_workers",
    "cudacluster_deadline": "deadline",
    "priority": "priority",
    "resources": "resources",
    "retries": "retries",
    "workers": "workers",
}
_WITHOUT_EFFECT = ("fifo_timeout", "actor", "actors")  # A call with actors does not come here.

# The second of these serves a task that only packs its inputs, and keeps it where they are.
Pair = tuple[capi.Task, capi.Task]


def from_annotations(annotations: Mapping[str, Any]) -> dict[str, Any]:
    return {_NAMES[name]: value for name, value in annotations.items() if name in _NAMES}


def has_actors(keywords: Mapping[str, Any]) -> bool:
    """`actors` may be a Dask collection, which has no truth value."""
    given = keywords.get("actor"), keywords.get("actors")
    return any(each is not None and each is not False for each in given)


def take(keywords: dict[str, Any]) -> dict[str, Any]:
    """Removes the keywords that are for the scheduler, and adds the annotations in force."""
    get_annotations = getattr(sys.modules.get("dask.base"), "get_annotations", dict)
    options = from_annotations(get_annotations())
    if not keywords:
        return options
    for key in _WITHOUT_EFFECT:
        keywords.pop(key, None)
    for key, name in _NAMES.items():
        if (value := keywords.pop(key, None)) is not None:
            options[name] = value
    return options


def for_key(options: Mapping[str, Any], key: Hashable) -> dict[str, Any]:
    """Returns the options for one key. An annotation may be a function of the key."""
    return {name: value(key) if callable(value) else value for name, value in options.items()}


def _of_graph(graph: Any) -> Mapping[str, Mapping[Hashable, Any]]:
    """Returns each annotation's values by key. The graph is an expression, or has layers."""
    if hasattr(graph, "__dask_annotations__"):
        found: Mapping[str, Mapping[Hashable, Any]] = graph.__dask_annotations__()
        return found
    by_name: dict[str, dict[Hashable, Any]] = {}
    for layer in getattr(graph, "layers", {}).values():
        for name, value in (layer.annotations or {}).items():
            values = {key: value(key) if callable(value) else value for key in layer}
            by_name.setdefault(name, {}).update(values)
    return by_name


def describe(connection: Connection, options: Mapping[str, Any]) -> capi.Task:
    """Returns the cc_task of a graph's node, which runs only while its result is needed."""
    task = submission.describe_task(connection, **options)
    task.flags |= capi.TASK_CANCEL_IF_UNUSED | capi.TASK_IN_ORDER
    return task


def pair_of(task: capi.Task) -> Pair:
    """The copy points into the given task, so the two must be kept together."""
    staying = capi.Task.from_buffer_copy(task)
    staying.flags |= capi.TASK_STAY_WITH_INPUTS
    return task, staying


class GraphTasks:
    """The cc_task of each key. As in `distributed`, a key's annotations beat the call's options."""

    def __init__(self, connection: Connection, graph: Any, options: Mapping[str, Any]) -> None:
        self._connection = connection
        self._options = options
        annotations = _of_graph(graph).items()
        self._by_key = {_NAMES[name]: values for name, values in annotations if name in _NAMES}
        self._described: dict[str, Pair] = {}
        self.origins: dict[Hashable, Hashable] = {}  # Each of these keys has the other's options.
        is_uniform = not self._by_key and not any(map(callable, options.values()))
        self._for_all = pair_of(describe(connection, options)) if is_uniform else None

    def of(self, key: Hashable) -> Pair:
        if self._for_all is not None:
            return self._for_all
        key = self.origins.get(key, key)
        options = for_key(self._options, key)
        for name, values in self._by_key.items():
            if values.get(key) is not None:
                options[name] = values[key]
        text = repr(options)
        if text not in self._described:
            self._described[text] = pair_of(describe(self._connection, options))
        return self._described[text]

    def pairs(self) -> Pair | Callable[[Hashable], Pair]:
        return self._for_all or self.of

    def _workers_of(self, key: Hashable) -> bytes:
        return marshal.dumps(digests.workers_of(self.of(key)[0]), 2)

    def workers(self) -> bytes | Callable[[Hashable], bytes]:
        """Returns what stands for the workers in a digest, or a function that does for a key."""
        return self._workers_of if self._for_all is None else self._workers_of(None)
