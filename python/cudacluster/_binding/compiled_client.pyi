from collections.abc import Callable, Hashable, Iterator, Sequence
from types import CodeType
from typing import Any, TypeAlias

from cudacluster._binding import capi

class ConnectionBase:
    def __init__(self, handle: int) -> None: ...
    @property
    def is_open(self) -> bool: ...
    @property
    def _handle(self) -> int | None: ...
    def submit(self, task: capi.Task, args: bytes, inputs: list[int], /) -> int: ...
    def status_of(self, future: int, /) -> int: ...
    def peek(self, future: int, /) -> tuple[int, bytes] | None: ...
    def _detach(self) -> int | None: ...
    def _await_calls(self) -> None: ...

class FutureBase:
    client: Any
    label: str
    layout: Any
    is_held: bool
    handle: bytes | None  # handles.export() sets it.
    # These stand for it in other clients, by their ids. They are cancelled and dropped with it.
    stand_ins: dict[str, Any] | None
    _key: Any
    def __init__(self, client: Any, id: int, label: str, layout: Any = None) -> None: ...
    @property
    def id(self) -> int: ...
    def _own(self, client: Any, id: int, /) -> None: ...
    def _release(self) -> None: ...

def set_future_class(
    kind: type[FutureBase], adopt: Callable[[Any, Sequence[Any]], Sequence[FutureBase]], /
) -> None: ...

_Args: TypeAlias = tuple[Any, ...]
_Kwargs: TypeAlias = dict[str, Any]

def set_code_surveyor(survey: Callable[[CodeType], list[str] | None], /) -> None: ...
def identify_call(
    client: Any, function: Any, args: _Args, kwargs: _Kwargs, /
) -> tuple[bytes, list[Any], bool] | None:
    """Returns the key of the call's template, the parts that must outlive that key, and whether
    any function goes by value. Returns None for a function that has no fingerprint."""

def divide_arguments(
    client: Any, args: _Args, kwargs: _Kwargs, /
) -> tuple[bytes, tuple[Any, ...], _Args] | None:
    """Returns their shape, the inputs and the parameters, or None if they are too many."""

def submit_known(
    client: Any,
    task: capi.Task,
    templates: dict[bytes, Any],
    function: Any,
    args: _Args,
    kwargs: _Kwargs,
    label: str | None,
    suffix: bytes,
    /,
) -> Any:
    """Returns the future, or None unless the template is there and the parameters are plain."""

def submit_each(
    client: Any,
    task: capi.Task,
    templates: dict[bytes, Any],
    items: Iterator[_Args],
    kwargs: _Kwargs,
    futures: list[Any],
    /,
) -> _Args | None:
    """Appends a future for each item, by the template of its shape. It returns the first item that
    it cannot submit, or None at the end."""

def are_own(client: Any, values: list[Any], /) -> bool:
    """Whether they are all futures that the client holds."""

def gather(
    connection: ConnectionBase,
    futures: Sequence[Any],
    values: list[Any],
    timeout: float | None,
    take: Callable[..., Any],
    reads_numbers: bool,
    /,
) -> int | None:
    """Fills in `values` as the futures settle. Returns the index of the first that was too late.

    `take` makes each value that this does not read itself. It gets the future's index and, if
    the whole object has come, its metadata and a bytearray, which is None for no bytes.
    """

_Readers: TypeAlias = int | Sequence[int]

class BatchBase:
    def __init__(self, client: Any) -> None: ...
    def __len__(self) -> int: ...
    def add_future(self, future: Any, n_readers: int, /) -> int: ...
    def submit(
        self,
        task: capi.Task,
        label: str,
        args: bytes,
        inputs: Sequence[Any],
        digest: bytes | None,
        n_readers: _Readers,
        /,
    ) -> int: ...
    def future(self, slot: int, label: str, /) -> Any: ...
    def close(self) -> None: ...

class Nodes:
    """The nodes of a Dask graph. `_dask/graphs.py` calls the methods in this order."""

    def read(self, source: Any, keys: list[Hashable], /) -> list[Hashable]:
        """Reads all that the keys need. Returns those that are missing, and is empty if any is."""
    def list_values(self, kind: int, /) -> list[Any]:
        """Returns the distinct literals of a `reading.Kind`."""
    def identify(
        self,
        describe: Callable[[Any], bytes],
        workers: bytes | Callable[[Hashable], bytes],
        nonce: bytes,
        /,
    ) -> bytes:
        """Makes the digests, and returns the cluster's keys for them, each of which ends in NUL."""
    def substitute(self, found: dict[int, Any], /) -> None:
        """Takes the futures of some of those keys, by their positions."""
    def submit(self, submitter: Any, fuses: bool, /) -> list[Any]:
        """Returns a future for each wanted key, and leaves no nodes."""
    def clear(self) -> None: ...
