"""What a task may know without a client: who its worker is, and the cluster's properties."""

import ctypes
from ctypes import byref
from functools import cache
from typing import NamedTuple

from cudacluster import errors
from cudacluster._binding import capi, secession
from cudacluster._binding.capi import check, library


class Identity(NamedTuple):
    id: int
    name: str
    address: str  # It is empty without the option `serves_distributed`.
    socket: int  # This descriptor is bound to the address, or is -1. The library owns it.


@cache
def this_worker() -> Identity:
    """The first call must be on a task's thread."""
    info, socket = capi.WorkerInfo(), ctypes.c_int()
    call = secession.address_of_call("get_worker")
    check(library().cc_task_worker(call, byref(info), ctypes.sizeof(info), byref(socket)))
    return Identity(info.id, info.name.decode(), info.address.decode(), socket.value)


def read_property(name: str) -> bytes | None:
    """On a task's thread: returns the property's value, or None if it has not been set."""
    value, size = ctypes.create_string_buffer(capi.MAX_PROPERTY_SIZE), ctypes.c_size_t()
    call = secession.address_of_call("read_property")
    status = library().cc_task_property(call, name.encode(), value, len(value), byref(size))
    if status == errors.NAME:
        return None
    check(status)
    return ctypes.string_at(value, size.value)
