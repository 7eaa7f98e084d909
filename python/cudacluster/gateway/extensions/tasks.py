"""Serves a client's requests to run graphs, and to cancel and retry their keys."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any

from dask.typing import Key
from distributed.client import SourceCode
from distributed.protocol.serialize import Serialized
from distributed.scheduler import Computation

from cudacluster.gateway import packing
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.plugins import tell_plugins
from cudacluster.gateway.core.records import Record
from cudacluster.gateway.core.results import Annotations, Request

# A client marks retried futures as pending when it has the answer to its request. Their outcomes
# come by another connection and may overtake that answer, so they are repeated after these times.
_REPEATS_AFTER_RETRY = (0.25, 1, 4, 16, 64)
_NO_ANNOTATIONS: Annotations = {}


class Tasks:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._records = gateway.records
        self._results = gateway.results
        gateway.stream_handlers.update({"update-graph": self.submit, "cancel-keys": self.cancel})
        gateway.stream_handlers[packing.SUBMIT_GRAPHS] = self.submit_plain
        gateway.handlers["retry"] = self.retry
        gateway.handlers["add_computations"] = self.add_computations

    def add_computations(self, computations: Iterable[tuple[float, Any]]) -> None:
        """Lists the graphs that a cudacluster.Client has submitted itself, with start and code."""
        for start, code in computations:
            computation = Computation()
            computation.start = start
            if code:
                computation.code.add(tuple(SourceCode(*each) for each in code))
            self._gateway.computations.append(computation)

    def _note_computation(self, code: Any, annotations: Annotations) -> None:
        """Graphs whose keys are wanted at the same time form one computation."""
        computations = self._gateway.computations
        if not self._gateway.tasks or not computations:
            computations.append(Computation())
        if code:
            computations[-1].code.add(code)
        computations[-1].annotations.update(annotations)

    def _tell_plugins(
        self, client: str, keys: Collection[Key], tasks: Mapping[Key, Annotations]
    ) -> None:
        for record in self._records.find(tasks):
            record.annotations = dict(tasks[record.key]) or None
        by_name: defaultdict[str, dict[Key, Any]] = defaultdict(dict)
        for key, annotations in tasks.items():
            for name, value in annotations.items():
                by_name[name][key] = value
        tell_plugins(
            self._gateway,
            "update_graph",
            self._gateway,
            client=client,
            keys=set(keys),
            tasks=list(tasks),
            annotations=by_name,
            priority={},
            stimulus_id="update-graph",
        )

    def submit(
        self,
        client: str,
        expr_ser: Serialized | bytes,
        keys: Collection[Key],
        actors: bool | Collection[Key] | None = None,
        code: Any = (),
        annotations: Annotations | None = None,
        **ordering: Any,
    ) -> None:
        """Hints on the order of tasks are ignored, since the native scheduler finds its own."""
        actors = set(keys if actors is True else actors) if actors else ()
        request = Request(expr_ser, annotations or _NO_ANNOTATIONS, actors)
        if self._gateway.plugins:
            observe = partial(self._records.mailbox.post, self._tell_plugins, client, keys)
            request = request._replace(observe=observe)
        self._note_computation(code, request.annotations)
        new = self._records.add(keys, client)
        for record in new:
            record.actor = record.key in actors
            record.is_alone = len(keys) == 1 and not record.actor
        self._records.start(new, partial(self._results.submit, request))

    def submit_plain(self, client: str, graphs: Iterable[tuple[Collection[Key], bytes]]) -> None:
        for keys, pickled in graphs:
            self.submit(client, pickled, keys)

    async def cancel(
        self, keys: Collection[Key], client: str, force: bool, reason: str, msg: str
    ) -> None:
        """Cancels the keys and their dependents. Without `force`, others keep what they want."""
        self._gateway.log_event(client, {"action": "cancel", "count": len(keys), "force": force})

        def cancellable(keys: Iterable[Key]) -> list[Record]:
            return [
                record
                for record in self._records.find(keys)
                if force or all(each.client_key == client for each in record.who_wants or ())
            ]

        named = [each.key for each in cancellable(keys)]
        affected = self._records.thread.call(self._results.dependents, named)
        # The client is not told of these: it has cancelled their futures, and may have new ones.
        self._records.release(keys, client)
        self._records.cancel(cancellable(await affected), reason, msg)

    async def retry(self, keys: Collection[Key], client: str) -> list[Key]:
        """Returns the keys that the client wants, of those that are computed again."""
        self._gateway.log_event(client, {"action": "retry", "count": len(keys)})
        failed = await self._records.thread.call(self._results.failed_with, keys)
        records = self._records.find(failed)
        own = []
        for record in records:
            for name in (each.client_key for each in record.who_wants or ()):
                if name == client:
                    own.append(record.key)
                else:
                    self._gateway.client_send(name, {"op": "task-retried", "key": record.key})
        self._records.start(records, self._results.compute)
        for delay in _REPEATS_AFTER_RETRY:
            asyncio.get_running_loop().call_later(delay, self._repeat, own, client)
        return own

    def _repeat(self, keys: Iterable[Key], client: str) -> None:
        for record in self._records.find(keys):
            self._records.report(record, client)
