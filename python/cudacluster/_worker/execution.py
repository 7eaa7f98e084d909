"""The main function of a Python worker: the library's worker, with a function that runs calls."""

import ctypes
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from cudacluster import errors
from cudacluster._binding import capi, secession
from cudacluster._serialization import exceptions, pickling, programs, task_arguments
from cudacluster._serialization.inspection import Inspection, Keyed
from cudacluster._worker import coroutines, device_libraries, frames, hooks, results, values
from cudacluster._worker.inputs import Inputs
from cudacluster._worker.memory.native import allocator
from cudacluster._worker.running_call import RunningCall, current
from cudacluster._worker.startup import dask_config, preloads

_thread = threading.local()
# This undoes the PyGILState_Ensure() below, and the callback's own return then drops the state.
_drop_thread_state = capi.Destructor(lambda _: ctypes.pythonapi.PyGILState_Release(0))


def _keep_thread_state() -> None:
    """Stops Python from dropping the thread's state, with its streams and handles, after a task.

    The state goes when the thread ends, as a spare one does once it is idle.
    """
    if not hasattr(_thread, "is_kept"):
        _thread.is_kept = True
        ctypes.pythonapi.PyGILState_Ensure()
        libc = ctypes.CDLL(None)
        libc["__cxa_thread_atexit_impl"](_drop_thread_state, None, libc.free)


_lowered: dict[bytes, tuple[programs.Program, hooks.Lowered | None]] = {}


def _load_program(call: RunningCall, parts: task_arguments.Parts, inputs: Inputs) -> Any:
    program = task_arguments.load_program(parts, inputs.read_stored)
    if call.on_device and hooks.lower is not None and not inputs.values:
        if parts.digest not in _lowered:
            _lowered[parts.digest] = hooks.lower(program)
        program, lowered = _lowered[parts.digest]
        is_plain = call.native.n_inputs == program.n_inputs
        if lowered is not None and is_plain and lowered(call.address, parts.parameters):
            return list, (), {}
    parameters = task_arguments.load_parameters(parts, inputs.read_stored)
    layouts = program.layouts or [None] * program.n_inputs
    given = [inputs.read(*each) for each in enumerate(layouts)]
    function: Any = programs.evaluate
    if parts.key:
        function = Keyed(function, pickling.loads(parts.key))
    return function, (program, given, parameters, coroutines.resolve), {}


def _load(call: RunningCall) -> Any:
    inputs = Inputs(call)
    pickling.context.read_input = inputs.read
    try:
        if call.native.args_size == 0:
            return inputs.read_stored(-1)
        arguments = ctypes.string_at(call.native.args, call.native.args_size)
        parts = task_arguments.split(arguments)
        call.is_program = parts is not None
        return pickling.loads(arguments) if parts is None else _load_program(call, parts, inputs)
    finally:
        pickling.context.read_input = None
        inputs.values.clear()


def _await_device(call: RunningCall) -> None:
    """An inspection that has none of the worker's device memory need not wait for others' work."""
    if not call.is_inspection or call.shared_inputs:
        call.synchronize_all()


def _apply(call: RunningCall, args: Any, kwargs: Any) -> Any:
    """Calls the task's function, as often as the observer asks. The function may install that."""
    while True:
        if hooks.observer is not None:
            hooks.observer.enter(call)
        try:
            result = coroutines.resolve(call.function(*args, **kwargs))
        except BaseException as error:
            if hooks.observer is None or not hooks.observer.leave(call, error):
                raise
        else:
            if hooks.observer is not None:
                hooks.observer.leave(call, None)
            return result


def _evaluate(call: RunningCall) -> None:
    """Runs the call and stores its result. The call may use any stream, so it waits for them all."""
    if hooks.preparations:
        hooks.prepare()
    function, args, kwargs = _load(call)
    call.function, call.is_inspection = function, type(function) is Inspection
    if call.on_device:
        device_libraries.prepare()
    thread = threading.get_ident()
    hooks.running[thread] = call
    try:
        box = [_apply(call, args, kwargs)]
    finally:
        del hooks.running[thread]
        call.function = None
    _await_device(call)
    del function, args, kwargs
    outputs = box.pop() if call.is_program else box
    for call.output in range(len(outputs)):
        results.store(call, [outputs.pop(0)])


def _fail(address: int, error: BaseException) -> int:
    native = capi.Call.from_address(address)
    summary = traceback.format_exception_only(error)[-1].strip().replace("\0", "")
    message = summary.encode(errors="replace")[: native.error_size - 1] + b"\0"
    ctypes.memmove(native.error, message, len(message))
    return errors.MEMORY if isinstance(error, MemoryError) else errors.TASK


def _without_our_frames(error: BaseException) -> BaseException:
    """As in `distributed`, the traceback starts below the frames that evaluate a graph's node."""
    entry, ours = error.__traceback__, (__name__, programs.__name__, Keyed.__module__, "dask._task_spec")
    while entry is not None and entry.tb_frame.f_globals.get("__name__") in ours:
        entry = entry.tb_next
    return error.with_traceback(entry)


def _try(call: RunningCall, work: Callable[[RunningCall], None]) -> int:
    try:
        work(call)
    except BaseException as error:  # noqa: BLE001
        detail = exceptions.pack(_without_our_frames(error))
        call.services.set_error_detail(call.address, detail, len(detail))
        traceback.clear_frames(error.__traceback__)  # Frames may hold a stream under capture.
        with suppress(errors.ClusterError):  # The worker itself reports a fault of the GPU.
            _await_device(call)
        return _fail(call.address, error)
    return errors.OK


def _run(address: int) -> int:
    """Runs one task. No exception may leave this callback, since ctypes would report success."""
    try:
        _keep_thread_state()
        call = current.call = RunningCall(address)
        allocator().enter(address)
        secession.task.address, secession.task.is_seceded = address, False
        n_modules = len(sys.modules)
        try:
            return _try(call, _evaluate)
        finally:
            if len(sys.modules) != n_modules:
                frames.clear_below(sys._getframe())
            secession.task.address = None
            call.end()
    except BaseException as error:  # noqa: BLE001
        return _fail(address, error)


def _value_callback(work: Callable[[RunningCall, int], None]) -> Any:
    def run(address: int, number: int) -> int:
        try:
            _keep_thread_state()
            return _try(RunningCall(address), lambda call: work(call, number))
        except BaseException as error:  # noqa: BLE001
            return _fail(address, error)

    return capi.ValueCallback(run)


def _set_up(modules: list[str], config_path: str | None, address: int) -> int:
    try:
        if capi.Call.from_address(address).device == capi.DEVICE_CUDA:
            device_libraries.start()
        if config_path is not None:
            dask_config.inherit(config_path)
        for name in modules:
            preloads.load(name)
    except BaseException as error:  # noqa: BLE001
        return _fail(address, error)
    return errors.OK


def serve(
    modules: list[str], config_path: str | None, pack: values.Packer, at_end: Callable[[], None]
) -> NoReturn:
    """Runs the worker until it ends. It imports `modules` once it has its CPUs and its GPU."""
    values.packers.append(pack)
    run = capi.Form(_run)
    set_up = capi.Form(lambda address: _set_up(modules, config_path, address))
    tear_down = capi.Destructor(lambda state: at_end())
    flags = capi.FUNCTION_BLOCKING | capi.FUNCTION_AT_HOME
    value_type = capi.ValueType(_value_callback(values.serialize), _value_callback(values.destroy))
    function = capi.Function(
        pickling.TASK_FUNCTION, run, run, set_up, tear_down, flags, ctypes.pointer(value_type)
    )
    code = capi.library().cc_worker_main(ctypes.byref(function), ctypes.sizeof(function), 1)
    # The device has gone, so no finalizer may run that would use it.
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
