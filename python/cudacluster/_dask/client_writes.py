"""Runs the writes that `stores` has found to be the client's, while their graph is submitted."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from cudacluster._client import carrying, transfers
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._dask import stores

_CHUNKS_AHEAD = 4  # Each of the workers' threads may be so many chunks ahead of the writes.


def _count_readers(nodes: stores.Nodes, wanted: list[Hashable]) -> Counter[Hashable]:
    n_readers = Counter(wanted)
    stack = list(n_readers)
    while stack:
        for need in getattr(nodes.get(stack.pop()), "dependencies", ()):
            n_readers[need] += 1
            if n_readers[need] == 1:
                stack.append(need)
    return n_readers


class ClientWrites:
    """`submit` takes a key and its inputs, for a write that the workers can do after all."""

    def __init__(
        self,
        client: Owner,
        nodes: stores.Nodes,
        keys: set[Hashable],
        wanted: list[Hashable],
        submit: Callable[[Hashable, dict[Hashable, Future]], Future],
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._submit = submit
        # These results stay in the client.
        self.targets = stores.keep_returned_targets(
            nodes, wanted, _count_readers(nodes, wanted), keys
        )
        self.needs = {key: list(nodes[key].dependencies) for key in keys}
        workers = client.connection.describe()["workers"]
        self._max_pending = _CHUNKS_AHEAD * max(sum(each["nthreads"] for each in workers), 1)
        self._pending: dict[Hashable, dict[Hashable, Future]] = {}  # The oldest write is first.
        self._results: dict[Hashable, Future] = {}
        self._delayed_targets: dict[Hashable, Any] = {}

    def futures(self) -> list[Future]:
        """Returns those that it still holds."""
        inputs = [future for each in self._pending.values() for future in each.values()]
        return [*inputs, *self._results.values()]

    def _fetch_target(self, inputs: dict[Hashable, Future], key: Hashable) -> Any:
        if key not in self._delayed_targets:
            self._delayed_targets[key] = inputs[key].fetch()
        return self._delayed_targets[key]

    def _run_oldest(self) -> None:
        key, inputs = next(iter(self._pending.items()))
        values = transfers.get_all(self._client.connection, list(inputs.values()), None)
        result = self._nodes[key](dict(zip(inputs, values)))
        hold = partial(Future, self._client, label=type(result).__name__)
        packed = carrying.pack_without_futures(result)
        self._results[key] = transfers.put_for_task(self._client, packed, hold)
        del self._pending[key]

    def start(self, key: Hashable, inputs: list[Future]) -> None:
        by_key = self._pending[key] = dict(zip(self.needs[key], inputs))
        if stores.may_leave_client(self._nodes[key], partial(self._fetch_target, by_key)):
            self._results[key] = self._submit(key, by_key)
            del self._pending[key]
        while len(self._pending) >= self._max_pending:
            self._run_oldest()

    def finish(self, key: Hashable) -> Future:
        while key in self._pending:
            self._run_oldest()
        return self._results.pop(key)
