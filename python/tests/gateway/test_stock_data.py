"""The data, datasets and locks of distributed's own client."""

import os
import threading
from operator import neg

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest
from distributed.diagnostics import MemorySampler

import cudacluster
from cudacluster.gateway.core import result_types
from support import start_script, wait_until


class Traveller:
    """Remembers the processes in which it has been unpickled."""

    def __init__(self):
        self.visits = []

    def __setstate__(self, state):
        self.visits = [*state["visits"], (os.getpid(), threading.current_thread().name)]


@pytest.fixture
def native(shared_cluster):
    with cudacluster.Client(shared_cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("direct", [False, True])
def test_values_of_all_sizes_go_there_and_back(stock, direct):
    values = [1, b"", b"x" * 100_000, np.arange(300_000), pd.DataFrame({"a": range(50_000)})]
    futures = stock.scatter(values, direct=direct)
    for given in futures, stock.map(lambda x: x, futures):
        got = stock.gather(given, direct=direct)
        assert got[:3] == values[:3] and got[4].equals(values[4])
        assert np.array_equal(got[3], values[3]) and got[3].flags.writeable


def test_the_gateway_unpickles_neither_scattered_data_nor_results(stock):
    sent = stock.scatter(Traveller(), hash=False)
    visits = stock.submit(lambda x: x, sent).result().visits
    here = [thread for pid, thread in visits if pid == os.getpid()]
    assert len(here) == 1 and "gateway" not in here[0]


def test_a_result_that_cannot_be_pickled_fails_only_its_gather(stock):
    lock = stock.submit(lambda: threading.Lock())
    with pytest.raises(TypeError, match="pickle"):
        lock.result()
    assert stock.submit(lambda x: x.locked(), lock).result() is False


def test_a_client_that_refuses_pickles_gets_none(stock):
    options = {"serializers": ["dask", "msgpack"], "set_as_default": False}
    with distributed.Client(stock.scheduler.address, **options) as strict:
        assert list(strict.submit(np.ones, 2).result()) == [1, 1]
        assert set(strict.run(int).values()) == {0}
        with pytest.raises(TypeError):
            strict.submit(Traveller).result()


def test_scattering_under_a_known_key_replaces_its_value(stock):
    first = stock.scatter({"setting": 1})
    assert stock.gather(first) == {"setting": 1}
    assert stock.submit(neg, stock.scatter({"setting": 2})["setting"]).result() == -2


def test_the_cluster_says_where_scattered_data_lies(stock):
    first, second = stock.nthreads()
    one = stock.scatter(np.zeros(10), workers=second)
    both = stock.scatter(np.ones(10), broadcast=True)
    holders = {key: set(found) for key, found in stock.who_has().items()}
    assert holders == {one.key: {second}, both.key: {first, second}}
    assert stock.has_what(first) == {first: (both.key,)}


def test_a_result_has_a_type_and_a_size_and_is_replicated(stock):
    future = stock.submit(np.ones, 100_000)
    distributed.wait(future)
    assert future.type is np.ndarray
    assert 800_000 <= stock.nbytes()["ones"] == stock.nbytes(summary=False)[future.key] < 900_000
    stock.replicate(future)
    stock.rebalance([future])
    assert set(stock.who_has(future)[future.key]) == set(stock.nthreads())


def test_every_result_of_a_submit_has_its_type(stock):
    class Model:
        pass

    makers = [int, bytes, Model, lambda: np.ones(3), lambda: ["x" * 999], lambda: np.ones(2**23)]
    kinds = [int, bytes, Model, np.ndarray, list, np.ndarray]
    makers, kinds = makers + [object] * 100, kinds + [object] * 100
    futures = [stock.submit(each, pure=False) for each in makers]
    numbers = stock.map(float, range(3))
    distributed.wait(futures + numbers)
    assert [each.type for each in futures + numbers] == kinds + [float] * 3


def test_the_type_of_a_small_builtin_result_costs_no_second_task(stock, monkeypatch):
    asked = []
    monkeypatch.setattr(result_types, "_submit_question", asked.append)
    # The byte 147 is also the opcode that names a class.
    values = [147, 1228.0, None, "text", "\u0113", (1, [2]), {"a": 147}]
    futures = [stock.submit(eval, repr(each), {}, pure=False) for each in values]
    distributed.wait(futures)
    assert asked == []
    assert [each.type for each in futures] == list(map(type, values))


def test_the_memory_of_the_workers_is_reported_and_shown_in_notebooks(stock):
    kept = stock.scatter(np.ones(2**20), hash=False)
    info = stock.scheduler_info()
    assert sum(each["metrics"]["managed_bytes"] for each in info["workers"].values()) >= 2**23
    with (sampler := MemorySampler()).sample("kept", client=stock, measure="managed"):
        wait_until(kept.done)
    assert sampler.samples["kept"][0][1] >= 2**23
    assert all(address in info._repr_html_() for address in info["workers"])
    assert stock.id in stock._repr_html_()


def test_keys_and_handles_name_the_same_objects(stock, native):
    own, other = native.submit(neg, 5), native.submit(neg, 6)
    cudacluster._client.handles.export([own, other])
    future = distributed.Future("lent", stock)

    def adopt(handle):
        keywords = {"keys": ["lent"], "handles": [handle], "client": stock.id}
        return stock.sync(stock.scheduler.adopt_handles, **keywords)

    assert not adopt(own.handle)
    assert list(adopt(other.handle)) == ["lent"]
    assert stock.submit(neg, future).result() == 5
    handles = stock.sync(stock.scheduler.get_handles, keys=["lent", "unknown"])
    assert list(handles) == [own.handle, None]


@pytest.mark.parametrize("is_from_stock", [True, False])
def test_datasets_are_one_set_for_both_kinds_of_client(stock, native, is_from_stock):
    writer, reader = (stock, native) if is_from_stock else (native, stock)
    array = writer.persist(da.arange(10, chunks=5))
    frame = writer.persist(dd.from_pandas(pd.DataFrame({"a": range(10)}), npartitions=2))
    writer.publish_dataset(
        array=array, frame=frame, mixed={"future": writer.submit(neg, 3), "n": 1}
    )
    del array, frame
    assert list(reader.list_datasets()) == ["array", "frame", "mixed"]
    for client in reader, writer:
        assert client.compute(client.get_dataset("array").sum()).result() == 45
        assert client.compute(client.get_dataset("frame").a.sum()).result() == 45
        assert client.gather(client.get_dataset("mixed")) == {"future": -3, "n": 1}
    with pytest.raises(KeyError, match="already exists"):
        reader.publish_dataset(array=0)
    reader.publish_dataset(array=0, override=True)
    assert writer.get_dataset("array") == 0
    for name in "array", "frame", "mixed":
        reader.unpublish_dataset(name)
    assert not writer.list_datasets()


def test_a_lazy_dataset_on_native_futures_is_computed_by_the_stock_client(stock, native):
    inner = dask.delayed(sum)([native.submit(neg, 3), 1])
    native.publish_dataset(lazy=dask.delayed(sum)([inner, native.submit(neg, 4)]))
    assert stock.compute(stock.get_dataset("lazy")).result() == -6
    stock.unpublish_dataset("lazy")
    wait_until(lambda: not any(str(key).startswith("published-") for key in stock.who_has()))


def test_a_future_in_a_queue_outlives_its_client_and_goes_with_its_last_reader(stock):
    with distributed.Client(stock.scheduler.address, set_as_default=False) as other:
        distributed.Queue("handed", other).put(other.submit(neg, 9, key="queued"))
    assert distributed.Queue("handed", stock).get().result() == -9
    wait_until(lambda: "queued" not in stock.who_has())


def test_the_locks_of_a_process_that_dies_are_freed(stock, tmp_path):
    holder = start_script(
        tmp_path,
        f"""
        import time, dask, distributed, cudacluster
        dask.config.set({{"distributed.scheduler.locks.lease-timeout": "1h"}})
        client = distributed.Client({stock.scheduler.address!r})
        locks = distributed.Lock("one"), distributed.MultiLock(["a", "b"])
        print([lock.acquire() for lock in locks], flush=True)
        time.sleep(600)
        """,
    )
    locks = distributed.Lock("one"), distributed.MultiLock(["a"])
    with holder:
        try:
            assert holder.stdout.readline() == "[True, True]\n"
            assert not any(lock.acquire(timeout=0.3) for lock in locks)
        finally:
            holder.kill()
    for lock in locks:
        assert lock.acquire(timeout=100)
        lock.release()
