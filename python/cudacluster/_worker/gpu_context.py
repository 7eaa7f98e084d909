"""Gives a thread that Python started the CUDA context of the worker's own threads."""

import ctypes
from collections.abc import Callable

from cudacluster._worker.running_call import RunningCall


def capture(call: RunningCall) -> Callable[[], object]:
    """On a task's thread: returns a function that makes its context current on any other."""
    if not call.on_device:
        return lambda: None
    driver = ctypes.CDLL("libcuda.so.1")  # The worker has loaded it already.
    context = ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return lambda: driver.cuCtxSetCurrent(context)
