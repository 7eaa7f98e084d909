"""`wait`, `futures_of` and `fire_and_forget`, as `distributed` has them."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping, ValuesView
from collections.abc import Set as AbstractSet
from concurrent.futures import CancelledError
from contextlib import aclosing, suppress
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

from cudacluster import errors
from cudacluster._binding.capi import check, numbers
from cudacluster._client import awaiting, defaults, foreign, handles, transfers
from cudacluster._client.future import Future, adopt, as_settled
from cudacluster._client.owner import Owner
from cudacluster._client.timing import Deadline, Timeout


def _find(value: Any) -> Iterator[Any]:
    if isinstance(value, Future) or foreign.is_future(value):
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
            if isinstance(held, Future) or foreign.is_future(held):
                yield held


def futures_of(value: Any, client: object = None) -> list[Any]:
    """Returns the futures in containers and in persisted Dask collections, each once.

    Given a client, it raises CancelledError if any of them has been cancelled.
    """
    futures = list(dict.fromkeys(_find(value)))
    if client is not None:
        _refuse_cancelled(futures)
    return futures


def _refuse_cancelled(futures: list[Any]) -> None:
    cancelled = [each for each in futures if each.cancelled()]
    if cancelled:
        others = f", and so were {len(cancelled) - 1} others" * (len(cancelled) > 1)
        raise CancelledError(f"{cancelled[0].key} was cancelled{others}")


def fire_and_forget(obj: Any) -> None:
    """The futures' tasks run to their end, even if the futures are dropped or the client leaves."""
    for client, futures in handles.by_client(futures_of(obj)).items():
        if isinstance(client, Owner):
            ids = numbers([each.id for each in adopt(client, futures)])
            check(client.connection.call("cc_detach", ids, len(futures)))
            transfers.promise_background_puts(client.connection)
        else:
            sys.modules["distributed"].fire_and_forget(futures)


class DoneAndNotDone(NamedTuple):
    done: set[Future]
    not_done: set[Future]


def wait(fs: Any, timeout: Timeout = None, return_when: str = "ALL_COMPLETED") -> Any:
    """Waits for the futures, and returns those that are done and the rest.

    A task that has failed counts as done. One that was cancelled raises CancelledError.
    """
    if return_when not in ("ALL_COMPLETED", "FIRST_COMPLETED"):
        raise ValueError(f"return_when is {return_when!r}, not ALL_COMPLETED or FIRST_COMPLETED")
    if not isinstance(timeout, Real | str | timedelta | None):
        raise TypeError(f"the timeout is {timeout!r}: to wait for several futures, give a list")
    futures = futures_of(fs)
    if not all(isinstance(each, Future) for each in futures):
        return sys.modules["distributed"].wait(futures, Deadline(timeout).span, return_when)
    needs_all = return_when == "ALL_COMPLETED" or not futures
    if _is_asynchronous(futures):
        return awaiting.within(
            timeout, _wait_async(futures, needs_all), "the futures are not ready"
        )
    if needs_all:
        _refuse_cancelled(settle_all(futures, timeout))
        return DoneAndNotDone(set(futures), set())
    _settle_any(adopt(futures[0].client, futures), Deadline(timeout))
    return _divide(futures, False)


def _is_asynchronous(futures: list[Future]) -> bool:
    with suppress(ValueError):
        return bool((futures[0].client if futures else defaults.default_client()).asynchronous)
    return False


def _settle_any(futures: Any, deadline: Deadline) -> None:
    ids = [each.id for each in futures]
    if futures[0].client.connection.find_settled(ids, deadline.left()) is None:
        raise TimeoutError(f"the futures are not ready after {deadline.span} s")


def settle_all(futures: list[Future], timeout: Timeout = None) -> list[Future]:
    """Returns those that had not succeeded when it first looked.

    Futures mostly settle in order, so waiting from last to first sleeps only once.
    """
    deadline = Deadline(timeout)
    doubtful = []
    for future in reversed(futures):
        if future.client.connection.status_of(future.id) != errors.OK:
            _settle_any([future], deadline)
            doubtful.append(future)
    return doubtful


async def _wait_async(futures: list[Future], needs_all: bool) -> DoneAndNotDone:
    async with aclosing(as_settled(futures)) as settled:
        async for future in settled:
            if not needs_all:
                break
    return _divide(futures, needs_all)


def _divide(futures: list[Future], are_all_done: bool) -> DoneAndNotDone:
    done = futures if are_all_done else [each for each in futures if each.done()]
    _refuse_cancelled(done)
    return DoneAndNotDone(set(done), set(futures).difference(done))
