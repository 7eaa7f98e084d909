"""Runs a plugin for distributed's Nanny in the worker itself, since the launcher is no Nanny."""

import inspect
import os
import pickle
from typing import Any

from distributed import WorkerPlugin


class _NannyOf:
    """Has the Worker's members, and the environment of its process."""

    env = os.environ

    def __init__(self, worker: Any) -> None:
        self._worker = worker

    def __getattr__(self, name: str) -> Any:
        return getattr(self._worker, name)


class NannyPluginInWorker(WorkerPlugin):
    """The worker is not restarted for it, whatever its `restart` says."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled  # The gateway need not be able to import the plugin's class.

    async def _call(self, method: str, worker: Any) -> None:
        result = getattr(self._plugin, method)(_NannyOf(worker))
        if inspect.isawaitable(result):
            await result

    async def setup(self, worker: Any) -> None:
        self._plugin = pickle.loads(self._pickled)
        await self._call("setup", worker)

    async def teardown(self, worker: Any) -> None:
        await self._call("teardown", worker)
