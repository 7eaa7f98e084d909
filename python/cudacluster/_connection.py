"""A cc_client, which stays valid for each thread that is inside a `with` on it."""

import ctypes
import json
import os
import time
from collections.abc import Callable, Iterator
from ctypes import byref, c_size_t, c_void_p
from itertools import count
from typing import Any

from cudacluster import _exceptions, _native, errors
from cudacluster._native import check, library

# Waits are cut into slices of this many seconds, between which Python sees Ctrl-C.
SLICE = 0.05


def slices(timeout: float | None) -> Iterator[float]:
    """Ends when the time is up. The first comes even then."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while True:
        left = deadline - time.monotonic()
        yield min(max(left, 0.0), SLICE)
        if left <= SLICE:
            return


_callbacks: dict[int, Callable[[], None]] = {}
_callback_numbers = count(1)


_on_settled = _native.Callback(lambda number, future, status: _callbacks.pop(number)())


class Connection:
    def __init__(self, handle: int) -> None:
        self.native = library()
        self._handle = handle
        self._pid = os.getpid()
        # A finalizer may come here at any moment, also under a lock, so there is none.
        self._users: list[None] = []
        self._open = [None]

    @property
    def is_open(self) -> bool:
        return bool(self._open) and self._pid == os.getpid()

    def __enter__(self) -> int:
        self._users.append(None)
        if not self._open:
            self._users.pop()
            raise ConnectionError("the client is closed")
        return self._handle

    def __exit__(self, *exception: object) -> None:
        self._users.pop()

    def close(self, destroy: Callable[[int], None]) -> None:
        try:
            self._open.pop()
        except IndexError:
            return
        if self._pid == os.getpid():
            while self._users:
                time.sleep(SLICE / 10)
            destroy(self._handle)

    def release(self, future: int) -> None:
        self._users.append(None)
        if self.is_open:
            self.native.cc_release(self._handle, future)
        self._users.pop()

    def find_settled(self, futures: list[int], timeout: float | None) -> int | None:
        """The index of one that has settled in that time, well or not."""
        array = _native.numbers(futures)
        index = c_size_t()
        for span in slices(timeout):
            with self as handle:
                status = self.native.cc_wait_any(handle, array, len(futures), span, byref(index))
            if status != errors.TIMEOUT:
                check(status)
                return index.value
        return None

    def failure_of(self, future: int, status: int) -> BaseException:
        """For the status of a call that has just failed because the future has."""
        message = _native.last_error()
        detail = ctypes.create_string_buffer(_native.MAX_ERROR_DETAIL)
        size = c_size_t()
        with self as handle:
            self.native.cc_error_detail(handle, future, detail, len(detail), byref(size))
        error = _exceptions.unpack(detail.raw[: size.value])
        return error if error is not None else errors.from_status(status, message)

    def on_settled(self, future: int, callback: Callable[[], None]) -> None:
        number = next(_callback_numbers)
        _callbacks[number] = callback
        try:
            with self as handle:
                check(self.native.cc_on_settled(handle, future, _on_settled, number))
        except Exception:
            del _callbacks[number]
            raise

    def workers(self) -> dict[int, str]:
        """Their names, by id, oldest first."""
        found = c_size_t(16)
        while True:
            infos = (_native.WorkerInfo * found.value)()
            stride = ctypes.sizeof(_native.WorkerInfo)
            with self as handle:
                check(self.native.cc_list_workers(handle, infos, stride, len(infos), byref(found)))
            if found.value <= len(infos):
                return {info.id: info.name.decode() for info in infos[: found.value]}

    def wait_for_workers(self, n_workers: int, timeout: float | None) -> None:
        for span in slices(timeout):
            with self as handle:
                status = self.native.cc_wait_for_workers(handle, n_workers, span)
            if status != errors.TIMEOUT:
                return check(status)
        raise TimeoutError(f"only {len(self.workers())} of {n_workers} workers came in {timeout} s")

    def describe(self) -> dict[str, Any]:
        text = c_void_p()
        with self as handle:
            check(self.native.cc_describe(handle, byref(text)))
        status: dict[str, Any] = json.loads(_native.take_text(text))
        return status
