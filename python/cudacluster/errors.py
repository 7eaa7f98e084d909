"""The package's own exceptions, and the exception that each cc_status becomes."""

from concurrent.futures import CancelledError


class ClusterError(RuntimeError):
    """The cluster could not do what was asked. `status` is the library's cc_status."""

    status = 0


class KilledWorker(ClusterError):
    """A task or its result went with a worker, and cannot be made again."""


class RemoteError(ClusterError):
    """A task raised an exception that cannot be brought here. The message has its traceback."""


class ClosedClientError(ConnectionError):
    """A closed client was used."""

    # Once `distributed` has been imported, this is a subclass that is its error too.
    to_raise: type[ConnectionError]


ClosedClientError.to_raise = ClosedClientError


def closed_client() -> ConnectionError:
    return ClosedClientError.to_raise("the client is closed")


OK = 0
MEMORY = 3
TIMEOUT = 5
FUTURE = 14
BUFFER = 15
TASK = 16
LOST = 17
CANCELLED = 18
NAME = 19

_TYPES: dict[int, type[BaseException]] = {
    1: ValueError,
    2: ValueError,
    MEMORY: MemoryError,
    4: OSError,
    TIMEOUT: TimeoutError,
    6: ConnectionError,
    7: PermissionError,
    LOST: KilledWorker,
    CANCELLED: CancelledError,
}


def from_status(status: int, message: str) -> BaseException:
    error = _TYPES.get(status, ClusterError)(message)
    if isinstance(error, ClusterError):
        error.status = status
    return error
