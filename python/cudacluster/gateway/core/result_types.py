"""Finds the types of results, for `distributed.Future.type`. Libraries such as cuML check them.

A client must be told a result's type with its report. The metadata of an array, of bytes or of a
small builtin value shows the type at no cost. For any other result a further task asks its worker.
"""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NoReturn

from cudacluster._binding import capi
from cudacluster._client import submission
from cudacluster._client.future import Future, fetch_async
from cudacluster._serialization import codec, pickling
from cudacluster._serialization.inspection import Inspection
from cudacluster._worker.inputs import pickle_type_of_input
from cudacluster.gateway.core.threads import SerialThread

LABEL = "result-type"

# These pickles only name their classes, so the gateway need not import the libraries.
_ARRAYS = {
    "cupy": b"ccupy\nndarray\n.",
    "numpy": b"cnumpy\nndarray\n.",
    "torch": b"ctorch\nTensor\n.",
    "torch.cuda": b"ctorch\nTensor\n.",
}
_pickle_builtin: Callable[[type], bytes] = cache(pickle.dumps)


class _BuiltinsOnly(pickle.Unpickler):
    """The gateway must import no module and run no code for the sake of a result."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"{module}.{name} is not a builtin value")


def _of_pickle(pickled: bytes) -> bytes | None:
    try:
        return _pickle_builtin(type(_BuiltinsOnly(io.BytesIO(pickled)).load()))
    except pickle.UnpicklingError:
        return None


def of_metadata(metadata: bytes) -> bytes | None:
    """Returns the pickled type of an object that is no live value, if its metadata shows it."""
    if not metadata:
        return _pickle_builtin(bytes)
    if (inner := metadata.removeprefix(codec.PLAIN)).startswith(codec.INLINE):
        return _of_pickle(inner.removeprefix(codec.INLINE))
    layout = codec.layout_of(metadata)
    return _ARRAYS.get(layout.library) if layout is not None else None


def _submit_question(future: Future) -> Future:
    task = submission.describe_immediate_task(future.client.connection)
    task.flags |= capi.TASK_CANCEL_IF_UNUSED | capi.TASK_STAY_WITH_INPUTS
    pickled, _ = pickling.dump_task((Inspection(pickle_type_of_input), (), {}))
    id = submission.submit_pickled(future.client, task, LABEL, pickled, [future])
    return Future(future.client, id, LABEL)


async def ask_worker(future: Future, thread: SerialThread) -> bytes | None:
    """Returns None if the result has been lost, or its type cannot be pickled."""
    with suppress(Exception):
        answer = await thread.call(_submit_question, future)
        await answer.settled()
        [[found]] = await fetch_async(answer.client, [answer])
        return bytes(found)
    return None
