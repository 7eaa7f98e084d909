"""`LocalCUDACluster`: a scheduler on a thread of this process, and a Python worker for each GPU."""

import atexit
import importlib
import os
import threading
from collections.abc import Generator
from contextlib import suppress
from ctypes import byref, c_void_p
from typing import Any, Self

from cudacluster._binding.capi import check, library
from cudacluster._binding.config import NEED_UCX, configured
from cudacluster._client import properties
from cudacluster._client.connected import Connected
from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout, native_timeout
from cudacluster._worker import command, dask_config

# The clusters of this process, by their addresses.
running_clusters: dict[str, "LocalCUDACluster"] = {}
os.register_at_fork(after_in_child=running_clusters.clear)


def _translate_keywords(options: dict[str, Any], config_path: str | None) -> None:
    """Handles the keywords of Dask-CUDA that differ from our options in meaning or in errors."""
    if options.get("protocol") not in (None, "ucx", "ucxx", "ucx://", "ucxx://"):
        for key in NEED_UCX:
            if options.get(key):
                raise TypeError(f"{key} needs protocol='ucx', not {options['protocol']!r}")
    if options.get("n_workers") == 0:
        raise ValueError("n_workers must be at least 1; scale(0) leaves the scheduler alone")
    if options.get("device_memory_limit") == "default":
        del options["device_memory_limit"]
    for key in ("dashboard_address", "device_memory_limit", "memory_limit"):
        if key in options and options[key] is None:
            options[key] = "none"
    if "CUDACLUSTER_DASHBOARD" not in os.environ:
        options.setdefault("dashboard", True)
    options.setdefault("gateway", True)
    preload = [options.pop(key, None) for key in ("preload", "plugins", "pre_import")]
    plugins, modules = command.split_preload(preload)
    options["preload"] = plugins or None
    options.setdefault("worker_command", command.make(modules, config_path))


class LocalCUDACluster(Connected):
    """Takes Dask-CUDA's keywords and any of our options, and returns when the workers run."""

    def __init__(
        self,
        CUDA_VISIBLE_DEVICES: Any = None,
        n_workers: int | None = None,
        threads_per_worker: int | None = None,
        **options: Any,
    ) -> None:
        first = {
            "cuda_visible_devices": CUDA_VISIBLE_DEVICES,
            "n_workers": n_workers,
            "threads_per_worker": threads_per_worker,
        }
        options = {key: value for key, value in first.items() if value is not None} | options
        # The file stays open, since the workers that replace others read it too.
        file = self._config_file = dask_config.save_for_workers()
        _translate_keywords(options, f"/proc/{os.getpid()}/fd/{file.fileno()}" if file else None)
        self._handle = c_void_p()
        with configured(options) as config:
            check(library().cc_cluster_start(config, byref(self._handle)))
        self.scheduler_address: str = library().cc_cluster_address(self._handle).decode()
        self.key_file = options.get("key_file")
        self.connection = Connection(library().cc_cluster_client(self._handle))
        self._gateway_lock = threading.RLock()
        self._gateway_host: Any = None
        self._is_closing = False
        running_clusters[self.scheduler_address] = self
        atexit.register(self.close)
        properties.watch(self.connection, self._start_gateway_if_wanted)

    def _start_gateway_if_wanted(self) -> None:
        with self._gateway_lock, suppress(ConnectionError):
            if self._gateway_host is not None or self._is_closing:
                return
            if properties.read(self.connection, properties.GATEWAY_WANTED) is not None:
                self._gateway_host = importlib.import_module("cudacluster.gateway.hosting").Host(
                    self.connection, self.scheduler_address, {"key_file": self.key_file}
                )

    def __await__(self) -> Generator[Any, None, Self]:
        yield from ()
        return self

    @property
    def status(self) -> str:
        return "running" if self.connection.is_open else "closed"

    @property
    def workers(self) -> dict[str, dict[str, Any]]:
        """The status of each worker, by name."""
        return {worker["name"]: worker for worker in self.connection.describe()["workers"]}

    def scale(self, n: int, timeout: Timeout = 120) -> None:
        """Returns when this machine runs `n` workers. Any that leave hand over their objects."""
        if n < 0:
            raise ValueError(f"a cluster cannot have {n} workers")
        self.connection.call_interruptibly("cc_scale", n, native_timeout(timeout))

    def close(self, timeout: Timeout = None) -> None:
        atexit.unregister(self.close)
        if running_clusters.get(self.scheduler_address) is self:
            del running_clusters[self.scheduler_address]
            with self._gateway_lock:
                self._is_closing = True
            if self._gateway_host is not None:
                self._gateway_host.close()
        self.connection.close(lambda client: library().cc_cluster_stop(self._handle))
        if self._config_file is not None:
            self._config_file.close()

    def __repr__(self) -> str:
        try:
            n_workers = len(self.connection.workers())
        except ConnectionError:
            return "LocalCUDACluster(closed)"
        return f"LocalCUDACluster({self.scheduler_address!r}, workers={n_workers})"
