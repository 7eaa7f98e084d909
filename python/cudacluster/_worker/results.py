"""Makes a task's result its output: a live value where that is safe, and otherwise bytes.

The extension module stores the simple results itself.
"""

import sys
from typing import Any

from cudacluster._serialization import arrays, broadcasts, codec
from cudacluster._worker import device_libraries, values
from cudacluster._worker.live import frozen, ownership
from cudacluster._worker.live.survey import Survey
from cudacluster._worker.live.templates import Template
from cudacluster._worker.running_call import RunningCall

# A plain value below this size costs less to pack than to keep, and travels inside messages.
_SMALLEST_LIVE = 64 * 2**10
_SMALLEST_FROZEN_AT_ONCE = 32 * 2**20


def _store(call: RunningCall, box: list[Any], packed: codec.Packed) -> None:
    box.clear()
    call.store(packed)


def _is_packed_at_once(array: Any) -> bool:
    """An array on the device becomes the object with no copy, and a broadcast one is small."""
    return (
        type(array).__module__ != "numpy"
        or (array.nbytes < _SMALLEST_LIVE and not array.dtype.hasobject)
        or (broadcasts.is_broadcast(array) and not array.dtype.hasobject)
    )


def _is_contiguous(array: Any) -> bool:
    return type(array).__module__ == "numpy" and array.flags.forc and not array.dtype.hasobject


def _narrow(box: list[Any], mapping: frozen.Mapping) -> None:
    """Replaces a slice of a reader's copy by an array that keeps only its own bytes alive."""
    array, order = arrays.contiguous(box.pop())
    address, size, shape, dtype = array.ctypes.data, array.nbytes, array.shape, array.dtype
    del array
    mapping.narrow(address, size)
    box.append(sys.modules["numpy"].ndarray(shape, dtype, mapping.memory(), order=order))


def _survey(box: list[Any]) -> Survey:
    survey = Survey(box)
    is_slice = survey.is_wasteful and len(survey.mappings) == 1
    is_slice = is_slice and arrays.is_array(box[0]) and _is_contiguous(box[0])
    if is_slice and box[0].nbytes >= frozen.SMALLEST_SNAPSHOT and ownership.make_private(box):
        _narrow(box, survey.mappings[0])
        survey = Survey(box)
    return survey


def _may_stay_live(survey: Survey) -> bool:
    if survey.is_plain and (
        survey.host_size < _SMALLEST_LIVE or survey.has_device_memory or survey.has_tensors
    ):
        return False
    return survey.is_measured and not survey.is_wasteful


def _hold(call: RunningCall, box: list[Any], survey: Survey) -> values.Held:
    """A large array that is kept for later gets its snapshot now, so that no reader waits for it."""
    is_large_array = survey.host_size >= _SMALLEST_FROZEN_AT_ONCE and arrays.is_array(box[0])
    if (
        is_large_array
        and _is_contiguous(box[0])
        and not survey.mappings
        and not call.services.output_has_reader(call.address, call.output)
    ):
        return values.Held([], survey, Template(box.pop()))
    return values.Held([box.pop()], survey)


def _try_to_pack(call: RunningCall, box: list[Any], survey: Survey) -> codec.Packed | None:
    is_plain = survey.is_plain and survey.host_size < _SMALLEST_LIVE
    try:
        return values.pack_output(call, box[0], is_plain)
    except MemoryError:
        raise
    except Exception:  # noqa: BLE001
        return None  # Whoever needs the bytes gets this error later.


def store(call: RunningCall, box: list[Any]) -> None:
    """The result is the only item of `box`, and the caller keeps no other reference to it."""
    is_array = arrays.is_array(box[0])
    if is_array and call.on_device and getattr(box[0], "is_cuda", False):
        device_libraries.prepare()  # Only the default stream is in order with all of the task's.
    else:
        call.await_device()
    if is_array and _is_packed_at_once(box[0]):
        return _store(call, box, codec.pack(box[0]))
    survey = _survey(box)
    is_kept = _may_stay_live(survey) and not call.services.output_is_wanted(
        call.address, call.output
    )
    if is_kept and ownership.make_private(box):
        return values.set_output(call, _hold(call, box, survey))
    if (packed := _try_to_pack(call, box, survey)) is not None:
        return _store(call, box, packed)
    if not is_kept and ownership.make_private(box):
        return values.set_output(call, _hold(call, box, survey))
    # The template has copies of those parts that can be copied.
    return values.set_output(call, values.Held([], survey, Template(box.pop())))
