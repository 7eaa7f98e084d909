"""A record for each key that a client, queue or variable wants, and the reports about it.

A record is `waiting` until its graph has been submitted, `processing` until the cluster has settled
its future, and then `memory` or `erred`. It is `no-worker` while it needs a worker that has yet to
join, and is forgotten when nobody wants it. All of this runs on the gateway's loop, and hands what
may wait to the thread of `Results`.
"""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from time import time
from typing import Any

from dask.typing import Key
from dask.utils import key_split
from distributed.scheduler import (
    ClientState,
    Scheduler,
    TaskGroup,
    TaskPrefix,
    TaskState,
    TaskStateState,
    Transition,
    WorkerState,
)
from distributed.utils import key_split_group

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._client.connection import Connection
from cudacluster._client.future import Future
from cudacluster.gateway.core import failures, result_types
from cudacluster.gateway.core.plugins import tell_plugins
from cudacluster.gateway.core.results import Futures, LostInput, Results
from cudacluster.gateway.core.roster import Member, Roster
from cudacluster.gateway.core.threads import Completions, Mailbox, SerialThread

_FIRE_AND_FORGET = "fire-and-forget"  # This client wants a key only until its task has ended.
_STIMULUS = "cudacluster"
_NO_TASKS: Any = frozenset()


class Record(TaskState):
    __slots__ = ("_roster", "future", "graph", "inline", "is_alone", "pickled_type")

    def __init__(self, key: Key, group: TaskGroup, roster: Roster) -> None:
        super().__init__(key, None, "released", group, validate=False)
        # These stay empty, and two sets for each record would add to the garbage collector's work.
        self.dependencies = self.dependents = _NO_TASKS
        self._roster = roster
        self.future: Future | None = None
        self.graph: object = None  # It is the same for the keys that were postponed together.
        self.inline: bytes | None = None  # The metadata of a result that has no further bytes.
        self.is_alone = False  # It is the only key that its graph was submitted for.
        self.pickled_type: bytes | None = None

    @property
    def who_has(self) -> set[WorkerState] | None:
        """Asks the cluster, so it takes a round trip."""
        if self.future is None or self.state != "memory":
            return None
        return {each.state for each in self._roster.holders_of(self.future)} or None

    @who_has.setter
    def who_has(self, workers: set[WorkerState] | None) -> None:
        """TaskState's constructor assigns it."""


class Records:
    def __init__(
        self, gateway: Scheduler, connection: Connection, roster: Roster, results: Results
    ) -> None:
        self._gateway = gateway
        self._connection = connection
        self._roster = roster
        self._results = results
        self.mailbox = Mailbox()
        self._completions = Completions(connection, self._settle)
        self._watched: dict[int, list[Record]] = {}  # They are by the ids of pending futures.
        self._n_joins = 0
        self.by_key: dict[Key, Record] = gateway.tasks  # type: ignore[assignment]
        self.thread = SerialThread("cudacluster-gateway-graphs", self.mailbox)
        # A graph may wait for room among the cluster's tasks, and no report must wait behind it.
        self._type_thread = SerialThread("cudacluster-gateway-types", self.mailbox)
        roster.on_join.append(self._resume)
        roster.on_leave.append(self._check_results)

    def stop(self) -> None:
        self._completions.stop()
        self.thread.stop()
        self._type_thread.stop()

    def _move(self, record: Record, state: TaskStateState, **facts: Any) -> None:
        gateway, key, start = self._gateway, record.key, record.state
        record.state = state
        gateway.transition_counter += 1
        gateway.transition_log.append(Transition(key, start, state, {}, _STIMULUS, time()))
        if gateway.plugins:
            tell_plugins(gateway, "transition", key, start, state, stimulus_id=_STIMULUS, **facts)

    def _create(self, key: Key) -> Record:
        groups, prefixes = self._gateway.task_groups, self._gateway.task_prefixes
        if (group := groups.get(name := key_split_group(key))) is None:
            if (prefix := key_split(key)) not in prefixes:
                prefixes[prefix] = TaskPrefix(prefix)
            group = groups[name] = TaskGroup(name, prefixes[prefix])
        record = self.by_key[key] = Record(key, group, self._roster)
        return record

    def _forget(self, records: list[Record]) -> None:
        for record in records:
            self._move(record, "released")
            self._move(record, "forgotten")
            del self.by_key[record.key]
            record.future = record.exception_blame = None
            if (group := record.group).states["forgotten"] == len(group):
                group.prefix.remove_group(group)
                self._gateway.task_groups.pop(group.name, None)
        self.thread.post(partial(self._results.drop, [each.key for each in records]))

    def add(self, keys: Iterable[Key], client: str) -> list[Record]:
        """The client wants the keys. Returns the records that are new, to be given to `start`."""
        keys = list(keys)
        new = [self._create(key) for key in keys if key not in self.by_key]
        self.want(keys, client)
        return new

    def start(self, records: list[Record], make: Callable[[list[Key]], Futures]) -> None:
        """Calls `make` on the thread of `Results`, for the futures of the records' keys."""
        for record in records:
            record.future = record.exception = record.traceback = record.exception_blame = None
            record.inline = record.pickled_type = None
            self._move(record, "waiting")
        if records:
            keys = [record.key for record in records]
            self.thread.post(partial(make, keys), partial(self._attach, records, self._n_joins))

    def _resume(self, joined: Member) -> None:
        self._n_joins += 1
        by_graph: dict[object, list[Record]] = {}
        for record in self.find(None):
            if record.state == "no-worker":
                by_graph.setdefault(record.graph, []).append(record)
        for records in by_graph.values():
            self.start(records, self._results.resume)

    def _attach(
        self, records: list[Record], n_joins: int, futures: Futures, error: Exception | None
    ) -> None:
        records = [each for each in records if each.state != "forgotten"]
        if isinstance(error, LostInput):
            self.cancel(records, "lost dependencies", str(error))
        elif error is not None:
            failure = failures.of_exception(error)
            for record in records:
                self._fail(record, failure)
        elif self._connection.is_open:
            if lost := [each for each in records if each.key not in futures]:
                self.cancel(lost, "lost data", None)
            late = []
            for record in (each for each in records if each.key in futures):
                if (future := futures[record.key]) is None:
                    late.append(record)
                else:
                    self._watch(record, future)
            if late:
                self._postpone(late, n_joins)

    def _postpone(self, records: list[Record], n_joins: int) -> None:
        """So many workers had joined before the records' graph found its own absent."""
        if n_joins != self._n_joins:
            return self.start(records, self._results.resume)
        graph = object()
        for record in records:
            record.graph = graph
            self._move(record, "no-worker")

    def _watch(self, record: Record, future: Future) -> None:
        record.future = future
        self._move(record, "processing")
        if future.id not in self._watched:
            self._watched[future.id] = []
            self._completions.watch(future.id)
        self._watched[future.id].append(record)

    def _settle(self, id: int) -> None:
        for record in self._watched.pop(id):
            if (future := record.future) is None or future.id != id:
                continue
            if not self._look_at(record, future):
                self.check(record)
            elif record.pickled_type is None and record.is_alone:
                self._gateway.loop.add_callback(self._finish_with_type, record, future)
            else:
                self._finish(record)

    def _look_at(self, record: Record, future: Future) -> bool:
        """Notes what the result's metadata shows. Returns whether there is a result."""
        if (found := self._connection.peek(future.id)) is None:
            return False
        size, metadata = found
        if size != capi.SIZE_LATER:
            record.inline = metadata if size == 0 else None
            record.pickled_type = result_types.of_metadata(metadata)
        return True

    async def _finish_with_type(self, record: Record, future: Future) -> None:
        found = await result_types.ask_worker(future, self._type_thread)
        if record.future is future:
            record.pickled_type = found
            self.check(record)

    def _finish(self, record: Record) -> None:
        if record.state == "processing":
            self._move(record, "memory")
            self._announce(record)

    def _check_results(self, lost: Member) -> None:
        for record in self.find(None):
            if record.state == "memory":
                self.check(record)

    def check(self, record: Record) -> None:
        """Brings the record up to date with its future. A result may be lost after it was made."""
        if record.future is None or record.state == "erred" or not self._connection.is_open:
            return
        status = self._connection.status_of(record.future.id)
        if status == errors.TIMEOUT and not record.future.done():
            return
        if status == errors.TIMEOUT:  # It has just settled, or has missed its deadline.
            status = self._connection.status_of(record.future.id)
        if status == errors.CANCELLED:
            self.cancel([record], None, None)
        elif status != errors.OK:
            self._fail(record, failures.of_future(record.future, status))
        else:
            self._finish(record)

    def _fail(self, record: Record, failure: failures.Failure) -> None:
        record.inline = None
        record.exception, record.traceback = failure.exception, failure.traceback
        record.exception_text, record.exception_blame = failure.text, record
        self._move(record, "erred", exception=failure.exception, traceback=failure.traceback)
        self._announce(record)

    def _announce(self, record: Record) -> None:
        for client in list(record.who_wants or ()):
            self.report(record, client.client_key)

    def report(self, record: Record, client: str) -> None:
        """Tells the client the record's outcome, if it has one."""
        if record.state not in ("memory", "erred"):
            return
        if client == _FIRE_AND_FORGET:
            self.release([record.key], client)
        elif record.state == "memory":
            message = {"op": "key-in-memory", "key": record.key, "type": record.pickled_type}
            self._gateway.client_send(client, message)
        else:
            error = {"exception": record.exception, "traceback": record.traceback}
            self._gateway.client_send(client, {"op": "task-erred", "key": record.key, **error})

    def find(self, keys: Iterable[Key] | None) -> list[Record]:
        """Returns the records of those keys that are known, or with None all records."""
        if keys is None:
            return list(self.by_key.values())
        return [self.by_key[key] for key in keys if key in self.by_key]

    def want(self, keys: Iterable[Key], client: str) -> None:
        if (state := self._gateway.clients.get(client)) is None:
            state = self._gateway.clients[client] = ClientState(client)
        for record in self.find(keys):
            if record.who_wants is None:
                record.who_wants = set()
            record.who_wants.add(state)
            state.wants_what.add(record)
            self.report(record, client)

    def release(self, keys: Iterable[Key], client: str) -> None:
        if (state := self._gateway.clients.get(client)) is None:
            return
        unwanted = []
        for record in self.find(keys):
            if record.who_wants and state in record.who_wants:
                record.who_wants.remove(state)
                state.wants_what.remove(record)
                if not record.who_wants:
                    unwanted.append(record)
        if unwanted:
            self._forget(unwanted)

    def dismiss(self, client: str) -> None:
        """Releases all that the client wants, and forgets it."""
        if (state := self._gateway.clients.get(client)) is not None:
            self.release([each.key for each in state.wants_what], client)
            del self._gateway.clients[client]

    def cancel(self, records: Collection[Record], reason: str | None, text: str | None) -> None:
        """Takes the records from all who want them, and tells those."""
        by_client: dict[str, list[Key]] = {}
        for record in records:
            for client in record.who_wants or ():
                by_client.setdefault(client.client_key, []).append(record.key)
        for name, keys in by_client.items():
            self.release(keys, name)
            message = {"op": "cancelled-keys", "keys": keys, "reason": reason, "msg": text}
            self._gateway.client_send(name, message)

    async def futures_of(self, keys: Iterable[Key] | None) -> dict[Key, Future]:
        """Returns the native futures of the keys that have one, once their graphs are submitted."""
        records = self.find(keys)
        if any(each.state == "waiting" for each in records):
            await self.thread.call(int)  # It returns after all that was posted before it.
        return {each.key: each.future for each in records if each.future is not None}
