"""Captures the steps of a segment as a CUDA graph over an arena, and launches that.

A pickle without the bytes of its device arrays describes the given values, and another the results.
Loading one with new arrays makes the arena's inputs, or the results of a launch.
"""

import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

from cudacluster._serialization import arrays, pickling
from cudacluster._serialization.arrays import Frame, Layout
from cudacluster._worker import captures
from cudacluster._worker.memory import cupy_hooks, torch_hooks
from cudacluster._worker.memory.native import allocator
from cudacluster._worker.replay import driver
from cudacluster._worker.running_call import RunningCall

_LONGEST_PICKLE = 2**20


def split(values: Sequence[Any]) -> tuple[bytes, list[Frame]]:
    """Returns the frames of the values' device arrays, and a pickle of all else about them."""
    pickled = pickling.dump(values)
    if pickled.has_device_objects:
        raise TypeError("a value has device memory of another library than CuPy and PyTorch")
    is_large = pickled.buffers or len(pickled.data) > _LONGEST_PICKLE
    if is_large or not all(frame.on_device for frame in pickled.arrays):
        raise TypeError("a value is a tensor in host memory, or has much data there")
    return pickled.data, pickled.arrays


def _allocate(pickle: bytes) -> tuple[Any, list[Frame]]:
    """Undoes split(), with new arrays that are not initialised."""
    frames: dict[int, Frame] = {}

    def make(index: int, layout: Layout) -> Any:
        array, frames[index] = arrays.allocate_on_device(layout)
        return array

    values = pickling.load(pickle, [], make)
    return values, [frames[index] for index in range(len(frames))]


def _select_stream(stream: int, stack: ExitStack) -> None:
    """Only the worker's allocator can keep the memory that a graph has freed from other uses."""
    if (cupy := sys.modules.get("cupy")) is not None:
        if not cupy_hooks.is_in_use():
            raise RuntimeError("CuPy does not allocate from the worker's pool")
        if hasattr(cupy.cuda.Stream, "from_external"):  # CuPy 14 deprecates the other way.
            external = SimpleNamespace(__cuda_stream__=lambda: (0, stream))
            stack.enter_context(cupy.cuda.Stream.from_external(external))
        else:
            stack.enter_context(cupy.cuda.ExternalStream(stream))
    if (torch := sys.modules.get("torch")) is not None and torch.cuda.is_initialized():
        if not torch_hooks.is_plugged_in:
            raise RuntimeError("PyTorch does not allocate from the worker's pool")
        stack.enter_context(torch.cuda.stream(torch.cuda.ExternalStream(stream)))


class Graph:
    """All launches go to the default stream, each with its copies, so they can share one arena."""

    def __init__(self, evaluate: Callable[[Any], Any], given: bytes) -> None:
        """The values are loaded in the capture, so one that uploads data of its own fails it."""

        def enqueue() -> tuple[bytes, list[Frame]]:
            values, self._inputs = _allocate(given)
            return split(evaluate(values))

        self._lock = threading.Lock()
        stream = driver.capture_stream()
        with ExitStack() as stack:
            _select_stream(stream, stack)
            weakref.finalize(self, allocator().release_arena, allocator().open_arena(stream))
            try:
                self._executable, (self._results, self._outputs) = driver.capture(stream, enqueue)
            finally:
                self.size = allocator().close_arena()
        weakref.finalize(self, driver.destroy, self._executable)
        if b"numpy" in self._results:  # The captured work may be what fills such an array.
            raise TypeError("a result has a value of NumPy's")
        self._kept = evaluate, cupy_hooks.cached_plans()  # The graph may use their memory.

    def launch(self, call: RunningCall, inputs: list[Frame]) -> Any:
        """Allocating may wait for other tasks, so it is not done under the lock."""
        results, outputs = _allocate(self._results)
        with self._lock:
            for target, source in zip(self._inputs, inputs):
                call.copy(target.address, source.address, source.size)
            driver.launch(self._executable)
            for target, source in zip(outputs, self._outputs):
                call.copy(target.address, source.address, source.size)
        return results


def capture(call: RunningCall, evaluate: Callable[[Any], Any], given: bytes) -> Graph | None:
    """Returns None if other work is running. `given` is a pickle from split()."""
    if not captures.is_alone(call):
        return None
    allocator().empty_cache()  # The arena needs the room that the steps took when they were called.
    with captures.reserved(call) as is_alone:
        return Graph(evaluate, given) if is_alone else None
