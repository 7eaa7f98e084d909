"""Loads the extension modules, which are built from python/extension and lie beside the library."""

import importlib.util
import os
from functools import cache
from typing import Any

from cudacluster._binding import capi


@cache
def load(name: str) -> Any:
    """The name is "client" or "worker"."""
    capi.library()
    path = os.path.join(capi.prefix(), "lib", f"cudacluster_{name}.abi3.so")
    if not os.path.exists(path):
        raise ImportError(f"{path} is missing: that build was made without Python's headers")
    spec = importlib.util.spec_from_file_location(f"cudacluster_{name}", path)
    assert spec is not None
    return importlib.util.module_from_spec(spec)
