"""Gives a member `torch.distributed`, with a default group whose ranks are the gang's.

Nothing is exchanged until the member asks for that group. All groups end with the member, so none
reaches the next gang. The hooks are globals of PyTorch's module, which its functions look up at each
call, so they also serve code that has imported those functions by name.
"""

import ctypes
import importlib
import os
import re
import struct
import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from cudacluster._binding.collectives import Operation
from cudacluster._gang import member as members
from cudacluster._gang import sockets, store
from cudacluster._gang.member import Member
from cudacluster._gang.torch_store import TorchStore

# Each member says whether it can use NCCL. Rank 0 adds the store's host, port and secret.
_GREETING = struct.Struct(f"<?64sH{store.SECRET_SIZE}s")

# An error of gloo, NCCL or the store that says this is a consequence of another member's end.
_LOST_PEER = re.compile(
    "(closed|reset) by peer|Broken pipe|Socket closed|Connection refused|remote process exited"
    "|the gang's store"
)

# With this value, an error of NCCL aborts the communicator. By default it ends the process.
_ERROR_HANDLING, _ABORT_COMMUNICATOR_ONLY = "TORCH_NCCL_ASYNC_ERROR_HANDLING", "2"

_MOST_ABORTS_AT_ONCE = 64
_SECONDS_BETWEEN_ABORTS = 0.1
_SECONDS_TO_KEEP_GROUPS = 2
_Semaphore = ctypes.c_uint64 * 8  # This has room for a sem_t.
_libc = ctypes.CDLL(None)


def _has_lost_peer(error: BaseException | None) -> bool:
    seen = set()
    while error is not None and id(error) not in seen:
        if isinstance(error, RuntimeError) and _LOST_PEER.search(str(error)):
            return True
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return False


def _check_nccl(group: Any) -> None:
    """Work that NCCL has given up ends like any other, and leaves its results undefined."""
    error = group._get_backend(torch.device("cuda")).get_error()
    if error.name != "SUCCESS":
        raise dist.DistBackendError(f"a collective of NCCL has failed with {error.name}")


def _await_group(group_store: Any, size: int) -> None:
    """gloo cannot be woken while it connects, so no rank may leave before all have connected."""
    turn, place = divmod(group_store.add("cudacluster/connected", 1) - 1, size)
    if place == size - 1:
        group_store.set(f"cudacluster/connected/{turn}", "")
    group_store.wait([f"cudacluster/connected/{turn}"])


def _retire(groups: list[Any], addresses: set[bytes]) -> None:
    """Empties the list of gloo's groups, and ends them in the background.

    Their connections are shut, since something may still refer to a group, and keep its peers
    waiting. They are then kept until their threads, which need the GIL to end their work, are idle.
    Otherwise a DistributedDataParallel may free a group, and it joins those with the GIL held.
    """

    def end(kept: list[Any]) -> None:
        sockets.shut_down(addresses)
        time.sleep(_SECONDS_TO_KEEP_GROUPS)
        kept.clear()

    if groups:
        threading.Thread(None, end, "cc-gang", (groups.copy(),), daemon=True).start()
        groups.clear()


def _variables_of(member: Member) -> dict[str, str]:
    """Every worker sees its own GPU first, as if it were alone on its machine."""
    return {
        "RANK": str(member.rank),
        "WORLD_SIZE": str(member.size),
        "LOCAL_RANK": "0",
        "GLOO_SOCKET_IFNAME": os.environ.get("GLOO_SOCKET_IFNAME", member.interface),
        _ERROR_HANDLING: os.environ.get(_ERROR_HANDLING, _ABORT_COMMUNICATOR_ONLY),
    }


class _Session:
    """One member's use of `torch.distributed`."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.variables = _variables_of(member)
        self._backend = "gloo"
        self.store: TorchStore | None = None
        self._gloo_groups: list[Any] = []
        self._nccl_groups: list[Any] = []  # These include those that have been destroyed.
        self._n_meetings = 0
        self._has_inherited_group = _is_initialized()
        self._cleanups = ExitStack()
        self._cleanups.callback(self._discard)
        self._has_ended = threading.Event()

    def _is_in_second_place(self) -> bool:
        return any(s.store is not None and s is not self for s in list(_sessions.values()))

    def _own_groups(self) -> list[Any]:
        is_of_others = self._has_inherited_group or self._is_in_second_place()
        return [] if is_of_others else list(c10d._world.pg_map)

    def check_place(self) -> None:
        if self._is_in_second_place():
            raise RuntimeError(
                "a member of another gang is using torch.distributed on this worker, and a process "
                "has only one default group"
            )

    def meet(self) -> Any:
        """Returns an empty store, for a new default group. All members call this together."""
        self.check_place()
        _newcomers.discard(self.member)
        if self.store is None:
            self._connect()
        _retire(self._gloo_groups, set())
        self._n_meetings += 1
        return dist.PrefixStore(str(self._n_meetings), self.store)

    def make_group(
        self, size: int, rank: int, ranks: Any, backend: Any, *args: Any, **kw: Any
    ) -> Any:
        # PyTorch would choose by the machine, which may have GPUs also where the workers use none.
        if backend == dist.Backend.UNDEFINED and self.store is not None:
            backend = dist.Backend(self._backend)
        group, group_store = _make_any_group(size, rank, ranks, backend, *args, **kw)
        if group_store is None:  # This rank is not in the group.
            return group, None
        if "cuda:nccl" in str(c10d.BackendConfig(backend)):
            self._nccl_groups.append(group)
        if "gloo" in backend and self.store is not None:
            self._gloo_groups.append(group)
            _await_group(group_store, size)
        return group, group_store

    def _connect(self) -> None:
        member = self.member
        has_nccl = member.call.on_device and dist.is_nccl_available() and torch.cuda.is_available()
        with ExitStack() as listening:
            port, secret = 0, b""
            if member.rank == 0:
                server = store.Server(member.host)
                listening.callback(server.stop_listening)
                port, secret = server.port, server.secret
            own = _GREETING.pack(has_nccl, member.host.encode(), port, secret)
            everyone = member.exchange(Operation.ALLGATHER, "init_process_group", own)
            greetings = list(_GREETING.iter_unpack(everyone))
            if all(greeting[0] for greeting in greetings):
                self._backend = "cpu:gloo,cuda:nccl"
            _, host, port, secret = greetings[0]
            self.store = TorchStore(host.rstrip(b"\0").decode())
            self._start_watching()
            self.store.connect(port, secret)
            member.take_part(Operation.BARRIER)

    def _start_watching(self) -> None:
        semaphore = _Semaphore()
        _libc.sem_init(semaphore, 0, 0)
        arguments = semaphore, self.store
        thread = threading.Thread(None, self._watch, "cc-gang", arguments, daemon=True)
        thread.start()
        self._cleanups.callback(thread.join)
        self._cleanups.callback(_libc.sem_post, semaphore)
        self._cleanups.callback(self._has_ended.set)
        self._cleanups.callback(self.member.on_abort, None, None)
        self.member.on_abort(_libc.sem_post, semaphore)

    def _watch(self, semaphore: Any, gang_store: TorchStore) -> None:
        """Wakes the function after an abort, again and again, since it may be making a group."""
        while _libc.sem_wait(semaphore) != 0:
            pass  # A signal has interrupted the wait.
        aborted: set[Any] = set()
        while not self._has_ended.is_set():
            gang_store.close()
            # The abort of one communicator may wait for the kernels of another.
            with ThreadPoolExecutor(_MOST_ABORTS_AT_ONCE) as threads:
                for group in set(self._own_groups()) - aborted:
                    aborted.add(group)
                    threads.submit(group.abort)
            sockets.interrupt(gang_store.values.copy())
            self._has_ended.wait(_SECONDS_BETWEEN_ABORTS)

    def _finish(self) -> None:
        if self._nccl_groups:
            self.member.call.synchronize_all()
        for group in self._nccl_groups:
            _check_nccl(group)
        if self._own_groups() and _is_initialized():
            dist.destroy_process_group()
        if self.store is not None and self.member.is_aborted():
            raise CancelledError("the gang has been aborted, so its collectives' results are void")

    def _discard(self) -> None:
        if self.store is not None:
            self.store.close()
            _retire(self._gloo_groups, self.store.values.copy())
        if groups := self._own_groups():
            # A group whose start has failed can be ended only as the default one.
            if not _is_initialized():
                c10d._update_default_pg(groups[0])
            c10d._abort_process_group()

    def end(self, kind: object, error: BaseException | None, frames: object) -> None:
        with self._cleanups:
            if error is None:
                self._finish()
        if _has_lost_peer(error):
            # Unless all members have lost a peer, this raises once the cause of that is known. So
            # this member's error is not taken for the cause.
            self.member.take_part(Operation.BARRIER)


# There are several sessions only while a member waits for a nested gang.
_sessions: dict[Member, _Session] = {}
_newcomers: set[Member] = set()  # These have not asked for a default group yet.
_original_variables: dict[str, str | None] = {}


def _find_session() -> _Session | None:
    member = members.find()
    return None if member is None else _sessions.get(member)


def _update_environment() -> None:
    """The variables are those of the newest session, or else those from before the first."""
    wanted: Mapping[str, str | None] = _original_variables
    for session in list(_sessions.values()):
        wanted = session.variables
    for name, value in wanted.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


def _remove(member: Member) -> None:
    _newcomers.discard(member)
    del _sessions[member]
    _update_environment()


def set_up(member: Member) -> None:
    session = _Session(member)
    if not _sessions:
        _original_variables.update((name, os.environ.get(name)) for name in session.variables)
        if not _is_initialized():
            # The ranks name a group by this count, which a failed start leaves raised on some.
            c10d._world.group_count = 0
    _sessions[member] = session
    _newcomers.add(member)
    _update_environment()
    member.cleanups.callback(setattr, sys, "excepthook", sys.excepthook)  # Each group wraps it.
    member.cleanups.callback(_remove, member)
    member.cleanups.push(session.end)


def _initialize_if_needed() -> Any:
    """Only a caller that would raise for want of a default group gets one."""
    if _newcomers and sys._getframe(1).f_code.co_name.startswith("_get_default_"):
        session = _find_session()
        if session is not None and session.member in _newcomers:
            session.check_place()
            if not _is_initialized():
                dist.init_process_group()
    return _is_initialized()


def _meet(url: str, **options: Any) -> Any:
    if (session := _find_session()) is None:
        return _meet_by_environment(url, **options)
    member, given = session.member, dict(parse_qsl(urlparse(url).query))
    for name, value in (("rank", member.rank), ("world_size", member.size)):
        if int(given.get(name, -1)) not in (-1, value):
            raise ValueError(f"{name} is {given[name]}, and for this member it must be {value}")
    return iter([(session.meet(), member.rank, member.size)])


def _make_group(*args: Any, **kwargs: Any) -> Any:
    session = _find_session()
    return (_make_any_group if session is None else session.make_group)(*args, **kwargs)


_handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
_meet_by_environment, _handlers["env"] = _handlers["env"], _meet
_is_initialized, c10d.is_initialized = c10d.is_initialized, _initialize_if_needed
_make_any_group, c10d._new_process_group_helper = c10d._new_process_group_helper, _make_group
