"""The cluster's properties: a few named values that all of its clients and workers know."""

import ctypes
from collections.abc import Callable

from cudacluster import errors
from cudacluster._binding import capi
from cudacluster._binding.capi import check
from cudacluster._client.connection import Connection
from cudacluster._client.timing import Timeout, wait_in_slices

# Setting this property asks the scheduler's process to start the gateway.
GATEWAY_WANTED = "gateway.wanted"


def write(connection: Connection, name: str, value: bytes) -> None:
    check(connection.call("cc_set_property", name.encode(), value, len(value)))


def read(connection: Connection, name: str, timeout: Timeout = 0) -> bytes | None:
    """Waits until the property is set. Returns None when the time is up."""
    value, size = ctypes.create_string_buffer(capi.MAX_PROPERTY_SIZE), ctypes.c_size_t()
    arguments = name.encode(), value, len(value), ctypes.byref(size)
    is_set = wait_in_slices(
        timeout, lambda span: connection.call("cc_get_property", *arguments, span)
    )
    return ctypes.string_at(value, size.value) if is_set else None


def await_property(connection: Connection, name: str) -> None:
    """Waits until the property is set or the connection ends. Ctrl-C does not interrupt it."""
    size = ctypes.c_size_t()
    status = connection.call("cc_get_property", name.encode(), None, 0, ctypes.byref(size), -1)
    if status != errors.BUFFER:
        check(status)


def watch(connection: Connection, on_change: Callable[[], object]) -> None:
    """Calls `on_change` on the connection's thread for callbacks: now, and after each change."""
    callback = capi.PropertyCallback(lambda _: connection.call_soon(on_change))
    connection.buffers_in_use[id(callback)] = callback
    check(connection.call("cc_watch_properties", callback, None))
    connection.call_soon(on_change)
