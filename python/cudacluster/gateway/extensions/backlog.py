"""Gives a client the events that were logged before it could subscribe to them.

A cudacluster.Client connects to the gateway only once that runs, and it may run only because a task
has something to print. Its results take another way than its events, so it also confirms those.
"""

import asyncio
from collections.abc import Sequence
from itertools import count
from typing import Any

from distributed.metrics import time

# A task waits this many seconds for a client, whose loop may be blocked.
_PATIENCE = 1


class Backlog:
    def __init__(self, gateway: Any) -> None:
        self._gateway = gateway
        self._subscribers: set[str] = set()
        self._confirmations: dict[int, asyncio.Future[None]] = {}
        self._numbers = count()
        gateway.stream_handlers["subscribe-with-backlog"] = self.subscribe
        gateway.stream_handlers["events-confirmed"] = self._note_confirmation

    def subscribe(self, topics: Sequence[str], age: float, client: str) -> None:
        """Sends the events of the last `age` seconds, and then says that they were all."""
        self._subscribers.add(client)
        since = time() - age
        for topic in topics:
            self._gateway.subscribe_topic(topic, client)
            for event in self._gateway.get_events(topic):
                if event[0] >= since:
                    message = {"op": "event", "topic": topic, "event": event}
                    self._gateway.client_send(client, message)
        self._gateway.client_send(client, {"op": "caught-up"})

    def _note_confirmation(self, number: int, client: str) -> None:
        if number in self._confirmations:
            self._confirmations.pop(number).set_result(None)

    async def await_delivery(self) -> None:
        """Returns when those clients have handled the events so far."""
        self._subscribers &= self._gateway.client_comms.keys()
        asked = {}
        for client in self._subscribers:
            number = next(self._numbers)
            asked[number] = asyncio.get_running_loop().create_future()
            self._gateway.client_send(client, {"op": "confirm-events", "number": number})
        if not asked:
            return
        self._confirmations |= asked
        await asyncio.wait(asked.values(), timeout=_PATIENCE)
        for number in asked:
            self._confirmations.pop(number, None)
