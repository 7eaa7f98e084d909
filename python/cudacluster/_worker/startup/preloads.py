"""Loads the Python modules and scripts that `preload` names."""

import importlib
import runpy
from types import SimpleNamespace
from typing import Any

# These modules have a function that wants distributed's Worker. They are here by name.
with_dask_hooks: dict[str, Any] = {}


def load(name: str) -> None:
    is_script = name.endswith(".py")
    module = SimpleNamespace(**runpy.run_path(name)) if is_script else importlib.import_module(name)
    if hasattr(module, "dask_setup") or hasattr(module, "dask_teardown"):
        with_dask_hooks[name] = module
