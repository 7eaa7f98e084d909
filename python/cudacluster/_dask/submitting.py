"""Does those steps of submitting a graph's tasks that the extension module leaves to Python."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, Protocol

from dask.utils import key_split

from cudacluster._binding.compiled_client import identify_call
from cudacluster._client import carrying, literals, submission, transfers
from cudacluster._client.batches import Batch
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._dask import programs, task_options
from cudacluster._dask.known_keys import KnownKeys
from cudacluster._dask.reading import Kind, Source
from cudacluster._serialization import pickling, splitting

_MAX_REMEMBERED = 64


def _members_of(value: Any) -> dict[int, Any]:
    """Returns a pair for the id of each object in the value, which has that object second."""
    with pickling.collecting_inputs():
        return pickling.dump_with_members(value)[1]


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
        # The objects inside each tuple of constants are here, by the ids of those constants.
        self._members: dict[tuple[int, ...], dict[int, Any]] = {}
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

    def _objects_in(self, constants: tuple[Any, ...]) -> dict[int, Any]:
        """Returns those that can be told from their copies. A fingerprint shows that none can."""
        holders = [
            each
            for each in filter(programs.may_hold_objects, constants)
            if identify_call(self._client, each, (), {}) is None
        ]
        return {
            id: member
            for id, (_, member) in (_members_of(holders) if holders else {}).items()
            if not (splitting.may_be_duplicated(member) or isinstance(member, Future))
        }

    def _share_objects(self, constants: tuple[Any, ...], parameters: tuple[Any, ...]) -> bool:
        ids = tuple(map(id, constants))  # The graph's nodes keep the constants.
        if (held := self._members.get(ids)) is None:
            if len(self._members) >= _MAX_REMEMBERED:
                self._members.clear()
            held = self._members[ids] = self._objects_in(constants)
        return bool(held) and not held.keys().isdisjoint(_members_of(parameters))

    def encode_task(
        self,
        encoded: programs.Encoded,
        constants: tuple[Any, ...],
        parameters: tuple[Any, ...],
        key: Hashable,
    ) -> tuple[bytes, list[Future]]:
        """An object that both a function and an argument refer to must be in only one pickle."""
        program = encoded.program
        if self._share_objects(constants, parameters):
            moved, first = programs.without_constants(encoded.signature, constants)
            program = submission.encode_program(self._client, moved, self._literals)
            parameters = (*first, *parameters)
        return submission.encode_task(self._client, program, parameters, key, self._literals)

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
