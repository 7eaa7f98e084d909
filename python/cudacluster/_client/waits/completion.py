"""`as_completed`: futures in the order in which they end, for `for` and `async for`."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from functools import partial
from typing import Any, Self

from cudacluster._client import awaiting, defaults, foreign
from cudacluster._client.future import Future
from cudacluster._client.timing import Deadline, Timeout
from cudacluster.errors import ClusterError


def _watch(future: Any, on_end: Callable[[], object]) -> None:
    if isinstance(future, Future):
        future.client.connection.on_settled(future.id, on_end)
    elif foreign.is_future(future):
        future.add_done_callback(lambda _: on_end())
    elif foreign.is_actor_future(future):
        loop = defaults.default_client().loop.asyncio_loop
        outcome = sys.modules["asyncio"].run_coroutine_threadsafe(_await(future), loop)
        outcome.add_done_callback(lambda _: on_end())
    else:
        raise TypeError(f"{future!r} is not a future")


async def _await(future: Any) -> None:
    await future


class as_completed:
    """Yields futures as they end, with their results if asked. More may be added meanwhile.

    With results, a cancelled future comes with a CancelledError. A failed one raises its exception,
    or without `raise_errors` comes with that exception's type, value and traceback.
    """

    def __init__(
        self,
        futures: Iterable[Any] | None = None,
        with_results: bool = False,
        raise_errors: bool = True,
        timeout: Timeout = None,
        *,
        loop: object = None,
    ) -> None:
        self.with_results = with_results
        self.raise_errors = raise_errors
        self._deadline = Deadline(timeout)
        self.clear()
        self.update(() if futures is None else futures)

    def clear(self) -> None:
        # Callbacks hold only the tokens, so the futures go when this object is dropped.
        self._futures: dict[object, Any] = {}
        self._ended: awaiting.Inbox[object] = awaiting.Inbox()
        self._unwatched: list[object] = []

    def add(self, future: Any) -> None:
        """On its client's loop, a future counts as waiting until that loop has had a turn."""
        token = object()
        self._futures[token] = future
        if isinstance(future, Future) and future.is_held and future.client.asynchronous:
            if not self._unwatched:
                future.client.event_loop.call_soon(self._watch_added)
            self._unwatched.append(token)
            return
        try:
            _watch(future, partial(self._ended.put, token))
        except Exception:
            del self._futures[token]
            raise

    def _watch_added(self) -> None:
        tokens, self._unwatched = self._unwatched, []
        for token in tokens:
            try:
                _watch(self._futures[token], partial(self._ended.put, token))
            except (ConnectionError, ClusterError):  # It has been released, or its client closed.
                self._ended.put(token)

    def update(self, futures: Iterable[Any]) -> None:
        for future in futures:
            self.add(future)

    def count(self) -> int:
        return len(self._futures)

    def is_empty(self) -> bool:
        return not self._futures

    def has_ready(self) -> bool:
        self._watch_added()
        return len(self._ended) != 0

    def _failure_as_result(self, future: Any, error: BaseException) -> Any:
        if isinstance(error, CancelledError) and getattr(future, "status", None) == "cancelled":
            return error
        if not self.raise_errors and getattr(future, "status", "error") == "error":
            return type(error), error, error.__traceback__
        if isinstance(error, StopIteration | StopAsyncIteration):  # It would end the caller's loop.
            raise RuntimeError(f"{future} raised {type(error).__name__}") from error  # noqa: TRY004
        raise error

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self.is_empty():
            raise StopIteration
        self._watch_added()
        try:
            future = self._futures.pop(self._ended.take(self._deadline.left()))
        except TimeoutError:
            raise TimeoutError(f"{self.count()} futures were not ready in time") from None
        if not self.with_results:
            return future
        try:
            return future, future.fetch() if isinstance(future, Future) else future.result()
        except BaseException as error:  # noqa: BLE001
            return future, self._failure_as_result(future, error)

    next = __next__

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self.is_empty():
            raise StopAsyncIteration
        arrival = self._ended.take_async()
        token = await awaiting.within(self._deadline.left(), arrival, "no future is ready")
        future = self._futures.pop(token)
        if not self.with_results:
            return future
        try:
            return future, await future
        except Exception as error:  # noqa: BLE001
            return future, self._failure_as_result(future, error)

    def next_batch(self, block: bool = True) -> list[Any]:
        """Returns all futures that are ready. With `block` it waits for one, if any is left."""
        batch = [next(self)] if block and not self.is_empty() else []
        while self.has_ready():
            batch.append(next(self))
        return batch

    def batches(self) -> Iterator[list[Any]]:
        while not self.is_empty():
            yield self.next_batch()

    def __repr__(self) -> str:
        n_done = len(self._ended)
        return f"<as_completed: waiting={self.count() - n_done} done={n_done}>"
