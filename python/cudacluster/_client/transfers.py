"""Puts values on the cluster and gets them back. An array moves straight from or to its memory."""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import byref, c_uint64
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from cudacluster import errors
from cudacluster._binding import capi, secession
from cudacluster._binding.capi import check, sized
from cudacluster._binding.compiled_client import gather
from cudacluster._client.awaiting import Inbox
from cudacluster._client.connection import Connection
from cudacluster._client.owner import Owner
from cudacluster._client.timing import SLICE, Deadline, Timeout
from cudacluster._serialization import arrays, codec
from cudacluster._serialization.arrays import Frame, Layout

T = TypeVar("T")

# initialize() sets this GPU. The arrays of any other GPU pass through host memory.
own_gpu: int | None = None

_NOTHING = codec.HostBytes(memoryview(b""))


class Reference(Protocol):
    """The part of a `Future` that a get uses."""

    layout: Layout | None

    @property
    def id(self) -> int: ...

    @property
    def name(self) -> Any: ...


class Raw(NamedTuple):
    """An object as the cluster has it, for codec.unpack() in another process."""

    metadata: bytes
    data: memoryview
    layout: Layout | None


def _is_on_own_gpu(library: str) -> bool:
    """Whether the library's current stream and new arrays are on the GPU of initialize()."""
    return own_gpu is not None and arrays.current_gpu(library) == own_gpu


def _buffer_of(frame: Frame) -> capi.Buffer:
    buffer = sized(capi.Buffer, data=frame.address, size=frame.size)
    if frame.on_device:
        buffer.memory = capi.MEMORY_DEVICE
        buffer.stream = frame.stream()
    return buffer


def _as_one_frame(packed: codec.Packed) -> Frame:
    """A small device array goes through the host, since a put inside a message needs no wait."""
    if len(packed.parts) == 1:
        frame = packed.parts[0][1]
        is_usable = not frame.on_device or (
            frame.size > capi.MAX_ARGS_SIZE
            and frame.gpu() == own_gpu
            and _is_on_own_gpu(frame.library())
        )
        return frame if is_usable else arrays.host_frame(frame.on_host())
    return _copy_to_host(packed)


def _copy_to_host(packed: codec.Packed) -> Frame:
    memory = codec.allocate_on_host(packed.size)
    for offset, frame in packed.parts:
        memory[offset : offset + frame.size] = frame.on_host()
    return arrays.host_frame(memory)


def is_quick(packed: codec.Packed) -> bool:
    """Whether a put of it travels inside a message."""
    return packed.size <= capi.MAX_ARGS_SIZE and not packed.has_device_frames()


def _begin_put(
    connection: Connection, packed: codec.Packed, frame: Frame, options: dict[str, Any]
) -> int:
    metadata = packed.metadata
    given = sized(capi.PutOptions, metadata=metadata, metadata_size=len(metadata), **options)
    given.flags |= capi.PUT_ON_HOST if packed.belongs_on_host() else 0
    return connection.create("cc_put_async", byref(_buffer_of(frame)), byref(given))


@contextmanager
def _putting(
    connection: Connection, packed: codec.Packed, options: dict[str, Any]
) -> Iterator[tuple[int, bool]]:
    """Yields the put's future, and whether the block must wait until that has settled."""
    frame = _as_one_frame(packed)
    must_wait = frame.size > capi.MAX_ARGS_SIZE
    future = 0
    connection.buffers_in_use[id(frame)] = frame
    try:
        future = _begin_put(connection, packed, frame, options)
        yield future, must_wait
        if must_wait:
            check(connection.status_of(future))
    except BaseException:
        connection.abandon([future])
        if connection.is_open:
            connection.buffers_in_use.pop(id(frame), None)
        raise
    connection.buffers_in_use.pop(id(frame), None)


def put(connection: Connection, packed: codec.Packed, **options: Any) -> int:
    """`options` are fields of cc_put_options. Returns when the value may change again."""
    with _putting(connection, packed, options) as (future, must_wait):
        if must_wait:
            connection.find_settled([future], None)
    return future


async def put_async(connection: Connection, packed: codec.Packed, **options: Any) -> int:
    with _putting(connection, packed, options) as (future, must_wait):
        if must_wait:
            inbox: Inbox[None] = Inbox()
            connection.on_settled(future, partial(inbox.put, None))
            await inbox.take_async()
    return future


def put_for_task(
    client: Owner, packed: codec.Packed, hold: Callable[[int], T], **options: Any
) -> T:
    """Works like put(), but waits neither for a first worker nor on the client's event loop.

    In those cases it sends a copy of a host value in the background. `hold` makes the owner of the
    future, which is kept until the put has settled.
    """
    connection = client.connection
    if (
        is_quick(packed)
        or packed.has_device_frames()
        or (not client.asynchronous and connection.workers())
    ):
        return hold(put(connection, packed, **options))
    frame = _copy_to_host(packed)
    connection.buffers_in_use[id(frame)] = frame
    future = _begin_put(connection, packed, frame, options)
    owner = connection.background_puts[future] = hold(future)

    def forget() -> None:
        connection.background_puts.pop(future, None)
        connection.buffers_in_use.pop(id(frame), None)

    connection.add_callback(future, forget)
    return owner


def promise_background_puts(connection: Connection) -> None:
    """Notes that work which outlives the client may need the puts that are under way."""
    connection.promised_puts = list(connection.background_puts)


def finish_background_puts(connection: Connection) -> None:
    """Others may need these objects. Only a promised one is worth a wait for a first worker."""
    with suppress(ConnectionError):
        for future in list(connection.background_puts):
            while future in connection.promised_puts or connection.workers():
                if connection.call("cc_wait", future, SLICE) != errors.TIMEOUT:
                    break


def has_arrived(connection: Connection, future: Reference) -> bool:
    """Whether the client has all that there is of an outcome, so that a get will not wait."""
    info = sized(capi.ObjectInfo)
    status = connection.call("cc_stat", future.id, byref(info), 0)
    return status != errors.TIMEOUT and info.size == 0


class _Get:
    """One cc_get_async, whose target memory is kept until its future `done` has been released."""

    def __init__(self, connection: Connection, future: Reference) -> None:
        self.connection = connection
        self.future = future
        self.done = c_uint64()
        self.array: Any = None
        self.source = _NOTHING
        self.metadata, self.size = b"", 0

    def _await_size(self, timeout: float | None) -> tuple[int, bytes]:
        info = sized(capi.ObjectInfo)
        call, id = self.connection.call, self.future.id
        status = call("cc_stat", id, byref(info), 0)
        deadline = Deadline(timeout) if status == errors.TIMEOUT else None
        # The status of a task that has missed its deadline is TIMEOUT too.
        while deadline and status == errors.TIMEOUT and not (status := call("cc_wait", id, 0)):
            if (left := deadline.left()) == 0:
                raise TimeoutError(f"{self.future.name} was not serialized in time")
            status = call("cc_stat", id, byref(info), min(left or SLICE, SLICE))
        if status != errors.OK:
            raise self.connection.failure_of(id, status)
        return info.size, ctypes.string_at(info.metadata, info.metadata_size)

    def describe(self, timeout: float | None) -> bool:
        """Waits for the size of an object that has settled. Returns whether anything is new."""
        found = self.connection.peek(self.future.id)
        if found is None or found[0] == capi.SIZE_LATER:
            found = self._await_size(timeout)
        is_new = found != (self.size, self.metadata)
        self.size, self.metadata = found
        return is_new

    def _layout_on_device(self) -> Layout | None:
        layout = codec.layout_of(self.metadata) if own_gpu is not None else None
        is_direct = layout and arrays.belongs_on_device(layout) and _is_on_own_gpu(layout.library)
        return layout if is_direct else None

    def begin(self) -> None:
        if self.size == 0:
            return
        if layout := self._layout_on_device():
            self.array, frame = arrays.allocate_on_device(layout)
        else:
            self.source = codec.HostBytes(codec.allocate_on_host(self.size))
            frame = arrays.host_frame(self.source.memory)
        self.connection.buffers_in_use[id(self)] = self, frame
        buffer = byref(_buffer_of(frame))
        check(self.connection.call("cc_get_async", self.future.id, buffer, byref(self.done)))

    def finish(self, timeout: float | None) -> Any:
        if self.done.value != 0:
            if self.connection.find_settled([self.done.value], timeout) is None:
                raise TimeoutError(f"{self.future.name} did not arrive in time")
            # An object that was lost may have been made again with another size.
            if self.describe(timeout):
                self.close()
                self.done, self.array, self.source = c_uint64(), None, _NOTHING
                self.begin()
                return self.finish(timeout)
            if (status := self.connection.status_of(self.done.value)) != errors.OK:
                raise self.connection.failure_of(self.future.id, status)
        if self.array is not None:
            return self.array
        return self.value_of(self.metadata, self.source, self.future.layout)

    @staticmethod
    def value_of(metadata: bytes, source: codec.HostBytes, layout: Layout | None) -> Any:
        return codec.unpack(metadata, source, layout)

    def close(self) -> None:
        if id(self) not in self.connection.buffers_in_use:
            return
        with suppress(ConnectionError):
            if self.done.value != 0:
                self.connection.call("cc_release", self.done)
            self.connection.buffers_in_use.pop(id(self), None)


class _RawGet(_Get):
    def _layout_on_device(self) -> None:
        return None

    @staticmethod
    def value_of(metadata: bytes, source: codec.HostBytes, layout: Layout | None) -> Raw:
        return Raw(metadata, source.memory, layout)


def get_raw(connection: Connection, futures: Sequence[Reference]) -> list[Raw]:
    """Gets objects into host memory, and unpickles nothing."""
    return get_all(connection, futures, None, _RawGet)


def get_all(
    connection: Connection, futures: Sequence[Reference], timeout: Timeout, kind: type[_Get] = _Get
) -> list[Any]:
    """Each transfer starts when its object exists. The first failure is raised when it happens."""
    if secession.has_slot() and futures and timeout != 0:
        with secession.seceded():
            return get_all(connection, futures, timeout, kind)
    deadline = Deadline(timeout)
    gets: dict[int, _Get] = {}

    def take(index: int, metadata: bytes | None = None, data: bytearray | None = None) -> Any:
        if metadata is not None:
            source = _NOTHING if data is None else codec.HostBytes(memoryview(data))
            return kind.value_of(metadata, source, futures[index].layout)
        get = gets[index] = kind(connection, futures[index])
        get.describe(None if timeout == 0 else deadline.left())
        get.begin()

    values: list[Any] = [None] * len(futures)
    try:
        if (
            late := gather(connection, futures, values, deadline.span, take, kind is _Get)
        ) is not None:
            raise TimeoutError(f"{futures[late].name} is not ready after {deadline.span} s")
        for index, get in gets.items():
            values[index] = get.finish(None if timeout == 0 else deadline.left())
        return values
    finally:
        for get in gets.values():
            get.close()
