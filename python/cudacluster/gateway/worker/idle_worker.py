"""The distributed.Worker inside a Python worker, for get_worker(), run, plugins, events and actors.

It is sent no task and keeps no result. It has no memory limit and no lifetime, since the library
decides when a worker spills, pauses or ends.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import count, pairwise
from typing import Any

from distributed import Worker, WorkerPlugin
from distributed.core import ConnectionPool, PooledRPCCall, Status
from distributed.preloading import Preload, PreloadManager
from distributed.threadpoolexecutor import ThreadPoolExecutor
from distributed.worker_state_machine import TaskStateState

from cudacluster._binding import secession
from cudacluster._worker import running_call
from cudacluster._worker.identity import Identity
from cudacluster._worker.startup import preloads
from cudacluster.gateway import access, comm
from cudacluster.gateway.worker.scope import key_of, scope

logger = logging.getLogger("distributed.worker")

# These timers serve the Worker's own scheduling and its dashboard, and would only take the GIL.
_NEEDLESS_TIMERS = ("find-missing", "shift_counters", "tick", "ticks")
# worker_client() logs under this topic each time, and no program waits for that.
_UNAWAITED_TOPIC = "worker-client"


class _ThreadsOnGPU(ThreadPoolExecutor):
    """A pool whose work has the worker's CUDA context. It replaces a thread that secedes."""

    def __init__(self, n_threads: int, name: str, enter_gpu: Callable[[], object]) -> None:
        super().__init__(n_threads, thread_name_prefix=name)  # type: ignore[no-untyped-call]
        self._enter_gpu = enter_gpu

    def submit(self, /, *args: Any, **kwargs: Any) -> Any:
        function, *arguments = args

        def work() -> Any:
            self._enter_gpu()
            return function(*arguments, **kwargs)

        return super().submit(work)  # type: ignore[no-untyped-call]


class _LoadedPreload(Preload):
    """A preload that the process imported at its start, and that must not run again."""

    def __init__(self, worker: Worker, name: str, module: Any) -> None:
        self.dask_object, self.name, self.module = worker, name, module
        self.argv = []


class _Requests(PooledRPCCall):
    async def actor_execute(self, **arguments: Any) -> Any:
        """Answers for a worker that has gone.

        After an OSError an Actor awaits its future, and one that a task has unpickled never ends.
        """
        try:
            return await self.__getattr__("actor_execute")(**arguments)  # type: ignore[no-untyped-call]
        except OSError as error:
            return {"status": "error", "exception": OSError(f"the Actor's worker is gone: {error}")}


class _Pool(ConnectionPool):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        requests = super().__call__(*args, **kwargs)
        return _Requests(requests.addr, self, self.serializers, self.deserializers)  # type: ignore[no-untyped-call]


def _silence_notices() -> None:
    """get_worker_logs() still has them. The option `silence_logs` ends before the Worker has."""
    for handler in logging.getLogger("distributed").handlers:
        handler.setLevel(max(handler.level, logging.WARNING))


class IdleWorker(comm.WithoutHTTP, Worker):
    def __init__(self, client: Any, identity: Identity, enter_gpu: Callable[[], object]) -> None:
        """Asks for the gateway, and waits for it. `client` is the one that the tasks share."""
        enter_gpu()
        gateway = access.request(client.connection)
        workers = client.connection.describe()["workers"]
        [status] = (each for each in workers if each["id"] == identity.id)
        _silence_notices()
        super().__init__(
            gateway.scheduler_address,
            name=identity.name,
            nthreads=status["nthreads"],
            executor={
                "actor": _ThreadsOnGPU(1, "Dask-Actor-Threads", enter_gpu),
                "default": _ThreadsOnGPU(status["nthreads"], "Dask-Default-Threads", enter_gpu),
            },
            memory_limit=0,
            lifetime=0,
            extensions={},
            **comm.offer(identity.socket, gateway),
        )
        self.rpc.__class__ = _Pool  # The base class has made the pool, and takes no other class.
        self.native_id = identity.id
        self._shared_client = client
        for name in _NEEDLESS_TIMERS:
            self.periodic_callbacks.pop(name, None)
        self._task_threads: Collection[int] = ()
        self._flushes: dict[int, asyncio.Event] = {}
        self._flush_numbers = count()
        self.stream_handlers["events-flushed"] = lambda number: self._flushes.pop(number).set()
        self._add_loaded_preloads()

    def _add_loaded_preloads(self) -> None:
        configured = {each.name for each in self.preloads}
        loaded = [
            _LoadedPreload(self, name, module)
            for name, module in preloads.with_dask_hooks.items()
            if name not in configured
        ]
        self.preloads = PreloadManager([*self.preloads, *loaded])

    @property
    def has_ended(self) -> bool:
        return self.status in (Status.closed, Status.failed)

    async def handle_stream(self, *args: Any, **kwargs: Any) -> None:
        try:
            await super().handle_stream(*args, **kwargs)
        finally:
            while self._flushes:
                self._flushes.popitem()[1].set()

    async def get_data(self, comm: Any, keys: Collection[Any], *args: Any, **kwargs: Any) -> Any:
        """Leaves actors out, since their handles are objects of the cluster like any result."""
        plain = [key for key in keys if key not in self.state.actors]
        return await super().get_data(comm, plain, *args, **kwargs)

    # The client

    @property
    def client(self) -> Any:
        return self._get_client()

    def _get_client(self, timeout: float | None = None) -> Any:
        secession.expect_children()
        return self._shared_client

    # Events

    def log_event(self, topic: str | Collection[str], msg: Any) -> None:
        super().log_event(topic, msg)
        task = scope.get()
        if task is not None and topic != _UNAWAITED_TOPIC:
            task.has_logged = True

    async def flush_events(self) -> None:
        """Returns once the gateway has passed on the events so far, or has gone.

        A result takes another way than events do, and must not overtake what its task printed.
        """
        if self.status is Status.running and not self.batched_stream.closed():
            number = next(self._flush_numbers)
            flushed = self._flushes[number] = asyncio.Event()
            self.batched_send({"op": "flush-events", "number": number})
            await flushed.wait()

    def report_states(self, key: Any, *states: TaskStateState) -> None:
        """On any thread: tells the plugins that care that a task has gone through these states."""
        for plugin in list(self.plugins.values()):
            if type(plugin).transition is not WorkerPlugin.transition:
                self.loop.add_callback(self._tell_plugin, plugin, key, states)

    def _tell_plugin(
        self, plugin: WorkerPlugin, key: Any, states: tuple[TaskStateState, ...]
    ) -> None:
        for start, finish in pairwise(states):
            try:
                plugin.transition(key, start, finish)
            except Exception:
                logger.exception("The transition method of the plugin %r failed", plugin)

    # Running tasks

    def _list_running_tasks(self) -> None:
        """Brings `active_threads` up to date. It is done on demand, so that tasks do not pay."""
        keys = {
            ident: key_of(call)
            for ident, attributes in running_call.threads.copy().items()
            if (call := attributes.get("call")) is not None and not call.is_inspection
            if call.function is not None
        }
        with self.active_threads_lock:
            for ident in self._task_threads:
                self.active_threads.pop(ident, None)
            self.active_threads.update(keys)
            self._task_threads = keys.keys()

    def get_call_stack(self, keys: Collection[Any] | None = None) -> dict[Any, Any]:
        while True:
            self._list_running_tasks()
            with suppress(KeyError):  # A task has just ended, and its thread has no frame.
                return super().get_call_stack(keys)

    def trigger_profile(self) -> None:
        self._list_running_tasks()
        with suppress(KeyError):  # The sample is lost for the same reason.
            super().trigger_profile()

    def get_current_task(self) -> Any:
        task = scope.get()
        return task.key if task is not None else self.active_threads[threading.get_ident()]
