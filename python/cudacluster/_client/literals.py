"""Puts each large literal of a client's calls once, however many tasks take it.

A literal may change between two submits, so it is known by the digest of its bytes. The client keeps
that digest and the future, never the bytes, and only for a moment after the last use.
"""

import hashlib
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from cudacluster import errors
from cudacluster._client import transfers
from cudacluster._client.future import Future
from cudacluster._client.owner import Owner
from cudacluster._serialization import codec, splitting

LABEL = "literal"

# A literal is kept for this many seconds, and for as long again as it takes to send at this rate.
_LINGER = 1.0
_BYTES_PER_SECOND = 100e6

# A graph remembers the addresses of this many objects. It holds them, and some are temporary copies.
_MAX_REMEMBERED = 1024
_MAX_REMEMBERED_BYTES = 256 * 2**20

# Each recent literal's future and expiry are here, by its client and its digest.
_recent: dict[tuple[str, bytes], tuple[Future, float]] = {}
_is_expiring = threading.Lock()


def _forget_in_child() -> None:
    global _is_expiring
    _recent.clear()
    _is_expiring = threading.Lock()


os.register_at_fork(after_in_child=_forget_in_child)


def _drop_expired() -> None:
    now = time.monotonic()
    for key, (_, expiry) in _recent.copy().items():
        if expiry <= now:
            _recent.pop(key, None)


def _expire() -> None:
    while True:
        time.sleep(_LINGER / 4)
        _drop_expired()
        _is_expiring.release()
        if not _recent or not _is_expiring.acquire(blocking=False):
            return


def digest_of(packed: codec.Packed) -> bytes:
    digest = hashlib.sha256(b"%d:%b" % (len(packed.metadata), packed.metadata))
    for _, frame in packed.parts:
        digest.update(frame.on_host())
    return digest.digest()


def _put_unless_recent(client: Owner, packed: codec.Packed, digest: bytes) -> Future:
    future, _ = _recent.get((client.id, digest), (None, 0))
    usable = (errors.OK, errors.TIMEOUT)  # A restart or a lost worker may have taken the object.
    if future is None or client.connection.status_of(future.id) not in usable:
        hold = partial(Future, client, label=LABEL)
        future = transfers.put_for_task(client, codec.as_literal(packed), hold)
    expiry = time.monotonic() + _LINGER + packed.size / _BYTES_PER_SECOND
    _recent[client.id, digest] = future, expiry
    if _is_expiring.acquire(blocking=False):
        threading.Thread(target=_expire, name="cudacluster-literals", daemon=True).start()
    return future


def put(client: Owner, packed: codec.Packed) -> Future:
    return _put_unless_recent(client, packed, digest_of(packed))


class Literals:
    """The literals of one call, or of calls whose values cannot change meanwhile, as in a graph.

    An object that was seen before is not pickled or read again. `store` takes each new literal with
    its digest, and returns what stands for it among a call's inputs.
    """

    def __init__(self, store: Callable[[codec.Packed, bytes], Any]) -> None:
        self.size = 0  # This counts the bytes of each distinct literal.
        self._store = store
        self._by_digest: dict[bytes, Any] = {}
        self._by_id: OrderedDict[int, tuple[Any, splitting.Literal, int]] = OrderedDict()
        self._remembered_bytes = 0

    def __bool__(self) -> bool:
        return bool(self._by_digest)

    def find(self, value: Any, pack: splitting.Packer) -> splitting.Literal | None:
        if id(value) in self._by_id:
            self._by_id.move_to_end(id(value))
            return self._by_id[id(value)][1]
        if (made := pack(value)) is None:
            return None
        packed, members = made
        digest = digest_of(packed)
        if digest not in self._by_digest:
            self._by_digest[digest] = self._store(packed, digest)
            self.size += packed.size
        literal = splitting.Literal(self._by_digest[digest], members)
        while self._by_id and (
            len(self._by_id) >= _MAX_REMEMBERED or self._remembered_bytes > _MAX_REMEMBERED_BYTES
        ):
            self._remembered_bytes -= self._by_id.popitem(last=False)[1][2]
        self._by_id[id(value)] = value, literal, packed.size
        self._remembered_bytes += packed.size
        return literal


def of_client(client: Owner) -> Literals:
    return Literals(partial(_put_unless_recent, client))
