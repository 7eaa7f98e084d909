"""The store and the sockets by which a gang starts and aborts PyTorch's groups, without PyTorch."""

import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from math import inf

import pytest

from cudacluster._gang import sockets, store

LOOPBACK = "127.0.0.1"


@pytest.fixture
def pair():
    """Two clients of a server that no longer listens."""
    server = store.Server(LOOPBACK)
    with closing(store.Client(LOOPBACK)) as first, closing(store.Client(LOOPBACK)) as second:
        first.connect(server.port, server.secret)
        second.connect(server.port, server.secret)
        server.stop_listening()
        yield first, second


def test_clients_share_the_keys(pair):
    first, second = pair
    assert second.call("get", "a") is None and not second.wait(["a"], 0)
    first.call("set", "a", b"x")
    assert second.call("get", "a") == b"x"
    assert [first.call("add", "n", 2), second.call("add", "n", 3)] == [2, 5]
    assert second.call("compare_set", "a", b"other", b"y") == b"x"
    assert second.call("compare_set", "a", b"x", b"y") == b"y"
    assert second.call("compare_set", "absent", b"x", b"y") == b"x"
    assert second.call("compare_set", "new", b"", b"z") == b"z"
    with pytest.raises(ValueError, match="invalid literal"):
        first.call("add", "a", 1)
    assert [first.call("delete", "a"), first.call("delete", "a")] == [True, False]
    assert second.call("count") == 2


def test_a_wait_ends_when_all_its_keys_are_set(pair):
    first, second = pair
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(second.wait, ["a", "b"], inf)
        first.call("set", "a", b"")
        assert not first.wait(["a", "b"], 0.01) and not waiting.done()
        first.call("set", "b", b"")
        assert waiting.result()


def test_closing_a_client_ends_its_wait_and_no_other(pair):
    first, second = pair
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(second.wait, ["never"], inf)
        first.call("set", "a", b"x")
        second.close()
        assert isinstance(waiting.exception(), ConnectionError)
    assert first.call("get", "a") == b"x"


def test_only_a_client_with_the_secret_is_let_in():
    server = store.Server(LOOPBACK)
    with (
        socket.create_connection((LOOPBACK, server.port)),  # It says nothing, and holds up nobody.
        closing(store.Client(LOOPBACK)) as stranger,
        closing(store.Client(LOOPBACK)) as member,
    ):
        with pytest.raises(ConnectionError, match="cannot join"):
            stranger.connect(server.port, bytes(store.SECRET_SIZE))
        with pytest.raises(ConnectionError):
            stranger.call("set", "a", b"x")
        member.connect(server.port, server.secret)
        assert member.call("count") == 0
    server.stop_listening()


def test_only_the_connections_of_a_published_address_are_shut():
    with ExitStack() as stack:

        def connect(listener):
            outgoing = stack.enter_context(socket.create_connection(listener.getsockname()))
            return outgoing, stack.enter_context(listener.accept()[0])

        named, other = (stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(2))
        shut, spared = connect(named), connect(other)
        port = socket.htons(named.getsockname()[1])
        address = struct.pack("HH4s120x", socket.AF_INET, port, socket.inet_aton(LOOPBACK))
        sockets.shut_down([b"unrelated", b"before" + address + b"after"])
        assert [end.recv(1) for end in shut] == [b"", b""]
        for outgoing, incoming in (spared, connect(named)):
            outgoing.sendall(b"x")
            assert incoming.recv(1) == b"x"
