"""Starting, configuring, joining, scaling and closing a cluster."""

import importlib
import os
import signal
import subprocess
import sys
import types
import urllib.request
from concurrent.futures import CancelledError

import pytest

from conftest import BUILD, HOST
from cudacluster import Client, ClusterError, LocalCUDACluster, initialize
from support import start_script


@pytest.mark.parametrize(
    ("keywords", "kind", "words"),
    [
        ({"threads_per_worker": 0}, ValueError, "threads_per_worker"),
        ({"n_workers": 0}, ValueError, "n_workers"),
        ({"processes": False}, ValueError, "processes"),
        ({"rmm_pool_size": "plenty"}, ValueError, "plenty"),
        ({"rmm_managed_memory": True, "enable_nvlink": True}, ValueError, "managed"),
        ({"protocol": "tcp", "enable_nvlink": True}, TypeError, "protocol='ucx'"),
        ({"rmm_pool_sise": "1GB"}, TypeError, "rmm_pool_size"),
        ({"preload": "no_such_module", "n_workers": 1}, ClusterError, "no_such_module"),
    ],
)
def test_a_wrong_keyword_raises_what_dask_cuda_does(keywords, kind, words):
    with pytest.raises(kind, match=words):
        LocalCUDACluster(**HOST, **keywords)


def test_initialize_checks_its_keywords():
    with pytest.raises(ValueError, match="enable_nvlink"):
        initialize(enable_nvlink="perhaps")


def test_keywords_reach_the_workers(tmp_path):
    script = tmp_path / "prepare.py"
    script.write_text("import os; os.environ['PREPARED'] = 'yes'")
    options = {"preload": [script, BUILD / "tests/test_plugin.so"], "pre_import": "colorsys"}
    with LocalCUDACluster(None, 1, 3, memory_limit="64MiB", **options, **HOST) as cluster:
        with Client(cluster) as client:
            seen = client.submit(lambda: (os.environ["PREPARED"], "colorsys" in sys.modules))
            assert seen.result() == ("yes", True)
            assert client.submit_native("noop", size=0).result() == b""
        (worker,) = cluster.workers.values()
        assert (worker["nthreads"], worker["memory"]["limit_bytes"]) == (3, 64 * 2**20)
    assert "closed" in repr(cluster)


def test_workers_and_their_replacements_have_the_programs_dask_config():
    config = pytest.importorskip("dask.config")
    settings = {"array.chunk-size": "3MiB", "project.sizes": [1, 2], "project.scale": lambda n: -n}

    def read():
        get = importlib.import_module("dask.config").get
        return get("array.chunk-size"), get("project.sizes"), get("project.scale")(1)

    with config.set(settings):
        client = Client(n_workers=1, **HOST)
    with client:
        assert client.submit(read).result() == ("3MiB", [1, 2], -1)
        client.restart()
        assert client.submit(read).result() == ("3MiB", [1, 2], -1)


def test_odd_values_in_dasks_config_do_not_stop_the_workers(monkeypatch):
    config = pytest.importorskip("dask.config")
    module = types.ModuleType("only_in_the_client")
    module.Hook = type("Hook", (), {"__module__": module.__name__})
    monkeypatch.setitem(sys.modules, module.__name__, module)
    with config.set(hook=module.Hook, levels={1: "low"}), Client(n_workers=1, **HOST) as client:
        assert client.submit(config.get, "levels").result() == {1: "low"}
        assert client.submit(config.get, "hook", "missing").result() == "missing"


def test_restart_gives_fresh_workers_and_scale_keeps_results(own_client):
    old = own_client.submit(bytes, 1000)
    pids = set(own_client.run(os.getpid).values())
    own_client.restart()
    fresh = own_client.run(os.getpid)
    assert len(fresh) == 2 and not pids & set(fresh.values())
    with pytest.raises(CancelledError, match="restarted"):
        old.result()
    kept = [own_client.submit(os.urandom, 1000, workers=name) for name in fresh]
    values = own_client.gather(kept)
    own_client.cluster.scale(1)
    assert len(own_client.nthreads()) == 1 and own_client.gather(kept) == values


def test_a_clusters_clients_know_its_workers_once_it_has_scaled(own_client, monkeypatch):
    """News of the workers may be on its way to a client until that has had an answer itself."""
    connection, counts = own_client.connection, []
    describe = connection.describe
    monkeypatch.setattr(connection, "describe", lambda: counts.append(len(describe()["workers"])))
    own_client.cluster.scale(1)
    own_client.cluster.wait_for_workers(1)
    monkeypatch.undo()
    assert counts == [1, 1] and len(connection.workers()) == 1


def test_a_python_worker_joins_by_scheduler_file(tmp_path):
    file = tmp_path / "scheduler.json"
    options = {"scheduler_file": file, "scheduler_port": 0, "key_file": tmp_path / "key"}
    with LocalCUDACluster(n_workers=1, **options, **HOST) as cluster:
        flags = ["--scheduler-file", file, "--device=host", "--n-workers=1", "--name=far"]
        command = [sys.executable, "-m", "cudacluster.worker", *flags, "--preload", "colorsys"]
        with subprocess.Popen(command) as worker, Client(scheduler_file=file) as client:
            try:
                client.wait_for_workers(2, timeout=120)
                loaded = client.run(lambda: "colorsys" in sys.modules)
                assert list(loaded.values()) == [False, True]
                with Client(cluster.scheduler_address, key_file=tmp_path / "key") as by_address:
                    assert len(by_address.nthreads()) == 2
            finally:
                worker.terminate()
        assert worker.returncode == 0


def test_a_python_worker_preloads_the_script_that_a_dask_file_names(tmp_path, monkeypatch):
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    (tmp_path / "prepare.py").write_text("import os; os.environ['PREPARED'] = 'yes'")
    (tmp_path / "dask.yaml").write_text("distributed.worker.preload: [$SCRATCH/prepare.py]")
    options = {"scheduler_file": "$SCRATCH/scheduler.json", "key_file": "$SCRATCH/key"}
    with LocalCUDACluster(n_workers=1, scheduler_port=0, **options, **HOST) as cluster:
        flags = ["--scheduler-file", tmp_path / "scheduler.json", "--device=host", "--nprocs=1"]
        flags += ["--config", tmp_path / "dask.yaml"]
        command = [sys.executable, "-m", "cudacluster.worker", *flags]
        with subprocess.Popen(command) as worker, Client(cluster) as client:
            try:
                client.wait_for_workers(2, timeout=120)
                assert list(client.run(os.getenv, "PREPARED").values()) == [None, "yes"]
            finally:
                worker.terminate()


def test_a_notebook_shows_the_dashboards_link():
    with Client(n_workers=1, device="host", dashboard_address="127.0.0.1:0") as client:
        link = client.dashboard_link
        assert f'href="{link}"' in client.cluster._repr_html_() and link in client._repr_html_()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(link) as page:
            assert page.status == 200


def test_a_script_needs_no_main_guard_and_no_close(tmp_path):
    (tmp_path / "beside.py").write_text("def twice(n): return 2 * n")
    text = """
        import os, beside
        from cudacluster import Client
        class Point:
            def __init__(self, x): self.x = x
        client = Client(n_workers=1, device="host", dashboard_address=None)
        point = client.submit(lambda: Point(beside.twice(21))).result()
        print(point.x, type(point) is Point, client.submit(os.getpid).result())
    """
    with start_script(tmp_path, text) as script:
        x, is_same_class, pid = script.communicate()[0].split()
    assert (x, is_same_class, script.returncode) == ("42", "True", 0)
    assert not os.path.exists(f"/proc/{pid}")


def test_ctrl_c_interrupts_a_wait_and_leaves_the_cluster_running(tmp_path, gate):
    text = f"""
        import signal, sys
        sys.path.append({os.path.dirname(__file__)!r})
        import support
        from cudacluster import Client
        signal.signal(signal.SIGINT, signal.default_int_handler)
        client = Client(n_workers=1, device="host", dashboard_address=None)
        try:
            future = client.submit(support.pass_gate, {gate.path!r}, "passed")
            future.result()
        except KeyboardInterrupt:
            print("interrupted", flush=True)
        print(future.result(), client.scheduler_info()["workers_lost"])
    """
    with start_script(tmp_path, text) as script:
        gate.await_arrival()
        os.killpg(script.pid, signal.SIGINT)
        assert script.stdout.readline() == "interrupted\n"
        gate.open()
        assert script.stdout.read() == "passed 0\n"


def test_a_client_starts_without_the_modules_of_workers_and_of_distributed(tmp_path):
    text = """
        import sys, cudacluster
        with cudacluster.Client(n_workers=1, device="host", dashboard_address=None) as client:
            client.submit(abs, -1).result()
        print(sorted({"asyncio", "distributed", "cudacluster._worker.execution"} & set(sys.modules)))
    """
    assert start_script(tmp_path, text).communicate()[0] == "[]\n"


def test_scheduler_info_lists_workers_by_address_and_finds_them_by_name_too(client):
    workers = client.scheduler_info()["workers"]
    assert sorted(workers) == sorted(workers[name]["address"] for name in ("0", "1"))
    with pytest.raises(KeyError, match="absent"):
        workers["absent"]
