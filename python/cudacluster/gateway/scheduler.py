"""`Gateway`: the scheduler that `distributed`'s clients and workers talk to.

It schedules nothing and stores no result. Graphs and data go to the cluster through a native client,
and `distributed`'s own extensions serve locks, queues, variables and events.
"""

from collections.abc import Callable
from typing import Any

from distributed.scheduler import DEFAULT_EXTENSIONS

from cudacluster.client import Client
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.extensions.actors import Actors
from cudacluster.gateway.extensions.backlog import Backlog
from cudacluster.gateway.extensions.data import Data
from cudacluster.gateway.extensions.datasets import Datasets
from cudacluster.gateway.extensions.handles import Handles
from cudacluster.gateway.extensions.leases import Leases
from cudacluster.gateway.extensions.lifecycle import Lifecycle
from cudacluster.gateway.extensions.placement import Placement
from cudacluster.gateway.extensions.replay import Replay
from cudacluster.gateway.extensions.scaling import Scaling
from cudacluster.gateway.extensions.task_stream import TaskStream
from cudacluster.gateway.extensions.tasks import Tasks

_STOCK_EXTENSIONS = ("events", "memory_sampler", "multi_locks", "queues", "semaphores", "variables")

EXTENSIONS: dict[str, Callable[[GatewayCore], object]] = {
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


class Gateway(GatewayCore):
    def __init__(self, *, client: Client, **keywords: Any) -> None:
        super().__init__(client=client, **keywords)
        for name, extension in EXTENSIONS.items():
            self.extensions[name] = extension(self)

    def get_task_stream(self, *args: Any, **kwargs: Any) -> list[dict[str, Any]]:
        """`performance_report` calls this."""
        entries: list[dict[str, Any]] = self.extensions["task_stream"].select(*args, **kwargs)
        return entries
