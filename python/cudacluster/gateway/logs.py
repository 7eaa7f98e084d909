"""Collects the logs that `LocalCUDACluster.get_logs` gives, which are those of Python's `logging`."""

import asyncio
from collections.abc import Iterable
from typing import Any

from distributed.utils import Log, Logs


def _as_log(entries: Iterable[tuple[str, str]]) -> Log:
    return Log("\n".join(text for _, text in entries))


def collect(gateway: Any, cluster: bool, scheduler: bool, workers: bool | Iterable[str]) -> Logs:
    """Waits for the gateway's loop. The cluster has no manager, so that log is empty."""

    async def ask() -> Logs:
        logs = Logs({"Cluster": Log()} if cluster else {})
        if scheduler:
            logs["Scheduler"] = _as_log(gateway.get_logs())
        if workers:
            found = await gateway.get_worker_logs(workers=None if workers is True else workers)
            logs.update((address, _as_log(entries)) for address, entries in found.items())
        return logs

    return asyncio.run_coroutine_threadsafe(ask(), gateway.loop.asyncio_loop).result()
