"""Sets each GPU library up as it is imported, and prepares CuPy and PyTorch for a task.

They work on CUDA's default stream, as under Dask-CUDA, so their work is in order with that of Numba,
cuDF and every other library. None is imported here.
"""

import os
import sys
import warnings
from collections.abc import Callable
from functools import partial, wraps
from types import ModuleType
from typing import Any

from cudacluster._worker import captures, imports
from cudacluster._worker.memory import (
    cupy_hooks,
    numba_hooks,
    outside,
    purging,
    rmm_hooks,
    torch_hooks,
)
from cudacluster._worker.memory.native import allocator

# A task needs prepare() only if one of these returns True, or a stream whose `ptr` is not zero.
stream_checks: list[Callable[[], Any]] = []


def _watch_captures(kind: Any, begin_name: str, end_name: str) -> None:
    captures.watch(kind, begin_name, end_name)
    end = getattr(kind, end_name)

    @wraps(end)
    def end_capture(*args: Any, **kwargs: Any) -> Any:
        cupy_hooks.spare_plans()
        return end(*args, **kwargs)

    setattr(kind, end_name, end_capture)


def _set_up_cupy(cupy: ModuleType) -> None:
    stream_checks.append(cupy.cuda.get_current_stream)
    for kind in cupy.cuda.Stream.__mro__:  # ExternalStream inherits the methods from the same base.
        if "begin_capture" in vars(kind):
            _watch_captures(kind, "begin_capture", "end_capture")
    cupy_hooks.install(cupy)


def _set_up_torch(torch: ModuleType) -> None:
    stream_checks.append(torch.cuda.is_initialized)
    _watch_captures(torch.cuda.CUDAGraph, "capture_begin", "capture_end")
    torch_hooks.install(torch)


_SET_UPS: dict[str, Callable[[ModuleType], None]] = {
    "cupy": _set_up_cupy,
    "torch": _set_up_torch,
    "numba.cuda": numba_hooks.install,
    "rmm": rmm_hooks.install,
    "cudf": cupy_hooks.take_back_from_rmm,
    "cuml": cupy_hooks.take_back_from_rmm,
    "jax": outside.count_jax,
}


def _set_up(name: str, module: ModuleType) -> None:
    """A release whose hooks have changed must still be importable."""
    try:
        _SET_UPS[name](module)
    except Exception as error:  # noqa: BLE001
        warnings.warn(f"{name} may allocate outside the worker's pool: {error!r}", stacklevel=1)


def _prefer_nccl_of_wheel() -> None:
    """PyTorch would be bound to the system's NCCL, which may be too old, if that came first."""
    for folder in sys.path:
        if os.path.exists(path := os.path.join(folder, "nvidia/nccl/lib/libnccl.so.2")):
            os.environ.setdefault("CUDACLUSTER_NCCL_LIBRARY", path)


def start() -> None:
    """Starts the allocator of a CUDA worker."""
    _prefer_nccl_of_wheel()
    allocator().start(purging.purge)
    for name in _SET_UPS:
        imports.after_import(name, partial(_set_up, name))


def _reset_stream_of_torch(cuda: Any) -> None:
    """The public ways to read or set the stream take several microseconds."""
    read_stream = getattr(sys.modules.get("torch._C"), "_cuda_getCurrentRawStream", None)
    if read_stream is None or read_stream(0) != 0:
        cuda.set_stream(cuda.default_stream(0))


def prepare() -> None:
    """Resets the current streams. The worker resets the device."""
    cupy = sys.modules.get("cupy")
    is_ready = hasattr(cupy, "get_default_memory_pool")
    if is_ready and cupy is not None and cupy.cuda.get_current_stream().ptr != 0:
        with cupy.cuda.Stream.null:
            pass  # Leaving the block selects CuPy's default stream, which may be per-thread.
    cuda = getattr(sys.modules.get("torch"), "cuda", None)
    if hasattr(cuda, "set_stream") and cuda is not None and cuda.is_initialized():
        _reset_stream_of_torch(cuda)
