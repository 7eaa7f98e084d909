"""Runs the function of a gang's member, and makes the library's calls for it."""

import ctypes
import importlib
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from ctypes import byref, c_void_p
from functools import cache
from types import ModuleType
from typing import Any

from cudacluster._binding import capi, secession
from cudacluster._binding.capi import check, library
from cudacluster._binding.collectives import Collective, GangInfo, Operation
from cudacluster._worker import coroutines, imports, running_call


class Member:
    """Any thread may use it until the function returns."""

    def __init__(self, call: running_call.RunningCall) -> None:
        self.call = call
        self.cleanups = ExitStack()  # These run when the function ends, and see its exception.
        self._address: int | None = call.address
        self._lock = threading.Lock()
        info = self._describe()
        self.rank: int = info.rank
        self.size: int = info.size
        self.interface: str = info.interface.decode()
        self.host: str = info.address.decode()

    def _invoke(self, name: str, *arguments: Any) -> None:
        with self._lock:
            if self._address is None:
                raise RuntimeError("the gang's member has returned")
            check(getattr(library(), name)(self._address, *arguments))

    def _describe(self) -> GangInfo:
        info = capi.sized(GangInfo)
        self._invoke("cc_gang_describe", byref(info))
        return info

    def is_aborted(self) -> bool:
        return bool(self._describe().is_aborted)

    def on_abort(self, handler: Any, state: Any) -> None:
        """The handler is a C function, since it must not wait for the GIL."""
        self._invoke("cc_gang_on_abort", handler, state)

    def nccl_communicator(self) -> int:
        communicator = c_void_p()
        self._invoke("cc_gang_nccl", byref(communicator))
        return communicator.value or 0

    def take_part(self, operation: Operation, **fields: Any) -> None:
        """The fields are those of cc_collective."""
        collective = capi.sized(Collective, operation=operation, **fields)
        self._invoke("cc_gang_collective", byref(collective))

    def exchange(self, operation: Operation, what: str, data: bytes, root: int = 0) -> bytes:
        """Broadcasts or gathers a few bytes. Every rank gives as many, and the same `what`."""
        n_blocks = self.size if operation is Operation.ALLGATHER else 1
        source = ctypes.create_string_buffer(data, len(data))
        target = ctypes.create_string_buffer(n_blocks * len(data))
        buffers = {"input": ctypes.addressof(source), "output": ctypes.addressof(target)}
        fields = {"count": len(data), "root": root, "device": capi.DEVICE_HOST, **buffers}
        self.take_part(operation, layout=what.encode(), **fields)
        return target.raw

    def end(self) -> None:
        with self._lock:
            self._address = None


# These are by the addresses of their calls. There are several only while one waits for a nested gang.
_running: dict[int, Member] = {}


def find() -> Member | None:
    """A thread that runs no task is taken for one that the worker's only member has started."""
    if (address := secession.task.address) is not None:
        return _running.get(address)
    everyone = list(_running.values())
    return everyone[0] if len(everyone) == 1 else None


def current() -> Member:
    if (member := find()) is None:
        raise RuntimeError("this call is for a task that Client.submit_gang() has submitted")
    return member


# Once PyTorch has been imported, this has the function that lets a member use its process groups.
_torch_set_ups: list[Callable[[Member], None]] = []
_setting_up = threading.Lock()


def _set_up_for_torch(torch: ModuleType) -> None:
    if torch.distributed.is_available():
        set_up = importlib.import_module("cudacluster._gang.torch_groups").set_up
        with _setting_up:
            _torch_set_ups.append(set_up)
            for member in _running.values():
                set_up(member)


@cache
def _watch_for_torch() -> None:
    if "torch" in sys.modules:
        importlib.import_module("torch")  # This waits for another thread that is importing it.
    imports.after_import("torch", _set_up_for_torch)


def _leave(member: Member) -> None:
    with _setting_up:
        del _running[member.call.address]
    member.end()


def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    assert running_call.current.call is not None
    _watch_for_torch()
    member = Member(running_call.current.call)
    with member.cleanups:
        with _setting_up:
            _running[member.call.address] = member
            member.cleanups.callback(_leave, member)
            for set_up in _torch_set_ups:
                set_up(member)
        return coroutines.resolve(function(*args, **kwargs))
