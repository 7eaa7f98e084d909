"""Wrappers of a task's function, which tell its worker something about the task."""

from collections.abc import Callable
from typing import Any


class _Wrapper:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


class Inspection(_Wrapper):
    """The function of `Client.run`, which must answer while other tasks keep the GPU busy."""


class Keyed(_Wrapper):
    """The function of a task that has a key of its own, which the library knows only by a digest."""

    def __init__(self, function: Callable[..., Any], key: Any) -> None:
        super().__init__(function)
        self.key = key
