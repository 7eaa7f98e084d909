"""The methods of `Client` that tell where results lie, and copy them to other workers.

Keys are the client's own business, so an answer without futures covers this client's futures.
"""

import ctypes
import gc
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from ctypes import byref
from itertools import cycle
from typing import Any, NamedTuple

from cudacluster._binding.capi import check
from cudacluster._client import literals, submission
from cudacluster._client.awaiting import blocking
from cudacluster._client.future import Future, adopt, fetch
from cudacluster._client.owner import Owner
from cudacluster._client.submission import Workers
from cudacluster._client.waits.waiting import futures_of, settle_all
from cudacluster._serialization import pickling
from cudacluster._serialization.inspection import Inspection


class Progress(NamedTuple):
    size: int  # This is zero until the object exists, and an estimate for a live value.
    worker: int  # The task has been sent to this worker, unless it is zero.


def inquire(future: Future) -> Progress:
    size, worker = ctypes.c_size_t(), ctypes.c_uint64()
    check(future.client.connection.call("cc_inquire", future.id, byref(size), byref(worker)))
    return Progress(size.value, worker.value)


def holders_of(future: Future) -> list[int]:
    count = ctypes.c_size_t(4)
    while True:
        ids = (ctypes.c_uint64 * count.value)()
        check(future.client.connection.call("cc_who_has", future.id, ids, len(ids), byref(count)))
        if count.value <= len(ids):
            return ids[: count.value]


def held_futures(client: Owner) -> list[Future]:
    """Asks the garbage collector, since a list of all futures would add to the cost of each."""
    futures = (each for each in gc.get_referrers(client) if issubclass(type(each), Future))
    held = (each for each in futures if each.is_held and each.label != literals.LABEL)
    return sorted(held, key=lambda each: each.id)


def _submit_at_once(
    client: Owner, label: str, call: Any, input: Future, workers: Workers = None
) -> Future:
    """The task's worker gets the input even if the call does not take it."""
    task = submission.describe_immediate_task(client.connection, workers)
    pickled, _ = pickling.dump_task(call)
    return Future(client, submission.submit_pickled(client, task, label, pickled, [input]), label)


class WhereaboutsMethods(Owner):
    def _type_of(self, future: Future) -> type | None:
        """Asks the result's worker, so that a live value need not be serialized."""
        asked = _submit_at_once(self, "type", (Inspection(type), (future,), {}), future)
        with suppress(Exception):  # The result has been lost, or its type cannot be pickled.
            return fetch(self, [asked], None)[0]  # type: ignore[no-any-return]
        return None

    def _copy(self, futures: Sequence[Future], count: int | None, workers: list[int]) -> None:
        turns = cycle(workers)
        copies = []
        for future in futures:
            holders = set(holders_of(future)).intersection(workers)
            while len(holders) < min(count or len(workers), len(workers)):
                if (worker := next(turns)) not in holders:
                    holders.add(worker)
                    call: submission.Call = Inspection(int), (), {}
                    copies.append(_submit_at_once(self, "replicate", call, future, worker))
        fetch(self, copies, None)

    @blocking
    def who_has(self, futures: Any = None) -> dict[Any, list[str]]:
        """The addresses of the workers that hold each result, by key.

        A small scattered value lies only in the scheduler at first. It is given a worker here.
        """
        given = held_futures(self) if futures is None else futures_of(futures)
        own = adopt(self, given)
        holders = {each: holders_of(each) for each in own}
        unplaced = [each for each, ids in holders.items() if not ids and inquire(each).size != 0]
        addresses = self.connection.worker_addresses()
        if unplaced:
            self._copy(unplaced, 1, list(addresses))
            holders |= {each: holders_of(each) for each in unplaced}
        return {
            future.key: [addresses[id] for id in holders[mine] if id in addresses]
            for future, mine in zip(given, own)
        }

    def _keys_by_worker(
        self, workers: Workers, places: Iterable[tuple[Future, Iterable[int]]]
    ) -> dict[str, tuple[Any, ...]]:
        addresses = submission.choose_workers(self.connection, workers)
        keys: dict[int, dict[Any, None]] = {id: {} for id in addresses}
        for future, ids in places:
            for id in keys.keys() & ids:
                keys[id][future.key] = None
        return {addresses[id]: tuple(found) for id, found in keys.items()}

    @blocking
    def has_what(self, workers: Workers = None) -> dict[str, tuple[Any, ...]]:
        """The keys of the results that each worker holds, by address."""
        return self._keys_by_worker(workers, ((f, holders_of(f)) for f in held_futures(self)))

    @blocking
    def processing(self, workers: Workers = None) -> dict[str, tuple[Any, ...]]:
        """The keys of the tasks that each worker has been sent and has not ended, by address."""
        pending = (each for each in held_futures(self) if not each.done())
        return self._keys_by_worker(workers, ((f, [inquire(f).worker]) for f in pending))

    @blocking
    def nbytes(self, keys: Iterable[Any] | None = None, summary: bool = True) -> dict[Any, int]:
        """The sizes of the results, by key, or with `summary` added up by their functions."""
        futures = {each.name: each for each in held_futures(self) if each.status == "finished"}
        sizes: Counter[Any] = Counter()
        for key in futures if keys is None else keys:
            sizes[futures[key].label if summary else key] += inquire(futures[key]).size
        return dict(sizes)

    @blocking
    def replicate(
        self, futures: Any, n: int | None = None, workers: Workers = None, branching_factor: int = 2
    ) -> None:
        """Waits for the results, and copies each until `n` of the workers, or all, hold it."""
        if n is not None and n < 1:
            raise ValueError(f"n is {n}, but a result needs at least one replica")
        own = list(adopt(self, futures_of(futures, self)))
        settle_all(own)
        self._copy(own, n, list(submission.choose_workers(self.connection, workers)))

    @blocking
    def rebalance(self, futures: Any = None, workers: Workers = None) -> None:
        """Waits for the results. The cluster itself moves or spills them as tasks need room."""
        settle_all(list(adopt(self, futures_of(futures, self))))
