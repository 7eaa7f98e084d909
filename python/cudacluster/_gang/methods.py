"""The methods of `Client` for gangs. They import the rest of this folder when they are called."""

import importlib
from collections.abc import Callable, Iterable
from typing import Any

from cudacluster._client.future import Future
from cudacluster._client.owner import Owner


def _submitting() -> Any:
    return importlib.import_module("cudacluster._gang.submitting")


class GangMethods(Owner):
    """Each method takes the options of `submit` that are for the scheduler, such as `workers`."""

    def submit_gang(
        self,
        func: Callable[..., Any],
        /,
        *iterables: Iterable[Any],
        n_members: int | None = None,
        **kw: Any,
    ) -> list[Future]:
        """Works like `map`, but the calls start together, each on another worker, or none does.

        Without iterables there are `n_members` calls, or one for each present worker. The function
        may use `cudacluster.gang` and `torch.distributed`. If one call fails, all do, and if a
        worker dies, all run again.
        """
        return list(_submitting().submit_gang(self, func, iterables, n_members, kw))

    def allreduce(self, arrays: Iterable[Any], op: str = "sum", **options: Any) -> list[Future]:
        """Returns for each array the reduction of all, by "sum", "prod", "min", "max" or "avg"."""
        return list(_submitting().submit_collective(self, "allreduce", arrays, options, op=op))

    def broadcast(self, array: Any, n_members: int | None = None, **options: Any) -> list[Future]:
        """Returns copies of the array on so many workers, or on each present one."""
        return list(_submitting().submit_broadcast(self, array, n_members, options))

    def allgather(self, arrays: Iterable[Any], **options: Any) -> list[Future]:
        """Returns for each array all of them, joined along the first axis."""
        return list(_submitting().submit_collective(self, "allgather", arrays, options))

    def reduce_scatter(
        self, arrays: Iterable[Any], op: str = "sum", **options: Any
    ) -> list[Future]:
        """Returns the reduction of the N arrays, cut into N equal parts along the first axis."""
        return list(_submitting().submit_collective(self, "reduce_scatter", arrays, options, op=op))

    def alltoall(self, arrays: Iterable[Any], **options: Any) -> list[Future]:
        """Cuts each of the N arrays into N equal parts. Result r joins part r of them all."""
        return list(_submitting().submit_collective(self, "alltoall", arrays, options))
