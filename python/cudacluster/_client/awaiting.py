"""What lets an event loop go on while a client waits. A program without a loop loads no asyncio."""

import contextvars
import functools
import sys
import threading
from collections.abc import Awaitable, Callable, Generator
from contextlib import nullcontext, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from cudacluster._binding import secession
from cudacluster._client.timing import Timeout, seconds

T = TypeVar("T")


def running_loop() -> Any:
    asyncio = sys.modules.get("asyncio")
    return asyncio and asyncio._get_running_loop()


class _Done:
    def __await__(self) -> Generator[None, None, None]:
        yield from ()


# A call that has had its effect returns this to a caller that may await it.
DONE = _Done()


class Inbox(Generic[T]):
    """A queue into which any thread puts, and from which a thread or a coroutine takes."""

    def __init__(self) -> None:
        self._items: SimpleQueue[T] = SimpleQueue()
        self._waiters: list[Any] = []  # These are asyncio's futures.

    def __len__(self) -> int:
        return self._items.qsize()

    def put(self, item: T) -> None:
        self._items.put(item)
        with suppress(IndexError):
            while self._waiters:
                _wake(self._waiters.pop())

    def take(self, timeout: float | None) -> T:
        try:
            with nullcontext() if len(self) else secession.seceded():
                return self._items.get(timeout=timeout)
        except Empty:
            raise TimeoutError from None

    async def take_async(self) -> T:
        """A task that waits here stays seceded, since its other coroutines may be waiting too."""
        while True:
            with suppress(Empty):
                return self._items.get_nowait()
            if secession.has_slot():
                secession.secede()
            waiter = running_loop().create_future()
            self._waiters.append(waiter)
            if not len(self):
                await waiter


def _wake(waiter: Any) -> None:
    with suppress(RuntimeError):  # The loop has been closed.
        waiter.get_loop().call_soon_threadsafe(lambda: waiter.done() or waiter.set_result(None))


async def within(timeout: Timeout, work: Awaitable[T], complaint: str) -> T:
    limit = sys.modules["asyncio"].timeout(seconds(timeout))
    try:
        async with limit:
            return await work
    except TimeoutError:
        if not limit.expired():
            raise
    raise TimeoutError(f"{complaint} after {seconds(timeout)} s")


async def in_thread(work: Callable[[], T], is_brief: bool = False) -> T:
    """Runs a blocking call. Only a brief one may take a thread from the loop's small pool.

    The outcome does not pass through asyncio's futures, which turn a cancelled task's exception
    into a cancellation of the caller.
    """
    inbox: Inbox[tuple[Any, BaseException | None]] = Inbox()
    context = contextvars.copy_context()

    def run() -> None:
        try:
            inbox.put((context.run(work), None))
        except BaseException as error:  # noqa: BLE001
            inbox.put((None, error))

    if is_brief:
        running_loop().run_in_executor(None, run)
    else:
        threading.Thread(target=run, name="cudacluster-call", daemon=True).start()
    result, error = await inbox.take_async()
    if error is None:
        return result  # type: ignore[no-any-return]
    try:
        raise error
    finally:
        del error  # This breaks a reference cycle between the exception and this frame.


def blocking(method: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a method return a coroutine when its client is asynchronous, or its caller says so."""

    @functools.wraps(method)
    def call(client: Any, /, *args: Any, asynchronous: bool | None = None, **kwargs: Any) -> Any:
        if client.asynchronous if asynchronous is None else asynchronous:
            return in_thread(functools.partial(method, client, *args, **kwargs))
        return method(client, *args, **kwargs)

    return call


def each_of(coroutines: list[Awaitable[Any]]) -> Any:
    """Starts the coroutines. The result may be awaited, but need not be."""
    return sys.modules["asyncio"].gather(*coroutines) if coroutines else DONE
