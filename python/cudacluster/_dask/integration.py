"""Makes a client Dask's default scheduler, and implements its `compute` and `persist`.

Dask is optional, so each function here looks for it only when it is called.
"""

import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

_OLDEST_VERSION = (2025, 2)

_settings: list[Any] = []  # This holds the `dask.config.set` that is in force, if there is one.


def preset_address() -> str | None:
    """The one that a `distributed.Client` without an address would take."""
    config = sys.modules.get("dask.config")
    address: str | None = config.get("scheduler-address", None) if config is not None else None
    return address or os.environ.get("DASK_SCHEDULER_ADDRESS") or None


def set_scheduler(get: Callable[..., Any] | None) -> None:
    """Makes `get` Dask's default scheduler, or with None restores the earlier one.

    It also selects the shuffle by tasks, since the others need `distributed` or a shared disk.
    """
    if importlib.util.find_spec("dask") is None:
        return
    config = importlib.import_module("dask.config")
    if _settings:
        _settings.pop().__exit__(None, None, None)
    if get is not None:
        _settings.append(config.set({"scheduler": get, "dataframe.shuffle.method": "tasks"}))


def set_defaults(config: Any, get: Callable[..., Any]) -> None:
    """Does the same through the defaults of `dask.config`, which the user's settings override."""
    config.update_defaults({"scheduler": get, "dataframe": {"shuffle": {"method": "tasks"}}})


def check_version() -> None:
    """Refuses a Dask that is too old. pip does so only for those who ask for the `dask` extra."""
    version = importlib.import_module("dask").__version__
    if (1,) < tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        raise ImportError(f"cudacluster needs Dask {oldest} or later, and this is {version}")


def is_persist(caller: FrameType) -> bool:
    """Whether the caller is `dask.persist`, which must be given futures.

    The Dask of 2025 asks only `distributed` for futures, and would fetch all of the results.
    """
    return caller.f_code is sys.modules["dask.base"].persist.__code__


def evaluate(verb: str, collections: Any, optimize: bool, get: Callable[[Any, Any], Any]) -> Any:
    """Calls `dask.compute` or `dask.persist` on a collection or several, with scheduler `get`."""
    is_many = isinstance(collections, list | tuple | set)
    results = getattr(importlib.import_module("dask"), verb)(
        *(collections if is_many else [collections]), scheduler=get, optimize_graph=optimize
    )
    return list(results) if is_many else results[0]
