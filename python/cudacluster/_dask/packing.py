"""Finds the nodes that only pass their inputs on, as they are or in a dict, a list or a tuple.

XGBoost and LightGBM pack each partition with its labels in this way, and then train wherever the
packs lie. If idle workers took such tasks, they would copy the data and spread it unevenly.
"""

from typing import Any

from dask._task_spec import Alias, DataNode, NestedContainer, Task

from cudacluster._binding import capi
from cudacluster._dask import stores


def _only_packs(node: Any) -> bool:
    if not isinstance(node, Task):
        return isinstance(node, Alias | DataNode)  # A literal is a task if it has futures in it.
    if stores.is_fused(node):
        return all(map(_only_packs, node.args[0].values()))
    func = node.func
    if not (func is dict or func is list or func is tuple or isinstance(node, NestedContainer)):
        return False
    return all(_only_packs(each) for each in node.args if isinstance(each, Task))


def adjust(task: capi.Task, node: Any) -> capi.Task:
    """Returns the cc_task for the node. Other nodes share the given one, which stays as it is."""
    if not _only_packs(node):
        return task
    staying = capi.Task.from_buffer_copy(task)
    staying.flags |= capi.TASK_STAY_WITH_INPUTS
    return staying
