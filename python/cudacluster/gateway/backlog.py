"""Gives a client the events that were logged before it could subscribe to them.

A cudacluster.Client connects to the gateway only once that runs, and it may run only because a task
has something to print.
"""

from collections.abc import Sequence
from typing import Any

from distributed.metrics import time


class Backlog:
    def __init__(self, gateway: Any) -> None:
        self._gateway = gateway
        gateway.stream_handlers["subscribe-with-backlog"] = self.subscribe

    def subscribe(self, topics: Sequence[str], age: float, client: str) -> None:
        """Sends the events of the last `age` seconds, and then says that they were all."""
        since = time() - age
        for topic in topics:
            self._gateway.subscribe_topic(topic, client)
            for event in self._gateway.get_events(topic):
                if event[0] >= since:
                    message = {"op": "event", "topic": topic, "event": event}
                    self._gateway.client_send(client, message)
        self._gateway.client_send(client, {"op": "caught-up"})
