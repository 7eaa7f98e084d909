"""Runs the steps of a program in Python, on arrays or on symbols."""

from collections.abc import Callable, Iterable
from typing import Any

from cudacluster._serialization.programs import Program, Step


def first_result(program: Program) -> int:
    """Returns the register of the first step's result."""
    return len(program.constants) + program.n_inputs + program.n_parameters


def last_reads(program: Program) -> dict[int, int]:
    """Returns the last step that reads each register. That of an output is past the end."""
    last = {
        register: number
        for number, step in enumerate(program.steps)
        for register in (step.function, *step.arguments)
    }
    return last | dict.fromkeys(program.outputs, len(program.steps))


def call(step: Step, function: Callable[..., Any], registers: list[Any]) -> Any:
    values = [registers[each] for each in step.arguments]
    if not step.names:
        return function(*values)
    n_positional = len(values) - len(step.names)
    return function(*values[:n_positional], **dict(zip(step.names, values[n_positional:])))


class Evaluator:
    """Calls the steps, and drops each result after its last use."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._steps: list[tuple[Step, list[int]]] = [(step, []) for step in program.steps]
        for register, number in last_reads(program).items():
            if register >= first_result(program) and number < len(program.steps):
                self._steps[number][1].append(register)

    def __call__(self, values: Iterable[Any]) -> list[Any]:
        """The values are the program's inputs and parameters."""
        registers = [*self._program.constants, *values]
        for step, finished in self._steps:
            registers.append(call(step, registers[step.function], registers))
            for register in finished:
                registers[register] = None
        return [registers[each] for each in self._program.outputs]
