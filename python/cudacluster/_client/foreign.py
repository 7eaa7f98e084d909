"""Tells `distributed`'s own futures from ours, without importing it.

They come from its clients, and from ours for actors.
"""

import sys
from typing import Any


def _has_type(value: Any, module: str, name: str) -> bool:
    """Our futures claim to be instances of `distributed`'s class, so isinstance() does not serve."""
    return issubclass(type(value), getattr(sys.modules.get(module), name, ()))


def is_future(value: Any) -> bool:
    return _has_type(value, "distributed.client", "Future")


def is_actor_future(value: Any) -> bool:
    """Whether it is the outcome of a call of an actor's method."""
    return _has_type(value, "distributed.actor", "BaseActorFuture")
