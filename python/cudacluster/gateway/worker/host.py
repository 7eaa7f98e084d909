"""Starts and stops this process's distributed.Worker, on a thread with an event loop of its own.

Every Python worker imports this module, so it imports distributed and asyncio only once a Worker is
asked for.
"""

import importlib
import threading
import warnings
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any

from cudacluster._client import handles
from cudacluster._worker import gpu_context, hooks, identity
from cudacluster._worker.imports import after_import
from cudacluster._worker.running_call import current
from cudacluster._worker.startup import preloads
from cudacluster.errors import ClusterError

# The gateway sets this property with the first worker plugin. A worker that joins after that starts
# its Worker, and so gets the plugins, before it runs any task.
HAS_PLUGINS = "worker-plugins"

# A start raises one of these if distributed is missing, or the scheduler has no gateway.
UNAVAILABLE = (ImportError, ClusterError)

# Plugins and preloads have this many seconds for their teardown when the process ends.
_TEARDOWN_TIMEOUT = 5


class _Host:
    def __init__(self) -> None:
        self.worker: Any = None  # It is set before its plugins are, since they may ask for it.
        self._lock = threading.RLock()
        self._loop: Any = None
        self._starting: Future[None] | None = None

    def _is_usable(self) -> bool:
        if self._starting is None or not self._starting.done():
            return self._starting is not None
        return self._starting.exception() is None and not self.worker.has_ended

    def start(self) -> Any:
        """On a task's thread: returns the running Worker. One that has closed is replaced."""
        with self._lock:
            if not self._is_usable():
                self._starting = self._begin_start()
            starting = self._starting
        assert starting is not None
        starting.result()
        return self.worker

    def _begin_start(self) -> Future[None]:
        """Takes what only a task's thread can get. The loop's thread does all the waiting."""
        assert current.call is not None
        importlib.import_module("cudacluster.gateway.versions").check()
        make = partial(
            importlib.import_module("cudacluster.gateway.worker.idle_worker").IdleWorker,
            handles.task_client[0](),
            identity.this_worker(),
            gpu_context.capture(current.call),
        )

        async def start() -> None:
            self.worker = make()
            hooks.reports_tasks = True
            await self.worker

        # The Worker's callbacks must not inherit the context of the task that happens to start it.
        return Context().run(self.submit, start())

    @property
    def loop(self) -> Any:
        """Tornado's loop, which starts at its first use. The worker's client must exist by then."""
        with self._lock:
            if self._loop is None:
                tornado = importlib.import_module("tornado.platform.asyncio")
                self._loop = tornado.AsyncIOLoop(make_current=False)
                handles.task_client[0]().event_loop = self._loop.asyncio_loop
                threading.Thread(target=self._run_loop, name="dask-worker", daemon=True).start()
            return self._loop

    def _run_loop(self) -> None:
        while True:
            with suppress(SystemExit, KeyboardInterrupt):  # asyncio lets these end a loop.
                self._loop.start()

    def submit(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        import asyncio

        return asyncio.run_coroutine_threadsafe(coroutine, self.loop.asyncio_loop)

    def stop(self) -> None:
        if self.worker is not None:
            with suppress(TimeoutError):
                closing = self.worker.close(executor_wait=False, reason="the worker ends")
                self.submit(closing).result(_TEARDOWN_TIMEOUT)


host = _Host()


def start() -> None:
    """The function of the task that the gateway sends when it needs the Worker."""
    host.start()


def _start_if_awaited() -> None:
    if identity.read_property(HAS_PLUGINS) is not None:
        host.start()
    elif preloads.with_dask_hooks:
        try:
            host.start()
        except UNAVAILABLE as error:
            names = ", ".join(preloads.with_dask_hooks)
            warnings.warn(
                f"dask_setup and dask_teardown of {names} are not run: {error}", stacklevel=1
            )


def install() -> None:
    """Prepares a new worker process, at almost no cost to one that never uses distributed."""

    def await_elsewhere(coroutine: Coroutine[Any, Any, Any]) -> list[Any]:
        module = importlib.import_module("cudacluster.gateway.worker.coroutines")
        outcome: list[Any] = module.await_if_it_uses_distributed(coroutine)
        return outcome

    hooks.preparations.append(_start_if_awaited)
    hooks.await_elsewhere = await_elsewhere
    after_import(
        "distributed",
        lambda _: importlib.import_module("cudacluster.gateway.worker.threads").install(),
    )
