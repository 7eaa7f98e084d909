"""Makes `distributed`'s task stream from the cluster's trace, which has the tasks of all clients."""

import json
import os
import tempfile
from collections.abc import Mapping
from typing import Any

from dask.typing import Key
from dask.utils import parse_timedelta
from distributed.metrics import time

from cudacluster._binding.capi import check
from cudacluster.gateway.core import result_types
from cudacluster.gateway.core.base import GatewayCore
from cudacluster.gateway.core.threads import in_thread

Entry = dict[str, Any]
Moment = float | str | None  # a time, or a span such as "10s" that ends now


def _end_of(entry: Entry) -> float:
    end: float = entry["startstops"][0]["stop"]
    return end


def _as_time(moment: float | str) -> float:
    return time() - parse_timedelta(moment) if isinstance(moment, str) else moment


class TaskStream:
    def __init__(self, gateway: GatewayCore) -> None:
        self._gateway = gateway
        self._connection = gateway.client.connection
        self._entries: list[Entry] = []
        gateway.handlers.update(
            get_task_stream=self.get,
            get_task_stream_index=self.get_index,
            performance_report=self.performance_report,
        )

    def _read_trace(self) -> list[dict[str, Any]]:
        with tempfile.TemporaryDirectory(prefix="cudacluster-trace-") as folder:
            path = os.path.join(folder, "trace.json")
            check(self._connection.call("cc_write_trace", os.fsencode(path), None))
            with open(path, errors="replace") as file:
                return [
                    each for each in json.load(file)["traceEvents"] if each.get("cat") == "task"
                ]

    def _read_entries(self, keys: Mapping[int, Key]) -> list[Entry]:
        """A task whose key is not in `keys` gets the default key of a native future."""
        addresses = {each.id: each.address for each in self._gateway.roster.select()}
        origin = self._gateway.roster.started
        entries = []
        for event in (each for each in self._read_trace() if each["name"] != result_types.LABEL):
            id, start = int(event["args"]["task"]), origin + event["ts"] / 1e6
            times = {"action": "compute", "start": start, "stop": start + event["dur"] / 1e6}
            entry = {
                "key": keys.get(id, f"{event['name']}-{id:x}"),
                "status": "error" if event["args"].get("failed") else "OK",
                "worker": addresses.get(event["pid"], f"worker-{event['pid']}"),
                "thread": event["tid"],
                "startstops": [times],
            }
            entries.append(entry)
        return sorted(entries, key=_end_of)

    async def _refresh(self) -> None:
        await self._gateway.roster.refresh()
        futures = await self._gateway.records.futures_of(None)
        keys = {future.id: key for key, future in futures.items()}
        del futures
        self._entries = await in_thread(self._read_entries, keys)

    def select(
        self, start: Moment = None, stop: Moment = None, count: int | None = None
    ) -> list[Entry]:
        """Returns the tasks that ended between the moments, from the trace as it was last read."""
        first = _as_time(start) if start is not None else 0
        last = _as_time(stop) if stop is not None else float("inf")
        found = [each for each in self._entries if first <= _end_of(each) < last]
        if count is None or (start is not None and stop is not None):
            return found
        return found[:count] if start is not None else found[max(len(found) - count, 0) :]

    async def get(
        self,
        start: Moment = None,
        stop: Moment = None,
        count: int | None = None,
        start_index: float | None = None,
    ) -> list[Entry]:
        await self._refresh()
        if start_index is not None:
            start = self._gateway.roster.started + start_index
        entries, self._entries = self.select(start, stop, count), []
        return entries

    async def get_index(self) -> float:
        """A client only gives the index back, so the time on the trace's clock serves as one."""
        now: float = (await in_thread(self._connection.describe))["time"]
        return now

    async def performance_report(self, **options: Any) -> str:
        await self._refresh()
        return await self._gateway.performance_report(**options)
