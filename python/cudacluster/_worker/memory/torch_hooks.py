"""Puts PyTorch on the worker's pool, as a pluggable allocator.

With such an allocator, PyTorch raises an error where it would ask its own for statistics. There is no
hook for those, so the functions that ask are replaced.
"""

import os
import warnings
from types import ModuleType
from typing import Any

from cudacluster._worker.memory import outside, purging
from cudacluster._worker.memory.native import allocator

# Whoever tunes PyTorch's own allocator keeps it.
_OWN_SETTINGS = ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF")

_SIZES = ("allocated_bytes", "reserved_bytes", "active_bytes", "requested_bytes")
_UNCOUNTED = ("allocation", "segment", "active", "inactive_split", "inactive_split_bytes")
_EVENTS = ("alloc_retries", "ooms", "sync_all_streams", "device_alloc", "device_free")

is_plugged_in = False


def _statistic(current: int = 0, peak: int = 0) -> dict[str, int]:
    return {"current": current, "peak": peak, "allocated": 0, "freed": 0}


def _by_pool(current: int = 0, peak: int = 0) -> dict[str, dict[str, int]]:
    whole = _statistic(current, peak)
    return {"all": whole, "large_pool": dict(whole), "small_pool": _statistic()}


def _memory_statistics(gpu: int) -> dict[str, Any]:
    usage = allocator().torch_usage(False) if gpu == 0 else (0, 0)
    return {
        **{name: _by_pool(*usage) for name in _SIZES},
        **{name: _by_pool() for name in _UNCOUNTED},
        **{f"num_{name}": 0 for name in _EVENTS},
        "oversize_allocations": _statistic(),
        "oversize_segments": _statistic(),
        "max_split_size": -1,
    }


def _reset_peak(gpu: int) -> None:
    allocator().torch_usage(gpu == 0)


def _replace_statistics(torch: ModuleType) -> None:
    replacements = {
        "_cuda_memoryStats": _memory_statistics,
        "_cuda_resetPeakMemoryStats": _reset_peak,
        "_cuda_resetAccumulatedMemoryStats": lambda gpu: None,
        "_accelerator_getDeviceStats": _memory_statistics,
        "_accelerator_resetPeakStats": _reset_peak,
        "_accelerator_resetAccumulatedStats": lambda gpu: None,
    }
    for name, function in replacements.items():
        setattr(torch._C, name, function)


def _decline_benchmark(is_wanted: bool) -> None:
    """cuDNN's search asks the allocator for its largest free block, which fails every convolution."""
    if is_wanted:
        warnings.warn(
            "torch.backends.cudnn.benchmark stays off, since PyTorch allocates from the worker's "
            "pool. Start the workers with PYTORCH_CUDA_ALLOC_CONF=backend:native to have it",
            stacklevel=3,
        )


def _plug_in(torch: ModuleType) -> None:
    global is_plugged_in
    hooks = allocator().torch_hooks()
    plugged = torch._C._cuda_customAllocator(hooks["allocate"], hooks["free"])
    plugged.set_record_stream_fn(hooks["record_stream"])
    plugged.set_reset_fn(hooks["empty_cache"])
    plugged.set_begin_allocate_to_pool(hooks["begin_pool"])
    plugged.set_end_allocate_to_pool_fn(hooks["end_pool"])
    plugged.set_release_pool(hooks["release_pool"])
    torch._C._cuda_changeCurrentAllocator(plugged)
    is_plugged_in = True


def install(torch: ModuleType) -> None:
    if not hasattr(torch._C, "_cuda_customAllocator"):  # This build has no CUDA.
        return
    if torch.cuda.is_initialized() or any(name in os.environ for name in _OWN_SETTINGS):
        outside.count(lambda: torch.cuda.memory_reserved(0))
        purging.purgers.append(lambda may_search: torch.cuda.empty_cache())
        return
    _plug_in(torch)
    _replace_statistics(torch)
    torch._C._set_cudnn_benchmark = _decline_benchmark
    vars(type(torch.backends.cudnn))["benchmark"].setter = _decline_benchmark
