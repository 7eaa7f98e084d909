"""`LocalCUDACluster`: a scheduler on a thread of this process, and a Python worker for each GPU."""

import atexit
import importlib
import logging
import os
import sys
import threading
from collections.abc import Generator
from concurrent.futures import Future
from contextlib import suppress
from ctypes import byref, c_void_p
from enum import Enum
from functools import partial
from types import FrameType
from typing import TYPE_CHECKING, Any, Self

from cudacluster._binding.capi import check, library
from cudacluster._binding.config import NEED_UCX, configured
from cudacluster._client import handles, properties
from cudacluster._client.awaiting import running_loop
from cudacluster._client.connected import Connected, scheduler_info
from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout, native_timeout, start_thread
from cudacluster._worker.startup import command, dask_config

# The clusters of this process, by their addresses.
running_clusters: dict[str, "LocalCUDACluster"] = {}
os.register_at_fork(after_in_child=running_clusters.clear)


def _translate_keywords(options: dict[str, Any], config_path: str | None) -> None:
    """Handles the keywords of Dask-CUDA that differ from our options in meaning or in errors."""
    if options.get("protocol") not in (None, "ucx", "ucxx", "ucx://", "ucxx://"):
        for key in NEED_UCX:
            if options.get(key):
                raise TypeError(f"{key} needs protocol='ucx', not {options['protocol']!r}")
    if options.get("device_memory_limit") == "default":
        del options["device_memory_limit"]
    for key in ("dashboard_address", "device_memory_limit", "memory_limit"):
        if key in options and options[key] is None:
            options[key] = "none"
    if "CUDACLUSTER_DASHBOARD" not in os.environ:
        options.setdefault("dashboard", True)
    options.setdefault("serves_distributed", True)
    preload = [options.pop(key, None) for key in ("preload", "plugins", "pre_import")]
    plugins, modules = command.split_preload(preload)
    options["preload"] = plugins or None
    options.setdefault("worker_command", command.make(modules, config_path))


class _Status(str):
    """A word that also equals the member of that name in `distributed`'s enum `Status`."""

    @property
    def name(self) -> str:
        return str(self)

    value = name

    def __eq__(self, other: object) -> bool:
        return str(self) == (other.name if isinstance(other, Enum) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def _is_awaiting_client(caller: FrameType) -> bool:
    """`distributed.Client` takes its cluster to be asynchronous whenever it is so itself."""
    is_client = caller.f_globals.get("__name__") == "distributed.client"
    return is_client and bool(getattr(caller.f_locals.get("self"), "asynchronous", False))


def _awaitable(outcome: "Future[Any]") -> Any:
    return sys.modules["asyncio"].wrap_future(outcome)


class LocalCUDACluster(Connected):
    """Takes Dask-CUDA's keywords and any of our options, and returns when the workers run.

    With `asynchronous=True` inside an event loop it returns at once, and is to be awaited. So are
    `scale`, `wait_for_workers` and `close` on that loop, though they also go ahead unawaited.
    """

    scheduler_address: str
    _may_start_empty = False

    def __init__(
        self,
        CUDA_VISIBLE_DEVICES: Any = None,
        n_workers: int | None = None,
        threads_per_worker: int | None = None,
        *,
        asynchronous: bool | None = False,
        **options: Any,
    ) -> None:
        if n_workers == 0 and not self._may_start_empty:
            raise ValueError("n_workers must be at least 1; scale(0) leaves the scheduler alone")
        first = {
            "cuda_visible_devices": CUDA_VISIBLE_DEVICES,
            "n_workers": n_workers,
            "threads_per_worker": threads_per_worker,
        }
        options = {key: value for key, value in first.items() if value is not None} | options
        self.key_file = options.get("key_file")
        self.name = options.get("name") or os.urandom(4).hex()
        self._log_level = options.get("silence_logs", logging.WARNING)
        self._loop = running_loop() if asynchronous else None
        self._lock = threading.RLock()  # It guards the next two attributes.
        self._gateway_host: Any = None
        self._is_closing = False
        self._scaling: Future[Any] | None = None
        self._starting: Future[Any] | None = None
        # The file stays open, since the workers that replace others read it too.
        file = self._config_file = dask_config.save_for_workers()
        _translate_keywords(options, f"/proc/{os.getpid()}/fd/{file.fileno()}" if file else None)
        if self._loop is None:
            self._start(options)
        else:
            self._starting = start_thread(partial(self._start, options))

    def _start(self, options: dict[str, Any]) -> None:
        self._handle = c_void_p()
        try:
            with configured(options) as config:
                check(library().cc_cluster_start(config, byref(self._handle)))
        except BaseException:
            self._close_config_file()
            raise
        self.scheduler_address = library().cc_cluster_address(self._handle).decode()
        self.connection = Connection(library().cc_cluster_client(self._handle))
        running_clusters[self.scheduler_address] = self
        atexit.register(self._close)
        properties.watch(self.connection, self._start_gateway_if_wanted)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """An asynchronous cluster that has not been awaited has these once it has started."""
            if name in ("connection", "scheduler_address") and self._starting is not None:
                self._starting.result()
            return object.__getattribute__(self, name)

    def _start_gateway_if_wanted(self) -> None:
        with self._lock, suppress(ConnectionError):
            if self._gateway_host is not None or self._is_closing:
                return
            if properties.read(self.connection, properties.GATEWAY_WANTED) is not None:
                self._gateway_host = importlib.import_module("cudacluster.gateway.hosting").Host(
                    self.connection,
                    {"address": self.scheduler_address, "key_file": self.key_file},
                    self._log_level,
                )

    @property
    def asynchronous(self) -> bool:
        """Whether the calling thread runs the loop in which the cluster was made asynchronous."""
        return self._loop is not None and self._loop is running_loop()

    @property
    def loop(self) -> Any:
        """The Tornado loop of an asynchronous cluster, which `distributed`'s clients then use."""
        if not self.asynchronous:
            raise AttributeError("only an asynchronous cluster has a loop, on that loop's thread")
        return importlib.import_module("tornado.ioloop").IOLoop.current()

    def __await__(self) -> Generator[Any, None, Self]:
        if self._starting is not None:
            yield from _awaitable(self._starting).__await__()
        return self

    async def __aenter__(self) -> Self:
        try:
            return await self
        except BaseException:
            start_thread(self._close)  # The start goes on if the caller has been cancelled.
            raise

    async def __aexit__(self, *exception: object) -> None:
        await _awaitable(start_thread(self._close))

    def __exit__(self, *exception: object) -> None:
        self._close()

    @property
    def status(self) -> str:
        if self._starting is not None and not self._starting.done():
            return _Status("starting")
        if self._has_failed_to_start() or not self.connection.is_open:
            return _Status("closed")
        return _Status("closing" if self._is_closing else "running")

    def _has_failed_to_start(self) -> bool:
        return self._starting is not None and self._starting.exception() is not None

    @property
    def workers(self) -> dict[str, dict[str, Any]]:
        """The status of each worker, by name."""
        return {worker["name"]: worker for worker in self.connection.describe()["workers"]}

    @property
    def scheduler_info(self) -> dict[str, Any]:
        """The cluster's status, with the workers by address."""
        return scheduler_info(self.connection)

    @property
    def scheduler(self) -> Any:
        """The gateway, which is a `distributed.Scheduler` on another thread. This starts it."""
        importlib.import_module("cudacluster.gateway.access").request(self.connection)
        with self._lock:
            return self._gateway_host.gateway

    def get_client(self) -> Any:
        """Returns the default client if that is this cluster's, and otherwise a new one."""
        module = importlib.import_module("cudacluster.client")
        with suppress(ValueError):
            if (client := module.default_client()).cluster is self:
                return client
        return module.Client(self, asynchronous=self.asynchronous)

    def get_logs(self, cluster: bool = True, scheduler: bool = True, workers: Any = True) -> Any:
        """The recent logs of `distributed` in the gateway and in the workers. This starts those."""

        def collect() -> Any:
            gateway = self.scheduler
            logs = importlib.import_module("cudacluster.gateway.logs")
            return logs.collect(gateway, cluster, scheduler, workers)

        return _awaitable(start_thread(collect)) if self.asynchronous else collect()

    def _update_clients(self) -> None:
        """A client hears of workers on its own connection, before the answer to any later question.

        Without this it could make a gang for workers that have left, which would wait for ever.
        """
        for client in handles.open_clients.copy():
            if client.cluster is self:
                with suppress(ConnectionError):  # Another thread may have closed it.
                    client.connection.describe()

    def scale(self, n: int, timeout: Timeout = 120) -> Any:
        """Returns when this machine runs `n` workers. Any that leave hand over their objects."""
        if n < 0:
            raise ValueError(f"a cluster cannot have {n} workers")
        span = native_timeout(timeout)
        if not self.asynchronous:
            self.connection.call_interruptibly("cc_scale", n, span)
            return self._update_clients()
        earlier = self._scaling

        def scale() -> None:
            if earlier is not None:
                earlier.exception()
            check(self.connection.call("cc_scale", n, span))
            self._update_clients()

        self._scaling = start_thread(scale)
        return _awaitable(self._scaling)

    def wait_for_workers(self, n_workers: int, timeout: Timeout = None) -> Any:
        def wait() -> None:
            Connected.wait_for_workers(self, n_workers, timeout)
            self._update_clients()

        if self.asynchronous or _is_awaiting_client(sys._getframe(1)):
            return _awaitable(start_thread(wait))
        return wait()

    def close(self, timeout: Timeout = None) -> Any:
        if self.asynchronous or _is_awaiting_client(sys._getframe(1)):
            return _awaitable(start_thread(self._close))
        return self._close()

    def _close(self) -> None:
        """The gateway goes first, so that its plugins can still use the workers."""
        if self._has_failed_to_start():
            return
        atexit.unregister(self._close)
        if running_clusters.get(self.scheduler_address) is self:
            with self._lock:
                self._is_closing = True
            if self._gateway_host is not None:
                self._gateway_host.close()
            running_clusters.pop(self.scheduler_address, None)
        self.connection.close(lambda client: library().cc_cluster_stop(self._handle))
        self._close_config_file()

    def _close_config_file(self) -> None:
        if self._config_file is not None:
            self._config_file.close()

    def __repr__(self) -> str:
        with suppress(ConnectionError):
            if self.status == "running":
                n_workers = len(self.connection.workers())
                return f"LocalCUDACluster({self.scheduler_address!r}, workers={n_workers})"
        return f"LocalCUDACluster({'starting' if self.status == 'starting' else 'closed'})"
