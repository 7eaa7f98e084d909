"""Marks the function of `Client.run`, which must answer while other tasks keep the GPU busy."""

from collections.abc import Callable
from typing import Any


class Inspection:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)
