"""Puts CuPy on the worker's pool, and empties its caches of cuFFT plans when memory runs out."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

from cudacluster._worker.memory import outside, purging
from cudacluster._worker.memory.native import allocator

_plan_caches: dict[int, Any] = {}
_spared: set[tuple[int, Any]] = set()  # It has the id of a plan's cache, and the plan's key.


@cache
def _pool_allocator() -> Callable[[int], Any]:
    cupy = sys.modules["cupy"]
    cuda = cupy.cuda
    return allocator().make_cupy_allocator(
        cuda.get_current_stream,
        cuda.get_device_id,
        cuda.UnownedMemory,
        cuda.MemoryPointer,
        cupy.get_default_memory_pool().malloc,
    )


def spare_plans() -> None:
    """Keeps this thread's plans from being dropped. The graph that it has captured may use them."""
    if (module := sys.modules.get("cupy.fft._cache")) is not None:
        plans = module.get_plan_cache()
        _spared.update((id(plans), key) for key, _ in list(plans))


def cached_plans() -> list[Any]:
    """Returns this thread's plans, whose memory stays valid for as long as the list lives."""
    module = sys.modules.get("cupy.fft._cache")
    return [] if module is None else [node.plan for _, node in module.get_plan_cache()]


def _drop_plans(may_search: bool) -> None:
    """Each thread has a cache, and CuPy shows only the caller's. A plan in use has other owners."""
    kind = getattr(sys.modules.get("cupy.fft._cache"), "PlanCache", None)
    if may_search and kind is not None:
        _plan_caches.update((id(each), each) for each in allocator().find_instances(kind))
    for plans in tuple(_plan_caches.values()):
        # Destroying a plan lets the GIL go, so the list keeps them until the cache is whole again.
        for key, node in list(plans):
            if node.gpus is None and (id(plans), key) not in _spared:
                with suppress(KeyError):  # The cache's own thread may have dropped it.
                    del plans[key]


def _purge(may_search: bool) -> None:
    """While CuPy is on the worker's pool, the free blocks of its own pool belong to graphs."""
    _drop_plans(may_search)
    cupy = sys.modules["cupy"]
    own_pool = cupy.get_default_memory_pool()
    if cupy.cuda.get_allocator() == own_pool.malloc:
        own_pool.free_all_blocks()


def install(cupy: ModuleType) -> None:
    cupy.cuda.set_allocator(_pool_allocator())
    purging.purgers.append(_purge)
    outside.count(cupy.get_default_memory_pool().total_bytes)


def is_in_use() -> bool:
    return sys.modules["cupy"].cuda.get_allocator() is _pool_allocator()


def take_back_from_rmm(importer: ModuleType) -> None:
    """RAPIDS sets RMM as CuPy's allocator. That leads to the worker's pool too, but is slower."""
    of_rmm = getattr(sys.modules.get("rmm.allocators.cupy"), "rmm_cupy_allocator", None)
    cupy = sys.modules.get("cupy")
    if cupy is not None and cupy.cuda.get_allocator() is of_rmm:
        cupy.cuda.set_allocator(_pool_allocator())
