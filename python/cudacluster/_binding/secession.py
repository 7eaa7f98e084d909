"""The task that the calling thread runs, and its place among its worker's threads.

The library gives that place up for each wait by itself. Python cuts its waits into slices, and does
some without the library, so it gives the place up once around them.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from cudacluster._binding.capi import check, library


class _Task(threading.local):
    address: int | None = None  # This is the task's cc_call.
    is_seceded = False


task = _Task()
_UNCHANGED = nullcontext()

# In a task's coroutine that runs on another thread, this asks the task's own thread to secede.
ask_to_secede: ContextVar[Callable[[], object] | None] = ContextVar("ask_to_secede", default=None)


def address_of_call(caller: str) -> int:
    if task.address is None:
        raise ValueError(f"{caller}() is for the thread of a task, on a worker")
    return task.address


def has_slot() -> bool:
    return task.address is not None and not task.is_seceded


def secede() -> None:
    """Lets the worker run other tasks in this one's place, until `rejoin` or the task's end."""
    check(library().cc_secede(address_of_call("secede")))
    task.is_seceded = True


def rejoin() -> None:
    """Waits until the task has a place among its worker's threads again."""
    check(library().cc_rejoin(address_of_call("rejoin")))
    task.is_seceded = False


def expect_children() -> None:
    """A coroutine on another thread cannot secede for each wait, so its task does so for good."""
    if (ask := ask_to_secede.get()) is not None:
        ask()


@contextmanager
def _without_slot() -> Iterator[None]:
    secede()
    try:
        yield
    finally:
        rejoin()


def seceded() -> AbstractContextManager[None]:
    """Secedes for a `with` block, if this thread runs a task that has not seceded."""
    return _without_slot() if has_slot() else _UNCHANGED
