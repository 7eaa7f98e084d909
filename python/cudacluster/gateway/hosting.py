"""Runs the gateway in the scheduler's process, on a thread with an event loop of its own."""

import asyncio
import atexit
import logging
import socket
import threading
from concurrent.futures import Future, InvalidStateError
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

    The gateway's own client is made with `keywords`. `distributed` prints only messages of
    `log_level` and above while the gateway runs, as it does for its LocalCluster's `silence_logs`.
    """

    def __init__(self, connection: Connection, keywords: dict[str, Any], log_level: Any) -> None:
        self._connection = connection
        self._keywords = keywords
        self._log_level = log_level
        self._stopping: Future[None] = Future()
        self._stopping.set_running_or_notify_cancel()
        self.gateway: Any = None  # It is set once the gateway runs.
        self._thread = threading.Thread(target=self._run, name="cudacluster-gateway", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """A plugin or a function of a user may hold the gateway's loop, so the wait is limited."""
        with suppress(InvalidStateError):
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
        except BaseException as error:
            if not isinstance(error, ImportError) and not self._stopping.done():
                logger.exception("the gateway has failed")
            self._announce(access.encode_failure(error))

    async def _serve(self) -> None:
        # A missing distributed is an answer to give, so this module must load without it.
        from distributed.comm.addressing import unparse_host_port
        from distributed.utils import silence_logging_cmgr

        from cudacluster.gateway import comm
        from cudacluster.gateway.scheduler import Gateway

        with ExitStack() as stack:
            if self._log_level:
                stack.enter_context(silence_logging_cmgr(self._log_level))
            client = Client(set_as_default=False, **self._keywords)
            # At exit the cluster closes the gateway, which needs its client until then.
            atexit.unregister(client.close)
            stack.callback(client.close)
            address = self._connection.describe()["address"]
            bound = stack.enter_context(_bind(address))
            place = bound.getsockname()[:2]
            listener = f"{access.TLS_SCHEME}://{unparse_host_port(*place)}"
            found = access.remember(address, access.Access(address, listener, credentials.create()))
            stack.callback(access.known.pop, address, None)
            listening = comm.offer(bound.fileno(), found, address)
            stack.callback(comm.withdraw, *place)
            gateway = Gateway(client=client, dashboard=False, **listening)
            try:
                self.gateway = await gateway
                self._announce(found.encode())
                ends = asyncio.wrap_future(self._stopping), asyncio.create_task(gateway.finished())  # type: ignore[no-untyped-call]
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await gateway.close()
