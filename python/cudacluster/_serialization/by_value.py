"""A cloudpickle that also pickles tracebacks and ctypes arrays, and marks code with its version of Python."""

import ctypes
import io
import operator
import sys
import traceback
from collections.abc import Iterator
from types import CodeType, FunctionType, TracebackType
from typing import Any

import cloudpickle

_VERSION = "{}.{}".format(*sys.version_info)
_ARRAY_METACLASS = type(ctypes.Array)  # No module has it by name.


def _code(version: str, *fields: Any) -> CodeType:
    """Refuses the bytecode of another version of Python, which would crash the process."""
    if version != _VERSION:
        raise RuntimeError(
            f"a function that was pickled by Python {version} cannot run in Python {_VERSION} "
            f"({sys.executable}): the client and the workers need the same version"
        )
    return CodeType(*fields)


def _placeholder() -> Iterator[None]:
    yield


def _traceback(entries: list[tuple[str, str, str, int]]) -> TracebackType | None:
    """Builds a traceback of frames that have never run, so they keep no caller's stack alive."""
    made = None
    for module, file, function, line in reversed(entries):
        code = _placeholder.__code__.replace(
            co_filename=file, co_name=function, co_qualname=function, co_firstlineno=line
        )
        frame = FunctionType(code, {"__name__": module, "__file__": file})().gi_frame
        made = TracebackType(made, frame, -1, line)
    return made


def _entries(frames: TracebackType) -> list[tuple[str, str, str, int]]:
    return [
        (
            str(frame.f_globals.get("__name__")),
            frame.f_code.co_filename,
            frame.f_code.co_name,
            line or 0,
        )
        for frame, line in traceback.walk_tb(frames)
    ]


def _is_made_by_multiplying(kind: Any) -> bool:
    return kind is not ctypes.Array and kind is kind._type_ * kind._length_


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            return _code, (_VERSION, *self.dispatch_table[CodeType](value)[1])
        if type(value) is TracebackType:
            return _traceback, (_entries(value),)
        if value is _ARRAY_METACLASS:
            return type, (ctypes.Array,)
        if type(value) is _ARRAY_METACLASS and _is_made_by_multiplying(value):
            return operator.mul, (value._type_, value._length_)
        return super().reducer_override(value)


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    Pickler(file, 5).dump(value)
    return file.getvalue()
