"""Results that stay live on their worker, and inputs that tasks write to."""

import ctypes
import os
import runpy
import signal
import sys
import threading
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import support
from conftest import BUILD, HOST
from cudacluster import Client, wait
from cudacluster._worker import frames
from support import device_bytes, object_bytes, pass_gate, wait_until
from value_tasks import Hungry, Layer, Logged, Owner, bump, connect, query

MIB = 2**20


def test_a_result_is_pickled_only_when_it_leaves_and_is_unpickled_once(client, tmp_path):
    log = tmp_path / "log"
    log.touch()
    here, there = client.nthreads()
    value = client.submit(Logged, log, MIB, workers=here)
    assert client.gather(client.map(bump, [value] * 5, workers=here)) == [1] * 5
    assert log.read_text() == ""
    assert client.gather(client.map(bump, [value] * 5, workers=there)) == [1] * 5
    assert log.read_text() == "pu"
    assert not value.result().array.any()
    assert log.read_text() == "puu"


@pytest.mark.parametrize("size", [10, 2048, 50_000, MIB])
def test_inputs_are_writable_and_no_other_reader_sees_the_change(client, size):
    def set_cell(frame):
        frame.loc[0, "a"] += 1
        return int(frame.a.sum())

    def set_text(array):
        array[0] += "b"
        return str(array[0])

    for make, change, expected in (
        (lambda: np.zeros(size), bump, 1),
        (lambda: np.broadcast_to(0, size), bump, 1),
        (lambda: [0] * size, bump, 1),
        (lambda: np.full(size, "a", "U2"), set_text, "ab"),
        (lambda: pd.DataFrame({"a": np.zeros(size)}), set_cell, 1),
    ):
        for source in (make(), client.scatter([make()])[0], client.submit(make)):
            assert client.gather([client.submit(change, source) for _ in "abc"]) == [expected] * 3
        assert change(source.result()) == expected


def test_threads_share_one_unpickling_and_a_retry_finds_its_input_unchanged(tmp_path, gate):
    def bump_and_wait(value, path):
        return bump(value), pass_gate(path), int(value.array[-1])

    def fail_once(array):
        support.kept["tries"] = [*support.kept.get("tries", []), bump(array)]
        assert len(support.kept["tries"]) == 2
        return support.kept["tries"]

    with Client(n_workers=1, threads_per_worker=4, **HOST) as client:
        value = client.scatter(Logged(tmp_path / "log", MIB))
        readers = [client.submit(bump_and_wait, value, gate.path) for _ in range(4)]
        retried = client.submit(fail_once, client.submit(np.zeros, MIB), retries=1)
        wait_until(lambda: os.path.getsize(gate.path) == 4 * len("here\n"))
        gate.open()
        assert client.gather(readers) == [(1, None, 1)] * 4
        assert (tmp_path / "log").read_text() == "pu"
        assert retried.result() == [1, 1]


def test_the_last_reader_gets_the_value_itself(client, gate):
    def make(_):
        array = np.zeros(MIB)
        support.kept["address"] = array.ctypes.data
        return array

    def pass_on(array):
        bump(array)
        return array

    name = next(iter(client.nthreads()))
    last = client.submit(make, client.submit(pass_gate, gate.path, workers=name), workers=name)
    for _ in range(3):
        last = client.submit(pass_on, last, workers=name)
    last = client.submit(lambda a: (a[-1], a.ctypes.data == support.kept["address"]), last)
    client.run(int)
    gate.open()
    assert last.result() == (3, True)


def test_a_result_does_not_change_with_a_global_that_it_was_made_of(client):
    def cached_weakly(array):
        array = array.copy()
        support.kept["weak"] = weakref.ref(array)
        return array

    def change():
        for array in (support.kept.pop("array"), support.kept.pop("weak")()):
            if array is not None:
                array.fill(1)

    cases = [
        (lambda a: a[1:], lambda v: v[0]),
        (pa.array, lambda v: v[0].as_py()),
        (lambda a: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(a))), lambda v: v[0]),
        (lambda a: pd.Series(1, pd.Index(a, copy=False)), lambda v: v.index[0]),
        (lambda a: [a if i == 501 else np.ones(99) for i in range(999)], lambda v: v[501][0]),
        (lambda a: (threading.Lock(), a), lambda v: v[1][0]),
        (cached_weakly, lambda v: v[0]),
    ]
    name = next(iter(client.nthreads()))
    client.run(lambda: support.kept.update(array=np.zeros(MIB // 8)), workers=name)
    results = [client.submit(lambda f=f: f(support.kept["array"]), workers=name) for f, _ in cases]
    wait(results)
    client.run(change, workers=name)
    seen = [client.submit(read, result) for (_, read), result in zip(cases, results)]
    assert client.gather(seen) == [0] * len(cases)


def test_arrays_of_ctypes_can_be_results(client):
    def make_subclass():
        return type("Pair", (ctypes.c_int * 2,), {})(1, 2)

    for make in (lambda: (ctypes.c_int * 2)(1, 2), make_subclass):
        result = client.submit(make)
        assert list(result.result()) == client.submit(list, result).result() == [1, 2]
    nested = client.submit(lambda: [(ctypes.c_char * 2 * 3)(), ctypes.create_string_buffer(b"a")])
    assert [bytes(each) for each in nested.result()] == [bytes(6), b"a\0"]


def test_a_value_whose_pickling_lacked_memory_can_leave_later(client, tmp_path):
    def has_left():
        with suppress(MemoryError):
            return value.result() == "fed"

    here, there = client.nthreads()
    (tmp_path / "short").touch()
    value = client.submit(Hungry, tmp_path / "short", workers=here)
    wait(value)
    with pytest.raises(MemoryError):
        value.result()
    (tmp_path / "short").unlink()
    wait_until(has_left)
    assert client.submit(str, value, workers=there).result() == "fed"


def test_a_slice_of_a_live_array_is_not_copied_and_keeps_only_its_own_bytes(client):
    def shared_memory():
        (link,) = (
            link
            for link in Path("/proc/self/fd").iterdir()
            if "cudacluster-snapshots" in str(link.resolve())
        )
        return link.stat().st_blocks * 512 // MIB

    name = next(iter(client.nthreads()))
    x = client.submit(np.arange, 4 * MIB, workers=name)
    wait([x, client.submit(len, x, workers=name)])
    part = client.submit(lambda a: a[MIB : 2 * MIB], x, workers=name)
    wait(part)
    wait_until(lambda: client.run(shared_memory, workers=name) == {name: 32})
    del x
    wait_until(lambda: client.run(shared_memory, workers=name) == {name: 8})
    np.testing.assert_array_equal(part.result(), np.arange(MIB, 2 * MIB))


def test_what_cannot_be_pickled_serves_readers_on_its_worker(client):
    here, there = client.nthreads()
    first, second = (client.submit(connect, workers=name) for name in (here, there))
    far = client.scatter(np.zeros(4 * MIB), workers=there)
    readers = [client.submit(lambda c, far: query(c), first, far) for _ in range(20)]
    assert client.gather(readers) == [[1]] * 20
    assert dask.delayed(query)(dask.delayed(connect)()).compute() == [1]
    for _ in range(2):
        with pytest.raises(TypeError, match="cannot pickle 'sqlite3.Connection'"):
            first.result()
    with pytest.raises(Exception, match="cannot be moved.*cannot pickle"):
        client.submit(query, first, second).result()
    with pytest.raises(Exception, match="may not run on the worker.*cannot pickle"):
        client.submit(query, first, workers=there).result()
    assert client.submit(query, first).result() == [1] and first.status == "finished"


def test_a_value_is_freed_when_it_is_released(client, tmp_path):
    owner = client.submit(Owner, tmp_path / "owned")
    assert client.gather(client.map(lambda each: each.path.exists(), [owner] * 3)) == [True] * 3
    del owner
    wait_until(lambda: not (tmp_path / "owned").exists())
    wait_until(lambda: object_bytes(client) == 0)


def test_a_module_that_keeps_an_import_error_keeps_no_input(client, tmp_path):
    (tmp_path / "module.py").write_text("try: import absent\nexcept ImportError as e: error = e\n")

    def run_module(owner):
        sys.modules[tmp_path.name] = runpy.run_path(str(tmp_path / "module.py"))["error"]

    client.submit(run_module, client.submit(Owner, tmp_path / "owned")).result()
    wait_until(lambda: not (tmp_path / "owned").exists())
    client.run(lambda: sys.modules.pop(tmp_path.name, None) and None)


def test_clearing_frames_lets_no_thread_run_while_it_refers_to_other_objects():
    """A thread that is filling a tuple cannot resize it while anything else refers to it."""

    def note_references(frame, event, argument):
        counts.add(sys.getrefcount(bystander))

    bystander, counts = [], set()
    sys.setprofile(note_references)
    try:
        frames.clear_below(sys._getframe())
    finally:
        sys.setprofile(None)
    assert len(counts) == 1


def test_what_cannot_be_pickled_is_made_again_when_its_worker_goes(own_client):
    client = own_client
    client.cluster.scale(3)
    client.wait_for_workers(3)
    value = client.submit(lambda: [connect(), uuid.uuid4().hex * os.getpid()])
    wait(value)
    client.retire_workers(client.who_has([value])[value.key])
    text = client.submit(lambda pair: pair[1], value)
    assert client.submit(lambda pair: query(pair[0]), value).result() == [1]
    (name,) = client.who_has([value])[value.key]
    pid = client.scheduler_info()["workers"][name]["pid"]
    assert len(text.result()) == 32 * pid
    assert client.who_has([text])[text.key] == [name]
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: client.scheduler_info()["workers_lost"] == 1)
    assert len(text.result()) not in (0, 32 * pid)  # It has come back with another size.


def test_live_values_spill_past_those_that_cannot(tmp_path):
    with Client(n_workers=1, memory_limit=8 * MIB, **HOST) as client:
        stuck = client.map(lambda i: (threading.Lock(), np.full(MIB // 2, i)), range(3))
        parts = client.map(lambda i: pd.DataFrame({"a": np.full(MIB // 8, i)}), range(40))
        wait(parts)
        assert client.gather(client.map(lambda f: f.a.mean(), parts)) == list(range(40))
        assert client.gather(client.map(lambda pair: pair[1][0], stuck)) == [0, 1, 2]
        (worker,) = client.scheduler_info()["workers"].values()
        assert worker["memory"]["bytes_to_disk"] >= 32 * MIB


def test_a_broadcast_array_stays_small_wherever_it_goes(client):
    here, there = client.nthreads()
    ones = da.ones((2000, 2000), chunks=1000).persist()
    chunk = client.submit(np.broadcast_to, 1, (1000, 1000), workers=here)
    assert client.submit(np.sum, chunk, workers=there).result() == 10**6
    assert ones.sum().compute() == ones.size and chunk.result().sum() == 10**6
    wait_until(lambda: object_bytes(client) < MIB)


def test_values_that_hold_device_memory_count_once_spill_and_give_it_back(monkeypatch, gate):
    def first_weight(layer):
        return int(layer.weights.get()[0])

    def make_and_wait(path):
        return pass_gate(path, Layer(77))

    if not (BUILD / "tests/fake_cuda").exists():
        pytest.skip("this build has no CUDA")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/fake_cuda"))
    monkeypatch.setenv("FAKE_CUDA_GPUS", "1")
    options = {"device_memory_limit": 8 * MIB, "preload": "mock_cupy", "dashboard_address": None}
    with Client(device="cuda", workers_per_gpu=2, **options) as client:
        here, there = client.nthreads()
        layers = client.map(Layer, range(3), workers=here)
        assert client.gather(client.map(first_weight, layers * 2, workers=here)) == [0, 1, 2] * 2
        wait_until(lambda: device_bytes(client) == 3 * MIB)
        layers += client.map(Layer, range(3, 24), workers=here)
        for name in (here, there):
            assert client.gather(client.map(first_weight, layers, workers=name)) == list(range(24))
        pools = client.scheduler_info()["workers"].values()
        assert max(worker["memory"]["peak_pool_bytes"] for worker in pools) <= 8 * MIB
        del layers
        wait_until(lambda: object_bytes(client) == 0)

        # Its reader is waiting, so this one is packed on the device, where a cache then keeps it.
        sent = client.submit(make_and_wait, gate.path, workers=here)
        readers = client.map(first_weight, [sent] * 3, workers=there)
        client.run(int)
        gate.open()
        assert client.gather(readers) == [77] * 3
        del sent
        wait_until(lambda: object_bytes(client) == 0)
