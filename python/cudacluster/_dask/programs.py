"""Makes the programs of a graph's tasks, and keeps them for later graphs.

The extension module gives a program as its constants and a *signature*, which starts with 32-bit
numbers: how many these are, the numbers of inputs and of parameters, whether the result is spread
over several outputs, and the result's operand. Each step then has its number of operands, its
number of keywords, those operands with the keywords' names last, and its function. An operand's
two lowest bits are its kind of register, and the rest its position among those.
"""

import types
from functools import partial
from typing import Any, NamedTuple

from dask._task_spec import Dict

from cudacluster._client import digests, literals, submission
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._dask.reading import Kind, Source
from cudacluster._serialization.programs import Program, Step, make_list, make_tuple

_CONSTANT, _INPUT, _PARAMETER, _RESULT = range(4)
_KIND_BITS = 2
_HEADER_SIZE = 5
_SCALARS = (int, float, complex, str, types.EllipsisType)
_LONGEST_FLATTENED = 32
_PACKERS = (make_list, make_tuple, dict, list, tuple, set, Dict.constructor)
_MAX_KEPT = 2048
_MAX_KEPT_SIZE = 8192


class Encoded(NamedTuple):
    prefix: bytes
    inputs: list[Future]
    # XGBoost and LightGBM pack each partition with its labels, and then train wherever the packs
    # lie. If idle workers took such tasks, they would copy the data and spread it unevenly.
    only_packs: bool
    program: submission.EncodedProgram
    signature: bytes


# These programs have no futures, so they serve any client. Their signatures cover their constants.
_kept: dict[bytes, Encoded] = {}


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) <= _LONGEST_FLATTENED and all(map(_is_immutable, value))
    return type(value) in _SCALARS or Source.kinds[type(value)] == Kind.CONSTANT


def _may_be_flattened(value: Any) -> bool:
    return _is_immutable(tuple(value) if type(value) is list else value)


class _Builder:
    """Partials and compositions become plain steps, which a worker can share and recognize."""

    def __init__(self) -> None:
        self._constants: list[Any] = []
        self._positions: dict[int, int] = {}
        self._steps: list[tuple[int, list[int], tuple[str, ...]]] = []

    def constant(self, value: Any) -> int:
        position = self._positions.setdefault(id(value), len(self._constants))
        if position == len(self._constants):
            self._constants.append(value)
        return position << _KIND_BITS | _CONSTANT

    def step(self, function: int, arguments: list[int], names: tuple[str, ...] = ()) -> int:
        self._steps.append((function, arguments, names))
        return (len(self._steps) - 1) << _KIND_BITS | _RESULT

    def _bound(self, value: Any) -> int:
        if type(value) is list:
            return self.step(self.constant(make_list), [*map(self.constant, value)])
        return self.constant(value)

    def call(self, function: Any, positional: list[int], keywords: dict[str, int]) -> int:
        if (parts := digests.composed_of(function)) is not None:
            result = self.call(parts[0], positional, keywords)
            for each in parts[1:]:
                result = self.call(each, [result], {})
            return result
        if type(function) is partial and all(
            map(_may_be_flattened, (*function.args, *function.keywords.values()))
        ):
            bound = {name: self._bound(each) for name, each in function.keywords.items()}
            positional = [*map(self._bound, function.args), *positional]
            return self.call(function.func, positional, bound | keywords)
        arguments = [*positional, *keywords.values()]
        return self.step(self.constant(function), arguments, tuple(keywords))

    def finish(self, n_inputs: int, n_parameters: int, output: int, spreads: bool) -> Program:
        inputs = len(self._constants)
        starts = 0, inputs, inputs + n_inputs, inputs + n_inputs + n_parameters

        def register(operand: int) -> int:
            return starts[operand % len(starts)] + (operand >> _KIND_BITS)

        steps = tuple(
            Step(register(function), tuple(map(register, arguments)), names)
            for function, arguments, names in self._steps
        )
        outputs = (register(output),)
        return Program(tuple(self._constants), n_inputs, n_parameters, steps, outputs, spreads)


def _decode(signature: bytes, constants: tuple[Any, ...]) -> Program:
    header = memoryview(signature)[: 4 * _HEADER_SIZE].cast("I")
    size, n_inputs, n_parameters, spreads, output = header
    code = memoryview(signature)[: 4 * size].cast("I").tolist()
    builder = _Builder()
    results: list[int] = []

    def translate(operand: int) -> int:
        position, kind = divmod(operand, 1 << _KIND_BITS)
        if kind == _CONSTANT:
            return builder.constant(constants[position])
        return results[position] if kind == _RESULT else operand

    start = _HEADER_SIZE
    while start < size:
        count, n_keywords = code[start : start + 2]
        *operands, function = code[start + 2 : (start := start + count + 3)]
        values = [*map(translate, operands[: count - n_keywords])]
        names = [constants[each >> _KIND_BITS] for each in operands[count - n_keywords :]]
        n_positional = len(values) - n_keywords
        if function % (1 << _KIND_BITS) == _CONSTANT:
            keywords = dict(zip(names, values[n_positional:]))
            made = builder.call(constants[function >> _KIND_BITS], values[:n_positional], keywords)
        else:
            made = builder.step(translate(function), values, tuple(names))
        results.append(made)
    return builder.finish(n_inputs, n_parameters, translate(output), bool(spreads))


def _only_packs(program: Program) -> bool:
    packers = {at for at, each in enumerate(program.constants) if any(each is p for p in _PACKERS)}
    return all(step.function in packers for step in program.steps)


def may_hold_objects(value: Any) -> bool:
    """Whether a constant may refer to an object of the user's, as a closure or a partial can."""
    kind = type(value)
    if kind is partial:
        return may_hold_objects((value.func, *value.args, *value.keywords.values()))
    if (parts := value if kind is tuple else digests.composed_of(value)) is not None:
        return any(map(may_hold_objects, parts))
    return not digests.is_importable(value) if callable(value) else not _may_be_flattened(value)


def without_constants(
    signature: bytes, constants: tuple[Any, ...]
) -> tuple[Program, tuple[Any, ...]]:
    """Returns a program that takes its constants as its first parameters, and those constants."""
    program = _decode(signature, constants)
    count, n_inputs = len(program.constants), program.n_inputs

    def move(register: int) -> int:
        if register < count:
            return register + n_inputs
        return register - count if register < count + n_inputs else register

    moved = program._replace(
        constants=(),
        n_parameters=count + program.n_parameters,
        steps=tuple(
            Step(move(function), tuple(map(move, arguments)), names)
            for function, arguments, names in program.steps
        ),
        outputs=tuple(map(move, program.outputs)),
    )
    return moved, program.constants


def encode(
    client: Owner, signature: bytes, constants: tuple[Any, ...], known: literals.Literals
) -> Encoded:
    if (found := _kept.get(signature)) is not None:
        return found
    program = _decode(signature, constants)
    made = submission.encode_program(client, program, known)
    encoded = Encoded(made.prefix, made.inputs, _only_packs(program), made, signature)
    if not made.inputs and len(signature) + len(made.prefix) <= _MAX_KEPT_SIZE:
        if len(_kept) >= _MAX_KEPT:
            _kept.clear()
        _kept[signature] = encoded
    return encoded
