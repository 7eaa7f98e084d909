"""Futures in other clients, in tasks and in results, published datasets and `fire_and_forget`."""

import os
import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from cudacluster import Client, Future, fire_and_forget, futures_of, get_client, wait
from support import object_bytes, pass_gate, wait_until

SIZE = 2**20


@pytest.fixture
def other(shared_cluster):
    with Client(shared_cluster, set_as_default=False) as other:
        yield other


def test_a_future_of_another_client_serves_as_its_own(client, other):
    future, array = client.submit(abs, -3), da.arange(6, chunks=2).persist()
    assert other.submit(pow, future, 2).result() == 9
    assert other.gather({"a": future}) == {"a": 3}
    assert other.compute((array + 1).sum()).result() == 21
    assert other.who_has(future) == client.who_has(future)
    assert future in wait([other.submit(int), future], return_when="FIRST_COMPLETED").done


def test_unpickled_futures_outlive_their_first_client(client, other):
    future = other.submit(bytes, 5, key="zeros")
    array = other.persist(da.arange(6, chunks=2))
    pickled = pickle.dumps((future, array))
    with Client(client.cluster) as receiver:
        copy, array_copy = pickle.loads(pickled)
        other.close()
        assert copy.client is receiver
        assert (copy.key, copy.result(), array_copy.sum().compute()) == ("zeros", bytes(5), 15)


def test_another_process_may_unpickle_a_future_before_it_connects(client):
    script = """
import pickle, sys
from cudacluster import Client
future = pickle.load(sys.stdin.buffer)
try:
    future.result()
except ValueError as error:
    print(error)
with Client(sys.argv[1], key_file=(sys.argv[2:] or [None])[0]) as client:
    print(client.submit(pow, future, 2).result())
"""
    future, cluster = client.submit(abs, -3), client.cluster
    command = [sys.executable, "-c", script, cluster.scheduler_address]
    command += [cluster.key_file] if cluster.key_file else []
    output = subprocess.check_output(command, input=pickle.dumps(future)).decode().splitlines()
    assert "needs a client of its cluster" in output[0]
    assert output[1] == "9"


def test_stale_and_foreign_futures_are_refused(client):
    future = client.submit(abs, -3, key="gone")
    future.result()
    pickled = pickle.dumps(future)
    future.release()
    with pytest.raises(ValueError, match="'gone' is .* stale"):
        pickle.loads(pickled).result()
    with Client(n_workers=1, device="host", dashboard_address=None) as foreign:
        future = foreign.submit(int)
        for use in (client.gather, lambda each: client.submit(str, each)):
            with pytest.raises(ValueError, match="not one of this cluster's"):
                use(future)
        assert pickle.loads(pickle.dumps(future)).client is foreign


@pytest.mark.parametrize("scheduler", [None, "threads"])
def test_a_task_gets_a_persisted_collection_with_its_futures(client, gate, scheduler):
    def total(arrays, number):
        assert len(futures_of(arrays)) == 3
        pass_gate(gate_path)
        return arrays[0].sum().compute(scheduler=scheduler) + number

    gate_path = gate.path
    array = da.arange(6, chunks=2).persist()
    future = client.submit(total, [array], client.submit(abs, -1))
    del array
    gate.open()
    assert future.result() == 16


def test_a_future_that_is_also_outside_a_collection_is_replaced(client):
    array = da.arange(2, chunks=2).persist()
    future = client.submit(lambda a, chunk: (a.compute() + chunk).sum(), array, *futures_of(array))
    assert future.result() == 2


def _with_child(padding):
    return [get_client().submit(bytes, SIZE), padding]


@pytest.mark.parametrize("padding", [None, np.zeros(SIZE), [0] * 5000], ids=type)
def test_a_result_keeps_its_futures_for_as_long_as_it_exists(client, padding):
    made = client.submit(_with_child, padding)
    passed_on = client.submit(lambda value: value[::-1], made)
    wait(passed_on)
    del made
    child = passed_on.result()[-1]
    assert (type(child), child.client) == (Future, client)
    del child
    child = passed_on.result()[-1]
    del passed_on
    assert child.result() == bytes(SIZE)
    del child
    wait_until(lambda: object_bytes(client) < SIZE)


def test_a_task_returns_a_persisted_collection(client):
    array = client.submit(lambda: da.arange(6, chunks=2).persist()).result()
    assert array.sum().compute() == 15


def test_a_dataset_outlives_its_client(client, other):
    frame = pd.DataFrame({"x": range(9)})
    persisted = other.persist(dd.from_pandas(frame, 3))
    other.publish_dataset(frame=persisted, large=np.arange(SIZE))
    other.publish_dataset(other.submit(abs, -1), 2, name=("pair", 1))
    other.close()
    assert client.list_datasets() == [("pair", 1), "frame", "large"]
    assert client.get_dataset("frame").x.sum().compute() == 36
    del persisted
    pair, large = client.get_dataset([("pair", 1), "large"])
    client.unpublish_dataset(client.list_datasets())
    assert (client.gather(pair), large[-1]) == ((1, 2), SIZE - 1)
    wait_until(lambda: object_bytes(client) < SIZE)


def test_datasets_have_the_errors_of_distributed(client):
    client.datasets["a"] = 1
    with pytest.raises(KeyError, match="a already exists"):
        client.datasets["a"] = 2
    client.publish_dataset({"a": 3}, override=True)
    assert (dict(client.datasets), "a" in client.datasets) == ({"a": 3}, True)
    del client.datasets["a"]
    client.unpublish_dataset("a")
    with pytest.raises(KeyError, match="'a' not found"):
        client.get_dataset("a")
    assert client.get_dataset("a", default=None) is None
    with pytest.raises(ValueError, match="needs a value"):
        client.publish_dataset(name="a")
    with pytest.raises(ValueError, match="dict of names"):
        client.publish_dataset(1)
    with pytest.raises(TypeError, match="dataset's name"):
        client.publish_dataset(1, name=object())


def test_forgotten_work_finishes_without_its_client(other, gate, tmp_path):
    graph = {"a": (pass_gate, gate.path, str(tmp_path / "done")), "b": (os.mkdir, "a")}
    fire_and_forget([other.get(graph, "b", sync=False)])
    other.close()
    gate.open()
    wait_until((tmp_path / "done").exists)
