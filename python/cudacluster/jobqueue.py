"""A scheduler for dask-jobqueue's clusters, whose jobs then run our workers:

SLURMCluster(scheduler_cls=cudacluster.jobqueue.Scheduler, worker_command="cudacluster.worker", ...)
"""

import asyncio
from typing import Any

from distributed.deploy.spec import ProcessInterface

from cudacluster.cluster import LocalCUDACluster
from cudacluster.gateway import access, versions


class _SchedulerAlone(LocalCUDACluster):
    _may_start_empty = True


class Scheduler(ProcessInterface):
    """Takes any of our options. With no `host` or `interface` it listens on every interface."""

    def __init__(self, **options: Any) -> None:
        versions.check()
        super().__init__()  # type: ignore[no-untyped-call]
        self._options = {key: value for key, value in options.items() if value is not None}
        if "dashboard_address" in options:  # Here None means no dashboard, and not the default.
            self._options["dashboard_address"] = options["dashboard_address"]
        if not {"host", "interface"} & self._options.keys():
            self._options["host"] = "0.0.0.0"
        self.cluster: LocalCUDACluster | None = None

    async def start(self) -> None:
        # The manager sets the level of distributed's log itself.
        options = {"n_workers": 0, "silence_logs": None} | self._options
        cluster = await _SchedulerAlone(asynchronous=True, **options).__aenter__()
        try:
            await asyncio.to_thread(access.request, cluster.connection)
        except BaseException:
            await cluster.close()
            raise
        self.cluster, self.address = cluster, cluster.scheduler_address
        await super().start()  # type: ignore[no-untyped-call]

    async def close(self) -> None:
        if self.cluster is not None:
            # The manager closes its scheduler at exit too, when no new thread may start.
            self.cluster.__exit__()
        await super().close()  # type: ignore[no-untyped-call]
