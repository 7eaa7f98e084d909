"""Warns of a call or a graph that has much data in it, by `distributed`'s setting for that."""

import importlib
import sys
import warnings
from types import FrameType

_SETTING = "distributed.admin.large-graph-warning-threshold"
_DEFAULT_THRESHOLD = 10_000_000


def _threshold() -> int:
    config = sys.modules.get("dask.config")
    given = config.get(_SETTING, None) if config is not None else None
    if given is None:
        return _DEFAULT_THRESHOLD
    return int(importlib.import_module("dask.utils").parse_bytes(given))


def _is_ours_or_dasks(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").partition(".")[0] in ("cudacluster", "dask")


def warn_if_large(size: int) -> None:
    """The warning points to the program's own line, and starts as filters for Dask's expect."""
    if size == 0 or size <= _threshold():
        return
    frame, level = sys._getframe(), 1
    while _is_ours_or_dasks(frame) and frame.f_back is not None:
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"Sending large graph of size {size / 1e6:.1f} MB. The client reads and hashes its data "
        "for each call: scatter the data once, or load it in a task.",
        stacklevel=level,
    )
