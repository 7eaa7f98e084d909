"""Who gets into the gateway and the workers' listeners, and what the others are told."""

import asyncio
import json
import os
import socket
import ssl
import sys
from urllib.parse import urlsplit

import distributed
import psutil
import pytest

from cudacluster import Client, ClusterError, LocalCUDACluster
from cudacluster._client import properties
from cudacluster._worker import identity
from cudacluster.gateway import access, comm, credentials, versions
from support import start_script

HOST = {"device": "host", "dashboard_address": None, "n_workers": 1}


def place_of(address):
    return urlsplit(address).hostname, urlsplit(address).port


def listening_ports(pid):
    connections = psutil.Process(pid).net_connections("tcp")
    return {each.laddr[:2] for each in connections if each.status == psutil.CONN_LISTEN}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("keyed")


@pytest.fixture(scope="module")
def keyed(folder):
    """A cluster on a loopback port with a key of its own, and the ports that its process opened."""
    before = listening_ports(os.getpid())
    files = {"key_file": folder / "key", "scheduler_file": folder / "scheduler.json"}
    with LocalCUDACluster(scheduler_port=0, **files, **HOST) as cluster:
        with distributed.Client(cluster, set_as_default=False) as client:
            client.run(os.getpid)  # This starts the worker's listener.
        cluster.opened = listening_ports(os.getpid()) - before
        yield cluster


@pytest.fixture(params=["gateway", "worker"])
def listener(request, keyed):
    if request.param == "gateway":
        return place_of(access.peek(keyed.connection).address)
    return place_of(keyed.workers["0"]["address"])


def first_bytes(place, context):
    """A server of distributed's speaks first, as soon as it has let its peer in."""
    with socket.create_connection(place) as plain, context.wrap_socket(plain) as wrapped:
        return wrapped.recv(8)


def test_the_clusters_certificate_gets_in(keyed, listener):
    assert first_bytes(listener, access.peek(keyed.connection).credentials.for_connecting)


@pytest.mark.parametrize("has_certificate", [False, True])
def test_no_other_certificate_gets_in(listener, has_certificate):
    stranger = credentials.create()
    context = stranger.for_connecting if has_certificate else ssl.create_default_context()
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    try:
        answer = first_bytes(listener, context)
    except (ssl.SSLError, ConnectionResetError):
        answer = b""
    assert answer == b""


def test_plain_tcp_does_not_get_in(listener):
    with socket.create_connection(listener) as plain:
        plain.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        try:
            answer = plain.recv(4096)
        except ConnectionResetError:
            answer = b""
    assert answer[:1] in (b"", b"\x15")  # That is a TLS alert.


def test_no_other_port_is_open(keyed):
    gateway = access.peek(keyed.connection).address
    assert keyed.opened == {place_of(keyed.scheduler_address), place_of(gateway)}
    worker = keyed.workers["0"]
    assert listening_ports(worker["pid"]) == {place_of(worker["address"])}
    assert {host for host, _ in keyed.opened} == {"127.0.0.1"}


def test_the_credentials_are_not_in_the_status_or_the_scheduler_file(keyed, folder):
    found = access.peek(keyed.connection)
    secret = found.credentials.key.splitlines()[1]
    assert secret not in json.dumps(keyed.connection.describe())
    assert secret not in (folder / "scheduler.json").read_text() + repr(found)


def test_another_process_needs_the_key_which_the_scheduler_file_has(keyed, folder, tmp_path):
    with LocalCUDACluster(scheduler_port=0, key_file=tmp_path / "other", **HOST):
        pass
    text = f"""
        import os
        os.environ["CUDACLUSTER_KEY_FILE"] = {str(tmp_path / "other")!r}
        import cudacluster, distributed
        for address in {keyed.workers["0"]["address"]!r}, {keyed.scheduler_address!r}:
            try:
                distributed.Client(address, timeout=600)
            except OSError as error:
                print(error)
        with distributed.Client(scheduler_file={str(folder / "scheduler.json")!r}) as client:
            print(client.submit(abs, -7).result(), *client.run(lambda: 8).values())
    """
    with start_script(tmp_path, text) as script:
        of_worker, of_scheduler, result = script.communicate()[0].splitlines()
    assert "not of a cluster that this process has joined" in of_worker
    assert "key" in of_scheduler and keyed.scheduler_address in of_scheduler
    assert result == "7 8"


def test_one_process_reaches_the_workers_of_two_clusters(keyed):
    async def identify(address):
        async with distributed.rpc(address) as worker:
            return (await worker.identity())["type"]

    with LocalCUDACluster(**HOST) as second, distributed.Client(second) as client:
        client.run(os.getpid)
        for cluster in keyed, second:
            assert "Worker" in asyncio.run(identify(cluster.workers["0"]["address"]))


def test_a_socket_keeps_its_port_from_one_listener_to_the_next(keyed):
    async def serve_once(bound, address):
        async def greet(peer):
            await peer.write("hello")
            await peer.close()

        comm.offer(bound.fileno(), access.peek(keyed.connection))
        async with distributed.comm.listen(address, greet) as listener:
            peer = await distributed.comm.connect(listener.contact_address)
            assert (listener.contact_address, await peer.read()) == (address, "hello")
            await peer.close()

    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        place = bound.getsockname()
        for _ in range(2):
            asyncio.run(serve_once(bound, f"cudacluster+tls://127.0.0.1:{place[1]}"))
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(place)


def test_distributeds_own_worker_cannot_join(keyed):
    async def join():
        await distributed.Worker(keyed.scheduler_address, dashboard_address="127.0.0.1:0")

    with pytest.raises(RuntimeError) as raised:
        asyncio.run(join())
    assert "cudacluster-python-worker" in str(raised.value.__cause__)


def test_a_task_knows_its_worker_and_the_properties(keyed):
    def look():
        return identity.this_worker(), *map(identity.read_property, ["colour", "absent"])

    with Client(keyed, set_as_default=False) as client:
        properties.write(client.connection, "colour", b"\0red")
        worker, colour, absent = client.submit(look).result()
    status = keyed.workers["0"]
    assert worker[:3] == (status["id"], "0", status["address"])
    assert (colour, absent) == (b"\0red", None)


def test_a_scheduler_without_a_gateway_says_so():
    with LocalCUDACluster(serves_distributed=False, **HOST) as cluster:
        assert cluster.workers["0"]["address"] is None
        address = cluster.scheduler_address.replace("ipc://", "cudacluster://")
        with pytest.raises(OSError, match="has no gateway.*cudacluster-python-scheduler"):
            distributed.Client(address, timeout=600)
    with pytest.raises(OSError, match="has been closed"):
        distributed.Client(address, timeout=600)


@pytest.mark.parametrize("version", ["2025.3.0", "2026.11.1", "2027.1.0+3.gabc", "0+unknown"])
def test_other_versions_of_distributed_are_refused(keyed, monkeypatch, version):
    monkeypatch.setattr(distributed, "__version__", version)
    with pytest.raises(ImportError, match="works with distributed 2025.4.0 to 2026.11.0"):
        distributed.Client(keyed, timeout=600)


@pytest.mark.parametrize("version", ["2025.4.0", "2026.11.0", "2026.1.2+12.g345"])
def test_versions_in_the_range_are_taken(monkeypatch, version):
    monkeypatch.setattr(distributed, "__version__", version)
    assert versions.check() is None


def test_a_scheduler_that_lacks_distributed_says_so(monkeypatch):
    with LocalCUDACluster(**HOST) as cluster:
        monkeypatch.setitem(sys.modules, "distributed", None)
        with pytest.raises(ClusterError, match="cannot start its gateway.*pip install"):
            access.request(cluster.connection)
