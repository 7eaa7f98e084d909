"""Keeps bytes that never change, and gives each reader a writable copy of them.

Large ones lie in a snapshot of the library's, so a copy costs only the pages that are written to.
"""

import ctypes
from ctypes import byref, c_void_p
from typing import Any

from cudacluster import errors
from cudacluster._binding import capi

SMALLEST_SNAPSHOT = 2 * 2**20

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes = [c_void_p, c_void_p, ctypes.c_size_t]


def are_equal(first: int, second: int, size: int) -> bool:
    """Compares the bytes at two addresses."""
    return first == second or _memcmp(first, second, size) == 0


class Mapping:
    """Owns one reader's copy of a snapshot, which is `size` bytes at `address`."""

    __slots__ = ("_handle", "address", "size")

    def __init__(self, handle: c_void_p, address: int, size: int) -> None:
        self._handle, self.address, self.size = handle, address, size

    def memory(self) -> memoryview:
        region: Any = capi.Region.from_address(self.address)
        region.kept = self
        return memoryview(region).cast("B")[: self.size]

    def narrow(self, address: int, size: int) -> None:
        """Gives up the rest of the bytes. Nothing may refer to those any more."""
        capi.check(capi.library().cc_mapping_narrow(self._handle, address, size))
        self.address, self.size = address, size

    def __del__(self) -> None:
        capi.library().cc_mapping_destroy(self._handle)


class Frozen:
    def __init__(self, memory: memoryview) -> None:
        self._snapshot = c_void_p()
        self.size = memory.nbytes
        is_large = self.size >= SMALLEST_SNAPSHOT
        create = capi.library().cc_snapshot_create
        if (
            is_large
            and create(capi.address_of(memory), self.size, byref(self._snapshot)) == errors.OK
        ):
            return
        self._bytes = bytes(memory)

    def copy(self) -> memoryview:
        if not self._snapshot:
            return memoryview(bytearray(self._bytes))
        handle, address = c_void_p(), c_void_p()
        capi.check(capi.library().cc_snapshot_map(self._snapshot, byref(handle), byref(address)))
        assert address.value is not None
        return Mapping(handle, address.value, self.size).memory()

    def __del__(self) -> None:
        if self._snapshot:
            capi.library().cc_snapshot_destroy(self._snapshot)
