"""The part of a `cudacluster.Client` that is `distributed`'s: a loop, and a client of the gateway.

Each is made when it is first needed. Much of what libraries ask, such as `sync` and `wait`, needs
only the loop, and so does not start the gateway.
"""

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import distributed
from distributed.utils import LoopRunner, SyncMethodMixin
from tornado.ioloop import IOLoop

from cudacluster import errors
from cudacluster._client import carrying, submission
from cudacluster._client.awaiting import in_thread
from cudacluster._client.waits.waiting import fire_and_forget, futures_of
from cudacluster.client import Client
from cudacluster.gateway import access, versions
from cudacluster.gateway.bridge.futures import Exchange

# These base classes have few annotations.
_Client: Any = distributed.Client
_Synchronizer: Any = SyncMethodMixin

_CLOSE_TIMEOUT = 10
_OWN_ATTRIBUTES = frozenset(("loop", "scheduler", "sync", "_send_to_scheduler"))
# distributed.Client has these only once it has been made.
_INSTANCE_ATTRIBUTES = frozenset(
    (
        *("connection_args", "extensions", "futures", "generation", "refcount", "rpc"),
        *("scheduler_comm", "security", "_deserializers", "_event_handlers"),
        *("_refcount_lock", "_serializers", "_state_handlers", "_stream_handlers", "_timeout"),
    )
)


def stock_client(*args: Any, **options: Any) -> Any:
    versions.check()
    if not args and options.get("address") is None and options.get("scheduler_file") is None:
        raise ValueError("a client with its own serializers or extensions needs a cluster to join")
    return distributed.Client(*args, **options)


class _Requests:
    """`client.scheduler`. Each request waits for the gateway, and for it to know our keys."""

    def __init__(self, bridge: "Bridge") -> None:
        self._bridge = bridge

    @cached_property
    def address(self) -> str:
        return str(self._bridge.client.connection.describe()["address"])

    def __getattr__(self, operation: str) -> Callable[..., Coroutine[Any, Any, Any]]:
        if operation.startswith("_"):
            raise AttributeError(operation)
        return partial(self._request, operation)

    async def _request(self, operation: str, /, **arguments: Any) -> Any:
        await self._bridge.stock
        await self._bridge.exchange.announce()
        await self._bridge.report_computations()
        return await getattr(self._bridge.rpc, operation)(**arguments)

    async def identity(self, **arguments: Any) -> Any:
        """The stock client asks for this as it connects, and from then on at intervals."""
        if not self._bridge.stock.has_access:
            await self._bridge.stock
        return await self._bridge.rpc.identity(**arguments)

    async def who_has(self, keys: Any = None) -> Any:
        """Our own futures answer for themselves, since the gateway may have others by their keys."""
        futures = [self._bridge.exchange.named(key) for key in keys or ()]
        if not futures or None in futures:
            return await self._request("who_has", keys=keys)
        return await self._bridge.client.who_has(futures, asynchronous=True)

    async def close_rpc(self) -> None:
        """The connections belong to the stock client's pool."""

    def __repr__(self) -> str:
        return f"<requests to {self.address!r}>"


class _StockClient(_Client):  # type: ignore[misc]
    """It has our client's id, and connects in the background, so any thread can make it."""

    has_access = False

    def __init__(self, bridge: "Bridge") -> None:
        self._bridge = bridge
        direct = bridge.client.direct_to_workers
        address = bridge.scheduler.address
        super().__init__(address, loop=bridge.loop, set_as_default=False, direct_to_workers=direct)

    def start(self, **options: Any) -> None:
        self.id, self.scheduler = self._bridge.client.id, self._bridge.scheduler
        self.status = "connecting"
        self._loop_runner.start()
        loop = self.loop.asyncio_loop
        self.connecting = asyncio.run_coroutine_threadsafe(self._connect(), loop)

    async def _connect(self) -> None:
        await self.rpc.start()
        await in_thread(partial(access.request, self._bridge.client.connection))
        self.has_access = True
        await self._start()
        self.cluster = self._bridge.client.cluster  # It does not reconnect to one that has closed.
        await self._catch_up()
        await self._bridge.report_computations()

    def subscribe_topic(self, topic: str, handler: Any) -> None:
        if handler is self._default_event_handlers.get(topic):
            self._event_handlers[topic] = handler  # _catch_up() tells the gateway.
        else:
            super().subscribe_topic(topic, handler)

    async def _catch_up(self) -> None:
        """Subscribes to what tasks print and warn of, as from when our client was made."""
        if self._bridge.client.made_at is None:
            return
        is_caught_up = asyncio.Event()
        self._stream_handlers["caught-up"] = is_caught_up.set
        self._stream_handlers["confirm-events"] = lambda number: self._send_to_scheduler(
            {"op": "events-confirmed", "number": number}
        )
        age = time.monotonic() - self._bridge.client.made_at
        topics = list(self._default_event_handlers)
        self._send_to_scheduler({"op": "subscribe-with-backlog", "topics": topics, "age": age})
        async with asyncio.timeout(self._timeout):
            await is_caught_up.wait()

    def __await__(self) -> Generator[Any, None, "_StockClient"]:
        if not self.connecting.done():
            yield from asyncio.shield(asyncio.wrap_future(self.connecting)).__await__()
        self.connecting.result()
        return self

    async def disconnect(self) -> None:
        """Waits for the connection first, so that the messages which are queued get sent."""
        with suppress(Exception):
            await self
        await self._close(fast=True)


class Bridge(_Synchronizer):  # type: ignore[misc]
    def __init__(self, client: Client) -> None:
        self.client = client
        self.scheduler = _Requests(self)
        self.exchange = Exchange(self)
        self._lock = threading.RLock()
        self._reporting = asyncio.Lock()
        self._loop: Any = None
        self._runner: LoopRunner | None = None
        self._stock: _StockClient | None = None

    def offers(self, name: str) -> bool:
        is_listed = name in _OWN_ATTRIBUTES or name in _INSTANCE_ATTRIBUTES
        return is_listed or hasattr(distributed.Client, name)

    def attribute(self, name: str) -> Any:
        """Returns what our client gives for a name that offers() accepts."""
        if name in _OWN_ATTRIBUTES:
            return getattr(self, name)
        if name == "connection_args":  # A progress bar is about to connect, and to name our keys.
            self.loop.add_callback(self.exchange.announce)
            access.request(self.client.connection)
        return getattr(self.stock, name)

    @property
    def loop(self) -> Any:
        if self._loop is None:
            chosen = self.client.given_loop or self._wrap_event_loop()
            with self._lock:
                self._loop = self._loop or chosen or self._start_loop()
        return self._loop

    def _wrap_event_loop(self) -> Any:
        """Tornado gives the wrapper of a loop only on that loop's thread."""
        if self.client.event_loop is None:
            return None
        if self.client.asynchronous:
            return IOLoop.current()

        async def current() -> IOLoop:
            return IOLoop.current()

        return asyncio.run_coroutine_threadsafe(current(), self.client.event_loop).result()

    def _start_loop(self) -> Any:
        self._refuse_if_closed()
        self._runner = LoopRunner()
        self._runner.start()
        self.client.event_loop = self._runner.loop.asyncio_loop
        return self._runner.loop

    def _refuse_if_closed(self) -> None:
        if self.client.status == "closed":
            raise errors.closed_client()

    @property
    def stock(self) -> _StockClient:
        """It may have yet to connect: await it. Its own methods and `scheduler` do that."""
        if self._stock is None:
            self._refuse_if_closed()
            _ = self.loop  # Finding it may wait for the loop's thread, which may want the lock.
            with self._lock:
                self._stock = self._stock or _StockClient(self)
        return self._stock

    def follow_gateway(self) -> None:
        """Connects once the gateway runs, so that what tasks print and warn of arrives here."""
        with suppress(ConnectionError):
            if access.peek(self.client.connection) is not None:
                self.client.catching_up = self.stock.connecting

    async def report_computations(self) -> None:
        async with self._reporting:
            if computations := self.client.computations.take():
                await self.rpc.add_computations(computations=computations)

    def report_soon(self) -> None:
        """Does nothing until the client has a connection to the gateway for another reason."""
        if self._stock is not None and self._stock.status == "running":
            self._loop.add_callback(self._report_unless_closed)

    async def _report_unless_closed(self) -> None:
        with suppress(OSError, RuntimeError):  # A pool of connections that has closed raises these.
            await self.report_computations()

    @property
    def rpc(self) -> Any:
        """Requests to the gateway that wait for nothing first."""
        return self.stock.rpc(self.scheduler.address)

    def sync(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if isinstance(getattr(func, "__self__", None), distributed.Queue | distributed.Variable):
            func = partial(self.exchange.pass_through, func)
        return super().sync(func, *args, **kwargs)

    def _send_to_scheduler(self, message: dict[str, Any]) -> None:
        """Catches `distributed`'s fire_and_forget(), which must hold though the program ends."""
        if message.get("client") == "fire-and-forget":
            futures = [self.exchange.named(key) for key in message["keys"]]
            if None not in futures:
                fire_and_forget(futures)
                return
        self.stock._send_to_scheduler(message)

    def submit_actors(self, method: str, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
        """Our futures in the call travel as handles, so they are kept until its tasks have ended."""
        if options.get("workers") is not None and not options.get("allow_other_workers"):
            chosen = submission.choose_workers(self.client.connection, options["workers"])
            options["workers"] = list(chosen.values())
        needs: list[Any] = []
        with carrying.reducing(needs.append):
            made = getattr(self.stock, method)(*args, **options)
        for future in futures_of(made) if needs else ():
            future.add_done_callback(lambda _: needs)
        return made

    def close(self) -> None:
        """It blocks, so it must not be called on the loop."""
        with self._lock:
            stock, runner, self._runner = self._stock, self._runner, None
        if stock is not None and stock.status != "closed":
            if self._loop.asyncio_loop.is_running():
                with suppress(TimeoutError):
                    self.sync(stock.disconnect, callback_timeout=_CLOSE_TIMEOUT)
            stock.status = "closed"
            stock._loop_runner.stop()
        if runner is not None:
            runner.stop()
