"""Restarts, retires and stops the cluster's workers."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.plugins import tell_plugins
from cudacluster.gateway.core.threads import in_thread


class Lifecycle:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._client = gateway.client
        self._roster = gateway.roster
        gateway.handlers.update(
            restart=self.restart,
            restart_workers=self.restart_workers,
            retire_workers=self.retire_workers,
            terminate=self.terminate,
        )

    async def restart(
        self, timeout: float | None = 30, wait_for_workers: bool = True, **ignored: Any
    ) -> None:
        gateway = self._gateway
        for name, state in list(gateway.clients.items()):
            gateway.records.release([each.key for each in state.wants_what], name)
        gateway.computations.clear()
        gateway.task_metadata.clear()
        gateway.report({"op": "restart"})
        tell_plugins(gateway, "restart", gateway)
        try:
            # It takes its turn among the graphs, so that it cancels none that came after it.
            await gateway.records.thread.call(
                self._client.restart, timeout if wait_for_workers else 0
            )
        except TimeoutError:
            if wait_for_workers:
                raise
        await self._roster.refresh()
        gateway.log_event("all", {"action": "restart"})

    async def restart_workers(
        self, workers: Iterable[str], timeout: float = 30, on_error: str = "raise", **ignored: Any
    ) -> dict[str, str]:
        await self._roster.refresh()
        members = self._roster.select(workers)
        ids = capi.numbers([each.id for each in members])
        outcome = "OK"
        try:
            restart = self._client.connection.call_interruptibly
            await in_thread(restart, "cc_restart_workers", ids, len(members), timeout)
        except TimeoutError:
            if on_error == "raise":
                raise
            outcome = "timed out"
        await self._roster.refresh()
        addresses = [each.address for each in members]
        self._gateway.log_event("all", {"action": "restart-workers", "workers": addresses})
        return dict.fromkeys(addresses, outcome)

    async def retire_workers(
        self,
        workers: Iterable[str] | None = None,
        names: Iterable[Any] | None = None,
        close_workers: bool = True,
        remove: bool = True,
        stimulus_id: str | None = None,
        **choice: Any,
    ) -> dict[str, Any]:
        """The workers always exit, unless no other can take their results. Returns those that do."""
        await self._roster.refresh()
        if workers is None and names is None:
            workers = await self._gateway.handlers["workers_to_close"](**choice)
        retired = {}
        for member in self._roster.select([*(workers or ()), *(names or ())]):
            with suppress(errors.KilledWorker):
                await in_thread(self._client.retire_workers, [member.id], None)
                retired[member.address] = member.state.identity() | {"status": "closed"}
        await self._roster.refresh()
        self._gateway.log_event("all", {"action": "retire-workers", "retired": list(retired)})
        return retired

    async def terminate(self, **ignored: Any) -> None:
        await in_thread(self._client.connection.call, "cc_shutdown")
        await self._gateway.close()
