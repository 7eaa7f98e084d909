"""What a client does with futures that it has: cancel, retry, replay, locate and copy them."""

import concurrent.futures
import os
import sqlite3
from collections import namedtuple
from operator import add

import dask
import numpy as np
import pytest

from cudacluster import CancelledError, Client, ClusterError, futures_of, wait
from support import object_bytes, pass_gate, wait_until

Point = namedtuple("Point", "x y")


def fail_until_there(path, value):
    with open(f"{path}.calls", "a") as calls:
        calls.write("x")
    os.stat(path)
    return value


def test_cancel_lets_a_finished_result_go(client):
    wait_until(lambda: object_bytes(client) == 0)
    future = client.submit(bytes, 2**20)
    wait(future)
    future.cancel()
    assert future.cancelled()
    with pytest.raises(CancelledError):
        client.submit(len, future).result()
    wait_until(lambda: object_bytes(client) == 0)


def test_retry_runs_failed_inputs_once_for_all_their_dependents(client, tmp_path):
    path = tmp_path / "file"
    root = client.submit(fail_until_there, path, client.submit(abs, -1))
    left, right = client.submit(add, root, 1), client.submit(add, root, root)
    del root
    wait([left, right])
    key = left.key
    assert (left.status, right.status) == ("error", "error")
    path.touch()
    client.retry([left, right])
    assert (left.result(), right.result(), left.key) == (2, 2, key)
    assert (tmp_path / "file.calls").read_text() == "xx"


def test_retry_resumes_a_graph_that_a_failure_has_stopped(client, tmp_path, gate):
    first, second = client.nthreads()
    held = client.submit(pass_gate, gate.path, 1, workers=first)
    with dask.annotate(workers=second):
        failing = dask.delayed(fail_until_there)(str(tmp_path / "file"), 2)
    total = dask.delayed(add)(failing, dask.delayed(abs)(held))
    future = client.compute(total, optimize_graph=False)
    assert isinstance(future.exception(), FileNotFoundError)
    (tmp_path / "file").touch()
    future.retry()
    gate.open()
    assert future.result() == 3


def test_the_task_that_caused_a_failure_runs_again_in_this_process(client):
    def invert(values):
        raise ValueError(os.getpid(), len(values))

    large = np.ones(100_000)
    future = client.submit(abs, client.submit(invert, client.submit(add, large, 1)))
    with pytest.raises(ValueError) as caught:
        client.recreate_error_locally(future)
    assert caught.value.args == (os.getpid(), 100_000)
    assert client.recreate_task_locally(client.submit(os.getpid)) == os.getpid()
    with pytest.raises(ClusterError, match="cannot be run again"):
        client.recreate_task_locally(client.scatter(1))


def test_a_long_message_is_cut_and_its_exception_keeps_its_type(client):
    error = client.submit(lambda: {}["k" * 200_000]).exception()
    assert type(error) is KeyError and "[...]" in error.args[0]


def test_the_type_of_a_result_is_known_without_pickling_it(client, gate):
    future = client.submit(lambda path: pass_gate(path, sqlite3.connect(":memory:")), gate.path)
    assert future.type is None
    gate.open()
    wait(future)
    assert future.type is sqlite3.Connection and "Connection" in repr(future)


def test_results_can_be_located_measured_and_copied(client, gate):
    first, second = client.nthreads()
    array = client.submit(np.ones, 100_000, workers=first, key="array")
    running = client.submit(pass_gate, gate.path, workers=second, key="running")
    wait(array)
    gate.await_arrival()
    assert client.has_what() == {first: ("array",), second: ()}
    assert client.processing() == {first: (), second: (running.key,)}
    assert 800_000 <= client.nbytes(summary=False)["array"] < 810_000
    client.replicate(array)
    assert sorted(client.who_has()["array"]) == sorted([first, second])
    small = client.scatter(1)
    assert len(client.who_has(small)[small.key]) == 1


def test_workers_go_by_address_name_or_host_and_port(client):
    address, facts = next(iter(client.scheduler_info()["workers"].items()))
    for each in (address, facts["name"], address.partition("://")[2]):
        assert client.run(os.getpid, workers=each) == {address: facts["pid"]}
    assert client.run(os.getpid, workers=[]) == {}


def test_scatter_keeps_shapes_keys_and_futures(client):
    point = client.scatter(Point(1, 2))
    assert (point.x.result(), point.y.type) == (1, int)
    assert client.scatter({("x", 0): 1.5})["x", 0].key == ("x", 0)
    assert client.scatter(7).key == client.scatter(7).key != client.scatter(7, hash=False).key
    [outer] = client.scatter([[client.submit(abs, -3)]])
    assert outer.result()[0].result() == 3


def test_an_executor_passes_on_results_failures_and_cancels(client, gate):
    first, second = client.nthreads()
    with client.get_executor(workers=first) as executor:
        assert list(executor.map(abs, [-1, -2])) == [1, 2]
        assert isinstance(executor.submit(int, "seven").exception(), ValueError)
        blocked = executor.submit(pass_gate, gate.path, workers=second)
        assert blocked.cancel()
        assert concurrent.futures.wait([blocked]).done == {blocked}
        last = executor.submit(abs, -3)
    assert last.result(0) == 3
    with pytest.raises(RuntimeError, match="shut down"):
        executor.submit(int)


def test_dask_follows_the_current_client(client, shared_cluster):
    with Client(shared_cluster, set_as_default=False) as other, other.as_current():
        assert Client.current() is other
        assert futures_of(dask.delayed(abs)(-1).persist())[0].client is other
    assert Client.current() is client


def test_retry_also_runs_the_futures_that_failed_for_the_same_cause(client, tmp_path):
    root, other = (client.submit(fail_until_there, tmp_path / name, 1) for name in "ab")
    left, right = client.submit(add, root, 1), client.submit(abs, client.submit(add, root, 2))
    both = client.submit(add, root, other)
    wait([root, other, left, right, both])
    (tmp_path / "a").touch()
    (tmp_path / "b").touch()
    left.retry()
    assert client.gather([root, left, right]) == [1, 2, 3]
    assert (other.status, both.status) == ("error", "error")
    both.retry()
    assert client.gather([other, both]) == [1, 2]
    assert (tmp_path / "a.calls").read_text() == (tmp_path / "b.calls").read_text() == "xx"
