"""Submits the graphs of `distributed`'s clients, and holds the native future of each wanted key.

As in `distributed`, a key stands for one result for as long as it is wanted. All methods run on one
thread, in the order of the clients' messages. So a graph finds its inputs, even if its client has
released them before the graph's turn came.
"""

import pickle
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

from dask._expr import LLGExpr
from dask._task_spec import DataNode, GraphNode, Task, TaskRef, convert_legacy_graph
from dask.typing import Key
from dask.utils import key_split
from distributed.protocol.serialize import Serialized, deserialize

from cudacluster._client import calls
from cudacluster._client.future import Future
from cudacluster._dask import graphs, task_options
from cudacluster._dask.exchange import patches
from cudacluster.client import Client
from cudacluster.gateway.core.lineage import Step, walk
from cudacluster.gateway.core.roster import AbsentWorker, Roster, as_list

Nodes = Mapping[Key, Any]
Annotations = Mapping[str, Any]
Futures = Mapping[Key, Future | None]  # A key has None while it needs a worker that is absent.


class LostInput(Exception):
    """A graph needs a key that nobody has kept, and that cannot be made again."""


class Request(NamedTuple):
    """A client's graph as it arrived."""

    expression: Serialized | bytes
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


def _load(expression: Serialized | bytes) -> tuple[Nodes, Mapping[str, Mapping[Key, Any]]]:
    try:
        if isinstance(expression, bytes):
            loaded = pickle.loads(expression)
        else:
            loaded = deserialize(expression.header, expression.frames)
    except Exception as error:
        raise RuntimeError(
            "Error during deserialization of the task graph: the scheduler's process needs the "
            "modules that the client has"
        ) from error
    if type(loaded) is LLGExpr:  # This is what `submit` and `get` send. It only wraps a graph.
        return convert_legacy_graph(loaded.operands[0]), {}
    if isinstance(loaded, Mapping):
        return convert_legacy_graph(loaded), {}
    with patches.for_cluster():
        return convert_legacy_graph(loaded.__dask_graph__()), loaded.__dask_annotations__()


def _is_plain_call(node: Task) -> bool:
    """Whether it needs nothing of a graph's conversion, as most of `submit`'s tasks do not.

    Dask's own functions may fuse or write, and those that pack their inputs are placed otherwise.
    """
    function = node.func
    if function is dict or function is list or function is tuple:
        return False
    if str(getattr(function, "__module__", None)).startswith("dask."):
        return False
    return not any(isinstance(each, GraphNode) for each in (*node.args, *node.kwargs.values()))


def _has_failed(step: Step) -> bool:
    return step.future is not None and step.future.status in ("error", "cancelled")


class Results:
    def __init__(self, client: Client, roster: Roster) -> None:
        self._client = client
        self._roster = roster
        self._wanted: dict[Key, Step] = {}
        self._steps: WeakValueDictionary[Key, Step] = WeakValueDictionary()
        # These keys wait for workers. Each keeps the results that it will read, wanted or not.
        self._postponed: dict[Key, dict[Step, Future]] = {}
        self._plain_task = task_options.describe(client.connection, {})
        # This turns the node of a key that a client wants as an actor into one that makes an actor.
        self.as_actor: Callable[[Key, Any], Any] | None = None

    def _step(self, key: Key) -> Step:
        if (step := self._steps.get(key)) is None:
            step = self._steps[key] = Step(key)
        return step

    def _want(self, keys: Iterable[Key]) -> list[Step]:
        steps = list(map(self._step, keys))
        for step in steps:
            self._wanted[step.key] = step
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
            step.read(tuple(map(self._step, step.node.dependencies)))
        return {key: defined[key] for key in nodes if key in defined}

    def _options(self, annotations: Annotations) -> dict[str, Any]:
        options = task_options.from_annotations(annotations)
        if "workers" in options and options.get("allow_other_workers"):
            options["workers"] = [each.id for each in self._roster.select(options["workers"])]
        elif options.get("workers") not in (None, [], ()):
            options["workers"] = self._roster.ids_of(options["workers"])
        return options

    def _graph(
        self, steps: list[Step], inputs: Mapping[Step, Future]
    ) -> tuple[_AnnotatedGraph, dict[str, Any]]:
        """Returns the nodes of the steps, and the options that are the same for all of them."""
        graph = _AnnotatedGraph()
        graph.update((step.key, DataNode(step.key, future)) for step, future in inputs.items())
        graph.update((step.key, step.node) for step in steps)
        if len({id(step.annotations) for step in steps}) == 1:
            return graph, self._options(steps[0].annotations)
        for step in steps:
            for name, value in step.annotations.items():
                graph.annotations.setdefault(name, {})[step.key] = value
        restricted = graph.annotations.get("workers", {})
        for key in restricted:
            restricted[key] = self._options(self._steps[key].annotations).get("workers")
        return graph, {}

    def _needs(self, wanted: list[Step]) -> tuple[list[Step], dict[Step, Future]]:
        """Returns the steps that must run for the wanted ones, and the results that those read."""
        steps: list[Step] = []
        inputs: dict[Step, Future] = {}
        kept: dict[Step, Future] = {}
        for step in walk(wanted, lambda step: () if step in inputs else step.inputs):
            if (future := step.future or kept.get(step)) is not None:
                inputs[step] = future
            elif step.node is None:
                raise LostInput(f"{step.key!r} was released or cancelled")
            else:
                steps.append(step)
                kept |= self._postponed.get(step.key, {})
        return steps, inputs

    def _lacking_workers(self, steps: list[Step]) -> set[Step]:
        """Returns those that are restricted to absent workers, or that depend on such a step."""

        @cache
        def is_absent(workers: tuple[Any, ...]) -> bool:
            try:
                self._roster.ids_of(workers)
            except AbsentWorker:
                return True
            return False

        def lacks_worker(step: Step) -> bool:
            workers = step.annotations.get("workers")
            is_pinned = bool(workers) and not step.annotations.get("allow_other_workers")
            return is_pinned and is_absent(tuple(as_list(workers)))

        first = list(filter(lacks_worker, steps))
        among = set(steps) if first else set()
        return set(walk(first, lambda step: among.intersection(step.readers)))

    def _run(self, wanted: list[Step], order: Nodes, may_share: bool = True) -> Futures:
        steps, inputs = self._needs(wanted)
        if late := self._lacking_workers(steps):
            for step in late.intersection(wanted):
                self._postponed[step.key] = inputs
            kept = inputs
            steps = list(walk(set(wanted) - late, lambda step: () if step in kept else step.inputs))
            inputs = {step: kept[step] for step in steps if step in kept}
            steps = [step for step in steps if step not in kept]
        needed = {step.key: step for step in steps}
        steps = [needed.pop(key) for key in order if key in needed] + list(needed.values())
        graph, options = self._graph(steps, inputs)
        # A wanted key is found here by its name. Only the others need the cluster's digests.
        shares = may_share and any(step.key not in self._wanted for step in steps)
        keys = [step.key for step in steps if step.key in self._wanted]
        submission = graphs.Graph(self._client, graph, options, shares, writes_in_client=False)
        for key, future in zip(keys, submission.submit(keys)):
            self._wanted[key].future = future
            self._postponed.pop(key, None)
        return {step.key: step.future or inputs.get(step) for step in wanted}

    def _run_alone(self, step: Step) -> bool:
        """Submits a task whose inputs all have futures, at a fraction of a graph's cost."""
        inputs: dict[Any, Any] = {each.key: each.future for each in step.inputs}
        if type(step.node) is not Task or None in inputs.values():
            return False
        task = self._plain_task
        if step.annotations:
            try:
                options = self._options(step.annotations)
            except AbsentWorker:
                return False
            task = task_options.describe(self._client.connection, options)
        key, node = step.key, step.node
        if not _is_plain_call(node):
            step.future = graphs.submit_alone(self._client, task, key, node, inputs)
            return True
        args, kwargs = node.args, node.kwargs
        if inputs:
            args = tuple(inputs[a.key] if isinstance(a, TaskRef) else a for a in args)
            kwargs = {k: inputs[a.key] if isinstance(a, TaskRef) else a for k, a in kwargs.items()}
        step.future = calls.submit(self._client, task, node.func, args, kwargs, key, key_split(key))
        return True

    def submit(self, request: Request, keys: list[Key]) -> Futures:
        """Computes keys that have just become wanted."""
        defined = self._define(request, keys)
        if request.observe is not None:
            request.observe({key: step.annotations for key, step in defined.items()})
        wanted = self._want(keys)
        if len(defined) == len(wanted) == 1 and self._run_alone(wanted[0]):
            return {keys[0]: wanted[0].future}
        return self._run(wanted, defined, may_share=not request.actors)

    def resume(self, keys: list[Key]) -> Futures:
        """Submits those of the postponed keys whose workers have come."""
        return self._run(self._find(keys), {})

    def hold(self, futures: Mapping[Key, Future]) -> None:
        """The keys stand for data from elsewhere, whatever tasks they had before."""
        for step in self._want(futures):
            step.future, step.node, step.inputs = futures[step.key], None, ()
            self._postponed.pop(step.key, None)

    def drop(self, keys: Iterable[Key]) -> None:
        """The keys' tasks stop, unless other tasks need them."""
        for key in keys:
            self._postponed.pop(key, None)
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
            return _has_failed(step) or (step.future is None and step.key not in self._postponed)

        failed = filter(has_no_result, self._find(keys))
        causes = walk(failed, lambda step: filter(has_no_result, step.inputs))
        wanted = (step for step in causes if step.key in self._wanted)
        found = walk(wanted, lambda step: filter(has_no_result, step.readers))
        return [step.key for step in found if step.key in self._wanted]

    def node_of(self, key: Key) -> Any:
        return getattr(self._steps.get(key), "node", None)

    def compute(self, keys: list[Key]) -> Futures:
        """Runs the keys' tasks again, and those of their inputs that were not kept."""
        steps = self._want(keys)
        for step in steps:
            step.future = None
        return self._run(steps, {})
