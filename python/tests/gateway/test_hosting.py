"""The gateway's start and end: in LocalCUDACluster, beside the program and under a manager."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from urllib.parse import urlsplit

import distributed
import psutil
import pytest

from cudacluster import LocalCUDACluster, jobqueue
from cudacluster.gateway import access
from support import pass_gate, start_script, wait_until

HOST = {"device": "host", "dashboard_address": None, "n_workers": 1}


def test_nothing_starts_until_it_is_asked_for_and_the_exit_is_quiet(tmp_path):
    text = f"""
        import os, sys, threading, psutil, cudacluster
        os.dup2(1, 2)
        def state():
            ports = psutil.Process().net_connections("tcp")
            is_listening = any(each.status == "LISTEN" for each in ports)
            return "distributed" in sys.modules, is_listening, threading.active_count()
        cluster = cudacluster.LocalCUDACluster(**{HOST!r})
        with cudacluster.Client(cluster) as client:
            print(client.submit(state).result()[:2])
        print(state())
        import distributed
        print(state())
        print(distributed.Client(cluster).submit(abs, -3).result())
    """
    with start_script(tmp_path, text) as script:
        lines = script.communicate()[0].splitlines()
    assert lines == ["(False, False)", "(False, False, 2)", "(True, False, 2)", "3"]
    assert script.returncode == 0


def test_closing_the_cluster_closes_the_gateway_and_its_plugins_first(tmp_path):
    class Witness(distributed.SchedulerPlugin):
        async def start(self, scheduler):
            self.client = scheduler.client

        async def close(self):
            (tmp_path / "seen").write_text(str(len(self.client.connection.workers())))

    threads = set(threading.enumerate())
    with LocalCUDACluster(**HOST) as cluster:
        assert cluster.scheduler.address == cluster.scheduler_address
        place = urlsplit(access.peek(cluster.connection).address)
        with distributed.Client(cluster) as client:
            client.register_plugin(Witness())
            assert "processes=1" in repr(client)
            workers = client.scheduler_info(n_workers=-1)["workers"]
            assert cluster.scheduler_info["workers"].keys() == workers.keys()
        with cluster.get_client() as native:
            assert cluster.get_client() is native
    assert (tmp_path / "seen").read_text() == "1"
    assert cluster.scheduler_address not in access.known
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((place.hostname, place.port))
    with pytest.raises(RuntimeError, match="closed"):
        distributed.Client(cluster)
    wait_until(lambda: not [t for t in set(threading.enumerate()) - threads if "cuda" in t.name])


def test_an_asynchronous_cluster_leaves_its_loop_free(gate, tmp_path):
    (tmp_path / "slow.py").write_text(f"import support; support.pass_gate({gate.path!r})")

    async def use():
        cluster = LocalCUDACluster(asynchronous=True, preload=tmp_path / "slow.py", **HOST)
        await asyncio.to_thread(gate.await_arrival)
        assert cluster.status == distributed.Status.starting and cluster.asynchronous
        gate.open()
        async with cluster, distributed.Client(cluster, asynchronous=True) as client:
            assert client.loop is cluster.loop
            waiting = client.wait_for_workers(2)
            cluster.scale(2)
            await waiting
            await cluster.scale(1)
            assert len(cluster.workers) == 1 and await client.submit(abs, -1) == 1
        assert cluster.status == "closed"
        await cluster.close()

    asyncio.run(use())


def test_awaiting_a_cluster_raises_the_error_of_its_start():
    async def use():
        cluster = LocalCUDACluster(asynchronous=True, no_such_option=1, **HOST)
        with pytest.raises(TypeError, match="no_such_option"):
            await cluster
        assert repr(cluster) == "LocalCUDACluster(closed)"
        await cluster.close()

    asyncio.run(use())


def test_an_asynchronous_client_waits_for_and_shuts_down_a_synchronous_cluster():
    async def use(cluster):
        client = await distributed.Client(cluster, asynchronous=True)
        waiting = client.wait_for_workers(2)
        cluster.scale(2)
        await waiting
        await client.shutdown()

    with LocalCUDACluster(**HOST) as cluster:
        asyncio.run(use(cluster))
        assert cluster.status == "closed"


def start_program(tmp_path, *flags):
    flags = ["--device=host", "--n-workers=1", "--no-dashboard", "--port=0", *flags]
    command = [sys.executable, "-m", "cudacluster.scheduler", *flags]
    environment = os.environ | {"CUDACLUSTER_KEY_FILE": str(tmp_path / "key")}
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment)


def test_the_program_serves_stock_clients_and_ends_with_a_shutdown(tmp_path):
    file = tmp_path / "scheduler.json"
    file.write_text(json.dumps({"address": "tcp://127.0.0.1:1", "local_address": "ipc:///gone"}))
    with start_program(tmp_path, "--scheduler-file", file, "--preload=colorsys") as program:
        try:
            wait_until(lambda: "cudacluster://127.0.0.1:" in file.read_text())
            with distributed.Client(scheduler_file=file) as client:
                assert client.submit(lambda: "colorsys" in sys.modules).result()
                client.shutdown()
            assert "Traceback" not in program.communicate()[1]
        finally:
            program.kill()
    assert program.returncode == 0 and not file.exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_programs_gateway_ends_with_it(tmp_path, monkeypatch, number):
    monkeypatch.setenv("CUDACLUSTER_KEY_FILE", str(tmp_path / "key"))
    with start_program(tmp_path) as program:
        try:
            address = next(line for line in program.stderr if "listens at" in line).split()[-1]
            if number == signal.SIGKILL:
                with distributed.Client(address) as client:
                    host = psutil.Process(client.run_on_scheduler(os.getpid))
                    assert host.ppid() == program.pid
            program.send_signal(number)
            # The pipe ends once every process that has it has ended.
            assert "Traceback" not in program.stderr.read()
        finally:
            program.kill()


def test_the_program_reports_a_wrong_flag(tmp_path):
    with start_program(tmp_path, "--no-such-flag") as program:
        assert "--no-such-flag" in program.communicate()[1]
    assert program.returncode == 2


class Job(distributed.deploy.ProcessInterface):
    """Runs a worker as dask-jobqueue's jobs do, but with no queue."""

    def __init__(self, scheduler, name):
        super().__init__()
        self.flags = [scheduler, f"--name={name}", "--device=host", "--n-workers=1"]

    async def start(self):
        command = [sys.executable, "-m", "cudacluster.worker", *self.flags]
        self.process = await asyncio.to_thread(subprocess.Popen, command)
        await super().start()

    async def close(self):
        self.process.terminate()
        await asyncio.to_thread(self.process.wait)
        await super().close()


def test_a_cluster_manager_adapts_its_workers_to_the_tasks(gate, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDACLUSTER_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    options = {"host": "127.0.0.1", "dashboard_address": None}
    scheduler = {"cls": jobqueue.Scheduler, "options": options}
    with (
        distributed.SpecCluster(scheduler=scheduler, worker={"cls": Job}) as cluster,
        distributed.Client(cluster) as client,
    ):
        cluster.adapt(maximum=1, interval="50ms", wait_count=1)
        future = client.submit(pass_gate, gate.path, bytes(100_000))
        gate.await_arrival()
        wait_until(lambda: cluster.observed == {"0"})
        gate.open()
        assert len(future.result()) == 100_000
        assert not client.sync(client.scheduler.workers_to_close)
        del future
        wait_until(lambda: not cluster.observed and not cluster.workers)
    assert cluster.scheduler.cluster.status == "closed"
