"""Gives a task its inputs. All that lies on the host is the task's own, to change as it likes.

The extension module makes the simple ones itself.
"""

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cloudpickle

from cudacluster._binding import capi
from cudacluster._serialization import arrays, broadcasts, codec
from cudacluster._serialization.arrays import Frame, Layout
from cudacluster._worker import values
from cudacluster._worker.live import frozen
from cudacluster._worker.live.survey import Survey
from cudacluster._worker.live.templates import Template
from cudacluster._worker.running_call import RunningCall, current

# A thread waits this many seconds for another that unpickles the same input. The other may itself be
# waiting for memory that this thread's task holds.
_PATIENCE = 60

_unpickling: dict[tuple[int, int], threading.Lock] = {}


class _Input:
    """The bytes of an input, for codec.unpack()."""

    def __init__(self, call: RunningCall, index: int) -> None:
        native = call.native.inputs[index].contents
        self.call = call
        self.index = index
        self.address: int = native.data or 0
        self.size: int = native.size
        self.is_on_device: bool = native.device == capi.DEVICE_CUDA
        self.metadata_address: int = native.metadata or 0
        self.metadata = ctypes.string_at(self.metadata_address, native.metadata_size)
        self.is_taken = False
        # The snapshots that have been made are here by their copies' addresses, with their offsets.
        self.snapshots: dict[int, tuple[frozen.Frozen, int]] | None = None
        self._copy = memoryview(b"")

    def on_host(self, size: int) -> memoryview:
        if size > len(self._copy) and not self.is_on_device:
            region: Any = capi.Region.from_address(self.address)
            region.kept = self.call.owner_of_input(self.index)
            return memoryview(region).cast("B")[:size]
        if size > len(self._copy):
            self._copy = codec.allocate_on_host(size)
            self.call.copy(capi.address_of(self._copy), self.address, size)
            self.call.synchronize()
        return self._copy[:size]

    def own(self, offset: int, size: int) -> memoryview:
        part = self.on_host(offset + size)[offset:]
        if self.is_on_device or self.is_taken:
            return part
        if self.snapshots is None or size < frozen.SMALLEST_SNAPSHOT:
            return memoryview(bytearray(part))
        snapshot = frozen.Frozen(part)
        copy = snapshot.copy()
        self.snapshots[capi.address_of(copy)] = snapshot, offset
        return copy

    def on_device(self, offset: int, size: int) -> Frame | None:
        if not self.is_on_device:
            return None
        return Frame(self.address + offset, size, True, self.call.owner_of_input(self.index))

    def freeze(self, memory: memoryview) -> frozen.Frozen:
        """A buffer that unpickling has left as it was has its snapshot already."""
        address = capi.address_of(memory)
        snapshot, offset = (self.snapshots or {}).get(address, (None, 0))
        if snapshot is None or snapshot.size != memory.nbytes:
            return frozen.Frozen(memory)
        is_unchanged = not codec.is_pickled(self.metadata) or frozen.are_equal(
            address, self.address + offset, snapshot.size
        )
        return snapshot if is_unchanged else frozen.Frozen(memory)

    def may_be_live(self) -> bool:
        """An object that is only a live value looks like an empty one."""
        return self.size == 0 and not self.metadata

    def is_cheap_to_unpack(self) -> bool:
        if codec.is_pickled(self.metadata):
            return codec.is_plain(self.metadata)
        return self.is_on_device or self.size < frozen.SMALLEST_SNAPSHOT


@contextmanager
def _one_at_a_time(source: _Input) -> Iterator[None]:
    key = source.address, source.metadata_address
    lock = _unpickling.setdefault(key, threading.Lock())
    has_lock = lock.acquire(timeout=_PATIENCE)
    try:
        yield
    finally:
        if has_lock:
            _unpickling.pop(key, None)
            lock.release()


def _unpack_and_attach(source: _Input, layout: Layout | None) -> Any:
    source.snapshots = {}
    with broadcasts.kept_small():
        box = [codec.unpack(source.metadata, source, layout)]
    survey = Survey(box)
    if not survey.is_measured and not source.is_on_device:
        survey.host_size = max(survey.host_size, source.size)
    template = Template(box[0], source.freeze)
    values.attach(source.call, source.index, values.Held([], survey, template))
    return box.pop() if survey.is_writable else template.copy()


def _read(source: _Input, layout: Layout | None) -> Any:
    call, index = source.call, source.index
    if (number := values.find(call, index)) is not None:
        return values.read(call, index, number)
    if source.may_be_live():
        return codec.unpack(source.metadata, source, layout)
    if call.services.take_input(call.address, index):
        source.is_taken = True
        return codec.unpack(source.metadata, source, layout)
    with _one_at_a_time(source):
        if (number := values.find(call, index)) is None:
            return _unpack_and_attach(source, layout)
    return values.read(call, index, number)


def read(call: RunningCall, index: int, layout: Layout | None) -> Any:
    """Makes the value of an input that is not simple."""
    source = _Input(call, index)
    if not source.may_be_live() and source.is_cheap_to_unpack():
        value = codec.unpack(source.metadata, source, layout)
    else:
        value = _read(source, layout)
    has_host_bytes = source.size != 0 and not source.is_on_device
    may_be_array = has_host_bytes and not codec.is_pickled(source.metadata)
    parts = arrays.split(value) if may_be_array else None
    if parts is not None and parts[1].size == source.size and not parts[1].on_device:
        call.note_copy(index, parts[1].address, parts[1].owner)
    return value


def read_stored(call: RunningCall, index: int) -> Any:
    """Unpickles an input that is a part of the call. It refers to others, so it is not kept."""
    source = _Input(call, index % call.native.n_inputs)
    return codec.unpack(source.metadata, source)


def pickle_type_of_input() -> list[bytes]:
    """The function of a task that tells the type of its only input, and copies no live value.

    Inside a list, a short pickle needs no transfer.
    """
    assert current.call is not None
    number = values.find(current.call, 0)
    kind = type(current.call.read_input(0, None)) if number is None else values.type_of(number)
    return [cloudpickle.dumps(kind)]
