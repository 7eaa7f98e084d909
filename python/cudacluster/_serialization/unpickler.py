"""An unpickler that several threads can use while the modules that it names are being imported.

Python locks a submodule before it waits for that one's package, which deadlocks if the package imports
the submodule on another thread. It also hands out a finished submodule of a half-imported package. So
packages are imported here from the top down, and by one thread at a time.
"""

import importlib
import os
import pickle
import sys
import threading
from itertools import accumulate
from types import ModuleType
from typing import Any

import cloudpickle

# A thread waits this many seconds for another's import, which may itself wait for this thread.
_PATIENCE = 60

_importing = threading.RLock()
_complete: set[str] = set()  # These modules have been imported, and so have their packages.


def _forget_lock_in_child() -> None:
    global _importing
    _importing = threading.RLock()


os.register_at_fork(after_in_child=_forget_lock_in_child)


def _is_being_imported(name: str) -> bool:
    spec = getattr(sys.modules.get(name), "__spec__", None)
    return getattr(spec, "_initializing", False) is True


def _import(name: str) -> None:
    names = list(accumulate(name.split("."), lambda package, part: f"{package}.{part}"))
    if name not in sys.modules or any(map(_is_being_imported, names)):
        has_lock = _importing.acquire(timeout=_PATIENCE)
        try:
            for each in names:
                if each in sys.modules or name not in sys.modules:
                    importlib.import_module(each)
        finally:
            if has_lock:
                _importing.release()
    if not any(map(_is_being_imported, names)):  # This very thread may be importing one.
        _complete.add(name)


def _module(name: str) -> ModuleType:
    if name not in _complete:
        _import(name)
    return sys.modules.get(name) or importlib.import_module(name)


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module not in _complete:
            _import(module)
        found = super().find_class(module, name)
        return _module if found is cloudpickle.cloudpickle.subimport else found
