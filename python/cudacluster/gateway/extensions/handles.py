"""Lets a native client and the gateway name the same objects, by keys and by handles."""

import asyncio
from collections.abc import Mapping, Sequence

from dask.typing import Key

from cudacluster._client import handles as native
from cudacluster._client.future import Future
from cudacluster._client.timing import Deadline
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.threads import in_thread

_POLL_INTERVAL = 0.005


class Handles:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._records = gateway.records
        gateway.stream_handlers["adopt-handles"] = self.adopt
        gateway.handlers.update(adopt_handles=self.adopt_and_compare, get_handles=self.get)

    def _import(self, handles: Mapping[Key, bytes]) -> dict[Key, Future]:
        """Leaves out the handles that are stale."""
        client = self._gateway.client
        try:
            ids = native.acquire(client, list(handles.values()))
        except native.UnusableFuture:
            singly = [self._import({key: handles[key]}) for key in handles if len(handles) > 1]
            return {key: future for found in singly for key, future in found.items()}
        futures = {key: Future(client, id, "adopted") for key, id in zip(handles, ids)}
        for key, future in futures.items():
            future.key, future.handle = key, handles[key]
        return futures

    def adopt(self, keys: Sequence[Key], handles: Sequence[bytes], client: str) -> None:
        """The client wants the keys. Those that are new stand for the objects of their handles."""
        given = dict(zip(keys, handles))

        def hold(new: list[Key]) -> dict[Key, Future]:
            futures = self._import({key: given[key] for key in new})
            self._gateway.results.hold(futures)
            return futures

        self._records.start(self._records.add(given, client), hold)

    async def adopt_and_compare(
        self, keys: Sequence[Key], handles: Sequence[bytes], client: str
    ) -> list[Key]:
        """Returns the keys that stand for other objects than those of their handles."""
        self.adopt(keys, handles, client)
        found = await self.get(keys)
        return [key for key, given, own in zip(keys, handles, found) if own not in (given, None)]

    async def get(self, keys: Sequence[Key], timeout: float = 0) -> list[bytes | None]:
        """A request may overtake the graph that defines its keys, so it can wait for them."""
        deadline = Deadline(timeout)
        while len(self._records.find(keys)) < len(keys) and deadline.left() != 0:
            await asyncio.sleep(_POLL_INTERVAL)
        futures = await self._records.futures_of(keys)
        await in_thread(native.export, futures.values())
        return [futures[key].handle if key in futures else None for key in keys]
