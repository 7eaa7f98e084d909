"""Loads libcudacluster, and declares its public headers for ctypes. Calls release the GIL."""

import ctypes
import os
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_size_t, c_uint, c_void_p
from ctypes import c_uint32 as u32
from ctypes import c_uint64 as u64
from functools import cache
from typing import Any, TypeVar

from cudacluster import errors

MAX_ARGS_SIZE = 65536
MAX_ERROR_DETAIL = 65536
MAX_METADATA_SIZE = 256
MAX_NAME_SIZE = 255
MAX_PRIORITY = 32767
MAX_PROPERTY_SIZE = 16384
HANDLE_SIZE = 16
ENCODED_METADATA = b"\x93cc!"
SIZE_LATER = ALL_WORKERS = 2**64 - 1
DEVICE_HOST = 1
DEVICE_CUDA = 2
MEMORY_DEVICE = 1
PUBLISH_REPLACE = 1
PUT_ON_HOST = 2
TASK_CANCEL_IF_UNUSED = 2
TASK_TRUST_KEY = 8
TASK_IMMEDIATE = 256
TASK_PREFER_WORKERS = 512
TASK_STAY_WITH_INPUTS = 1024
TASK_SUBMIT_NO_WAIT = 4096
TASK_IN_ORDER = 2048
LOG_WARNING = 2


def _struct(**fields: Any) -> list[tuple[str, Any]]:
    return list(fields.items())


class Buffer(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t, data=c_void_p, size=c_size_t, memory=c_int, stream=c_void_p
    )


class PutOptions(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        workers=POINTER(u64),
        n_workers=c_size_t,
        metadata=c_char_p,
        metadata_size=c_size_t,
        replicas=u32,
        flags=u32,
        key=c_char_p,
    )


class ObjectInfo(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        size=c_size_t,
        metadata_size=c_size_t,
        metadata=ctypes.c_ubyte * MAX_METADATA_SIZE,
    )


class WorkerInfo(ctypes.Structure):
    _fields_ = _struct(id=u64, device=c_int, name=ctypes.c_char * 128, address=ctypes.c_char * 128)


class Task(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        function=c_char_p,
        args=c_char_p,
        args_size=c_size_t,
        inputs=POINTER(u64),
        n_inputs=c_size_t,
        output_size=c_size_t,
        output_sizes=c_void_p,
        n_outputs=c_size_t,
        workers=POINTER(u64),
        n_workers=c_size_t,
        resources=c_char_p,
        actor=u64,
        device=c_int,
        priority=c_int,
        retries=c_uint,
        flags=c_uint,
        grid=c_uint * 3,
        block=c_uint * 3,
        shared_memory_size=c_size_t,
        deadline=c_double,
        label=c_char_p,
        key=c_char_p,
        references=POINTER(u64),
        n_references=c_size_t,
    )


class StepArgs(ctypes.Structure):
    _fields_ = _struct(step=u64, args=c_char_p, args_size=c_size_t)


class LaunchOptions(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        inputs=POINTER(u64),
        n_inputs=c_size_t,
        args=POINTER(StepArgs),
        n_args=c_size_t,
    )


class Kernel(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        name=c_char_p,
        source=c_char_p,
        options=POINTER(c_char_p),
        n_options=c_size_t,
    )


class Object(ctypes.Structure):
    _fields_ = _struct(
        data=c_void_p, size=c_size_t, metadata=c_void_p, metadata_size=c_size_t, device=c_int
    )


class Value(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        data=c_void_p,
        host_size=c_size_t,
        device_size=c_size_t,
        borrowed_size=c_size_t,
        borrowed_host_size=c_size_t,
    )


VALUE_SIZE = ctypes.sizeof(Value)


def _service(*parameters: Any) -> Any:
    return CFUNCTYPE(c_int, c_void_p, *parameters)


class Services(ctypes.Structure):
    _fields_ = _struct(
        allocate=_service(c_size_t, c_size_t),
        scratch=c_void_p,
        set_metadata=_service(c_size_t, c_char_p, c_size_t),
        set_actor=c_void_p,
        set_error_detail=_service(c_char_p, c_size_t),
        borrow=c_void_p,
        keep_input=c_void_p,
        give_back=c_void_p,
        adopt=c_void_p,
        copy=c_void_p,
        synchronize=c_void_p,
        synchronize_all=_service(),
        allocate_on_host=_service(c_size_t, c_size_t),
        view=c_void_p,
        # These never wait, so they keep the GIL, which another thread might not give back soon.
        set_value=ctypes.PYFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p),
        attach_value=ctypes.PYFUNCTYPE(c_int, c_void_p, c_size_t, c_void_p),
        input_value=ctypes.PYFUNCTYPE(c_void_p, c_void_p, c_size_t),
        take_input=ctypes.PYFUNCTYPE(ctypes.c_bool, c_void_p, c_size_t),
        output_is_wanted=ctypes.PYFUNCTYPE(ctypes.c_bool, c_void_p, c_size_t),
        output_has_reader=ctypes.PYFUNCTYPE(ctypes.c_bool, c_void_p, c_size_t),
    )


class Call(ctypes.Structure):
    _fields_ = _struct(
        struct_size=c_size_t,
        args=c_void_p,
        args_size=c_size_t,
        inputs=POINTER(POINTER(Object)),
        n_inputs=c_size_t,
        outputs=POINTER(POINTER(Object)),
        n_outputs=c_size_t,
        stream=c_void_p,
        error=c_void_p,
        error_size=c_size_t,
        services=POINTER(Services),
        device=c_int,
        state=c_void_p,
        actor=c_void_p,
        task_id=u64,
    )


Callback = CFUNCTYPE(None, c_void_p, u64, c_int)
NetDevicesCallback = CFUNCTYPE(c_void_p, c_void_p, c_int)
PropertyCallback = CFUNCTYPE(None, c_void_p)
# A call of this type keeps the GIL.
QueuePoll = ctypes.PYFUNCTYPE(c_int, c_void_p, c_double, c_void_p, c_void_p)


_P = c_void_p
_PARAMETERS: dict[str, list[Any]] = {
    "add_references": [_P, c_size_t, _P, c_size_t],
    "cancel": [_P, u64],
    "cluster_address": [_P],
    "cluster_client": [_P],
    "cluster_start": [_P, _P],
    "cluster_stop": [_P],
    "config_create": [_P],
    "config_destroy": [_P],
    "config_set": [_P, c_char_p, c_char_p],
    "config_set_net_devices": [_P, NetDevicesCallback, _P],
    "connect": [c_char_p, _P, _P],
    "describe": [_P, _P],
    "detach": [_P, _P, c_size_t],
    "disconnect": [_P],
    "error_detail": [_P, u64, _P, c_size_t, _P],
    "export": [_P, _P, c_size_t, _P],
    "find_keys": [_P, _P, c_size_t, _P],
    "get_async": [_P, u64, _P, _P],
    "get_property": [_P, c_char_p, _P, c_size_t, _P, c_double],
    "import": [_P, c_char_p, c_size_t, _P],
    "initialize": [_P],
    "inquire": [_P, u64, _P, _P],
    "last_error": [],
    "launch": [_P, _P, _P],
    "list_names": [_P, _P, _P],
    "list_workers": [_P, _P, c_size_t, c_size_t, _P],
    "lookup": [_P, c_char_p, _P, c_size_t, _P],
    "mapping_destroy": [_P],
    "mapping_narrow": [_P, _P, c_size_t],
    "on_settled": [_P, u64, Callback, _P],
    "publish": [_P, c_char_p, _P, c_size_t, c_uint],
    "put_async": [_P, _P, _P, _P],
    "queue_add": [_P, u64, _P],
    "queue_create": [_P, _P],
    "queue_destroy": [_P],
    "queue_fd": [_P],
    "queue_next": [_P, c_double, _P, _P],
    "recall": [_P, u64, _P, _P],
    "record_input": [_P, c_size_t, _P],
    "record_step": [_P, _P, _P],
    "recording_create": [_P, _P],
    "recording_destroy": [_P],
    "recording_finish": [_P, _P, c_size_t],
    "register_kernel": [_P, _P, _P],
    "rejoin": [_P],
    "release": [_P, u64],
    "release_many": [_P, _P, c_size_t],
    "restart": [_P, c_double],
    "restart_workers": [_P, _P, c_size_t, c_double],
    "retire": [_P, u64, c_double],
    "revoke": [_P, u64],
    "scale": [_P, c_size_t, c_double],
    "secede": [_P],
    "set_log_handler": [c_int, _P, c_char_p],
    "set_property": [_P, c_char_p, c_char_p, c_size_t],
    "set_submit_timeout": [_P, c_double],
    "shutdown": [_P],
    "snapshot_create": [_P, c_size_t, _P],
    "snapshot_destroy": [_P],
    "snapshot_map": [_P, _P, _P],
    "stat": [_P, u64, _P, c_double],
    "submit": [_P, _P, _P],
    "task_client": [_P, _P],
    "task_property": [_P, c_char_p, _P, c_size_t, _P],
    "task_worker": [_P, _P, c_size_t, _P],
    "unpublish": [_P, c_char_p],
    "upload_plugin": [_P, c_char_p],
    "wait": [_P, u64, c_double],
    "wait_any": [_P, _P, c_size_t, c_double, _P],
    "wait_for_workers": [_P, c_size_t, c_double],
    "watch_properties": [_P, PropertyCallback, _P],
    "who_has": [_P, u64, _P, c_size_t, _P],
    "write_trace": [_P, c_char_p, _P],
}
_RESULTS: dict[str, Any] = {
    "cluster_address": c_char_p,
    "cluster_client": c_void_p,
    "last_error": c_char_p,
}
# These never wait. Each time that a call lets the GIL go, a busy thread may keep it for milliseconds.
_KEEP_THE_GIL = ("queue_add",)


def prefix() -> str:
    """The folder with the library's `lib` and `bin`: the wheel's own, unless another is named."""
    package = os.path.dirname(os.path.dirname(__file__))
    return os.environ.get("CUDACLUSTER_PREFIX") or os.path.join(package, "native")


@cache
def library() -> ctypes.CDLL:
    path = os.path.join(prefix(), "lib", "libcudacluster.so.0")
    try:
        loaded = ctypes.CDLL(path)
    except OSError as error:
        raise ImportError(f"cannot load libcudacluster: {error}") from None
    for name in _KEEP_THE_GIL:
        setattr(loaded, f"cc_{name}", ctypes.PYFUNCTYPE(c_int)((f"cc_{name}", loaded)))
    for name, parameters in _PARAMETERS.items():
        function = getattr(loaded, f"cc_{name}")
        function.argtypes = parameters
        function.restype = _RESULTS.get(name, c_int)
    loaded.cc_set_log_handler(LOG_WARNING, loaded.cc_log_to_stderr, b"cudacluster")
    return loaded


def last_error() -> str:
    message: bytes = library().cc_last_error()
    return message.decode(errors="replace")


def check(status: int) -> None:
    if status != errors.OK:
        raise errors.from_status(status, last_error())


S = TypeVar("S", bound=ctypes.Structure)


def sized(kind: type[S], **fields: Any) -> S:
    return kind(ctypes.sizeof(kind), **fields)


def numbers(values: list[int]) -> Any:
    return (u64 * len(values))(*values) if values else None


class _BufferView(ctypes.Structure):
    _fields_ = _struct(address=c_void_p, rest=c_void_p * 15)


def address_of(memory: memoryview) -> int:
    """The address is valid while the view lasts. Unlike ctypes, this takes a read-only view."""
    view = _BufferView()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(memory), ctypes.byref(view), 0)
    address: int = view.address or 0
    ctypes.pythonapi.PyBuffer_Release(ctypes.byref(view))
    return address


# Making an array type is slow, so this one serves any size. Only slices of it are touched.
Region = ctypes.c_ubyte * 2**47
