"""A bar that shows how many of some futures have ended."""

import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from cudacluster._client.future import Future
from cudacluster._client.timing import Timeout
from cudacluster._client.waits.waiting import futures_of

_WIDTH = 40


def _follow(futures: list[Future], interval: Timeout, show: Callable[[int, str], object]) -> None:
    start = time.monotonic()
    pending = futures
    while True:
        pending = [future for future in pending if not future.done()]
        n_done = len(futures) - len(pending)
        show(n_done, f"{n_done} of {len(futures)} done, {time.monotonic() - start:.1f} s")
        if not pending:
            return
        try:
            pending[-1].client.connection.find_settled([pending[-1].id], interval)
        except ConnectionError:
            return


def _notebook() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython if ipython is not None and hasattr(ipython.get_ipython(), "kernel") else None


def progress(
    *futures: Any, notebook: bool | None = None, interval: Timeout = 0.1, **options: Any
) -> Any:
    """Shows a bar for futures and persisted collections.

    In a notebook it returns at once, and the bar goes on. Elsewhere it returns when all have ended.
    """
    found = futures_of(futures)
    if not all(isinstance(each, Future) for each in found):
        theirs = sys.modules["distributed"].progress
        return theirs(found, notebook=notebook, interval=interval, **options)
    total = max(len(found), 1)
    ipython = None if notebook is False else _notebook()
    if ipython is None:

        def write(n_done: int, text: str) -> None:
            print(f"\r[{'#' * (_WIDTH * n_done // total):{_WIDTH}}] {text}", end="", flush=True)

        _follow(found, interval, write)
        print()
        return None
    output = ipython.display.display(ipython.display.HTML(""), display_id=True)

    def update(n_done: int, text: str) -> None:
        bar = f'<progress value="{n_done}" max="{total}"></progress> {text}'
        output.update(ipython.display.HTML(bar))

    threading.Thread(target=_follow, args=(found, interval, update), daemon=True).start()
    return None
