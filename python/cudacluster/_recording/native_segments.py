"""Hands a segment of native steps to the library, whose own recording launches and captures them."""

import weakref
from collections.abc import Sequence
from ctypes import byref, c_uint64, c_void_p
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._client.future import Future, adopt
from cudacluster._client.methods import native
from cudacluster._client.owner import Owner
from cudacluster._recording.cutting import Segment
from cudacluster._recording.steps import Placeholder, RecordedStep


class _LibraryRecording:
    """Owns a cc_recording, which is for fixed workers and for arguments of fixed sizes."""

    def __init__(self, client: Owner, key: Any) -> None:
        self.key, self.handle = key, c_void_p()
        self.numbers: dict[Any, int] = {}  # These are the library's placeholders and futures.
        self._connection = client.connection
        weakref.finalize(self, self._connection.close_handle, self.handle).atexit = False
        self._connection.open_handle("recording", self.handle)

    def call(self, function: str, *arguments: Any) -> int:
        return self._connection.call(function, *arguments, on=self.handle)

    def add(self, placeholder: Placeholder, function: str, argument: Any) -> None:
        number = c_uint64()
        capi.check(self.call(function, argument, byref(number)))
        self.numbers[placeholder] = number.value


class NativeSegment:
    def __init__(self, client: Owner, segment: Segment) -> None:
        self._client, self._steps, self._outputs = client, segment.steps, list(segment.outputs)
        own = {step.result for step in segment.steps}
        read = dict.fromkeys(each for step in segment.steps for each in step.operands[:-1])
        self.inputs = [each for each in read if type(each) is Placeholder and each not in own]
        futures = [each for each in read if type(each) is not Placeholder]
        self._futures = dict(zip(futures, adopt(client, futures)))
        self._varying = [step for step in self._steps if type(step.operands[-1]) is Placeholder]
        self._recording: _LibraryRecording | None = None

    def _record(self, key: Any, options: capi.Task, values: dict[Any, Any]) -> _LibraryRecording:
        made = _LibraryRecording(self._client, key)
        made.numbers |= {given: own.id for given, own in self._futures.items()}
        for each in self.inputs:
            made.add(each, "cc_record_input", native.size_of(each.layout, None))
        for step in self._steps:
            task, args = capi.Task.from_buffer_copy(options), _args_of(step, values)
            native.set_call(task, step.function.name, **step.function.keywords)
            inputs = [made.numbers[each] for each in step.operands[:-1]]
            task.inputs, task.n_inputs = capi.numbers(inputs), len(inputs)
            task.args, task.args_size = args, len(args)
            made.add(step.result, "cc_record_step", byref(task))
        outputs = [made.numbers[each] for each in self._outputs]
        capi.check(made.call("cc_recording_finish", capi.numbers(outputs), len(outputs)))
        return made

    def launch(
        self, options: capi.Task, inputs: Sequence[Future], values: dict[Any, Any], label: str
    ) -> list[Future]:
        """The first launch makes the library's recording, since it shows the arguments' sizes."""
        args = [_args_of(step, values) for step in self._varying]
        key = options.workers[: options.n_workers], [*map(len, args)]
        if (recording := self._recording) is None or recording.key != key:
            recording = self._recording = self._record(key, options, values)
        launch = capi.sized(capi.LaunchOptions, n_inputs=len(inputs), n_args=len(args))
        launch.inputs = capi.numbers([each.id for each in adopt(self._client, inputs)])
        numbers = (recording.numbers[step.result] for step in self._varying)
        launch.args = (capi.StepArgs * len(args))(
            *map(capi.StepArgs, numbers, args, map(len, args))
        )
        ids = (c_uint64 * len(self._outputs))()
        try:
            while (status := recording.call("cc_launch", byref(launch), ids)) == errors.TIMEOUT:
                pass
            capi.check(status)
        except BaseException:
            self._client.connection.abandon([*filter(None, ids)])
            raise
        return [Future(self._client, id, label) for id in ids]


def _args_of(step: RecordedStep, values: dict[Any, Any]) -> bytes:
    given = step.operands[-1]
    args = values[given] if type(given) is Placeholder else given
    if type(args) is not bytes:
        raise TypeError(f"{given.name} is a native step's `args`, so it must be bytes")
    return args
