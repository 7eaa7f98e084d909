"""Frees the locks and semaphores of a process that has died.

`distributed` frees a semaphore only when its lease times out, and a MultiLock never. Each of our
connections names its process, and a process is gone when it has no connection left.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

from distributed.comm.core import Comm

from cudacluster.gateway.comm import process_of
from cudacluster.gateway.core.base import GatewayCore


class _Lease(NamedTuple):
    process: str | None
    release: Callable[[], object]


class Leases:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._held: dict[Hashable, _Lease] = {}  # They are by lease id.
        self._semaphores = gateway.extensions["semaphores"]
        self._multi_locks = gateway.extensions["multi_locks"]
        gateway.handlers.update(
            semaphore_acquire=self.acquire_semaphore,
            semaphore_release=self.release_semaphore,
            multi_lock_acquire=self.acquire_multi_lock,
            multi_lock_release=self.release_multi_lock,
        )
        gateway.every(0.25, "leases", self._free_orphans)

    async def acquire_semaphore(self, comm: Comm, name: Any, lease_id: str, **how: Any) -> bool:
        is_acquired: bool = await self._semaphores.acquire(name=name, lease_id=lease_id, **how)
        if is_acquired:
            release = partial(self.release_semaphore, name, lease_id)
            self._held[lease_id] = _Lease(process_of(comm), release)
        return is_acquired

    def release_semaphore(self, name: Any, lease_id: str) -> None:
        self._held.pop(lease_id, None)
        self._semaphores.release(name=name, lease_id=lease_id)

    async def acquire_multi_lock(self, comm: Comm, id: str, **how: Any) -> bool:
        is_acquired: bool = await self._multi_locks.acquire(id=id, **how)
        if is_acquired:
            self._held[id] = _Lease(process_of(comm), partial(self.release_multi_lock, id))
        return is_acquired

    def release_multi_lock(self, id: str) -> None:
        self._held.pop(id, None)
        self._multi_locks.release(id=id)

    def _free_orphans(self) -> None:
        if not self._held:
            return
        alive = {process_of(each) for each in self._gateway.open_comms()}
        for lease in list(self._held.values()):
            if lease.process is not None and lease.process not in alive:
                lease.release()
