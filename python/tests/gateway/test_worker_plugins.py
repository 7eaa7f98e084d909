"""run, plugins, uploads and preloads, which distributed's Worker serves."""

import os
import signal
from pathlib import Path

import distributed
import pytest
from distributed import WorkerPlugin, get_worker

from conftest import HOST
from cudacluster import LocalCUDACluster
from support import wait_until

PRELOAD = """
import os
from pathlib import Path

def dask_setup(worker):
    worker.greeting = "hello"

def dask_teardown(worker):
    Path(__file__).with_name(f"preload-{os.getpid()}").touch()
"""


class Marker(WorkerPlugin):
    def __init__(self, folder):
        self.folder = folder
        self.seen = []

    def setup(self, worker):
        with open(self.folder / f"setup-{os.getpid()}", "x"):  # A second set-up would fail.
            worker.marker = self

    def transition(self, key, start, finish, **kwargs):
        self.seen.append((key, finish))

    def teardown(self, worker):
        (self.folder / f"teardown-{os.getpid()}").touch()


def marked(folder, kind):
    return {int(each.name.partition("-")[2]) for each in folder.glob(f"{kind}-*")}


def test_run_gives_the_worker_and_refuses_an_unknown_one(stock):
    async def address(dask_worker):
        return dask_worker.address

    assert stock.run(address) == {each: each for each in stock.nthreads()}
    with pytest.raises(OSError, match="has no worker"):
        stock.run(address, workers=["cudacluster+tls://127.0.0.1:1"])
    with pytest.raises(ValueError, match="no nannies"):
        stock.run(address, nanny=True)


def test_a_closed_worker_comes_back_at_its_address(stock):
    async def close(dask_worker):
        await dask_worker.close()

    before = stock.run(lambda dask_worker: dask_worker.id)
    n_removed = len(stock.get_events("all"))
    stock.run(close, wait=False)

    def removed():
        events = stock.get_events("all")[n_removed:]
        return {each["worker"] for _, each in events if each["action"] == "remove-worker"}

    wait_until(lambda: removed() == before.keys())
    after = stock.run(lambda dask_worker: dask_worker.id)
    assert after.keys() == before.keys()
    assert set(after.values()).isdisjoint(before.values())


def test_a_plugin_sees_tasks_and_its_failure_is_raised(stock, tmp_path):
    class Broken(WorkerPlugin):
        def setup(self, worker):
            raise KeyError("broken")

    stock.register_plugin(Marker(tmp_path), name="marker")
    good, bad = stock.submit(abs, -1, key="good"), stock.submit(abs, "", key="bad")
    distributed.wait([good, bad])
    seen = [each for part in stock.run(lambda: get_worker().marker.seen).values() for each in part]
    stock.unregister_worker_plugin("marker")
    assert {("good", "executing"), ("good", "memory"), ("bad", "error")} <= set(map(tuple, seen))
    assert marked(tmp_path, "teardown") == set(stock.run(os.getpid).values())
    with pytest.raises(KeyError, match="broken"):
        stock.register_plugin(Broken(), name="broken")
    stock.unregister_worker_plugin("broken")


def test_a_nannys_plugin_runs_in_the_worker(stock):
    stock.register_plugin(distributed.Environ({"SET_BY_A_PLUGIN": 7}), name="environ")
    assert stock.submit(os.getenv, "SET_BY_A_PLUGIN").result() == "7"
    stock.unregister_worker_plugin("environ", nanny=True)


def test_a_replacement_has_all_before_its_first_task_and_each_is_torn_down(tmp_path, monkeypatch):
    def look():
        worker = get_worker()
        return worker.greeting, worker.marker.folder, __import__("uploaded").VALUE, os.getpid()

    monkeypatch.setattr("sys.dont_write_bytecode", True)
    Path(tmp_path, "preload.py").write_text(PRELOAD)
    Path(tmp_path, "uploaded.py").write_text("VALUE = 5")
    with (
        LocalCUDACluster(n_workers=1, preload=tmp_path / "preload.py", **HOST) as cluster,
        distributed.Client(cluster) as stock,
    ):
        stock.upload_file(str(tmp_path / "uploaded.py"))
        stock.register_plugin(Marker(tmp_path))
        [first] = stock.run(os.getpid).values()
        os.kill(first, signal.SIGKILL)
        *found, second = stock.submit(look).result()
        assert found == ["hello", tmp_path, 5]
    assert marked(tmp_path, "setup") == {first, second}
    assert marked(tmp_path, "teardown") == marked(tmp_path, "preload") == {second}
