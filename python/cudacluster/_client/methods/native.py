"""The methods of `Client` for native functions and kernels."""

import ctypes
import importlib
import math
import os
import sys
from collections.abc import Sequence
from ctypes import byref
from typing import Any

from cudacluster._binding import capi
from cudacluster._client import submission
from cudacluster._client.awaiting import blocking
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._serialization.arrays import Layout


def layout_of(shape: int | Sequence[int] | None, dtype: Any) -> Layout | None:
    if shape is None:
        return None
    kind = importlib.import_module("numpy").dtype(dtype)
    return Layout("any", kind.str, (shape,) if isinstance(shape, int) else tuple(shape))


def size_of(layout: Layout | None, size: int | None) -> int:
    """A layout gives an output's size, in place of `size`."""
    if layout is None:
        return capi.SIZE_LATER if size is None else size
    return math.prod(layout.shape) * int(sys.modules["numpy"].dtype(layout.dtype).itemsize)


def set_call(
    task: capi.Task,
    function: str,
    size: int | None,
    layout: Layout | None,
    grid: Sequence[int] = (),
    block: Sequence[int] = (),
    shared_memory_size: int = 0,
) -> None:
    task.function, task.output_size = function.encode(), size_of(layout, size)
    task.grid, task.block = tuple(grid), tuple(block)
    task.shared_memory_size = shared_memory_size


class NativeMethods(Owner):
    @blocking
    def upload_plugin(self, path: str | os.PathLike[str]) -> None:
        """Has every worker load a shared object with native functions."""
        self.connection.call_interruptibly("cc_upload_plugin", os.fsencode(path))

    @blocking
    def register_kernel(self, name: str, source: str, options: Sequence[str] = ()) -> None:
        """Compiles a __global__ function, for submit_native()."""
        flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        kernel = capi.sized(capi.Kernel, name=name.encode(), source=source.encode())
        kernel.options, kernel.n_options = flags, len(flags)
        self.connection.call_interruptibly("cc_register_kernel", byref(kernel), None)

    def submit_native(
        self,
        function: str,
        /,
        *inputs: Future,
        args: bytes = b"",
        size: int | None = None,
        shape: int | Sequence[int] | None = None,
        dtype: Any = "u1",
        grid: Sequence[int] = (),
        block: Sequence[int] = (),
        shared_memory_size: int = 0,
        **options: Any,
    ) -> Future:
        """Submits a plugin's function or a kernel, whose inputs are arrays or bytes.

        The output is an array of `shape` and `dtype`, or else `size` bytes. With neither, the
        function allocates it.
        """
        options["deadline"] = options.pop("cudacluster_deadline", options.get("deadline"))
        task = submission.describe_task(self.connection, **options)
        layout = layout_of(shape, dtype)
        set_call(task, function, size, layout, grid, block, shared_memory_size)
        return Future(self, submission.submit(self, task, args, list(inputs)), function, layout)
