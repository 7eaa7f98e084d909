"""Translates between the metadata of a few named arrays and the layouts of the single arrays.

extension/worker/running/containers.c calls these for each such input and result.
"""

from functools import lru_cache
from typing import Any

from cudacluster._serialization import codec, named_arrays

# A member has its name, the metadata that it would have alone, its offset and its size.
Members = tuple[tuple[str, bytes, int, int], ...]


@lru_cache(maxsize=256)
def read(metadata: bytes, library: str) -> tuple[type, Members] | None:
    """Returns the container's type and members, unless one is of another library or has many axes."""
    members = named_arrays.members_of(metadata)
    layouts = [each.layout for each in members]
    if any(each.library != library or len(each.shape) > codec.MAX_AXES for each in layouts):
        return None
    alone = ((name, codec.metadata_of(layout), at, size) for name, layout, at, size in members)
    return named_arrays.KINDS[metadata[: len(named_arrays.TAG)]], tuple(alone)


@lru_cache(maxsize=256)
def describe(kind: type, *members: Any) -> tuple[bytes, Members] | None:
    """Takes each member's name, or None for its index, and then its own metadata."""
    names = [str(index) if name is None else name for index, name in enumerate(members[::2])]
    layouts: dict[str, Any] = dict(zip(names, map(codec.layout_of, members[1::2])))
    if (metadata := named_arrays.metadata_of(layouts, kind)) is None:
        return None
    form = read(metadata, layouts[names[0]].library)
    return None if form is None else (metadata, form[1])
