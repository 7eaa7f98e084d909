"""Finds the types of results, for `distributed.Future.type`. Libraries such as cuML check them.

The cluster does not know a result's type, and a client must be told it with the result's report. So
a further task asks the worker first. That is too costly for every task, and is done only for a small
result that was submitted alone, and only while such results are rare.
"""

from contextlib import suppress
from time import monotonic

import cloudpickle
from toolz import compose  # type: ignore[import-untyped]

from cudacluster._client import submission, whereabouts
from cudacluster._client.future import Future
from cudacluster._serialization.inspection import Inspection

LABEL = "result-type"

_LARGEST = 32 * 2**20  # The task that asks may get a copy of the result.
_PATIENCE = 1  # Another task may hold the worker's GIL, and the report waits so many seconds.
_BURST = 64
_PER_SECOND = 20


class Allowance:
    """A token bucket."""

    def __init__(self) -> None:
        self._tokens, self._time = float(_BURST), monotonic()

    def take(self) -> bool:
        now = monotonic()
        self._tokens = min(self._tokens + (now - self._time) * _PER_SECOND, _BURST)
        self._time = now
        if self._tokens < 1:
            return False
        self._tokens -= 1
        return True


def pickled_type(future: Future) -> bytes | None:
    """Waits for the worker. Returns None if the result is large, or no answer comes."""
    client = future.client
    with suppress(Exception):
        if whereabouts.inquire(future).size <= _LARGEST:
            task = submission.describe_immediate_task(client.connection)
            call: submission.Call = Inspection(compose(cloudpickle.dumps, type)), (future,), {}
            answer = Future(client, submission.submit_call(client, task, LABEL, call), LABEL)
            return bytes(answer.fetch(_PATIENCE))
    return None
