"""The methods of `Client` that run a task again: on the cluster, or here for a debugger.

The client keeps no calls. It recalls them from the scheduler's lineage.
"""

import ctypes
import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import byref
from types import CoroutineType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._client import handles
from cudacluster._client.awaiting import DONE
from cudacluster._client.batches import Batch
from cudacluster._client.future import Future, adopt, fetch
from cudacluster._client.methods.whereabouts import held_futures
from cudacluster._client.owner import Owner
from cudacluster._client.timing import SLICE
from cudacluster._client.waits.waiting import futures_of, settle_all
from cudacluster._serialization import pickling, programs, task_arguments
from cudacluster._serialization.arrays import Layout

# The causes of a failed future are here with its id, so that each retry need not recall them.
_causes: WeakKeyDictionary[Future, tuple[int, frozenset[bytes | None]]] = WeakKeyDictionary()


class _Recalled(NamedTuple):
    task: capi.Task
    args: bytes
    inputs: list[Future]
    references: list[Future]
    output: int  # The future is the task's output with this index.
    n_outputs: int


@contextmanager
def _recall_in_place(future: Future, output: ctypes.c_size_t) -> Iterator[Any]:
    pointer = ctypes.POINTER(capi.Task)()
    call = future.client.connection.call
    while (status := call("cc_recall", future.id, byref(pointer), byref(output))) == errors.TIMEOUT:
        time.sleep(SLICE)
    if status != errors.OK:
        raise errors.ClusterError(f"{future.name} cannot be run again: {capi.last_error()}")
    try:
        yield pointer.contents
    finally:
        ctypes.CDLL(None).free(pointer)


def _recall(future: Future) -> _Recalled:
    output = ctypes.c_size_t()
    with _recall_in_place(future, output) as found:
        ids = [*found.inputs[: found.n_inputs], *found.references[: found.n_references]]
        needs = [Future(future.client, id, "input") for id in ids]
        task = capi.Task.from_buffer_copy(found)
        task.function, task.label, task.resources = found.function, found.label, found.resources
        n_outputs = max(task.n_outputs, 1)
        task.workers = capi.numbers(found.workers[: found.n_workers])
        args = ctypes.c_void_p.from_buffer(found, capi.Task.args.offset)
        data = ctypes.string_at(args, found.args_size)
    return _Recalled(
        task, data, needs[: task.n_inputs], needs[task.n_inputs :], output.value, n_outputs
    )


def _has_failed(future: Future) -> bool:
    return future.status in ("error", "cancelled")


def _identify(future: Future, recalled: _Recalled) -> bytes:
    """Returns what an exported future has in common with just the other outputs of its task."""
    assert future.handle is not None
    if recalled.n_outputs == 1:
        return future.handle
    handles.export(recalled.inputs)
    parts = [recalled.args, *(each.handle or b"" for each in recalled.inputs)]
    return hashlib.sha256(b"".join(parts)).digest()


def _causes_of(failed: Future) -> frozenset[bytes | None]:
    """Identifies the tasks whose own errors have led to an exported future's."""
    known = _causes.get(failed)
    if known is None or known[0] != failed.id:
        causes, seen, stack = set(), {failed.handle}, [failed]
        while stack:
            future, inputs = stack.pop(), []
            cause = future.handle
            with suppress(errors.ClusterError):  # The lineage no longer has its task.
                recalled = _recall(future)
                inputs = [each for each in recalled.inputs if each.status == "error"]
                cause = _identify(future, recalled)
            if not inputs:
                causes.add(cause)
            handles.export(inputs)
            new = {each.handle: each for each in inputs if each.handle not in seen}
            seen.update(new)
            stack += new.values()
        known = _causes[failed] = failed.id, frozenset(causes)
    return known[1]


def _failed_with(client: Owner, failed: list[Future]) -> list[Future]:
    """Returns the client's other futures that have failed for no other cause than these have."""
    given = set(failed)
    others = [f for f in held_futures(client) if f not in given and f.status == "error"]
    if not others:
        return []
    handles.export(others)
    causes = frozenset().union(*map(_causes_of, failed))
    return [each for each in others if _causes_of(each) <= causes]


def _submit_again(client: Owner, failed: Future, again: dict[Any, Future]) -> None:
    """Adds a new future to `again` for the failed one and for each failed input, by handle.

    Their keys keep a later retry of another dependent from running the same inputs once more.
    """
    stack: list[tuple[Future, _Recalled | None]] = [(failed, None)]
    while stack:
        future, recalled = stack.pop()
        if future.handle in again:
            continue
        if recalled is None:
            recalled = _recall(future)
            failures = list(filter(_has_failed, recalled.inputs))
            handles.export(failures)
            stack += [(future, recalled), *((each, None) for each in failures)]
            continue
        identity = _identify(future, recalled)
        if (identity, 0) not in again:
            task, indexes = recalled.task, range(recalled.n_outputs)
            task.references = capi.numbers([each.id for each in recalled.references])
            inputs = [again.get(each.handle, each) for each in recalled.inputs]
            label, key = (task.label or task.function).decode(errors="replace"), b"retry" + identity
            with Batch(client) as batch:
                batch.submit(task, label, recalled.args, inputs, key, [1] * len(indexes))
                again |= {(identity, at): batch.future(at, future.label) for at in indexes}
        again[future.handle] = again[identity, recalled.output]


def _resolve(result: Any) -> Any:
    if type(result) is not CoroutineType:
        return result
    import asyncio  # It is slow to load, and few tasks need it.

    return asyncio.run(result)


def _evaluate(program: programs.Program, inputs: list[Any], parameters: Any) -> Any:
    outputs = programs.evaluate(program, inputs, parameters, _resolve)
    return outputs if program.spreads or len(outputs) != 1 else outputs[0]


def _load_call(args: bytes, read_input: Callable[[int, Layout | None], Any]) -> Any:
    parts = task_arguments.split(args)
    if parts is None:
        return pickling.loads(args) if args else read_input(-1, None)
    program = task_arguments.load_program(parts, lambda index: read_input(index, None))
    parameters = task_arguments.load_parameters(parts, lambda index: read_input(index, None))
    inputs = [read_input(*each) for each in enumerate(program.layouts or [None] * program.n_inputs)]
    return _evaluate, (program, inputs, parameters), {}


def _run_here(client: Owner, future: Future, recalled: _Recalled) -> Any:
    def read_input(index: int, layout: Layout | None) -> Any:
        recalled.inputs[index].layout = layout
        return fetch(client, [recalled.inputs[index]], None)[0]

    if recalled.task.function != pickling.TASK_FUNCTION:
        raise TypeError(f"{future.name} is not a call of a Python function")
    outer, pickling.context.read_input = pickling.context.read_input, read_input
    try:
        with handles.receiving(client):
            function, args, kwargs = _load_call(recalled.args, read_input)
    finally:
        pickling.context.read_input = outer
    result = _resolve(function(*args, **kwargs))
    return result[recalled.output] if recalled.n_outputs > 1 else result


class ReplayMethods(Owner):
    def retry(self, futures: Any, asynchronous: bool | None = None) -> Any:
        """Runs the futures' tasks again if they have failed, and the failed tasks that they need.

        The client's other futures that have failed because of those run again too. All of them are
        pending when it returns.
        """
        given = futures_of(futures)
        for future in given:
            if not isinstance(future, Future):
                future.retry()
        failed = [each for each in given if isinstance(each, Future) and each.status == "error"]
        for client, group in handles.by_client(failed).items():
            handles.export(group)
            others = _failed_with(client, group)
            again: dict[Any, Future] = {}
            for future in group:
                _submit_again(client, future, again)
            for future in others:
                with suppress(errors.ClusterError):  # One that the lineage has lost stays failed.
                    _submit_again(client, future, again)
                    group.append(future)
            handles.export(again.values())
            ids = handles.acquire(client, [again[each.handle].handle or b"" for each in group])
            for future, id in zip(group, ids):
                future.rebind(id)
        return DONE if asynchronous or self.asynchronous else None

    def recreate_task_locally(self, future: Any) -> Any:
        """Runs the future's task in this thread, on the inputs that it had."""
        [own] = adopt(self, [future])
        return _run_here(self, own, _recall(own))

    def recreate_error_locally(self, future: Any) -> Any:
        """Runs the task that caused a failure in this thread, so that a debugger can follow it."""
        futures = list(adopt(self, futures_of(future)))
        settle_all(futures)
        causes = [each for each in futures if each.status == "error"]
        if not causes:
            raise ValueError("No errored futures passed")
        while causes:
            cause, recalled = causes[0], _recall(causes[0])
            causes = [each for each in recalled.inputs if each.status == "error"]
        return _run_here(self, cause, recalled)
