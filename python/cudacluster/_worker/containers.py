"""Translates between the metadata of a few named arrays and the layouts of the single arrays.

extension/worker/running/containers.c calls these for each such input and result.
"""

from functools import lru_cache
from typing import Any

from cudacluster._serialization import codec, named_arrays

# A member has its name, the metadata that it would have alone, its offset and its size.
Members = tuple[tuple[str, bytes, int, int], ...]


@lru_cache(maxsize=256)
def read(metadata: bytes) -> tuple[type, Members] | None:
    """Returns the container's type and members, or None if those have too many axes."""
    members = named_arrays.members_of(metadata)
    if any(len(each.layout.shape) > codec.MAX_AXES for each in members):
        return None
    alone = ((name, codec.metadata_of(layout), at, size) for name, layout, at, size in members)
    return named_arrays.KINDS[metadata[: len(named_arrays.TAG)]], tuple(alone)


@lru_cache(maxsize=256)
def describe(kind: type, *members: Any) -> tuple[bytes, Members] | None:
    """Takes each member's name, or None for its index, and then its own metadata."""
    names = (str(index) if name is None else name for index, name in enumerate(members[::2]))
    layouts: dict[str, Any] = dict(zip(names, map(codec.layout_of, members[1::2])))
    metadata = named_arrays.metadata_of(layouts, kind)
    form = None if metadata is None else read(metadata)
    return None if metadata is None or form is None else (metadata, form[1])
