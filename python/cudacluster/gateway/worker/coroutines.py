"""Runs an `async def` task on the Worker's loop, if it uses distributed or the worker's client.

distributed's locks, queues and actors can be awaited only there. Any other coroutine stays on its
task's thread, where it runs in parallel with others and needs no gateway. The choice is made from
the task's code and arguments, so it is the same on every worker.
"""

import threading
from collections.abc import Coroutine
from contextlib import nullcontext
from itertools import chain
from types import FunctionType, ModuleType
from typing import Any

from cudacluster._binding import secession
from cudacluster._worker.live import kinds
from cudacluster._worker.running_call import current
from cudacluster.gateway.worker.host import UNAVAILABLE, host

_TELLTALE_NAMES = {"distributed", "dask.distributed", "get_client", "get_worker", "worker_client"}


def _is_of_distributed(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ in _TELLTALE_NAMES
    definition = value if isinstance(value, type | FunctionType) else type(value)
    return str(definition.__module__).partition(".")[0] == "distributed"


def _uses_distributed(coroutine: Any) -> bool:
    """Looks at the arguments, the code, and the functions of its module that the code calls."""
    frame = coroutine.cr_frame
    seen = {frame.f_code}
    pending = [(frame.f_code, list(frame.f_locals.values()))]
    while pending:
        code, arguments = pending.pop()
        names = kinds.names_in(code)
        if not names.isdisjoint(_TELLTALE_NAMES):
            return True
        for value in chain(arguments, map(frame.f_globals.get, names)):
            if _is_of_distributed(value):
                return True
            is_sibling = isinstance(value, FunctionType) and value.__globals__ is frame.f_globals
            if is_sibling and value.__code__ not in seen:
                seen.add(value.__code__)
                pending.append((value.__code__, []))
    return False


def await_if_it_uses_distributed(coroutine: Coroutine[Any, Any, Any]) -> list[Any]:
    """Returns a list with the result, or an empty one if the task's thread is to run it.

    The task keeps its slot until it ends or asks for the client, whose tasks may need that slot.
    """
    if current.call is None or not _uses_distributed(coroutine):
        return []
    try:
        host.start()
    except UNAVAILABLE:
        return []  # Without distributed or a gateway, the worker's client still works.
    wake_up = threading.Event()
    token = secession.ask_to_secede.set(wake_up.set)
    outcome = host.submit(coroutine)  # It takes a copy of this thread's context.
    secession.ask_to_secede.reset(token)
    outcome.add_done_callback(lambda _: wake_up.set())
    wake_up.wait()
    with nullcontext() if outcome.done() else secession.seceded():
        return [outcome.result()]
