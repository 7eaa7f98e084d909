"""Moves data between `distributed`'s clients and the cluster: gather and scatter."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import distributed
from dask.typing import Key
from distributed.core import Status
from distributed.protocol.serialize import Serialized

from cudacluster._binding import capi
from cudacluster._client import submission, transfers
from cudacluster._client.future import Future
from cudacluster._client.timing import Deadline
from cudacluster._serialization import codec
from cudacluster.gateway.core import payloads
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.roster import Member
from cudacluster.gateway.core.threads import in_thread

_POLL_INTERVAL = 0.05


def _read_scattered(key: Key) -> Any:
    return distributed.get_worker().data[key]


class Data:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._client = gateway.client
        self._records = gateway.records
        self._turns = count()
        gateway.handlers.update(
            gather=self.gather, scatter=self.scatter, update_data=self.take_from_workers
        )

    def _fetch(self, futures: Mapping[Key, Future], serializers: Sequence[str] | None) -> Any:
        if serializers is None:
            objects = transfers.get_raw(self._client.connection, list(futures.values()))
            return payloads.results_for_client(dict(zip(futures, objects)))
        made = {
            key: self._run_at_once(None, payloads.serialize_with, serializers, future)
            for key, future in futures.items()
        }
        return {key: Serialized(*future.fetch()) for key, future in made.items()}

    def _run_at_once(self, worker: int | None, function: Any, *args: Any) -> Future:
        label = submission.label_of(function)
        return submission.submit_immediately(self._client, label, (function, args, {}), worker)

    async def gather(
        self, keys: Sequence[Key], serializers: Sequence[str] | None = None
    ) -> dict[str, Any]:
        """A client that is told of missing keys asks what has become of them."""
        inline = {each.key: each.inline for each in self._records.find(keys) if each.inline}
        if serializers is None and all(key in inline for key in keys):
            return {"status": "OK", "data": payloads.inline_results_for_client(inline)}
        futures = await self._records.futures_of(keys)
        if missing := [key for key in keys if key not in futures]:
            return {"status": "error", "keys": missing}
        try:
            return {"status": "OK", "data": await in_thread(self._fetch, futures, serializers)}
        except Exception:
            for record in self._records.find(keys):
                self._records.check(record)
            states = self._gateway.get_task_status(keys)
            if missing := [key for key in keys if states[key] in (None, "erred")]:
                return {"status": "error", "keys": missing}
            raise  # The results exist, and one of them cannot be serialized.

    async def _await_workers(self, workers: Any, timeout: float | None) -> list[Member]:
        roster, deadline = self._gateway.roster, Deadline(timeout)
        while True:
            await roster.refresh()
            if found := [m for m in roster.select(workers) if m.state.status == Status.running]:
                return found
            if deadline.left() == 0:
                raise TimeoutError("No valid workers found")
            await asyncio.sleep(_POLL_INTERVAL)

    def _put(self, value: Serialized, workers: Sequence[Member], n_copies: int) -> Future:
        first = next(self._turns)
        ids = [workers[(first + index) % len(workers)].id for index in range(n_copies)]
        packed = codec.pack(payloads.from_client(value))
        options = {"workers": capi.numbers(ids), "n_workers": len(ids)}
        id = transfers.put(self._client.connection, packed, **options)
        return Future(self._client, id, "scattered")

    async def _keep(self, futures: Mapping[Key, Future], client: str) -> None:
        """New data replaces whatever its key stood for."""

        def hold(keys: list[Key]) -> Mapping[Key, Future]:
            self._gateway.results.hold(futures)
            return futures

        self._records.add(futures, client)
        self._records.start(self._records.find(futures), hold)
        await self._records.futures_of(futures)
        for record in self._records.find(futures):
            self._records.check(record)

    async def scatter(
        self,
        data: Mapping[Key, Serialized],
        workers: Any,
        client: str,
        broadcast: bool | int = False,
        timeout: float | None = 2,
    ) -> list[Key]:
        members = await self._await_workers(workers, timeout)
        n_copies = len(members) if broadcast is True else min(broadcast or 1, len(members))

        def put_all() -> dict[Key, Future]:
            futures = {key: self._put(value, members, n_copies) for key, value in data.items()}
            for future in futures.values():
                future.failure()  # This waits until the workers have it.
            return futures

        await self._keep(await in_thread(put_all), client)
        event = {"action": "scatter", "client": client, "count": len(data)}
        self._gateway.log_event([client, "all"], event)
        return list(data)

    async def take_from_workers(
        self, who_has: Mapping[Key, Sequence[str]], nbytes: object, client: str
    ) -> None:
        """Makes objects of the values that a client has sent straight to `distributed` Workers."""
        roster = self._gateway.roster

        def take_all() -> dict[Key, Future]:
            futures = {
                key: self._run_at_once(roster.ids_of(holders)[0], _read_scattered, key)
                for key, holders in who_has.items()
            }
            for future in futures.values():
                future.failure()
            return futures

        await self._keep(await in_thread(take_all), client)
        for key, holders in who_has.items():
            for address in holders:
                message = {"op": "free-keys", "keys": [key], "stimulus_id": "scatter"}
                self._gateway.worker_send(address, message)
