"""Pickles a call without its large literals, which become inputs that many tasks can share.

An array, a buffer or a text refers to no other object, so it can always be taken out. A container or
an instance can be taken out only if the rest of the call refers to nothing that is inside it, as an
optimizer does to its model's weights. The task would otherwise get two copies of that part.
"""

import enum
import functools
import pickle
import types
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cudacluster._serialization import arrays, codec, pickling

SMALLEST_LITERAL = pickling.SMALLEST_FRAME

# Only a container with this many items is pickled to learn its size.
_LONG = 256
_CONTAINERS = (tuple, list, dict, set, frozenset)
_TEXTS = (bytes, bytearray, str)
_SCALARS = (int, float, bool, complex, types.NoneType)
# These differ from one task to the next, while the literals in them stay the same.
_WRAPPERS = (types.FunctionType, types.MethodType, types.CellType, types.CodeType, type)
_WRAPPING_PACKAGES = ("dask", "toolz", "cytoolz", "cudacluster")


class _Kind(enum.IntEnum):
    LEAF = 0
    CONTAINER = 1
    INSTANCE = 2


class Literal(NamedTuple):
    stored: Any  # This is the future of the literal on the cluster.
    members: dict[int, Any]  # The objects inside it are here by their ids.


# Returns the literal for a value, or None. It may pack the value with the function that it is given.
Packer = Callable[[Any], tuple[codec.Packed, dict[int, Any]] | None]
Finder = Callable[[Any, Packer], Literal | None]


def _kind_of(value: Any) -> _Kind | None:
    """Returns None for a value that is not taken out, though its parts may be."""
    kind = type(value)
    if kind in _SCALARS:
        return None
    if kind in _TEXTS:
        return _Kind.LEAF if len(value) >= SMALLEST_LITERAL else None
    if kind in _CONTAINERS:
        return _Kind.CONTAINER if len(value) >= _LONG else None
    if kind is pickle.PickleBuffer:
        return _Kind.LEAF if value.raw().nbytes >= SMALLEST_LITERAL else None
    if arrays.is_array(value):
        if getattr(value.dtype, "hasobject", False):
            return _Kind.CONTAINER if value.size >= _LONG else None
        return _Kind.LEAF if arrays.size_of(value) >= SMALLEST_LITERAL else None
    is_wrapper = isinstance(value, (*_WRAPPERS, functools.partial))
    if is_wrapper or str(kind.__module__).partition(".")[0] in _WRAPPING_PACKAGES:
        return None
    return _Kind.INSTANCE


def _pack_leaf(value: Any) -> tuple[codec.Packed, dict[int, Any]] | None:
    packed = codec.pack(value)
    return (packed, {}) if packed.size >= SMALLEST_LITERAL else None


def _pack_composite(value: Any) -> tuple[codec.Packed, dict[int, Any]] | None:
    """A value that is large only by its buffers stays in the call, and those are taken out."""
    with pickling.collecting_inputs() as inputs:
        pickled, members = pickling.dump_with_members(value)
    if inputs or len(pickled.data) < SMALLEST_LITERAL:
        return None
    members.pop(id(value), None)
    return codec.pack_pickled(pickled), members


def may_be_duplicated(value: Any) -> bool:
    """Whether nobody can tell a value from its copy: it has a name, or is hashed by its content."""
    kind = type(value)
    if isinstance(value, (*_WRAPPERS, types.BuiltinFunctionType, types.ModuleType)):
        return True
    if kind.__name__ == "ufunc":
        return True
    hash: Any = kind.__hash__
    return hash not in (None, object.__hash__) and not hasattr(kind, "__setitem__")


def _overlap(parts: list[dict[int, Any]]) -> bool:
    """Whether two parts have a member in common. The largest part is not walked."""
    seen: set[int] = set()
    *others, largest = sorted(parts, key=len)
    for part in others:
        for id, (_, member) in part.items():
            if (id in seen or id in largest) and not may_be_duplicated(member):
                return True
        seen.update(part)
    return False


class _Use:
    """One literal in one call. Two that are equal are one object, but two inputs."""

    def __init__(self, value: Any, literal: Literal) -> None:
        self.value = value  # Holding the value keeps its id from being used again.
        self.literal = literal


def _dump(
    call: Any, find: Finder, first: Sequence[Any], most: _Kind
) -> tuple[pickling.Pickled, list[Any]] | None:
    """Takes out the literals of kinds up to `most`. Returns None if that would part an object."""
    uses: dict[int, _Use] = {}

    def substitute(value: Any) -> int | None:
        kind = _kind_of(value)
        if kind is None or kind > most:
            return None
        if id(value) not in uses:
            literal = find(value, _pack_leaf if kind is _Kind.LEAF else _pack_composite)
            if literal is None:
                return None
            uses[id(value)] = _Use(value, literal)
        return inputs.setdefault(uses[id(value)], len(inputs))

    with pickling.collecting_inputs(first) as inputs:
        pickled, outside = pickling.dump_with_members(call, substitute)
    outside.update((id, (0, use.value)) for id, use in uses.items())
    if _overlap([outside, *(use.literal.members for use in uses.values())]):
        return None
    found = [each.literal.stored if type(each) is _Use else each for each in inputs]
    return pickled, [*first, *found[len(first) :]]


def is_worth_splitting(pickled: pickling.Pickled, n_inputs: int) -> bool:
    """A call with many futures is large because of them, and of their keys in a graph."""
    return not pickled.is_self_contained or len(pickled.data) > SMALLEST_LITERAL + 256 * n_inputs


def dump_task(
    call: Any, find: Finder, first: Sequence[Any] = ()
) -> tuple[pickling.Pickled, list[Any]]:
    """Returns the pickle and the task's inputs, which are `first`, the futures and the literals."""
    split = _dump(call, find, first, _Kind.CONTAINER)
    if split is not None and is_worth_splitting(split[0], len(split[1])):
        split = _dump(call, find, first, _Kind.INSTANCE) or split
    split = split or _dump(call, find, first, _Kind.LEAF)
    assert split is not None
    return split
