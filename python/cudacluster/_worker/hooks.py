"""The points at which higher layers take part in running tasks. Each is empty until it is needed."""

import threading
from collections.abc import Callable, Coroutine
from typing import Any

from cudacluster._serialization.programs import Program
from cudacluster._worker.running_call import RunningCall


class Observer:
    """Is told of each task, on the task's thread."""

    def enter(self, call: RunningCall) -> None:
        """The task's function is about to be called."""

    def leave(self, call: RunningCall, error: BaseException | None) -> bool:
        """The function has returned or raised. Returns whether it is to be called again."""
        return False


observer: Observer | None = None
# Unless this is set, the observer need not hear of a task whose work kernels do.
reports_tasks = False

# This takes a cc_call's address and the pickle of the task's parameters, which is empty if there are
# none. It returns whether it has done the task's work, so that no step need run.
Lowered = Callable[[int, bytes], bool]

# The worker shows this each program that it keeps. It returns the program to run in its place.
lower: Callable[[Program], tuple[Program, Lowered | None]] | None = None

# This may take a task's coroutine to another loop. It returns a list with the result if it did.
await_elsewhere: Callable[[Coroutine[Any, Any, Any]], list[Any]] = lambda coroutine: []

# No task is unpickled until all of these have returned. One that raises fails that task, and is
# called again for the next.
preparations: list[Callable[[], None]] = []
_preparing = threading.Lock()


def prepare() -> None:
    with _preparing:
        while preparations:
            preparations[0]()
            del preparations[0]
