"""Makes the messages of a `distributed.Client` compact before they go to the gateway.

A loop of `submit` sends a message with four pickles for each task, and later one to release it.
Encoding and decoding those would cost more than all that the cluster does for the task.
"""

from collections.abc import Iterable
from typing import Any

Message = dict[str, Any]

SUBMIT_GRAPHS = "submit-graphs"  # Its "graphs" are pairs of wanted keys and a pickled expression.
_RELEASE = "client-releases-keys"
_LARGEST_COPIED = 16 * 2**10


def _plain_pickle(message: Message) -> bytes | None:
    """Returns the pickle of a small graph that comes with no option which the gateway heeds."""
    if message["actors"] or message["annotations"].data or message["code"].data:
        return None
    expression = message["expr_ser"]
    if expression.header.get("serializer") != "pickle" or len(expression.frames) != 1:
        return None
    [frame] = expression.frames
    return frame if type(frame) is bytes and len(frame) <= _LARGEST_COPIED else None


def pack(messages: Iterable[Any]) -> list[Any]:
    """Joins neighbours of the same kind, and so keeps the order of all that they ask for."""
    packed: list[Any] = []
    run: Message = {}  # This is the last message, if more may be added to it.
    for message in messages:
        op = message.get("op") if type(message) is dict else None
        if op == "update-graph" and (data := _plain_pickle(message)) is not None:
            if run.get("op") != SUBMIT_GRAPHS:
                packed.append(run := {"op": SUBMIT_GRAPHS, "graphs": []})
            run["graphs"].append((tuple(message["keys"]), data))
        elif op == _RELEASE:
            if run.get("op") != _RELEASE or run.get("client") != message.get("client"):
                packed.append(run := message | {"keys": []})
            run["keys"] += message["keys"]
        else:
            packed.append(message)
            run = {}
    return packed
