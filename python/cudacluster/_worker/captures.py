"""Puts off the wait for all streams at a task's end while another task captures a CUDA graph.

That wait invalidates every open capture, and CUDA cannot say whether there is one. So the methods
by which a library begins and ends a capture are wrapped.
"""

import threading
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

from cudacluster._worker.memory.native import allocator

_changed = threading.Condition()
_capturing: set[int] = set()
_waiting: set[int] = set()


def _leave(threads: set[int]) -> None:
    if threading.get_ident() in threads:
        with _changed:
            threads.remove(threading.get_ident())
            _changed.notify_all()


def _is_capturing() -> bool:
    return threading.get_ident() in _capturing


def between_captures(wait: Callable[[], None]) -> None:
    """Calls `wait` while no other task captures. This thread's own capture is lost in any case."""
    _leave(_capturing)
    try:
        with _changed:
            _changed.wait_for(lambda: not _capturing)
            _waiting.add(threading.get_ident())
        wait()
    finally:
        _leave(_waiting)


@cache
def watch(kind: Any, begin_name: str, end_name: str, in_task: Callable[[], bool]) -> None:
    """Wraps two methods of a class. Only tasks count, since each ends in between_captures()."""
    begin, end = getattr(kind, begin_name), getattr(kind, end_name)

    @wraps(begin)
    def begin_capture(*args: Any, **kwargs: Any) -> Any:
        if _is_capturing():
            return begin(*args, **kwargs)
        if in_task():
            with _changed:
                _capturing.add(threading.get_ident())
                _changed.wait_for(lambda: not _waiting)
        allocator().begin_capture()
        try:
            return begin(*args, **kwargs)
        except BaseException:
            allocator().end_capture()
            _leave(_capturing)
            raise

    @wraps(end)
    def end_capture(*args: Any, **kwargs: Any) -> Any:
        try:
            return end(*args, **kwargs)
        finally:
            allocator().end_capture()
            _leave(_capturing)

    setattr(kind, begin_name, begin_capture)
    setattr(kind, end_name, end_capture)
