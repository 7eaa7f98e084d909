"""Declares gang.h and collective.h for ctypes. It is imported when a gang is first used."""

import ctypes
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint, c_void_p
from enum import IntEnum

from cudacluster._binding import capi

MAX_GANG_SIZE = 1024


class Operation(IntEnum):
    ALLREDUCE = 1
    BROADCAST = 2
    ALLGATHER = 3
    REDUCE_SCATTER = 4
    ALLTOALL = 5
    BARRIER = 6


# These are in the order of cc_dtype and of cc_reduction.
DTYPES = (
    *("uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"),
    *("float16", "bfloat16", "float32", "float64"),
)
REDUCTIONS = ("sum", "prod", "min", "max", "avg")


def find_reduction(op: str) -> int:
    if op not in REDUCTIONS:
        raise ValueError(f"op is {op!r}, and not one of {', '.join(REDUCTIONS)}")
    return REDUCTIONS.index(op)


class Collective(ctypes.Structure):
    _fields_ = capi._struct(
        struct_size=c_size_t,
        operation=c_int,
        dtype=c_int,
        reduction=c_int,
        root=c_uint,
        count=c_size_t,
        layout=c_char_p,
        input=c_void_p,
        output=c_void_p,
        device=c_int,
        stream=c_void_p,
    )


class GangInfo(ctypes.Structure):
    _fields_ = capi._struct(
        struct_size=c_size_t,
        rank=c_size_t,
        size=c_size_t,
        is_aborted=c_bool,
        interface=c_char_p,
        address=c_char_p,
    )


_PARAMETERS = {
    "cc_gang_collective": [c_void_p, c_void_p],
    "cc_gang_describe": [c_void_p, c_void_p],
    "cc_gang_nccl": [c_void_p, c_void_p],
    "cc_gang_on_abort": [c_void_p, c_void_p, c_void_p],
    "cc_submit_gang": [c_void_p, c_void_p, c_size_t, c_size_t, c_void_p],
}

for _name, _parameters in _PARAMETERS.items():
    getattr(capi.library(), _name).argtypes = _parameters
