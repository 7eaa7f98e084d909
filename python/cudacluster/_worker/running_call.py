"""Wraps the cc_call of a running task, and tracks the inputs whose memory Python shares.

Arrays share the memory of inputs, and may outlive their task in a global or a cache. So each input
has an owner that the arrays refer to. What is still owned when the task ends stays on loan, until
its owner has gone.
"""

import ctypes
import threading
import weakref
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._serialization import codec
from cudacluster._serialization.arrays import Frame, host_frame
from cudacluster._worker import captures
from cudacluster._worker.live import frozen
from cudacluster._worker.memory.native import allocator

# A smaller part of an input is copied, which costs little and lets the input go.
SMALLEST_VIEW = 16 * 2**10


class _Current(threading.local):
    call: "RunningCall | None" = None


current = _Current()


class RunningCall:
    def __init__(self, address: int) -> None:
        self.address = address
        self.native = capi.Call.from_address(address)
        self.services = self.native.services.contents
        self.on_device: bool = self.native.device == capi.DEVICE_CUDA
        self.task_id: int = self.native.task_id
        self.function: Any = None  # It is set only while it runs.
        self.is_inspection = False
        self.is_program = False
        self.output = 0  # This is the output that is being stored.
        self.shared_inputs: list[tuple[int, int, weakref.ref[Any]]] = []
        self.copied_inputs: list[tuple[int, Frame]] = []  # the task's copies of arrays, by index

    def check(self, status: int) -> None:
        if status != errors.OK:
            message = ctypes.string_at(self.native.error).decode(errors="replace")
            raise errors.from_status(status, message)

    def share_input(self, index: int, address: int) -> Any:
        """Returns an owner of the input's memory, which stays on loan for as long as that lives."""
        owner = capi.Region.from_address(address)
        self.shared_inputs.append((index, address, weakref.ref(owner)))
        return owner

    def copy(self, target: int, source: int, size: int) -> None:
        self.check(self.services.copy(self.address, target, source, size))

    def synchronize(self) -> None:
        self.check(self.services.synchronize(self.address))

    def synchronize_all(self) -> None:
        if self.on_device:
            captures.between_captures(
                lambda: self.check(self.services.synchronize_all(self.address))
            )

    def _adopt_or_copy(self, packed: codec.Packed) -> None:
        """Makes an array of the pool the output without a copy, if nothing else refers to it."""
        address, size = packed.parts[0][1][:2]
        if len(packed.parts) != 1 or not allocator().claim(address, size):
            return self._copy_out(packed)
        packed.parts[0] = (0, Frame(address, size, True, None))
        if not allocator().adopt(self.address, self.output, address, size):
            try:
                self._copy_out(packed)
            finally:
                allocator().unclaim(address)
        return None

    def _view(self, packed: codec.Packed) -> bool:
        """Makes the output a view of the input in whose memory the result lies, if there is one."""
        frame = packed.parts[0][1]
        if len(packed.parts) != 1 or frame.size < SMALLEST_VIEW:
            return False
        for index, address, _ in self.shared_inputs:
            offset = frame.address - address
            if 0 <= offset <= self.native.inputs[index].contents.size - frame.size:
                self.check(self.services.view(self.address, self.output, index, offset, frame.size))
                return True
        return False

    def store_view(self, packed: codec.Packed) -> bool:
        """Makes the output a view, if the result is an unchanged part of a copy of an input."""
        frame = packed.parts[0][1]
        for index, copy in self.copied_inputs if len(packed.parts) == 1 else ():
            offset = frame.address - copy.address
            original = self.native.inputs[index].contents.data + offset
            is_inside = 0 <= offset <= copy.size - frame.size
            if is_inside and frozen.are_equal(frame.address, original, frame.size):
                self._set_metadata(packed.metadata)
                self.check(self.services.view(self.address, self.output, index, offset, frame.size))
                return True
        return False

    def _set_metadata(self, metadata: bytes) -> None:
        self.check(self.services.set_metadata(self.address, self.output, metadata, len(metadata)))

    def _copy_out(self, packed: codec.Packed) -> None:
        on_host = packed.belongs_on_host()
        allocate = self.services.allocate_on_host if on_host else self.services.allocate
        self.check(allocate(self.address, self.output, packed.size))
        target = self.native.outputs[self.output].contents.data
        enqueued = False
        for offset, frame in packed.parts:
            if self.on_device and (frame.on_device or not on_host):
                self.copy(target + offset, frame.address, frame.size)
                enqueued = True
            else:
                source = host_frame(frame.on_host())
                ctypes.memmove(target + offset, source.address, source.size)
        if enqueued:
            self.synchronize()

    def store(self, packed: codec.Packed) -> None:
        """Writes the task's output. Nothing but `packed` may still refer to the result."""
        self._set_metadata(packed.metadata)
        if packed.size != 0 and not self._view(packed):
            self._adopt_or_copy(packed)

    def _keep_if_owned(self, index: int, address: int, owner: Any) -> None:
        if owner is not None:
            self.check(self.services.keep_input(self.address, index))
            native = self.native.inputs[index].contents
            device_size = native.size if native.device == capi.DEVICE_CUDA else 0
            weakref.finalize(owner, allocator().return_input, address, device_size).atexit = False

    def end(self) -> None:
        self.copied_inputs.clear()
        for index, address, reference in self.shared_inputs:
            self._keep_if_owned(index, address, reference())
        current.call = None
        allocator().enter(0)
