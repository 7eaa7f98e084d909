"""A program is the part of a call that many tasks share: a list of steps, each of which is a call.

Steps refer to values by the numbers of registers. The registers hold, in this order:

| constants | These are the same in every task: functions, dtypes, axes. No task sees another's changes |
| inputs | These are the values of the task's first futures |
| parameters | Each task has its own, such as the slices that it takes |
| results | Each step has one |
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from cudacluster._serialization.arrays import Layout


class Step(NamedTuple):
    function: int
    arguments: tuple[int, ...]
    names: tuple[str, ...] = ()  # So many of the last arguments are passed by these keywords.


class Program(NamedTuple):
    constants: tuple[Any, ...]
    n_inputs: int
    n_parameters: int
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]  # The task has an output for each of these registers.
    spreads: bool = False  # The only register in `outputs` has an item for each output.
    layouts: tuple[Layout | None, ...] = ()  # These describe inputs that native functions made.


def make_list(*items: Any) -> list[Any]:
    return list(items)


def make_tuple(*items: Any) -> tuple[Any, ...]:
    return items


def evaluate(
    program: Program,
    inputs: Sequence[Any],
    parameters: Sequence[Any],
    resolve: Callable[[Any], Any] = lambda result: result,
) -> list[Any]:
    """Returns the outputs of a program that runs in this process. `resolve` sees each result."""
    registers = [*program.constants, *inputs, *parameters]
    for function, arguments, names in program.steps:
        values = [registers[each] for each in arguments]
        n_positional = len(values) - len(names)
        keywords = dict(zip(names, values[n_positional:]))
        registers.append(resolve(registers[function](*values[:n_positional], **keywords)))
    if program.spreads:
        return list(registers[program.outputs[0]])
    return [registers[each] for each in program.outputs]
