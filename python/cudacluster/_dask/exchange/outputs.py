"""Nodes for a task with several outputs, which Dask's graphs have no word for.

To any other scheduler these are a task that returns a tuple, and calls that each take an item of it.
The cluster runs a Split as one task with an output for each item, and a pick as no task at all.
"""

from collections.abc import Hashable
from typing import Any

from dask._task_spec import Task, TaskRef


class Split(Task):
    """Returns a tuple, which only picks read."""

    __slots__ = ()

    @property
    def block_fusion(self) -> bool:
        return True


def pick(values: tuple[Any, ...], index: int, count: int) -> Any:
    return values[index]


def output_of(split: TaskRef, index: int, count: int, key: Hashable = None) -> Task:
    """Returns one of a Split's `count` outputs: a node, or with no key another node's argument."""
    return Task(key, pick, split, index, count)
