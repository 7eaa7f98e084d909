"""Decides whether a value is private, which means that nothing outside it can change it.

The walk sees every part, and counts the references that the parts have to each other. A part with
more references than those is also held outside the value, as by a global. The value is private if
such parts lead only to immutable ones, and no weak reference leads into it. A part that cannot be
looked into makes the answer no.

Parts are taken a level at a time, in groups of one type, so that long containers are quick.
"""

import builtins
import enum
import gc
import sys
import types
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain, filterfalse
from typing import Any

from cudacluster._binding import capi
from cudacluster._worker.live import data_frames, kinds
from cudacluster._worker.live.frozen import Mapping

# An object of these packages is a constant if it is hashed by its content.
_PACKAGES_OF_CONSTANTS = frozenset(
    ("datetime", "decimal", "fractions", "ipaddress", "pathlib", "re", "typing", "uuid", "zoneinfo")
    + ("numpy", "pandas")
)
_CONSTANTS = (type, types.ModuleType, types.CodeType, enum.Enum, range, types.EllipsisType)
_FIXED = (tuple, frozenset, slice, types.MethodType, types.BuiltinFunctionType)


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


def _groups(parts: list[Any]) -> Iterable[tuple[Any, list[Any]]]:
    """Leaves out the constants, and the functions that can be imported."""
    present = set(map(type, parts))
    groups: dict[Any, list[Any]] = {
        kind: [] for kind in present - kinds.ATOMS if _role_of(kind) is not _Role.CONSTANT
    }
    if len(groups) == len(present) == 1:
        groups = dict.fromkeys(groups, parts.copy())
    elif groups:
        for part in parts:
            if type(part) in groups:
                groups[type(part)].append(part)
    if functions := groups.get(types.FunctionType):
        functions[:] = filterfalse(kinds.is_importable, functions)
    return [(kind, group) for kind, group in groups.items() if group]


def _count_references(objects: Iterable[Any]) -> list[int]:
    return list(map(sys.getrefcount, objects))


_REFERENCES_OF_THE_WALK = _count_references([object()])[0]


def _parts_of_numpy_array(array: Any) -> list[Any]:
    if array.base is not None:
        return [array.base]
    _require(array.flags.owndata and (array.dtype.kind == "O" or not array.dtype.hasobject))
    cells: list[Any] = []
    if array.dtype.hasobject:
        cells = sys.modules["numpy"].asarray(array).ravel("K").tolist()
    return cells


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if type(constant) is types.CodeType:
            yield from _names_in(constant)


def _is_of_finalizer(reference: Any) -> bool:
    return type(reference) is weakref.ref and type(reference.__callback__) is weakref.finalize


class _Walk:
    def __init__(self) -> None:
        self.arrow_columns: list[Any] = []
        self._shared: dict[int, Any] = {}  # These parts have several references.
        self._n_edges: Counter[int] = Counter()
        self._namespaces = {id(vars(builtins))}  # These belong to modules, and are no parts.
        self._outside: list[Any] = []  # The value uses these, and so does something else.
        self._weak_entries: set[int] = set()  # These weak references lead to parts.
        self._weak_parts: set[int] = set()  # These are parts themselves.

    def _take_new(self, group: list[Any]) -> list[Any]:
        """A part with one reference can be met only once, so it needs no record."""
        counts = _count_references(group)
        if max(counts) == _REFERENCES_OF_THE_WALK + 1:
            return group
        new = []
        for part, count in zip(group, counts):
            if count == _REFERENCES_OF_THE_WALK + 1:
                new.append(part)
            elif id(part) not in self._namespaces:
                self._n_edges[id(part)] += 1
                if id(part) not in self._shared:
                    self._shared[id(part)] = part
                    new.append(part)
        return new

    def _note_weak_references(self, kind: Any, group: list[Any]) -> None:
        if issubclass(kind, (weakref.ref, *weakref.ProxyTypes)):
            self._weak_parts.update(map(id, group))
        if kind.__weakrefoffset__ and any(map(weakref.getweakrefcount, group)):
            references = chain.from_iterable(map(weakref.getweakrefs, group))
            self._weak_entries.update(id(each) for each in references if not _is_of_finalizer(each))

    def _note_globals(self, function: Any) -> None:
        """A function that is pickled by value takes along the globals that it names."""
        if kinds.has_module_globals(function):
            self._namespaces.add(id(function.__globals__))
            self._outside += map(function.__globals__.get, _names_in(function.__code__))

    def _parts_of(self, kind: Any, group: list[Any]) -> list[Any]:
        """Lists a part once for each reference that the group has to it."""
        role = _role_of(kind)
        _require(role is not _Role.OPAQUE)
        if role is _Role.TENSOR:  # Storage on the host has users that Python cannot count.
            _require(all(tensor.is_cuda for tensor in group))
            return []
        self._note_weak_references(kind, group)
        if role is _Role.CUPY_ARRAY:
            return [array.base for array in group]
        if role is _Role.REGION:  # A reader's copy of a snapshot is reached only through this.
            _require(all(type(getattr(region, "kept", None)) is Mapping for region in group))
            return []
        if role is _Role.ARROW_COLUMN:
            self.arrow_columns += group
            self._n_edges.update(map(id, group))
            return [part for column in group for part in data_frames.beside_arrow_array(column)]
        parts = gc.get_referents(*group)
        if role is _Role.NUMPY_ARRAY:
            parts += chain.from_iterable(map(_parts_of_numpy_array, group))
        for function in group if role is _Role.FUNCTION else ():
            self._note_globals(function)
        return parts

    def _next_level(self, level: list[Any]) -> list[Any]:
        groups = _groups(level)
        level.clear()
        new = [(kind, self._take_new(group)) for kind, group in groups]
        return [*chain.from_iterable(self._parts_of(kind, group) for kind, group in new if group)]

    def check(self, box: list[Any]) -> None:
        level = box.copy()
        while level:
            level = self._next_level(level)
        _require(self._weak_entries <= self._weak_parts)
        counts = zip(self._shared, _count_references(self._shared.values()))
        self._outside += [
            self._shared[id]
            for id, count in counts
            if count - _REFERENCES_OF_THE_WALK > self._n_edges[id]
        ]
        _require_immutable(self._outside)


def _require_immutable(level: list[Any]) -> None:
    seen: set[int] = set()
    while level:
        unseen = {id(part): part for part in level if id(part) not in seen}
        seen.update(unseen)
        level = []
        for kind, group in _groups(list(unseen.values())):
            if _role_of(kind) is _Role.FIXED:
                level += gc.get_referents(*group)
            else:
                _require(_role_of(kind) is _Role.TENSOR and all(each.is_cuda for each in group))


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
