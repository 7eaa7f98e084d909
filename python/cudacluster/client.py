"""`Client`: a connection to a cluster, with the methods of `distributed.Client`.

Tasks and data go straight to the library. All else goes over the bridge, which is made on first use
and reaches the gateway through a client of `distributed`'s own.
"""

import atexit
import importlib
import json
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import Token
from functools import partial
from itertools import chain, repeat
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakValueDictionary

from cudacluster._binding import capi
from cudacluster._binding.capi import check, library
from cudacluster._client import (
    awaiting,
    calls,
    defaults,
    digests,
    handles,
    properties,
    submission,
    transfers,
)
from cudacluster._client.awaiting import blocking
from cudacluster._client.connected import Connected
from cudacluster._client.connection import connect
from cudacluster._client.defaults import default_client
from cudacluster._client.future import Future
from cudacluster._client.methods.datasets import DatasetMethods
from cudacluster._client.methods.native import NativeMethods
from cudacluster._client.methods.replay import ReplayMethods
from cudacluster._client.methods.whereabouts import WhereaboutsMethods
from cudacluster._client.methods.workers import WorkerMethods
from cudacluster._client.submission import Workers
from cudacluster._client.timing import Timeout, seconds
from cudacluster._client.waits.executor import ClientExecutor
from cudacluster._client.waits.waiting import futures_of
from cudacluster._dask import integration, task_options
from cudacluster._dask.computations import Computations
from cudacluster._dask.methods import GraphMethods
from cudacluster._gang.methods import GangMethods
from cudacluster.cluster import LocalCUDACluster

if TYPE_CHECKING:
    from cudacluster._recording.recorder import Recorder

__all__ = ["Client", "default_client"]

_OPTIONS_WITHOUT_EFFECT = ("heartbeat_interval", "connection_limit")
_CLUSTER_OPTIONS = ("n_workers", "threads_per_worker", "memory_limit", "device_memory_limit")
# The library's client always pickles, so only `distributed`'s can honour these.
_OPTIONS_OF_DISTRIBUTED = ("serializers", "deserializers", "extensions")

_bridging = threading.RLock()


class Client(
    GraphMethods,
    WorkerMethods,
    WhereaboutsMethods,
    DatasetMethods,
    ReplayMethods,
    NativeMethods,
    GangMethods,
    Connected,
):
    """Takes a cluster, an address or a scheduler file. With none, it starts a LocalCUDACluster.

    Further keywords are options: of that cluster, or else of the connection, such as `key_file`.
    With `asynchronous=True` it is to be awaited, and so are its calls that wait.
    """

    # isinstance() goes by this class too: see gateway/bridge/apparent_types.py.
    apparent_class: ClassVar[type]
    __class__ = property(attrgetter("apparent_class"))

    cluster: Any = None
    scheduler_file: str | os.PathLike[str] | None = None
    made_at: float | None = None  # A worker's client has no time, since it shows no events.
    direct_to_workers: bool | None = None
    given_loop: Any = None  # The caller has chosen this Tornado loop for the bridge.
    _bridge: Any = None
    _starting: Any = None  # This task of asyncio's connects an asynchronous client.
    _owns_cluster = _is_default = _is_closed = False

    def __new__(cls, *args: Any, **options: Any) -> Any:
        if all(options.get(name) is None for name in _OPTIONS_OF_DISTRIBUTED):
            return super().__new__(cls)
        return importlib.import_module("cudacluster.gateway.bridge.bridge").stock_client(
            *args, **options
        )

    def __init__(
        self,
        address: Any = None,
        *,
        scheduler_file: str | os.PathLike[str] | None = None,
        timeout: Timeout = None,
        set_as_default: bool = True,
        asynchronous: bool = False,
        loop: Any = None,
        name: str | None = None,
        direct_to_workers: bool | None = None,
        **options: Any,
    ) -> None:
        for key in (*_OPTIONS_WITHOUT_EFFECT, *_OPTIONS_OF_DISTRIBUTED):
            options.pop(key, None)
        if address is None and scheduler_file is None:
            address = integration.preset_address()
        self._owns_cluster = address is None and scheduler_file is None
        if not self._owns_cluster:
            _check_joining(address, options)
        self.cluster = None if isinstance(address, str) else address
        self.id = f"Client-{name}-{uuid.uuid4()}" if name else f"Client-{uuid.uuid4()}"
        self.named = WeakValueDictionary()
        self.computations = Computations()
        self.made_at = time.monotonic()
        self.scheduler_file = scheduler_file
        self.direct_to_workers = integration.direct_to_workers(direct_to_workers)
        self.given_loop = loop
        self.event_loop = loop and loop.asyncio_loop
        if asynchronous and loop is None:
            self.event_loop = awaiting.running_loop()
            if self.event_loop is None:
                raise RuntimeError("an asynchronous client must be made inside an event loop")
        connecting = {"scheduler_file": scheduler_file, "connect_timeout": seconds(timeout)}
        start = partial(self._start, address, options, connecting, set_as_default)
        if self.asynchronous:
            self._starting = self.event_loop.create_task(awaiting.in_thread(start))
        else:
            start()

    def _start(
        self, address: Any, options: dict[str, Any], connecting: dict[str, Any], is_default: bool
    ) -> None:
        if self._owns_cluster:
            self.cluster, options = LocalCUDACluster(**options), {}
        if self.cluster is not None:
            address = self.cluster.scheduler_address
            options.setdefault("key_file", getattr(self.cluster, "key_file", None))
        try:
            self.connection = connect(address, options | connecting)
        except BaseException:
            self._is_closed = True
            self._close_own_cluster()
            raise
        atexit.register(self._close)
        handles.open_clients.append(self)
        if is_default:
            self._is_default = True
            defaults.registry.add(self)
            integration.hold_scheduler(self)
            properties.watch(self.connection, self._follow_gateway)

    def _follow_gateway(self) -> None:
        """A program that has not imported `distributed` does not expect its events."""
        if "distributed" not in sys.modules or self.status != "running":
            return
        with suppress(ConnectionError, ImportError, RuntimeError):  # The loop may have closed.
            if properties.read(self.connection, properties.GATEWAY_WANTED) is None:
                return
            if self.event_loop is None:
                self.bridge.follow_gateway()
            else:
                self.event_loop.call_soon_threadsafe(self.bridge.follow_gateway)

    def __await__(self) -> Generator[Any, None, Self]:
        if self._starting is not None:
            yield from sys.modules["asyncio"].shield(self._starting).__await__()
        return self

    @property
    def status(self) -> str:
        """One of "connecting", "running" and "closed"."""
        if self._is_closed:
            return "closed"
        return "running" if "connection" in vars(self) else "connecting"

    def close(self, timeout: Timeout = None) -> Any:
        """Releases the client's results, and stops the cluster if the client started it."""
        if not self.asynchronous:
            return self._close()
        self._stop_being_default()
        return self.event_loop.create_task(self._close_async())

    async def _close_async(self) -> None:
        with suppress(Exception):
            await self
        self._stop_being_default()
        await awaiting.in_thread(self._close)

    def _stop_being_default(self) -> None:
        defaults.registry.remove(self)
        integration.release_scheduler(self)

    def _close(self) -> None:
        atexit.unregister(self._close)
        with suppress(ValueError):
            handles.open_clients.remove(self)
        self._stop_being_default()
        if self.status != "running":
            return
        try:
            if not self._owns_cluster:
                transfers.finish_background_puts(self.connection)
            if self._bridge is not None and self.connection.is_open:
                self._bridge.close()
        finally:
            self._is_closed = True
            self.connection.close(library().cc_disconnect)
            self._close_own_cluster()

    def _close_own_cluster(self) -> None:
        if self._owns_cluster and self.cluster is not None:
            self.cluster.close()

    @blocking
    def shutdown(self) -> None:
        """Stops the scheduler and all its workers, and closes the client."""
        if self._bridge is not None:
            self._bridge.close()
        check(self.connection.call("cc_shutdown"))
        self._close()

    @blocking
    def wait_for_workers(self, n_workers: int, timeout: Timeout = None) -> None:
        if not isinstance(n_workers, int) or n_workers < 1:
            raise ValueError(f"n_workers is {n_workers!r}, and not a positive integer")
        super().wait_for_workers(n_workers, timeout)

    def __enter__(self) -> Self:
        tokens: list[Token[Any]] = vars(self).setdefault("_tokens", [])
        if self._is_default:
            tokens.append(defaults.registry.current.set(self))
        return self

    def _leave(self) -> None:
        if tokens := vars(self).get("_tokens"):
            token = tokens.pop()
            token.var.reset(token)

    def __exit__(self, *exception: object) -> None:
        try:
            self._leave()
        finally:
            self.close()

    async def __aenter__(self) -> Self:
        return (await self).__enter__()

    async def __aexit__(self, *exception: object) -> None:
        try:
            self._leave()
        finally:
            await (self.close() or awaiting.DONE)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Makes this the default client of the thread or of asyncio's task, for a block."""
        token, holder = defaults.registry.current.set(self), object()
        integration.hold_scheduler(holder)
        try:
            yield
        finally:
            integration.release_scheduler(holder)
            token.var.reset(token)

    @classmethod
    def current(cls, allow_global: bool = True) -> Any:
        """The client of the innermost `with` block, or with `allow_global` any default client."""
        client = default_client() if allow_global else defaults.registry.current.get()
        if client is None:
            raise ValueError("no `with` block has made a client the current one")
        return client

    def submit(
        self,
        func: Callable[..., Any],
        /,
        *args: Any,
        key: Any = None,
        pure: bool | None = None,
        **kw: Any,
    ) -> Any:
        """Futures anywhere in the arguments are replaced by their results.

        `workers`, `resources`, `retries`, `priority` and `cudacluster_deadline` are for the
        scheduler. Keywords that `distributed` would hand to the function reach it.
        With a `key` or `pure=True`, a call that the cluster has under that key does not run again.
        """
        if not callable(func):
            raise TypeError(f"{func!r} is not callable")
        if kw and task_options.has_actors(kw):
            kw |= {} if pure is None else {"pure": pure}
            return self._submit_actors("submit", func, *args, key=key, **kw)
        options = task_options.take(kw)
        if not options and key is None and not pure:
            return calls.submit(self, None, func, args, kw)
        label = submission.label_of(func)
        task = submission.describe_task(
            self.connection, **task_options.for_key(options, key or label)
        )
        if key is not None or pure:
            [call] = digests.of_calls(func, [args], kw)
            key = digests.identify(task, key, label, call)
        return calls.submit(self, task, func, args, kw, key)

    def map(
        self,
        func: Callable[..., Any],
        /,
        *iterables: Iterable[Any],
        key: Any = None,
        batch_size: int | None = None,
        **kw: Any,
    ) -> Any:
        """Submits a call for each set of items. `key` is a list of keys, or a prefix for all."""
        if not callable(func):
            raise TypeError(f"{func!r} is not callable")
        if task_options.has_actors(kw):
            return self._submit_actors("map", func, *iterables, key=key, **kw)
        label = key if isinstance(key, str) else submission.label_of(func)
        is_pure = kw.pop("pure", False)
        options = task_options.take(kw)
        keys = list(key) if isinstance(key, Iterable) and not isinstance(key, str) else []
        tasks: Iterator[capi.Task]
        if keys and any(map(callable, options.values())):
            by_key = (task_options.for_key(options, each) for each in chain(keys, repeat(label)))
            tasks = (submission.describe_task(self.connection, **each) for each in by_key)
        else:
            tasks = repeat(
                submission.describe_task(self.connection, **task_options.for_key(options, label))
            )
        with calls.Mapper(self, label, func, kw) as mapper:
            if not keys and not is_pure:
                mapper.submit_all(next(tasks), zip(*iterables))
                return mapper.futures
            items = list(zip(*iterables))
            identities = digests.of_calls(func, items, kw)
            for args, call, task, given in zip(items, identities, tasks, chain(keys, repeat(None))):
                if is_pure or given is not None:
                    mapper.submit(task, args, digests.identify(task, given, label, call))
                else:
                    task.key, task.flags = None, task.flags & ~capi.TASK_TRUST_KEY
                    mapper.submit(task, args)
            return mapper.futures

    def record(self, *, capture: bool = False) -> "Recorder":
        """Begins a graph of calls that is recorded once and launched many times.

        `capture` says that its functions only enqueue work of CuPy or PyTorch, so that a CUDA
        worker may replay that work as a CUDA graph and not call them.
        """
        from cudacluster._recording.recorder import Recorder  # Most programs never need it.

        return Recorder(self, capture)

    def cancel(
        self,
        futures: Any,
        force: bool = False,
        *,
        reason: str | None = None,
        msg: str | None = None,
        asynchronous: bool | None = None,
    ) -> Any:
        """Cancels the futures, their dependents, and the tasks of a graph that only they need."""
        given = futures_of(futures)
        outcomes = [future.cancel(asynchronous=asynchronous) for future in given]
        if not (self.asynchronous if asynchronous is None else asynchronous):
            return None
        return awaiting.each_of([each for each in outcomes if each not in (None, awaiting.DONE)])

    def futures_of(self, futures: Any) -> list[Any]:
        return futures_of(futures, self)

    def get_executor(self, **options: Any) -> ClientExecutor:
        """Returns an executor of `concurrent.futures`, which gives these options to each submit.

        As in `distributed`, equal calls that overlap share one task unless `pure` is false.
        """
        return ClientExecutor(self.submit, {"pure": True} | options)

    def write_scheduler_file(self, scheduler_file: str | os.PathLike[str]) -> None:
        """The file has the address alone, so a client that reads it needs the key by other means."""
        if self.scheduler_file is not None:
            raise ValueError(f"the client has a scheduler file already: {self.scheduler_file}")
        with open(scheduler_file, "w") as file:
            json.dump({"address": self.connection.describe()["address"]}, file)
        self.scheduler_file = scheduler_file

    def run(
        self,
        function: Callable[..., Any],
        /,
        *args: Any,
        workers: Workers = None,
        wait: bool = True,
        nanny: bool = False,
        on_error: str = "raise",
        asynchronous: bool | None = None,
        **kwargs: Any,
    ) -> Any:
        """Calls the function on each worker at once, and returns the results by address.

        It runs on a spare thread, unless it takes `distributed`'s Worker as `dask_worker`.
        """
        if on_error not in ("raise", "return", "ignore"):
            raise ValueError(f"on_error must be 'raise', 'return' or 'ignore', not {on_error!r}")
        if not nanny and not _needs_worker(function):
            call = function, args, kwargs
            return self._run_on_workers(call, workers, wait, on_error, asynchronous=asynchronous)
        addresses = list(submission.choose_workers(self.connection, workers).values())
        kwargs |= {"wait": wait, "nanny": nanny, "on_error": on_error, "asynchronous": asynchronous}
        return self.bridge.stock.run(function, *args, workers=addresses, **kwargs)

    @property
    def bridge(self) -> Any:
        """The way to all that only `distributed` has. Raises ImportError without that package."""
        if self._bridge is None:
            importlib.import_module("cudacluster.gateway.versions").check()
            kind = importlib.import_module("cudacluster.gateway.bridge.bridge").Bridge
            with _bridging:
                self._bridge = self._bridge or kind(self)
        return self._bridge

    def _submit_actors(self, method: str, /, *args: Any, **options: Any) -> Any:
        return self.bridge.submit_actors(method, args, options)

    def _note_computation(self) -> None:
        self.computations.add()
        if self._bridge is not None:
            self._bridge.report_soon()

    def _convert(self, futures: list[Any]) -> list[Future]:
        return self.bridge.exchange.convert(futures)  # type: ignore[no-any-return]

    def _find_elsewhere(self, keys: list[Hashable]) -> dict[Hashable, Future]:
        return self.bridge.exchange.find(keys) if "distributed" in sys.modules else {}

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """Gives the rest of `distributed.Client`. No private name makes it import that."""
            if name == "connection":
                raise ConnectionError(f"the client is {self.status}: await it before using it")
            missing = f"'Client' object has no attribute {name!r}"
            if name.startswith("__") or (name[:1] == "_" and "distributed" not in sys.modules):
                raise AttributeError(missing)
            try:
                bridge = self.bridge
            except ImportError as error:
                raise AttributeError(f"{missing}, unless distributed has it: {error}") from None
            if not bridge.offers(name):
                raise AttributeError(missing)
            return bridge.attribute(name)

    def __repr__(self) -> str:
        with suppress(ConnectionError):
            info = self.scheduler_info()
            sizes = f"workers={info['n_workers']} threads={info['total_threads']}"
            return f"<Client: {info['address']!r} {sizes}>"
        return "<Client: connecting>" if self.status == "connecting" else "<Client: closed>"


Client.apparent_class = Client


def _check_joining(address: Any, options: dict[str, Any]) -> None:
    is_cluster = isinstance(address, LocalCUDACluster) or hasattr(address, "scheduler_address")
    if not is_cluster and not isinstance(address, str | None):
        raise TypeError(f"a Client takes a cluster or an address, not {address!r}")
    if isinstance(address, LocalCUDACluster) and address.status == "closed":
        raise RuntimeError("the cluster is closed")
    for key in _CLUSTER_OPTIONS:
        if key in options:
            raise ValueError(f"{key} is for a new cluster, and this client joins one")


def _needs_worker(function: Callable[..., Any]) -> bool:
    import inspect  # It is slow to load, and nothing else here needs it.

    with suppress(TypeError, ValueError):  # Some builtins have no signature.
        return "dask_worker" in inspect.signature(function).parameters
    return False
