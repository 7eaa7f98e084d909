"""Runs the coroutines of `async def` tasks.

Each of a worker's threads keeps one event loop, so what a task binds to it serves later tasks.
"""

import threading
from contextvars import copy_context
from types import CoroutineType
from typing import Any

from cudacluster._worker import hooks

_thread = threading.local()


def resolve(result: Any) -> Any:
    """Runs a coroutine and returns its result. Any other value is returned as it is."""
    if type(result) is not CoroutineType:
        return result
    if outcome := hooks.await_elsewhere(result):
        return outcome[0]
    if not hasattr(_thread, "runner"):
        import asyncio  # It takes longer to import than all the rest of a worker.

        _thread.runner = asyncio.Runner()
    return _thread.runner.run(result, context=copy_context())
