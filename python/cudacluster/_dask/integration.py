"""Makes a client Dask's default scheduler, and reads Dask's settings.

Dask is optional, so each function here looks for it only when it is called.
"""

import importlib
import logging
import os
import re
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from types import FrameType
from typing import Any

from cudacluster._client.defaults import default_client
from cudacluster._client.owner import Owner
from cudacluster._dask.exchange import patches
from cudacluster._worker import imports

_OLDEST_VERSION = (2025, 2)
_BY_TASKS = {"dataframe.shuffle.method": "tasks", "array.rechunk.method": "tasks"}
_MODULES_THAT_CHOOSE_LOCKS = ("dask.utils", "xarray.backends.locks")

_lock = threading.RLock()
_holders: set[int] = set()
_settings: list[Any] = []  # This holds the `dask.config.set` that is in force, if there is one.


def preset_address() -> str | None:
    """The one that a `distributed.Client` without an address would take."""
    config = sys.modules.get("dask.config")
    address: str | None = config.get("scheduler-address", None) if config is not None else None
    address = address or os.environ.get("DASK_SCHEDULER_ADDRESS") or None
    if address is not None:  # Programs look for this line in the log of `distributed`'s client.
        logger = logging.getLogger("distributed.client")
        logger.info("Config value `scheduler-address` found: %s", address)
    return address


def direct_to_workers(given: bool | None) -> bool | None:
    config = sys.modules.get("dask.config")
    if given is not None or config is None:
        return given
    return config.get("distributed.client.direct-to-workers", None)  # type: ignore[no-any-return]


class _DefaultClient:
    """Dask takes this for a client by its class's name, and so follows `with` blocks and threads."""

    @property
    def asynchronous(self) -> Any:
        """Dask refuses an asynchronous client unless it has a fallback. Ours can block its loop."""
        client = default_client()
        has_fallback = sys.modules["dask.config"].get("admin.async-client-fallback", None)
        return client.asynchronous and (bool(has_fallback) or not isinstance(client, Owner))

    @property
    def get(self) -> Any:
        """The client's own `get`, or a partial of it where that must block or stay unknown.

        Dask and xarray keep their thread locks if they do not know the client. It does locked
        writes itself, and a lock of `distributed` would start the gateway.
        """
        client = default_client()
        get = client.get
        if isinstance(client, Owner) and (client.asynchronous or _chooses_lock(sys._getframe(1))):
            return partial(get, asynchronous=False)
        return get


def _chooses_lock(caller: FrameType) -> bool:
    """Whether `dask.base.get_scheduler` has been called in order to choose a kind of lock."""
    while caller.f_globals.get("__name__") == "dask.base" and caller.f_back is not None:
        caller = caller.f_back
    return caller.f_globals.get("__name__") in _MODULES_THAT_CHOOSE_LOCKS


def hold_scheduler(holder: object) -> None:
    """Makes the default client Dask's scheduler, until the last holder has released it.

    It also has Dask shuffle and rechunk by tasks, which is what the cluster runs in any case.
    Importing Dask takes longer than a cluster's start, so this waits until the program does that.
    """
    with _lock:
        _holders.add(id(holder))
    if "dask" not in sys.modules:
        _configure_on_import()
    if sys.modules.get("dask") is not None:  # Another thread may just have begun the import.
        _configure(importlib.import_module("dask.config"))


@cache
def _configure_on_import() -> None:
    imports.after_import("dask.config", _configure)


def _configure(config: Any) -> None:
    with _lock:
        if _holders:
            patches.install()
            _restore()
            _settings.append(config.set({"scheduler": _DefaultClient(), **_BY_TASKS}))


def release_scheduler(holder: object) -> None:
    with _lock:
        _holders.discard(id(holder))
        if not _holders:
            _restore()


def _restore() -> None:
    if _settings:
        _settings.pop().__exit__(None, None, None)


def set_defaults(config: Any, get: Callable[..., Any]) -> None:
    """Does the same through the defaults of `dask.config`, which the user's settings override."""
    chosen: dict[str, Any] = {}
    config.set({"scheduler": get, **_BY_TASKS}, config=chosen)
    config.update_defaults(chosen)
    patches.install()


def check_version() -> None:
    """Refuses a Dask that is too old. pip does so only for those who ask for the `dask` extra."""
    version = importlib.import_module("dask").__version__
    if (1,) < tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_VERSION:
        oldest = ".".join(map(str, _OLDEST_VERSION))
        raise ImportError(f"cudacluster needs Dask {oldest} or later, and this is {version}")


def check_keys(keys: Any) -> None:
    """Raises TypeError unless the keys, in nested lists, are of the kinds that Dask allows."""
    core = importlib.import_module("dask.core")
    for key in core.flatten([keys]):
        core.validate_key(key)


def is_persist(caller: FrameType) -> bool:
    """Whether the caller is `dask.persist`, which must be given futures.

    The Dask of 2025 asks only `distributed` for futures, and would fetch all of the results.
    """
    return caller.f_code is sys.modules["dask.base"].persist.__code__
