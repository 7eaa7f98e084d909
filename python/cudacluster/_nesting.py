"""Futures inside lists, tuples, sets and dicts."""

from collections.abc import Callable
from typing import Any

from cudacluster.future import Future

SKIP = object()


def replace(value: Any, result_of: Callable[[Future], Any]) -> Any:
    """A copy in which each future is what `result_of` says; left out where that is SKIP."""
    if isinstance(value, Future):
        return result_of(value)
    if type(value) is dict:
        items = ((key, replace(each, result_of)) for key, each in value.items())
        return {key: each for key, each in items if each is not SKIP}
    if type(value) in (list, tuple, set, frozenset):
        parts = (replace(each, result_of) for each in value)
        return type(value)(each for each in parts if each is not SKIP)
    return value
