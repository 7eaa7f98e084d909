"""What the tasks of test_allocator.py use. They run on the fake CUDA driver."""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_ulonglong, c_void_p
from functools import cache

from cudacluster._worker.memory.native import allocator


@cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


def copy(target, source, size):
    assert driver().cuMemcpyAsync(c_void_p(target), c_void_p(source), c_size_t(size), None) == 0
    assert driver().cuStreamSynchronize(None) == 0


def new_stream():
    stream = c_void_p()
    assert driver().cuStreamCreate(byref(stream), 1) == 0
    return stream.value


def on_another_thread(function, *args):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


class Buffer:
    """Device memory of a library that the package does not know. Its first byte is `mark`."""

    def __init__(self, size, mark):
        self.loan = allocator().borrow(size, 0)
        data = (self.loan.address, False)
        self.__cuda_array_interface__ = {"data": data, "shape": (size,), "typestr": "|u1"}
        source = ctypes.c_ubyte(mark)
        copy(self.loan.address, ctypes.addressof(source), 1)


def mark_of(buffer):
    mark = ctypes.c_ubyte()
    copy(ctypes.addressof(mark), buffer.__cuda_array_interface__["data"][0], 1)
    return mark.value


class Columns:
    def __init__(self, name, frames):
        self.name, self.frames = name, frames

    @classmethod
    def make(cls, mark, size):
        return cls(f"table {mark}", [Buffer(size, mark), memoryview(b"host"), Buffer(7, mark + 1)])

    def describe(self):
        first, on_host, last = self.frames
        return type(self).__name__, self.name, mark_of(first), on_host.tobytes(), mark_of(last)

    def __reduce__(self):
        raise AssertionError("it went through the host")


class WithMethods(Columns):
    def device_serialize(self):
        return {"name": self.name}, self.frames

    @classmethod
    def device_deserialize(cls, header, frames):
        return cls(header["name"], frames)


class Registered(Columns):
    pass


def register_with_dask():
    from distributed.protocol.cuda import cuda_deserialize, cuda_serialize

    cuda_serialize.register(Registered, lambda value: ({"name": value.name}, value.frames))
    cuda_deserialize.register(Registered, lambda header, frames: Registered(header["name"], frames))


class _PoolId(ctypes.Structure):
    _fields_ = (("first", c_ulonglong), ("second", c_ulonglong))


class Torch:
    """Calls the hooks as PyTorch does, for one pool of graphs."""

    def __init__(self):
        def bind(name, result, *arguments):
            return ctypes.CFUNCTYPE(result, *arguments)(allocator().torch_hooks()[name])

        self.pool = _PoolId(0, 1)
        self.allocate = bind("allocate", c_void_p, c_size_t, c_int, c_void_p)
        self.free = bind("free", None, c_void_p, c_size_t, c_int, c_void_p)
        self.record_stream = bind("record_stream", None, c_void_p, c_void_p)
        self.begin_pool = bind("begin_pool", None, c_int, _PoolId, c_void_p)
        self.end_pool = bind("end_pool", None, c_int, _PoolId)
        self.release_pool = bind("release_pool", None, c_int, _PoolId)

    def use_briefly(self, size, stream):
        address = self.allocate(size, 0, stream)
        self.free(address, size, 0, stream)
        return address

    def capture(self, stream, work):
        allocator().begin_capture()
        self.begin_pool(0, self.pool, None)
        assert driver().cuStreamBeginCapture_v2(c_void_p(stream), 0) == 0
        result = work()
        assert driver().cuStreamEndCapture(c_void_p(stream), byref(c_void_p())) == 0
        self.end_pool(0, self.pool)
        allocator().end_capture()
        return result
