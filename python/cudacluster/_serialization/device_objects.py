"""Pickles the objects that can give their device memory as frames, so that it stays on the GPU.

Those are Numba's arrays, RMM's buffers, objects with `device_serialize`, as cuDF's are, and objects
of a type that is registered with the `cuda` serializers of `distributed`.
"""

import importlib
import pickle
import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from cudacluster._serialization import arrays, device_buffers
from cudacluster._serialization.device_buffers import DeviceBytes

Reducer = Callable[[Any], tuple[Any, ...]]

_LIBRARIES = ("cupy", "rmm", "numba.cuda", "torch")
_REGISTRY = "distributed.protocol.cuda"


def may_exist() -> bool:
    return not sys.modules.keys().isdisjoint(_LIBRARIES)


def _portable(frame: Any) -> Any:
    """An array keeps its type. Other frames become bare bytes, since one may be its own object."""
    if type(frame) is memoryview:
        return _HostFrame(frame)
    if arrays.is_array(frame) or device_buffers.library_of(type(frame)) is not None:
        return frame
    if not hasattr(frame, "__cuda_array_interface__"):
        return frame
    described = device_buffers.describe(frame)
    if described is None:
        raise ValueError(f"a frame of type {type(frame).__name__} is not contiguous")
    return described[0]


class _HostFrame:
    def __init__(self, view: memoryview) -> None:
        self.view = view

    def __reduce__(self) -> tuple[Any, ...]:
        view = self.view
        return memoryview, (pickle.PickleBuffer(view) if view.contiguous else view.tobytes(),)


def _load_by_methods(kind: Any, header: Any, frames: list[Any]) -> Any:
    return kind.device_deserialize(header, frames)


def _reduce_by_methods(value: Any) -> tuple[Any, ...]:
    header, frames = value.device_serialize()
    return _load_by_methods, (type(value), header, list(map(_portable, frames)))


def _load_by_registry(kind: type, header: Any, frames: list[Any]) -> Any:
    importlib.import_module("distributed.protocol")
    return sys.modules[_REGISTRY].cuda_deserialize.dispatch(kind)(header, frames)


def _reduce_by_registry(value: Any) -> tuple[Any, ...]:
    header, frames = sys.modules[_REGISTRY].cuda_serialize.dispatch(type(value))(value)
    return _load_by_registry, (type(value), header, list(map(_portable, frames)))


def _upload_for_numba(array: Any) -> Any:
    return importlib.import_module("numba.cuda").to_device(array)


def _reduce_through_host(value: Any) -> tuple[Any, ...]:
    """This is for a buffer that is empty, or more than contiguous numbers."""
    library = device_buffers.library_of(type(value))
    if library == device_buffers.NUMBA:
        return _upload_for_numba, (value.copy_to_host().copy(order="A"),)
    return (DeviceBytes, (0, 0, None)) if library == device_buffers.BARE else value.__reduce__()


@lru_cache(1024)
def _find_reducer(kind: type, n_registered: int) -> Reducer | None:
    """The registry's own dispatch would import the GPU side of any library whose type it sees."""
    if device_buffers.library_of(kind) is not None:
        return _reduce_through_host
    if hasattr(kind, "device_serialize") and hasattr(kind, "device_deserialize"):
        return _reduce_by_methods
    # Pickling keeps the arrays of CuPy's own types on the device already.
    if n_registered == 0 or str(kind.__module__).partition(".")[0] in ("cupy", "cupyx"):
        return None
    is_registered = not _registered().keys().isdisjoint(kind.__mro__)
    return _reduce_by_registry if is_registered else None


def _registered() -> dict[type, Any]:
    registry = getattr(sys.modules.get(_REGISTRY), "cuda_serialize", None)
    return getattr(registry, "_lookup", {})


def reducer_of(kind: type) -> Reducer | None:
    """Returns None for any other type. A buffer needs its reducer only if arrays.split() fails."""
    return _find_reducer(kind, len(_registered()))
