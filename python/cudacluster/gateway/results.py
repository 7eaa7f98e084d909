"""Submits the graphs of `distributed`'s clients, and holds the native future of each wanted key.

As in `distributed`, a key stands for one result for as long as it is wanted. All methods run on one
thread, in the order of the clients' messages. So a graph finds its inputs, even if its client has
released them before the graph's turn came.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from dask._task_spec import DataNode, convert_legacy_graph
from dask.typing import Key
from distributed.protocol.serialize import Serialized, deserialize

from cudacluster._client.future import Future
from cudacluster._dask import graphs, task_options
from cudacluster.client import Client
from cudacluster.gateway.lineage import Step, walk
from cudacluster.gateway.roster import Roster

Nodes = Mapping[Key, Any]
Annotations = Mapping[str, Any]


class LostInput(Exception):
    """A graph needs a key that nobody has kept, and that cannot be made again."""


class Request(NamedTuple):
    """A client's graph as it arrived."""

    expression: Serialized
    annotations: Annotations  # These are for all of its keys.
    actors: Collection[Key]
    # This is given the annotations of each key that is to be computed, before any is submitted.
    observe: Callable[[dict[Key, Annotations]], object] | None = None


class _AnnotatedGraph(dict[Key, Any]):
    """Nodes, with their annotations in the form that a Dask expression gives them."""

    def __init__(self) -> None:
        self.annotations: dict[str, dict[Key, Any]] = {}

    def __dask_annotations__(self) -> dict[str, dict[Key, Any]]:
        return self.annotations


def _load(expression: Serialized) -> tuple[Nodes, Mapping[str, Mapping[Key, Any]]]:
    try:
        loaded = deserialize(expression.header, expression.frames)
    except Exception as error:
        raise RuntimeError(
            "Error during deserialization of the task graph: the scheduler's process needs the "
            "modules that the client has"
        ) from error
    if isinstance(loaded, Mapping):
        return convert_legacy_graph(loaded), {}
    return convert_legacy_graph(loaded.__dask_graph__()), loaded.__dask_annotations__()


def _has_failed(step: Step) -> bool:
    return step.future is not None and step.future.status in ("error", "cancelled")


class Results:
    def __init__(self, client: Client, roster: Roster) -> None:
        self._client = client
        self._roster = roster
        self._wanted: dict[Key, Step] = {}
        self._steps: WeakValueDictionary[Key, Step] = WeakValueDictionary()
        # This turns the node of a key that a client wants as an actor into one that makes an actor.
        self.as_actor: Callable[[Key, Any], Any] | None = None

    def _step(self, key: Key) -> Step:
        if (step := self._steps.get(key)) is None:
            step = self._steps[key] = Step(key)
        return step

    def _want(self, keys: Iterable[Key]) -> list[Step]:
        steps = [self._step(key) for key in keys]
        self._wanted.update((step.key, step) for step in steps)
        return steps

    def _define(self, request: Request, keys: list[Key]) -> dict[Key, Step]:
        """Gives a step to each node that the keys need. Returns those, in the graph's order."""
        nodes, by_key = _load(request.expression)
        is_uniform = not by_key and not any(map(callable, request.annotations.values()))
        defined: dict[Key, Step] = {}
        stack = list(keys)
        while stack:
            key = stack.pop()
            if key in defined or key not in nodes or (step := self._step(key)).future is not None:
                continue
            defined[key], step.node, step.annotations = step, nodes[key], request.annotations
            if not is_uniform:
                own = {
                    name: each[key] for name, each in by_key.items() if each.get(key) is not None
                }
                step.annotations = task_options.for_key(request.annotations, key) | own
            if key in request.actors:
                assert self.as_actor is not None
                step.node = self.as_actor(key, step.node)
            stack += step.node.dependencies
        for step in defined.values():
            step.read([self._step(need) for need in step.node.dependencies])
        return {key: defined[key] for key in nodes if key in defined}

    def _options(self, annotations: Annotations) -> dict[str, Any]:
        options = task_options.from_annotations(annotations)
        if "workers" in options and options.get("allow_other_workers"):
            options["workers"] = [each.id for each in self._roster.select(options["workers"])]
        elif options.get("workers") not in (None, [], ()):
            options["workers"] = self._roster.ids_of(options["workers"])
        return options

    def _graph(self, steps: list[Step]) -> tuple[_AnnotatedGraph, dict[str, Any]]:
        """Returns the nodes of the steps, and the options that are the same for all of them."""
        graph = _AnnotatedGraph()
        to_run = []
        for step in steps:
            if step.future is not None:
                graph[step.key] = DataNode(step.key, step.future)
            elif step.node is None:
                raise LostInput(f"{step.key!r} was released or cancelled")
            else:
                graph[step.key] = step.node
                to_run.append(step)
        if len({id(step.annotations) for step in to_run}) == 1:
            return graph, self._options(to_run[0].annotations)
        for step in to_run:
            for name, value in step.annotations.items():
                graph.annotations.setdefault(name, {})[step.key] = value
        restricted = graph.annotations.get("workers", {})
        for key in restricted:
            restricted[key] = self._options(self._steps[key].annotations).get("workers")
        return graph, {}

    def _run(self, wanted: list[Step], order: Nodes, may_share: bool = True) -> dict[Key, Future]:
        found = walk(wanted, lambda step: step.inputs if step.future is None else ())
        needed = {step.key: step for step in found}
        steps = [needed.pop(key) for key in order if key in needed] + list(needed.values())
        graph, options = self._graph(steps)
        # A wanted key is found here by its name. Only the others need the cluster's digests.
        shares = may_share and any(key not in self._wanted for key in graph)
        keys = [step.key for step in steps if step.future is None and step.key in self._wanted]
        submission = graphs.Graph(self._client, graph, options, shares, writes_in_client=False)
        futures = dict(zip(keys, submission.submit(keys)))
        for key, future in futures.items():
            self._wanted[key].future = future
        return futures

    def submit(self, request: Request, keys: list[Key]) -> dict[Key, Future]:
        """Computes keys that have just become wanted."""
        defined = self._define(request, keys)
        if request.observe is not None:
            request.observe({key: step.annotations for key, step in defined.items()})
        return self._run(self._want(keys), defined, may_share=not request.actors)

    def hold(self, futures: Mapping[Key, Future]) -> None:
        """The keys stand for data from elsewhere, whatever tasks they had before."""
        for step in self._want(futures):
            step.future, step.node, step.inputs = futures[step.key], None, []

    def drop(self, keys: Iterable[Key]) -> None:
        """The keys' tasks stop, unless other tasks need them."""
        for key in keys:
            if (step := self._wanted.pop(key, None)) is not None:
                step.future = None

    def _find(self, keys: Iterable[Key]) -> list[Step]:
        return [self._wanted[key] for key in keys if key in self._wanted]

    def dependents(self, keys: Iterable[Key]) -> list[Key]:
        """Returns the keys, and the wanted keys that depend on them however indirectly."""
        found = walk(self._find(keys), attrgetter("readers"))
        return [step.key for step in found if step.key in self._wanted]

    def failed_with(self, keys: Iterable[Key]) -> list[Key]:
        """Returns the wanted keys that have failed for the same causes as these."""

        def has_no_result(step: Step) -> bool:
            return step.future is None or _has_failed(step)

        failed = filter(has_no_result, self._find(keys))
        causes = walk(failed, lambda step: filter(has_no_result, step.inputs))
        wanted = (step for step in causes if step.key in self._wanted)
        found = walk(wanted, lambda step: filter(has_no_result, step.readers))
        return [step.key for step in found if step.key in self._wanted]

    def node_of(self, key: Key) -> Any:
        return getattr(self._steps.get(key), "node", None)

    def compute(self, keys: list[Key]) -> dict[Key, Future]:
        """Runs the keys' tasks again, and those of their inputs that were not kept."""
        steps = self._want(keys)
        for step in steps:
            step.future = None
        return self._run(steps, {})
