"""`Gateway`: the scheduler that `distributed`'s clients and workers talk to.

It schedules nothing and stores no result. Graphs and data go to the cluster through a native client,
and `distributed`'s own extensions serve locks, queues, variables and events.
"""

import asyncio
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import Any, Self

from dask.typing import Key
from distributed.comm.core import Comm
from distributed.protocol.serialize import Serialized
from distributed.scheduler import DEFAULT_EXTENSIONS, Computation, TaskState
from tornado.ioloop import PeriodicCallback

from cudacluster.client import Client
from cudacluster.gateway.actors import Actors
from cudacluster.gateway.comm import WithoutHTTP
from cudacluster.gateway.data import Data
from cudacluster.gateway.datasets import Datasets
from cudacluster.gateway.handles import Handles
from cudacluster.gateway.leases import Leases
from cudacluster.gateway.lifecycle import Lifecycle
from cudacluster.gateway.placement import Placement
from cudacluster.gateway.records import Records
from cudacluster.gateway.replay import Replay
from cudacluster.gateway.results import Request, Results
from cudacluster.gateway.roster import Roster
from cudacluster.gateway.scaling import Scaling
from cudacluster.gateway.task_stream import TaskStream
from cudacluster.gateway.worker_services import WorkerServices

logger = logging.getLogger("distributed.scheduler")

_STOCK_EXTENSIONS = ("events", "multi_locks", "queues", "semaphores", "variables")

EXTENSIONS: dict[str, Callable[["Gateway"], object]] = {
    **{name: DEFAULT_EXTENSIONS[name] for name in _STOCK_EXTENSIONS},
    "actors": Actors,
    "data": Data,
    "datasets": Datasets,
    "handles": Handles,
    "scaling": Scaling,
    "leases": Leases,
    "lifecycle": Lifecycle,
    "placement": Placement,
    "replay": Replay,
    "task_stream": TaskStream,
}

# The native scheduler decides when a worker is lost, and the cluster's owner when it ends.
_UNWANTED_CHECKS = ("idle-timeout", "no-workers-timeout", "worker-ttl")

_ROSTER_INTERVAL = 0.5

# A client marks retried futures as pending when it has the answer to its request. Their outcomes
# come by another connection and may overtake that answer, so they are repeated after this time.
_REPEAT_AFTER_RETRY = 0.5


class Gateway(WithoutHTTP, WorkerServices):
    """`client` is for the gateway alone, and whoever made it closes it after the gateway."""

    def __init__(self, *, client: Client, **keywords: Any) -> None:
        super().__init__(extensions={}, **keywords)
        for name in _UNWANTED_CHECKS:
            self.periodic_callbacks.pop(name, None)
        self.client = client
        self.roster = Roster(client)
        self.results = Results(client, self.roster)
        self.records = Records(self)
        self.handlers["identity"] = self._current_identity
        self.every(_ROSTER_INTERVAL, "roster", self._watch_cluster)
        self.serve_workers()
        for name, extension in EXTENSIONS.items():
            self.extensions[name] = extension(self)

    async def start_unsafe(self) -> Self:
        await self.roster.refresh()
        return await super().start_unsafe()

    async def close(self, *args: Any, **kwargs: Any) -> None:
        await super().close(*args, **kwargs)
        self.records.thread.stop()

    def identity(self, n_workers: int = -1) -> dict[str, Any]:
        return super().identity() | self.roster.identity(n_workers)

    async def _current_identity(self, n_workers: int = -1) -> dict[str, Any]:
        await self.roster.refresh()
        return self.identity(n_workers)

    async def _watch_cluster(self) -> None:
        try:
            await self.roster.refresh()
        except ConnectionError:
            await self.close(reason="the cluster has stopped")

    def every(self, seconds: float, name: str, function: Callable[[], Any]) -> None:
        """Has the function called for as long as the gateway runs. Call it before the start."""
        self.periodic_callbacks[name] = PeriodicCallback(function, 1000 * seconds)

    def open_comms(self) -> list[Comm]:
        """The connections that others have made to the gateway."""
        return [each for each in self._comms if not each.closed()]

    def get_task_stream(self, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        """`performance_report` calls this."""
        entries: list[dict[str, Any]] = self.extensions["task_stream"].select(*args, **kwargs)
        return entries

    def tell_plugins(self, event: str, *args: Any, **kwargs: Any) -> None:
        for plugin in list(self.plugins.values()):
            try:
                getattr(plugin, event)(*args, **kwargs)
            except Exception:
                logger.exception("A plugin's %s failed", event)

    def _note_computation(self, code: Any, annotations: Mapping[str, Any]) -> None:
        """Graphs whose keys are wanted at the same time form one computation."""
        if not self.tasks or not self.computations:
            self.computations.append(Computation())
        if code:
            self.computations[-1].code.add(code)
        self.computations[-1].annotations.update(annotations)

    def update_graph(  # type: ignore[override]
        self,
        client: str,
        expr_ser: Serialized,
        keys: Collection[Key],
        actors: bool | Collection[Key] | None = None,
        code: Any = (),
        annotations: Mapping[str, Any] | None = None,
        **ordering: Any,
    ) -> None:
        """Hints on the order of tasks are ignored, since the native scheduler finds its own."""
        annotations = annotations or {}
        actors = set(keys if actors is True else actors or ())
        self._note_computation(code, annotations)
        new = self.records.add(keys, client)
        for record in new:
            record.actor = record.key in actors
            record.is_alone = len(keys) == 1 and not record.actor
            record.annotations = dict(annotations) or None
        if self.plugins:
            self.tell_plugins(
                "update_graph",
                self,
                client=client,
                keys=set(keys),
                tasks=list(keys),
                annotations={name: dict.fromkeys(keys, each) for name, each in annotations.items()},
                priority={},
                stimulus_id="update-graph",
            )
        request = Request(expr_ser, annotations, actors)
        self.records.start(new, partial(self.results.submit, request))

    def client_desires_keys(self, keys: Collection[Key], client: str) -> None:
        self.records.want(keys, client)

    def client_releases_keys(
        self, keys: Collection[Key], client: str, stimulus_id: str | None = None
    ) -> None:
        self.records.release(keys, client)

    async def stimulus_cancel(  # type: ignore[override]
        self, keys: Collection[Key], client: str, force: bool, reason: str, msg: str
    ) -> None:
        """Cancels the keys and their dependents. Without `force`, others keep what they want."""
        self.log_event(client, {"action": "cancel", "count": len(keys), "force": force})

        def may_cancel(record: TaskState) -> bool:
            return force or all(each.client_key == client for each in record.who_wants or ())

        named = [each.key for each in self.records.find(keys) if may_cancel(each)]
        affected = self.records.thread.call(self.results.dependents, named)
        # The client has cancelled its futures of these keys, and may have made new ones since.
        self.records.release(keys, client)
        records = self.records.find(await affected)
        self.records.cancel(list(filter(may_cancel, records)), reason, msg)

    async def stimulus_retry(  # type: ignore[override]
        self, keys: Collection[Key], client: str | None = None
    ) -> list[Key]:
        """Returns the keys that the client wants, of those that are computed again."""
        failed = await self.records.thread.call(self.results.failed_with, keys)
        records = self.records.find(failed)
        own = []
        for record in records:
            for each in record.who_wants or ():
                if each.client_key == client:
                    own.append(record.key)
                else:
                    self.client_send(each.client_key, {"op": "task-retried", "key": record.key})
        self.records.start(records, self.results.compute)
        if client is not None:
            self.log_event(client, {"action": "retry", "count": len(keys)})
            asyncio.get_running_loop().call_later(_REPEAT_AFTER_RETRY, self._repeat, own, client)
        return own

    def _repeat(self, keys: Iterable[Key], client: str) -> None:
        for record in self.records.find(keys):
            self.records.report(record, client)
