"""Dask-CUDA's LocalCUDACluster, and a Client for it, on libcudacluster."""

from cudacluster.client import Client, get_client
from cudacluster.cluster import LocalCUDACluster, initialize
from cudacluster.errors import ClusterError, KilledWorker, RemoteError
from cudacluster.future import Future
from cudacluster.progress_bar import progress
from cudacluster.waiting import as_completed, futures_of, wait

__all__ = [
    "Client",
    "ClusterError",
    "Future",
    "KilledWorker",
    "LocalCUDACluster",
    "RemoteError",
    "as_completed",
    "futures_of",
    "get_client",
    "initialize",
    "progress",
    "wait",
]
