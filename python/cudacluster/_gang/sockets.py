"""Finds and shuts the TCP connections of gloo, which has no call that aborts a collective.

Each of gloo's ranks listens at one address, and gives its `sockaddr` to the others in a value of the
store. So a connection is gloo's if either of its ends occurs in such a value.

When a connection ends, gloo wakes the operations that wait for the peer, but not one whose message is
on its way. So the connections are shut at a moment when they are quiet. A member that is still
running would never leave them quiet, so it is held back meanwhile, by keeping the GIL from it.
"""

import ctypes
import os
import socket
import struct
import sys
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

_libc = ctypes.PyDLL(None)  # Its calls keep the GIL.
_SOCKADDR_SIZE = 128
_IDLE_TIMES = struct.Struct("44xI4xI")  # These are tcp_info's last_data_sent and last_data_recv.
_QUIET_SECONDS = 0.1
_PATIENCE_SECONDS = 2
_SECONDS_TO_KEEP_GIL = 0.5


def _address(read: Any, descriptor: int) -> bytes | None:
    """Returns None unless the socket has such an address, and it is one of IP."""
    buffer, size = ctypes.create_string_buffer(_SOCKADDR_SIZE), ctypes.c_uint(_SOCKADDR_SIZE)
    if read(descriptor, buffer, ctypes.byref(size)) != 0:
        return None
    is_ip = int.from_bytes(buffer.raw[:2], sys.byteorder) in (socket.AF_INET, socket.AF_INET6)
    return buffer.raw[: size.value] if is_ip else None


def _is_named_in(descriptor: int, values: Collection[bytes]) -> bool:
    own, peer = _address(_libc.getsockname, descriptor), _address(_libc.getpeername, descriptor)
    if own is None or peer is None:
        return False
    return any(own in value or peer in value for value in values)


def _idle_seconds(descriptor: int) -> float:
    info, size = ctypes.create_string_buffer(_IDLE_TIMES.size), ctypes.c_uint(_IDLE_TIMES.size)
    _libc.getsockopt(descriptor, socket.IPPROTO_TCP, socket.TCP_INFO, info, ctypes.byref(size))
    return float(min(_IDLE_TIMES.unpack(info.raw))) / 1000


def _copy_connections(values: Collection[bytes]) -> list[int]:
    """The owner may close its descriptor at any time, and another socket take the number."""
    copies = []
    for name in os.listdir("/proc/self/fd"):
        if _is_named_in(int(name), values):
            with suppress(OSError):
                copies.append(os.dup(int(name)))
    return copies


def shut_down(values: Collection[bytes], sleep: Callable[[float], None] = time.sleep) -> None:
    """Shuts each connection of this process that has an end in one of the values."""
    copies, deadline = _copy_connections(values), time.monotonic() + _PATIENCE_SECONDS
    connections = [each for each in copies if _is_named_in(each, values)]
    while connections and time.monotonic() < deadline:
        if (idle := min(map(_idle_seconds, connections))) >= _QUIET_SECONDS:
            break
        sleep(_QUIET_SECONDS - idle)
    for each in connections:
        _libc.shutdown(each, socket.SHUT_RDWR)
    for each in copies:
        os.close(each)


def interrupt(values: Collection[bytes]) -> None:
    """Does as `shut_down`, but no Python code can begin another collective while this waits."""
    usual = sys.getswitchinterval()

    def sleep(seconds: float) -> None:
        sys.setswitchinterval(_SECONDS_TO_KEEP_GIL)
        _libc.usleep(round(seconds * 1e6))

    try:
        shut_down(values, sleep)
    finally:
        sys.setswitchinterval(usual)
