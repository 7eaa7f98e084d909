"""`Client`: a connection to a cluster, with the methods of `distributed.Client`."""

import atexit
import ctypes
import importlib
import math
import os
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from ctypes import byref
from itertools import chain, repeat
from typing import Any

from cudacluster._binding import capi
from cudacluster._binding.capi import check, library
from cudacluster._client import carrying, digests, handles, nesting, submission, transfers
from cudacluster._client.connected import Connected
from cudacluster._client.connection import connect
from cudacluster._client.datasets import Publisher
from cudacluster._client.future import Future, adopt, fetch
from cudacluster._client.submission import Workers
from cudacluster._client.timing import Timeout, native_timeout, seconds
from cudacluster._client.waiting import futures_of
from cudacluster._dask import integration, task_options
from cudacluster._serialization.arrays import Layout
from cudacluster._serialization.inspection import Inspection
from cudacluster.cluster import LocalCUDACluster

_CLIENT_OPTIONS_WITHOUT_EFFECT = ("direct_to_workers", "heartbeat_interval", "connection_limit")
_CLUSTER_OPTIONS = ("n_workers", "threads_per_worker", "memory_limit", "device_memory_limit")

_defaults: list["Client"] = []


def default_client() -> "Client":
    """The latest client of this process that is open."""
    if not _defaults:
        raise ValueError("there is no client in this process")
    return _defaults[-1]


def _update_default_scheduler() -> None:
    integration.set_scheduler(_defaults[-1].get if _defaults else None)


class Client(Connected, Publisher):
    """Takes a cluster, an address or a scheduler file. With none, it starts a LocalCUDACluster.

    Further keywords are options: of that cluster, or else of the connection, such as `key_file`.
    """

    asynchronous = False

    def __init__(
        self,
        address: LocalCUDACluster | str | None = None,
        *,
        scheduler_file: str | os.PathLike[str] | None = None,
        timeout: Timeout = None,
        set_as_default: bool = True,
        **options: Any,
    ) -> None:
        if not isinstance(address, LocalCUDACluster | str | None):
            raise TypeError(f"a Client takes a LocalCUDACluster or an address, not {address!r}")
        if options.pop("asynchronous", False):
            raise NotImplementedError("the client is synchronous")
        for key in _CLIENT_OPTIONS_WITHOUT_EFFECT:
            options.pop(key, None)
        connecting = {"scheduler_file": scheduler_file, "connect_timeout": seconds(timeout)}
        if address is None and scheduler_file is None:
            address = integration.preset_address()
        self._owns_cluster = address is None and scheduler_file is None
        if self._owns_cluster:
            address, options = LocalCUDACluster(**options), {}
        for key in _CLUSTER_OPTIONS:
            if key in options:
                raise ValueError(f"{key} is for a new cluster, and this client joins one")
        self.cluster = address if isinstance(address, LocalCUDACluster) else None
        if isinstance(address, LocalCUDACluster):
            if address.status == "closed":
                raise RuntimeError("the cluster is closed")
            options.setdefault("key_file", address.key_file)
            address = address.scheduler_address
        try:
            self.connection = connect(address, options | connecting)
        except BaseException:
            self._close_own_cluster()
            raise
        self.id = f"Client-{uuid.uuid4()}"
        atexit.register(self.close)
        handles.open_clients.append(self)
        if set_as_default:
            _defaults.append(self)
            _update_default_scheduler()

    def close(self, timeout: Timeout = None) -> None:
        """Releases the client's results, and stops the cluster if the client started it."""
        atexit.unregister(self.close)
        with suppress(ValueError):
            handles.open_clients.remove(self)
        if self in _defaults:
            _defaults.remove(self)
            _update_default_scheduler()
        self.connection.close(library().cc_disconnect)
        self._close_own_cluster()

    def _close_own_cluster(self) -> None:
        if self._owns_cluster and self.cluster is not None:
            self.cluster.close()

    def _call(self, task: capi.Task, label: str, call: submission.Call) -> Future:
        return Future(self, submission.submit_call(self, task, label, call), label)

    def submit(self, func: Callable[..., Any], /, *args: Any, key: Any = None, **kw: Any) -> Future:
        """Futures anywhere in the arguments are replaced by their results.

        `workers`, `resources`, `retries`, `priority` and `cudacluster_deadline` are for the
        scheduler. Keywords that `distributed` would hand to the function reach it.
        With a `key` or `pure=True`, a call that the cluster has under that key does not run again.
        """
        if not callable(func):
            raise TypeError(f"{func!r} is not callable")
        label = submission.label_of(func)
        is_pure = kw.pop("pure", False)
        options = task_options.take(kw)
        task = submission.describe_task(
            self.connection, **(options and task_options.for_key(options, key or label))
        )
        if key is not None or is_pure:
            [call] = digests.of_calls(func, [args], kw)
            key = digests.identify(task, key, label, call)
        future = self._call(task, label, (func, args, kw))
        future.key = key
        return future

    def map(
        self,
        func: Callable[..., Any],
        /,
        *iterables: Iterable[Any],
        key: Any = None,
        batch_size: int | None = None,
        **kw: Any,
    ) -> list[Future]:
        """Submits a call for each set of items. `key` is a list of keys, or a prefix for all."""
        if not callable(func):
            raise TypeError(f"{func!r} is not callable")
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
        shared, kwargs = submission.share(self, func), kw and submission.share(self, kw)
        items: Iterable[tuple[Any, ...]] = zip(*iterables)
        calls: list[bytes] = []
        if keys or is_pure:
            items = list(items)
            calls = digests.of_calls(func, items, kw)
            keys += [None] * (len(calls) - len(keys))
        ids: list[int] = []
        try:
            for index, (args, task) in enumerate(zip(items, tasks)):
                if calls and (is_pure or keys[index] is not None):
                    keys[index] = digests.identify(task, keys[index], label, calls[index])
                elif calls:
                    task.key, task.flags = None, 0
                ids += (submission.submit_call(self, task, label, (shared, args, kwargs)),)
            futures = [Future(self, id, label) for id in ids]
        except BaseException:
            self.connection.abandon(ids)  # The caller has no futures to cancel them by.
            raise
        for future, each in zip(futures, keys):
            future.key = each
        return futures

    def gather(self, futures: Any, errors: str = "raise", direct: bool | None = None) -> Any:
        """The results, nested as the futures are. With errors="skip", failures are left out."""
        if errors not in ("raise", "skip"):
            raise ValueError(f"errors is {errors!r}, not 'raise' or 'skip'")
        futures = list(futures) if isinstance(futures, Iterator) else futures
        found: dict[Future, Any] = {}
        nesting.replace(futures, found.setdefault)
        own = dict(zip(found, adopt(self, list(found))))
        wanted = [each for each in found if errors == "raise" or own[each].exception() is None]
        results = dict(zip(wanted, fetch(self, [own[each] for each in wanted], None)))
        gathered = nesting.replace(futures, lambda each: results.get(each, nesting.SKIP))
        return None if gathered is nesting.SKIP else gathered

    def put(
        self, value: Any, workers: Workers = None, broadcast: bool = False, replicas: int = 0
    ) -> Future:
        """Stores one value, even a container, on each of `workers` or on `replicas` workers."""
        ids = submission.find_workers(self.connection, workers)
        count = capi.ALL_WORKERS if broadcast and not ids else len(ids)
        options = {"workers": capi.numbers(ids), "n_workers": count, "replicas": replicas}
        future = transfers.put(self.connection, carrying.pack_without_futures(value), **options)
        return Future(self, future, type(value).__name__)

    def scatter(
        self,
        data: Any,
        workers: Workers = None,
        broadcast: bool = False,
        direct: bool | None = None,
        hash: bool = True,
        replicas: int = 0,
    ) -> Any:
        """Puts each item of a list, tuple, set or dict. Any other value is put whole."""
        ids = submission.find_workers(self.connection, workers)

        def put(index: int, value: Any) -> Future:
            chosen = ids if broadcast or not ids else [ids[index % len(ids)]]
            return self.put(value, chosen or None, broadcast, replicas)

        if type(data) is dict:
            return {key: put(index, value) for index, (key, value) in enumerate(data.items())}
        data = list(data) if isinstance(data, range | Iterator) else data
        if type(data) in (list, tuple, set, frozenset):
            return type(data)(put(index, value) for index, value in enumerate(data))
        return put(0, data)

    def run(
        self,
        function: Callable[..., Any],
        /,
        *args: Any,
        workers: Workers = None,
        on_error: str = "raise",
        **kwargs: Any,
    ) -> dict[str, Any]:
        """Calls the function on each worker, at once, on a spare thread. Results are by name."""
        if on_error not in ("raise", "return", "ignore"):
            raise ValueError(f"on_error is {on_error!r}, not 'raise', 'return' or 'ignore'")
        names = self.connection.workers()
        label = submission.label_of(function)
        futures = {}
        for worker in submission.find_workers(self.connection, workers) or names:
            task = submission.describe_task(
                self.connection, workers=worker, priority=capi.MAX_PRIORITY
            )
            task.flags |= capi.TASK_IMMEDIATE
            name = names.get(worker, str(worker))
            futures[name] = self._call(task, label, (Inspection(function), args, kwargs))
        results: dict[str, Any] = self.gather(futures, "raise" if on_error == "raise" else "skip")
        if on_error == "return":
            return {name: results.get(name, each.exception()) for name, each in futures.items()}
        return results

    def cancel(self, futures: Any, force: bool = False) -> None:
        """Cancels the futures, their dependents, and the tasks of a graph that only they need."""
        for future in futures_of(futures):
            future.cancel()

    def get(self, dsk: Any, keys: Any, sync: bool = True, **options: Any) -> Any:
        """Computes keys of a Dask graph. Options of other schedulers are ignored.

        After a failure or Ctrl-C the rest of the graph stops. With `pure=False` it runs whole, and
        shares no result with other graphs.
        """
        integration.check_version()
        from cudacluster._dask import graphs, local  # These import Dask, which is optional.

        # No function gets a graph's keywords, so the short name cannot collide.
        options.setdefault("cudacluster_deadline", options.get("deadline"))
        shares = options.pop("pure", None) is not False
        graph = graphs.Graph(self, dsk, task_options.take(options), shares)
        if not sync or integration.is_persist(sys._getframe(1)):
            local.callback.register()  # A local scheduler may be given these futures.
            return graph.submit_to_keep(keys)
        with closing(graph):
            return self.gather(graph.submit(keys))

    def compute(
        self, collections: Any, sync: bool = False, optimize_graph: bool = True, **options: Any
    ) -> Any:
        """Returns a future for each Dask collection. A graph runs only while its future lives."""
        return integration.evaluate(
            "compute",
            collections,
            optimize_graph,
            lambda dsk, keys: self.get(dsk, keys, sync=sync, **options),
        )

    def persist(self, collections: Any, optimize_graph: bool = True, **options: Any) -> Any:
        """Returns the same collections, made of futures whose results stay on the workers."""
        options["sync"] = False
        return integration.evaluate(
            "persist", collections, optimize_graph, lambda dsk, keys: self.get(dsk, keys, **options)
        )

    def upload_plugin(self, path: str | os.PathLike[str]) -> None:
        """Has every worker load a shared object with native functions."""
        self.connection.call_interruptibly("cc_upload_plugin", os.fsencode(path))

    def register_kernel(self, name: str, source: str, options: Sequence[str] = ()) -> None:
        """Compiles a __global__ function, for submit_native()."""
        flags = (ctypes.c_char_p * len(options))(*(option.encode() for option in options))
        kernel = capi.sized(capi.Kernel, name=name.encode(), source=source.encode())
        kernel.options, kernel.n_options = flags, len(flags)
        self.connection.call_interruptibly("cc_register_kernel", byref(kernel), None)

    def submit_native(
        self,
        function: str,
        /,
        *inputs: Future,
        args: bytes = b"",
        size: int | None = None,
        shape: int | Sequence[int] | None = None,
        dtype: Any = "u1",
        grid: Sequence[int] = (),
        block: Sequence[int] = (),
        shared_memory_size: int = 0,
        **options: Any,
    ) -> Future:
        """Submits a plugin's function or a kernel, whose inputs are arrays or bytes.

        The output is an array of `shape` and `dtype`, or else `size` bytes. With neither, the
        function allocates it.
        """
        options["deadline"] = options.pop("cudacluster_deadline", options.get("deadline"))
        task = submission.describe_task(self.connection, **options)
        layout = None
        if shape is not None:
            kind = importlib.import_module("numpy").dtype(dtype)
            layout = Layout("any", kind.str, (shape,) if isinstance(shape, int) else tuple(shape))
            size = math.prod(layout.shape) * kind.itemsize
        task.function = function.encode()
        task.output_size = capi.SIZE_LATER if size is None else size
        task.grid, task.block = tuple(grid), tuple(block)
        task.shared_memory_size = shared_memory_size
        return Future(self, submission.submit(self, task, args, list(inputs)), function, layout)

    def scheduler_info(self, n_workers: int = -1) -> dict[str, Any]:
        """What `cudacluster status --json` prints, with the workers by name."""
        info = self.connection.describe()
        info["workers"] = {worker["name"]: worker for worker in info["workers"]}
        return info

    def nthreads(self) -> dict[str, int]:
        return {name: each["nthreads"] for name, each in self.scheduler_info()["workers"].items()}

    def who_has(self, futures: Any) -> dict[Any, list[str]]:
        names = self.connection.workers()
        holders = (ctypes.c_uint64 * (len(names) + 1))()
        count = ctypes.c_size_t()
        found = {}
        for future in adopt(self, futures_of(futures)):
            check(
                self.connection.call("cc_who_has", future.id, holders, len(holders), byref(count))
            )
            found[future.key] = [names[each] for each in holders[: count.value] if each in names]
        return found

    def restart(self, timeout: Timeout = 120) -> None:
        """Replaces the workers with fresh processes, and cancels every client's futures."""
        self.connection.call_interruptibly("cc_restart", native_timeout(timeout))

    def retire_workers(
        self, workers: Workers, timeout: Timeout = 120, *, close_workers: bool = True
    ) -> None:
        """The workers hand their results to others and exit, whatever `close_workers` says."""
        for worker in submission.find_workers(self.connection, workers):
            self.connection.call_interruptibly("cc_retire", worker, native_timeout(timeout))

    def shutdown(self) -> None:
        """Stops the scheduler and all its workers, and closes the client."""
        check(self.connection.call("cc_shutdown"))
        self.close()

    def __repr__(self) -> str:
        try:
            return f"<Client: workers={len(self.connection.workers())}>"
        except ConnectionError:
            return "<Client: closed>"
