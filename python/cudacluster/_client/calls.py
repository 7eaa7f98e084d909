"""Turns the calls of `submit` and `map` into programs, so that a function is pickled only once.

A *template* is the program that calls one function with arguments of one *shape*, which says which
of them are futures. The extension module submits a call by itself if it has the template and the
other arguments are plain values. This module makes the templates, and submits all other calls.

`submit` finds a template by the function's fingerprint, which changes with all that the function's
pickle would have: see python/extension/client/fingerprint.h.
"""

import dis
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple, Self

from cloudpickle import list_registry_pickle_by_value

from cudacluster._binding import capi, compiled_client
from cudacluster._binding.compiled_client import divide_arguments, submit_known
from cudacluster._client import carrying, large_graphs, literals, submission
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._serialization import pickling, task_arguments
from cudacluster._serialization.inspection import Keyed
from cudacluster._serialization.programs import Program, Step

Function = Callable[..., Any]
Args = tuple[Any, ...]

_MAX_TEMPLATES = 1024
_PLAIN_TASK = capi.sized(capi.Task, function=pickling.TASK_FUNCTION, output_size=capi.SIZE_LATER)
_READS = frozenset(dis.opmap[name] for name in ("LOAD_GLOBAL", "LOAD_NAME"))
_GLOBAL_WRITES = frozenset(dis.opmap[name] for name in ("STORE_GLOBAL", "DELETE_GLOBAL"))
_CELL_WRITES = frozenset(dis.opmap[name] for name in ("STORE_DEREF", "DELETE_DEREF"))


class _Template(NamedTuple):
    """The extension module reads the first two fields."""

    label: str
    prefix: bytes | None  # This is the program's, unless its tasks need further inputs.
    program: submission.EncodedProgram | None
    parts: Sequence[Any] = ()  # The template's key has the addresses of these objects.
    may_share_variables: bool = False  # `submit` sends its function by value.


_templates: dict[bytes, _Template] = {}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _instructions(constant)


@lru_cache(_MAX_TEMPLATES)
def _find_globals(code: CodeType, *origin: str) -> list[str] | None:
    """Returns the globals that the code reads, or None if it assigns to any outer variable.

    Such an assignment shows whether functions share their variables, which no fingerprint tells.
    The list stands for the code in a fingerprint. Equal code may differ in its `origin`.
    """
    names: dict[str, None] = {}
    for each in _instructions(code):
        if each.opcode in _READS:
            names[each.argval] = None
        elif each.opcode in _GLOBAL_WRITES or (
            each.opcode in _CELL_WRITES and each.argval in code.co_freevars
        ):
            return None
    return list(names)


compiled_client.set_code_surveyor(
    lambda code: _find_globals(code, code.co_filename, code.co_qualname)
)


def _program_of(
    function: Function, shape: bytes, names: Sequence[str], fixed: Mapping[str, Any]
) -> Program:
    """The shape's last arguments have these `names`. The `fixed` keywords become constants."""
    constants = function, *fixed.values()
    n_inputs, n_parameters = max(shape, default=0), shape.count(0)
    result = len(constants) + n_inputs + n_parameters
    parameters = iter(range(result - n_parameters, result))
    arguments = [len(constants) + each - 1 if each else next(parameters) for each in shape]
    step = Step(0, (*arguments, *range(1, len(constants))), (*names, *fixed))
    return Program(constants, n_inputs, n_parameters, (step,), (result,))


def _make_template(client: Owner, label: str, program: Program) -> _Template:
    known = literals.of_client(client)
    encoded = submission.encode_program(client, program, known)
    large_graphs.warn_if_large(known.size)
    return _Template(label, None if encoded.inputs else encoded.prefix, encoded)


def _is_literal(future: Any) -> bool:
    return getattr(future, "label", None) == literals.LABEL


def _carries_futures(call: submission.Call, args: bytes, inputs: list[Future]) -> bool:
    """Whether a Dask collection in the call has futures, which must reach the function as such."""
    futures = [each for each in inputs if not _is_literal(each)]
    may_have_collection = b"dask" in args or (len(futures) < len(inputs) and "dask" in sys.modules)
    return bool(futures and may_have_collection and carrying.in_collections(call, futures))


def _may_have_function(parameters: bytes, inputs: list[Future]) -> bool:
    """Whether a function goes by value in the parameters, or may do so in a literal of theirs."""
    return b"_make_function" in parameters or any(map(_is_literal, inputs))


def _submit_whole(
    client: Owner, task: capi.Task, label: str, call: submission.Call, key: Any
) -> Future:
    """Pickles the function with its arguments, so the objects that they share stay shared."""
    function, args, kwargs = call
    whole = function if key is None else Keyed(function, key), args, kwargs
    future = Future(client, submission.submit_call(client, task, label, whole), label)
    future.key = key
    return future


def _submit_by_template(
    client: Owner,
    task: capi.Task,
    template: _Template,
    call: submission.Call,
    arguments: tuple[bytes, Args, Args],
    key: Any,
) -> Future:
    assert template.program is not None
    label, (_, inputs, parameters) = template.label, arguments
    known = literals.of_client(client)
    args, more = submission.encode_task(client, template.program, parameters, key, known, inputs)
    # Functions share their globals and their closures only inside one pickle.
    is_parted = template.may_share_variables and _may_have_function(
        args[len(template.program.prefix) :], more
    )
    if is_parted or (more and _carries_futures(call, args, more)):
        return _submit_whole(client, task, label, call, key)
    large_graphs.warn_if_large(known.size)
    submission.set_label(task, label)
    future = Future(client, submission.submit(client, task, args, [*inputs, *more]), label)
    future.key = key
    return future


def _find_template(
    client: Owner, function: Function, args: Args, kwargs: dict[str, Any], shape: bytes
) -> _Template | None:
    """A function that goes by value may differ in each call, so its template waits for a second."""
    if (found := compiled_client.identify_call(client, function, args, kwargs)) is None:
        return None
    key, parts, is_by_value = found
    template = _templates.get(key)
    if template is not None and template.program is not None:
        return template
    if len(_templates) >= _MAX_TEMPLATES:
        _templates.clear()
    label = submission.label_of(function)
    if template is None and is_by_value:
        _templates[key] = _Template(label, None, None, parts)
        return None
    template = _make_template(client, label, _program_of(function, shape, list(kwargs), {}))
    template = template._replace(may_share_variables=is_by_value)
    # A template outlives its client, so it must have no future. Another thread may also have
    # changed the function while it was pickled.
    again = compiled_client.identify_call(client, function, args, kwargs)
    if template.prefix is not None and again is not None and again[0] == key:
        _templates[key] = template._replace(parts=parts)
    return template


def submit(
    client: Owner,
    task: capi.Task | None,
    function: Function,
    args: Args,
    kwargs: dict[str, Any],
    key: Any = None,
    label: str | None = None,
) -> Future:
    """`task` has the options, if there are any. `key` is the one that the future shows."""
    # A module that is registered goes by value, which a fingerprint does not allow for.
    if has_fingerprints := not list_registry_pickle_by_value():
        options = _PLAIN_TASK if task is None else task
        suffix = b"" if key is None else task_arguments.suffix_of(key)
        future: Future | None = submit_known(
            client, options, _templates, function, args, kwargs, label, suffix
        )
        if future is not None:
            future._key = key
            return future
    if task is None:
        task = submission.describe_task(client.connection)
    call, label = (function, args, kwargs), label or submission.label_of(function)
    if has_fingerprints and (arguments := divide_arguments(client, args, kwargs)):
        template = _find_template(client, function, args, kwargs, arguments[0])
        if template is not None:
            template = template._replace(label=label)
            return _submit_by_template(client, task, template, call, arguments, key)
    return _submit_whole(client, task, label, call, key)


class Mapper:
    """Submits the calls of one `map`. An exception in its block cancels those that were made."""

    def __init__(
        self, client: Owner, label: str, function: Function, kwargs: dict[str, Any]
    ) -> None:
        self.futures: list[Future] = []
        self._client, self._label, self._function, self._kwargs = client, label, function, kwargs
        self._awaited = {name: each for name, each in kwargs.items() if type(each) is Future}
        self._fixed = {name: each for name, each in kwargs.items() if name not in self._awaited}
        if list(kwargs) != [*self._awaited, *self._fixed]:  # The function may see their order.
            self._awaited, self._fixed = {}, kwargs
        self._templates: dict[bytes, _Template] = {}  # They are by shape.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        if kind is not None:  # The caller has no futures to cancel the tasks by.
            self._client.connection.abandon([each.id for each in self.futures])

    def submit(self, task: capi.Task, args: Args, key: Any = None) -> None:
        client, call = self._client, (self._function, args, self._kwargs)
        if (arguments := divide_arguments(client, args, self._awaited)) is None:
            self.futures.append(_submit_whole(client, task, self._label, call, key))
            return
        if (shape := arguments[0]) not in self._templates:
            program = _program_of(self._function, shape, list(self._awaited), self._fixed)
            self._templates[shape] = _make_template(client, self._label, program)
        template = self._templates[shape]
        self.futures.append(_submit_by_template(client, task, template, call, arguments, key))

    def submit_all(self, task: capi.Task, items: Iterator[Args]) -> None:
        given = self._client, task, self._templates, items, self._awaited, self.futures
        while (args := compiled_client.submit_each(*given)) is not None:
            self.submit(task, args)
