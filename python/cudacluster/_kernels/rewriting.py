"""Replaces runs of a program's steps by single steps."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cudacluster._kernels import steps
from cudacluster._serialization.programs import Program, Step


class Excerpt(NamedTuple):
    """These are some steps as a program of their own, and its registers in the whole program."""

    program: Program
    inputs: list[int]
    outputs: list[int]


def _renumber(step: Step, new: dict[int, int]) -> Step:
    return Step(new[step.function], tuple(new[each] for each in step.arguments), step.names)


def _is_container(value: Any) -> bool:
    """Each task may have its own copy of a list or a dict, so an excerpt takes that as an input."""
    return any(map(_is_container, value)) if type(value) is tuple else type(value) in (list, dict)


def _excerpt(program: Program, numbers: range, last_reads: dict[int, int]) -> Excerpt:
    chosen = program.steps[numbers.start : numbers.stop]
    first = steps.first_result(program)
    own = range(first + numbers.start, first + numbers.stop)
    kept: list[int] = []
    inputs: list[int] = []
    for register in dict.fromkeys(r for step in chosen for r in (step.function, *step.arguments)):
        if register < len(program.constants) and not _is_container(program.constants[register]):
            kept.append(register)
        elif register not in own:
            inputs.append(register)
    outputs = [each for each in own if last_reads.get(each, -1) >= numbers.stop]
    new = {old: index for index, old in enumerate((*kept, *inputs, *own))}
    part = Program(
        constants=tuple(program.constants[each] for each in kept),
        n_inputs=len(inputs),
        n_parameters=0,
        steps=tuple(_renumber(step, new) for step in chosen),
        outputs=tuple(new[each] for each in outputs),
    )
    return Excerpt(part, inputs, outputs)


class _Writer:
    """Writes the new program. What it adds has a negative register until all is numbered anew."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._constants: dict[int, Any] = {}
        self._steps: dict[int, Step] = {}  # These are by the registers of their results.
        self._new_registers = itertools.count(-1, -1)

    def _add_constant(self, value: Any) -> int:
        register = next(self._new_registers)
        self._constants[register] = value
        return register

    def keep_steps(self, numbers: range) -> None:
        first = steps.first_result(self._program)
        self._steps |= {first + each: self._program.steps[each] for each in numbers}

    def add_call(self, function: Any, inputs: list[int], outputs: list[int]) -> None:
        result = outputs[0] if len(outputs) == 1 else next(self._new_registers)
        self._steps[result] = Step(self._add_constant(function), tuple(inputs))
        for index, register in enumerate(outputs if len(outputs) > 1 else ()):
            arguments = result, self._add_constant(index)
            self._steps[register] = Step(self._add_constant(operator.getitem), arguments)

    def finish(self) -> Program:
        old = self._program
        given = range(len(old.constants), steps.first_result(old))
        order = (*range(len(old.constants)), *self._constants, *given, *self._steps)
        new = {register: index for index, register in enumerate(order)}
        return old._replace(
            constants=(*old.constants, *self._constants.values()),
            steps=tuple(_renumber(step, new) for step in self._steps.values()),
            outputs=tuple(new[each] for each in old.outputs),
        )


def replace_runs(
    program: Program, runs: Sequence[range], make_function: Callable[[Excerpt], Any]
) -> Program:
    """The runs are in order. The old constants keep their registers.

    A function takes its excerpt's inputs, and returns its only output, or else a list of all.
    """
    if not runs:
        return program
    writer, last_reads, done = _Writer(program), steps.last_reads(program), 0
    for numbers in runs:
        writer.keep_steps(range(done, numbers.start))
        excerpt = _excerpt(program, numbers, last_reads)
        writer.add_call(make_function(excerpt), excerpt.inputs, excerpt.outputs)
        done = numbers.stop
    writer.keep_steps(range(done, len(program.steps)))
    return writer.finish()
