"""Remembers how each key is made, for as long as it or a key that depends on it is wanted.

A step holds its inputs, and all other references to it are weak. So Python frees a graph when the
last of its wanted keys is dropped.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from dask.typing import Key

from cudacluster._client.future import Future


class Step:
    __slots__ = ("__weakref__", "_readers", "annotations", "future", "inputs", "key", "node")

    def __init__(self, key: Key) -> None:
        self.key = key
        self.node: Any = None  # Scattered and adopted data has none, and cannot be made again.
        self.annotations: Mapping[str, Any] = {}
        self.inputs: tuple[Step, ...] = ()
        self.future: Future | None = None  # Only a wanted key has one.
        self._readers: set[weakref.ref[Step]] | None = None

    def read(self, inputs: tuple["Step", ...]) -> None:
        self.inputs = inputs
        for each in inputs:
            if each._readers is None:
                each._readers = set()
            each._readers.add(weakref.ref(self, each._readers.discard))

    @property
    def readers(self) -> list["Step"]:
        found = (reference() for reference in list(self._readers or ()))
        return [each for each in found if each is not None]


def walk(steps: Iterable[Step], neighbours: Callable[[Step], Iterable[Step]]) -> Iterator[Step]:
    """Yields the steps, and all that `neighbours` leads to from them, each once."""
    stack = list(steps)
    seen = set(stack)
    while stack:
        step = stack.pop()
        yield step
        for each in neighbours(step):
            if each not in seen:
                seen.add(each)
                stack.append(each)
