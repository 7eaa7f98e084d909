"""Wraps the cc_call of a running task, and tracks the memory that Python has borrowed through it.

Arrays share the memory of inputs and of the worker's pool, and may outlive their task in a global or
a cache. So each block has an owner that the arrays refer to. What is still owned when the task ends
stays on loan. Once its owner has gone, it goes back with the next task or destroyed value.
"""

import ctypes
import gc
import threading
import weakref
from contextlib import suppress
from ctypes import byref, c_void_p
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._serialization import codec
from cudacluster._serialization.arrays import Frame, host_frame
from cudacluster._worker import captures
from cudacluster._worker.live import frozen

# Freed blocks serve the same task again, until they come to this many bytes.
_MAX_CACHED_BYTES = 64 * 2**20
# A smaller part of an input is copied, which costs little and lets the input go.
SMALLEST_VIEW = 16 * 2**10


class _Current(threading.local):
    call: "RunningCall | None" = None


current = _Current()
# A loan is an orphan if its owner was dropped by a thread that was running no task.
_orphans: list[int] = []


def _end_loan(address: int, size: int, lender: "RunningCall | None") -> None:
    """Queues the block for return. It cannot go yet, as this thread's GPU work may still use it."""
    call = current.call
    if call is None:
        _orphans.append(address)
    elif call is lender:
        call.cached.setdefault(size, []).append(address)
        call.cached_bytes += size
    else:
        call.returned.append(address)


class _Loan:
    __slots__ = ("address", "lender", "size")

    def __init__(self, address: int, size: int, lender: "RunningCall") -> None:
        self.address, self.size, self.lender = address, size, lender

    def __del__(self) -> None:
        _end_loan(self.address, self.size, self.lender)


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
        self.borrowed: dict[int, int] = {}  # sizes, by address
        self.cached: dict[int, list[int]] = {}  # addresses, by size
        self.cached_bytes = 0
        self.returned: list[int] = []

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
        """Waits for all GPU work. That includes any on the orphans, so they can be returned."""
        while _orphans:
            with suppress(IndexError):  # Another thread may take the last orphan first.
                self.returned.append(_orphans.pop())
        if self.on_device:
            captures.between_captures(
                lambda: self.check(self.services.synchronize_all(self.address))
            )

    def _give_back(self) -> None:
        """Returns the freed blocks to the pool. No GPU work may be left on them."""
        cached, self.cached, self.cached_bytes = self.cached, {}, 0
        for addresses in (*cached.values(), self.returned):
            while addresses:
                address = addresses.pop()
                self.borrowed.pop(address, None)
                self.check(self.services.give_back(self.address, address))

    def give_back_orphans(self) -> None:
        if _orphans:
            self.synchronize_all()
            self._give_back()

    def _borrow_anew(self, size: int) -> int:
        address = c_void_p()
        if self.cached_bytes > _MAX_CACHED_BYTES or _orphans:
            self.synchronize_all()
            self._give_back()
        if self.services.borrow(self.address, size, byref(address)) != errors.OK:
            gc.collect()
            self.synchronize_all()
            self._give_back()
            self.check(self.services.borrow(self.address, size, byref(address)))
        assert address.value is not None
        self.borrowed[address.value] = size
        return address.value

    def borrow(self, size: int) -> Frame:
        """The memory is on loan for as long as the frame's owner lives."""
        if self.cached.get(size):
            address = self.cached[size].pop()
            self.cached_bytes -= size
        else:
            address = self._borrow_anew(size)
        return Frame(address, size, True, _Loan(address, size, self))

    def _adopt(self, packed: codec.Packed) -> bool:
        """Makes a borrowed array the output without a copy, if nothing else refers to it."""
        address, size = packed.parts[0][1][:2]
        room = self.borrowed.get(address)
        if len(packed.parts) != 1 or room is None or room > 2 * size + 512:
            return False
        packed.parts[0] = (0, Frame(address, size, True, None))
        if address not in self.cached.get(room, ()):
            return False
        self.cached[room].remove(address)
        self.check(self.services.adopt(self.address, self.output, address, size))
        return True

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
        if packed.size != 0 and not self._view(packed) and not self._adopt(packed):
            self._copy_out(packed)

    def _keep_if_owned(self, index: int, address: int, owner: Any) -> None:
        if owner is not None:
            self.check(self.services.keep_input(self.address, index))
            weakref.finalize(owner, _end_loan, address, 0, None).atexit = False

    def end(self) -> None:
        self.copied_inputs.clear()
        for index, address, reference in self.shared_inputs:
            self._keep_if_owned(index, address, reference())
        current.call = None
        self._give_back()
