"""Decides how the tasks of a program get its constants, so that none sees what another has changed.

| Constant | Each task gets |
| What was imported by name, and what never changes | the same object |
| A function that was pickled by value, if nothing that it reaches can change | the same object |
| A builtin container, a partial or a small NumPy array, of these kinds of part | a copy |

If any constant is of another kind, each task unpickles them all.
"""

import dis
import enum
import gc
import io
import operator
import sys
import types
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from cudacluster._serialization import cupy_ufuncs
from cudacluster._serialization.unpickler import Unpickler
from cudacluster._worker.live import kinds

Maker = Callable[[], Any]
Guard = tuple[Any, ...]  # compiled_worker.Steps says what it is.

_IMMUTABLE_TYPE = 1 << 8
_UNCHANGING = kinds.ATOMS | {range, types.EllipsisType, types.NotImplementedType}
_UNCHANGING |= {types.MethodDescriptorType, types.WrapperDescriptorType}
# These never change, and the collector sees their parts.
_FIXED = (tuple, frozenset, slice, operator.itemgetter, operator.attrgetter, operator.methodcaller)
_METHODS = (types.MethodType, types.BuiltinMethodType)
_TOOLZ = ("toolz", "cytoolz")
_DEEPEST = 16

# With these, code can reach the state of a function in ways that its instructions do not show.
_REFLECTIVE = frozenset(
    ("globals", "vars", "exec", "eval", "_getframe", "currentframe", "f_globals", "cell_contents")
    + ("__dict__", "__globals__", "__closure__", "__defaults__", "__kwdefaults__", "__setattr__")
    + ("keywords",)
)
# Python and cloudpickle put these among the globals of any function.
_IMPLICIT_GLOBALS = ("__builtins__", "__path__")


class _NotReusable(Exception):
    pass


def _require(condition: bool) -> None:
    if not condition:
        raise _NotReusable


class _Writes(NamedTuple):
    outside: bool  # The code may assign to a global, or to a variable of its closure.
    attributes: bool


def _writes_of(code: types.CodeType, outer: frozenset[str]) -> _Writes:
    """`outer` has the names of the variables that outlast a call."""
    outside = not _REFLECTIVE.isdisjoint(code.co_names)
    attributes = not {"setattr", "delattr"}.isdisjoint(code.co_names)
    for instruction in dis.get_instructions(code):
        action, _, target = instruction.opname.partition("_")
        if action in ("STORE", "DELETE"):
            outside |= target == "GLOBAL" or (target == "DEREF" and instruction.argval in outer)
            attributes |= target == "ATTR"
    for inner in code.co_consts:
        if type(inner) is types.CodeType:
            writes = _writes_of(inner, outer.intersection(inner.co_freevars))
            outside, attributes = outside or writes.outside, attributes or writes.attributes
    return _Writes(outside, attributes)


@lru_cache(256)
def _writes_of_function(code: types.CodeType) -> _Writes:
    return _writes_of(code, frozenset(code.co_freevars))


def _is_numpy_value(value: Any) -> bool:
    """The fields of a structured dtype can be renamed."""
    numpy = sys.modules["numpy"]
    if isinstance(value, numpy.dtype):
        return value.kind != "V" and value.metadata is None
    return isinstance(value, numpy.generic) and value.dtype.kind != "V"


def _same(value: Any) -> Any:
    return value


def _container(kind: type, makers: list[Maker]) -> Any:
    return kind([make() for make in makers])


def _partial(function: Maker, arguments: Maker, keywords: Maker) -> Any:
    return partial(function(), *arguments(), **keywords())


def _composition(kind: type, functions: Maker) -> Any:
    return kind(functions())


class Loader(Unpickler):
    """Unpickles a program, and notes what it imports."""

    def __init__(self, data: bytes) -> None:
        super().__init__(io.BytesIO(data))
        self.imported: dict[int, Any] = {}
        self.guards: list[Guard] = []

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        self.imported[id(found)] = found
        namespace, first = getattr(sys.modules.get(module), "__dict__", {}), name.partition(".")[0]
        if first in namespace and module.partition(".")[0] not in ("builtins", "cloudpickle"):
            self.guards.append((sys.modules, sys.intern(module), sys.modules[module]))
            self.guards.append((namespace, sys.intern(first), namespace[first]))
        return found


class _Walk:
    """A method that returns no maker has found that tasks can share the value."""

    def __init__(self, loader: Loader) -> None:
        self._imported = loader.imported
        self._guards = loader.guards
        self._copied: dict[int, Any] = {}
        self._functions: set[int] = set()
        self._depth = 0
        self.n_function_references = 0
        self.writes_attributes = False

    def maker_of(self, value: Any) -> Maker | None:
        if type(value) in _UNCHANGING or id(value) in self._imported:
            return None
        _require(self._depth < _DEEPEST)
        self._depth += 1
        maker = self._visit(value)
        self._depth -= 1
        if maker is not None:
            _require(id(value) not in self._copied)  # Its two copies would be different objects.
            self._copied[id(value)] = value
        return maker

    def _share(self, parts: Iterable[Any]) -> None:
        _require(all(self.maker_of(part) is None for part in parts))

    def _guard(self, *namespaces: dict[str, Any]) -> None:
        """Imported code, whose instructions are not read, may change these all the same."""
        for namespace in namespaces:
            self._guards.append((namespace, len(namespace)))
            self._guards += [(namespace, *item) for item in namespace.items()]

    def _makers_of(self, parts: Iterable[Any]) -> list[Maker] | None:
        pairs = [(part, self.maker_of(part)) for part in parts]
        if all(maker is None for _, maker in pairs):
            return None
        return [maker or partial(_same, part) for part, maker in pairs]

    def _visit(self, value: Any) -> Maker | None:
        kind: Any = type(value)
        package = kinds.package_of(kind)
        if kind in (tuple, list, set, dict):
            return self._visit_container(value)
        if kind is partial:
            return self._visit_partial(value)
        if (package, kind.__name__) == ("numpy", "ndarray"):
            _require(_is_numpy_value(value.dtype) and not value.dtype.hasobject)
            _require(value.flags.writeable)
            return partial(value.copy, "K")
        if package in _TOOLZ and kind.__name__ == "Compose":
            self.n_function_references += 1
            maker = self.maker_of((*reversed(value.funcs), value.first))
            return maker and partial(_composition, kind, maker)
        self._visit_shared(value, package)
        return None

    def _visit_shared(self, value: Any, package: str) -> None:
        kind: Any = type(value)
        if kind in _FIXED:
            self._share(gc.get_referents(value))
        elif kind in _METHODS:
            self._share([value.__self__])
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif kind is types.ModuleType:
            _require(sys.modules.get(value.__name__) is value)
            self._guards.append((sys.modules, value.__name__, value))
        elif isinstance(value, type):
            _require(bool(value.__flags__ & _IMMUTABLE_TYPE))
        elif isinstance(value, enum.Enum):
            _require(id(kind) in self._imported)
        elif kind is cupy_ufuncs.loaded_type():
            _require(cupy_ufuncs.is_named(value))
        elif package in _TOOLZ and kind.__name__ == "curry":
            self._share((value.func, value.args, *value.keywords.values()))
            self.n_function_references += 1
            self._guard(value.keywords)
            attributes = getattr(value, "__dict__", {})  # A curry fills some as it is called.
            self._guards.append((attributes, len(attributes)))
        elif (package, kind.__name__) != ("dask", "methodcaller"):  # Dask keeps one for each name.
            _require(package == "numpy" and _is_numpy_value(value))

    def _visit_container(self, value: Any) -> Maker | None:
        kind = type(value)
        makers = self._makers_of(value.items() if kind is dict else value)
        if makers is not None:
            return partial(_container, kind, makers)
        return None if kind is tuple else value.copy

    def _visit_partial(self, value: Any) -> Maker | None:
        """A call gets a copy of the keywords in any case."""
        _require(not vars(value))
        makers = self._makers_of((value.func, value.args, tuple(value.keywords.items())))
        if makers is None:
            self.n_function_references += 1
            self._guard(vars(value), value.keywords)
            return None
        function, arguments, items = makers
        return partial(_partial, function, arguments, lambda: dict(items()))

    def _visit_function(self, function: Any) -> None:
        if kinds.has_module_globals(function) and kinds.is_importable(function):
            return
        self.n_function_references += 1
        if id(function) in self._functions:
            return
        self._functions.add(id(function))
        writes = _writes_of_function(function.__code__)
        _require(not writes.outside and not kinds.has_module_globals(function))
        self.writes_attributes |= writes.attributes
        self._share(v for name, v in function.__globals__.items() if name not in _IMPLICIT_GLOBALS)
        self._share(gc.get_referents(*function.__closure__ or ()))
        self._share(function.__defaults__ or ())
        self._share((function.__kwdefaults__ or {}).values())
        self._share(v for name, v in vars(function).items() if name != "__annotations__")
        self._guard(vars(function))


def find_makers(constants: tuple[Any, ...], loader: Loader) -> dict[int, Maker] | None:
    """Returns what copies each constant that needs it, by index. None means that there is no way.

    It adds to the loader's guards. Code that assigns to attributes may be given another callable's.
    """
    walk = _Walk(loader)
    try:
        makers = {index: walk.maker_of(constant) for index, constant in enumerate(constants)}
    except _NotReusable:
        return None
    if walk.writes_attributes and walk.n_function_references > 1:
        return None
    return {index: maker for index, maker in makers.items() if maker is not None}
