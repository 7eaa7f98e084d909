"""Decides whether a value is private, which means that nothing outside it can change it.

The walk sees every part, and counts the references that the parts have to each other. A part with
more references than those is also held outside the value, as by a global. The value is private if
such parts lead only to immutable ones, and no weak reference leads into it. A part that cannot be
looked into makes the answer no.

The counting is in extension/worker/reference_walk.c.
"""

import builtins
import enum
import gc
import sys
import types
import weakref
from functools import lru_cache
from typing import Any

from cudacluster._binding import capi
from cudacluster._binding.compiled_worker import find_shared_parts
from cudacluster._worker.live import data_frames, kinds
from cudacluster._worker.live.frozen import Mapping

# An object of these packages is a constant if it is hashed by its content.
_PACKAGES_OF_CONSTANTS = frozenset(
    ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "typing", "uuid", "zoneinfo")
    + ("numpy", "pandas")
)
_CONSTANTS = (type, types.ModuleType, types.CodeType, enum.Enum, range, types.EllipsisType)
_FIXED = (tuple, frozenset, slice, types.MethodType, types.BuiltinFunctionType)
_WEAK_REFERENCES: tuple[type, ...] = (weakref.ref, *weakref.ProxyTypes)


class _Role(enum.Enum):
    CONSTANT = enum.auto()  # It never changes, and nor does anything in it.
    FIXED = enum.auto()  # It never changes, but its parts may.
    MUTABLE = enum.auto()
    FUNCTION = enum.auto()
    NUMPY_ARRAY = enum.auto()
    CUPY_ARRAY = enum.auto()
    TENSOR = enum.auto()
    ARROW_COLUMN = enum.auto()
    REGION = enum.auto()
    OPAQUE = enum.auto()


class _Treatment(enum.IntEnum):
    """What the walk in C does with an object."""

    SKIP = 0
    TRAVERSE = 1  # Its parts are those that the garbage collector sees.
    TRAVERSE_UNLESS_WEAKLY_HELD = 2
    TRAVERSE_IF_DEAD = 3  # pandas keeps hundreds of weak references whose objects have gone.
    ASK = 4


class _NotPrivate(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _NotPrivate


def _is_constant(kind: Any, package: str) -> bool:
    if issubclass(kind, _CONSTANTS) or kind is object or package == "cudacluster":
        return True
    if package not in _PACKAGES_OF_CONSTANTS or kind.__name__ == "CategoricalDtype":
        return False
    is_hashed_by_content = kind.__hash__ not in (None, object.__hash__)
    is_value = is_hashed_by_content and not hasattr(kind, "__setitem__")
    return is_value or kind.__name__ in ("ufunc", "BlockPlacement")


@lru_cache(1024)
def _role_of(kind: Any) -> _Role:
    package = kinds.package_of(kind)
    if kind is capi.Region:
        return _Role.REGION
    if _is_constant(kind, package):
        return _Role.CONSTANT
    if kind is types.FunctionType:
        return _Role.FUNCTION
    if (package, kind.__name__) == ("cupy", "ndarray"):
        return _Role.CUPY_ARRAY
    if package == "torch" and hasattr(kind, "untyped_storage"):
        return _Role.TENSOR
    if kinds.is_opaque(kind) or kind is types.FrameType or package == kinds.PACKAGE_OF_HANDLES:
        return _Role.OPAQUE
    if issubclass(kind, getattr(sys.modules.get("numpy"), "ndarray", ())):
        return _Role.NUMPY_ARRAY
    if data_frames.is_arrow_column(kind):
        return _Role.ARROW_COLUMN
    # NumPy's iterators and records refer to their arrays without telling.
    bases = (base for base in kind.__mro__ if kinds.package_of(base) == "numpy")
    if not all(map(kinds.reports_references, bases)):
        return _Role.OPAQUE
    return _Role.FIXED if issubclass(kind, _FIXED) and not kind.__dictoffset__ else _Role.MUTABLE


@lru_cache(1024)
def _treatment_of(kind: Any) -> _Treatment:
    role = _Role.CONSTANT if kind in kinds.ATOMS else _role_of(kind)
    if role is _Role.CONSTANT:
        return _Treatment.SKIP
    if kind is weakref.ref:
        return _Treatment.TRAVERSE_IF_DEAD
    if role not in (_Role.FIXED, _Role.MUTABLE) or issubclass(kind, _WEAK_REFERENCES):
        return _Treatment.ASK
    return _Treatment.TRAVERSE_UNLESS_WEAKLY_HELD if kind.__weakrefoffset__ else _Treatment.TRAVERSE


def _parts_of_numpy_array(array: Any) -> list[Any]:
    if array.base is not None:
        return [array.base]
    _require(array.flags.owndata and (array.dtype.kind == "O" or not array.dtype.hasobject))
    cells: list[Any] = []
    if array.dtype.hasobject:
        cells = sys.modules["numpy"].asarray(array).ravel("K").tolist()
    return cells


def _is_of_finalizer(reference: Any) -> bool:
    return type(reference) is weakref.ref and type(reference.__callback__) is weakref.finalize


class _Walk:
    def __init__(self) -> None:
        self.arrow_columns: list[Any] = []
        self._outside: list[Any] = []  # The value uses these, and so does something else.
        self._weak_entries: set[int] = set()  # These weak references lead to parts.
        self._weak_parts: set[int] = set()  # These are parts themselves.

    def _note_weak_references(self, part: Any) -> None:
        if issubclass(type(part), _WEAK_REFERENCES):
            self._weak_parts.add(id(part))
        for reference in weakref.getweakrefs(part):
            if not _is_of_finalizer(reference):
                self._weak_entries.add(id(reference))

    def _parts_of_function(self, function: Any) -> list[Any]:
        """A function that is pickled by value takes along the globals that it names."""
        namespaces = {id(vars(builtins))}  # These belong to modules, and are no parts.
        if kinds.has_module_globals(function):
            namespaces.add(id(function.__globals__))
            self._outside += map(function.__globals__.get, kinds.names_in(function.__code__))
        return [part for part in gc.get_referents(function) if id(part) not in namespaces]

    def _parts_of(self, part: Any) -> list[Any] | None:
        role = _role_of(type(part))  # type: ignore[arg-type]
        _require(role is not _Role.OPAQUE)
        if role is _Role.FUNCTION and kinds.is_importable(part):
            return None
        if role is _Role.TENSOR:  # Storage on the host has users that Python cannot count.
            _require(part.is_cuda)
            return []
        self._note_weak_references(part)
        if role is _Role.NUMPY_ARRAY:
            return gc.get_referents(part) + _parts_of_numpy_array(part)
        if role is _Role.CUPY_ARRAY:
            return [part.base]
        if role is _Role.REGION:  # A reader's copy of a snapshot is reached only through this.
            _require(type(getattr(part, "kept", None)) is Mapping)
            return []
        if role is _Role.ARROW_COLUMN:
            self.arrow_columns.append(part)  # The column is listed below for this reference.
            return [part, *data_frames.beside_arrow_array(part)]
        return self._parts_of_function(part) if role is _Role.FUNCTION else gc.get_referents(part)

    def check(self, box: list[Any]) -> None:
        shared = find_shared_parts(box, _treatment_of, self._parts_of, weakref.getweakrefcount)
        _require(self._weak_entries <= self._weak_parts)
        _require_immutable(shared + self._outside)


def _require_immutable(stack: list[Any]) -> None:
    seen: dict[int, Any] = {}
    while stack:
        part = stack.pop()
        kind: Any = type(part)
        if _treatment_of(kind) is _Treatment.SKIP or id(part) in seen:
            continue
        seen[id(part)] = part
        role = _role_of(kind)
        if role is _Role.FIXED:
            stack += gc.get_referents(part)
        elif role is _Role.FUNCTION:
            _require(kinds.is_importable(part))
        else:
            _require(role is _Role.TENSOR and part.is_cuda)


def make_private(box: list[Any]) -> bool:
    """Returns whether the only item of `box` is private. The caller must not refer to it otherwise.

    Arrow does not tell whose memory an array has, so columns of pandas get copies of their arrays.
    """
    walk = _Walk()
    try:
        walk.check(box)
        return all(map(data_frames.own_arrow_array, walk.arrow_columns))
    except Exception:  # noqa: BLE001
        return False  # Looking at an object may run its class's code, which must not fail the task.
