"""Decides whether a captured segment's task calls its steps, captures them, or replays a graph.

The task has two inputs that exist once for each segment: the record, and after it an anchor. The
unpickled record is a live value of the first, and the graphs are one of the second. So the worker
evicts each like any cache while no task reads it, and destroys it when the recording goes.
"""

import logging
import threading
from collections.abc import Sequence
from typing import Any

from cudacluster._binding import capi
from cudacluster._kernels.steps import Evaluator
from cudacluster._serialization import task_arguments
from cudacluster._worker import inputs, values
from cudacluster._worker.live.survey import Survey
from cudacluster._worker.replay import graphs
from cudacluster._worker.running_call import RunningCall, current

logger = logging.getLogger(__name__)

# A segment has at most this many graphs, and remembers as many launches that had none.
_MAX_GRAPHS = 8
# Another thread can spoil a capture, and memory can be short for a while.
_MAX_FAILURES = 3


def _add(table: dict[Any, Any], key: Any, value: Any) -> None:
    table[key] = value
    for oldest in list(table)[:-_MAX_GRAPHS]:
        table.pop(oldest, None)


class _Segment:
    """A library sets itself up in a first call, so a thread captures only what it has run before."""

    def __init__(self, evaluate: Evaluator, on_loan: int, may_capture: bool) -> None:
        self._evaluate = evaluate
        self._on_loan = on_loan  # The constants keep so many bytes, and so does each graph.
        self._tries_left = _MAX_FAILURES if may_capture else 0
        self._has_run: dict[tuple[int, bytes], bool] = {}

    def _note_failure(self, error: Exception) -> None:
        self._tries_left -= 1
        if self._tries_left == 0:
            logger.warning("a recorded segment runs without a CUDA graph: %r", error)

    def _capture(self, call: RunningCall, anchor: int, key: bytes) -> graphs.Graph | None:
        graph = graphs.capture(call, self._evaluate, key)
        if graph is None:
            return None
        if (table := values.peek(call, anchor)) is not None:
            _add(table, key, graph)
        else:
            survey = Survey([None])
            survey.borrowed_size = graph.size + self._on_loan
            values.attach(call, anchor, values.Held([{key: graph}], survey))
        return graph

    def run(self, call: RunningCall, anchor: int, given: Sequence[Any]) -> Any:
        if self._tries_left <= 0:
            return self._evaluate(given)
        graph, launch = None, None
        try:
            key, frames = graphs.split(given)
            graph, launch = (values.peek(call, anchor) or {}).get(key), (threading.get_ident(), key)
            if graph is None and self._has_run.pop(launch, False):
                graph = self._capture(call, anchor, key)
        except Exception as error:  # noqa: BLE001
            self._note_failure(error)
        if graph is not None:
            return graph.launch(call, frames)
        results = self._evaluate(given)
        if launch is not None:
            _add(self._has_run, launch, True)
        return results


def _load(call: RunningCall, record: int) -> _Segment:
    """The constants keep the inputs that they were made from on loan, which no survey may find."""
    program = task_arguments.program_of(inputs.read_stored(call, record))
    kept = (call.native.inputs[index].contents for index in range(program.n_inputs, record + 1))
    on_loan = sum(each.size for each in kept if each.device == capi.DEVICE_CUDA)
    segment = _Segment(Evaluator(program), on_loan, call.on_device)
    survey = Survey([program.constants])
    survey.borrowed_size = max(survey.borrowed_size, on_loan)
    values.attach(call, record, values.Held([segment], survey))
    return segment


def run(record: int, *given: Any) -> Any:
    """The only step of such a task. It returns a list with an item for each output.

    `record` is the index of that input, and `given` has the segment's inputs and parameters.
    """
    call = current.call
    if call is None:
        raise RuntimeError("a segment that was recorded with `capture` runs only on a worker")
    if (segment := values.peek(call, record)) is None:
        segment = _load(call, record)
    return segment.run(call, record + 1, given)
