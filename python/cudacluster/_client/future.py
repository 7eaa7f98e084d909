"""`Future`: a handle to a result on the cluster, which may not have been computed yet."""

import concurrent.futures
import importlib
import sys
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import suppress
from functools import partial
from operator import attrgetter
from types import GenericAlias, TracebackType
from typing import Any, ClassVar

from cudacluster import errors
from cudacluster._binding.capi import check
from cudacluster._binding.compiled_client import FutureBase, set_future_class
from cudacluster._client import awaiting, handles, transfers
from cudacluster._client.owner import Owner
from cudacluster._client.timing import Deadline, Timeout, seconds
from cudacluster._serialization import exceptions, pickling
from cudacluster._serialization.arrays import Layout

_STATUS_NAMES = {errors.OK: "finished", errors.CANCELLED: "cancelled"}
_CATCH_UP_LIMIT = 5  # Output that takes more seconds than this may come after its result.

Description = tuple[bytes, Any, Layout | None]  # a future's handle, key and layout
Kind = type  # In the class below, `type` is a property.
_set_class = vars(object)["__class__"].__set__


class Future(FutureBase):
    """The cluster keeps the result for as long as this object lives.

    As in `distributed`, a future is equal only to itself, also if another has the same key. Where
    its client is asynchronous, the methods that wait return coroutines.
    """

    __slots__ = ("__weakref__", "known_type")

    # isinstance() goes by this class too: see gateway/bridge/apparent_types.py.
    apparent_class: ClassVar[Kind]
    __class__ = property(attrgetter("apparent_class"))
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    client: Owner
    layout: Layout | None
    known_type: Kind | None  # This slot stays empty until the type is known.

    @property
    def name(self) -> Any:
        """The key, for uses that do not hand it to the program."""
        return self._key if self._key is not None else f"{self.label}-{self.id:x}"

    @property
    def key(self) -> Any:
        key = self.name
        self.client.named[key] = self
        return key

    @key.setter
    def key(self, key: Any) -> None:
        self._key = key

    @property
    def type(self) -> Kind | None:
        """The type of the result, or None while there is none."""
        known: Kind | None = getattr(self, "known_type", None)
        if known is None and self.status == "finished":
            known = self.known_type = self.client._type_of(self)
        return known

    def _outcome(self) -> int:
        return self.client.connection.status_of(self.id)

    def _is_live(self) -> bool:
        return self.is_held and self.client.connection.is_open

    def done(self) -> bool:
        return not self._is_live() or self.client.connection.find_settled([self.id], 0) is not None

    @property
    def status(self) -> str:
        """One of "pending", "finished", "error", "cancelled" and "released"."""
        if not self._is_live():
            return "cancelled" if self.is_held else "released"
        return _STATUS_NAMES.get(self._outcome(), "error") if self.done() else "pending"

    def cancelled(self) -> bool:
        return self._outcome() == errors.CANCELLED if self._is_live() else self.is_held

    def fetch(self, timeout: Timeout = None) -> Any:
        """Works like result(), but blocks on any thread."""
        return fetch(self.client, [self], timeout)[0]

    def failure(self, timeout: Timeout = None) -> BaseException | None:
        """Works like exception(), but blocks on any thread."""
        if self.client.connection.find_settled([self.id], timeout) is None:
            raise TimeoutError(f"{self.name} is not ready after {seconds(timeout)} s")
        status = self._outcome()
        return self.client.connection.failure_of(self.id, status) if status != errors.OK else None

    async def settled(self, timeout: Timeout = None) -> None:
        if not self.done():
            inbox: awaiting.Inbox[None] = awaiting.Inbox()
            self.client.connection.on_settled(self.id, partial(inbox.put, None))
            await awaiting.within(timeout, inbox.take_async(), f"{self.name} is not ready")

    def result(self, timeout: Timeout = None) -> Any:
        """Returns the value, or raises the exception of its task or of a task that it needs."""
        if self.client.asynchronous:
            return self._result_async(timeout)
        try:
            return fetch(self.client, [self], timeout)[0]
        except BaseException as error:
            exceptions.drop_client_frames(error)
            raise

    async def _result_async(self, timeout: Timeout) -> Any:
        deadline = Deadline(timeout)
        try:
            await self.settled(timeout)
            return (await fetch_async(self.client, [self], deadline.left()))[0]
        except Exception as error:
            exceptions.drop_client_frames(error)
            raise

    def __await__(self) -> Generator[Any, None, Any]:
        return self._result_async(None).__await__()

    def _when_settled(
        self, answer: Callable[[Timeout], Any], timeout: Timeout, asynchronous: bool | None
    ) -> Any:
        async def answer_async() -> Any:
            await self.settled(timeout)
            return answer(0)

        is_awaited = self.client.asynchronous if asynchronous is None else asynchronous
        return answer_async() if is_awaited else answer(timeout)

    def exception(self, timeout: Timeout = None, *, asynchronous: bool | None = None) -> Any:
        return self._when_settled(self.failure, timeout, asynchronous)

    def _traceback(self, timeout: Timeout) -> TracebackType | None:
        error = self.failure(timeout)
        return error.__traceback__ if error is not None else None

    def traceback(self, timeout: Timeout = None, *, asynchronous: bool | None = None) -> Any:
        return self._when_settled(self._traceback, timeout, asynchronous)

    def cancel(
        self,
        reason: str | None = None,
        msg: str | None = None,
        *,
        force: bool = False,
        asynchronous: bool | None = None,
    ) -> Any:
        """Cancels the task and its dependents, or lets its result go. No function is interrupted."""
        if self._is_live():
            check(self.client.connection.call("cc_revoke", self.id))
            self.handle = None  # The future now names a failed object.
        for stand_in in list((self.stand_ins or {}).values()):
            stand_in.cancel()
        return awaiting.DONE if asynchronous or self.client.asynchronous else None

    def retry(self, **options: Any) -> Any:
        """Runs the task again if it has failed, and the failed tasks that it needs."""
        return self.client.retry([self], **options)

    def add_done_callback(self, callback: Callable[["Future"], object]) -> None:
        """Callbacks run one at a time, on a thread of the client's."""
        self.client.connection.add_callback(self.id, partial(callback, self))

    def release(self) -> None:
        """Lets the result go now. Tasks that were submitted still get it.

        A task from `submit` or `map` runs on. A graph's task stops, unless another needs it.
        """
        self.is_held = False
        self.handle = self.stand_ins = None
        if type(self) is Future and self.id in self.client.connection.background_puts:
            self.client.connection.add_callback(self.id, self._release)
        else:
            self._release()

    def rebind(self, id: int) -> None:
        """Makes the future own another of its client's ids, under the same key."""
        self._key = self.name
        self.handle = self.stand_ins = None
        self._own(self.client, id)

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
        known = getattr(self, "known_type", None)
        kind = f" type: {known.__qualname__}," if known is not None else ""
        return f"<Future: {self.status},{kind} key: {self.name}>"


Future.apparent_class = Future


class _Unbound(Future):
    """An unpickled future that no client could take. It tries again when it is first used."""

    __slots__ = ()

    def __init__(self, description: Description) -> None:
        self.handle, self._key, self.layout = description
        self.label = "future"
        self.is_held = True

    def __getattr__(self, name: str) -> Any:
        if name not in ("client", "id"):
            raise AttributeError(f"'Future' object has no attribute {name!r}")
        if not self.is_held:
            raise handles.UnusableFuture(f"the future {self._key!r} was released")
        _bind([self])
        return getattr(self, name)

    @property
    def key(self) -> Any:
        return self._key

    @key.setter
    def key(self, key: Any) -> None:
        self._key = key

    def __repr__(self) -> str:
        return f"<Future: no client, key: {self._key}>"


def _refusal(futures: Sequence[Future], reasons: Sequence[Exception]) -> Exception:
    which = f"the future {futures[0].name!r}" + (" or one that came with it" * (len(futures) > 1))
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
            future._own(client, id)
            _set_class(future, Future)
        return
    raise _refusal(futures, reasons)


def _as_ours(theirs: Any) -> Any:
    for client in handles.receivers():
        return client._convert([theirs])[0]
    raise handles.UnusableFuture(f"the future {theirs.key!r} needs a cudacluster.Client")


def describe(futures: Sequence[Any]) -> list[Description]:
    own: list[Any] = [each if isinstance(each, Future) else _as_ours(each) for each in futures]
    handles.export(own)
    return [(each.handle, each.name, each.layout) for each in own]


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


def adopt(client: Owner, futures: Sequence[Any]) -> Sequence[Future]:
    """Returns the futures as the client's own. Each that is made lives as long as its original."""
    others = [
        f for f in futures if not (isinstance(f, Future) and f.client is client and f.is_held)
    ]
    if not others:
        return futures
    theirs = [each for each in dict.fromkeys(others) if not isinstance(each, Future)]
    own = dict(zip(theirs, client._convert(theirs))) if theirs else {}
    ours = [each for each in dict.fromkeys(others) if each not in own]
    new = [each for each in ours if client.id not in (each.stand_ins or ())]
    descriptions = describe(new)
    try:
        ids = handles.acquire(client, [handle for handle, _, _ in descriptions])
    except handles.UnusableFuture as error:
        raise _refusal(new, [error]) from None
    for original, id in zip(new, ids):
        made = Future(client, id, original.label, original.layout)
        made.key, made.handle = original.name, original.handle
        original.stand_ins = {**(original.stand_ins or {}), client.id: made}
    own |= {each: each.stand_ins[client.id] for each in ours}
    return [own.get(each, each) for each in futures]


set_future_class(Future, adopt)


def fetch(client: Owner, futures: Sequence[Future], timeout: Timeout) -> list[Any]:
    """Gets the results of the client's futures. Futures inside them become the client's too."""
    try:
        with handles.receiving(client):
            return transfers.get_all(client.connection, futures, timeout)
    finally:
        if client.catching_up is not None and not client.asynchronous:
            concurrent.futures.wait([client.catching_up], _CATCH_UP_LIMIT)


async def fetch_async(
    client: Owner, futures: Sequence[Future], timeout: Timeout = None
) -> list[Any]:
    """The futures must have settled. Only results that need a transfer go to another thread."""
    work = partial(fetch, client, futures, timeout)
    is_caught_up = client.catching_up is None or client.catching_up.done()
    if is_caught_up and all(transfers.has_arrived(client.connection, each) for each in futures):
        return work()
    return await awaiting.in_thread(work, is_brief=True)


async def as_settled(futures: Sequence[Future]) -> AsyncGenerator[Future, None]:
    """Callbacks hold only indexes, so a wait that is given up keeps no future."""
    inbox: awaiting.Inbox[int] = awaiting.Inbox()
    for index, future in enumerate(futures):
        if future.done():
            inbox.put(index)
        else:
            future.client.connection.on_settled(future.id, partial(inbox.put, index))
    for _ in futures:
        yield futures[await inbox.take_async()]
