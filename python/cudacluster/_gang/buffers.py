"""Arrays of NumPy, CuPy and PyTorch as the buffers of a collective operation."""

import importlib
import math
import sys
from typing import Any, NamedTuple

from cudacluster._binding import capi, collectives
from cudacluster._serialization import arrays
from cudacluster._serialization.arrays import Frame, Layout

# This is CU_STREAM_LEGACY. The libraries call that stream 0, which in a cc_collective is the call's.
_LEGACY_STREAM = 1

# Each of these types is reduced as another, and allows only the reductions for which that is right.
_STAND_INS = {
    "bool": ("uint8", 1, ("min", "max")),
    "complex64": ("float32", 2, ("sum", "avg")),
    "complex128": ("float64", 2, ("sum", "avg")),
}


class Buffer(NamedTuple):
    """An array in C order. Its layout has the dtype's name, which is the same in all libraries."""

    layout: Layout
    frame: Frame

    def place(self) -> dict[str, int]:
        """Returns the fields of a cc_collective that say where the buffer is."""
        if not self.frame.on_device:
            return {"device": capi.DEVICE_HOST}
        return {"device": capi.DEVICE_CUDA, "stream": self.frame.stream() or _LEGACY_STREAM}

    def as_numbers(self, op: str) -> dict[str, int]:
        """Returns the fields of a cc_collective that reduces the buffer."""
        reduction, given = collectives.find_reduction(op), self.layout.dtype
        dtype, width, allowed = _STAND_INS.get(given, (given, 1, collectives.REDUCTIONS))
        if dtype not in collectives.DTYPES or op not in allowed:
            raise TypeError(f"an array of {given} cannot be reduced by {op!r}")
        count = width * math.prod(self.layout.shape)
        return {"reduction": reduction, "dtype": collectives.DTYPES.index(dtype), "count": count}


def _of_tensor(tensor: Any) -> Buffer:
    if tensor.layout != sys.modules["torch"].strided or tensor.device.type not in ("cpu", "cuda"):
        raise TypeError("a collective takes only dense tensors, on the CPU or a CUDA device")
    tensor = tensor.detach().resolve_conj().resolve_neg().contiguous()
    library = "torch.cuda" if tensor.is_cuda else "torch"
    layout = Layout(library, str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape))
    return Buffer(layout, Frame(tensor.data_ptr(), tensor.nbytes, tensor.is_cuda, tensor))


def _of_array(array: Any) -> Buffer:
    if not arrays.is_plain(array.dtype):
        raise TypeError(f"a collective cannot take an array of {array.dtype}")
    array = array if array.flags.c_contiguous else array.copy(order="C")
    layout = Layout(type(array).__module__, str(array.dtype), array.shape)
    on_device = layout.library == "cupy"
    address = array.data.ptr if on_device else array.ctypes.data
    return Buffer(layout, Frame(address, array.nbytes, on_device, array))


def is_scalar(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy"), "generic", ()))


def take(value: Any) -> Buffer:
    """The buffer shares the value's memory, if that is in C order."""
    if isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ())):
        buffer = _of_tensor(value)
    elif arrays.is_array(value) or is_scalar(value):
        buffer = _of_array(value[...] if is_scalar(value) else value)
    else:
        kind = type(value).__qualname__
        raise TypeError(f"a collective takes an array of NumPy, CuPy or PyTorch, not {kind}")
    if buffer.frame.on_device and buffer.frame.gpu() > 0:
        raise ValueError(f"the array is on GPU {buffer.frame.gpu()}, and the worker's is GPU 0")
    return buffer


def allocate(layout: Layout) -> Buffer:
    name, _, device = layout.library.partition(".")
    library = importlib.import_module(name)
    if name != "torch":
        return take(library.empty(layout.shape, layout.dtype))
    dtype = getattr(library, layout.dtype)
    return take(library.empty(layout.shape, dtype=dtype, device=device or "cpu"))
