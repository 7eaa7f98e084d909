"""A key that the cluster knows does not run again, and never stands for another call's result."""

import gc
import os
import uuid
import weakref

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pytest
import zarr
from dask.graph_manipulation import clone

from cudacluster import Client, futures_of, wait
from support import pass_gate


def fresh(*_):
    return uuid.uuid4().hex


def noted(value, path):
    with open(path, "ab") as file:
        file.write(b"x")
    return value


@pytest.fixture
def other(shared_cluster):
    with Client(shared_cluster, set_as_default=False) as other:
        yield other


@pytest.fixture
def runs(tmp_path):
    """A file with a byte for each call of noted()."""
    (tmp_path / "runs").touch()
    return str(tmp_path / "runs")


@pytest.mark.parametrize("keyword", [{"key": "k"}, {"key": ("k", 1)}, {"pure": True}])
def test_a_call_with_a_known_key_runs_once_for_all_clients(client, other, keyword):
    given = client.submit(int)
    arguments = given, np.arange(10_000), {"a": [1.0, None]}
    first, second = (each.submit(fresh, *arguments, **keyword) for each in (client, other))
    assert first.key == second.key == keyword.get("key", first.key)
    value = first.result()
    wait(second)
    first.release()
    assert second.result() == value
    assert len({first, second}) == 2
    second.release()
    client.scheduler_info()  # The scheduler has then heard of the first release too.
    assert other.submit(fresh, *arguments, **keyword).result() != value


def test_without_a_key_each_call_runs(client):
    futures = [client.submit(fresh), client.submit(fresh, pure=False), client.submit(fresh)]
    futures += client.map(fresh, [0, 0], key="prefix")
    assert len(set(client.gather(futures))) == len({each.key for each in futures}) == 5


def test_map_shares_with_submit(client):
    named = client.map(fresh, [0, 0, 0], key=["a", "b"])
    pure = client.map(fresh, [0, 1, 0], pure=True)
    assert len(set(client.gather(named + pure))) == 5
    assert pure[0].key == pure[2].key != pure[1].key
    assert client.submit(fresh, 0, key="b").result() == named[1].result()
    assert client.submit(fresh, 1, pure=True).result() == pure[1].result()


def test_a_key_with_another_call_gets_its_own_result(client):
    cycle = [0]
    cycle.append(cycle)
    values = [1, 1.0, True, "1", b"1", (1,), [1], {1}, {1: 1}, slice(1), cycle, 0.0, -0.0]
    values += [np.int64(1), np.ones(1), np.ones(1, "f4"), "a" * 20_000, "b" * 20_000]
    futures = [client.submit(repr, each, key="k") for each in values]
    assert client.gather(futures) == list(map(repr, values))
    functions = [client.submit(lambda n=n: n, key="k") for n in range(2)]
    inputs = [client.submit(abs, each, key="k") for each in functions]
    assert client.gather(inputs) == [0, 1]
    pids = client.run(os.getpid)
    placed = {name: client.submit(os.getpid, workers=name, key="k") for name in pids}
    assert client.gather(placed) == pids
    array = np.zeros(10_000)
    before = client.submit(np.sum, array, key="k")
    array[-1] = 1
    assert client.gather([before, client.submit(np.sum, array, key="k")]) == [0, 1]


def test_data_is_scattered_though_dask_cannot_name_it(client):
    class Nameless(int):
        def __dask_tokenize__(self):
            raise ValueError

    assert client.scatter(Nameless(3)).result() == 3


def test_a_failed_key_runs_again(client, tmp_path):
    path = tmp_path / "late"
    failed = client.submit(path.read_text, key="k")
    assert isinstance(failed.exception(), FileNotFoundError)
    path.write_text("here")
    assert client.submit(path.read_text, key="k").result() == "here"


def test_a_held_result_spares_its_ancestors(client, other, runs):
    middle = dask.delayed(fresh)(dask.delayed(noted)(1, runs))
    held = client.compute(middle)
    assert held.key == middle.key
    assert held.result() == other.compute(dask.delayed(str)(middle), sync=True)
    assert os.path.getsize(runs) == 1
    assert middle.compute(pure=False) != held.result()


def test_a_key_that_a_running_graph_needs_is_shared(client, other, gate):
    source = dask.delayed(fresh)()
    first = client.compute(dask.delayed(pass_gate)(gate.path, source))
    gate.await_arrival()
    second = other.compute(dask.delayed(str)(source))
    shared = other.compute(dask.delayed(pass_gate)(gate.path, source))
    other.cancel(shared)
    gate.open()
    assert first.result() == second.result()


@pytest.mark.parametrize(
    "use", [lambda x: x, lambda x: (x + 1).sum(), lambda x: x[1:].cumsum(0), lambda x: x @ x]
)
def test_held_chunks_are_found_inside_fused_tasks(client, other, runs, use):
    lazy = da.arange(8, chunks=2).map_blocks(noted, runs, meta=np.empty(0, int)) * 2
    held = lazy.persist()
    wait(held)
    np.testing.assert_equal(other.compute(use(lazy), sync=True), use(np.arange(8) * 2))
    assert os.path.getsize(runs) == 4
    assert {each.key for each in futures_of(held)} == set(lazy.__dask_keys__())


def test_chunks_with_equal_calls_and_clones_run_apart(client):
    lazy = da.map_blocks(lambda: np.random.random(1), chunks=((1, 1, 1),), dtype=float) + 1
    held = lazy.persist()
    assert len({*held.compute(), *lazy.compute(), *clone(lazy).compute()}) == 6


def test_names_that_users_wrote_do_not_mix_results(client):
    def variants(n):
        data = np.full(4, n)
        token = "0123456789abcdef" * 2
        return [
            dask.delayed(abs)(n, dask_key_name="x") + 0,
            (da.from_array(data, chunks=2, name=f"array-{token}") + 0).max(),
            da.zeros(4, chunks=2).map_blocks(lambda block: block + n, name="y").max(),
        ]

    held = [client.get({"x": 1, "y": (abs, "x")}, ["x", "y"], sync=False)]
    held += [client.compute(variants(1)), client.persist(variants(1))]
    assert client.get({"x": 2, "y": (abs, "x")}, ["x", "y"]) == [2, 2]
    assert dask.compute(*variants(2)) == (2, 2, 2)
    assert client.gather(held[:2]) == [[1, 1], [1, 1, 1]]


def test_a_function_that_has_changed_runs_again(client):
    scope = {"__name__": "__main__"}
    exec("def helper(): return 1\ndef outer(): return helper()", scope)  # noqa: S102
    lazy = dask.delayed(scope["outer"])()
    held = client.compute(lazy)
    exec("def helper(): return 2", scope)  # noqa: S102
    assert (held.result(), lazy.compute()) == (1, 2)


def test_one_key_under_two_back_ends_has_two_results(client):
    held = client.get({"ones-0": (np.ones, 2)}, "ones-0", sync=False)
    masked = client.get({"ones-0": (np.ma.ones, 2)}, "ones-0")
    assert (type(held.result()), type(masked)) == (np.ndarray, np.ma.MaskedArray)


def test_stores_write_again_and_stored_arrays_are_read_again(client, tmp_path):
    target = zarr.zeros(4, chunks=2, store=tmp_path / "array")
    in_memory = np.zeros(4)
    stores = [da.ones(4, chunks=2).store(each, compute=False) for each in (target, in_memory)]
    read = da.from_zarr(target)
    held = [read.persist()]
    wait(held)
    for _ in range(2):
        target[:] = in_memory[:] = 0
        held.append(client.persist(stores))
        wait(held)
        assert target[:].sum() == in_memory.sum() == read.sum().compute() == 4
    texts = db.range(2, 1).map(str).to_textfiles(str(tmp_path / "*.txt"), compute=False)
    for _ in range(2):
        held.append(client.compute(texts))
        wait(held)
        (tmp_path / "0.txt").unlink()


def test_a_stack_of_npy_files_is_read_again(client, tmp_path):
    held = []
    for value in (1, 2):
        da.to_npy_stack(tmp_path, da.full(4, value, chunks=2))
        held.append(da.from_npy_stack(tmp_path, mmap_mode=None).persist())
        assert held[-1].sum().compute() == 4 * value


def test_a_compute_that_has_returned_leaves_no_key(client, other):
    lazy = dask.delayed(str)(dask.delayed(fresh)())
    assert len({each.compute(lazy, sync=True) for each in [client, other, other] * 20}) == 60


def test_a_graph_leaves_no_copy_of_its_data_in_the_client(client):
    data = np.ones(100_000)
    gone = weakref.ref(data)
    gc.disable()
    try:
        assert client.get({"x": data, "y": (np.sum, "x")}, "y") == data.size
        del data
        assert gone() is None
    finally:
        gc.enable()
