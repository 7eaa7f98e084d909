"""Closures and large arguments, which many tasks share."""

import gc
import threading
import warnings
import weakref

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest

from cudacluster import Client, fire_and_forget
from cudacluster._client import literals, transfers
from support import wait_until

N = 50_000


class Tree:
    def __init__(self, depth):
        self.children = [Tree(depth - 1), Tree(depth - 1)] if depth else []

    def __len__(self):
        return 1 + sum(map(len, self.children))


LITERALS = {
    "array": lambda: np.arange(N),
    "texts": lambda: np.array(["ab"] * N),
    "bytes": lambda: bytes(N),
    "list": lambda: list(range(N)),
    "dict": lambda: {str(i): [i] for i in range(3000)},
    "frame": lambda: pd.DataFrame({"a": np.arange(N), "b": "text"}),
    "tree": lambda: Tree(10),
}


@pytest.fixture
def sent(monkeypatch):
    """The sizes of all that the test puts. No literal expires, however slow the machine is."""
    sizes, put = [], transfers.put

    def note(connection, packed, **options):
        sizes.append(packed.size)
        return put(connection, packed, **options)

    monkeypatch.setattr(transfers, "put", note)
    monkeypatch.setattr(literals, "_drop_expired", lambda: None)
    return sizes


@pytest.mark.parametrize("name", LITERALS)
def test_a_literal_is_sent_once_for_all_tasks(client, sent, name):
    value = LITERALS[name]()

    def closure(i):
        return len(value) + i

    def measure(literal, i):
        return len(literal) + i

    expected = [len(value) + i for i in range(6)]
    assert client.submit(measure, value, 0).result() == expected[0]
    once = list(sent)
    assert sum(once) > 16384
    assert client.gather([client.submit(measure, value, i) for i in range(6)]) == expected
    assert client.gather([client.submit(closure, i) for i in range(6)]) == expected
    assert client.gather(client.map(measure, [value] * 6, range(6))) == expected
    assert list(dask.compute(*map(dask.delayed(closure), range(6)))) == expected
    blocks = da.arange(6, chunks=1).map_blocks(closure, meta=np.empty(0, int))
    assert blocks.compute().tolist() == expected
    assert sent == once


def test_a_literal_that_has_changed_is_sent_again(client):
    array, items = np.zeros(N), [0] * N

    def refill():
        for i in range(4):
            array[-1] = items[-1] = i
            yield array, items

    def last(pair):
        return pair[0][-1] + pair[1][-1]

    assert client.gather([client.submit(last, pair) for pair in refill()]) == [0, 2, 4, 6]
    assert client.gather(client.map(last, refill())) == [0, 2, 4, 6]


def test_the_arguments_of_a_call_share_what_they_shared_in_the_client(client):
    rows = [[i] for i in range(5000)]
    array, tree = np.zeros(N), Tree(10)

    def inspect(rows, row, first, same, equal, tree, branch):
        return rows[7] is row, first is same, first is equal, tree.children[0] is branch

    arguments = rows, rows[7], array, array, array.copy(), tree, tree.children[0]
    assert client.submit(inspect, *arguments).result() == (True, True, False, True)


def test_neither_the_client_nor_the_cluster_keeps_a_literal(client):
    gc.disable()
    try:
        array = np.ones(N)
        futures = [client.submit(np.sum, array), client.compute(dask.delayed(np.sum)([array]))]
        array = weakref.ref(array)
        assert client.gather(futures) == [N, N]
        assert array() is None
        wait_until(lambda: client.scheduler_info()["objects"] == 2)
    finally:
        gc.enable()


def test_a_literal_is_sent_again_after_a_restart(own_client, sent):
    array = np.ones(N)
    assert own_client.submit(np.sum, array).result() == N
    own_client.restart()
    assert own_client.submit(np.sum, array).result() == N
    assert len(sent) == 2


def test_large_arguments_wait_in_the_client_until_there_is_a_worker(own_client):
    client, array = own_client, np.ones(N)
    client.cluster.scale(0)
    wait_until(lambda: not client.nthreads())
    futures = [client.submit(np.sum, array), client.compute(da.from_array(array, N // 2).sum())]
    array[:] = 0
    wait_until(lambda: not literals._recent)
    assert [each.status for each in futures] == ["pending"] * 2
    with Client(client.cluster) as leaving:
        leaving.submit(np.sum, array)
        leaving.get({"x": array}, "x", sync=False).release()
    client.cluster.scale(1)
    assert client.gather(futures) == [N, N]
    wait_until(lambda: not client.connection.background_puts)


def test_a_client_stays_until_detached_work_has_its_large_arguments(own_client, tmp_path):
    cluster = own_client.cluster
    cluster.scale(0)
    wait_until(lambda: not own_client.nthreads())
    leaving = Client(cluster)
    fire_and_forget(leaving.submit(np.save, tmp_path / "saved", np.ones(N)))
    closing = threading.Thread(target=leaving.close)
    closing.start()
    cluster.scale(1)
    closing.join()
    wait_until((tmp_path / "saved.npy").exists)


@pytest.mark.parametrize("verb", ["submit", "map", "compute"])
def test_much_data_in_a_call_or_graph_is_warned_of_at_the_programs_line(client, verb):
    array = np.arange(N)
    call = {
        "submit": lambda: client.submit(len, array),
        "map": lambda: client.map(lambda _: len(array), range(3)),
        "compute": lambda: da.from_array(array, N // 10).sum().compute(),
    }[verb]
    setting = "distributed.admin.large-graph-warning-threshold"
    with warnings.catch_warnings(action="error"), dask.config.set({setting: "500 kB"}):
        call()
    with dask.config.set({setting: "300 kB"}), pytest.warns(UserWarning, match="0.4 MB") as caught:
        call()
    assert [each.filename for each in caught] == [__file__]
