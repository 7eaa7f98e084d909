"""A target is a library of arrays, with the means to compile and load kernels for its device."""

import ctypes
import importlib
from ctypes import byref, c_void_p
from functools import cached_property
from typing import Any, Protocol

from cudacluster._kernels.compiler import disk_cache, nvrtc

KERNEL_NAME = "cudacluster_fused"

_OLDEST_CUPY = 14  # Before this, the dtype of a result may depend on the value of a scalar.


class Target(Protocol):
    name: str  # The library has this name as a module and in layouts.

    def library(self) -> Any:
        """Imports the library. This raises an exception if it cannot be lowered."""

    def launcher(self) -> int:
        """Returns the address of cuLaunchKernel()."""

    def compile(self, source: str) -> bytes:
        """This runs on a thread that is no task's."""

    def load(self, image: bytes) -> int:
        """Returns the handle of the kernel, which is never unloaded."""

    def stream(self) -> int | None:
        """Returns the library's current stream, or None if that is not on the worker's device."""

    def address(self, array: Any) -> int | None:
        """Returns None if the array is not on the worker's device."""

    def view(self, array: Any, offset: int, shape: Any, strides: Any) -> Any:
        """The view starts `offset` bytes from the array's first element."""


def options_for(architecture: str) -> list[str]:
    """CuPy's kernels flush subnormal floats to zero too."""
    return [f"-arch=sm_{architecture}", "-std=c++17", "-ftz=true", "-default-device", "-w"]


class CuPyTarget:
    name = "cupy"

    def __init__(self) -> None:
        self._cache = disk_cache.DiskCache(disk_cache.default_folder())
        self._options: list[str] = []

    @cached_property
    def _cupy(self) -> Any:
        return importlib.import_module("cupy")

    @cached_property
    def _driver(self) -> ctypes.CDLL:
        return ctypes.CDLL("libcuda.so.1")

    @cached_property
    def _nvrtc(self) -> nvrtc.Nvrtc:
        return nvrtc.Nvrtc()

    def library(self) -> Any:
        if not self._options:
            if int(self._cupy.__version__.partition(".")[0]) < _OLDEST_CUPY:
                raise ImportError(f"fused kernels need CuPy {_OLDEST_CUPY} or later")
            self._options = options_for(self._cupy.cuda.Device(0).compute_capability)
        return self._cupy

    def launcher(self) -> int:
        return ctypes.cast(self._driver.cuLaunchKernel, c_void_p).value or 0

    def compile(self, source: str) -> bytes:
        key = repr((self._nvrtc.version, self._options, source)).encode()
        if (image := self._cache.read(key)) is None:
            image = self._nvrtc.compile(source, self._options)
            self._cache.write(key, image)
        return image

    def load(self, image: bytes) -> int:
        module, kernel, driver = c_void_p(), c_void_p(), self._driver
        result = driver.cuModuleLoadData(byref(module), image)
        result = result or driver.cuModuleGetFunction(byref(kernel), module, KERNEL_NAME.encode())
        if result != 0:
            raise RuntimeError(f"cannot load a kernel: CUDA error {result}")
        return kernel.value or 0

    def stream(self) -> int | None:
        cuda = self._cupy.cuda
        return int(cuda.get_current_stream().ptr) if cuda.get_device_id() == 0 else None

    def address(self, array: Any) -> int | None:
        pointer = array.data
        return pointer.ptr if pointer.device_id == 0 else None

    def view(self, array: Any, offset: int, shape: Any, strides: Any) -> Any:
        return self._cupy.ndarray(shape, array.dtype, array.data + offset, strides)
