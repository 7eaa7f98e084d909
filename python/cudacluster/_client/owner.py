"""The base of `Client`: what its futures, its graphs and its groups of methods use of it."""

import concurrent.futures
from abc import ABC, abstractmethod
from typing import Any
from weakref import WeakValueDictionary

from cudacluster._client.awaiting import running_loop
from cudacluster._client.connection import Connection


class Owner(ABC):
    id: str
    connection: Connection
    # Only these futures have shown their keys, so only these can be named to the gateway by one.
    named: WeakValueDictionary[Any, Any]
    event_loop: Any = None
    # Results wait for this, so that none overtakes what its task printed.
    catching_up: concurrent.futures.Future[None] | None = None

    @property
    def asynchronous(self) -> bool:
        """Whether this thread runs the client's event loop, where calls that wait are awaited."""
        return self.event_loop is not None and self.event_loop is running_loop()

    @abstractmethod
    def retry(self, futures: Any) -> Any: ...

    @abstractmethod
    def _type_of(self, future: Any) -> type | None: ...

    @abstractmethod
    def _convert(self, futures: list[Any]) -> list[Any]:
        """Returns a future of this client for each of `distributed`'s."""
