"""Dask's collections. Each operation must give what Dask's synchronous scheduler does."""

from functools import partial

import dask
import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback

from conftest import HOST
from cudacluster import Client, futures_of, wait
from support import kill_worker_at_third_call

RANDOM = np.random.default_rng(1)
MATRIX = RANDOM.random((120, 120))
TABLE = pd.DataFrame(
    {
        "key": RANDOM.integers(0, 20, 2000),
        "name": RANDOM.choice(["ash", "birch", "cedar"], 2000),
        "x": RANDOM.random(2000),
    }
)
LOOKUP = pd.DataFrame({"key": range(20), "weight": np.arange(20.0)})

ARRAY = {
    "transpose-sum": lambda x: (x + x.T).sum(),
    "reductions": lambda x: (x.mean(0), x.std(1), x.argmax(0), x.cumsum(1), da.topk(x, 3)),
    "rechunk": lambda x: x.rechunk((120, 17)).rechunk((11, 120)),
    "reshape": lambda x: da.concatenate([x, x[::-2]]).reshape(-1, 2, 60),
    "overlap": lambda x: x.map_overlap(lambda b: b + np.roll(b, 1, 0), depth=1, boundary="reflect"),
    "matmul": lambda x: x @ x.T,
    "qr": lambda x: da.linalg.qr(x[:, :10].rechunk((30, 10))),
    "svd": lambda x: da.linalg.svd(x[:, :10].rechunk((30, 10))),
    "solve": lambda x: da.linalg.solve(x + 120 * da.eye(120, chunks=40), x),
    "masks": lambda x: (x[x > 0.9], da.histogram(x, 5, (0, 1))[0], x[[5, 99, 7]]),
    "fft": lambda x: da.fft.fft(x.rechunk((40, 120))),
}
FRAME = {
    "describe": lambda df: (
        df.x.describe(),
        df.name.value_counts().to_frame().sort_values("count"),
    ),
    "group-by": lambda df: df.groupby(["name", "key"]).x.agg(["mean", "count"]),
    "shuffled group-by": lambda df: df.groupby("key").x.median(),
    "merge": lambda df: df.merge(dd.from_pandas(LOOKUP, 3), on="key", broadcast=False),
    "set_index": lambda df: df.set_index("x").loc[0.2:0.8],
    "sort": lambda df: df.sort_values("x"),
    "rolling": lambda df: df.x.rolling(5).mean(),
    "duplicates": lambda df: df[["key", "name"]].drop_duplicates(),
}
BAG = {
    "map": lambda b: b.map(lambda n: n * n).filter(lambda n: n % 3).sum(),
    "frequencies": lambda b: b.map(lambda n: n % 7).frequencies(sort=True),
    "foldby": lambda b: b.foldby(lambda n: n % 5, max, 0),
    "group-by": lambda b: b.groupby(lambda n: n % 4).map(lambda g: (g[0], sorted(g[1]))),
    "product": lambda b: b.topk(3).product(b.repartition(2)).starmap(min).mean(),
}
KINDS = {
    "array": (
        ARRAY,
        lambda: da.from_array(MATRIX, 40),
        lambda x, *a: x.map_blocks(*a, meta=x._meta),
    ),
    "frame": (
        FRAME,
        lambda: dd.from_pandas(TABLE, 4),
        lambda x, *a: x.map_partitions(*a, meta=x._meta),
    ),
    "bag": (BAG, lambda: db.range(200, 5), lambda x, *a: x.map_partitions(*a)),
}
CASES = [(kind, name) for kind in KINDS for name in KINDS[kind][0]]


def assert_same(ours, expected):
    assert type(ours) is type(expected)
    if isinstance(expected, tuple):
        for pair in zip(ours, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, pd.DataFrame | pd.Series):
        pd.testing.assert_frame_equal(pd.DataFrame(ours), pd.DataFrame(expected), check_exact=True)
    elif isinstance(expected, list):
        assert ours == expected
    else:
        np.testing.assert_array_equal(ours, expected, strict=True)


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_an_operation_equals_the_synchronous_scheduler(client, kind, name):
    operations, make, _ = KINDS[kind]
    before = client.scheduler_info()["tasks"]["done"]
    result = operations[name](make())
    assert_same(dask.compute(result), dask.compute(result, scheduler="sync"))
    assert client.scheduler_info()["tasks"]["done"] > before


@pytest.fixture(scope="module")
def disposable_cluster():
    with Client(n_workers=2, set_as_default=False, **HOST) as client:
        yield client.cluster


@pytest.mark.parametrize("kind", KINDS)
def test_all_operations_equal_it_with_a_worker_killed_midway(disposable_cluster, kind, tmp_path):
    operations, make, map_parts = KINDS[kind]
    with Client(disposable_cluster) as client:
        lost = client.scheduler_info()["workers_lost"]
        source = map_parts(make(), lambda part: part).persist()
        wait(source)
        deadly = map_parts(source, kill_worker_at_third_call, str(tmp_path / "calls"))
        ours = dask.compute(*(operation(deadly) for operation in operations.values()))
        plain = map_parts(map_parts(make(), lambda part: part), lambda part: part)
        expected = dask.compute(*(each(plain) for each in operations.values()), scheduler="sync")
        assert_same(ours, expected)
        assert client.scheduler_info()["workers_lost"] == lost + 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_persisted_collection_stays_on_the_workers(client, kind):
    collection = KINDS[kind][2](KINDS[kind][1](), lambda part: part)
    for persisted in (collection.persist(), client.persist(collection)):
        parts = futures_of(persisted)
        wait(persisted)
        assert len(parts) == collection.npartitions and all(client.who_has(parts).values())
        assert_same(persisted.compute(), collection.compute(scheduler="sync"))


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_a_local_scheduler_computes_with_the_values_of_a_persisted_collection(client, kind, name):
    operations, make, map_parts = KINDS[kind]
    source = map_parts(make(), lambda part: part)
    ours = dask.compute(operations[name](source.persist()), scheduler="sync")
    assert_same(ours, dask.compute(operations[name](source), scheduler="sync"))


def test_a_local_scheduler_gets_the_value_of_a_persisted_delayed(client):
    persisted = dask.delayed(abs)(-1).persist()
    assert dask.delayed(repr)(persisted).compute(scheduler="threads") == "1"


def test_only_a_graph_that_returns_futures_adds_a_callback_to_dask(client, monkeypatch):
    monkeypatch.setattr(Callback, "active", set())
    assert dask.delayed(abs)(-1).compute() == 1
    assert not Callback.active
    dask.delayed(abs)(-1).persist()
    assert len(Callback.active) == 1


def test_a_dask_that_takes_the_client_for_a_plain_scheduler_persists_too(client, monkeypatch):
    monkeypatch.setattr(Client, "persist", None)
    assert len(futures_of(da.ones(6, chunks=2).persist(scheduler=partial(client.get)))) == 3


def test_delayed_takes_futures_and_compute_gives_them(client):
    five = client.submit(int, "5")
    total = dask.delayed(sum)([dask.delayed(abs)(-i) for i in range(4)] + [five])
    assert client.compute(total).result() == total.persist().compute() == 11
    assert client.compute([total, 1, da.ones(3).sum()], sync=True) == [11, 1, 3]
    assert (
        da.from_delayed(dask.delayed(client.submit(np.ones, 4)), (4,), float).sum().compute() == 4
    )


def test_get_takes_a_plain_graph_and_refuses_a_wrong_one(client):
    graph = {"a": 1, "b": (str, "a"), "c": "b", "d": (list, ["a", "c"])}
    assert client.get(graph, ["d", ["c"]]) == [[1, "1"], ["1"]]
    assert client.get(graph, "a") == 1
    with pytest.raises(KeyError, match="lacks"):
        client.get(graph, "e")
    with pytest.raises(RuntimeError, match="cycle"):
        client.get({"a": (str, "b"), "b": (str, "a")}, "a")


def test_an_exception_in_a_graph_reaches_compute(client):
    with pytest.raises(ZeroDivisionError):
        db.range(10, 5).map(lambda n: 1 // (n - 7)).sum().compute()


def test_dask_has_its_own_scheduler_back_when_the_client_closes(shared_cluster):
    before = dask.config.get("scheduler", None)
    with Client(shared_cluster) as client:
        assert dask.base.get_scheduler() == client.get
    assert dask.config.get("scheduler", None) == before
