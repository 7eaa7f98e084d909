"""`wait`, `as_completed`, `futures_of` and `fire_and_forget`, as `distributed` has them."""

import queue
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from collections.abc import Set as AbstractSet
from concurrent.futures import CancelledError
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

from cudacluster._binding import secession
from cudacluster._binding.capi import check, numbers
from cudacluster._client import handles
from cudacluster._client.future import Future, adopt
from cudacluster._client.timing import Deadline, Timeout


def _find(value: Any) -> Iterator[Future]:
    if isinstance(value, Future):
        yield value
    elif isinstance(value, Mapping):
        for each in (*value.keys(), *value.values()):
            yield from _find(each)
    elif isinstance(value, list | tuple | AbstractSet | deque | ValuesView | Iterator):
        for each in value:
            yield from _find(each)
    elif hasattr(value, "__dask_graph__") and not isinstance(value, type):
        for node in (value.__dask_graph__() or {}).values():
            held = getattr(node, "value", node)
            if isinstance(held, Future):
                yield held


def futures_of(value: Any) -> list[Future]:
    """Returns the futures in containers and in persisted Dask collections, each once."""
    return list(dict.fromkeys(_find(value)))


def fire_and_forget(obj: Any) -> None:
    """The futures' tasks run to their end, even if the futures are dropped or the client leaves."""
    for client, futures in handles.by_client(futures_of(obj)).items():
        ids = numbers([each.id for each in futures])
        check(client.connection.call("cc_detach", ids, len(futures)))


class DoneAndNotDone(NamedTuple):
    done: set[Future]
    not_done: set[Future]


def wait(fs: Any, timeout: Timeout = None, return_when: str = "ALL_COMPLETED") -> DoneAndNotDone:
    """Waits for the futures, or raises TimeoutError. A task that has failed counts as done."""
    if return_when not in ("ALL_COMPLETED", "FIRST_COMPLETED"):
        raise ValueError(f"return_when is {return_when!r}, not ALL_COMPLETED or FIRST_COMPLETED")
    futures = futures_of(fs)
    deadline = Deadline(timeout)
    groups = [[future] for future in reversed(futures)]
    if return_when == "FIRST_COMPLETED" and futures:
        groups = [list(adopt(futures[0].client, futures))]
    for group in groups:
        left = deadline.left()
        if group[0].client.connection.find_settled([each.id for each in group], left) is None:
            raise TimeoutError(f"the futures are not ready after {deadline.span} s")
    is_first = return_when == "FIRST_COMPLETED" and futures
    done = {a for a, b in zip(futures, groups[0]) if b.done()} if is_first else set(futures)
    return DoneAndNotDone(done, set(futures) - done)


class as_completed:
    """Yields futures as they end, with their results if asked. More may be added meanwhile."""

    def __init__(
        self,
        futures: Iterable[Future] | None = None,
        with_results: bool = False,
        raise_errors: bool = True,
        timeout: Timeout = None,
    ) -> None:
        self._with_results = with_results
        self._raises_errors = raise_errors
        self._deadline = Deadline(timeout)
        # Callbacks hold only the tokens, so the futures go when this object is dropped.
        self._futures: dict[object, Future] = {}
        self._ended: queue.SimpleQueue[object] = queue.SimpleQueue()
        self.update(() if futures is None else futures)

    def add(self, future: Future) -> None:
        if not isinstance(future, Future):
            raise TypeError(f"{future!r} is not a future")
        token = object()
        self._futures[token] = future
        try:
            future.client.connection.on_settled(future.id, partial(self._ended.put, token))
        except Exception:
            del self._futures[token]
            raise

    def update(self, futures: Iterable[Future]) -> None:
        for future in futures:
            self.add(future)

    def count(self) -> int:
        return len(self._futures)

    def is_empty(self) -> bool:
        return not self._futures

    def has_ready(self) -> bool:
        return not self._ended.empty()

    def __iter__(self) -> "as_completed":
        return self

    def __next__(self) -> Any:
        if self.is_empty():
            raise StopIteration
        try:
            with nullcontext() if self.has_ready() else secession.seceded():
                future = self._futures.pop(self._ended.get(timeout=self._deadline.left()))
        except queue.Empty:
            raise TimeoutError(f"{self.count()} futures were not ready in time") from None
        if not self._with_results:
            return future
        if future.cancelled():
            return future, CancelledError(future.key)
        error = None if self._raises_errors else future.exception()
        if error is not None:
            return future, (type(error), error, error.__traceback__)
        try:
            return future, future.result()
        except StopIteration as stop:  # it would end the caller's loop
            raise RuntimeError(f"{future.key} raised StopIteration") from stop

    def next_batch(self, block: bool = True) -> list[Any]:
        """Returns all futures that are ready. With `block` it waits for one, if any is left."""
        batch = [next(self)] if block and not self.is_empty() else []
        while self.has_ready():
            batch.append(next(self))
        return batch

    def batches(self) -> Iterator[list[Any]]:
        while not self.is_empty():
            yield self.next_batch()
