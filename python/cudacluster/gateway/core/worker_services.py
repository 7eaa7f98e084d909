"""The gateway's side of the distributed.Workers: it starts them when an answer needs them.

`self.workers` has only the Workers that have started, and `self.roster` has all of the cluster's.
"""

import asyncio
import pickle
from collections.abc import Awaitable, Callable, Collection, Iterable
from functools import wraps
from typing import Any

import distributed

from cudacluster._client import properties
from cudacluster.client import Client
from cudacluster.gateway.core.nanny_plugins import NannyPluginInWorker
from cudacluster.gateway.core.roster import Member, Roster
from cudacluster.gateway.core.threads import in_thread
from cudacluster.gateway.worker import host as worker_host

# The inherited handlers of these requests read `self.workers`, or run a user's code that may.
_NEED_ALL_WORKERS = ("benchmark_hardware", "register_scheduler_plugin", "run_function")


def _absence_of(address: str) -> OSError:
    """distributed would dial the address, whatever it is, until its timeout."""
    return OSError(f"the cluster has no worker {address}")


def _answer_of_absent(address: str, on_error: str) -> Any:
    error = _absence_of(address)
    if on_error == "raise":
        raise error
    return pickle.dumps(error) if on_error == "return_pickle" else error


def _watches_workers(plugin: distributed.SchedulerPlugin) -> bool:
    base = distributed.SchedulerPlugin
    names = ("add_worker", "remove_worker")
    return any(getattr(type(plugin), each, None) is not getattr(base, each) for each in names)


class WorkerServices(distributed.Scheduler):
    """A base class of the gateway, which calls `serve_workers()` once it has its roster."""

    client: Client
    roster: Roster

    def serve_workers(self) -> None:
        for op in _NEED_ALL_WORKERS:
            self.handlers[op] = self._with_all_workers(self.handlers[op])
        self.stream_handlers["flush-events"] = self._flush_events
        self.roster.on_join.append(self._welcome)
        self.roster.on_leave.append(self._drop)

    async def start_workers(self, addresses: Iterable[str] | None = None) -> None:
        """Returns when these Workers, or all, have registered. Any that have gone are left out."""
        if addresses is None or not self.workers.keys() >= (addresses := set(addresses)):
            await self.roster.refresh()
            await self._start(self.roster.select(addresses))

    async def _start(self, members: Iterable[Member]) -> None:
        ids = [each.id for each in members if each.address not in self.workers]
        if not ids:
            return
        outcomes = await in_thread(
            self.client.run, worker_host.start, workers=ids, on_error="return"
        )
        if failures := {address: error for address, error in outcomes.items() if error is not None}:
            await self.roster.refresh()
            for member in self.roster.select(failures):
                if member.status["state"] == "running":
                    raise failures[member.address]

    def _with_all_workers(self, handler: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
        @wraps(handler)  # distributed reads the signature, to learn whether to pass the comm.
        async def handle(*args: Any, **kwargs: Any) -> Any:
            await self.start_workers()
            return await handler(*args, **kwargs)

        return handle

    def _welcome(self, member: Member) -> None:
        """Plugins get a new worker at once, also if it is sent no task."""
        if self.worker_plugins or any(map(_watches_workers, self.plugins.values())):
            self._ongoing_background_tasks.call_soon(self._start, [member])

    def _drop(self, member: Member) -> None:
        """The stream of a worker that was stopped or cut off does not end by itself."""
        if (stream := self.stream_comms.get(member.address)) is not None and stream.comm:
            stream.comm.abort()

    def _flush_events(self, worker: str, number: int) -> None:
        """Answers once the events that came before are on their way to the clients."""

        async def answer() -> None:
            for stream in list(self.client_comms.values()):
                if stream.buffer:
                    await asyncio.sleep(2 * stream.interval)
                    break
            await self.extensions["backlog"].await_delivery()
            if worker in self.stream_comms:
                self.worker_send(worker, {"op": "events-flushed", "number": number})

        self._ongoing_background_tasks.call_soon(answer)

    # Requests that the Workers answer

    async def broadcast(
        self,
        *,
        msg: dict[str, Any],
        workers: Collection[str] | None = None,
        hosts: Collection[str] | None = None,
        nanny: bool = False,
        on_error: Any = "raise",
        serializers: Any = None,  # distributed passes it only to a handler that names it.
    ) -> dict[str, Any]:
        if nanny and msg["op"] == "run":
            raise ValueError("cudacluster's workers have no nannies, so leave out nanny=True")
        await self.start_workers(None if hosts is not None else workers)
        absent = []
        if workers is not None:
            workers = [self.aliases.get(str(each), each) for each in workers]
            absent = [each for each in workers if each not in self.workers]
            workers = [each for each in workers if each in self.workers]
        failures = {
            each: _answer_of_absent(each, on_error) for each in absent if on_error != "ignore"
        }
        answers = await super().broadcast(
            msg=msg,
            workers=workers,
            hosts=hosts,
            nanny=nanny,
            on_error=on_error,
            serializers=serializers,
        )
        return answers | failures

    async def proxy(self, msg: dict[str, Any], worker: str, serializers: Any = None) -> Any:
        """Carries a client's call of an actor. A broadcast would make a TLS handshake for each."""
        await self.start_workers([worker])
        if worker not in self.workers:
            raise _absence_of(worker)
        request = getattr(self.rpc(worker), msg.pop("op"))
        return await request(serializers=serializers, **msg)

    async def get_profile(self, *args: Any, **options: Any) -> dict[str, Any]:
        await self.start_workers()
        return await super().get_profile(*args, **options)

    async def get_profile_metadata(self, *args: Any, **options: Any) -> dict[str, Any]:
        await self.start_workers()
        return await super().get_profile_metadata(*args, **options)

    async def get_call_stack(self, keys: Iterable[Any] | None = None) -> dict[str, Any]:
        """Only the workers know where a task runs, so all are asked."""
        message = {"op": "call_stack", "keys": None if keys is None else list(keys)}
        stacks = await self.broadcast(msg=message, on_error="ignore")
        return {address: stack for address, stack in stacks.items() if stack}

    # Plugins

    async def register_worker_plugin(
        self, comm: None, plugin: bytes, name: str, **options: Any
    ) -> dict[str, Any]:
        """A Worker that started later would set the plugin up twice, and report no failure."""
        if not self.worker_plugins:
            await in_thread(properties.write, self.client.connection, worker_host.HAS_PLUGINS, b"")
        await self.start_workers()
        return await super().register_worker_plugin(comm, plugin, name, **options)

    async def unregister_worker_plugin(self, comm: None, name: str) -> dict[str, Any]:
        """A Worker that started later would not have the plugin that it is told to remove."""
        await self.start_workers()
        return await super().unregister_worker_plugin(comm, name)

    async def register_nanny_plugin(
        self, comm: None, plugin: bytes, name: str, idempotent: bool = False
    ) -> dict[str, Any]:
        adapted = pickle.dumps(NannyPluginInWorker(plugin))
        return await self.register_worker_plugin(
            comm, adapted, f"nanny-{name}", idempotent=idempotent
        )

    async def unregister_nanny_plugin(self, comm: None, name: str) -> dict[str, Any]:
        return await self.unregister_worker_plugin(comm, f"nanny-{name}")
