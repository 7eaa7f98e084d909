"""Which client is the default: that of the innermost `with` block, or else the latest one.

Once `distributed` has been imported its registry takes the place of ours, so both packages always
have the same default client.
"""

from contextvars import ContextVar
from typing import Any


class Registry:
    current: ContextVar[Any] = ContextVar("current_client", default=None)

    def __init__(self) -> None:
        self.clients: list[Any] = []  # The latest is last.

    def add(self, client: Any) -> None:
        self.clients.append(client)

    def remove(self, client: Any) -> None:
        self.clients = [each for each in self.clients if each is not client]
        if self.current.get() is client:
            self.current.set(None)

    def find(self) -> Any:
        for client in (self.current.get(), *reversed(self.clients)):
            if client is not None and client.status != "closed":
                return client
        raise ValueError("there is no client in this process")


registry = Registry()


def hand_over(successor: Registry) -> None:
    global registry
    earlier, registry = registry, successor
    for client in earlier.clients:
        successor.add(client)


def default_client(c: Any = None) -> Any:
    """Returns `c` if it is given, and otherwise the default client."""
    return c or registry.find()
