"""The record of a client's graphs, which the gateway lists in `computations` once it runs."""

import importlib
import os
import sys
import time
import traceback
from collections import deque
from typing import Any

_MAX_UNREPORTED = 100
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def _calling_code() -> tuple[Any, ...]:
    """Returns as many frames of the program as Dask's settings ask for, by default none."""
    count = sys.modules["dask.config"].get("distributed.diagnostics.computations.nframes", 0)
    if not count:
        return ()
    try:
        read_frames = importlib.import_module("distributed").Client._get_computation_code
    except ImportError:
        return ()
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_stack(sys._getframe())]
    found = read_frames(nframes=count + sum(file.startswith(_PACKAGE) for file in files))
    return tuple(each for each in found if not each.filename.startswith(_PACKAGE))[-count:]


class Computations:
    """The start and the code of each recent graph that the gateway has not been told of."""

    def __init__(self) -> None:
        self._unreported: deque[tuple[float, tuple[Any, ...]]] = deque(maxlen=_MAX_UNREPORTED)

    def add(self) -> None:
        self._unreported.append((time.time(), _calling_code()))

    def take(self) -> list[tuple[float, tuple[Any, ...]]]:
        return [self._unreported.popleft() for _ in range(len(self._unreported))]
