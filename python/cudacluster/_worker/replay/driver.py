"""The CUDA driver's calls for graphs. One capture takes the work of CuPy and PyTorch together."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_ulonglong, c_void_p
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

_STREAM_BLOCKING = 0
_CAPTURE_THREAD_LOCAL = 1
_NODE_COPY, _NODE_HOST = 1, 3
_MEMORY_HOST, _MEMORY_DEVICE = 1, 2
_POINTER_MEMORY_TYPE = 2


class _CopySide(ctypes.Structure):
    """The fields of a CUDA_MEMCPY3D for its source, or those for its target."""

    _fields_ = (
        ("position", c_size_t * 4),
        ("memory_type", c_int),
        ("host", c_void_p),
        ("device", c_void_p),
        ("array_and_pitches", c_size_t * 4),
    )


class _Copy(ctypes.Structure):
    _fields_ = (("sides", _CopySide * 2), ("extent", c_size_t * 3))


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")  # The worker has loaded it already.


def _call(name: str, *arguments: Any) -> None:
    if code := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA's error {code}")


@cache
def capture_stream() -> int:
    """A graph would lack work on the default stream. Such work fails a blocking stream's capture."""
    stream = c_void_p()
    _call("cuStreamCreate", byref(stream), _STREAM_BLOCKING)
    return stream.value or 0


def _is_on_device(side: _CopySide) -> bool:
    address = c_void_p(side.host if side.memory_type == _MEMORY_HOST else side.device)
    name, found = c_int(_POINTER_MEMORY_TYPE), c_int()
    _call("cuPointerGetAttributes", 1, byref(name), byref(ctypes.pointer(found)), address)
    return found.value == _MEMORY_DEVICE


def _uses_host(node: c_void_p) -> bool:
    kind, copy = c_int(), _Copy()
    _call("cuGraphNodeGetType", node, byref(kind))
    if kind.value != _NODE_COPY:
        return kind.value == _NODE_HOST
    _call("cuGraphMemcpyNodeGetParams", node, byref(copy))
    return not all(map(_is_on_device, copy.sides))


def _check_nodes(graph: c_void_p) -> None:
    """A replay would use the host's memory after the step has freed or changed it."""
    count = c_size_t()
    _call("cuGraphGetNodes", graph, None, byref(count))
    nodes = (c_void_p * count.value)()
    if count:
        _call("cuGraphGetNodes", graph, nodes, byref(count))
    if any(_uses_host(c_void_p(node)) for node in nodes):
        raise RuntimeError("a step copies from or to the host, or enqueues a host function")


def capture(stream: int, enqueue: Callable[[], T]) -> tuple[c_void_p, T]:
    """Returns an executable graph of the work that the function enqueues, and its result."""
    graph, executable = c_void_p(), c_void_p()
    _call("cuStreamBeginCapture_v2", c_void_p(stream), _CAPTURE_THREAD_LOCAL)
    try:
        try:
            result = enqueue()
        except BaseException:
            _library().cuStreamEndCapture(c_void_p(stream), byref(graph))
            raise
        _call("cuStreamEndCapture", c_void_p(stream), byref(graph))
        _check_nodes(graph)
        _call("cuGraphInstantiateWithFlags", byref(executable), graph, c_ulonglong(0))
    finally:
        if graph:
            _library().cuGraphDestroy(graph)
    return executable, result


def launch(executable: c_void_p) -> None:
    """Enqueues the graph on the legacy default stream."""
    _call("cuGraphLaunch", executable, None)


def destroy(executable: c_void_p) -> None:
    """Launches that are in flight still finish."""
    _library().cuGraphExecDestroy(executable)
