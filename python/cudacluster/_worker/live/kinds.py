"""Sorts classes by how much Python can see of their objects."""

import sys
import types
from functools import lru_cache
from typing import Any

ATOMS = frozenset((int, float, bool, complex, types.NoneType, str, bytes))

# The native objects of these packages hold no memory but what Python can see.
KNOWN_PACKAGES = frozenset(sys.stdlib_module_names) - {"ctypes", "_ctypes", "mmap"} | {
    "numpy",
    "pandas",
}
# distributed's locks, queues and actors lead to a client and its loop, so only their own pickling
# methods may look into them.
PACKAGE_OF_HANDLES = "distributed"
_HEAP_TYPE, _IMMUTABLE_TYPE, _HAS_GC = 1 << 9, 1 << 8, 1 << 14


@lru_cache(1024)
def package_of(kind: Any) -> str:
    return str(kind.__module__).partition(".")[0]


def reports_references(kind: Any) -> bool:
    """Whether the class tells the garbage collector what its objects refer to."""
    return bool(kind.__flags__ & _HAS_GC)


@lru_cache(1024)
def is_opaque(kind: Any) -> bool:
    """Whether the class has a native base that may hold memory of which nothing tells."""
    if "ctypes" in (package_of(base).lstrip("_") for base in kind.__mro__):
        return True
    natives = (
        base
        for base in kind.__mro__
        if base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE | _HAS_GC) != _HEAP_TYPE | _HAS_GC
    )
    # An extension's class that names no module passes for a builtin, but is on the heap.
    return any(
        package_of(base) not in KNOWN_PACKAGES
        or (package_of(base) == "builtins" and base.__flags__ & _HEAP_TYPE)
        for base in natives
    )


def is_importable(function: Any) -> bool:
    """Whether the function is the one that its module has under its name."""
    found = sys.modules.get(function.__module__)
    for name in function.__qualname__.split("."):
        found = getattr(found, name, None)
    return getattr(found, "__func__", found) is function


def has_module_globals(function: Any) -> bool:
    """A function that was pickled by value has globals of its own."""
    module = sys.modules.get(function.__globals__.get("__name__"))
    return function.__globals__ is getattr(module, "__dict__", None)


def names_in(code: types.CodeType) -> set[str]:
    """The globals and attributes that the code names, or any function that it defines."""
    inner = (names_in(each) for each in code.co_consts if type(each) is types.CodeType)
    return set(code.co_names).union(*inner)
