"""Submits Python calls as tasks.

Pickles are the task's arguments, as task_arguments.py lays out, and their large literals are inputs. A
pickle that is large even without them is put first, and is an input too.
"""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cudacluster._binding import capi
from cudacluster._client import carrying, large_graphs, literals
from cudacluster._client.connection import Connection
from cudacluster._client.future import Future, adopt
from cudacluster._client.owner import Owner
from cudacluster._serialization import codec, pickling, splitting, task_arguments
from cudacluster._serialization.programs import Program

Call = tuple[Any, tuple[Any, ...], Mapping[str, Any]]  # a function, its arguments and its keywords
Workers = str | int | Iterable[str | int] | None


def label_of(function: Any) -> str:
    while hasattr(function, "func"):
        function = function.func
    return str(getattr(function, "__name__", type(function).__name__)).strip("<>")


def find_workers(connection: Connection, workers: Workers) -> list[int]:
    """Returns the ids of `workers`, each of which is a worker's address, name or id, or a host."""
    if workers is None:
        return []
    wanted = [workers] if isinstance(workers, str | int) else list(workers)
    has_names = any(isinstance(each, str) for each in wanted)
    ids = connection.worker_ids() if has_names else {}
    found: list[int] = []
    for each in wanted:
        if isinstance(each, int) or each in ids:
            found.append(each if isinstance(each, int) else ids[each])
            continue
        status = connection.describe()["workers"]
        on_host = [worker["id"] for worker in status if worker["host"] == each]
        if not on_host:
            raise ValueError(
                f"there is no worker {each!r}; there are {sorted(connection.workers().values())}"
            )
        found += on_host
    return found


def choose_workers(connection: Connection, workers: Workers) -> dict[int, str]:
    """Returns the addresses of `workers`, or for None those of all, by id."""
    addresses = connection.worker_addresses()
    if workers is None:
        return addresses
    return {id: addresses.get(id, str(id)) for id in find_workers(connection, workers)}


def _find_present(connection: Connection, workers: str | int | Iterable[str | int]) -> list[int]:
    found: list[int] = []
    for each in [workers] if isinstance(workers, str | int) else workers:
        with suppress(ValueError):
            found += find_workers(connection, each)
    return found


def describe_task(
    connection: Connection,
    *,
    workers: Workers = None,
    resources: Mapping[str, float] | None = None,
    retries: int | None = None,
    priority: int = 0,
    deadline: float | None = None,
    allow_other_workers: bool = False,
) -> capi.Task:
    """Returns a cc_task with these options. With `allow_other_workers`, `workers` may be absent."""
    task = capi.sized(capi.Task, function=pickling.TASK_FUNCTION, output_size=capi.SIZE_LATER)
    if workers is not None:
        ids = (_find_present if allow_other_workers else find_workers)(connection, workers)
        task.workers, task.n_workers = capi.numbers(ids), len(ids)
        task.flags = capi.TASK_PREFER_WORKERS if allow_other_workers else 0
    if resources:
        task.resources = ",".join(f"{name}={n}" for name, n in resources.items()).encode()
    if retries is not None and retries < 0:
        raise ValueError(f"retries is {retries}, and cannot be negative")
    task.retries = retries or 0
    task.priority = max(-capi.MAX_PRIORITY, min(int(priority), capi.MAX_PRIORITY))
    task.deadline = deadline or 0
    return task


def describe_immediate_task(connection: Connection, workers: Workers = None) -> capi.Task:
    """Such a task starts on a spare thread, however busy its worker is."""
    task = describe_task(connection, workers=workers, priority=capi.MAX_PRIORITY)
    task.flags |= capi.TASK_IMMEDIATE
    return task


def submit(client: Owner, task: capi.Task, args: bytes, inputs: Sequence[Future]) -> int:
    inputs = inputs and adopt(client, inputs)
    return client.connection.submit(task, args, [each.id for each in inputs])


def _is_small(pickled: pickling.Pickled) -> bool:
    return pickled.is_self_contained and len(pickled.data) <= capi.MAX_ARGS_SIZE


def _put(client: Owner, pickled: pickling.Pickled) -> Future:
    return literals.put(client, codec.pack_pickled(pickled))


def dump(
    call: Any, known: literals.Literals, first: Sequence[Any] = ()
) -> tuple[pickling.Pickled, list[Any]]:
    """Looking for literals is slower than pickling, so it waits for a call that is large.

    The inputs begin with `first`.
    """
    if not known:
        pickled, inputs = pickling.dump_task(call, first)
        if not splitting.is_worth_splitting(pickled, len(inputs)):
            return pickled, inputs
        del pickled
    return splitting.dump_task(call, known.find, first)


class EncodedProgram(NamedTuple):
    prefix: bytes  # The arguments of each of its tasks begin with this.
    inputs: list[Future]  # Each task has these inputs after its own.
    n_inputs: int  # This counts a task's own inputs.
    digest: bytes


def encode_program(
    client: Owner, program: Program, known: literals.Literals | None = None
) -> EncodedProgram:
    known = literals.of_client(client) if known is None else known
    fields = task_arguments.fields_of(program)
    pickled, inputs = dump(fields, known, range(program.n_inputs))
    source: bytes | int = pickled.data
    if pickled.is_self_contained and len(pickled.data) <= pickling.SMALLEST_FRAME:
        digest = hashlib.sha256(pickled.data).digest()
    else:
        packed, source = codec.pack_pickled(pickled), len(inputs)
        digest = literals.digest_of(packed)
        inputs.append(literals.put(client, packed))
        known.size += packed.size
    if pickling.has_literals(pickled.data):  # The steps may be a literal, and workers keep them.
        digest = hashlib.sha256(digest + pickling.dump(fields[1:]).data).digest()
    digest = digest[: task_arguments.DIGEST_SIZE]
    prefix = task_arguments.prefix_of(digest, source)
    return EncodedProgram(prefix, inputs[program.n_inputs :], program.n_inputs, digest)


def encode_task(
    client: Owner,
    program: EncodedProgram,
    parameters: Sequence[Any],
    key: Any = None,
    known: literals.Literals | None = None,
    inputs: Sequence[Any] = (),
) -> tuple[bytes, list[Future]]:
    """Returns the task's arguments, and the inputs that it has after its own.

    With `inputs`, the task's own, a future that is in the parameters too is read only once.
    """
    prefix, suffix = program.prefix, b"" if key is None else task_arguments.suffix_of(key)
    if not parameters:
        return prefix + suffix, program.inputs
    known = literals.of_client(client) if known is None else known
    first = [*(inputs or range(program.n_inputs)), *program.inputs]
    pickled, found = dump(tuple(parameters), known, first)
    del found[: program.n_inputs]
    if pickled.is_self_contained and len(prefix + suffix) + len(pickled.data) <= capi.MAX_ARGS_SIZE:
        return prefix + pickled.data + suffix, found
    known.size += len(pickled.data)
    return prefix + task_arguments.IN_LAST_INPUT + suffix, [*found, _put(client, pickled)]


def set_label(task: capi.Task, label: str) -> None:
    task.label = label.encode(errors="replace")[: capi.MAX_NAME_SIZE]


class Encoded(NamedTuple):
    """The arguments of `submit`, after the client."""

    task: capi.Task
    args: bytes
    inputs: list[Future]


def _encode_pickled(
    client: Owner, task: capi.Task, label: str, pickled: pickling.Pickled, inputs: list[Future]
) -> Encoded:
    set_label(task, label)
    if _is_small(pickled):
        return Encoded(task, pickled.data, inputs)
    return Encoded(task, b"", [*inputs, _put(client, pickled)])


def submit_pickled(
    client: Owner, task: capi.Task, label: str, pickled: pickling.Pickled, inputs: list[Future]
) -> int:
    return submit(client, *_encode_pickled(client, task, label, pickled, inputs))


def encode_carrying(
    client: Owner, task: capi.Task, label: str, call: Call, carried: Sequence[Future]
) -> Encoded:
    """The `carried` futures reach the function as futures, and the task does not wait for them."""
    references = adopt(client, carried)
    task = capi.Task.from_buffer_copy(task)  # The caller keeps what the copy points to.
    task.references, task.n_references = capi.numbers([f.id for f in references]), len(carried)
    with carrying.by_handle(carried):
        pickled, inputs = dump(call, literals.of_client(client))
    return _encode_pickled(client, task, label, pickled, inputs)


def encode_call(
    client: Owner, task: capi.Task, label: str, call: Call, known: literals.Literals | None = None
) -> Encoded:
    """The futures of the call's Dask collections reach the function as futures."""
    pickled, inputs = pickling.dump_task(call)
    carried = carrying.in_collections(call, inputs) if inputs and b"dask" in pickled.data else []
    if carried:
        return encode_carrying(client, task, label, call, carried)
    if splitting.is_worth_splitting(pickled, len(inputs)):
        del pickled
        known = literals.of_client(client) if known is None else known
        pickled, inputs = splitting.dump_task(call, known.find)
        large_graphs.warn_if_large(known.size + len(pickled.data))
    return _encode_pickled(client, task, label, pickled, inputs)


def submit_call(client: Owner, task: capi.Task, label: str, call: Call) -> int:
    return submit(client, *encode_call(client, task, label, call))


def submit_immediately(client: Owner, label: str, call: Call, workers: Workers = None) -> Future:
    task = describe_immediate_task(client.connection, workers)
    return Future(client, submit_call(client, task, label, call), label)


def set_key(task: capi.Task, digest: bytes) -> None:
    """The task does not run if the cluster knows the digest, which must cover all of its call."""
    task.key = digest.hex().encode()
    task.flags |= capi.TASK_TRUST_KEY
