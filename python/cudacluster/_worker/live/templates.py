"""Makes a template of a value, from which each reader gets a copy of its own.

A template is a pickle of the value's structure alone, since no code in Python walks a structure as
fast as pickle does. The pickle refers by index to parts that are made in other ways:

| Part | Each reader gets |
| Classes, long texts and arrays on the device | the same one |
| Arrays and buffers on the host | a copy from frozen.py |
| A long container of numbers or texts, and a small frame of pandas | a plain copy |
| An object of a class that is written in Python | a new object with copies of its attributes |
| Any other object | what its own pickling methods make of it |
| An object that cannot be pickled | the same one |

Copies of attributes would break addresses, and arrays that are views of each other. So in a value
that has those, each class's own pickling methods are used, which may restore them.
"""

import copy
import copyreg
import enum
import io
import logging
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import islice
from typing import Any, Generic

from cudacluster._serialization import arrays, broadcasts, by_value
from cudacluster._worker.live import addresses, data_frames, kinds
from cudacluster._worker.live.frozen import Frozen

_NUMBERS = frozenset((int, float, bool, complex, types.NoneType))
_ATOMS = _NUMBERS | {str, bytes}
_CONTAINERS = frozenset((list, tuple, dict, set, frozenset))
_LONG = 64
_DEFAULT_REDUCERS: Any = (object.__reduce__, object.__reduce_ex__)
_HOOKS = frozenset(
    ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__getnewargs__")
    + ("__getnewargs_ex__", "__getattr__", "__getattribute__", "__slots__", "__class__")
)
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8

Freezer = Callable[[memoryview], Frozen]


class _Way(enum.Enum):
    """How objects are copied. Each way is tried if the one before it has failed."""

    BY_ATTRIBUTES = enum.auto()
    BY_OWN_METHODS = enum.auto()
    EACH_IF_POSSIBLE = enum.auto()


@lru_cache(1024)
def _base_of(kind: Any) -> Any:
    """Returns the builtin type that a class extends, or None if attributes may not be all it has.

    A finalizer owns something that a copy would not. A class that controls how it is made or copied
    may have only one instance for each value. pandas links its objects by weak references.
    """
    if issubclass(kind, enum.Enum | logging.Logger) or hasattr(kind, "__del__"):
        return None
    if kinds.package_of(kind) in ("pandas", "cudacluster", kinds.PACKAGE_OF_HANDLES):
        return None
    for base in kind.__mro__:
        if base in (object, list, dict):
            return base if base is not kind else None
        if base is Generic:
            continue
        is_native = base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE
        members = vars(base)
        is_laid_out_in_python = "__slots__" in members or base.__dictoffset__ != 0
        if is_native or not is_laid_out_in_python or "__new__" in members:
            return None
    return None


@lru_cache(1024)
def _is_pickled_by_attributes(kind: Any) -> bool:
    """Whether pickle itself copies just the attributes, which it does faster than _fill()."""
    return all(_HOOKS.isdisjoint(vars(base)) for base in kind.__mro__[:-1])


def _make(base: Any, kind: type) -> Any:
    return base.__new__(kind)


def _fill(value: Any, state: tuple[Any, Any]) -> None:
    attributes, items = state
    attributes, slots = attributes if type(attributes) is tuple else (attributes, {})
    if attributes:
        object.__getattribute__(value, "__dict__").update(attributes)
    for name, member in slots.items():
        object.__setattr__(value, name, member)
    if type(items) is list:
        list.extend(value, items)
    elif items is not None:
        dict.update(value, items)


def _is_global(value: Any) -> bool:
    """Whether the value has a name in its class's module, by which it may be pickled."""
    module = sys.modules.get(type(value).__module__)
    return id(value) in map(id, list(getattr(module, "__dict__", {}).values()))


def _has_finalizer(value: Any) -> bool:
    callbacks = (getattr(each, "__callback__", None) for each in weakref.getweakrefs(value))
    return hasattr(type(value), "__del__") or any(
        type(each) is weakref.finalize for each in callbacks
    )


def _is_flat(container: Any) -> bool:
    values = container.values() if type(container) is dict else ()
    return _ATOMS.issuperset(map(type, container)) and _ATOMS.issuperset(map(type, values))


def _same(value: Any) -> Any:
    return value


def _numpy_array(frozen: Frozen, dtype: Any, shape: tuple[int, ...], order: str) -> Any:
    return sys.modules["numpy"].ndarray(shape, dtype, frozen.copy(), order=order)


def _records(frozen: Frozen, dtype: Any, shape: tuple[int, ...], order: str) -> Any:
    """A reader may rename the fields, which changes the dtype."""
    return _numpy_array(frozen, copy.deepcopy(dtype), shape, order)


def _tensor(frozen: Frozen, layout: arrays.Layout) -> Any:
    return arrays.join_from_host(layout, frozen.copy())


def _array_maker(value: Any, freeze: Freezer) -> Callable[[], Any] | None:
    """Returns None for an array that is more than its bytes and layout."""
    library = type(value).__module__
    if library == "cupy":
        return value.view().view  # type: ignore[no-any-return]
    if library == "torch":
        if value.is_cuda and not value.requires_grad:
            return value.detach().detach  # type: ignore[no-any-return]
        parts = arrays.split(value)
        return parts and partial(_tensor, freeze(parts[1].on_host()), parts[0])
    if value.dtype.hasobject or value.nbytes == 0:
        return None
    array, order = arrays.contiguous(value)
    frozen = freeze(arrays.view_of(array))
    if array.dtype.names is not None:
        return partial(_records, frozen, copy.deepcopy(array.dtype), array.shape, order)
    return partial(_numpy_array, frozen, array.dtype, array.shape, order)


def _have_common_memory(values: list[Any]) -> bool:
    """Whether two of the values are NumPy's arrays over one buffer."""
    array_type = getattr(sys.modules.get("numpy"), "ndarray", ())
    owners = []
    for value in values:
        if issubclass(type(value), array_type):
            while issubclass(type(value), array_type) and value.base is not None:
                value = value.base
            owners.append(id(value))
    return len(set(owners)) < len(owners)


def _can_be_pickled(value: Any) -> bool:
    try:
        _Pickler(_Way.BY_OWN_METHODS, lambda memory: Frozen(memory[:0])).dump(value)
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001
        return False
    return True


class _Pickler(by_value.Pickler):
    def __init__(self, way: _Way, freeze: Freezer) -> None:
        self.file = io.BytesIO()
        super().__init__(self.file, 5)
        self.way = way
        self.freeze = freeze
        self.makers: list[Callable[[], Any]] = []
        self.seen: dict[int, tuple[int | None, Any]] = {}  # Each part's index is here by its id.
        self.kept: list[Any] = []
        self.may_share_bytes = True
        self.heap = addresses.heap()
        self.may_have_address = False
        self.skips_own_methods = False
        self.may_fail_to_load = False

    def _note_addresses(self, container: Any) -> None:
        """The first item stands for the rest."""
        for item in islice(container.items() if type(container) is dict else zip(container), 1):
            for each in item:
                if type(each) is int:
                    self.persistent_id(each)

    def _maker_of(self, value: Any) -> Callable[[], Any] | None:
        kind: Any = type(value)
        if kind in _CONTAINERS:
            self._note_addresses(value)
            return partial(kind, kind(value)) if _is_flat(value) else None
        if kind is str or (kind is bytes and self.may_share_bytes) or isinstance(value, type):
            return partial(_same, value)
        if kind is types.CodeType or str(kind.__module__).startswith("cudacluster."):
            return partial(_same, value)
        if kind is pickle.PickleBuffer:
            return self.freeze(value.raw()).copy
        if kind is memoryview and value.c_contiguous and value.ndim == 1 and value.format == "B":
            return self.freeze(value).copy
        if arrays.is_array(value) and not broadcasts.is_broadcast(value):
            return _array_maker(value, self.freeze)
        if (copier := data_frames.copier_of(value)) is not None:
            return copier
        if hasattr(kind, "__array_finalize__"):
            # NumPy unpickles a subclass over the very bytes that it is given, and writes to them.
            self.may_share_bytes = False
        if self.way is _Way.EACH_IF_POSSIBLE and not _can_be_pickled(value):
            return partial(_same, value)
        return None

    def persistent_id(self, value: Any) -> int | None:
        kind = type(value)
        if kind is int and (value in addresses.MAPPED or value in self.heap):
            self.may_have_address = True
        if kind in _NUMBERS or ((kind in _ATOMS or kind in _CONTAINERS) and len(value) < _LONG):
            return None
        if id(value) not in self.seen:
            maker = self._maker_of(value)
            self.seen[id(value)] = None if maker is None else len(self.makers), value
            self.makers += [maker] if maker is not None else []
        return self.seen[id(value)][0]

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if arrays.is_array(value) and broadcasts.is_broadcast(value):
            return broadcasts.reduce(value)
        # An exception is made again from its message, which its class may not accept. An object in
        # a cycle may be hashed before it has its attributes.
        self.may_fail_to_load |= (
            issubclass(kind, BaseException) or type(kind.__hash__) is types.FunctionType
        ) and str(kind.__module__).partition(".")[0] != "pandas"
        if _has_finalizer(value):
            self.kept.append(value)  # Its finalizer may end what its copies use.
            return super().reducer_override(value)
        base = _base_of(kind) if self.way is _Way.BY_ATTRIBUTES else None  # type: ignore[arg-type]
        if base is None or kind in copyreg.dispatch_table:
            return super().reducer_override(value)
        if _is_pickled_by_attributes(kind):  # type: ignore[arg-type]
            return NotImplemented
        has_reducer = (kind.__reduce__, kind.__reduce_ex__) != _DEFAULT_REDUCERS
        if has_reducer and _is_global(value):
            return NotImplemented
        self.skips_own_methods |= has_reducer or hasattr(kind, "__setstate__")
        items = None if base is object else base.copy(value)
        return _make, (base, kind), (object.__getstate__(value), items), None, None, _fill

    def needs_own_methods(self) -> bool:
        return self.skips_own_methods and (
            self.may_have_address or _have_common_memory([each for _, each in self.seen.values()])
        )


class _Unpickler(pickle.Unpickler):
    parts: list[Any]

    def persistent_load(self, index: int) -> Any:
        return self.parts[index]


def _load(data: bytes, makers: list[Callable[[], Any]]) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.parts = [make() for make in makers]
    return unpickler.load()


def _pickle(value: Any, freeze: Freezer) -> _Pickler | None:
    for way in _Way:
        pickler = _Pickler(way, freeze)
        try:
            pickler.dump(value)
            if pickler.needs_own_methods():
                continue
            if pickler.may_fail_to_load and not pickler.kept:  # A trial must run no finalizer.
                _load(pickler.file.getvalue(), pickler.makers)
        except MemoryError:
            raise
        except Exception:  # noqa: BLE001, S112
            continue
        return pickler
    return None


class Template:
    """Nothing that is done to the value afterwards changes its template, but for shared parts."""

    def __init__(self, value: Any, freeze: Freezer = Frozen) -> None:
        self._pickle: bytes | None = None
        self._kept: list[Any] = []
        is_array = arrays.is_array(value) and not broadcasts.is_broadcast(value)
        maker = _array_maker(value, freeze) if is_array else None
        self._makers = [maker or partial(_same, value)]
        if maker is None and (pickler := _pickle(value, freeze)) is not None:
            self._pickle = pickler.file.getvalue()
            self._makers, self._kept = pickler.makers, pickler.kept

    def copy(self) -> Any:
        if self._pickle is None:
            return self._makers[0]()
        return _load(self._pickle, self._makers)
