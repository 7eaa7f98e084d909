"""Timeouts as `distributed` takes them, and waits that Ctrl-C can interrupt."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from datetime import timedelta
from typing import TypeVar

from cudacluster import errors
from cudacluster._binding import secession
from cudacluster._binding.capi import check

Timeout = float | str | timedelta | None
T = TypeVar("T")

# Waits are cut into slices of this many seconds, between which Python sees Ctrl-C.
SLICE = 0.05

_UNITS = {
    **dict.fromkeys(["us", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ms", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["", "s", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hour", "hours"], 3600.0),
}


def seconds(timeout: Timeout) -> float | None:
    if isinstance(timeout, timedelta):
        return timeout.total_seconds()
    if not isinstance(timeout, str):
        return timeout
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *([a-z]*)", timeout.strip().lower())
    if match is None or match[2] not in _UNITS:
        raise ValueError(f"{timeout!r} is not a time such as '500ms', '10s' or '2 minutes'")
    return float(match[1]) * _UNITS[match[2]]


def native_timeout(timeout: Timeout) -> float:
    """Returns the timeout as the library takes it, where a negative one sets no limit."""
    span = seconds(timeout)
    return -1 if span is None else span


class Deadline:
    def __init__(self, timeout: Timeout) -> None:
        self.span = seconds(timeout)
        self._start = time.monotonic()

    def left(self) -> float | None:
        return None if self.span is None else max(self._start + self.span - time.monotonic(), 0)


def wait_in_slices(timeout: Timeout, wait: Callable[[float], int]) -> bool:
    """Repeats a short wait of the library's, at least once. Returns False when the time is up."""
    if secession.has_slot() and timeout != 0:
        if wait_in_slices(0, wait):
            return True
        with secession.seceded():
            return wait_in_slices(timeout, wait)
    deadline = Deadline(timeout)
    while True:
        left = deadline.left()
        status = wait(SLICE if left is None else min(left, SLICE))
        if status != errors.TIMEOUT:
            check(status)
            return True
        if left is not None and left <= SLICE:
            return False


def start_thread(work: Callable[[], T], outcome: Future[T] | None = None) -> Future[T]:
    """Runs the work on a daemon thread. Returns the future of its result, which may be given."""
    outcome = outcome or Future()
    outcome.set_running_or_notify_cancel()

    def run(future: Future[T]) -> None:
        try:
            future.set_result(work())
        except BaseException as error:  # noqa: BLE001
            future.set_exception(error)
            del future  # This breaks a reference cycle between the exception and this frame.

    threading.Thread(target=run, args=[outcome], name="cudacluster-work", daemon=True).start()
    return outcome


def interruptibly(work: Callable[[], T], discard: Callable[[T], object] = id) -> T:
    """Waits here while another thread works. `discard` gets a result that comes too late."""
    outcome: Future[T] = Future()
    try:
        start_thread(work, outcome)
        with secession.seceded():
            outcome.exception()
    except BaseException:
        outcome.add_done_callback(lambda _: outcome.exception() or discard(outcome.result()))
        raise
    try:
        return outcome.result()
    finally:
        outcome = Future()  # This breaks a reference cycle between the exception and this frame.
