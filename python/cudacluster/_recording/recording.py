"""`Recording`: a finished graph, whose launch is one ordinary task for each segment."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cudacluster._binding import capi
from cudacluster._client import submission
from cudacluster._client.batches import Batch
from cudacluster._client.future import Future
from cudacluster._client.methods import native
from cudacluster._client.owner import Owner
from cudacluster._recording import encoding
from cudacluster._recording.cutting import Segment
from cudacluster._recording.steps import Native, Placeholder


class _Task:
    """All that a launch needs of a segment."""

    def __init__(self, client: Owner, segment: Segment, label: str, is_inner: bool) -> None:
        first = segment.steps[0]
        self.label, self.outputs = label, list(segment.outputs)
        self._client, self._options = client, first.options
        self._flags = capi.TASK_CANCEL_IF_UNUSED if is_inner else 0
        self._native = first.function if type(first.function) is Native else None
        if self._native is None:
            self._program, self.inputs, self._parameters = encoding.encode(client, segment)
        else:
            *self.inputs, self._args = first.operands
        self._task = self._describe()

    def _describe(self) -> capi.Task:
        task = submission.describe_task(self._client.connection, **self._options)
        task.flags |= self._flags
        if self._native is not None:
            native.set_call(task, self._native.name, **self._native.keywords)
        return task

    def submit(self, batch: Batch, values: dict[Any, Any], n_readers: Counter[Any]) -> None:
        """`values` has a future, a slot or an argument for each placeholder, and gets more slots."""
        # A worker's name may have passed to its replacement.
        task = self._describe() if "workers" in self._options else self._task
        inputs = [values.get(each, each) for each in self.inputs]
        if self._native is None:
            parameters = [values[each] for each in self._parameters]
            args, more = submission.encode_task(self._client, self._program, parameters)
            inputs += more
        else:
            args = values[self._args] if type(self._args) is Placeholder else self._args
        counts = [n_readers[each] for each in self.outputs]
        first = batch.submit(task, self.label, args, inputs, None, counts)
        values.update(zip(self.outputs, range(first, first + len(counts))))


def _label_of(segment: Segment) -> str:
    """The scheduler learns a run time for each label."""
    last, n_others = segment.steps[-1].function, len(segment.steps) - 1
    label = last.name if type(last) is Native else submission.label_of(last)
    return f"{label}+{n_others}" if n_others else label


def _check(placeholder: Placeholder, value: Any) -> None:
    if placeholder.is_argument:
        return
    if not isinstance(value, Future):
        raise TypeError(f"{placeholder.name} must be a future, not {type(value).__name__}")
    if value.layout not in (None, placeholder.layout):
        raise TypeError(
            f"{placeholder.name} is a native function's array, so it must be recorded as "
            f"input(shape={value.layout.shape}, dtype={value.layout.dtype!r})"
        )


class Recording:
    """A graph that any thread can launch. Workers keep their parts until this object goes."""

    def __init__(
        self,
        client: Owner,
        given: Sequence[Placeholder],
        segments: Sequence[Segment],
        results: Sequence[Placeholder],
    ) -> None:
        self._client, self._given, self._results = client, given, results
        wanted = set(results)
        self._tasks = [
            _Task(client, each, _label_of(each), wanted.isdisjoint(each.outputs))
            for each in segments
        ]
        self._labels = {result: task.label for task in self._tasks for result in task.outputs}
        self._n_readers = Counter([*results, *(i for task in self._tasks for i in task.inputs)])

    @property
    def n_segments(self) -> int:
        """The number of tasks in a launch."""
        return len(self._tasks)

    def launch(self, *values: Any) -> Any:
        """Takes a value for each input and argument, in the order in which those were declared.

        Returns the future of the only result, or else a tuple with a future for each.
        """
        if len(values) != len(self._given):
            raise TypeError(f"the recording takes {len(self._given)} values, not {len(values)}")
        known = dict(zip(self._given, values))
        for placeholder, value in known.items():
            _check(placeholder, value)
        with Batch(self._client) as batch:
            for task in self._tasks:
                task.submit(batch, known, self._n_readers)
            futures = [batch.future(known[each], self._labels[each]) for each in self._results]
        for future, result in zip(futures, self._results):
            future.layout = result.layout
        return futures[0] if len(futures) == 1 else tuple(futures)
