"""Frees what a task's frames hold, where a module that the task imported has kept those.

Many modules keep the ImportError of an optional dependency. Its traceback keeps every frame that was
on the stack, and so the task's inputs, for as long as the worker lives.
"""

from contextlib import suppress
from types import FrameType

from cudacluster._worker.memory.native import allocator


def _is_below(frame: FrameType | None, top: FrameType) -> bool:
    while frame is not None and (frame := frame.f_back) is not top:
        pass
    return frame is not None


def clear_below(top: FrameType) -> None:
    """Clears the frames that were called from `top` and have ended. It walks the whole heap."""
    for each in allocator().find_instances(FrameType):
        if _is_below(each, top):
            with suppress(RuntimeError):  # The frame is still running.
                each.clear()
