"""Answers where results lie and where tasks run, and copies results to further workers."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from dask.typing import Key
from dask.utils import key_split
from distributed.core import Status

from cudacluster._client.methods import whereabouts
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.threads import in_thread


class Placement:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._roster = gateway.roster
        gateway.handlers.update(
            amm_handler=self.control_memory_manager,
            has_what=self.has_what,
            nbytes=self.nbytes,
            ncores=self.ncores,
            ncores_running=self.ncores_running,
            processing=self.processing,
            rebalance=self.rebalance,
            replicate=self.replicate,
            who_has=self.who_has,
        )

    async def ncores(self, workers: Any = None) -> dict[str, int]:
        await self._roster.refresh()
        return {each.address: each.state.nthreads for each in self._roster.select(workers)}

    async def ncores_running(self, workers: Any = None) -> dict[str, int]:
        """A client asks this before it scatters straight to workers, so they must listen."""
        await self._roster.refresh()
        running = [m for m in self._roster.select(workers) if m.state.status == Status.running]
        await self._gateway.start_workers([each.address for each in running])
        return {each.address: each.state.nthreads for each in running}

    async def _holders(self, keys: Sequence[Key] | None) -> dict[Key, list[str]]:
        await self._roster.refresh()
        futures = await self._gateway.records.futures_of(keys)

        def ask() -> dict[Key, list[str]]:
            holders = {key: self._roster.holders_of(each) for key, each in futures.items()}
            return {key: [each.address for each in found] for key, found in holders.items()}

        return {key: [] for key in keys or ()} | await in_thread(ask)

    async def who_has(self, keys: Sequence[Key] | None = None) -> dict[Key, list[str]]:
        """A client that gathers straight from workers dials those of the answer."""
        holders = await self._holders(keys)
        records = self._gateway.records.find(key for key, found in holders.items() if not found)
        if unplaced := {each.key: each.future for each in records if each.state == "memory"}:
            # Small literals lie only in the scheduler, until the native call gives them workers.
            await in_thread(self._gateway.client.who_has, list(unplaced.values()))
            holders |= await self._holders(list(unplaced))
        await self._gateway.start_workers({each for found in holders.values() for each in found})
        return holders

    async def has_what(self, workers: Any = None) -> dict[str, list[Key]]:
        holders = await self._holders(None)
        return {
            member.address: [key for key, found in holders.items() if member.address in found]
            for member in self._roster.select(workers)
        }

    async def _inquire(self, keys: Sequence[Key]) -> dict[Key, whereabouts.Progress]:
        futures = await self._gateway.records.futures_of(keys)
        return await in_thread(lambda: {k: whereabouts.inquire(f) for k, f in futures.items()})

    async def processing(self, workers: Any = None) -> dict[str, list[Key]]:
        await self._roster.refresh()
        records = self._gateway.records.find(None)
        found = await self._inquire([each.key for each in records if each.state != "memory"])
        return {
            member.address: [key for key, each in found.items() if each.worker == member.id]
            for member in self._roster.select(workers)
        }

    async def nbytes(
        self, keys: Sequence[Key] | None = None, summary: bool = True
    ) -> dict[Key, int]:
        sizes: Counter[Key] = Counter()
        records = self._gateway.records.find(keys)
        found = await self._inquire([each.key for each in records if each.state == "memory"])
        for key, each in found.items():
            sizes[key_split(key) if summary else key] += each.size
        return dict(sizes)

    async def replicate(
        self, keys: Sequence[Key], n: int | None = None, workers: Any = None, **ignored: Any
    ) -> None:
        futures = await self._gateway.records.futures_of(keys)
        ids = None if workers is None else await in_thread(self._roster.ids_of, workers)
        await in_thread(self._gateway.client.replicate, list(futures.values()), n, ids)

    def rebalance(self, keys: Sequence[Key] | None = None, workers: Any = None) -> dict[str, Any]:
        """Moves nothing, since the cluster itself moves or spills results as tasks need room."""
        missing = [key for key in keys or () if key not in self._gateway.tasks]
        return {"status": "partial-fail", "keys": missing} if missing else {"status": "OK"}

    def control_memory_manager(self, method: str) -> bool:
        """`distributed`'s active memory manager never runs, for the same reason."""
        return False
