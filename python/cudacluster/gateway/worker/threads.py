"""Gives a task's thread what distributed's own threads have, once distributed has been imported.

That is `get_worker()`, `thread_state`, `secede()`, `rejoin()` and `Reschedule`. None of it starts the
Worker until a task asks for that.
"""

import threading
import time
from contextvars import ContextVar
from typing import Any

import distributed.worker
from distributed import threadpoolexecutor
from distributed.exceptions import Reschedule
from distributed.utils import thread_state  # type: ignore[attr-defined]

from cudacluster._binding import secession
from cudacluster._worker import hooks
from cudacluster._worker.running_call import RunningCall, current
from cudacluster.gateway.worker.host import UNAVAILABLE, host
from cudacluster.gateway.worker.scope import TaskScope, key_of, scope

# A task that has raised Reschedule leaves its place to others for at least this many seconds.
_RESCHEDULE_PAUSE = 0.01


class _ExecutionState(dict[str, Any]):
    """Stands for the Worker's `execution_state`. Some libraries only ask whether there is one."""

    def __missing__(self, name: str) -> Any:
        return host.start().execution_state[name]


class _Slots:
    """Has the members of distributed's thread pool that its secede() and rejoin() use."""

    def __init__(self) -> None:
        self._threads = self
        self._rejoin_lock = threading.Lock()
        self._rejoin_list: list[tuple[threading.Thread, threading.Event]] = []

    def remove(self, thread: threading.Thread) -> None:
        if not secession.has_slot():
            raise KeyError(thread)  # By this worker_client() learns that the task has seceded.
        secession.secede()

    def _adjust_thread_count(self) -> None:
        """The library starts the threads that it needs."""

    def submit(self, function: Any) -> None:
        """rejoin() calls this after it has listed its thread, and then waits for the event."""
        _, event = self._rejoin_list.pop()
        secession.rejoin()
        event.set()


class _Observer(hooks.Observer):
    _EXECUTION_STATE = _ExecutionState()

    def enter(self, call: RunningCall) -> None:
        if not hasattr(threadpoolexecutor.thread_state, "executor"):
            threadpoolexecutor.thread_state.executor = _Slots()
            thread_state.execution_state = self._EXECUTION_STATE
        thread_state.key = key = key_of(call)
        thread_state.start_time = time.time()
        scope.set(TaskScope(key))
        if host.worker is not None and not call.is_inspection:
            host.worker.report_states(key, "released", "waiting", "ready", "executing")

    def leave(self, call: RunningCall, error: BaseException | None) -> bool:
        task = scope.get()
        scope.set(None)
        is_rescheduled = isinstance(error, Reschedule)
        if host.worker is not None and task is not None:
            if not call.is_inspection:
                end = "released" if is_rescheduled else "memory" if error is None else "error"
                host.worker.report_states(task.key, "executing", end)
            if task.has_logged:
                host.submit(host.worker.flush_events()).result()
        if is_rescheduled:
            with secession.seceded():
                time.sleep(_RESCHEDULE_PAUSE)
        return is_rescheduled


def _catch_up() -> None:
    """Enters a task that began before distributed was imported."""
    call = current.call
    if call is not None and call.function is not None and scope.get() is None:
        _OBSERVER.enter(call)


class _WorkerOnDemand:
    """Takes the place of the context variable that distributed.get_worker() reads.

    Programs import that function by name, and it has no hook. A plain value in the variable would
    need a running Worker, and so a gateway, for every task of a process that has imported Dask.
    """

    def __init__(self, variable: ContextVar[Any]) -> None:
        self._variable = variable
        self.set, self.reset = variable.set, variable.reset

    def get(self) -> Any:
        if (worker := self._variable.get(None)) is not None:
            return worker
        if current.call is None:
            return host.worker or self._variable.get()
        _catch_up()
        try:
            return host.start()
        except UNAVAILABLE as error:
            raise ValueError(f"No worker found: {error}") from error


_OBSERVER = _Observer()


def install() -> None:
    module: Any = distributed.worker
    module._worker_cvar = _WorkerOnDemand(module._worker_cvar)
    hooks.observer = _OBSERVER
    _catch_up()
