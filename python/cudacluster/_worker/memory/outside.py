"""Counts the GPU memory of allocators that have no hook, so that objects make room for it."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import ModuleType

from cudacluster._worker.memory.native import allocator

_INTERVAL = 0.1

_gauges: list[Callable[[], int]] = []
_lock = threading.Lock()


def _watch() -> None:
    readings: dict[Callable[[], int], int] = {}
    while True:
        time.sleep(_INTERVAL)
        for gauge in tuple(_gauges):
            with suppress(Exception):  # A library that cannot answer keeps its last reading.
                readings[gauge] = int(gauge())
        allocator().set_outside(sum(readings.values()))


def count(gauge: Callable[[], int]) -> None:
    """From now on, a thread calls `gauge` for the bytes that a library holds on the worker's GPU."""
    with _lock:
        _gauges.append(gauge)
        if len(_gauges) == 1:
            threading.Thread(target=_watch, name="cc-outside-memory", daemon=True).start()


def _held_by_jax() -> int:
    """Asking JAX for its devices would start it, so that waits until a task has."""
    if not sys.modules["jax._src.xla_bridge"].backends_are_initialized():
        return 0
    for device in sys.modules["jax"].local_devices():
        if device.platform == "gpu" and device.local_hardware_id == 0:
            statistics = device.memory_stats() or {}
            return int(statistics.get("pool_bytes") or statistics.get("bytes_in_use", 0))
    return 0


def count_jax(jax: ModuleType) -> None:
    """By default JAX would take three quarters of the GPU as it starts."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    count(_held_by_jax)
