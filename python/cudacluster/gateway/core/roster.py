"""The cluster's workers as `distributed` describes them, from the native scheduler's status."""

import math
from collections.abc import Callable, Iterable
from itertools import islice
from operator import itemgetter
from time import monotonic, time
from typing import Any
from urllib.parse import urlsplit

from distributed.core import Status
from distributed.scheduler import WorkerState

from cudacluster._client.connection import aliases_of
from cudacluster._client.future import Future
from cudacluster._client.methods import whereabouts
from cudacluster.client import Client
from cudacluster.gateway.access import TLS_SCHEME
from cudacluster.gateway.core.threads import in_thread

_STATUSES = {"running": Status.running, "retiring": Status.closing_gracefully}


class AbsentWorker(ValueError):
    """No worker has any of some names or hosts, though one that joins later may."""


class Member:
    def __init__(self, status: dict[str, Any]) -> None:
        self.id: int = status["id"]
        self.address: str = status["address"]
        self.name: str = status["name"]
        self.state = WorkerState(
            address=self.address,
            status=Status.running,
            pid=status["pid"],
            name=self.name,
            nthreads=status["nthreads"],
            memory_limit=status["memory_bytes"],
            local_directory="",
            # A client asks to restart only a worker with a nanny, whose job the launcher does.
            nanny=self.address if status.get("launcher") else None,
            server_id=f"worker-{self.id}",
        )
        self.status = status
        self.update(status)

    def update(self, status: dict[str, Any]) -> None:
        before, self.status = self.status, status
        seconds = max(time() - self.state.last_seen, 1e-3)
        traffic = {
            rate: (status[total] - before[total]) / seconds
            for rate, total in (("read_bps", "bytes_received"), ("write_bps", "bytes_sent"))
        }
        self.state.nbytes = status["object_bytes"]
        self.state.status = _STATUSES[status["state"]]
        self.state.last_seen = time()
        memory = status["memory"]
        self.state.metrics = {
            "host_net_io": traffic,
            "managed_bytes": status["object_bytes"],
            "memory": memory["pool_bytes"] + memory["host_bytes"],
            "spilled_bytes": {"memory": memory["disk_bytes"], "disk": memory["disk_bytes"]},
            "task_counts": {"executing": min(status["tasks_sent"], status["nthreads"])},
        }

    def answers_to(self, name: object) -> bool:
        """Whether `name` is an alias of the worker, or its host."""
        hosts = self.state.host, self.status["host"]
        return str(name) in (*aliases_of(self.address, self.name), *hosts)


def as_list(workers: Any) -> list[Any]:
    return [workers] if isinstance(workers, str | int) else list(workers)


def _python_workers(status: dict[str, Any]) -> list[dict[str, Any]]:
    """Only a Python worker has an address. They are in its order, as in `distributed`."""
    found = (each for each in status["workers"] if each["address"] and each["state"] in _STATUSES)
    return sorted(found, key=itemgetter("address"))


def _notify(callbacks: list[Callable[[Member], object]], members: Iterable[Member]) -> None:
    for member in members:
        for callback in callbacks:
            callback(member)


class Roster:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._status: dict[str, Any] = {"time": -1.0, "dashboard": None}
        self._origin = math.inf  # The native scheduler started then, on the monotonic clock.
        self.members: dict[str, Member] = {}  # It is replaced whole, so any thread may read it.
        self.on_join: list[Callable[[Member], object]] = []
        self.on_leave: list[Callable[[Member], object]] = []

    @property
    def started(self) -> float:
        """The time of day from which the native scheduler counts its times."""
        return time() - (monotonic() - self._origin)

    def _describe(self) -> dict[str, Any]:
        status = self._client.connection.describe()
        self._origin = min(self._origin, monotonic() - status["time"])  # The quickest is the best.
        return status

    def _member_for(self, status: dict[str, Any]) -> Member:
        member = self.members.get(status["address"])
        if member is None or member.id != status["id"]:
            return Member(status)
        member.update(status)
        return member

    async def refresh(self) -> None:
        status = await in_thread(self._describe)
        if status["time"] < self._status["time"]:
            return  # A later request has overtaken this one.
        self._status, before = status, self.select()
        self.members = {each["address"]: self._member_for(each) for each in _python_workers(status)}
        _notify(self.on_leave, set(before).difference(self.select()))
        _notify(self.on_join, set(self.select()).difference(before))

    def select(self, workers: Any = None) -> list[Member]:
        """Returns the members with these addresses, names or hosts, or with None all of them."""
        members = self.members.values()
        if workers is None:
            return list(members)
        names = as_list(workers)
        return [each for each in members if any(map(each.answers_to, names))]

    def ids_of(self, workers: Any) -> list[int]:
        """Returns the native ids of workers that a task is restricted to. It may wait."""
        names = as_list(workers)
        members = list(self.members.values())
        if not all(any(each.answers_to(name) for each in members) for name in names):
            members = [*map(Member, _python_workers(self._describe()))]
        ids = [each.id for each in members if any(map(each.answers_to, names))]
        if not ids:
            # A worker's port is any free one, so its address does not come back.
            have_gone = all(str(name).startswith(f"{TLS_SCHEME}://") for name in names)
            raise (ValueError if have_gone else AbsentWorker)(f"there is no worker {workers!r}")
        return ids

    def holders_of(self, future: Future) -> list[Member]:
        """Asks the cluster which workers have the future's result."""
        ids = whereabouts.holders_of(future)
        return [each for each in self.select() if each.id in ids]

    def identity(self, n_workers: int) -> dict[str, Any]:
        """The part of `Scheduler.identity` that is about the cluster.

        A client cannot show itself in a notebook without a dashboard's port, so none is port 0.
        """
        states = [each.state for each in self.members.values()]
        shown = islice(states, n_workers) if n_workers >= 0 else states
        return {
            "services": {"dashboard": urlsplit(self._status["dashboard"] or "").port or 0},
            "n_workers": len(states),
            "total_threads": sum(each.nthreads for each in states),
            "total_memory": sum(each.memory_limit for each in states),
            "workers": {each.address: each.identity() for each in shown},
        }
