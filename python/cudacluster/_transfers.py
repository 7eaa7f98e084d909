"""Values between this process and the cluster. An array goes straight from its memory or into it."""

import ctypes
import time
from ctypes import byref, c_uint64
from typing import TYPE_CHECKING, Any

from cudacluster import _arrays, _codec, _native, errors
from cudacluster._arrays import Frame
from cudacluster._connection import Connection
from cudacluster._native import check, sized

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
    with connection as handle:
        check(connection.native.cc_put_async(handle, buffer, byref(given), byref(future)))
    try:
        if not is_quick:
            connection.find_settled([future.value], None)
            with connection as handle:
                check(connection.native.cc_wait(handle, future, 0))
    except BaseException:
        if connection.is_open:
            with connection as handle:
                connection.native.cc_cancel(handle, future)
        connection.release(future.value)
        raise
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
        with connection as handle:
            status = connection.native.cc_stat(handle, future.id, byref(info), 0)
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
        with self.connection as handle:
            get = self.connection.native.cc_get_async
            check(get(handle, self.future.id, byref(_buffer_of(frame)), byref(self.done)))

    def finish(self, timeout: float | None) -> Any:
        if self.done.value != 0:
            if self.connection.find_settled([self.done.value], timeout) is None:
                raise TimeoutError(f"{self.future.key} did not arrive in time")
            with self.connection as handle:
                status = self.connection.native.cc_wait(handle, self.done, 0)
            if status != errors.OK:
                raise self.connection.failure_of(self.future.id, status)
        if self.array is not None:
            return self.array
        return _codec.unpack(self.metadata, self.source, self.future.layout)

    def close(self) -> None:
        if self.done.value != 0:
            self.connection.release(self.done.value)


def get_all(connection: Connection, futures: list["Future"], timeout: float | None) -> list[Any]:
    """Each transfer starts when its turn has come and its object exists, and they overlap."""
    deadline = None if timeout is None else time.monotonic() + timeout

    def time_left() -> float | None:
        return None if deadline is None else deadline - time.monotonic()

    gets: list[_Get] = []
    try:
        for future in futures:
            if connection.find_settled([future.id], time_left()) is None:
                raise TimeoutError(f"{future.key} is not ready after {timeout} s")
            gets.append(_Get(connection, future))
            gets[-1].begin()
        return [get.finish(None if timeout == 0 else time_left()) for get in gets]
    finally:
        for get in gets:
            get.close()
