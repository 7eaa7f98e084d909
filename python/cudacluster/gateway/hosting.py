"""Runs the gateway in the scheduler's process, on a thread with an event loop of its own."""

import asyncio
import importlib
import logging
import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import urlsplit

from cudacluster._client import properties
from cudacluster._client.connection import Connection
from cudacluster.client import Client
from cudacluster.gateway import access, credentials, versions

logger = logging.getLogger(__name__)

CLOSE_TIMEOUT = 10


def _bind(scheduler_address: str) -> socket.socket:
    """Binds a free port at the scheduler's IP address, or on loopback if it has none."""
    host = urlsplit(scheduler_address).hostname or "127.0.0.1"
    bound = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        bound.bind((host, 0))
    except OSError:
        bound.close()
        raise
    return bound


class Host:
    """Starts the gateway in the background, and tells the cluster the outcome over `connection`.

    `options` are those with which the gateway's own client connects.
    """

    def __init__(self, connection: Connection, address: str, options: dict[str, Any]) -> None:
        self._connection = connection
        self._address = address
        self._options = options
        self._stopping: Future[None] = Future()
        self._stopping.set_running_or_notify_cancel()
        self.gateway: Any = None  # It is set once the gateway runs.
        self._thread = threading.Thread(target=self._run, name="cudacluster-gateway", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A plugin or a function of a user may hold the gateway's loop, so the wait is limited."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        if threading.current_thread() is not self._thread:
            self._thread.join(CLOSE_TIMEOUT)

    def _announce(self, value: bytes) -> None:
        with suppress(ConnectionError):
            properties.write(self._connection, access.PROPERTY, value)

    def _run(self) -> None:
        try:
            versions.check()
            asyncio.run(self._serve())
        except BaseException as error:  # noqa: BLE001
            if not isinstance(error, ImportError) and not self._stopping.done():
                logger.exception("the gateway has failed")
            self._announce(access.encode_failure(error))

    async def _serve(self) -> None:
        # These import distributed, whose absence is an answer to give and no reason to crash.
        comm = importlib.import_module("cudacluster.gateway.comm")
        scheduler = importlib.import_module("cudacluster.gateway.scheduler")
        with ExitStack() as stack:
            client = Client(self._address, set_as_default=False, **self._options)
            stack.callback(client.close)
            bound = stack.enter_context(_bind(self._address))
            place = bound.getsockname()[:2]
            address = f"{access.TLS_SCHEME}://{comm.unparse_host_port(*place)}"
            found = access.Access(self._address, address, credentials.create())
            found = access.remember(self._address, found)
            stack.callback(access.known.pop, self._address, None)
            listening = comm.offer(bound.fileno(), found, self._address)
            stack.callback(comm.withdraw, *place)
            gateway = scheduler.Gateway(client=client, dashboard=False, **listening)
            try:
                self.gateway = await gateway
                self._announce(found.encode())
                ends = asyncio.wrap_future(self._stopping), asyncio.create_task(gateway.finished())
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await gateway.close()
