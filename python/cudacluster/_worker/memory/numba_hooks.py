"""Puts Numba on the worker's pool, by a plugin for its external memory management."""

import ctypes
import os
import weakref
from types import ModuleType
from typing import Any

from cudacluster._worker.memory.native import allocator


def install(cuda: ModuleType) -> None:
    """Leaves Numba alone if the user has chosen a plugin, or Numba's simulator."""
    own_manager: Any = getattr(cuda.cudadrv.driver, "NumbaCUDAMemoryManager", None)
    if own_manager is None or os.environ.get("NUMBA_CUDA_MEMORY_MANAGER", "default") != "default":
        return

    class WorkerMemoryManager(own_manager):  # type: ignore[misc]
        def memalloc(self, size: int) -> Any:
            """Numba names no stream, and its users may drop an array that any is working on."""
            if int(self.context.device.id) != 0:
                return super().memalloc(size)
            loan = allocator().borrow(int(size), None)
            pointer = ctypes.c_void_p(loan.address)
            return cuda.MemoryPointer(weakref.proxy(self.context), pointer, size, owner=loan)

    cuda.set_memory_manager(WorkerMemoryManager)
