"""Keeps the calls that concern all streams, as at a task's end, out of the capture of a CUDA graph.

Such a call invalidates every open capture, and CUDA cannot say whether there is one. So the methods
by which a library begins and ends a capture are wrapped. extension/worker/running/streams.c makes
the calls.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any

from cudacluster._binding import compiled_worker
from cudacluster._worker.memory.native import allocator
from cudacluster._worker.running_call import RunningCall, current, threads

_changed = threading.Condition()
_beginning = threading.Lock()
_excluding: set[int] = set()
capturing: set[int] = set()


def wake() -> None:
    with _changed:
        _changed.notify_all()


def _leave() -> None:
    if threading.get_ident() in capturing:
        capturing.remove(threading.get_ident())
        wake()


def await_none() -> None:
    """Waits until no other task captures. This thread's own capture is lost in any case."""
    _leave()
    with _changed:
        _changed.wait_for(lambda: not capturing)


def _enter(call: RunningCall) -> None:
    """Tasks that start during a capture cannot be ordered after earlier ones, so those must end.

    The caller holds `_beginning`.
    """
    is_first = not capturing
    with _changed:
        capturing.add(threading.get_ident())
        _changed.wait_for(lambda: compiled_worker.count_busy_threads() == 0)
    if is_first:
        call.check(call.services.synchronize_all(call.address))


@contextmanager
def excluded() -> Iterator[None]:
    """Goes around work on the default stream that belongs to no task."""
    _excluding.add(threading.get_ident())
    try:
        await_none()
        yield
    finally:
        _excluding.remove(threading.get_ident())


def is_alone(call: RunningCall) -> bool:
    """Whether no other task is running, and no thread is in excluded()."""
    calls = (attributes.get("call") for attributes in threads.copy().values())
    return not _excluding and all(each is None or each is call for each in calls)


@contextmanager
def reserved(call: RunningCall) -> Iterator[bool]:
    """Goes around a capture that the worker itself makes, and keeps other tasks from starting.

    Gives False if the call is not alone. A capture would then make the other work fail.
    """
    with _beginning:
        try:
            _enter(call)
            allocator().begin_capture()
            yield is_alone(call)
        finally:
            allocator().end_capture()
            _leave()


def await_beginnings() -> None:
    with _beginning:
        pass


@cache
def watch(kind: Any, begin_name: str, end_name: str) -> None:
    """Wraps two methods of a class. Only tasks count, since each ends in await_none()."""
    begin, end = getattr(kind, begin_name), getattr(kind, end_name)

    @wraps(begin)
    def begin_capture(*args: Any, **kwargs: Any) -> Any:
        if threading.get_ident() in capturing:
            return begin(*args, **kwargs)
        if current.call is not None:
            with _beginning:
                _enter(current.call)
        allocator().begin_capture()
        try:
            return begin(*args, **kwargs)
        except BaseException:
            allocator().end_capture()
            _leave()
            raise

    @wraps(end)
    def end_capture(*args: Any, **kwargs: Any) -> Any:
        try:
            return end(*args, **kwargs)
        finally:
            allocator().end_capture()
            _leave()

    setattr(kind, begin_name, begin_capture)
    setattr(kind, end_name, end_capture)
