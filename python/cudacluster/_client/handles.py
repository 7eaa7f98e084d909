"""Turns futures into handles, which name an object to every client of its cluster, and back."""

import ctypes
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._binding.capi import check


class UnusableFuture(ValueError):
    """A future is another cluster's, or its result has gone."""


class _Context(threading.local):
    receiver: Any = None  # This client is fetching the value that the thread unpickles.
    # This sees each future that the thread pickles, and returns None to leave it to the default.
    reducer: Callable[[Any], tuple[Any, ...] | None] | None = None


context = _Context()


class receiving:
    """Futures that the thread unpickles in this block become the client's, if it can take them."""

    def __init__(self, client: Any) -> None:
        self._client = client

    def __enter__(self) -> None:
        self._outer, context.receiver = context.receiver, self._client

    def __exit__(self, *exception: object) -> None:
        context.receiver = self._outer


open_clients: list[Any] = []  # The latest is last.

# On a worker this has a function that returns its tasks' client, or None if that is out of reach.
# It may be given the address of the thread's cc_call.
task_client: list[Callable[..., Any]] = []


def receivers() -> Iterator[Any]:
    """Yields the clients to which an unpickled future may belong, the likeliest first."""
    if context.receiver is not None:
        yield context.receiver
    yield from filter(None, (find() for find in task_client))
    yield from (each for each in open_clients[::-1] if each.connection.is_open)


def by_client(futures: Iterable[Any]) -> dict[Any, list[Any]]:
    groups: dict[Any, list[Any]] = {}
    for future in futures:
        groups.setdefault(future.client, []).append(future)
    return groups


def export(futures: Iterable[Any]) -> None:
    """Gives each future its `handle`, with one round trip for each client whose futures lack it."""
    for client, group in by_client(each for each in futures if each.handle is None).items():
        for future in group:
            if not future.is_held:
                raise CancelledError(f"the future {future.name!r} was released")
        size = capi.HANDLE_SIZE
        buffer = ctypes.create_string_buffer(size * len(group))
        ids = capi.numbers([each.id for each in group])
        check(client.connection.call("cc_export", ids, len(group), buffer))
        handles = buffer.raw
        for index, future in enumerate(group):
            future.handle = handles[size * index : size * (index + 1)]


def acquire(client: Any, handles: Sequence[bytes]) -> list[int]:
    """Returns a new future's id for each handle, or raises UnusableFuture and makes none."""
    ids = (ctypes.c_uint64 * len(handles))()
    status = client.connection.call("cc_import", b"".join(handles), len(handles), ids)
    if status == errors.FUTURE:
        raise UnusableFuture(capi.last_error())
    check(status)
    return list(ids)
