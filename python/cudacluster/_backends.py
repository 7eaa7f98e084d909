"""Makes our addresses, clients and futures known to `distributed`, when that is imported."""

import importlib
from contextlib import suppress
from types import ModuleType

from cudacluster._worker import imports


def _register(distributed: ModuleType) -> None:
    with suppress(ImportError):  # A version that is far from ours must still be importable.
        importlib.import_module("cudacluster.gateway.comm")
        importlib.import_module("cudacluster.gateway.versions").check()
        importlib.import_module("cudacluster.gateway.bridge.apparent_types").install()


def register_with_distributed() -> None:
    """Does so once `distributed` has been imported, and does not import it."""
    imports.after_import("distributed", _register)
