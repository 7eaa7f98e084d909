"""`Gateway`: the scheduler that `distributed`'s clients and workers talk to.

It schedules nothing and stores no result. Graphs and data go to the cluster through a native client,
and `distributed`'s own extensions serve locks, queues, variables and events.
"""

import logging
from collections.abc import Callable, Collection
from typing import Any, Self

from dask.typing import Key
from distributed.comm.core import Comm
from distributed.scheduler import DEFAULT_EXTENSIONS, MemoryState
from tornado.ioloop import PeriodicCallback

from cudacluster.client import Client
from cudacluster.gateway.actors import Actors
from cudacluster.gateway.backlog import Backlog
from cudacluster.gateway.comm import WithoutHTTP
from cudacluster.gateway.data import Data
from cudacluster.gateway.datasets import Datasets
from cudacluster.gateway.handles import Handles
from cudacluster.gateway.leases import Leases
from cudacluster.gateway.lifecycle import Lifecycle
from cudacluster.gateway.placement import Placement
from cudacluster.gateway.records import Records
from cudacluster.gateway.replay import Replay
from cudacluster.gateway.results import Results
from cudacluster.gateway.roster import Roster
from cudacluster.gateway.scaling import Scaling
from cudacluster.gateway.task_stream import TaskStream
from cudacluster.gateway.tasks import Tasks
from cudacluster.gateway.worker_services import WorkerServices

logger = logging.getLogger("distributed.scheduler")

_STOCK_EXTENSIONS = ("events", "memory_sampler", "multi_locks", "queues", "semaphores", "variables")

EXTENSIONS: dict[str, Callable[["Gateway"], object]] = {
    **{name: DEFAULT_EXTENSIONS[name] for name in _STOCK_EXTENSIONS},
    "actors": Actors,
    "backlog": Backlog,
    "data": Data,
    "datasets": Datasets,
    "handles": Handles,
    "leases": Leases,
    "lifecycle": Lifecycle,
    "placement": Placement,
    "replay": Replay,
    "scaling": Scaling,
    "task_stream": TaskStream,
    "tasks": Tasks,
}

# The native scheduler decides when a worker is lost, and the cluster's owner when it ends.
_UNWANTED_CHECKS = ("idle-timeout", "no-workers-timeout", "worker-ttl")

_ROSTER_INTERVAL = 0.5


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

    @property
    def memory(self) -> MemoryState:
        return MemoryState.sum(*(each.state.memory for each in self.roster.select()))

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

    def client_desires_keys(self, keys: Collection[Key], client: str) -> None:
        self.records.want(keys, client)

    def client_releases_keys(
        self, keys: Collection[Key], client: str, stimulus_id: str | None = None
    ) -> None:
        self.records.release(keys, client)
