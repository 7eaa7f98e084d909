"""Finding a scheduler, and connecting to it."""

import os
import sys
from ctypes import byref, c_void_p
from typing import Any

from cudacluster import _options
from cudacluster._connection import Connection
from cudacluster._native import check, library
from cudacluster._timing import interruptibly


def preset_address() -> str | None:
    """The one that a `distributed.Client` without an address would take."""
    config = sys.modules.get("dask.config")
    address: str | None = config.get("scheduler-address", None) if config is not None else None
    return address or os.environ.get("DASK_SCHEDULER_ADDRESS") or None


def connect(address: str | None, options: dict[str, Any]) -> Connection:
    def work() -> int:
        handle = c_void_p()
        with _options.configured(options) as config:
            check(library().cc_connect(address and address.encode(), config, byref(handle)))
        assert handle.value is not None
        return handle.value

    return Connection(interruptibly(work, discard=library().cc_disconnect))
