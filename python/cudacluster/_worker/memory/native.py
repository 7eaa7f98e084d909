"""The allocator in python/extension/worker/memory, whose allocator.h says what its calls do."""

from collections.abc import Callable
from functools import cache
from typing import Any, Protocol, TypeVar

from cudacluster._binding import extensions

T = TypeVar("T")


class Loan(Protocol):
    """A block of the worker's pool, which is freed when this object goes."""

    @property
    def address(self) -> int: ...


class Allocator(Protocol):
    def start(self, purge: Callable[[bool], None], /) -> None: ...

    def borrow(self, size: int, stream: int | None, /) -> Loan:
        """With no stream, the memory may be used on any."""

    def note_stream(self, address: int, stream: int, /) -> None: ...

    def owns(self, address: int, /) -> bool: ...

    def unused_bytes(self) -> int: ...

    def empty_cache(self) -> None: ...

    def begin_capture(self) -> None: ...

    def end_capture(self) -> None: ...

    def open_arena(self, stream: int, /) -> int: ...

    def close_arena(self) -> int: ...

    def release_arena(self, arena: int, /) -> None: ...

    def set_outside(self, size: int, /) -> None: ...

    def find_instances(self, kind: type[T], /) -> list[T]:
        """Walks the whole heap for objects of just this type, which the collector must track."""

    def make_cupy_allocator(
        self,
        current_stream: Callable[[], Any],
        current_gpu: Callable[[], int],
        unowned_memory: type,
        memory_pointer: type,
        own_pool: Callable[[int], Any],
        /,
    ) -> Callable[[int], Any]: ...

    def torch_hooks(self) -> dict[str, int]: ...

    def torch_usage(self, resets_peak: bool, /) -> tuple[int, int]: ...


@cache
def allocator() -> Allocator:
    module: Allocator = extensions.load("worker").memory
    return module
