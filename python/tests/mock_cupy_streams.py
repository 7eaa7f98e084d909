"""Adds streams, an allocator and a kernel to mock_cupy, for the tasks of test_replay.py."""

import threading
from ctypes import c_size_t, c_void_p
from types import SimpleNamespace

import mock_cupy as cupy
import support
from allocator_tasks import driver
from cudacluster._worker.memory import cupy_hooks


class Stream:
    def __init__(self, ptr):
        self.ptr = ptr

    @classmethod
    def from_external(cls, source):
        return cls(source.__cuda_stream__()[1])

    def __enter__(self):
        self.outer, current.stream = current.stream, self

    def __exit__(self, *exception):
        current.stream = self.outer

    def synchronize(self):
        if error := driver().cuStreamSynchronize(c_void_p(self.ptr)):
            raise RuntimeError(f"CUDA's error {error}")


class Current(threading.local):
    stream = Stream(0)


def refuse(size):
    raise AssertionError("CuPy's own pool was used")


def empty(shape, dtype="u1", order="C"):
    return cupy.ndarray(shape, dtype, allocators[-1](shape[0]))


def rotate(array, shift):
    """Enqueues what numpy.roll(array, -shift) does, and counts its calls."""
    support.kept.setdefault("calls", []).append(shift)
    result, rest = empty(array.shape), array.size - shift
    for target, source, size in (0, shift, rest), (rest, 0, shift):
        pointers = c_void_p(result.data.ptr + target), c_void_p(array.data.ptr + source)
        assert driver().cuMemcpyAsync(*pointers, c_size_t(size), c_void_p(current.stream.ptr)) == 0
    return result


current, allocators = Current(), []
cupy.empty = empty
cupy.get_default_memory_pool = lambda: SimpleNamespace(malloc=refuse, total_bytes=int)
vars(cupy.cuda).update(
    Stream=Stream,
    get_current_stream=lambda: current.stream,
    get_device_id=int,
    get_allocator=lambda: allocators[-1],
    set_allocator=allocators.append,
)
cupy_hooks.install(cupy)
