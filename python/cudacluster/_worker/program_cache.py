"""Keeps the programs that the worker has run, by their digests. The oldest go first."""

import ctypes
from functools import partial
from typing import Any

from cudacluster._binding.compiled_worker import Steps
from cudacluster._serialization import pickling, task_arguments
from cudacluster._serialization.programs import Program
from cudacluster._worker import constants, hooks, inputs
from cudacluster._worker.running_call import RunningCall

_MAX_PROGRAMS = 1024

steps_by_digest: dict[bytes, Steps] = {}


def _split(call: RunningCall) -> task_arguments.Parts:
    parts = task_arguments.split(ctypes.string_at(call.native.args, call.native.args_size))
    assert parts is not None
    return parts


def _unpickle_constants(source: bytes | int, call: RunningCall) -> tuple[Any, ...]:
    fields = inputs.read_stored(call, source) if isinstance(source, int) else pickling.loads(source)
    return tuple(fields[0])


def _copy_constants(
    shared: tuple[Any, ...], makers: dict[int, constants.Maker], call: RunningCall
) -> tuple[Any, ...]:
    own = list(shared)
    for index, make in makers.items():
        own[index] = make()
    return tuple(own)


def _without_constants(program: Program, source: bytes | int) -> tuple[Steps, tuple[Any, ...]]:
    """The steps must not keep the first task's constants, which may hold its inputs."""
    blank = program._replace(constants=(None,) * len(program.constants))
    return Steps(blank, partial(_unpickle_constants, source), (), None), program.constants


def _prepare(call: RunningCall, parts: task_arguments.Parts) -> tuple[Steps, tuple[Any, ...]]:
    source = parts.program
    if isinstance(source, int) or pickling.has_literals(source):
        program = task_arguments.load_program(parts, partial(inputs.read_stored, call))
        return _without_constants(program, source)
    loader = constants.Loader(source)
    program = task_arguments.program_of(loader.load())
    has_futures = any(map(pickling.is_future_loader, loader.imported.values()))
    makers = None if has_futures else constants.find_makers(program.constants, loader)
    if makers is None:
        return _without_constants(program, source)
    program, lowered = (program, None) if hooks.lower is None else hooks.lower(program)
    renew = partial(_copy_constants, program.constants, makers) if makers else None
    steps = Steps(program, renew, tuple(loader.guards), lowered)
    return steps, program.constants if renew is None else renew(call)


def load(call: RunningCall) -> tuple[Steps, tuple[Any, ...]]:
    """Unpickles the task's program and keeps it. Returns it with the constants for this task."""
    parts = _split(call)
    steps, own_constants = _prepare(call, parts)
    steps_by_digest[parts.digest] = steps
    if len(steps_by_digest) > _MAX_PROGRAMS:
        for digest in list(steps_by_digest)[: _MAX_PROGRAMS // 8]:
            steps_by_digest.pop(digest, None)
    return steps, own_constants
