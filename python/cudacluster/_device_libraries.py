"""Puts CuPy and PyTorch on the stream of the thread's tasks, and CuPy on the worker's pool.

Neither is imported here. One that a task imports itself is bound for the next.
"""

import sys
import threading
from typing import Any

from cudacluster._running_call import current


class _Stream:
    def __init__(self, address: int) -> None:
        self.address = address

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


class _Bound(threading.local):
    cupy: Any = None  # each is the library's object for the stream
    torch: Any = None


_bound = _Bound()


def _allocate(size: int) -> Any:
    """The worker orders its memory on the task's stream, so any other keeps CuPy's own pool."""
    cuda = sys.modules["cupy"].cuda
    call = current.call
    if size == 0 or call is None or cuda.get_current_stream().ptr != call.native.stream:
        return sys.modules["cupy"].get_default_memory_pool().malloc(size)
    frame = call.borrow(-(-size // 512) * 512)
    return cuda.MemoryPointer(cuda.UnownedMemory(frame.address, frame.size, frame.owner, 0), 0)


def _bind_cupy(cuda: Any, stream: int) -> None:
    has_protocol = hasattr(cuda.Stream, "from_external")
    _bound.cupy = (
        cuda.Stream.from_external(_Stream(stream)) if has_protocol else cuda.ExternalStream(stream)
    )
    cuda.Device().synchronize()
    _bound.cupy.use()
    cuda.set_allocator(_allocate)


def _bind_torch(cuda: Any, stream: int) -> None:
    _bound.torch = cuda.ExternalStream(stream)
    cuda.synchronize()
    cuda.set_stream(_bound.torch)


def bind(stream: int) -> None:
    """What a library has enqueued elsewhere before is waited for."""
    if _bound.cupy is None and hasattr(sys.modules.get("cupy"), "get_default_memory_pool"):
        _bind_cupy(sys.modules["cupy"].cuda, stream)
    if _bound.torch is None:
        cuda = getattr(sys.modules.get("torch"), "cuda", None)
        if hasattr(cuda, "ExternalStream") and cuda is not None and cuda.is_initialized():
            _bind_torch(cuda, stream)
