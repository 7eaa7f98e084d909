"""Exchanges futures with the gateway, which knows results by keys where we know them by handles."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakValueDictionary

import distributed
from dask.core import iskey

from cudacluster._client import foreign, handles
from cudacluster._client.awaiting import in_thread
from cudacluster._client.future import Future, adopt
from cudacluster._client.timing import interruptibly
from cudacluster.gateway import access

# The gateway waits this many seconds for a key that is still on its way in a client's stream.
_PATIENCE = 30
# It waits this long for a key that a graph lacks, which may just as well be a mistake.
_SHORT_PATIENCE = 1


class _StandIn:
    """Keeps a key in the gateway until the future for which it stands is dropped or cancelled."""

    def __init__(self, theirs: Any) -> None:
        self.theirs = theirs

    def cancel(self) -> None:
        self.theirs = None


def _is_usable(future: Future) -> bool:
    return future.is_held and not future.cancelled()


def _key_for(future: Future) -> Hashable:
    """`submit` takes any key, but the gateway only those of the kinds that Dask allows."""
    return future.name if iskey(future.name) else repr(future.name)


class Exchange:
    def __init__(self, bridge: Any) -> None:
        self._bridge = bridge
        self._client = bridge.client
        self._slot = f"gateway-{self._client.id}"
        self._announced: WeakValueDictionary[Hashable, Future] = WeakValueDictionary()
        self._converted: WeakKeyDictionary[Any, Future] = WeakKeyDictionary()
        self._announcing = asyncio.Lock()

    def named(self, key: Hashable) -> Future | None:
        """Returns the future that has last shown this key."""
        future = self._client.named.get(key) or self._announced.get(key)
        return future if future is not None and future.is_held else None

    async def _offer(self, futures: Sequence[Future], keys: list[Any]) -> list[Any]:
        """Returns a future of `distributed` for each, or None if the key has another result.

        The offer goes on the client's stream, so that no earlier release of a key can follow it.
        """
        stock = self._bridge.stock
        theirs: list[Any] = [distributed.Future(key, stock) for key in keys]
        offered = [each.handle for each in futures]
        stock._send_to_scheduler({"op": "adopt-handles", "keys": keys, "handles": offered})
        known = await self._bridge.rpc.get_handles(keys=keys, timeout=_PATIENCE)
        return [each if a == b else None for each, a, b in zip(theirs, offered, known)]

    async def _share(self, futures: Sequence[Future]) -> None:
        """Gives each future a stand-in, under another key if its own is taken."""
        await self._bridge.stock
        await in_thread(lambda: handles.export(futures), is_brief=True)
        found = await self._offer(futures, [_key_for(each) for each in futures])
        for future, theirs in zip(futures, found):
            if theirs is None and future.handle is not None:
                [theirs] = await self._offer([future], [f"{future.name}-{future.handle.hex()}"])
            if _is_usable(future):
                future.stand_ins = {**(future.stand_ins or {}), self._slot: _StandIn(theirs)}

    def _stand_in(self, future: Future) -> Any:
        return getattr((future.stand_ins or {}).get(self._slot), "theirs", None)

    async def announce(self) -> None:
        """Makes the gateway know the futures that have shown their keys since the last call."""
        async with self._announcing:
            futures = []
            with suppress(KeyError):  # Other threads may be adding to them.
                while True:
                    futures.append(self._client.named.popitem()[1])
            self._announced.update({each.name: each for each in futures})
            new = [each for each in futures if _is_usable(each) and not self._stand_in(each)]
            if new:
                await self._share(new)

    async def pass_through(self, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a method of a Queue or a Variable, which then takes and gives our futures."""
        given = [await self._as_theirs(each) if isinstance(each, Future) else each for each in args]
        result = await method(*given, **kwargs)
        items = result if type(result) is list else [result]
        theirs = [each for each in items if foreign.is_future(each)]
        if not theirs:
            return result
        keys = [each.key for each in theirs]
        known = await self._bridge.rpc.get_handles(keys=keys)
        ours = await in_thread(lambda: self._acquire(keys, known), is_brief=True)
        items = [ours.get(each.key, each) if foreign.is_future(each) else each for each in items]
        return items if type(result) is list else items[0]

    async def _as_theirs(self, future: Future) -> Any:
        """The gateway cannot know a cancelled future, and says so."""
        if not _is_usable(future):
            return distributed.Future(f"{future.name}-cancelled")
        [own] = adopt(self._client, [future])
        if self._stand_in(own) is None:
            await self._share([own])
        return self._stand_in(own) or await self._as_theirs(own)

    def _acquire(self, keys: Sequence[Hashable], known: Sequence[Any]) -> dict[Hashable, Future]:
        found = {key: handle for key, handle in zip(keys, known) if handle is not None}
        futures = {}
        for key, id in zip(found, handles.acquire(self._client, list(found.values()))):
            future = futures[key] = Future(self._client, id, "future")
            future.key, future.handle = key, found[key]
        return futures

    def _look_up(self, keys: list[Hashable], patience: float) -> dict[Hashable, Future]:
        """It may be called on the bridge's loop, so it has a loop and a connection of its own."""
        found = access.peek(self._client.connection)
        if found is None:
            return {}

        async def ask() -> Any:
            async with distributed.rpc(found.scheduler_address) as gateway:
                return await gateway.get_handles(keys=keys, timeout=patience)

        return self._acquire(keys, interruptibly(lambda: asyncio.run(ask())))

    def find(self, keys: list[Hashable]) -> dict[Hashable, Future]:
        return self._look_up(keys, _SHORT_PATIENCE)

    def convert(self, theirs: list[Any]) -> list[Future]:
        """Returns a future of ours for each, which lives as long as that one."""
        for future in theirs:
            if future.cancelled():
                raise CancelledError(f"{future.key} was cancelled")
        new = [each for each in theirs if each not in self._converted]
        if any(each.client.id == self._client.id for each in new):
            access.request(self._client.connection)  # The bridge may still be starting the gateway.
        # A graph may still be in the stream of a client whose loop this call is blocking.
        is_blocked = any(each.client.asynchronous and not each.done() for each in new)
        patience = _SHORT_PATIENCE if is_blocked else _PATIENCE
        found = self._look_up([each.key for each in new], patience) if new else {}
        for future in new:
            if future.key not in found:
                advice = "await it first" if is_blocked else "it may be another cluster's"
                raise handles.UnusableFuture(f"the gateway lacks {future.key!r}: {advice}")
            self._converted[future] = found[future.key]
        return [self._converted[each] for each in theirs]
