"""Dask-CUDA's LocalCUDACluster, and a Client for it, on libcudacluster."""

from concurrent.futures import CancelledError

from cudacluster import _backends
from cudacluster._binding.secession import rejoin, secede
from cudacluster._client.future import Future
from cudacluster._client.progress_bar import progress
from cudacluster._client.waiting import as_completed, fire_and_forget, futures_of, wait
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

_backends.register_with_distributed()
