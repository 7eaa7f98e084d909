"""Submits gangs. Each member is a call of `member.run`, which is pickled with all its arguments."""

import ctypes
import operator
import pkgutil
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi, collectives
from cudacluster._client import literals, submission
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._dask import task_options

_NOT_FOR_GANGS = ("key", "pure", "actor", "actors")


class _Named:
    """It is unpickled as the function of this name, whose module a client need not import."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (self._name,)


_RUN = _Named("cudacluster._gang.member:run")


def _take_options(client: Owner, keywords: dict[str, Any], label: str) -> capi.Task:
    for name in _NOT_FOR_GANGS:
        if keywords.pop(name, None) not in (None, False):
            raise TypeError(f"a gang cannot have the option {name!r}")
    options = task_options.for_key(task_options.take(keywords), label)
    return submission.describe_task(client.connection, **options)


def _check_size(size: int) -> int:
    if not 1 <= operator.index(size) <= collectives.MAX_GANG_SIZE:
        raise ValueError(f"a gang has from 1 to {collectives.MAX_GANG_SIZE} members, not {size}")
    return size


def _choose_size(client: Owner, task: capi.Task, n_members: int | None) -> int:
    if n_members is None:
        n_members = len(set(task.workers[: task.n_workers]) or client.connection.workers())
        if n_members == 0:
            raise ValueError("the cluster has no worker yet: wait for some, or give n_members")
    return _check_size(n_members)


def _post(client: Owner, members: Sequence[submission.Encoded], label: str) -> list[Future]:
    tasks = (capi.Task * len(members))()
    for rank, (options, args, inputs) in enumerate(members):
        tasks[rank] = capi.Task.from_buffer_copy(options)  # `members` keeps what it points to.
        task, ids = tasks[rank], [each.id for each in adopt(client, inputs)]
        task.args, task.args_size = args, len(args)
        task.inputs, task.n_inputs = capi.numbers(ids), len(ids)
    outputs = (ctypes.c_uint64 * len(members))()
    arguments = tasks, ctypes.sizeof(capi.Task), len(tasks), outputs
    try:
        while (status := client.connection.call("cc_submit_gang", *arguments)) == errors.TIMEOUT:
            pass  # The wait for credit comes in slices, so that Ctrl-C ends it.
        capi.check(status)
    except BaseException:
        client.connection.abandon([each for each in outputs if each != 0])
        raise
    return [Future(client, each, label) for each in outputs]


def _submit(
    client: Owner,
    task: capi.Task,
    label: str,
    calls: Sequence[tuple[Any, ...]],
    kwargs: dict[str, Any],
) -> list[Future]:
    """Each call is a function and its arguments."""
    _check_size(len(calls))
    known = literals.of_client(client)
    encoded = [
        submission.encode_call(client, task, label, (_RUN, call, kwargs), known) for call in calls
    ]
    return _post(client, encoded, label)


def submit_gang(
    client: Owner,
    function: Callable[..., Any],
    iterables: Sequence[Iterable[Any]],
    n_members: int | None,
    keywords: dict[str, Any],
) -> list[Future]:
    if not callable(function):
        raise TypeError(f"{function!r} is not callable")
    label = submission.label_of(function)
    task = _take_options(client, keywords, label)
    columns = [list(each) for each in iterables]
    size = len(columns[0]) if columns and n_members is None else n_members
    size = _choose_size(client, task, size)
    for column in columns:
        if len(column) != size:
            raise ValueError(
                f"the gang has {size} members, and an iterable has {len(column)} items"
            )
    return _submit(client, task, label, list(zip([function] * size, *columns)), keywords)


def _describe_collective(client: Owner, name: str, options: dict[str, Any]) -> capi.Task:
    task = _take_options(client, options, name)
    for unknown in options:
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown!r}")
    return task


def submit_collective(
    client: Owner, name: str, arrays: Iterable[Any], options: dict[str, Any], **kwargs: Any
) -> list[Future]:
    if "op" in kwargs:
        collectives.find_reduction(kwargs["op"])
    task, function = _describe_collective(client, name, options), _Named(f"cudacluster.gang:{name}")
    return _submit(client, task, name, [(function, each) for each in arrays], kwargs)


def submit_broadcast(
    client: Owner, array: Any, n_members: int | None, options: dict[str, Any]
) -> list[Future]:
    task = _describe_collective(client, "broadcast", options)
    function, size = _Named("cudacluster.gang:broadcast"), _choose_size(client, task, n_members)
    return _submit(client, task, "broadcast", [(function, array)] + [(function,)] * (size - 1), {})
