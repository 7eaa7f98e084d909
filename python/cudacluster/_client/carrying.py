"""Pickles values that carry their futures as futures: results, datasets and Dask collections.

The futures of one pickle share a table of handles, so that they are all restored in one round trip.
A handle keeps nothing, so whoever stores the pickle must keep its futures' objects too.
"""

import io
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from operator import getitem
from typing import Any, TypeVar

from cudacluster._binding import capi
from cudacluster._client import handles
from cudacluster._client.future import Future, adopt, describe, restore
from cudacluster._serialization import arrays, by_value, codec, pickling

T = TypeVar("T")
Reducer = Callable[[Future], tuple[Any, ...] | None]


class reducing:
    """The reducer sees each future that the thread pickles in this block."""

    def __init__(self, reducer: Reducer) -> None:
        self._reducer = reducer

    def __enter__(self) -> None:
        self._outer, handles.context.reducer = handles.context.reducer, self._reducer

    def __exit__(self, *exception: object) -> None:
        handles.context.reducer = self._outer


class _Table:
    def __init__(self, futures: Sequence[Future]) -> None:
        self._descriptions = describe(futures)
        self._indexes = {future: index for index, future in enumerate(futures)}

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (self._descriptions,)

    def reduce_future(self, future: Future) -> tuple[Any, ...] | None:
        return (getitem, (self, self._indexes[future])) if future in self._indexes else None


def by_handle(futures: Sequence[Future]) -> AbstractContextManager[None]:
    """In this block these futures are pickled as futures, also as parts of a task."""
    return reducing(_Table(futures).reduce_future)


def collect(dump: Callable[..., T], *arguments: Any) -> tuple[T, list[Future]]:
    """Returns what `dump` does, which is of use only if it has met no future, and the futures."""
    found: list[Future] = []

    def note(future: Future) -> tuple[Any, ...]:
        found.append(future)
        return int, ()

    with reducing(note):
        return dump(*arguments), found and list(dict.fromkeys(found))


def dump_with_futures(dump: Callable[..., T], *arguments: Any) -> tuple[T, list[Future]]:
    """Calls a function that pickles, and also returns the futures that are in its pickle."""
    dumped, futures = collect(dump, *arguments)
    if not futures:
        return dumped, futures
    with by_handle(futures):
        return dump(*arguments), futures


def pack_output(call: int, output: int, value: Any, is_plain: bool) -> codec.Packed:
    """Packs an output of the cc_call at this address, which then keeps the value's futures."""
    packed, futures = dump_with_futures(codec.pack, value, is_plain)
    if futures:
        own = adopt(handles.task_client[0](call), futures)
        ids = capi.numbers([each.id for each in own])
        capi.check(capi.library().cc_add_references(call, output, ids, len(own)))
    return packed


def pack_without_futures(value: Any) -> codec.Packed:
    packed, futures = collect(codec.pack, value)
    if futures:
        raise pickling.FutureOutsideTask(
            "only a task's result can keep the futures that are in a value"
        )
    return packed


class _CollectionSkipper(by_value.Pickler):
    def reducer_override(self, value: Any) -> Any:
        is_numeric = arrays.is_array(value) and not getattr(value.dtype, "hasobject", False)
        if is_numeric or hasattr(type(value), "__dask_graph__"):
            return int, ()
        return super().reducer_override(value)


def in_collections(call: Any, futures: Sequence[Future]) -> list[Future]:
    """Returns those of the call's futures that it has only as parts of Dask collections."""
    pickler = _CollectionSkipper(io.BytesIO(), 5, buffer_callback=lambda buffer: False)
    outside = set(collect(pickler.dump, call)[1])
    return [each for each in futures if each not in outside]
