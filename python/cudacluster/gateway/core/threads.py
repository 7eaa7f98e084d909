"""Keeps calls that may wait off the gateway's loop.

The threads are daemons. Python joins an executor's threads before it closes the cluster at exit, so
one that waited for the cluster would keep the process alive.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_void_p
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from cudacluster._binding.capi import check
from cudacluster._client import awaiting
from cudacluster._client.connection import Connection

T = TypeVar("T")
Done = Callable[[Any, Exception | None], object]  # It gets a call's result, or else its exception.
_Call = tuple[Callable[[], Any], Done | None]


def _outcome_of(function: Callable[[], T]) -> tuple[T | None, Exception | None]:
    try:
        return function(), None
    except Exception as error:  # noqa: BLE001
        return None, error
    except BaseException as error:  # noqa: BLE001
        return None, RuntimeError(repr(error))  # A SystemExit must not end the gateway.


def _resolve(future: asyncio.Future[Any], result: Any, error: Exception | None) -> None:
    if future.cancelled():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)


async def in_thread(function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    """Calls the function on a thread of its own, so that no other call waits behind it."""
    return await awaiting.in_thread(partial(function, *args, **kwargs))


def _call_or_log(loop: asyncio.AbstractEventLoop, function: Callable[..., Any], *args: Any) -> None:
    try:
        function(*args)
    except Exception as error:  # noqa: BLE001
        loop.call_exception_handler({"message": f"{function} failed", "exception": error})


class Mailbox:
    """Lets any thread have the loop call a function. A burst of calls wakes the loop once."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: deque[tuple[Callable[..., object], tuple[Any, ...]]] = deque()
        self._is_due = False

    def post(self, function: Callable[..., object], *args: Any) -> None:
        self._calls.append((function, args))
        if not self._is_due:
            self._is_due = True
            with suppress(RuntimeError):  # The loop has closed.
                self._loop.call_soon_threadsafe(self._deliver)

    def _deliver(self) -> None:
        self._is_due = False
        for _ in range(len(self._calls)):
            function, args = self._calls.popleft()
            _call_or_log(self._loop, function, *args)


class Completions:
    """Has the loop call a function with the id of each future that settles or is released."""

    def __init__(self, connection: Connection, on_settled: Callable[[int], object]) -> None:
        self._loop = asyncio.get_running_loop()
        self._connection = connection
        self._on_settled = on_settled
        self._queue = c_void_p()
        connection.open_handle("queue", self._queue)
        self._descriptor = connection.call("cc_queue_fd", on=self._queue)
        self._loop.add_reader(self._descriptor, self._drain)

    def watch(self, id: int) -> None:
        check(self._connection.call("cc_queue_add", id, None, on=self._queue))

    def _drain(self) -> None:
        try:
            ids = self._connection.drain_queue(self._queue)
        except ConnectionError:
            return self.stop()
        for id in ids:
            _call_or_log(self._loop, self._on_settled, id)

    def stop(self) -> None:
        """The queue goes with the connection."""
        self._loop.remove_reader(self._descriptor)


class SerialThread:
    """Makes calls one at a time, in the order in which the loop asks for them.

    The calls of one turn of the loop are handed over together, so that they wake the thread once.
    """

    def __init__(self, name: str, mailbox: Mailbox) -> None:
        self._loop = asyncio.get_running_loop()
        self._mailbox = mailbox
        self._collected: deque[_Call] = deque()
        self._batches: SimpleQueue[deque[_Call] | None] = SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def _run(self) -> None:
        while (calls := self._batches.get()) is not None:
            while calls:
                self._make(*calls.popleft())

    def _make(self, function: Callable[[], Any], done: Done | None) -> None:
        outcome = _outcome_of(function)
        if done is not None:
            self._mailbox.post(done, *outcome)

    def _hand_over(self) -> None:
        self._batches.put(self._collected)
        self._collected = deque()

    def post(self, function: Callable[[], Any], done: Done | None = None) -> None:
        """Returns at once. `done` is called on the loop."""
        if not self._collected:
            self._loop.call_soon(self._hand_over)
        self._collected.append((function, done))

    def call(self, function: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
        """The call takes its turn now, whenever its result is awaited."""
        future: asyncio.Future[T] = self._loop.create_future()
        self.post(partial(function, *args), partial(_resolve, future))
        return future

    def stop(self) -> None:
        self._hand_over()
        self._batches.put(None)
