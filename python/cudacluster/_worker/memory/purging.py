"""Frees the memory that libraries and unreachable objects hold, when nothing more can spill."""

import gc
import math
import threading
import time
from collections.abc import Callable

from cudacluster._worker.memory.native import allocator

# After a search that has freed nothing, the next waits this many times as long as that one took.
_PAUSE_FACTOR = 10

# The worker waits this many seconds for a purge that has stopped to wait for something.
_PATIENCE = 0.5

# Each of these empties a library's caches. Its argument says whether it may take long to find them.
purgers: list[Callable[[bool], None]] = []

_next_search = -math.inf
_purging: threading.Thread | None = None


def _purge(is_last_try: bool) -> None:
    """A task that runs past the limit comes here for each new block, so the slow part is rationed."""
    global _next_search
    start, before = time.monotonic(), allocator().unused_bytes()
    may_search = is_last_try or start >= _next_search
    for purger in purgers:
        purger(may_search)
    if may_search:
        gc.collect()
        end = time.monotonic()
        has_freed = allocator().unused_bytes() > before
        _next_search = end if has_freed else end + _PAUSE_FACTOR * (end - start)


def purge(is_last_try: bool) -> None:
    """A last try is on the thread that needs the memory, and any other on one that tasks wait for.

    A finalizer may need a lock that such a task holds, so it must not hold that thread up for long.
    """
    global _purging
    if is_last_try:
        _purge(True)
    elif _purging is None or not _purging.is_alive():
        _purging = threading.Thread(target=_purge, args=(False,), name="cc-purge", daemon=True)
        _purging.start()
        _purging.join(_PATIENCE)
