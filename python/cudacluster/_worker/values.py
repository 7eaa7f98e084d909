"""Holds the Python values that are live in this worker, and runs the library's callbacks for them.

A value stays as its task left it until a reader comes that is not the last. Then a template takes
its place, and that reader gets the value.
"""

import gc
import threading
from collections.abc import Callable
from contextlib import nullcontext
from ctypes import byref
from itertools import count
from typing import Any

from cudacluster._binding import capi
from cudacluster._serialization import broadcasts, codec
from cudacluster._worker import captures
from cudacluster._worker.live.survey import Survey
from cudacluster._worker.live.templates import Template
from cudacluster._worker.running_call import RunningCall

# Only the collector frees a cycle, and it is slow. It runs when this much may be waiting for it.
_COLLECTED_BYTES = 32 * 2**20


# This takes a cc_call's address, an output and the arguments of codec.pack(). It also makes that output
# keep the value's futures.
Packer = Callable[[int, int, Any, bool], codec.Packed]
packers: list[Packer] = []  # execution.serve() adds the only one.


def pack_output(call: RunningCall, value: Any, is_plain: bool = False) -> codec.Packed:
    return packers[0](call.address, call.output, value, is_plain)


class Held:
    """Has either the only item of `box`, or a template."""

    def __init__(self, box: list[Any], survey: Survey, template: Template | None = None) -> None:
        self._box = box
        self._template = template
        self._is_writable = survey.is_writable
        self.kind = survey.kind
        self._lock = threading.Lock()
        self.sizes = int(survey.host_size), int(survey.device_size), int(survey.borrowed_size)
        self.may_have_cycle = survey.may_have_cycle

    def read(self, is_last: bool) -> Any:
        """Returns a value that is the reader's own."""
        with self._lock:
            if self._template is None:
                if not (is_last and self._is_writable):
                    self._template = Template(self._box[0])
                if self._is_writable:
                    return self._box.pop()
                self._box.clear()
        assert self._template is not None
        return self._template.copy()

    def peek(self) -> Any:
        return self._box[0]

    def write(self, call: RunningCall) -> None:
        """Writes the value's bytes to the call's output."""
        with self._lock, broadcasts.kept_small():
            value = self._box[0] if self._template is None else self._template.copy()
            packed = pack_output(call, value)
            del value
            call.store(packed)


# The library knows a value by its number in this table.
_held: dict[int, Held] = {}
_numbers = count(1)
_uncollected_bytes = 0


def _hand_over(call: RunningCall, service: Any, index: int, held: Held) -> None:
    number = next(_numbers)
    _held[number] = held
    status = service(call.address, index, byref(capi.Value(capi.VALUE_SIZE, number, *held.sizes)))
    if status != 0:
        del _held[number]
    call.check(status)


def set_output(call: RunningCall, held: Held) -> None:
    _hand_over(call, call.services.set_value, call.output, held)


def attach(call: RunningCall, index: int, held: Held) -> None:
    _hand_over(call, call.services.attach_value, index, held)


def find(call: RunningCall, index: int) -> int | None:
    """Returns the number of an input's value, if it has one."""
    number: int | None = call.services.input_value(call.address, index)
    return number


def peek(call: RunningCall, index: int) -> Any:
    """Returns the very object that was attached to an input which no task reads, or None."""
    number = find(call, index)
    return None if number is None else _held[number].peek()


def read(call: RunningCall, index: int, number: int) -> Any:
    if call.services.take_input(call.address, index):
        return _held.pop(number).read(is_last=True)
    return _held[number].read(is_last=False)


def type_of(number: int) -> type:
    return _held[number].kind


def serialize(call: RunningCall, number: int) -> None:
    held = _held[number]
    with captures.excluded() if any(held.sizes[1:]) else nullcontext():
        held.write(call)


def destroy(call: RunningCall, number: int) -> None:
    global _uncollected_bytes
    held = _held.pop(number)
    if held.may_have_cycle:
        _uncollected_bytes += held.sizes[0] + _COLLECTED_BYTES * any(held.sizes[1:])
    del held
    if _uncollected_bytes >= _COLLECTED_BYTES:
        _uncollected_bytes = 0
        gc.collect()
