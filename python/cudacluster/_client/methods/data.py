"""The methods of `Client` that move values: `gather`, `scatter` and `put`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import aclosing
from operator import getitem
from typing import Any, NamedTuple

from cudacluster._binding import capi
from cudacluster._binding.compiled_client import are_own
from cudacluster._client import awaiting, carrying, foreign, literals, submission, transfers
from cudacluster._client.future import Future, adopt, as_settled, fetch, fetch_async
from cudacluster._client.methods import nesting
from cudacluster._client.owner import Owner
from cudacluster._client.submission import Workers
from cudacluster._client.timing import Timeout, seconds, wait_in_slices
from cudacluster._serialization import arrays, codec, exceptions


class _Item(NamedTuple):
    """One value that is to be stored."""

    value: Any
    workers: list[int]
    replicas: int  # This may be capi.ALL_WORKERS.
    key: Any = None
    is_shared: bool = False  # Equal values may be one object.


class DataMethods(Owner):
    def gather(
        self,
        futures: Any,
        errors: str = "raise",
        direct: bool | None = None,
        asynchronous: bool | None = None,
    ) -> Any:
        """The results, nested as the futures are. With errors="skip", failures are left out."""
        if errors not in ("raise", "skip"):
            raise ValueError(f"errors is {errors!r}, not 'raise' or 'skip'")
        futures = list(futures) if isinstance(futures, Iterator) else futures
        if self.asynchronous if asynchronous is None else asynchronous:
            return self._gather(futures, errors)
        try:
            if errors == "raise" and _are_plain(self, futures):
                return fetch(self, futures, None)
            found = nesting.find(futures)
            own = dict(zip(found, adopt(self, found)))
            if errors == "skip":
                own = {each: mine for each, mine in own.items() if mine.failure() is None}
            return _fill(futures, dict(zip(own, fetch(self, list(own.values()), None))))
        except BaseException as error:
            exceptions.drop_client_frames(error)
            raise

    async def _gather(self, futures: Any, errors: str = "raise", **unused: Any) -> Any:
        """The futures that `distributed` makes for this client call it by this name."""
        try:
            found = nesting.find(futures)
            if any(map(foreign.is_future, found)):
                own = dict(zip(found, await awaiting.in_thread(lambda: adopt(self, found))))
            else:
                own = dict(zip(found, adopt(self, found)))
            async with aclosing(as_settled(list(own.values()))) as settled:
                async for future in settled:
                    if errors == "raise" and (failure := future.failure()) is not None:
                        raise failure
            if errors == "skip":
                own = {each: mine for each, mine in own.items() if mine.failure() is None}
            return _fill(futures, dict(zip(own, await fetch_async(self, list(own.values())))))
        except Exception as error:
            exceptions.drop_client_frames(error)
            raise

    def put(
        self, value: Any, workers: Workers = None, broadcast: bool = False, replicas: int = 0
    ) -> Any:
        """Stores one value, even a container, on each of `workers` or on `replicas` workers."""
        ids = submission.find_workers(self.connection, workers)
        item = _Item(value, ids, capi.ALL_WORKERS if broadcast and not ids else replicas)
        return self._store_all([item], lambda futures: futures[0], None, None)

    def scatter(
        self,
        data: Any,
        workers: Workers = None,
        broadcast: bool | int = False,
        direct: bool | None = None,
        hash: bool = True,
        replicas: int = 0,
        *,
        timeout: Timeout = None,
        asynchronous: bool | None = None,
    ) -> Any:
        """Puts each item of a list, tuple, set or dict. Any other value is put whole.

        A dict's keys become those of the futures. With `hash`, equal small values are one object.
        `timeout` limits a wait for the first worker.
        """
        ids = submission.find_workers(self.connection, workers)
        if broadcast and not ids:
            replicas = capi.ALL_WORKERS if broadcast is True else broadcast
        values, rebuild = _take_apart(data)
        keys = list(data) if type(data) is dict else [None] * len(values)
        items = [
            _Item(value, ids if broadcast or not ids else [ids[i % len(ids)]], replicas, key, hash)
            for i, (key, value) in enumerate(zip(keys, values))
        ]
        return self._store_all(items, rebuild, timeout, asynchronous)

    def _store_all(
        self,
        items: list[_Item],
        rebuild: Callable[[list[Future]], Any],
        timeout: Timeout,
        asynchronous: bool | None,
    ) -> Any:
        async def store_async() -> Any:
            if timeout is not None:
                await awaiting.in_thread(lambda: self._await_a_worker(timeout))
            return rebuild([await _Storing(self, item).finish_async() for item in items])

        if self.asynchronous if asynchronous is None else asynchronous:
            return store_async()
        if timeout is not None:
            self._await_a_worker(timeout)
        return rebuild([_Storing(self, item).finish() for item in items])

    def _await_a_worker(self, timeout: Timeout) -> None:
        call = self.connection.call
        if not wait_in_slices(timeout, lambda span: call("cc_wait_for_workers", 1, span)):
            raise TimeoutError(f"no worker came in {seconds(timeout)} s")


def _are_plain(client: Owner, futures: Any) -> bool:
    """Whether this is a list of the client's own futures, with each once."""
    return type(futures) is list and are_own(client, futures) and len({*futures}) == len(futures)


def _fill(futures: Any, results: dict[Any, Any]) -> Any:
    gathered = nesting.replace(futures, lambda each: results.get(each, nesting.SKIP))
    return None if gathered is nesting.SKIP else gathered


def _take_apart(data: Any) -> tuple[list[Any], Callable[[list[Future]], Any]]:
    """Returns the values to scatter, and a function that arranges futures as they were."""
    kind = type(data)
    if kind is dict:
        return list(data.values()), lambda futures: dict(zip(data, futures))
    if isinstance(data, range | Iterator):
        return list(data), list
    if kind in (list, tuple, set, frozenset):
        return list(data), kind
    if isinstance(data, tuple) and hasattr(data, "_make"):
        return list(data), data._make
    return [data], lambda futures: futures[0]


def _own_token(value: Any) -> str | None:
    """Dask lets a class say which of its instances are equal. Its token then names the future."""
    module = sys.modules.get("dask.tokenize")
    if module is None or type(value).__module__ == "builtins":
        return None
    dispatch = module.normalize_token.dispatch
    has_own = hasattr(value, "__dask_tokenize__") or dispatch(type(value)) is not dispatch(object)
    try:
        return module.tokenize(value) if has_own and not arrays.is_array(value) else None
    except Exception:  # noqa: BLE001
        return None  # Dask fails on a masked array, for one, until `dask.array` has been imported.


class _Storing:
    """Packs an item on the caller's thread, whose GPU and stream its device arrays may need."""

    def __init__(self, client: Owner, item: _Item) -> None:
        self._client, self._item = client, item
        self._packed, self._carried = carrying.collect(codec.pack, item.value)
        self._label = type(item.value).__name__
        self._key = item.key
        everywhere = item.replicas == capi.ALL_WORKERS
        self._options: dict[str, Any] = {
            "workers": capi.numbers(item.workers),
            "n_workers": capi.ALL_WORKERS if everywhere else len(item.workers),
            "replicas": 0 if everywhere else item.replicas,
        }
        is_plain = not (self._carried or item.workers or item.replicas) and item.key is None
        if item.is_shared and is_plain and transfers.is_quick(self._packed):
            digest = literals.digest_of(self._packed)[:16].hex()
            self._key = f"{self._label}-{_own_token(item.value) or digest}"
            self._options["key"] = f"scatter:{digest}".encode()

    def _submit_carrier(self) -> int:
        """Only a task's result can keep futures, so a value that has some passes through a task."""
        task = submission.describe_task(self._client.connection, workers=self._item.workers or None)
        call: submission.Call = getitem, ([self._item.value], 0), {}
        encoded = submission.encode_carrying(self._client, task, self._label, call, self._carried)
        return submission.submit(self._client, *encoded)

    def _as_future(self, id: int) -> Future:
        future = Future(self._client, id, self._label)
        future.key, future.known_type = self._key, type(self._item.value)
        return future

    def finish(self) -> Future:
        if self._carried:
            return self._as_future(self._submit_carrier())
        return self._as_future(
            transfers.put(self._client.connection, self._packed, **self._options)
        )

    async def finish_async(self) -> Future:
        if self._carried:
            return self.finish()
        connection = self._client.connection
        return self._as_future(await transfers.put_async(connection, self._packed, **self._options))
