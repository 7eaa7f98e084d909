"""What the Worker knows of the task that is calling it, on the task's thread or in its coroutine."""

import sys
from contextvars import ContextVar
from typing import Any

from cudacluster._client.submission import label_of
from cudacluster._serialization.inspection import Keyed
from cudacluster._worker.running_call import RunningCall


class TaskScope:
    def __init__(self, key: Any) -> None:
        self.key = key
        self.has_logged = False


scope: ContextVar[TaskScope | None] = ContextVar("scope", default=None)


def key_of(call: RunningCall) -> Any:
    """Returns the key that the task's future has."""
    if (key := call.key) is not None:
        return key
    function = call.function
    graph_node = getattr(sys.modules.get("dask._task_spec"), "GraphNode", Keyed)
    if isinstance(function, (Keyed, graph_node)):
        return function.key
    return f"{label_of(function)}-{call.task_id:x}"
