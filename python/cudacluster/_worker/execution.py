"""The main function of a Python worker. The extension module runs the tasks, and calls on these."""

import ctypes
import os
import pickle
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import CoroutineType
from typing import NoReturn

from cudacluster import errors
from cudacluster._binding import compiled_worker, secession
from cudacluster._kernels import lowering, runs, steps
from cudacluster._serialization import exceptions, pickling
from cudacluster._serialization.inspection import Inspection, Keyed
from cudacluster._worker import (
    captures,
    containers,
    coroutines,
    device_libraries,
    frames,
    hooks,
    inputs,
    program_cache,
    results,
    values,
)
from cudacluster._worker.running_call import RunningCall, current, threads
from cudacluster._worker.startup import dask_config, preloads

# As in `distributed`, a traceback starts below the frames that evaluate a graph's node.
_HIDDEN_MODULES = (
    *(__name__, Keyed.__module__, runs.__name__, steps.__name__),
    *("cudacluster._gang.member", "cudacluster._worker.replay.segments", "dask._task_spec"),
)


def _run(call: RunningCall) -> None:
    """A task's function needs a caller's frame, since `eval` and pandas' `query` look at that."""
    call.run()


def _without_our_frames(error: BaseException) -> BaseException:
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_globals.get("__name__") in _HIDDEN_MODULES:
        entry = entry.tb_next
    return error.with_traceback(entry)


def _fail(call: RunningCall, error: BaseException) -> int:
    summary = traceback.format_exception_only(error)[-1].strip().replace("\0", "")
    message = summary.encode(errors="replace")[: call.native.error_size - 1] + b"\0"
    ctypes.memmove(call.native.error, message, len(message))
    return errors.MEMORY if isinstance(error, MemoryError) else errors.TASK


def _report(call: RunningCall, error: BaseException) -> int:
    try:
        detail = exceptions.pack(_without_our_frames(error))
        call.services.set_error_detail(call.address, detail, len(detail))
    finally:
        traceback.clear_frames(error.__traceback__)  # Frames may hold a stream under capture.
        if call.is_task:
            call.note_work()
            with suppress(errors.ClusterError):  # The worker itself reports a fault of the GPU.
                call.await_device()
    return _fail(call, error)


def _set_up(modules: list[str], config_path: str | None, call: RunningCall) -> int:
    try:
        if call.on_device:
            device_libraries.start()
            hooks.lower = lowering.for_cuda_worker()
        if config_path is not None:
            dask_config.inherit(config_path)
        for name in modules:
            preloads.load(name)
    except BaseException as error:  # noqa: BLE001
        return _fail(call, error)
    return errors.OK


class Helpers:
    """All that extension/worker/running needs of Python. Its helpers.h lists the same names."""

    def __init__(self, set_up: Callable[[RunningCall], int], tear_down: Callable[[], None]) -> None:
        self.call_type = RunningCall
        # The library's calls lead here. Each returns a status or None, and may raise.
        self.run, self.set_up, self.tear_down = _run, set_up, tear_down
        self.serialize, self.destroy = values.serialize, values.destroy
        self.report = _report  # It takes what one of those has raised, and returns the status.
        # These do what is not simple.
        self.programs, self.load_program = program_cache.steps_by_digest, program_cache.load
        self.read_input, self.read_stored = inputs.read, inputs.read_stored
        self.store = results.store
        self.read_container, self.describe_container = containers.read, containers.describe
        self.coroutine_type, self.resolve = CoroutineType, coroutines.resolve
        self.inspection_type = Inspection
        self.prepare, self.clear_frames = hooks.prepare, frames.clear_below
        self.stream_checks = device_libraries.stream_checks
        self.reset_streams = device_libraries.prepare
        self.loads, self.plain_loads, self.plain_dumps = pickling.loads, pickle.loads, pickle.dumps
        self.capturing, self.await_beginnings = captures.capturing, captures.await_beginnings
        self.await_captures, self.wake_captures = captures.await_none, captures.wake
        self.hooks, self.threads = vars(hooks), threads
        # These are local to each thread, and are told of its task.
        self.current, self.secession, self.pickling = current, secession.task, pickling.context


def serve(
    modules: list[str], config_path: str | None, pack: values.Packer, at_end: Callable[[], None]
) -> NoReturn:
    """Runs the worker until it ends. It imports `modules` once it has its CPUs and its GPU."""
    values.packers.append(pack)
    helpers = Helpers(partial(_set_up, modules, config_path), at_end)
    code = compiled_worker.serve(pickling.TASK_FUNCTION, helpers)
    # The device has gone, so no finalizer may run that would use it.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
