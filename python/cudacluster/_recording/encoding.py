"""Pickles a segment once, as a program whose inputs and parameters are its placeholders.

A captured segment's program is put as an object of its own, the *record*. Its task only hands its
values to `_worker/replay/segments.py`, which says what the worker keeps of the record.
"""

from functools import partial
from typing import Any, NamedTuple

from cudacluster._client import large_graphs, literals, submission, transfers
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._recording.cutting import Segment
from cudacluster._recording.steps import Container, Placeholder, leaves_of
from cudacluster._serialization import codec, task_arguments
from cudacluster._serialization.programs import Program, Step, make_list, make_tuple
from cudacluster._worker.replay import segments

_BUILDERS: dict[type, Any] = {list: make_list, tuple: make_tuple}


class EncodedSegment(NamedTuple):
    program: submission.EncodedProgram
    inputs: list[Placeholder | Future]
    parameters: list[Placeholder]


class _Writer:
    """Sorts the values of a segment into registers, and then writes its steps."""

    def __init__(self, segment: Segment) -> None:
        self.inputs: list[Any] = []
        self.parameters: list[Placeholder] = []
        self._constants: list[Any] = []
        self._steps: list[Step] = []
        self._segment = segment
        own = {id(step.result) for step in segment.steps}
        operands = tuple(each for step in segment.steps for each in (step.function, *step.operands))
        builders = (*_BUILDERS.values(), dict) if Container in map(type, operands) else ()
        for key, value in {id(each): each for each in (*leaves_of(operands), *builders)}.items():
            if key not in own:
                self._list_for(value).append(value)
        given = *self._constants, *self.inputs, *self.parameters
        self._registers = {id(value): index for index, value in enumerate(given)}
        self._n_given = len(given)

    def _list_for(self, value: Any) -> list[Any]:
        """A CUDA graph reads a future that is a constant in place, and any input from a copy."""
        if type(value) is Placeholder:
            return self.parameters if value.is_argument else self.inputs
        is_input = type(value) is Future and not self._segment.steps[0].is_captured
        return self.inputs if is_input else self._constants

    def _add(self, function: Any, arguments: list[int], names: tuple[str, ...] = ()) -> int:
        self._steps.append(Step(self._registers[id(function)], tuple(arguments), names))
        return self._n_given + len(self._steps) - 1

    def _register_of(self, operand: Any) -> int:
        if type(operand) is not Container:
            return self._registers[id(operand)]
        items = [*map(self._register_of, operand.items)]
        built = self._add(_BUILDERS.get(operand.kind, make_list), items)
        return self._add(dict, [built]) if operand.kind is dict else built

    def write(self) -> Program:
        for step in self._segment.steps:
            arguments = [*map(self._register_of, step.operands)]
            self._registers[id(step.result)] = self._add(step.function, arguments, step.names)
        return Program(
            constants=tuple(self._constants),
            n_inputs=len(self.inputs),
            n_parameters=len(self.parameters),
            steps=tuple(self._steps),
            outputs=tuple(map(self._register_of, self._segment.outputs)),
            layouts=tuple(each.layout for each in self.inputs),
        )


def _encode_captured(
    client: Owner, program: Program, known: literals.Literals
) -> submission.EncodedProgram:
    """The record is not shared as a literal is, since an equal one may refer to other futures."""
    fields = task_arguments.fields_of(program)
    pickled, inputs = submission.dump(fields, known, range(program.n_inputs))
    end = 2 + program.n_inputs + program.n_parameters
    call = program._replace(
        constants=(segments.run, len(inputs)),
        steps=(Step(0, tuple(range(1, end))),),
        outputs=(end,),
        spreads=True,
    )
    hold = partial(Future, client, label=literals.LABEL)
    for packed in codec.pack_pickled(pickled), codec.pack(None):
        inputs.append(transfers.put_for_task(client, packed, hold))
    encoded = submission.encode_program(client, call)
    return encoded._replace(inputs=inputs[program.n_inputs :])


def encode(client: Owner, segment: Segment) -> EncodedSegment:
    writer, known = _Writer(segment), literals.of_client(client)
    encode_program = _encode_captured if segment.steps[0].is_captured else submission.encode_program
    program = encode_program(client, writer.write(), known)
    large_graphs.warn_if_large(known.size)
    return EncodedSegment(program, writer.inputs, writer.parameters)
