"""Does those steps of submitting a graph's tasks that the extension module leaves to Python."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Protocol

from dask.utils import key_split

from cudacluster._client import carrying, literals, submission, transfers
from cudacluster._client.batches import Batch
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._dask import programs, task_options
from cudacluster._dask.known_keys import KnownKeys
from cudacluster._dask.reading import Kind, Source
from cudacluster._serialization import pickling


class Deferred(Protocol):
    """Runs the nodes that `Source.deferred` lists."""

    def start(self, key: Hashable, inputs: list[Future]) -> None: ...

    def finish(self, key: Hashable) -> Future: ...


class Submitter:
    """`extension/client/graph/tasks.c` and `encoding.c` use the attributes and the methods."""

    label = staticmethod(key_split)
    deferred: Deferred | None = None

    def __init__(
        self,
        client: Owner,
        options: task_options.Pair | Callable[[Hashable], task_options.Pair],
        known: KnownKeys,
    ) -> None:
        self._client = client
        self._known = known
        self._literals = literals.of_client(client)
        self._data_size = 0
        self.options = options
        self.batch = Batch(client)

    @property
    def size(self) -> int:
        """The bytes of the data nodes and of the large literals that have been put."""
        return self._data_size + self._literals.size

    def describe(self, value: Any) -> bytes:
        """Serves a graph that has no digests. Only what may be in a program needs one even then."""
        is_in_program = type(value) is str or Source.kinds[type(value)] == Kind.CONSTANT
        return self._known.describe_alone(value) if is_in_program else b""

    def encode_program(self, signature: bytes, constants: tuple[Any, ...]) -> programs.Encoded:
        return programs.encode(self._client, signature, constants, self._literals)

    def encode_task(
        self, encoded: programs.Encoded, parameters: tuple[Any, ...], key: Hashable
    ) -> tuple[bytes, list[Future]]:
        return submission.encode_task(
            self._client, encoded.program, parameters, key, self._literals
        )

    def put(self, value: Any, digest: bytes | None) -> Future | None:
        """Returns None for a value with futures in it."""
        try:
            packed = carrying.pack_without_futures(value)
        except pickling.FutureOutsideTask:
            return None
        self._data_size += packed.size
        hold = partial(Future, self._client, label=type(value).__name__)
        key = digest and digest.hex().encode()
        return transfers.put_for_task(self._client, packed, hold, key=key)
