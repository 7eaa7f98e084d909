"""Wraps a cc_client, which any thread, callback or signal handler may then call or close."""

import ctypes
import json
import os
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_size_t, c_uint64, c_void_p
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._binding.capi import check, library
from cudacluster._binding.compiled_client import ConnectionBase
from cudacluster._binding.config import configured
from cudacluster._client.timing import SLICE, Timeout, interruptibly, wait_in_slices
from cudacluster._serialization import exceptions

_callbacks: dict[int, Callable[[], object]] = {}
_callback_numbers = count(1)
_on_settled = capi.Callback(lambda number, future, status: _callbacks.pop(number)())

_unclosed: set["Connection"] = set()


def _disown_all() -> None:
    for connection in _unclosed:
        connection._detach()


os.register_at_fork(after_in_child=_disown_all)


def aliases_of(address: str, name: str) -> list[str]:
    """A worker answers to its address, with or without the scheme, and to its name."""
    return [text for text in (address.rpartition("://")[2], address, name) if text]


class Connection(ConnectionBase):
    def __init__(self, handle: int, is_interruptible: bool = True) -> None:
        super().__init__(handle)
        self._library = library()
        self._poll = capi.QueuePoll(("cc_queue_next", self._library))
        # Each thread holds a lock of its own during a call. A signal handler may enter it again,
        # and KeyboardInterrupt cannot leave it held, as it could a count that Python code keeps.
        self._locks: dict[int, Any] = {}
        # A transfer may be using these buffers. Any that an exception leaves are freed at close.
        self.buffers_in_use: dict[int, object] = {}
        # The owners of these futures are kept here, since a release would wait for their puts.
        self.background_puts: dict[int, object] = {}
        self.promised_puts: list[int] = []
        self._destructors: dict[int, Callable[[], object]] = {}  # They run before the client's.
        # Users' callbacks may block, so they have a thread apart from the library's. None ends it.
        self._due: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._callback_thread = threading.Thread(target=self._run_callbacks, daemon=True)
        self._callback_thread.start()
        _unclosed.add(self)
        if is_interruptible:
            check(self.call("cc_set_submit_timeout", SLICE))

    def _refusal(self) -> ConnectionError:
        """Returns the error for a call after the close, or in a forked child."""
        if self in _unclosed:
            return ConnectionError("the client belongs to the process that made it")
        return errors.closed_client()

    def _own_lock(self) -> Any:
        return self._locks.setdefault(threading.get_ident(), threading.RLock())

    def call(self, function: str, *arguments: Any, on: c_void_p | None = None) -> int:
        """Calls a function of the library on the client, or on its handle `on`."""
        with self._locks.get(threading.get_ident()) or self._own_lock():
            if (handle := self._handle) is None:
                raise self._refusal()
            status: int = getattr(self._library, function)(on or handle, *arguments)
            return status

    def create(self, function: str, *arguments: Any) -> int:
        """Makes a call that may wait for credit, and returns its future. Ctrl-C leaves none."""
        future = c_uint64()
        try:
            while (status := self.call(function, *arguments, byref(future))) == errors.TIMEOUT:
                pass
            check(status)
        except BaseException:
            if future.value != 0:
                self.abandon([future.value])
            raise
        return future.value

    def call_interruptibly(self, function: str, *arguments: Any) -> None:
        """Makes a call whose wait cannot be sliced. After Ctrl-C it runs on in the background."""
        interruptibly(lambda: check(self.call(function, *arguments)))

    def close(self, destroy: Callable[[int], None]) -> None:
        try:
            _unclosed.remove(self)
        except KeyError:
            return
        if (handle := self._detach()) is None:
            return
        if self._own_lock()._is_owned() or threading.current_thread() is self._callback_thread:
            # Closing waits for calls and callbacks, and this thread is inside one.
            threading.Thread(target=self._end, args=(destroy, handle), daemon=False).start()
        else:
            self._end(destroy, handle)

    def _end(self, destroy: Callable[[int], None], handle: int) -> None:
        for lock in list(self._locks.values()):
            with lock:
                pass
        self._await_calls()
        while self._destructors:
            self._destructors.popitem()[1]()
        destroy(handle)
        self.buffers_in_use.clear()
        self.background_puts.clear()
        self._due.put(None)
        self._callback_thread.join()

    def release_all(self, futures: list[int]) -> None:
        """A put in the background is left to its owner, since its release would wait for it."""
        futures = [each for each in futures if each not in self.background_puts]
        with suppress(ConnectionError):
            self.call("cc_release_many", capi.numbers(futures), len(futures))

    def abandon(self, futures: list[int]) -> None:
        """Cancels and releases the futures."""
        with suppress(ConnectionError):
            for future in reversed(futures):
                self.call("cc_cancel", future)
        self.release_all(futures)

    def open_handle(self, kind: str, handle: c_void_p) -> None:
        """Stores a new "queue" or "recording", which lasts until close_handle() or close()."""
        destroy = getattr(self._library, f"cc_{kind}_destroy")
        self._destructors[id(handle)] = partial(destroy, handle)
        check(self.call(f"cc_{kind}_create", byref(handle)))

    def close_handle(self, handle: c_void_p) -> None:
        with self._own_lock():
            if self.is_open and (destroy := self._destructors.pop(id(handle), None)):
                destroy()

    def drain_queue(self, queue: c_void_p) -> list[int]:
        """Takes the futures that the queue has ready. Raises once the connection has ended."""
        future, found = c_uint64(), []
        status = None
        with self._own_lock():
            while self.is_open and not (status := self._poll(queue, 0, byref(future), None)):
                found.append(future.value)
        if not found and status != errors.TIMEOUT:
            raise ConnectionError("the connection to the scheduler has ended")
        return found

    def find_settled(self, futures: list[int], timeout: Timeout) -> int | None:
        """Returns the index of a future that has succeeded or failed, or None at the timeout."""
        if futures and self.status_of(futures[0]) == errors.OK:
            return 0
        array, index = capi.numbers(futures), c_size_t()
        has_settled = wait_in_slices(
            timeout, lambda span: self.call("cc_wait_any", array, len(futures), span, byref(index))
        )
        return index.value if has_settled else None

    def failure_of(self, future: int, status: int) -> BaseException:
        """Returns a failed future's exception. `status` is from the call that just reported it."""
        message = capi.last_error()
        detail = ctypes.create_string_buffer(capi.MAX_ERROR_DETAIL)
        size = c_size_t()
        self.call("cc_error_detail", future, detail, len(detail), byref(size))
        error = exceptions.unpack(ctypes.string_at(detail, size.value))
        return error if error is not None else errors.from_status(status, message)

    def _run_callbacks(self) -> None:
        while (callback := self._due.get()) is not None:
            try:
                callback()
            except BaseException:  # noqa: BLE001
                traceback.print_exc()
            del callback  # It would keep its future alive until the next one is due.

    def call_soon(self, callback: Callable[[], object]) -> None:
        """Has the callback run on the thread for users' callbacks."""
        self._due.put(callback)

    def add_callback(self, future: int, callback: Callable[[], object]) -> None:
        self.on_settled(future, partial(self._due.put, callback))

    def on_settled(self, future: int, callback: Callable[[], object]) -> None:
        """The callback runs on the library's thread, and must not block."""
        number = next(_callback_numbers)
        _callbacks[number] = callback
        try:
            check(self.call("cc_on_settled", future, _on_settled, number))
        except Exception:
            del _callbacks[number]
            raise

    def workers(self) -> dict[int, str]:
        """Returns the names of the workers by id, oldest first."""
        return {info.id: info.name.decode() for info in self._list_workers()}

    def worker_addresses(self) -> dict[int, str]:
        """Returns the addresses of the workers by id. One that has none goes by its name."""
        return {info.id: (info.address or info.name).decode() for info in self._list_workers()}

    def worker_ids(self) -> dict[str, int]:
        """Returns the ids of the workers by each of their aliases."""
        return {
            alias: info.id
            for info in self._list_workers()
            for alias in aliases_of(info.address.decode(), info.name.decode())
        }

    def _list_workers(self) -> list[capi.WorkerInfo]:
        found = c_size_t(16)
        while True:
            infos = (capi.WorkerInfo * found.value)()
            stride = ctypes.sizeof(capi.WorkerInfo)
            check(self.call("cc_list_workers", infos, stride, len(infos), byref(found)))
            if found.value <= len(infos):
                return infos[: found.value]

    def describe(self) -> dict[str, Any]:
        text = c_void_p()
        check(self.call("cc_describe", byref(text)))
        taken = ctypes.string_at(text).decode(errors="replace")
        ctypes.CDLL(None).free(text)
        status: dict[str, Any] = json.loads(taken)
        return status


def connect(address: str | None, options: dict[str, Any]) -> Connection:
    def work() -> int:
        handle = c_void_p()
        with configured(options) as config:
            check(library().cc_connect(address and address.encode(), config, byref(handle)))
        assert handle.value is not None
        return handle.value

    return Connection(interruptibly(work, discard=library().cc_disconnect))
