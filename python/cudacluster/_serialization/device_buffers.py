"""Converts Numba's arrays, RMM's buffers and any other contiguous device memory to and from bytes.

All are seen through the CUDA array interface. A library is imported only for a value of its own.
"""

import importlib
import importlib.util
import math
import sys
from typing import Any

# These are the names of the libraries in a layout. The last stands for bytes of no library.
NUMBA, RMM, BARE = LIBRARIES = "numba", "rmm", "cuda.bytes"


class DeviceBytes:
    """Contiguous memory of a GPU, which `owner` keeps alive."""

    __slots__ = ("address", "nbytes", "owner", "stream")

    def __init__(self, address: int, size: int, owner: Any, stream: int | None = None) -> None:
        self.address, self.nbytes, self.owner, self.stream = address, size, owner, stream

    def __len__(self) -> int:
        return self.nbytes

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return {
            "version": 3,
            "data": (self.address, False),
            "shape": (self.nbytes,),
            "strides": None,
            "typestr": "|u1",
            "stream": self.stream,
        }

    def to_host(self) -> memoryview:
        library = library_of(type(self.owner))
        if library == NUMBA or (library != RMM and _copier() == "numba"):
            return memoryview(_numba().as_cuda_array(self).copy_to_host())
        if library == RMM:
            return memoryview(self.owner.copy_to_host())
        return memoryview(importlib.import_module("cupy").asarray(self).get())


def _numba() -> Any:
    return importlib.import_module("numba.cuda")


def _copier() -> str:
    """Chooses the library that copies bare bytes. RAPIDS brings both."""
    return "cupy" if "cupy" in sys.modules or importlib.util.find_spec("cupy") else "numba"


def library_of(kind: type) -> str | None:
    """The subclasses of these types are more than their bytes."""
    if kind is DeviceBytes:
        return BARE
    package = str(kind.__module__).partition(".")[0]
    if kind.__name__ == "DeviceNDArray" and package in ("numba", "numba_cuda"):
        return NUMBA
    return RMM if kind.__name__ == "DeviceBuffer" and package == "rmm" else None


def _order_of(interface: dict[str, Any], item_size: int) -> str | None:
    """Returns None unless the elements are contiguous."""
    if interface.get("strides") is None:
        return "C"
    axes = list(zip(interface["shape"], interface["strides"]))
    for order, from_fastest in ("C", axes[::-1]), ("F", axes):
        step = item_size
        for length, stride in from_fastest:
            if length > 1 and stride != step:
                break
            step *= length
        else:
            return order
    return None


def describe(value: Any) -> tuple[DeviceBytes, str, tuple[int, ...], str] | None:
    """Returns the bytes, dtype, shape and order of a value with the interface, if it is contiguous."""
    interface = value.__cuda_array_interface__
    item_size = importlib.import_module("numpy").dtype(interface["typestr"]).itemsize
    shape = tuple(map(int, interface["shape"]))
    size = item_size * math.prod(shape)
    order = _order_of(interface, item_size) if size != 0 else "C"
    if order is None:
        return None
    memory = DeviceBytes(interface["data"][0] or 0, size, value, interface.get("stream"))
    return memory, interface["typestr"], shape, order


def from_device(
    library: str, dtype: str, shape: tuple[int, ...], order: str, memory: DeviceBytes
) -> Any:
    """The value shares the memory. Only a buffer of RMM's cannot, and gets a copy."""
    if library == RMM:
        return importlib.import_module("rmm").DeviceBuffer(ptr=memory.address, size=memory.nbytes)
    if library == BARE:
        return memory
    strides = None
    if order == "F":
        item_size = memory.nbytes // math.prod(shape)
        strides = tuple(item_size * math.prod(shape[:axis]) for axis in range(len(shape)))
    interface = memory.__cuda_array_interface__
    interface.update(shape=shape, strides=strides, typestr=dtype)
    return _numba().from_cuda_array_interface(interface, owner=memory)


def from_host(
    library: str, dtype: str, shape: tuple[int, ...], order: str, memory: memoryview
) -> Any:
    flat = importlib.import_module("numpy").frombuffer(memory, "u1")
    if library == RMM:
        return importlib.import_module("rmm").DeviceBuffer.to_device(flat)
    if library == BARE and _copier() == "cupy":
        uploaded = importlib.import_module("cupy").asarray(flat)
    else:
        uploaded = _numba().to_device(flat)
    address = uploaded.__cuda_array_interface__["data"][0]
    return from_device(library, dtype, shape, order, DeviceBytes(address, flat.size, uploaded))


def copy(value: Any) -> Any:
    """Returns a value that from_device() has made, with memory of its own."""
    library = library_of(type(value))
    if library == RMM:
        return value
    if library == BARE and _copier() == "cupy":
        copied = importlib.import_module("cupy").asarray(value).copy()
    else:
        original = _numba().as_cuda_array(value)
        copied = _numba().device_array_like(original)
        copied.copy_to_device(original)
    if library == NUMBA:
        return copied
    return DeviceBytes(copied.__cuda_array_interface__["data"][0], value.nbytes, copied)
