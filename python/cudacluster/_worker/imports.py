"""Sets a library up when a task first imports it, so that a worker starts without it."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Loader:
    def __init__(self, loader: Any, set_up: Callable[[ModuleType], None]) -> None:
        self._loader = loader
        self._set_up = set_up

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        """Tools that find a package's files go by the type of its loader, so it gets its own."""
        assert module.__spec__ is not None
        module.__spec__.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._set_up(module)


class _Finder:
    def __init__(self, name: str, set_up: Callable[[ModuleType], None]) -> None:
        self._name: str | None = name
        self._set_up = set_up
        self._module: ModuleType | None = None

    def _set_up_once(self, module: ModuleType) -> None:
        """An importer that patches a module, as that of RAPIDS does, loads it through us again."""
        if module is not self._module:
            self._module = module
            self._set_up(module)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if name != self._name:
            return None
        self._name = None  # The search below comes here again. The module's lock is held.
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._name = name
        if spec is not None:
            spec.loader = _Loader(spec.loader, self._set_up_once)  # type: ignore[assignment]
        return spec


def after_import(name: str, set_up: Callable[[ModuleType], None]) -> None:
    """Calls `set_up` with the module once that has been imported, which may be now."""
    if name in sys.modules:
        set_up(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, set_up))
