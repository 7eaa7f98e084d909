"""Replaces the futures that are nested in lists, tuples, sets and dicts, for `gather`."""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, KeysView, ValuesView
from typing import Any

from cudacluster._client import foreign
from cudacluster._client.future import Future

SKIP = object()


def replace(value: Any, result_of: Callable[[Future], Any]) -> Any:
    """Returns a copy with `result_of(future)` for each future. A result of SKIP is left out."""
    if isinstance(value, Future):
        return result_of(value)
    if type(value) in (dict, OrderedDict, defaultdict):
        items = ((key, replace(each, result_of)) for key, each in value.items())
        return {key: each for key, each in items if each is not SKIP}
    if isinstance(value, KeysView | ValuesView | deque):
        value = list(value)
    if type(value) in (list, tuple, set, frozenset):
        parts = (replace(each, result_of) for each in value)
        return type(value)(each for each in parts if each is not SKIP)
    if isinstance(value, tuple) and hasattr(value, "_make"):
        fields = (replace(each, result_of) for each in value)
        return value._make(None if each is SKIP else each for each in fields)
    return result_of(value) if foreign.is_future(value) else value


def find(value: Any) -> list[Any]:
    """Returns the futures that replace() meets, each once."""
    found: dict[Any, None] = {}
    replace(value, found.setdefault)
    return list(found)
