"""Pickles CuPy's own ufuncs by their names, as NumPy's are.

CuPy pickles a ufunc by value. The copy has to find its kernels anew, and a worker could not tell
which function it is.
"""

import importlib
import sys
from typing import Any


def loaded_type() -> type | None:
    kind: type | None = getattr(sys.modules.get("cupy"), "__dict__", {}).get("ufunc")
    return kind


def name_of(ufunc: Any) -> str:
    """Returns the name that a ufunc has in CuPy's namespace, if it is one of those there."""
    return str(ufunc.__name__).removeprefix("cupy_")


def _load(name: str) -> Any:
    return getattr(importlib.import_module("cupy"), name)


def is_named(ufunc: Any) -> bool:
    return vars(sys.modules["cupy"]).get(name_of(ufunc)) is ufunc


def reduce(ufunc: Any) -> Any:
    return (_load, (name_of(ufunc),)) if is_named(ufunc) else ufunc.__reduce__()
