"""Describes a failure as `distributed`'s clients expect it, without unpickling a task's exception."""

import ctypes
import pickle
from operator import attrgetter
from typing import Any, NamedTuple

import distributed

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._client.future import Future
from cudacluster._serialization import exceptions
from cudacluster.gateway.core.payloads import Deferred


class KilledWorker(errors.KilledWorker, distributed.KilledWorker):
    """A handler of either package's exception catches it."""

    def __init__(self, task: Any, message: str) -> None:
        Exception.__init__(self, task, message)

    def __str__(self) -> str:
        return str(self.args[1])


class Failure(NamedTuple):
    exception: Any  # This and the traceback are pickles.
    traceback: Any
    text: str


def _of_detail(detail: bytes, text: str) -> Failure:
    error = Deferred(exceptions.unpack, detail)
    traceback = Deferred(attrgetter("__traceback__"), error)
    return Failure(pickle.dumps(error), pickle.dumps(traceback), text)


def of_exception(error: BaseException) -> Failure:
    return _of_detail(exceptions.pack(error), repr(error))


def of_future(future: Future, status: int) -> Failure:
    """`status` is from the call that has just reported the failure."""
    message = capi.last_error()
    detail, size = ctypes.create_string_buffer(capi.MAX_ERROR_DETAIL), ctypes.c_size_t()
    call = future.client.connection.call
    call("cc_error_detail", future.id, detail, len(detail), ctypes.byref(size))
    if exceptions.is_packed(found := ctypes.string_at(detail, size.value)):
        return _of_detail(found, message)
    if status == errors.LOST:
        return of_exception(KilledWorker(future.name, message))
    return of_exception(errors.from_status(status, message))
