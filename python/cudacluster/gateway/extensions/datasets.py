"""Keeps the datasets of `distributed`'s clients under the cluster's names, as native clients do.

The clients of 2025 name one dataset in a request, and later ones name several.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from dask.typing import Key
from distributed.protocol.serialize import Serialized

from cudacluster._client.future import Future, describe
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.threads import in_thread
from cudacluster.gateway.extensions import dataset_formats

# Nothing tells the gateway when a native client removes a dataset, so it looks every so many seconds.
_CHECK_INTERVAL = 10
_MARK_LIFETIME = 60


class _Dataset(NamedTuple):
    value: Serialized
    handles: dict[Key, bytes]
    futures: list[Future]  # These keep the handles valid.


def _holder_of(name: Key) -> str:
    """This stand-in for a client wants the keys of a dataset, once a client has read it."""
    return f"published-{name!r}"


class Datasets:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._client = gateway.client
        self._held: dict[Key, dict[Key, bytes]] = {}  # These are the keys and handles of each.
        self._turn = asyncio.Lock()  # The cluster's names and `_held` change together.
        # A client sends a mark down its stream, so that its request can wait for what came before.
        self._marks: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        gateway.stream_handlers["publish_flush_batched_send"] = self._receive_mark
        gateway.handlers.update(
            publish_delete=self.delete,
            publish_get=self.get,
            publish_list=self.list_names,
            publish_put=self.put,
            publish_wait_flush=self._await_mark,
        )
        gateway.every(_CHECK_INTERVAL, "datasets", self._drop_stale)

    def _receive_mark(self, uid: str, client: str) -> None:
        self._marks[uid].set()
        asyncio.get_running_loop().call_later(_MARK_LIFETIME, self._marks.pop, uid, None)

    async def _await_mark(self, uid: str | None) -> None:
        if uid is not None:
            await self._marks[uid].wait()

    def _drop(self, name: Key) -> None:
        self._held.pop(name, None)
        self._gateway.records.dismiss(_holder_of(name))

    async def _drop_stale(self) -> None:
        for name in list(self._held):
            async with self._turn:
                with suppress(ConnectionError):
                    found = await in_thread(self._read, name)
                    if found is None or found.handles != self._held.get(name):
                        self._drop(name)

    def _read(self, name: Key) -> _Dataset | None:
        if (found := self._client.read_dataset(name)) is None:
            return None
        data, futures = found
        handles = [handle for handle, _, _ in describe(futures)]
        return _Dataset(*dataset_formats.to_stock(data, handles), futures)

    async def _put_one(
        self, name: Key, keys: Sequence[Key], data: Serialized, override: bool
    ) -> None:
        value = dataset_formats.from_stock(data, await self._gateway.records.futures_of(keys))
        async with self._turn:
            await in_thread(self._client.publish_dataset, {name: value}, override=override)
            self._drop(name)

    async def put(
        self, keys: Any, data: Any, override: bool, uid: str | None = None, **which: Any
    ) -> None:
        await self._await_mark(uid)
        many = (
            zip(which["names"], keys, data) if "names" in which else [(which["name"], keys, data)]
        )
        for each in many:
            await self._put_one(*each, override)

    async def _get_one(self, name: Key) -> dict[str, Any] | None:
        async with self._turn:
            if (found := await in_thread(self._read, name)) is None:
                return None
            keys = list(found.handles)
            if found.handles != self._held.get(name):
                self._drop(name)
            self._held[name] = found.handles
            adopt = self._gateway.extensions["handles"].adopt
            adopt(keys, list(found.handles.values()), _holder_of(name))
            await self._gateway.records.futures_of(keys)
            return {"data": found.value, "keys": keys}

    async def get(self, **which: Any) -> Any:
        if "names" in which:
            return [await self._get_one(name) for name in which["names"]]
        return await self._get_one(which["name"])

    async def delete(self, uid: str | None = None, **which: Any) -> None:
        await self._await_mark(uid)
        for name in which["names"] if "names" in which else [which["name"]]:
            async with self._turn:
                await in_thread(self._client.unpublish_dataset, name)
                self._drop(name)

    async def list_names(self) -> list[Key]:
        return list(await in_thread(self._client.list_datasets))
