"""Answers where results lie and where tasks run, and copies results to further workers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dask.typing import Key
from distributed.core import Status

from cudacluster.gateway.threads import in_thread

if TYPE_CHECKING:
    from cudacluster.gateway.scheduler import Gateway


class Placement:
    def __init__(self, gateway: "Gateway") -> None:
        self._gateway = gateway
        self._roster = gateway.roster
        gateway.handlers.update(
            has_what=self.has_what,
            ncores=self.ncores,
            ncores_running=self.ncores_running,
            who_has=self.who_has,
        )

    async def ncores(self, workers: Any = None) -> dict[str, int]:
        await self._roster.refresh()
        return {each.address: each.state.nthreads for each in self._roster.select(workers)}

    async def ncores_running(self, workers: Any = None) -> dict[str, int]:
        """A client asks this before it scatters straight to workers, so they must listen."""
        await self._roster.refresh()
        running = [m for m in self._roster.select(workers) if m.state.status == Status.running]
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
        return holders

    async def has_what(self, workers: Any = None) -> dict[str, list[Key]]:
        holders = await self._holders(None)
        return {
            member.address: [key for key, found in holders.items() if member.address in found]
            for member in self._roster.select(workers)
        }
