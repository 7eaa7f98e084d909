"""`Future`: a handle to a result on the cluster, which may not have been computed yet."""

import importlib
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import TracebackType
from typing import Any, Protocol

from cudacluster import errors
from cudacluster._binding.capi import check
from cudacluster._client import handles, transfers
from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout, seconds
from cudacluster._serialization import pickling
from cudacluster._serialization.arrays import Layout

_STATUS_NAMES = {errors.OK: "finished", errors.CANCELLED: "cancelled"}

Description = tuple[bytes, Any, Layout | None]  # a future's handle, key and layout


class Owner(Protocol):
    """The part of a `Client` that its futures and graphs use."""

    id: str
    connection: Connection


class Future:
    """The cluster keeps the result for as long as this object lives.

    As in `distributed`, a future is equal only to itself, also if another has the same key.
    """

    __slots__ = (
        "__weakref__",
        "_adopted",
        "_is_held",
        "_key",
        "_release",
        "client",
        "handle",
        "id",
        "label",
        "layout",
    )

    # Python discards a KeyboardInterrupt that it raises in a finalizer, and it raises one only in
    # Python code. So this finalizer is made of builtins alone.
    __del__ = property(attrgetter("_release"))

    def __init__(self, client: Owner, id: int, label: str, layout: Layout | None = None) -> None:
        self._release: Callable[[], object] = partial(client.connection.release, id)
        self.client = client
        self.id = id
        self.label = label
        self.layout = layout
        self._key: Any = None
        self._is_held = True
        self.handle: bytes | None = None  # handles.export() sets it.
        self._adopted: dict[str, Future] | None = (
            None  # These stand for it in other clients, by id.
        )

    @property
    def key(self) -> Any:
        return self._key if self._key is not None else f"{self.label}-{self.id:x}"

    @key.setter
    def key(self, key: Any) -> None:
        self._key = key

    def _outcome(self) -> int:
        return self.client.connection.call("cc_wait", self.id, 0)

    def _is_live(self) -> bool:
        return self._is_held and self.client.connection.is_open

    def done(self) -> bool:
        return not self._is_live() or self.client.connection.find_settled([self.id], 0) is not None

    @property
    def status(self) -> str:
        """One of "pending", "finished", "error", "cancelled" and "released"."""
        if not self._is_live():
            return "cancelled" if self._is_held else "released"
        return _STATUS_NAMES.get(self._outcome(), "error") if self.done() else "pending"

    def cancelled(self) -> bool:
        return self.status == "cancelled"

    def _settle(self, timeout: Timeout) -> None:
        if self.client.connection.find_settled([self.id], timeout) is None:
            raise TimeoutError(f"{self.key} is not ready after {seconds(timeout)} s")

    def result(self, timeout: Timeout = None) -> Any:
        """Returns the value, or raises the exception of its task or of a task that it needs."""
        return fetch(self.client, [self], timeout)[0]

    def exception(self, timeout: Timeout = None) -> BaseException | None:
        self._settle(timeout)
        status = self._outcome()
        return self.client.connection.failure_of(self.id, status) if status != errors.OK else None

    def traceback(self, timeout: Timeout = None) -> TracebackType | None:
        error = self.exception(timeout)
        return error.__traceback__ if error is not None else None

    def cancel(self) -> None:
        """Cancels the task. A running function is not interrupted, and an existing result stays."""
        for future in list((self._adopted or {}).values()):
            future.cancel()
        if self._is_live():
            check(self.client.connection.call("cc_cancel", self.id))
            self.handle = None  # If the object is shared, this future now names a failed one.

    def add_done_callback(self, callback: Callable[["Future"], object]) -> None:
        """Callbacks run one at a time, on a thread of the client's."""
        self.client.connection.add_callback(self.id, partial(callback, self))

    def release(self) -> None:
        """Lets the result go now. Tasks that were submitted still get it.

        A task from `submit` or `map` runs on. A graph's task stops, unless another needs it.
        """
        self._is_held = False
        self.handle = self._adopted = None
        self._release()

    def __reduce__(self) -> tuple[Any, ...]:
        reducer = handles.context.reducer
        if reducer is not None and (reduced := reducer(self)) is not None:
            return reduced
        if pickling.context.inputs is not None:
            return pickling.reduce_future(self, self.layout)
        return _restore_one, tuple(describe([self]))

    def __copy__(self) -> "Future":
        return self

    def __deepcopy__(self, memo: object) -> "Future":
        return self

    def __dask_tokenize__(self) -> tuple[str, int]:
        return self.client.id, self.id

    def __repr__(self) -> str:
        return f"<Future: {self.status}, key: {self.key}>"


class _Unbound(Future):
    """An unpickled future that no client could take. It tries again when it is first used."""

    __slots__ = ()

    def __init__(self, description: Description) -> None:
        self._release = int
        self.handle, self._key, self.layout = description
        self.label = "future"
        self._is_held = True
        self._adopted = None

    def __getattr__(self, name: str) -> Any:
        if name not in ("client", "id"):
            raise AttributeError(f"'Future' object has no attribute {name!r}")
        if not self._is_held:
            raise handles.UnusableFuture(f"the future {self._key!r} was released")
        _bind([self])
        return getattr(self, name)

    def __repr__(self) -> str:
        return f"<Future: no client, key: {self.key}>"


def _refusal(futures: Sequence[Future], reasons: Sequence[Exception]) -> Exception:
    which = f"the future {futures[0].key!r}" + (" or one that came with it" * (len(futures) > 1))
    if not reasons:
        return handles.UnusableFuture(f"{which} needs a client of its cluster, and none is open")
    return handles.UnusableFuture(
        f"{which} is another cluster's, or is stale since nothing kept its result: {reasons[0]}"
    )


def _bind(futures: Sequence[Any]) -> None:
    """Makes unbound futures those of the first client that can take them all."""
    reasons = []
    for client in handles.receivers():
        try:
            ids = handles.acquire(client, [each.handle for each in futures])
        except (handles.UnusableFuture, ConnectionError) as error:
            reasons.append(error.with_traceback(None))
            continue
        for future, id in zip(futures, ids):
            future._release = partial(client.connection.release, id)
            future.client, future.id, future.__class__ = client, id, Future
        return
    raise _refusal(futures, reasons)


def describe(futures: Sequence[Any]) -> list[Description]:
    handles.export(futures)
    return [(each.handle, each.key, each.layout) for each in futures]


def restore(descriptions: Sequence[Description]) -> list[Future]:
    """A process may unpickle a future before it has a client, so a failure waits for its use."""
    futures: list[Future] = [_Unbound(each) for each in descriptions]
    with suppress(handles.UnusableFuture):
        _bind(futures)
    if "dask.base" in sys.modules:  # A local scheduler may be given these futures.
        importlib.import_module("cudacluster._dask.local").callback.register()
    return futures


def _restore_one(description: Description) -> Future:
    return restore([description])[0]


def adopt(client: Owner, futures: Sequence[Future]) -> Sequence[Future]:
    """Returns the futures as the client's own. Each that is made lives as long as its original."""
    foreign = [each for each in futures if each.client is not client]
    if not foreign:
        return futures
    new = [each for each in dict.fromkeys(foreign) if client.id not in (each._adopted or ())]
    descriptions = describe(new)
    try:
        ids = handles.acquire(client, [handle for handle, _, _ in descriptions])
    except handles.UnusableFuture as error:
        raise _refusal(new, [error]) from None
    for original, id in zip(new, ids):
        made = Future(client, id, original.label, original.layout)
        made.key, made.handle = original.key, original.handle
        original._adopted = {**(original._adopted or {}), client.id: made}
    return [each if each.client is client else (each._adopted or {})[client.id] for each in futures]


def fetch(client: Owner, futures: Sequence[Future], timeout: Timeout) -> list[Any]:
    """Gets the results of the client's futures. Futures inside them become the client's too."""
    outer, handles.context.receiver = handles.context.receiver, client
    try:
        return transfers.get_all(client.connection, futures, timeout)
    finally:
        handles.context.receiver = outer
