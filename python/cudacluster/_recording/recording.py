"""`Recording`: a finished graph, whose launch is one ordinary task for each segment."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from cudacluster._binding import capi
from cudacluster._client import submission
from cudacluster._client.batches import Batch
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._recording import encoding
from cudacluster._recording.cutting import Segment
from cudacluster._recording.native_segments import NativeSegment
from cudacluster._recording.steps import Native, Placeholder


class _Part(ABC):
    """All that a launch needs of a segment. An inner one runs only for the sake of others."""

    inputs: list[Any]

    def __init__(self, client: Owner, segment: Segment, is_inner: bool) -> None:
        self.label, self.outputs = _label_of(segment), list(segment.outputs)
        self._client, self._options = client, segment.steps[0].options
        self._flags = capi.TASK_CANCEL_IF_UNUSED if is_inner else 0
        self._task = self._describe()

    def _describe(self) -> capi.Task:
        task = submission.describe_task(self._client.connection, **self._options)
        task.flags |= self._flags
        return task

    def current_options(self) -> capi.Task:
        """A worker's name may have passed to its replacement."""
        return self._describe() if "workers" in self._options else self._task

    @abstractmethod
    def submit(self, batch: Batch, values: dict[Any, Any], n_readers: list[int]) -> Iterable[int]:
        """Returns the outputs' slots. `values` has a slot or a given value for each placeholder."""


class _PythonPart(_Part):
    def __init__(self, client: Owner, segment: Segment, is_inner: bool) -> None:
        super().__init__(client, segment, is_inner)
        self._program, self.inputs, self._parameters = encoding.encode(client, segment)

    def submit(self, batch: Batch, values: dict[Any, Any], n_readers: list[int]) -> Iterable[int]:
        parameters = [values[each] for each in self._parameters]
        args, more = submission.encode_task(self._client, self._program, parameters)
        inputs = [values.get(each, each) for each in self.inputs] + more
        first = batch.submit(self.current_options(), self.label, args, inputs, None, n_readers)
        return range(first, first + len(n_readers))


class _NativePart(_Part):
    def __init__(self, client: Owner, segment: Segment, is_inner: bool) -> None:
        super().__init__(client, segment, is_inner)
        self._segment = NativeSegment(client, segment)
        self.inputs = self._segment.inputs

    def submit(self, batch: Batch, values: dict[Any, Any], n_readers: list[int]) -> Iterable[int]:
        given = map(values.get, self.inputs)
        inputs: list[Any] = [batch.future(v, self.label) if type(v) is int else v for v in given]
        futures = self._segment.launch(self.current_options(), inputs, values, self.label)
        return [*map(batch.add_future, futures, n_readers)]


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
        self._parts: list[_Part] = []
        for segment in segments:
            kind = _NativePart if type(segment.steps[0].function) is Native else _PythonPart
            self._parts.append(kind(client, segment, wanted.isdisjoint(segment.outputs)))
        self._labels = {each: part.label for part in self._parts for each in part.outputs}
        self._n_readers = Counter([*results, *(i for part in self._parts for i in part.inputs)])

    def __reduce__(self) -> NoReturn:
        raise TypeError("a recording cannot leave its client: a task may record with get_client()")

    @property
    def n_segments(self) -> int:
        return len(self._parts)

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
            for part in self._parts:
                n_readers = [self._n_readers[each] for each in part.outputs]
                known.update(zip(part.outputs, part.submit(batch, known, n_readers)))
            futures = [batch.future(known[each], self._labels[each]) for each in self._results]
        for future, result in zip(futures, self._results):
            future.layout = result.layout
        return futures[0] if len(futures) == 1 else tuple(futures)
