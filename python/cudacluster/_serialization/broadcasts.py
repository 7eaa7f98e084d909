"""Pickles an array that repeats its elements, such as a chunk of `dask.array.ones`, without them.

A reader may write to what it gets, so unpickling writes the array out.
"""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# A smaller array is stored like any other, so that native functions can read it.
_SMALLEST = 2**20
# A larger array is not written out, and so stays read-only.
_LARGEST_WRITTEN_OUT = 2**30


class _State(threading.local):
    is_kept = False


_state = _State()


def is_broadcast(array: Any) -> bool:
    """`array` is of NumPy, CuPy or PyTorch."""
    strides = getattr(array, "strides", ())
    if 0 not in strides or array.nbytes < _SMALLEST:
        return False
    return any(stride == 0 and length > 1 for stride, length in zip(strides, array.shape))


def _broadcast(elements: Any, shape: tuple[int, ...]) -> Any:
    array = sys.modules[type(elements).__module__].broadcast_to(elements, shape)
    return array if _state.is_kept or array.nbytes > _LARGEST_WRITTEN_OUT else array.copy()


def reduce(array: Any) -> tuple[Any, ...]:
    elements = array[tuple(slice(None if stride else 1) for stride in array.strides)]
    return _broadcast, (elements.copy(), array.shape)


@contextmanager
def kept_small() -> Iterator[None]:
    """Broadcast arrays that are unpickled in this block are not written out."""
    outer, _state.is_kept = _state.is_kept, True
    try:
        yield
    finally:
        _state.is_kept = outer
