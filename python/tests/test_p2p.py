"""Graphs with the P2P shuffle, merge or rechunk of `distributed`, which become plain tasks."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask._task_spec import convert_legacy_graph
from dask.callbacks import Callback

from cudacluster._dask.exchange import p2p, shuffles

pytest.importorskip("distributed")

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "key": RANDOM.integers(0, 300, 2000),
        "name": RANDOM.choice(["ash", "birch", "cedar"], 2000),
        "kind": pd.Categorical(RANDOM.choice(["a", "b"], 2000)),
        "x": RANDOM.random(2000),
    }
)
LOOKUP = pd.DataFrame({"key": np.arange(100, 400), "x": np.arange(300)})
MATRIX = RANDOM.random((60, 50))


def lookup():
    return dd.from_pandas(LOOKUP, 3)


FRAMES = {
    "shuffle": lambda df: df.assign(y=df.x + 1).shuffle("key", npartitions=7).assign(z=1),
    "empty outputs": lambda df: df.shuffle("name", npartitions=9),
    "one output": lambda df: df.shuffle("key").partitions[2],
    "series": lambda df: df.key.drop_duplicates(split_out=3),
    "set_index": lambda df: df.set_index("x").loc[0.2:0.8],
    "sort": lambda df: df.sort_values("x", ascending=False),
    "group-by": lambda df: df.groupby(["name", "key"]).x.sum(split_out=3),
    "median": lambda df: df.groupby("key").x.median(),
    "merge": lambda df: df.merge(lookup(), "outer", "key", indicator=True, broadcast=False),
    "merge on an index": lambda df: df.merge(
        lookup().clear_divisions(), left_on="key", right_index=True, broadcast=False
    ),
    "two in a row": lambda df: df.shuffle("name").merge(df[["key"]].drop_duplicates(), on="key"),
}


def has_barrier(collection):
    return any("barrier" in str(key) for key in collection.dask)


def run_rewritten(graph, keys, **options):
    nodes = convert_legacy_graph(graph.__dask_graph__())
    assert p2p.rewrite(nodes)
    return dask.get(nodes, keys)


def by_tasks(make):
    with dask.config.set({"dataframe.shuffle.method": "tasks", "scheduler": "sync"}):
        return make().compute()


@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_is_the_same_as_by_tasks(client, name):
    def make():
        return FRAMES[name](dd.from_pandas(TABLE, 5))

    with dask.config.set({"dataframe.shuffle.method": "p2p"}):
        assert has_barrier(make().optimize())
        result = make().compute()
    dd.assert_eq(result, by_tasks(make), sort_results=False)


@pytest.mark.filterwarnings("ignore:Cannot block reusing")
def test_a_shuffle_works_inside_other_collections(client):
    def shuffled(method):
        return dd.from_pandas(TABLE[["key", "x"]], 4).shuffle("key", shuffle_method=method)

    for convert in (
        lambda df: df.x.to_dask_array() + 1,
        lambda df: df.x.persist().to_bag().map(abs),
        lambda df: dask.delayed(list)(df.x),
        lambda df: dask.delayed(list)(df.x.to_delayed()[1]),
    ):
        expected = convert(shuffled("tasks")).compute()
        assert list(convert(shuffled("p2p")).compute()) == list(expected)
    with pytest.raises((ValueError, TypeError), match="persist the frame first|'spec'"):
        shuffled("p2p").x.to_bag().map(abs).compute()


@pytest.mark.parametrize(("n_inputs", "n_outputs"), [(3, 11), (9, 9), (10, 17), (14, 5), (2, 1)])
def test_stages_keep_the_rows_in_order_and_limit_the_tasks(monkeypatch, n_inputs, n_outputs):
    def make(method):
        frame = dd.from_pandas(TABLE[["key"]], n_inputs)
        return frame.shuffle("key", npartitions=n_outputs, shuffle_method=method)

    monkeypatch.setattr(shuffles, "MOST_BRANCHES", 3)
    pieces = []
    with Callback(posttask=lambda key, made, *_: "split" in key[0] and pieces.extend(made)):
        result = make("p2p").compute(scheduler=run_rewritten)
    dd.assert_eq(result, make("tasks").compute(scheduler="sync"), sort_results=False)
    assert 0 < len(pieces) <= 3 * 3 * max(n_inputs, n_outputs)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((60, 2), (3, 50)),
        ((7, 11), (13, 4)),
        (((30, 0, 30), 10), ((5, 0, 55), 50)),
        ((48, 25), ((30, 12, 0, 18), (0, 9, 41))),
    ],
)
def test_a_rechunked_array_has_its_cells_and_chunks(client, old, new):
    array = (da.from_array(MATRIX, old) + 1).rechunk(new, method="p2p") * 2
    da.assert_eq(array, (MATRIX + 1) * 2, scheduler=client.get)
    np.testing.assert_array_equal(array[:4].compute(), (MATRIX[:4] + 1) * 2)


def test_an_array_with_unknown_lengths_is_rechunked(client):
    array = da.from_array(MATRIX, (20, 7))
    array = array[array[:, 0] > 0.5].rechunk({1: 3}, method="p2p")
    assert has_barrier(array)
    np.testing.assert_array_equal(array.compute(), MATRIX[MATRIX[:, 0] > 0.5])
