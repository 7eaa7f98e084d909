"""What a cluster manager asks of its scheduler: which workers come and go, and how many it needs."""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed.batched import BatchedSend
from distributed.comm.core import Comm, CommClosedError

from cudacluster.gateway.core.roster import Member
from cudacluster.gateway.core.threads import in_thread

# A function that has never finished is taken to run for so many seconds.
UNKNOWN_DURATION = 0.5
# More workers are wanted once objects take this share of the memory.
CROWDED = 0.6


def _seconds_of_work(function: dict[str, Any]) -> float:
    n_ended = function["done"] + function["failed"]
    duration = function["seconds"] / n_ended if n_ended else UNKNOWN_DURATION
    return float(duration * (function["waiting"] + function["queued"] + function["sent"]))


def _total(members: list[Member], field: str) -> int:
    return sum(each.status[field] for each in members)


class Scaling:
    def __init__(self, gateway: Any) -> None:
        self._gateway = gateway
        self._roster = gateway.roster
        self._subscribers: list[BatchedSend] = []
        self._roster.on_join.append(
            lambda member: self._tell("add", {"workers": {member.address: member.state.identity()}})
        )
        self._roster.on_leave.append(lambda member: self._tell("remove", member.address))
        gateway.handlers.update(
            subscribe_worker_status=self.subscribe,
            adaptive_target=self.target,
            workers_to_close=self.workers_to_close,
        )

    def subscribe(self, comm: Comm) -> Any:
        stream = BatchedSend(interval="5ms")
        stream.start(comm)
        self._subscribers.append(stream)
        return self._gateway.identity()

    def _tell(self, change: str, detail: Any) -> None:
        self._subscribers = [each for each in self._subscribers if not each.closed()]
        for stream in self._subscribers:
            with suppress(CommClosedError):
                stream.send([change, detail])

    def teardown(self) -> None:
        for stream in self._subscribers:
            stream.abort()

    async def target(self, target_duration: float | str | None = None) -> int:
        """Returns how many workers would finish the present tasks in about that time."""
        span = target_duration or dask.config.get("distributed.adaptive.target-duration")
        await self._roster.refresh()
        status = await in_thread(self._gateway.client.connection.describe)
        members = self._roster.select()
        tasks = status["tasks"]
        n_ready = tasks["queued"] + tasks["sent"]
        work = sum(map(_seconds_of_work, status["functions"]))
        n_threads = min(math.ceil(work / parse_timedelta(span)), n_ready)
        threads_per_worker = _total(members, "nthreads") / len(members) if members else 1
        wanted = math.ceil(n_threads / threads_per_worker)
        # A task with a large argument is not submitted until a worker has taken that.
        if n_ready or tasks["waiting"] or status["put_lacks_worker"]:
            wanted = max(wanted, 1)
        if _total(members, "object_bytes") > CROWDED * _total(members, "memory_bytes"):
            wanted = max(wanted, 2 * len(members))
        return max(wanted, len(members) - len(self._choose(members)))

    async def workers_to_close(
        self,
        memory_ratio: float | None = None,
        n: int | None = None,
        key: bytes | None = None,
        minimum: int | None = None,
        target: int | None = None,
        attribute: str = "address",
    ) -> list[Any]:
        await self._roster.refresh()
        members = self._roster.select()
        if n is None and target is not None:
            n = max(len(members) - target, 0)
        group_of = pickle.loads(key) if key else None
        chosen = self._choose(members, n, memory_ratio or 2, minimum or 0, group_of)
        return [getattr(each.state, attribute) for each in chosen]

    @staticmethod
    def _choose(
        members: list[Member],
        n: int | None = None,
        memory_ratio: float = 2,
        minimum: int = 0,
        group_of: Callable[[Any], Any] | None = None,
    ) -> list[Member]:
        """Chooses whole groups, the idle and empty first.

        With `n` it takes up to so many workers. Otherwise it takes idle ones, for as long as the
        rest have `memory_ratio` times the memory that all objects need.
        """
        groups: dict[Any, list[Member]] = defaultdict(list)
        for member in members:
            groups[group_of(member.state) if group_of else member.id].append(member)
        room = _total(members, "memory_bytes") - memory_ratio * _total(members, "object_bytes")
        most = len(members) - minimum if n is None else min(n, len(members) - minimum)
        chosen: list[Member] = []
        for group in sorted(
            groups.values(),
            key=lambda each: (_total(each, "tasks_sent") > 0, _total(each, "object_bytes")),
        ):
            room -= _total(group, "memory_bytes")
            is_needed = n is None and (room < 0 or _total(group, "tasks_sent") > 0)
            if is_needed or len(chosen) + len(group) > most:
                break
            chosen += group
        return chosen
