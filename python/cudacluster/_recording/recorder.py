"""`Recorder`: takes calls as a client does, and notes them for a `Recording`."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cudacluster._client import submission
from cudacluster._client.future import Future
from cudacluster._client.methods import native
from cudacluster._client.owner import Owner
from cudacluster._dask import task_options
from cudacluster._recording import cutting
from cudacluster._recording.recording import Recording
from cudacluster._recording.steps import Native, Placeholder, RecordedStep, operand_of
from cudacluster._serialization.arrays import Layout

_LAUNCH_SHAPE = ("grid", "block", "shared_memory_size")


class Recorder:
    """Each method but `finish` returns a placeholder, which later steps take as they do a future."""

    def __init__(self, client: Owner, capture: bool) -> None:
        self._client, self._capture = client, capture
        self._given: list[Placeholder] = []
        self._steps: dict[Placeholder, RecordedStep] = {}  # These are by their results.
        self._own: set[Placeholder] = set()

    def _declare(self, placeholder: Placeholder) -> Placeholder:
        self._given.append(placeholder)
        self._own.add(placeholder)
        return placeholder

    def input(self, *, shape: int | Sequence[int] | None = None, dtype: Any = "u1") -> Placeholder:
        """Declares a future that each launch gives. One from a native function needs its layout."""
        layout = native.layout_of(shape, dtype)
        return self._declare(Placeholder(f"input {len(self._given)}", layout=layout))

    def argument(self) -> Placeholder:
        """Declares a plain value that each launch gives."""
        return self._declare(Placeholder(f"argument {len(self._given)}", is_argument=True))

    def _name(self, label: str, layout: Layout | None = None) -> Placeholder:
        return Placeholder(f"the result of step {len(self._steps)} ({label})", layout=layout)

    def _add(self, step: RecordedStep) -> Placeholder:
        for each in step.placeholders():
            if each not in self._own:
                raise ValueError(f"{each.name} belongs to another recorder")
        self._steps[step.result] = step
        self._own.add(step.result)
        return step.result

    def _take_options(self, keywords: dict[str, Any], label: str) -> dict[str, Any]:
        if task_options.has_actors(keywords):
            raise ValueError("an actor cannot be recorded")
        if keywords.pop("key", None) is not None or keywords.pop("pure", None):
            raise ValueError(
                "a recorded step runs in every launch, so it has no key and is not pure"
            )
        options = task_options.for_key(task_options.take(keywords), label)
        if (workers := options.get("workers")) is not None:
            options["workers"] = [workers] if isinstance(workers, str | int) else list(workers)
        return options

    def submit(self, func: Callable[..., Any], /, *args: Any, **kw: Any) -> Placeholder:
        """Records a call, with the options of `Client.submit`.

        `cudacluster_capture` overrides the recorder's `capture` for this step.
        """
        if not callable(func):
            raise TypeError(f"{func!r} is not callable")
        is_captured = bool(kw.pop("cudacluster_capture", self._capture))
        is_captured &= not inspect.iscoroutinefunction(func)
        label = submission.label_of(func)
        options = self._take_options(kw, label)
        operands = tuple(map(operand_of, (*args, *kw.values())))
        return self._add(
            RecordedStep(func, operands, tuple(kw), options, is_captured, self._name(label))
        )

    def map(self, func: Callable[..., Any], /, *iterables: Iterable[Any], **kw: Any) -> list[Any]:
        return [self.submit(func, *args, **kw) for args in zip(*iterables)]

    def submit_native(
        self,
        function: str,
        /,
        *inputs: Placeholder | Future,
        args: bytes | Placeholder = b"",
        size: int | None = None,
        shape: int | Sequence[int] | None = None,
        dtype: Any = "u1",
        **options: Any,
    ) -> Placeholder:
        """Records a call of `Client.submit_native`. An argument can stand for its `args`."""
        if any(type(each) is Placeholder and each.is_argument for each in inputs):
            raise TypeError("a native function's inputs cannot be arguments")
        if not (args.is_argument if isinstance(args, Placeholder) else type(args) is bytes):
            raise TypeError(f"args must be bytes or an argument, not {args!r}")
        if not all(isinstance(each, Placeholder | Future) for each in inputs):
            raise TypeError("a native function's inputs must be placeholders or futures")
        layout = native.layout_of(shape, dtype)
        keywords = {name: options.pop(name) for name in _LAUNCH_SHAPE if name in options}
        call = Native(function, keywords | {"size": size, "layout": layout})
        options["cudacluster_deadline"] = options.pop(
            "deadline", options.get("cudacluster_deadline")
        )
        taken = self._take_options(options, function)
        if options:
            raise TypeError(f"submit_native() has no keyword {next(iter(options))!r}")
        result = self._name(function, layout)
        return self._add(RecordedStep(call, (*inputs, args), (), taken, False, result))

    def finish(self, *results: Placeholder) -> Recording:
        """Pickles the steps, and returns a recording whose launches give these results."""
        if not results:
            raise ValueError("a recording needs at least one result")
        for each in results:
            if isinstance(each, list | tuple):
                raise TypeError("each result is an argument of its own: call finish(*results)")
            if type(each) is not Placeholder or each not in self._steps:
                raise ValueError(f"{each!r} is not the result of a step of this recorder")
        wanted = dict.fromkeys(results)
        read = {each for step in self._steps.values() for each in step.placeholders()}
        for each in self._steps:
            if each not in read and each not in wanted:
                raise ValueError(f"{each.name} is neither read by a step nor given to finish()")
        segments = cutting.cut(self._steps.values())
        for segment in segments:
            segment.outputs |= {s.result: None for s in segment.steps if s.result in wanted}
        return Recording(self._client, tuple(self._given), segments, results)
