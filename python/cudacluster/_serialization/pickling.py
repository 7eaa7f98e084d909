"""Pickles values and calls, and keeps their large buffers, device arrays and futures out of band.

Unpickling finds the arrays and the futures' results again through the thread's `context`.
"""

import copyreg
import io
import pickle
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import cloudpickle

from cudacluster._serialization import (
    arrays,
    broadcasts,
    by_value,
    cupy_ufuncs,
    device_objects,
    local_stores,
)
from cudacluster._serialization.unpickler import Unpickler

# The name under which a Python worker registers the function that runs pickled calls.
TASK_FUNCTION = b"python"

# Smaller buffers stay in the pickle, where they cost less than a frame does.
SMALLEST_FRAME = 16384

# This byte goes before a pickle whose persistent ids are the indexes of a task's inputs.
_WITH_LITERALS = b"L"

ArrayReader = Callable[[int, arrays.Layout], Any]


class _Context(threading.local):
    # While a task is being pickled, `inputs` maps each of its futures to its index as an input.
    inputs: dict[Any, int] | None = None
    target: Any = None  # This Pickled takes the arrays that plain pickle meets.
    read_array: ArrayReader | None = None
    read_input: Callable[[int, arrays.Layout | None], Any] | None = None


context = _Context()


class FutureOutsideTask(TypeError):
    pass


def _array(index: int, *layout: Any) -> Any:
    assert context.read_array is not None
    return context.read_array(index, arrays.Layout(*layout))


def _input(index: int, layout: arrays.Layout | None) -> Any:
    assert context.read_input is not None
    return context.read_input(index, layout)


def reduce_future(future: Any, layout: arrays.Layout | None) -> tuple[Any, ...]:
    if context.inputs is None:
        raise FutureOutsideTask("a future can be pickled only as a part of a task")
    return _input, (context.inputs.setdefault(future, len(context.inputs)), layout)


class Pickled:
    """A pickle, the buffers that it takes in order, and the arrays that it takes by index."""

    def __init__(self) -> None:
        self.data = b""
        self.buffers: list[arrays.Frame] = []
        self.arrays: list[arrays.Frame] = []
        self.has_device_objects = False

    @property
    def is_self_contained(self) -> bool:
        return not self.buffers and not self.arrays

    def keeps_buffer(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes >= SMALLEST_FRAME:
            self.buffers.append(arrays.host_frame(view))
        return view.nbytes < SMALLEST_FRAME

    def reduce_array(self, array: Any) -> Any:
        if broadcasts.is_broadcast(array):
            return broadcasts.reduce(array)
        if type(array).__module__ == "numpy":
            return arrays.as_writable(array).__reduce_ex__(5)
        parts = arrays.split(array)
        if parts is None:
            return array.__reduce_ex__(5)
        return self._take(*parts)

    def _take(self, layout: arrays.Layout, frame: arrays.Frame) -> Any:
        self.arrays.append(frame)
        return _array, (len(self.arrays) - 1, *layout)

    def reduce_device_object(self, value: Any) -> Any:
        """Returns NotImplemented for any other value."""
        reduce = device_objects.reducer_of(type(value))
        if reduce is None:
            return NotImplemented
        self.has_device_objects = True
        parts = arrays.split(value)
        try:
            return reduce(value) if parts is None else self._take(*parts)
        except NotImplementedError:  # As in distributed, a serializer may decline a value.
            return NotImplemented


class _DevicePickler(pickle.Pickler):
    """A table of reducers cannot name these objects, which are known by their methods."""

    reducer_override: Callable[[Any], Any]


class _CloudPickler(by_value.Pickler):
    target: Pickled

    def reducer_override(self, value: Any) -> Any:
        if arrays.is_array(value):
            return self.target.reduce_array(value)
        if type(value).__name__ == "ufunc" and type(value) is cupy_ufuncs.loaded_type():
            return cupy_ufuncs.reduce(value)
        reduced = self.target.reduce_device_object(value)
        if reduced is NotImplemented:
            reduced = local_stores.reduce(value)
        return super().reducer_override(value) if reduced is NotImplemented else reduced


class _SubstitutingPickler(_CloudPickler):
    substitute: Callable[[Any], int | None]

    def persistent_id(self, value: Any) -> int | None:
        return self.substitute(value)


class _SubstitutingUnpickler(Unpickler):
    def persistent_load(self, index: int) -> Any:
        return _input(index, None)


def _reduce_array(array: Any) -> Any:
    return context.target.reduce_array(array)


@lru_cache(1)
def _reducers(*counts: int) -> dict[type, Any] | None:
    """Returns None if no array can exist. `counts` change when the answer may have."""
    own: dict[type, Any] = dict.fromkeys(arrays.loaded_types(), _reduce_array)
    if (ufunc := cupy_ufuncs.loaded_type()) is not None:
        own[ufunc] = cupy_ufuncs.reduce
    return copyreg.dispatch_table | own if own else None


def _dump_plainly(value: Any) -> Pickled:
    pickled = Pickled()
    reducers = _reducers(len(sys.modules), len(copyreg.dispatch_table))
    if reducers is None:
        pickled.data = pickle.dumps(value, 5, buffer_callback=pickled.keeps_buffer)
        return pickled
    file = io.BytesIO()
    pickler = _DevicePickler(file, 5, buffer_callback=pickled.keeps_buffer)
    if device_objects.may_exist():
        pickler.reducer_override = pickled.reduce_device_object
    pickler.dispatch_table = reducers
    outer, context.target = context.target, pickled
    try:
        pickler.dump(value)
    finally:
        context.target = outer
    pickled.data = file.getvalue()
    return pickled


def _dump_by_value(value: Any) -> Pickled:
    pickled = Pickled()
    file = io.BytesIO()
    pickler = _CloudPickler(file, 5, buffer_callback=pickled.keeps_buffer)
    pickler.target = pickled
    pickler.dump(value)
    pickled.data = file.getvalue()
    return pickled


def _needs_cloudpickle(data: bytes) -> bool:
    for module in local_stores.MODULES:
        if module in sys.modules and module.encode() in data:
            return True
    return b"__main__" in data


def dump(value: Any) -> Pickled:
    """Plain pickle is several times faster, so it is tried first."""
    if not cloudpickle.list_registry_pickle_by_value():
        try:
            pickled = _dump_plainly(value)
        except (pickle.PicklingError, AttributeError, TypeError):
            pass
        else:
            if not _needs_cloudpickle(pickled.data):
                return pickled
    return _dump_by_value(value)


def dump_with_members(
    value: Any, substitute: Callable[[Any], int | None] | None = None
) -> tuple[Pickled, dict[int, Any]]:
    """Also returns the pickler's memo, which has a pair for each object's id, the object second.

    `substitute` sees each object first, and may return the index of an input that stands for it.
    """
    file = io.BytesIO()
    pickled = Pickled()
    if substitute is None:
        pickler = _CloudPickler(file, 5, buffer_callback=pickled.keeps_buffer)
    else:
        file.write(_WITH_LITERALS)
        pickler = _SubstitutingPickler(file, 5, buffer_callback=pickled.keeps_buffer)
        pickler.substitute = substitute
    pickler.target = pickled
    pickler.dump(value)
    pickled.data = file.getvalue()
    members: dict[int, Any] = pickler.memo.copy()
    # The pickler refers to itself, so what it holds would otherwise wait for the collector.
    pickler.clear_memo()
    pickler.__dict__.clear()
    return pickled, members


def _numbered(first: Sequence[Any]) -> dict[Any, int]:
    """An item that is there twice keeps both places."""
    inputs: dict[Any, int] = {}
    for index, each in enumerate(first):
        inputs[object() if each in inputs else each] = index
    return inputs


@contextmanager
def collecting_inputs(first: Sequence[Any] = ()) -> Iterator[dict[Any, int]]:
    inputs = _numbered(first)
    outer, context.inputs = context.inputs, inputs
    try:
        yield inputs
    finally:
        context.inputs = outer


def dump_task(value: Any, first: Sequence[Any] = ()) -> tuple[Pickled, list[Any]]:
    """Returns the pickle and the task's inputs: `first`, and then the value's other futures."""
    inputs = _numbered(first)
    outer, context.inputs = context.inputs, inputs
    try:
        return dump(value), [*first, *list(inputs)[len(first) :]]
    finally:
        context.inputs = outer


def has_literals(data: bytes | memoryview) -> bool:
    return data[0] == _WITH_LITERALS[0]


def is_future_loader(function: Any) -> bool:
    """Whether a pickle that names this function has a future in it."""
    return function is _input


def loads(data: bytes | memoryview, buffers: list[memoryview] | None = None) -> Any:
    if has_literals(data):
        return _SubstitutingUnpickler(io.BytesIO(data[1:]), buffers=buffers).load()
    if type(data) is bytes and pickle.STACK_GLOBAL not in data:  # It imports nothing.
        return pickle.loads(data, buffers=buffers)
    return Unpickler(io.BytesIO(data), buffers=buffers).load()


def load(data: bytes | memoryview, buffers: list[memoryview], read_array: ArrayReader) -> Any:
    outer, context.read_array = context.read_array, read_array
    try:
        return loads(data, buffers)
    finally:
        context.read_array = outer
