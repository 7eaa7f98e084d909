"""Values between this process and the cluster. An array goes straight from its memory or into it."""

import ctypes
from contextlib import suppress
from ctypes import byref, c_uint64
from typing import TYPE_CHECKING, Any

from cudacluster import _arrays, _codec, _native, errors
from cudacluster._arrays import Frame
from cudacluster._connection import Connection
from cudacluster._native import check, sized
from cudacluster._timing import Deadline, Timeout

if TYPE_CHECKING:
    from cudacluster.future import Future

# Set by initialize(). Without it, device arrays pass through host memory.
reaches_device = False

_NOTHING = _codec.HostBytes(memoryview(b""))


def _buffer_of(frame: Frame) -> _native.Buffer:
    buffer = sized(_native.Buffer, data=frame.address, size=frame.size)
    if frame.on_device:
        buffer.memory = _native.MEMORY_DEVICE
        buffer.stream = frame.stream()
    return buffer


def _as_one_frame(packed: _codec.Packed) -> Frame:
    if len(packed.parts) == 1:
        frame = packed.parts[0][1]
        is_usable = reaches_device or not frame.on_device
        return frame if is_usable else _arrays.host_frame(frame.on_host())
    memory = _codec.allocate_on_host(packed.size)
    for offset, frame in packed.parts:
        memory[offset : offset + frame.size] = frame.on_host()
    return _arrays.host_frame(memory)


def put(connection: Connection, packed: _codec.Packed, **options: Any) -> int:
    """`options` are fields of cc_put_options. Returns when the value may change again."""
    frame = _as_one_frame(packed)
    metadata = packed.metadata
    given = sized(_native.PutOptions, metadata=metadata, metadata_size=len(metadata), **options)
    future = c_uint64()
    buffer = byref(_buffer_of(frame))
    is_quick = frame.size <= _native.MAX_ARGS_SIZE and not frame.on_device
    connection.lent[id(frame)] = frame
    try:
        check(connection.call("cc_put_async", buffer, byref(given), byref(future)))
        if not is_quick:
            connection.find_settled([future.value], None)
            check(connection.call("cc_wait", future, 0))
    except BaseException:
        with suppress(ConnectionError):
            connection.call("cc_cancel", future)
            connection.call("cc_release", future)
            del connection.lent[id(frame)]
        raise
    connection.lent.pop(id(frame), None)
    return future.value


class _Get:
    """It keeps the memory until `done` has been released."""

    def __init__(self, connection: Connection, future: "Future") -> None:
        self.connection = connection
        self.future = future
        self.done = c_uint64()
        self.array: Any = None
        self.source = _NOTHING
        info = sized(_native.ObjectInfo)
        status = connection.call("cc_stat", future.id, byref(info), 0)
        if status != errors.OK:
            raise connection.failure_of(future.id, status)
        self.metadata = ctypes.string_at(info.metadata, info.metadata_size)
        self.size: int = info.size

    def begin(self) -> None:
        if self.size == 0:
            return
        layout = _codec.layout_of(self.metadata)
        if reaches_device and layout is not None and _arrays.belongs_on_device(layout):
            self.array, frame = _arrays.allocate_on_device(layout)
        else:
            self.source = _codec.HostBytes(_codec.allocate_on_host(self.size))
            frame = _arrays.host_frame(self.source.memory)
        self.connection.lent[id(self)] = self, frame
        buffer = byref(_buffer_of(frame))
        check(self.connection.call("cc_get_async", self.future.id, buffer, byref(self.done)))

    def finish(self, timeout: float | None) -> Any:
        if self.done.value != 0:
            if self.connection.find_settled([self.done.value], timeout) is None:
                raise TimeoutError(f"{self.future.key} did not arrive in time")
            status = self.connection.call("cc_wait", self.done, 0)
            if status != errors.OK:
                raise self.connection.failure_of(self.future.id, status)
        if self.array is not None:
            return self.array
        return _codec.unpack(self.metadata, self.source, self.future.layout)

    def close(self) -> None:
        if id(self) not in self.connection.lent:
            return
        with suppress(ConnectionError):
            if self.done.value != 0:
                self.connection.call("cc_release", self.done)
            self.connection.lent.pop(id(self), None)


def get_all(connection: Connection, futures: list["Future"], timeout: Timeout) -> list[Any]:
    """Each transfer starts when its turn has come and its object exists, and they overlap."""
    deadline = Deadline(timeout)
    gets: list[_Get] = []
    try:
        for future in futures:
            if connection.find_settled([future.id], deadline.left()) is None:
                raise TimeoutError(f"{future.key} is not ready after {deadline.span} s")
            gets.append(_Get(connection, future))
            gets[-1].begin()
        return [get.finish(None if timeout == 0 else deadline.left()) for get in gets]
    finally:
        for get in gets:
            get.close()
