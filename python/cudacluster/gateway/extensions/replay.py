"""Serves `recreate_error_locally` and `recreate_task_locally`."""

import uuid
from collections.abc import Sequence
from typing import Any

from dask.typing import Key
from distributed.protocol.serialize import ToPickle

from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.threads import in_thread


class Replay:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._records = gateway.records
        gateway.handlers.update(get_error_cause=self.get_error_cause, get_runspec=self.get_runspec)

    async def _node_of(self, key: Key) -> Any:
        return await self._records.thread.call(self._gateway.results.node_of, key)

    async def get_runspec(self, key: Key) -> ToPickle[Any]:
        if (node := await self._node_of(key)) is None:
            raise KeyError(f"{key!r} was not made by a task that the gateway knows")
        return ToPickle(node)

    async def _failed_input(self, key: Key, holder: str) -> Key | None:
        needs = list(getattr(await self._node_of(key), "dependencies", ()))
        self._records.start(self._records.add(needs, holder), self._gateway.results.compute)
        futures = await self._records.futures_of(needs)
        failed = (need for need, future in futures.items() if future.failure() is not None)
        return await in_thread(next, failed, None)

    async def get_error_cause(self, keys: Sequence[Key] = ()) -> Key | None:
        """Follows failed inputs to the task that raised. Any that were not kept run again."""
        cause = next((each.key for each in self._records.find(keys) if each.exception), None)
        holder = f"replay-{uuid.uuid4()}"
        try:
            while (
                cause is not None and (need := await self._failed_input(cause, holder)) is not None
            ):
                cause = need
        finally:
            self._records.dismiss(holder)
        return cause
