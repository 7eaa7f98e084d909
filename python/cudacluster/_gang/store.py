"""A table of keys that one member of a gang serves to all, for the rendezvous of PyTorch's groups.

PyTorch's own store lets in whoever reaches its port, and a wait for it cannot be interrupted. Here
both ends of a connection prove that they know a secret, and closing a client ends its waits.
"""

import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any

SECRET_SIZE = 32

# A wait is cut into slices of so many seconds. So the server soon sees that a client has gone, and
# the client's other threads get their turn.
_SLICE = 0.5


class _Table:
    """Clients call these methods by name, with `changed` held."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self._values: dict[str, bytes] = {}

    def set(self, key: str, value: bytes) -> None:
        self._values[key] = value
        self.changed.notify_all()

    def get(self, key: str) -> bytes | None:
        return self._values.get(key)

    def add(self, key: str, amount: int) -> int:
        total = int(self._values.get(key, 0)) + amount
        self.set(key, b"%d" % total)
        return total

    def compare_set(self, key: str, expected: bytes, desired: bytes) -> bytes:
        if self._values.get(key, b"") == expected:
            self.set(key, desired)
        return self._values.get(key, expected)

    def delete(self, key: str) -> bool:
        return self._values.pop(key, None) is not None

    def count(self) -> int:
        return len(self._values)

    def wait(self, keys: Sequence[str], seconds: float) -> bool:
        return self.changed.wait_for(lambda: all(key in self._values for key in keys), seconds)


def _wrap(stream: socket.socket) -> Connection:
    stream.setblocking(True)
    stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return Connection(os.dup(stream.fileno()))


def _family_of(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class Server:
    """It serves the clients that have come until they leave, also after it has stopped listening."""

    def __init__(self, host: str) -> None:
        self.secret = os.urandom(SECRET_SIZE)
        self._table = _Table()
        self._listener = socket.create_server(
            (host, 0), family=_family_of(host), backlog=socket.SOMAXCONN
        )
        self._listener.setblocking(True)
        self.port: int = self._listener.getsockname()[1]
        self._accepting = threading.Thread(target=self._accept, name="cc-store", daemon=True)
        self._accepting.start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                stream = self._listener.accept()[0]
                threading.Thread(None, self._serve, "cc-store", (stream,), daemon=True).start()

    def _serve(self, stream: socket.socket) -> None:
        # Before Python 3.12, a challenge that is malformed fails an assertion.
        endings = OSError, EOFError, AuthenticationError, AssertionError
        with stream, suppress(*endings), _wrap(stream) as connection:
            deliver_challenge(connection, self.secret)
            answer_challenge(connection, self.secret)
            while True:
                method, arguments = connection.recv()
                try:
                    with self._table.changed:
                        answer = getattr(self._table, method)(*arguments)
                except ValueError as error:
                    answer = error
                connection.send(answer)

    def stop_listening(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._accepting.join()
        self._listener.close()


class Client:
    """Any thread may use it. A call raises ConnectionError once either end has closed."""

    def __init__(self, host: str) -> None:
        self._host = host
        self._stream = socket.socket(_family_of(host))
        self._connection: Connection | None = None
        self._lock = threading.Lock()

    def connect(self, port: int, secret: bytes) -> None:
        with self._lock:
            try:
                self._stream.connect((self._host, port))
                self._connection = _wrap(self._stream)
                answer_challenge(self._connection, secret)
                deliver_challenge(self._connection, secret)
            except (EOFError, OSError, AuthenticationError) as error:
                raise ConnectionError(f"cannot join the gang's store: {error!r}") from error

    def call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            if self._connection is None:
                raise ConnectionError("the gang's store is closed")
            try:
                self._connection.send((method, arguments))
                answer = self._connection.recv()
            except (EOFError, OSError) as error:
                raise ConnectionError("the gang's store is closed") from error
        if isinstance(answer, ValueError):
            raise answer
        return answer

    def wait(self, keys: Sequence[str], seconds: float) -> bool:
        """Returns whether all the keys have come in that time."""
        deadline = time.monotonic() + seconds
        while not self.call("wait", keys, min(deadline - time.monotonic(), _SLICE)):
            if time.monotonic() >= deadline:
                return False
        return True

    def close(self) -> None:
        with suppress(OSError):
            self._stream.shutdown(socket.SHUT_RDWR)
        with self._lock:
            self._stream.close()
            if self._connection is not None:
                self._connection.close()
                self._connection = None
