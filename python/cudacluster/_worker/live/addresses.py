"""The integers that may be addresses in this process."""

import ctypes
from pathlib import Path

MAPPED = range(2**44, 2**48)

_sbrk = ctypes.PyDLL(None).sbrk
_sbrk.argtypes, _sbrk.restype = [ctypes.c_ssize_t], ctypes.c_size_t
# The 47th field is start_brk. The second is the program's name, which may have spaces.
_HEAP_START = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[47 - 3])


def heap() -> range:
    """The heap lies below MAPPED in an interpreter that is not position-independent, as Debian's."""
    return range(_HEAP_START, _sbrk(0))
