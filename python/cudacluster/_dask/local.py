"""Lets Dask's local schedulers compute with persisted collections, whose chunks are futures."""

from collections.abc import Hashable
from typing import Any

from dask._task_spec import DataNode, Task
from dask.callbacks import Callback

from cudacluster._binding import secession
from cudacluster._client.future import Future
from cudacluster._dask import stores


def _fetch_futures(nodes: dict[Hashable, Any]) -> dict[Hashable, Any]:
    """Replaces each future among the nodes with a task that gets its result.

    A task that computes on a pool's threads must wait here, where it can give up its slot.
    """
    for key, node in nodes.items():
        if isinstance(node, DataNode) and isinstance(node.value, Future):
            if secession.task.address is not None:
                node.value.failure()
            nodes[key] = Task(key, node.value.fetch)
        elif stores.is_fused(node):
            nodes[key] = Task(key, node.func, _fetch_futures(dict(node.args[0])), *node.args[1:])
    return nodes


callback = Callback(start=_fetch_futures)  # type: ignore[no-untyped-call]
