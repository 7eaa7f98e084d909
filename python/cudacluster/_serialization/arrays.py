"""Splits arrays of NumPy, CuPy and PyTorch into plain bytes and a layout, and joins them again.

No library is imported for a value that does not need it.
"""

import importlib
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

from cudacluster._binding import capi
from cudacluster._serialization import device_buffers
from cudacluster._serialization.device_buffers import DeviceBytes

_ARRAY_TYPES = (("numpy", "ndarray"), ("cupy", "ndarray"), ("torch", "Tensor"))
_PLAIN_KINDS = "biufcmM"
_USER_DEFINED = 2  # This is a value of a dtype's `isbuiltin`.


class Layout(NamedTuple):
    # The library is "numpy", "cupy", "torch", "torch.cuda" or one of device_buffers.LIBRARIES. With
    # "any", the array becomes CuPy's if its bytes are on the device, and NumPy's if they are not.
    library: str
    dtype: str
    shape: tuple[int, ...]
    order: str = "C"


class Frame(NamedTuple):
    """Contiguous bytes, kept alive by `owner`: a memoryview on the host, an array on the device."""

    address: int
    size: int
    on_device: bool
    owner: Any

    def on_host(self) -> memoryview:
        if not self.on_device:
            view: memoryview = self.owner
            return view
        if type(self.owner) is DeviceBytes:
            return self.owner.to_host()
        if hasattr(self.owner, "get"):
            return view_of(self.owner.get(order="A"))
        return view_of(self.owner.cpu().numpy())

    def library(self) -> str:
        """The library of the owner. The frame must be on the device."""
        return "cupy" if hasattr(self.owner, "get") else "torch.cuda"

    def gpu(self) -> int:
        """The index of the owner's GPU, or -1 if it is not known. The frame must be on the device."""
        if type(self.owner) is DeviceBytes:
            return -1
        return int(self.owner.device.id if self.library() == "cupy" else self.owner.device.index)

    def stream(self) -> int:
        """The current stream of the owner's library. The frame must be on the device."""
        if self.library() == "cupy":
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)
        return int(sys.modules["torch"].cuda.current_stream().cuda_stream)


def host_frame(view: memoryview) -> Frame:
    return Frame(capi.address_of(view), view.nbytes, False, view)


def view_of(array: Any) -> memoryview:
    return memoryview(array.reshape(-1, order="A").view("u1"))


def is_plain(dtype: Any) -> bool:
    """Whether the dtype's text says all of it. That of another library's dtype does not."""
    is_bare = dtype.metadata is None and dtype.fields is None
    return is_bare and dtype.kind in _PLAIN_KINDS and dtype.isbuiltin != _USER_DEFINED


def contiguous(array: Any) -> tuple[Any, str]:
    if array.flags.c_contiguous:
        return array, "C"
    return (array, "F") if array.flags.f_contiguous else (array.copy(order="C"), "C")


def _split_tensor(torch: Any, tensor: Any) -> tuple[Layout, Frame] | None:
    is_special = tensor.requires_grad or tensor.is_quantized or tensor.layout != torch.strided
    if is_special or tensor.device.type not in ("cpu", "cuda"):
        return None
    flat = tensor.resolve_conj().resolve_neg().contiguous().reshape(-1).view(torch.uint8)
    dtype = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_cuda:
        frame = Frame(flat.data_ptr(), flat.numel(), True, flat)
        return Layout("torch.cuda", dtype, tuple(tensor.shape)), frame
    return Layout("torch", dtype, tuple(tensor.shape)), host_frame(memoryview(flat.numpy()))


def _split_buffer(library: str, value: Any) -> tuple[Layout, Frame] | None:
    described = device_buffers.describe(value)
    if described is None or described[0].nbytes == 0 or described[1][1] not in _PLAIN_KINDS:
        return None
    memory = value if library == device_buffers.BARE else described[0]
    return Layout(library, *described[1:]), Frame(memory.address, memory.nbytes, True, memory)


def is_array(value: Any) -> bool:
    """Whether the value is an array of one of the three libraries, and of no subclass."""
    kind = type(value)
    return (kind.__module__, kind.__name__) in _ARRAY_TYPES


def loaded_types() -> list[type]:
    """The types of array of the libraries that have been imported."""
    modules = sys.modules
    return [
        kind
        for library, name in _ARRAY_TYPES
        if library in modules and (kind := getattr(modules[library], name, None)) is not None
    ]


def size_of(array: Any) -> int:
    """The bytes of the array's elements, were they written out."""
    return int(array.numel() * array.element_size() if hasattr(array, "numel") else array.nbytes)


def split(value: Any) -> tuple[Layout, Frame] | None:
    """Returns None unless the value is an array, not empty, that its bytes and layout describe."""
    kind = type(value)
    library = kind.__module__
    if library == "torch" and kind.__name__ == "Tensor":
        return _split_tensor(sys.modules["torch"], value) if value.numel() != 0 else None
    if library not in ("numpy", "cupy") or kind.__name__ != "ndarray":
        of_buffer = device_buffers.library_of(kind)
        return None if of_buffer is None else _split_buffer(of_buffer, value)
    if value.size == 0 or not is_plain(value.dtype):
        return None
    array, order = contiguous(value)
    layout = Layout(library, array.dtype.str, array.shape, order)
    if library == "cupy":
        return layout, Frame(array.data.ptr, array.nbytes, True, array)
    return layout, host_frame(view_of(array))


def as_writable(value: Any) -> Any:
    """Returns a NumPy array in a form that pickles as a writable one."""
    if value.flags.writeable or value.dtype.hasobject:
        return value
    if not is_plain(value.dtype):
        return value.copy(order="A")
    interface = {**value.__array_interface__, "data": (value.ctypes.data, False)}
    return sys.modules["numpy"].asarray(SimpleNamespace(__array_interface__=interface, kept=value))


def belongs_on_device(layout: Layout) -> bool:
    return layout.library in ("cupy", "torch.cuda", *device_buffers.LIBRARIES)


def join_from_host(layout: Layout, memory: memoryview) -> Any:
    """The array shares the memory, unless it belongs on the device and is copied there."""
    if layout.library in device_buffers.LIBRARIES:
        return device_buffers.from_host(*layout, memory)
    if layout.library.startswith("torch"):
        torch = importlib.import_module("torch")
        flat = torch.frombuffer(memory, dtype=torch.uint8)
        flat = flat.cuda() if layout.library == "torch.cuda" else flat
        return flat.view(getattr(torch, layout.dtype)).reshape(layout.shape)
    numpy = importlib.import_module("numpy")
    array = numpy.frombuffer(memory, layout.dtype).reshape(layout.shape, order=layout.order)
    return importlib.import_module("cupy").asarray(array) if layout.library == "cupy" else array


def join_from_device(layout: Layout, frame: Frame) -> Any:
    """The array shares the frame's memory, and keeps the frame's owner alive."""
    if layout.library in device_buffers.LIBRARIES:
        shared = DeviceBytes(frame.address, frame.size, frame.owner)
        return device_buffers.from_device(*layout, shared)
    if layout.library == "torch.cuda":
        torch = importlib.import_module("torch")
        data = (frame.address, False)
        interface = {"version": 2, "data": data, "shape": (frame.size,), "typestr": "|u1"}
        source = SimpleNamespace(__cuda_array_interface__=interface, kept=frame.owner)
        flat = torch.as_tensor(source, device="cuda")
        return flat.view(getattr(torch, layout.dtype)).reshape(layout.shape)
    cupy = importlib.import_module("cupy")
    memory = cupy.cuda.UnownedMemory(frame.address, frame.size, frame.owner, cupy.cuda.Device().id)
    pointer = cupy.cuda.MemoryPointer(memory, 0)
    return cupy.ndarray(layout.shape, layout.dtype, pointer, order=layout.order)


def copy_on_device(array: Any) -> Any:
    if not is_array(array):
        return device_buffers.copy(array)
    return array.clone() if hasattr(array, "clone") else array.copy(order="A")


def current_gpu(library: str) -> int:
    """Returns -1 for a library whose arrays a client moves through host memory."""
    if library in device_buffers.LIBRARIES:
        return -1
    if library == "torch.cuda":
        return int(importlib.import_module("torch").cuda.current_device())
    return int(importlib.import_module("cupy").cuda.get_device_id())


def allocate_on_device(layout: Layout) -> tuple[Any, Frame]:
    """Returns an uninitialised array, and the frame of its bytes."""
    if layout.library == "torch.cuda":
        torch = importlib.import_module("torch")
        array = torch.empty(layout.shape, dtype=getattr(torch, layout.dtype), device="cuda")
    else:
        array = importlib.import_module("cupy").empty(layout.shape, layout.dtype, layout.order)
    parts = split(array)
    assert parts is not None
    return array, parts[1]
