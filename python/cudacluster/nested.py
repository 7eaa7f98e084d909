"""Tasks as clients: `get_client` and `worker_client`, and Dask's default scheduler on a worker."""

import ctypes
import importlib
import sys
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NoReturn
from weakref import WeakValueDictionary

from cudacluster._binding import secession
from cudacluster._binding.capi import check, library
from cudacluster._client import awaiting, carrying, defaults, handles
from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout
from cudacluster._dask import integration
from cudacluster._dask.computations import Computations
from cudacluster._worker import imports
from cudacluster.client import Client, default_client


def _worker_host() -> Any:
    """That module is in a layer above this one."""
    return importlib.import_module("cudacluster.gateway.worker.host")


class _WorkerClient(Client):
    """The client that a worker's tasks share."""

    direct_to_workers = True

    def __init__(self, handle: int) -> None:
        self.connection = Connection(handle, is_interruptible=False)
        self.id = f"Client-worker-{uuid.uuid4()}"
        self.named = WeakValueDictionary()
        self.computations = Computations()

    @property
    def given_loop(self) -> Any:
        """The bridge shares the loop of distributed's Worker, whichever of them comes first."""
        return _worker_host().host.loop

    def close(self, timeout: Timeout = None) -> Any:
        """Does nothing, since other tasks use this client."""
        return awaiting.DONE if self.asynchronous else None


_connecting = threading.Lock()
_shared: list[_WorkerClient] = []


def _shared_client(caller: str, call: int | None = None) -> Client:
    with _connecting:
        if not _shared:
            handle = ctypes.c_void_p()
            call = call or secession.address_of_call(caller)
            check(library().cc_task_client(call, ctypes.byref(handle)))
            assert handle.value is not None
            _shared.append(_WorkerClient(handle.value))
            defaults.registry.add(_shared[0])
    return _shared[0]


def _client_if_in_reach(call: int | None = None) -> Client | None:
    is_in_reach = _shared or call or secession.task.address
    return _shared_client("a future", call) if is_in_reach else None


def get_client(address: str | None = None, timeout: Timeout = None) -> Client:
    """The latest client of this process that is open, or else, in a task, that of its worker.

    With the address of another cluster, it makes a client of that one.
    """
    secession.expect_children()
    client: Client | None
    try:
        client = default_client()
    except ValueError:
        has_worker = bool(_shared) or secession.task.address is not None
        if not has_worker and address is None:
            raise
        client = _shared_client("get_client") if has_worker else None
    if client is not None and address in (None, address and client.scheduler_info()["address"]):
        return client
    return Client(address, timeout=timeout)


@contextmanager
def worker_client(timeout: Timeout = None, separate_thread: bool = True) -> Iterator[Client]:
    """In a task: gives its worker's client, and with `separate_thread` secedes for the block."""
    secession.expect_children()
    client = _shared_client("worker_client")
    with secession.seceded() if separate_thread else nullcontext():
        yield client


def _get(dsk: Any, keys: Any, **options: Any) -> Any:
    """Dask's scheduler on a worker.

    Only a task's own thread can secede, so any other would wait for a place that it holds itself.
    """
    if secession.task.address is None:
        return importlib.import_module("dask.threaded").get(dsk, keys, **options)
    options.setdefault("sync", not integration.is_persist(sys._getframe(1)))
    return _shared_client("compute").get(dsk, keys, **options)


def _end() -> None:
    """The library is about to free the client, and its futures may live on."""
    _worker_host().host.stop()
    for client in _shared:
        client.connection.close(lambda handle: None)


def serve(modules: list[str], config_path: str | None = None) -> NoReturn:
    """Runs a Python worker whose tasks may be clients."""
    from cudacluster._worker import execution  # A client's process starts faster without it.

    imports.after_import("dask.config", lambda config: integration.set_defaults(config, _get))
    handles.task_client.append(_client_if_in_reach)
    _worker_host().install()
    execution.serve(modules, config_path, carrying.pack_output, _end)
