"""The Python side of a running task: what the less common inputs and results need of its cc_call."""

import ctypes
import threading
from functools import cached_property
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi, compiled_worker
from cudacluster._serialization import codec
from cudacluster._serialization.arrays import host_frame


class _Current(threading.local):
    call: "RunningCall | None" = None


current = _Current()

# Each thread that has run a task has its attributes of `current` here, by its ident.
threads: dict[int, dict[str, Any]] = {}


class RunningCall(compiled_worker.Call):
    """The extension module makes these objects, and calls no `__init__`."""

    @cached_property
    def native(self) -> Any:
        return capi.Call.from_address(self.address)

    @cached_property
    def services(self) -> Any:
        return self.native.services.contents

    def check(self, status: int) -> None:
        if status != errors.OK:
            message = ctypes.string_at(self.native.error).decode(errors="replace")
            raise errors.from_status(status, message)

    def _allocate(self, size: int, on_host: bool) -> int:
        allocate = self.services.allocate_on_host if on_host else self.services.allocate
        self.check(allocate(self.address, self.output, size))
        address: int = self.native.outputs[self.output].contents.data
        return address

    def _copy_out(self, packed: codec.Packed) -> None:
        if packed.has_device_frames():
            self.synchronize_all()
        on_host = packed.belongs_on_host()
        target = self._allocate(packed.size, on_host)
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
        """Writes the output. Nothing but `packed` may still refer to the result."""
        metadata = packed.metadata
        self.check(self.services.set_metadata(self.address, self.output, metadata, len(metadata)))
        if packed.size == 0:
            return
        address, size, on_device = packed.parts[0][1][:3]
        if len(packed.parts) == 1 and on_device and self.is_task and self.on_device:
            self.note_work()  # Packing may have used any stream.
            self.store_from_device(address, size, packed.parts)
        elif len(packed.parts) != 1 or not self.view_input(address, size):
            self._copy_out(packed)
