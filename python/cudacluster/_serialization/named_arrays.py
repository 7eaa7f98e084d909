"""Describes a few arrays wholly in an object's metadata, so that they are read with no transfer.

The partial results of Dask's means and variances are dicts of arrays, and factorizations are tuples.
The items of a tuple or a list are named by their indexes. The arrays lie one after another in the
object's bytes.
"""

import json
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from cudacluster._binding import capi
from cudacluster._serialization import arrays
from cudacluster._serialization.arrays import Frame, Layout

TAG = b"\x93pyD"
_TAGS: dict[Any, bytes] = {dict: TAG, tuple: b"\x93pyT", list: b"\x93pyL"}
KINDS = {tag: kind for kind, tag in _TAGS.items()}
_ALIGNMENT = 256
_MAX_MEMBERS = 8  # No more fit the metadata.


class Member(NamedTuple):
    name: str
    layout: Layout
    offset: int
    size: int


def metadata_of(layouts: dict[str, Layout], kind: type = dict) -> bytes | None:
    """Returns None if the container cannot be described. The dtypes are in NumPy's notation."""
    is_numeric = all(layout.dtype[1] in "biufc" for layout in layouts.values())
    # JSON would join a pair of surrogates, which are not printable.
    has_plain_names = all(type(name) is str and name.isprintable() for name in layouts)
    if not layouts or not is_numeric or not has_plain_names:
        return None
    metadata = _TAGS[kind] + json.dumps(layouts, separators=(",", ":")).encode()
    return metadata if len(metadata) <= capi.MAX_METADATA_SIZE else None


@lru_cache(maxsize=256)
def members_of(metadata: bytes) -> tuple[Member, ...]:
    members, offset = [], 0
    for name, (library, dtype, shape, order) in json.loads(metadata[len(TAG) :]).items():
        size = math.prod(shape) * int(dtype[2:])
        members.append(Member(name, Layout(library, dtype, tuple(shape), order), offset, size))
        offset += -(-size // _ALIGNMENT) * _ALIGNMENT
    return tuple(members)


def join(metadata: bytes, make_array: Callable[[Member], Any]) -> Any:
    """Returns None if the object has another form."""
    kind = KINDS.get(metadata[: len(TAG)])
    if kind is dict:
        return {member.name: make_array(member) for member in members_of(metadata)}
    return kind and kind(map(make_array, members_of(metadata)))


def _is_member(value: Any) -> bool:
    is_of_cupy = type(value).__module__ == "cupy" and arrays.is_array(value)
    is_dense = is_of_cupy and (value.flags.c_contiguous or value.flags.f_contiguous)
    return is_dense and value.size != 0 and value.dtype.kind in "biufc"


def split(container: Any) -> tuple[bytes, list[tuple[int, Frame]]] | None:
    """Returns the metadata and the frames with their offsets, for a few distinct CuPy arrays."""
    kind = type(container)
    if kind not in _TAGS or len(container) > _MAX_MEMBERS:
        return None
    value = container if kind is dict else {str(i): each for i, each in enumerate(container)}
    if not all(map(_is_member, value.values())):
        return None
    parts = {name: part for name, each in value.items() if (part := arrays.split(each))}
    metadata = metadata_of({name: layout for name, (layout, _) in parts.items()}, kind)
    if metadata is None or len({id(value[name]) for name in parts}) != len(value):
        return None
    return metadata, [(each.offset, parts[each.name][1]) for each in members_of(metadata)]
