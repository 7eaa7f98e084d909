"""Keeps calls that may wait off the gateway's loop.

The threads are daemons. Python joins an executor's threads before it closes the cluster at exit, so
one that waited for the cluster would keep the process alive.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from cudacluster._client import awaiting

T = TypeVar("T")
Done = Callable[[Any, Exception | None], object]  # It gets a call's result, or else its exception.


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
            try:
                function(*args)
            except Exception as error:  # noqa: BLE001
                context = {"message": f"{function} failed", "exception": error}
                self._loop.call_exception_handler(context)


class SerialThread:
    """Makes calls one at a time, in the order in which the loop asks for them."""

    def __init__(self, name: str, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        self._calls: SimpleQueue[tuple[Callable[[], Any], Done | None] | None] = SimpleQueue()
        threading.Thread(target=self._run, name=name, daemon=True).start()

    def _run(self) -> None:
        while (call := self._calls.get()) is not None:
            function, done = call
            outcome = _outcome_of(function)
            if done is not None:
                self._mailbox.post(done, *outcome)
            del call, function, done, outcome  # They may hold futures until the next call.

    def post(self, function: Callable[[], Any], done: Done | None = None) -> None:
        """Returns at once. `done` is called on the loop."""
        self._calls.put((function, done))

    def call(self, function: Callable[..., T], /, *args: Any) -> asyncio.Future[T]:
        """The call takes its turn now, whenever its result is awaited."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self.post(partial(function, *args), partial(_resolve, future))
        return future

    def stop(self) -> None:
        self._calls.put(None)
