"""Makes `distributed` take our clients and futures for its own, as libraries that check expect.

Our classes cannot derive from its classes, since it is optional and slow to import. Each has a
`__class__` instead, as a proxy does, and isinstance() goes by that too.
"""

import copyreg
import sys
from concurrent.futures import CancelledError
from typing import Any

import distributed
import distributed.client
from dask._task_spec import TaskRef

from cudacluster import errors
from cudacluster._client import defaults, handles
from cudacluster._client.future import Future
from cudacluster._serialization import pickling
from cudacluster.client import Client


class _WithoutTaskRef(type):
    def mro(cls) -> list[type]:
        return [base for base in super().mro() if base is not TaskRef]


class _ApparentFuture(distributed.Future, metaclass=_WithoutTaskRef):  # type: ignore[type-arg]
    """A Future that is no TaskRef. Dask would put a TaskRef's key in its place, and two of our
    futures may have the same key and different results."""


class _AlsoOurFutures(type):
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, TaskRef | Future)


class _TaskRefOrFuture(TaskRef, metaclass=_AlsoOurFutures):
    __slots__ = ()

    def __new__(cls, key: Any) -> Any:
        return TaskRef(key)


class _State:
    """What `distributed`'s wait() and as_completed() read of a future."""

    def __init__(self, future: Future) -> None:
        self._future = future

    @property
    def status(self) -> str:
        return self._future.status

    @property
    def exception(self) -> BaseException | None:
        if self._future.cancelled():
            return distributed.client.FutureCancelledError(self._future.name, "cancelled")
        return self._future.failure() if self.status == "error" else None

    async def wait(self, timeout: float | None = None) -> None:
        await self._future.settled(timeout)


async def _result(future: Future, raiseit: bool = True) -> Any:
    try:
        return await future
    except Exception as error:
        if raiseit or future.status == "finished":
            raise
        is_cancelled = isinstance(error, CancelledError) and future.cancelled()
        return error if is_cancelled else (type(error), error, error.__traceback__)


def _reduce_their_future(future: Any) -> Any:
    """In a task or a value of ours, a future of `distributed` counts as one of ours would."""
    if future._client is not None:
        reducer = handles.context.reducer
        if reducer is not None and (reduced := reducer(future)) is not None:
            return reduced
        if pickling.context.inputs is not None:
            return pickling.reduce_future(future, None)
    return future.__reduce__()


class _TheirRegistry(defaults.Registry):
    current = distributed.client._current_client

    def add(self, client: Any) -> None:
        distributed.client._set_global_client(client)

    def remove(self, client: Any) -> None:
        distributed.client._del_global_client(client)
        super().remove(client)

    def find(self) -> Any:
        return distributed.default_client()


class ClosedClientError(errors.ClosedClientError, distributed.client.ClosedClientError):
    """Programs of either package catch it."""


def _default_client(c: Any = None) -> Any:
    """Stands in for `distributed.default_client`.

    `to_zarr` refuses an array in memory if that finds a client, and has no switch to allow it. Our
    client writes such an array in its own process, so Dask's array module is not told of it.
    """
    client = distributed.client.default_client(c)
    if (
        isinstance(client, Client)
        and sys._getframe(1).f_globals.get("__name__") == "dask.array.core"
    ):
        raise ValueError("the default client writes to this process's memory")
    return client


def install() -> None:
    if Client.apparent_class is distributed.Client:
        return
    Client.apparent_class = distributed.Client
    Future.apparent_class = _ApparentFuture
    Future._state = property(_State)  # type: ignore[attr-defined]
    Future._result = _result  # type: ignore[attr-defined]
    # futures_of() looks only among instances of this name. Replacing that function would miss the
    # libraries that have already imported it, and there is no other way to extend it.
    distributed.client.TaskRef = _TaskRefOrFuture  # type: ignore[attr-defined]
    distributed.default_client = _default_client
    errors.ClosedClientError.to_raise = ClosedClientError
    copyreg.pickle(distributed.Future, _reduce_their_future)
    defaults.hand_over(_TheirRegistry())
