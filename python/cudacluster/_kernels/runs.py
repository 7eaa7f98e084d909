"""Replaces each run of known steps in a program by one step, which fuses them where it can."""

import functools
import importlib
import itertools
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any

from cudacluster._kernels import plans, recognition, rewriting, steps
from cudacluster._kernels.compiler.loading import Loader
from cudacluster._kernels.recognition import Work
from cudacluster._serialization.programs import Program, Step

_MAX_ITEMS = 1024  # A longer list is data, which would cost more to compare than to compute with.

Launcher = Callable[[int, list[Any], list[Any]], list[Any]]


class _NoKeyError(Exception):
    pass


def _key_of(value: Any, array_type: type, arrays: list[Any]) -> Any:
    """Values with equal keys are the same to a known function, but for the elements of arrays.

    The arrays are appended to the list.
    """
    kind = type(value)
    if kind is array_type:
        arrays.append(value)
        return value.dtype, value.shape, value.strides
    if kind is int or kind is str or value is None or value is Ellipsis:
        return value
    if kind in (tuple, list, dict) and len(value) > _MAX_ITEMS:
        raise _NoKeyError
    if kind is tuple or kind is list:
        return kind, *[_key_of(each, array_type, arrays) for each in value]
    if kind is dict:
        return kind, _key_of(list(value.items()), array_type, arrays)
    if kind is slice:
        return kind, _key_of((value.start, value.stop, value.step), array_type, arrays)
    if kind is functools.partial:
        return kind, _key_of((value.func, value.args, value.keywords), array_type, arrays)
    if not recognition.is_plain(value):
        raise _NoKeyError
    # The text of a number tells 0.0 from -0.0, and makes a NaN equal to another.
    return kind, value if callable(value) or recognition.is_dtype(value) else repr(value)


class Run:
    """Takes the inputs of a program of known steps. Returns its only output, or a list of all."""

    def __init__(self, loader: Loader, program: Program, stored: Collection[int]) -> None:
        self._loader, self._target = loader, loader.target
        self._program, self._stored = program, stored
        self._evaluate = steps.Evaluator(program)
        self._plans: plans.PlanTable[Launcher | steps.Evaluator] = plans.PlanTable(loader)
        self._splits: dict[int, steps.Evaluator] = {}

    def _split_at(self, number: int) -> steps.Evaluator:
        """The steps before and after one that cannot be fused may still be."""
        if number not in self._splits:
            program = fuse(self._loader, self._program, self._stored, number)
            self._splits[number] = steps.Evaluator(program)
        return self._splits[number]

    def _plan(self, values: Sequence[Any]) -> Any:
        run_plans = importlib.import_module("cudacluster._kernels.run_plans")
        try:
            planned = run_plans.PlannedRun(self._target, self._program, values, self._stored)
        except run_plans.tracing.UnsupportedStepError as error:
            plans.logger.debug("a step is not fused", exc_info=True)
            return self._split_at(error.number)
        return planned.draft, planned.launcher

    def _outputs(self, values: Sequence[Any]) -> list[Any]:
        array_type = getattr(sys.modules.get(self._target.name), "ndarray", None)
        arrays: list[Any] = []
        try:
            key = array_type and _key_of(values, array_type, arrays)
        except (_NoKeyError, RecursionError):
            arrays.clear()
        addresses = [*map(self._target.address, arrays)]
        if not arrays or None in addresses or (stream := self._target.stream()) is None:
            return self._evaluate(values)
        entry = self._plans.known.get(key)
        if entry is None and key not in self._plans.known:
            entry = self._plans.find(key, functools.partial(self._plan, values))
        if entry is None or isinstance(entry, steps.Evaluator):
            return (entry or self._evaluate)(values)
        return entry(stream, arrays, addresses)

    def __call__(self, *values: Any) -> Any:
        outputs = self._outputs(values)
        return outputs[0] if len(outputs) == 1 else outputs


def _work_of_step(step: Step, constants: Sequence[Any]) -> Work | None:
    if step.function >= len(constants):
        return None
    work = recognition.work_of(constants[step.function])
    given = (constants[each] for each in step.arguments if each < len(constants))
    return work if work is not None and all(map(recognition.is_plain, given)) else None


def work_of_steps(program: Program) -> list[Work | None]:
    """A step is not known if its function is not, or if it has a constant that is not plain."""
    return [_work_of_step(step, program.constants) for step in program.steps]


def _find_runs(works: list[Work | None]) -> list[range]:
    """A run that would save no call of the library is left alone."""
    found = []
    for is_known, group in itertools.groupby(enumerate(works), lambda each: each[1] is not None):
        numbers, amounts = zip(*group)
        if is_known and sum(amounts) >= Work.MORE:
            found.append(range(numbers[0], numbers[-1] + 1))
    return found


def fuse(
    loader: Loader, program: Program, stored: Collection[int], excluded: int | None = None
) -> Program:
    """`stored` has the positions of the outputs that become the task's results."""
    works = [None if i == excluded else work for i, work in enumerate(work_of_steps(program))]
    results = {program.outputs[each] for each in stored}

    def make_run(excerpt: rewriting.Excerpt) -> Run:
        positions = [i for i, register in enumerate(excerpt.outputs) if register in results]
        return Run(loader, excerpt.program, positions)

    return rewriting.replace_runs(program, _find_runs(works), make_run)
