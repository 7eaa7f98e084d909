"""Teaches `distributed` the addresses of our schedulers and workers.

`cudacluster://` is a scheduler, whose gateway is found by asking it. `cudacluster+tls://` is the
listener of a gateway or a worker. Both backends bring their own TLS contexts, so no `security=` is
needed, and none can open a listener to anyone else.
"""

import asyncio
import logging
import os
import socket
import sys
import uuid
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import dask
import distributed
from distributed.comm import registry, tcp
from distributed.comm.addressing import parse_address, parse_host_port, unparse_host_port
from distributed.comm.core import Comm, Connector, FatalCommClosedError
from tornado.tcpserver import TCPServer

from cudacluster._binding.capi import library
from cudacluster._client.connection import connect
from cudacluster._client.timing import start_thread
from cudacluster.cluster import running_clusters
from cudacluster.errors import ClusterError
from cudacluster.gateway import access, packing, versions
from cudacluster.gateway.access import SCHEDULER_SCHEME, TLS_SCHEME, Access
from cudacluster.gateway.credentials import Credentials

logger = logging.getLogger(__name__)

DEFAULT_PORT = 8786
# An absent scheduler is tried for so many seconds. distributed repeats that until its own timeout.
ATTEMPT_TIMEOUT = 5
HANDSHAKE_TIMEOUT = 60


class WithoutHTTP:
    """A first base class for a Scheduler or a Worker, whose HTTP server would let anyone in."""

    def start_http_server(self, *arguments: Any, **options: Any) -> None:
        """Opens nothing."""


class _Offer(NamedTuple):
    bound: socket.socket
    credentials: Credentials
    contact_address: str | None


_offers: dict[tuple[str, int], _Offer] = {}


def offer(descriptor: int, found: Access, contact_address: str | None = None) -> dict[str, Any]:
    """Keeps a copy of a bound socket for one listener. Returns the keywords for its server."""
    bound = socket.socket(fileno=os.dup(descriptor))
    host, port = bound.getsockname()[:2]
    withdraw(host, port)
    _offers[host, port] = _Offer(bound, found.credentials, contact_address)
    return {"protocol": TLS_SCHEME, "host": unparse_host_port(host), "port": port}


def withdraw(host: str, port: int) -> None:
    """Closes the copy of an offered socket, unless a listener has taken it."""
    if (unused := _offers.pop((host, port), None)) is not None:
        unused.bound.close()


class _Listener(tcp.TLSListener):
    prefix = f"{TLS_SCHEME}://"

    def _get_server_args(self, **connection_args: Any) -> dict[str, Any]:
        try:
            self._offer = _offers.pop((self.ip, self.port))
        except KeyError:
            raise ValueError(
                "only a cluster's gateway and its own workers listen at cudacluster's addresses: "
                "start workers with cudacluster-python-worker"
            ) from None
        return {"ssl_options": self._offer.credentials.for_listening}

    async def start(self) -> None:
        bound = self._offer.bound
        bound.setblocking(False)
        bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)  # stop() binds it again.
        bound.listen(int(dask.config.get("distributed.comm.socket-backlog")))
        self.bound_address = bound.getsockname()
        self.tcp_server = TCPServer(max_buffer_size=int(tcp.MAX_BUFFER_SIZE), **self.server_args)
        self.tcp_server.handle_stream = self._handle_stream  # type: ignore[method-assign]
        self.tcp_server.add_socket(bound)

    def stop(self) -> None:
        """The socket has another descriptor, so closing this one would leave it listening.

        A shutdown gives up a port that the kernel chose, and the next listener needs the same one.
        """
        bound = self._offer.bound
        with suppress(OSError):
            bound.shutdown(socket.SHUT_RDWR)
            bound.bind(bound.getsockname())
        with suppress(OSError):
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, False)
        super().stop()  # type: ignore[no-untyped-call]

    async def _prepare_stream(self, stream: Any, address: str) -> Any:
        """A client of several clusters may try another's certificate first, so this is quiet."""
        try:
            await asyncio.wait_for(asyncio.shield(stream.wait_for_handshake()), HANDSHAKE_TIMEOUT)
        except OSError as error:
            logger.debug("%s did not pass the TLS handshake: %r", address, error)
            stream.close()
            return None
        return stream

    @property
    def contact_address(self) -> str:
        return self._offer.contact_address or self.listen_address


_PROCESS = "cudacluster-process"
_RUN = uuid.uuid4().hex  # With a pid, it tells a process from those of other machines and times.


class _Dialled(tcp.TLS):
    def handshake_info(self) -> dict[str, Any]:
        return super().handshake_info() | {_PROCESS: f"{_RUN}-{os.getpid()}"}

    async def write(self, msg: Any, *args: Any, **options: Any) -> Any:
        """A stream's messages come as a list."""
        packed = packing.pack(msg) if type(msg) is list else msg
        return await super().write(packed, *args, **options)  # type: ignore[no-untyped-call]


def process_of(comm: Comm) -> str | None:
    """Identifies the process that has dialled a connection which this one has accepted."""
    process: str | None = comm.remote_info.get(_PROCESS)
    return process


class _Dialler(tcp.TLSConnector):
    comm_class = _Dialled
    prefix = f"{TLS_SCHEME}://"


async def _dial(location: str, credentials: Credentials, deserialize: bool) -> Comm:
    context = credentials.for_connecting
    comm: Comm = await _Dialler().connect(location, deserialize, ssl_context=context)  # type: ignore[no-untyped-call]
    return comm


class _TLSConnector(Connector):
    """An address does not tell its cluster, so this tries each that the process has joined.

    Nobody is given an address before it has a listener. So a refusal means that the listener has
    gone, and distributed need not try again until its timeout.
    """

    _last_accepted: ClassVar[dict[str, Credentials]] = {}

    async def connect(self, address: str, deserialize: bool = True, **ignored: Any) -> Comm:
        candidates = [found.credentials for found in reversed(list(access.known.values()))]
        if (last := self._last_accepted.get(address)) is not None:
            candidates.insert(0, last)
        for credentials in dict.fromkeys(candidates):
            try:
                comm = await _dial(address, credentials, deserialize)
            except FatalCommClosedError:
                continue
            except OSError as error:
                if not isinstance(error.__cause__, ConnectionRefusedError):
                    raise
                self._last_accepted.pop(address, None)
                raise FatalCommClosedError(f"nobody listens at {TLS_SCHEME}://{address}") from error
            self._last_accepted[address] = credentials
            return comm
        raise FatalCommClosedError(
            f"{TLS_SCHEME}://{address} is not of a cluster that this process has joined: "
            f"connect to the scheduler's {SCHEDULER_SCHEME}:// address first"
        )


class TLSBackend(tcp.TLSBackend):
    _connector_class = _TLSConnector  # type: ignore[assignment]
    _listener_class = _Listener


def _ask(address: str, scheduler_file: str | None) -> Access:
    if (cluster := running_clusters.get(address)) is not None:
        return access.request(cluster.connection)
    path = address.removeprefix(f"{SCHEDULER_SCHEME}://")
    if path.startswith("/") and not os.path.exists(path):
        raise ClusterError("the cluster has been closed, or is on another machine")
    options = {"scheduler_file": scheduler_file, "connect_timeout": ATTEMPT_TIMEOUT}
    connection = connect(None if scheduler_file else address, options)
    try:
        return access.remember(address, access.request(connection))
    finally:
        connection.close(library().cc_disconnect)


_questions: dict[tuple[str, str | None], "Future[Access]"] = {}
os.register_at_fork(after_in_child=_questions.clear)


async def _ask_on_a_thread(address: str, scheduler_file: str | None) -> Access:
    """distributed cuts its first attempt short, and the next one then awaits the same answer."""
    fresh: Future[Access] = Future()

    def ask() -> Access:
        try:
            return _ask(address, scheduler_file)
        finally:
            del _questions[address, scheduler_file]

    answer = _questions.setdefault((address, scheduler_file), fresh)
    if answer is fresh:
        start_thread(ask, fresh)
    return await asyncio.wrap_future(answer)


def _scheduler_file_of_caller() -> str | None:
    """A Client reads only the address from its scheduler file, and does not pass the file on.

    The key is in that file, so this looks for the client among the callers.
    """
    frame: Any = sys._getframe()
    while frame is not None:
        if frame.f_globals is vars(distributed.client):
            client = frame.f_locals.get("self")
            if isinstance(client, distributed.Client) and client.scheduler_file is not None:
                return str(os.path.abspath(client.scheduler_file))
        frame = frame.f_back
    return None


class _SchedulerConnector(Connector):
    def __init__(self) -> None:
        self._scheduler_file = _scheduler_file_of_caller()

    async def connect(self, address: str, deserialize: bool = True, **ignored: Any) -> Comm:
        versions.check()
        address = f"{SCHEDULER_SCHEME}://{address}"
        if (found := access.known.get(address)) is not None:
            with suppress(OSError):  # Another scheduler may have the address by now.
                return await _dial(parse_address(found.address)[1], found.credentials, deserialize)
        try:
            found = await _ask_on_a_thread(address, self._scheduler_file)
        except (PermissionError, ValueError, ClusterError) as error:
            raise FatalCommClosedError(f"cannot connect to {address}: {error}") from None
        return await _dial(parse_address(found.address)[1], found.credentials, deserialize)


class SchedulerBackend(registry.Backend):
    """A location is HOST:PORT, or the path of a socket on this machine."""

    def get_connector(self) -> Connector:
        return _SchedulerConnector()

    def get_listener(self, loc: str, *arguments: Any, **options: Any) -> Any:
        raise ValueError(
            f"distributed's own programs cannot listen at a {SCHEDULER_SCHEME}:// address: "
            "run cudacluster-python-scheduler or cudacluster-python-worker"
        )

    def get_address_host_port(self, loc: str) -> tuple[str, int]:
        if not loc.startswith("/"):
            return parse_host_port(loc, DEFAULT_PORT)
        found = access.known.get(f"{SCHEDULER_SCHEME}://{loc}")
        return parse_host_port(parse_address(found.address)[1]) if found else ("127.0.0.1", 0)

    def get_address_host(self, loc: str) -> str:
        return self.get_address_host_port(loc)[0]

    def resolve_address(self, loc: str) -> str:
        return loc

    def get_local_address_for(self, loc: str) -> str:
        place = unparse_host_port(*self.get_address_host_port(loc))
        local: str = TLSBackend().get_local_address_for(place)  # type: ignore[no-untyped-call]
        return local


registry.backends.setdefault(SCHEDULER_SCHEME, SchedulerBackend())
registry.backends.setdefault(TLS_SCHEME, TLSBackend())
