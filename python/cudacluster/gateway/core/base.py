"""What the gateway's extensions build on: the native client, the roster and the wanted keys."""

from collections.abc import Callable, Collection
from typing import Any, Self

from dask.typing import Key
from distributed.comm.core import Comm
from distributed.scheduler import MemoryState
from tornado.ioloop import PeriodicCallback

from cudacluster.client import Client
from cudacluster.gateway.comm import WithoutHTTP
from cudacluster.gateway.core.records import Records
from cudacluster.gateway.core.results import Results
from cudacluster.gateway.core.roster import Roster
from cudacluster.gateway.core.worker_services import WorkerServices

# The native scheduler decides when a worker is lost, and the cluster's owner when it ends.
_UNWANTED_CHECKS = ("idle-timeout", "no-workers-timeout", "worker-ttl")

_ROSTER_INTERVAL = 0.5


class GatewayCore(WithoutHTTP, WorkerServices):
    """`client` is for the gateway alone, and whoever made it closes it after the gateway."""

    def __init__(self, *, client: Client, **keywords: Any) -> None:
        super().__init__(extensions={}, **keywords)
        for name in _UNWANTED_CHECKS:
            self.periodic_callbacks.pop(name, None)
        self.client = client
        self.roster = Roster(client)
        self.results = Results(client, self.roster)
        self.records = Records(self, client.connection, self.roster, self.results)
        self.handlers["identity"] = self._current_identity
        self.every(_ROSTER_INTERVAL, "roster", self._watch_cluster)
        self.serve_workers()

    async def start_unsafe(self) -> Self:
        await self.roster.refresh()
        return await super().start_unsafe()

    async def close(self, *args: Any, **kwargs: Any) -> None:
        await super().close(*args, **kwargs)
        self.records.stop()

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

    def client_desires_keys(self, keys: Collection[Key], client: str) -> None:
        self.records.want(keys, client)

    def client_releases_keys(
        self, keys: Collection[Key], client: str, stimulus_id: str | None = None
    ) -> None:
        self.records.release(keys, client)
