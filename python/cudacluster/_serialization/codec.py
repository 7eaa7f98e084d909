"""Packs a Python value into an object of the cluster, bytes and a little metadata, and unpacks it.

| Value | Metadata | Bytes |
| bytes | none | themselves |
| an array | ARRAY, its layout | its elements, so that a kernel can read them |
| a few arrays in a container | see named_arrays.py | their elements |
| anything small | INLINE, its pickle | none, so the value needs no transfer |
| the rest | FRAMED, the size of the host part | a header, host frames, device frames |

The metadata may have one of these prefixes:

| ENCODED | It is a broadcast array, which a kernel must not take for its elements |
| PLAIN | It costs no more to unpickle than to copy |
| COPIED | Each reader gets its own copy of the device arrays too |
"""

import mmap
import pickle
import struct
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from cudacluster._binding import capi
from cudacluster._serialization import arrays, broadcasts, named_arrays, pickling
from cudacluster._serialization.arrays import Frame, Layout

ARRAY, INLINE, FRAMED = (b"\x93py" + tag for tag in (b"A", b"I", b"F"))
PLAIN, COPIED = (b"\x93py" + tag for tag in (b"P", b"C"))
_TAG_SIZE = len(ARRAY)
ENCODED = capi.ENCODED_METADATA
_NUMBER = struct.Struct("<Q")
_LAYOUT = struct.Struct("<4scB2x16s24s")  # The shape follows: see extension/common/array_layout.h.
MAX_AXES = 25
_ALIGNMENT = 256
_SCALARS = frozenset((int, float, bool, type(None)))
_LARGE_HOST_PART = 2**20


class Packed(NamedTuple):
    metadata: bytes
    size: int
    parts: list[tuple[int, Frame]]  # Each frame has its offset in the object.

    def has_device_frames(self) -> bool:
        return self.size != 0 and any(frame.on_device for _, frame in self.parts)

    def belongs_on_host(self) -> bool:
        """Device arrays keep a value on the device, unless its host part is large and the larger."""
        on_device = sum(frame.size for _, frame in self.parts if frame.on_device)
        return on_device == 0 or self.size - on_device > max(on_device, _LARGE_HOST_PART)


def _place(frames: list[Frame], start: int) -> tuple[list[int], int, int]:
    """Returns the offsets of the frames, the end of the host frames, and the end of all frames."""
    offsets = [0] * len(frames)
    end = host_end = start
    for index in sorted(range(len(frames)), key=lambda each: frames[each].on_device):
        offsets[index] = -(-end // _ALIGNMENT) * _ALIGNMENT
        end = offsets[index] + frames[index].size
        host_end = host_end if frames[index].on_device else end
    return offsets, host_end, end


def pack_pickled(pickled: pickling.Pickled, prefix: bytes = b"") -> Packed:
    if pickled.has_device_objects and not prefix:
        prefix = PLAIN  # Their own pickling methods, which a copy would use, go through the host.
    room = capi.MAX_METADATA_SIZE - len(prefix) - _TAG_SIZE
    if pickled.is_self_contained and len(pickled.data) <= room:
        return Packed(prefix + INLINE + pickled.data, 0, [])
    frames = [arrays.host_frame(memoryview(pickled.data)), *pickled.buffers, *pickled.arrays]
    offsets, host_end, end = _place(frames, _NUMBER.size * (2 + 2 * len(frames)))
    table = [len(frames), len(pickled.buffers), *offsets, *(frame.size for frame in frames)]
    header = arrays.host_frame(memoryview(struct.pack(f"<{len(table)}Q", *table)))
    metadata = prefix + FRAMED + _NUMBER.pack(host_end)
    return Packed(metadata, end, [(0, header), *zip(offsets, frames)])


def metadata_of(layout: Layout) -> bytes:
    library, dtype, shape, order = layout
    start = _LAYOUT.pack(ARRAY, order.encode(), len(shape), library.encode(), dtype.encode())
    return start + struct.pack(f"<{len(shape)}q", *shape)


def pack(value: Any, is_plain: bool = False) -> Packed:
    if (
        type(value) in _SCALARS
        and len(metadata := INLINE + pickle.dumps(value, 5)) <= capi.MAX_METADATA_SIZE
    ):
        return Packed(metadata, 0, [])
    if type(value) is bytes:
        return Packed(b"", len(value), [(0, arrays.host_frame(memoryview(value)))])
    if arrays.is_array(value) and broadcasts.is_broadcast(value):
        return pack_pickled(pickling.dump(value), ENCODED)
    if (named := named_arrays.split(value)) is not None:
        metadata, frames = named
        return Packed(metadata, frames[-1][0] + frames[-1][1].size, frames)
    parts = arrays.split(value)
    if parts is not None and len(parts[0].shape) <= MAX_AXES:
        return Packed(metadata_of(parts[0]), parts[1].size, [(0, parts[1])])
    return pack_pickled(pickling.dump(value), PLAIN if is_plain else b"")


def as_literal(packed: Packed) -> Packed:
    """Each task may write to its literals, though they are stored once."""
    if not packed.has_device_frames() or packed.metadata.startswith(ENCODED):
        return packed
    return packed._replace(metadata=COPIED + packed.metadata.removeprefix(PLAIN))


def is_pickled(metadata: bytes) -> bool:
    return metadata.startswith((INLINE, FRAMED, PLAIN, ENCODED, COPIED))


def is_plain(metadata: bytes) -> bool:
    """Whether each reader is to unpack it. A pickle that names no global has only builtin values."""
    return metadata.startswith((PLAIN, COPIED)) or (
        metadata.startswith(INLINE) and metadata.find(pickle.STACK_GLOBAL, _TAG_SIZE) < 0
    )


class Bytes(Protocol):
    """The bytes of an object, which lie on the host or on the device."""

    size: int

    def on_host(self, size: int) -> memoryview:
        """Returns the first `size` bytes in host memory, only to be read."""

    def own(self, offset: int, size: int) -> memoryview:
        """Returns bytes in host memory that the value may keep and change."""

    def on_device(self, offset: int, size: int) -> Frame | None:
        """Returns None if the object is not on the device."""


class HostBytes:
    def __init__(self, memory: memoryview) -> None:
        self.memory = memory
        self.size = memory.nbytes

    def on_host(self, size: int) -> memoryview:
        return self.memory[:size]

    def own(self, offset: int, size: int) -> memoryview:
        return self.memory[offset : offset + size]

    def on_device(self, offset: int, size: int) -> None:
        return None


def layout_of(metadata: bytes) -> Layout | None:
    if not metadata.startswith(ARRAY):
        return None
    _, order, n_axes, library, dtype = _LAYOUT.unpack_from(metadata)
    shape = struct.unpack_from(f"<{n_axes}q", metadata, _LAYOUT.size)
    return Layout(
        library.rstrip(b"\0").decode(), dtype.rstrip(b"\0").decode(), shape, order.decode()
    )


def _join(layout: Layout, source: Bytes, offset: int, size: int, copies: bool) -> Any:
    may_stay = arrays.belongs_on_device(layout) or layout.library == "any"
    frame = source.on_device(offset, size) if may_stay else None
    if frame is not None:
        array = arrays.join_from_device(layout, frame)
        return arrays.copy_on_device(array) if copies else array
    if arrays.belongs_on_device(layout):
        return arrays.join_from_host(layout, source.on_host(offset + size)[offset:])
    return arrays.join_from_host(layout, source.own(offset, size))


def _load_frames(source: Bytes, host_size: int, copies: bool) -> Any:
    header = source.on_host(min(host_size, source.size))
    count, n_buffers = struct.unpack_from("<QQ", header)
    table = struct.unpack_from(f"<{2 * count}Q", header, 2 * _NUMBER.size)
    places = list(zip(table[:count], table[count:]))
    (start, length), of_arrays = places[0], places[1 + n_buffers :]
    data = source.on_host(start + length)[start:]
    buffers = [source.own(*place) for place in places[1 : 1 + n_buffers]]
    return pickling.load(
        data, buffers, lambda i, layout: _join(layout, source, *of_arrays[i], copies)
    )


def unpack(metadata: bytes, source: Bytes, layout: Layout | None = None) -> Any:
    """`layout` describes the output of a native function, which has none in its metadata."""
    copies = metadata.startswith(COPIED)
    metadata = metadata.removeprefix(ENCODED).removeprefix(PLAIN).removeprefix(COPIED)
    if metadata.startswith(INLINE):
        return pickling.loads(metadata[_TAG_SIZE:])
    if metadata.startswith(FRAMED):
        return _load_frames(source, _NUMBER.unpack_from(metadata, _TAG_SIZE)[0], copies)
    named = named_arrays.join(metadata, lambda m: _join(m.layout, source, m.offset, m.size, copies))
    if named is not None:
        return named
    layout = layout_of(metadata) or layout
    if layout is not None:
        return _join(layout, source, 0, source.size, copies)
    return bytes(source.on_host(source.size))


def allocate_on_host(size: int) -> memoryview:
    """Large buffers are mapped, so that their pages stay untouched until they are filled."""
    if size < 2**20:
        return memoryview(bytearray(size))
    memory = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
    with suppress(OSError):  # A kernel without huge pages refuses.
        memory.madvise(mmap.MADV_HUGEPAGE)  # Faults of small pages would cost more than the copy.
    return memoryview(memory)
