"""As much of CuPy as the package uses for a flat array of bytes, over the worker's pool."""

import sys
from types import SimpleNamespace

import numpy as np

from cudacluster._worker.memory.native import allocator
from cudacluster._worker.running_call import current


class UnownedMemory:
    def __init__(self, ptr, size, owner, device_id):
        self.ptr, self.size, self.owner = ptr, size, owner


def MemoryPointer(memory, offset):
    return SimpleNamespace(ptr=memory.ptr + offset, mem=memory)


class ndarray:
    __module__ = "cupy"
    dtype, strides = np.dtype("u1"), (1,)
    flags = SimpleNamespace(c_contiguous=True)
    device = SimpleNamespace(id=0)

    def __init__(self, shape, dtype, pointer, order="C", base=None):
        self.shape, self.data, self.base = shape, pointer, base
        self.size = self.nbytes = shape[0]

    def view(self):
        return ndarray(self.shape, self.dtype, self.data, base=self.base or self)

    def get(self, order="C"):
        array = np.empty(self.shape, self.dtype)
        current.call.copy(array.ctypes.data, self.data.ptr, self.size)
        current.call.synchronize()
        return array


def empty(shape, dtype):
    loan = allocator().borrow(shape[0], 0)
    return ndarray(shape, dtype, MemoryPointer(UnownedMemory(loan.address, shape[0], loan, 0), 0))


def asarray(array):
    made = empty(array.shape, array.dtype)
    current.call.copy(made.data.ptr, array.ctypes.data, array.nbytes)
    current.call.synchronize()
    return made


cuda = SimpleNamespace(
    UnownedMemory=UnownedMemory,
    MemoryPointer=MemoryPointer,
    Device=lambda: ndarray.device,
    get_current_stream=lambda: SimpleNamespace(ptr=0),
)
sys.modules["cupy"] = sys.modules[__name__]
