"""The CUDA driver's calls for graphs. One capture takes the work of CuPy and PyTorch together."""

import ctypes
from collections.abc import Callable
from ctypes import byref, c_ulonglong, c_void_p
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")

# A stream that is in order with the default one would make other threads' work there fail.
_STREAM_NON_BLOCKING = 1
_CAPTURE_THREAD_LOCAL = 1


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")  # The worker has loaded it already.


def _call(name: str, *arguments: Any) -> None:
    if code := getattr(_library(), name)(*arguments):
        raise RuntimeError(f"{name} failed with CUDA's error {code}")


@cache
def capture_stream() -> int:
    stream = c_void_p()
    _call("cuStreamCreate", byref(stream), _STREAM_NON_BLOCKING)
    return stream.value or 0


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
