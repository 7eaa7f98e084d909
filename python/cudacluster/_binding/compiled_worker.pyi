"""What python/extension/worker offers, apart from its allocator and its kernels."""

from collections.abc import Callable
from typing import Any

class Call:
    """A running task, or a callback for a live value. Its methods are for its own thread."""

    address: int  # This is the cc_call.
    task_id: int
    is_task: bool
    on_device: bool
    is_inspection: bool
    function: Any  # It is None before the task is loaded, and once its results are being stored.
    key: Any  # It is None unless the arguments have one.
    output: int  # This is the output that is being stored.

    def run(self) -> None:
        """Loads the task, runs its steps and stores its results. It may be called only once."""
    def read_input(self, index: int, layout: Any, /) -> Any: ...
    def owner_of_input(self, index: int, /) -> object:
        """The input's memory stays on loan for as long as this object lives."""
    def note_copy(self, index: int, address: int, holder: object, /) -> None:
        """Says where the task's copy of a whole input is, so that a result may be a view."""
    def view_input(self, address: int, size: int, /) -> bool:
        """Makes the output a view, if the bytes are a large part of an input."""
    def store_from_device(self, address: int, size: int, holder: list[Any], /) -> None:
        """Makes the bytes the output. It takes the list's last item, which keeps them alive."""
    def note_work(self) -> None:
        """Says that GPU work may have been enqueued since the steps ended."""
    def await_device(self) -> None:
        """Waits for the task's GPU work, unless that is known to have ended."""
    def copy(self, target: int, source: int, size: int, /) -> None: ...
    def synchronize(self) -> None: ...
    def synchronize_all(self) -> None: ...

class Steps:
    """A program that is ready to run.

    `renew` gives each task its constants. A guard is a dict with a key and the value that this must
    have, or a dict and the size that it must have. The program is loaded anew once a guard fails.
    """

    def __init__(
        self,
        program: tuple[Any, ...],
        renew: Callable[[Any], tuple[Any, ...]] | None,
        guards: tuple[tuple[Any, ...], ...],
        lowered: Callable[[int, bytes], bool] | None,
    ) -> None: ...

def serve(function_name: bytes, helpers: object, /) -> int:
    """Runs the worker until it ends, and returns its exit code."""

def find_shared_parts(
    box: list[Any],
    treatment_of: Callable[[type], int],
    parts_of: Callable[[Any], list[Any] | None],
    count_weak_references: Callable[[Any], int],
    /,
) -> list[Any]:
    """Returns the parts of the box's items to which something outside them refers.

    The treatments are those of `ownership._Treatment`. `parts_of` lists a part once for each
    reference to it, or returns None for an object that is itself no part.
    """

def count_busy_threads() -> int:
    """Counts the threads that are in a call which no stream capture may overlap."""
