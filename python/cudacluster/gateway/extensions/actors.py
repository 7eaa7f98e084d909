"""Actors: a task makes the instance in its worker's Worker, and its result is a distributed.Actor.

The result refers to a live value that owns the instance, so the library frees the actor when it frees
the result. The gateway remembers which actors have been made. So if the library runs such a task
again, to recompute its result, the task fails rather than make an actor that has lost its state.
"""

import uuid
from typing import Any, NoReturn

from dask._task_spec import Task
from distributed import Actor
from distributed.utils import sync

from cudacluster._binding import capi
from cudacluster._client import submission
from cudacluster._client.future import Future
from cudacluster._serialization.inspection import Inspection
from cudacluster._worker.running_call import current
from cudacluster.gateway.worker.host import host


class Actors:
    """The gateway's side."""

    def __init__(self, gateway: Any) -> None:
        self._made: set[str] = set()
        gateway.handlers["actor_was_made"] = lambda token: token in self._made
        gateway.handlers["note_actor"] = lambda token: self._made.add(token)
        gateway.results.as_actor = _as_actor


def _as_actor(key: Any, node: Any) -> Task:
    """Dask evaluates a task's arguments in order, so the check comes before the constructor."""
    token = uuid.uuid4().hex
    return Task(key, _install, key, token, Task(None, _refuse_second_making, key, token), node)


def _refuse_second_making(key: Any, token: str) -> None:
    worker = host.start()
    if sync(worker.loop, worker.scheduler.actor_was_made, token=token):
        raise RuntimeError(f"the actor {key!r} was lost or freed, and its state cannot be restored")


class _Owner:
    """Keeps an instance among the Worker's actors for as long as this lives."""

    def __init__(self, key: Any) -> None:
        self._actors, self._key = host.worker.state.actors, key
        self._instance = self._actors[key]

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"the actor {self._key!r} cannot leave its worker")

    def __del__(self) -> None:
        if self._actors.get(self._key) is self._instance:  # A later actor may have its key.
            del self._actors[self._key]


def _make_owner(worker: Any, key: Any) -> Future:
    call: submission.Call = (Inspection(_Owner), (key,), {})
    owner = submission.submit_immediately(worker.client, "actor", call, worker.native_id)
    if (error := owner.failure()) is not None:
        raise error
    return owner


def _install(key: Any, token: str, checked: None, instance: Any) -> Actor:
    worker = host.start()
    worker.state.actors[key] = instance
    try:
        owner = _make_owner(worker, key)
    except BaseException:
        worker.state.actors.pop(key, None)
        raise
    assert current.call is not None
    capi.check(
        capi.library().cc_add_references(current.call.address, 0, capi.numbers([owner.id]), 1)
    )
    sync(worker.loop, worker.scheduler.note_actor, token=token)
    return Actor(type(instance), worker.address, key, worker)
