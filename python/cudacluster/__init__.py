"""Dask-CUDA's LocalCUDACluster, and a Client for it, on libcudacluster.

The names of `distributed` that a client program uses are here too, and import it on first use.
"""

import importlib
from builtins import TimeoutError
from concurrent.futures import CancelledError
from typing import Any

from cudacluster import _backends
from cudacluster._binding.secession import rejoin, secede
from cudacluster._client.future import Future
from cudacluster._client.waits.completion import as_completed
from cudacluster._client.waits.progress_bar import progress
from cudacluster._client.waits.waiting import fire_and_forget, futures_of, wait
from cudacluster.client import Client, default_client
from cudacluster.cluster import LocalCUDACluster
from cudacluster.errors import ClusterError, KilledWorker, RemoteError
from cudacluster.initialize import initialize
from cudacluster.nested import get_client, worker_client

__all__ = [
    "CancelledError",
    "Client",
    "ClusterError",
    "Future",
    "KilledWorker",
    "LocalCUDACluster",
    "RemoteError",
    "TimeoutError",
    "as_completed",
    "default_client",
    "fire_and_forget",
    "futures_of",
    "get_client",
    "initialize",
    "progress",
    "rejoin",
    "secede",
    "wait",
    "worker_client",
]

# These are not in `__all__`, so that `import *` does not need distributed.
_OF_DISTRIBUTED = frozenset(
    (
        *("Actor", "ActorFuture", "BaseActorFuture", "Reschedule", "Security", "Status"),
        *("Event", "Lock", "MultiLock", "Queue", "Semaphore", "Variable"),
        *("NannyPlugin", "SchedulerPlugin", "WorkerPlugin", "Scheduler", "Worker"),
        *(
            "CondaInstall",
            "Environ",
            "InstallPlugin",
            "PipInstall",
            "UploadDirectory",
            "UploadFile",
        ),
        *("get_task_metadata", "get_task_stream", "performance_report", "span"),
        *("get_worker", "local_client", "print", "sync", "warn"),
    )
)


def __getattr__(name: str) -> Any:
    if name not in _OF_DISTRIBUTED:
        raise AttributeError(f"module 'cudacluster' has no attribute {name!r}")
    importlib.import_module("cudacluster.gateway.versions").check()
    return getattr(importlib.import_module("distributed"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_OF_DISTRIBUTED})


_backends.register_with_distributed()
