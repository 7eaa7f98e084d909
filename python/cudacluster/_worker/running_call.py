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

    def _store_device_frames(self, packed: codec.Packed) -> None:
        """Does not wait for the GPU. A library may reuse a frame's memory on any stream."""
        self.note_work()  # Packing may have used any stream.
        if len(packed.parts) == 1:
            address, size = packed.parts[0][1][:2]
            return self.store_from_device(address, size, packed.parts)
        self.join_streams()
        target = self._allocate(packed.size, on_host=False)
        for offset, frame in packed.parts:
            self.copy(target + offset, frame.address, frame.size)
        return self.fork_streams()

    def store(self, packed: codec.Packed) -> None:
        """Writes the output. Nothing but `packed` may still refer to the result."""
        metadata = packed.metadata
        self.check(self.services.set_metadata(self.address, self.output, metadata, len(metadata)))
        if packed.size == 0:
            return
        if self.is_task and self.on_device and all(frame.on_device for _, frame in packed.parts):
            self._store_device_frames(packed)
        elif len(packed.parts) != 1 or not self.view_input(*packed.parts[0][1][:2]):
            self._copy_out(packed)
