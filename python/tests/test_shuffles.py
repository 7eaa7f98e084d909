"""Shuffles of data frames. Each result is compared with that of Dask's own graph and loop."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.dataframe.dispatch import group_split_dispatch

from conftest import HOST
from cudacluster import Client, wait
from cudacluster._dask.exchange import rows
from cudacluster._dask.exchange.outputs import Split

DASKS_OWN = {"dataframe.shuffle.method": "tasks", "scheduler": "sync"}
RANDOM = np.random.default_rng(0)
LENGTH = 240
TIMES = pd.date_range("2020-01-01", periods=LENGTH, freq="h")
TABLE = pd.DataFrame(
    {
        "key": RANDOM.integers(0, 60, LENGTH),
        "x": RANDOM.random(LENGTH),
        "name": RANDOM.choice(["ash", "birch", None], LENGTH),
        "kind": pd.Categorical(RANDOM.choice(["a", "b"], LENGTH)),
    }
)


class Subclass(pd.DataFrame):
    @property
    def _constructor(self):
        return Subclass


def partitions_of(frame):
    """Runs the graph in this process. With a client open, the graph is the cluster's."""
    frame = frame.optimize()
    return dask.get(dict(frame.dask), frame.__dask_keys__())


def assert_same_partitions(make):
    assert any(isinstance(node, Split) for node in make().optimize().dask.values())
    with dask.config.set(DASKS_OWN):
        expected = partitions_of(make())
    for ours, theirs in zip(partitions_of(make()), expected, strict=True):
        assert type(ours) is type(theirs) and ours.attrs == theirs.attrs
        pd.testing.assert_frame_equal(ours, theirs, check_freq=False)


def cut(table, n_partitions, change=lambda part, number: part):
    """Unlike `from_pandas`, this keeps the order of the rows and the dtypes as they are."""
    numbers = np.array_split(np.arange(len(table)), n_partitions)
    parts = [change(table.iloc[each], number) for number, each in enumerate(numbers)]
    with dask.config.set({"dataframe.convert-string": False}):
        return dd.from_map(
            lambda i: parts[i], range(n_partitions), meta=parts[-1][:0], enforce_metadata=False
        )


@pytest.mark.parametrize(
    ("n_inputs", "n_outputs"), [(1, 5), (3, 11), (9, 9), (10, 17), (14, 5), (4, 1), (7, 70)]
)
def test_stages_give_each_output_its_rows_in_order(client, n_inputs, n_outputs):
    def make(**options):
        return cut(TABLE[["key", "x"]], n_inputs).shuffle("key", npartitions=n_outputs, **options)

    with dask.config.set(DASKS_OWN):
        expected = partitions_of(make())
    for ours, theirs in zip(partitions_of(make(max_branch=3)), expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)


@pytest.mark.parametrize("wanted", [3, slice(2, 8), [8, 0, 5, 0, 2]])
def test_only_the_wanted_outputs_get_pieces(client, wanted):
    def make():
        return cut(TABLE, 9).shuffle("key").partitions[wanted]

    assert_same_partitions(make)
    splits = [node for node in make().optimize().dask.values() if isinstance(node, Split)]
    assert {node.args[3] for node in splits} == {len(set(np.atleast_1d(np.arange(9)[wanted])))}


def with_attrs(part, number):
    part = part.copy()
    part.attrs["unit"] = "m"
    return part


KINDS = {
    "texts and categories": lambda: cut(TABLE, 5),
    "extension dtypes": lambda: cut(
        TABLE.assign(
            nullable=pd.array([1, None] * (LENGTH // 2), "Int32"),
            zoned=TIMES.tz_localize("UTC"),
            naive=TIMES,
            period=TIMES.to_period(),
            arrow=pd.array(range(LENGTH), "int16[pyarrow]"),
            interval=pd.interval_range(0, LENGTH),
        ),
        5,
    ),
    "objects": lambda: cut(
        TABLE.assign(text=TABLE.name.astype(object), times=TIMES.astype(object)), 5
    ),
    "an index of times": lambda: cut(TABLE.set_index(TIMES.rename("time")), 5),
    "an index of tuples": lambda: cut(
        TABLE.set_index(pd.Index(list(zip(TABLE.x, TABLE.key)), tupleize_cols=False)), 5
    ),
    "an index of categories": lambda: cut(TABLE.set_index("kind"), 5),
    "an index of levels": lambda: cut(TABLE.set_index(["kind", "x"]), 5),
    "many columns": lambda: cut(TABLE.join(pd.DataFrame(np.eye(LENGTH, 60)).add_prefix("c")), 5),
    "attributes": lambda: cut(TABLE[["key", "x"]], 5, with_attrs),
    "a subclass": lambda: cut(Subclass(TABLE[["key", "x"]]), 5),
    "categories of their own": lambda: cut(
        TABLE, 5, lambda part, i: part.assign(kind=part.kind.cat.rename_categories([i, -1]))
    ),
    "dtypes of their own": lambda: cut(
        TABLE, 5, lambda part, i: part.assign(x=[part.x, part.key, part.x.astype("Float64")][i % 3])
    ),
    "empty inputs": lambda: cut(TABLE, 5, lambda part, i: part[: 0 if i % 2 == 0 else None]),
    "no rows": lambda: cut(TABLE[:0], 5),
    "empty outputs": lambda: cut(TABLE.assign(key=7), 5),
}


def test_large_pieces_are_not_packed_and_outputs_can_be_written(client, monkeypatch):
    monkeypatch.setattr(rows, "_LARGEST_PACKED", 250)
    assert_same_partitions(lambda: cut(TABLE, 5).shuffle("key"))
    for partition in partitions_of(cut(TABLE[["key"]][:9], 1).shuffle("key", npartitions=2)):
        partition.iloc[0, 0] = -1
        assert partition.key.iloc[0] == -1


@pytest.mark.parametrize("kind", KINDS)
def test_a_frame_keeps_its_type_dtypes_and_labels(client, kind):
    assert_same_partitions(lambda: KINDS[kind]().shuffle("key", max_branch=2))


@pytest.mark.filterwarnings("ignore:Setting a new column")
def test_a_frame_with_levels_of_columns_is_shuffled(client):
    table = TABLE.groupby("key").agg({"x": ["min", "max"]})
    assert_same_partitions(lambda: cut(table, 4).shuffle(on_index=True))


def test_an_ignored_index_becomes_a_range(client):
    frame = cut(TABLE.set_index(["kind", "x"]), 5)
    kept = partitions_of(frame.shuffle("key"))
    for ours, theirs in zip(partitions_of(frame.shuffle("key", ignore_index=True)), kept):
        pd.testing.assert_frame_equal(ours, theirs.reset_index(drop=True))


PROGRAMS = {
    "set_index": lambda df: df.set_index("x"),
    "sort": lambda df: df.sort_values("x", ascending=False),
    "group-by": lambda df: df.groupby("key").x.first(split_out=3),
    "merge": lambda df: df.merge(df[["key", "x"]], on="key", broadcast=False),
    "delayed": lambda df: dd.from_delayed(df.shuffle("key").to_delayed(), df._meta),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_that_shuffles_gives_dasks_result_on_the_cluster(client, name):
    with dask.config.set(DASKS_OWN):
        expected = PROGRAMS[name](dd.from_pandas(TABLE, 5)).compute()
    dd.assert_eq(PROGRAMS[name](dd.from_pandas(TABLE, 5)).compute(), expected, sort_results=False)


def test_a_thousand_partitions_make_a_graph_of_few_nodes_and_pieces(client):
    frame = dd.from_map(lambda _: TABLE, range(1000), meta=TABLE[:0]).shuffle("key")
    nodes = frame.optimize().dask.values()
    assert len(nodes) < 6000
    assert sum(node.args[3] for node in nodes if isinstance(node, Split)) < 65_000
    assert max(len(node.dependencies) for node in nodes) <= 32


@pytest.mark.parametrize("index", [["key"], ["label", "key"]])
def test_a_piece_holds_only_its_own_rows(index):
    texts = [f"{i:0200}" for i in range(4000)]
    table = pd.DataFrame({"key": range(4000), "text": texts, "label": texts})
    table = table.assign(to=table.key % 8).set_index(index)
    pieces = rows.split(rows.Routing("to", 8, range(8)), 0, 1, 8, True, table)
    assert sum(len(pickle.dumps(piece)) for piece in pieces) < 1.3 * 4000 * 400


class OtherFrame:
    """This has as little of cuDF's interface as a split may use."""

    def __init__(self, table):
        self.table = table

    def __len__(self):
        return len(self.table)

    def __getitem__(self, column):
        return self.table[column]

    def copy(self):
        return OtherFrame(self.table.copy())

    def take(self, positions):
        return OtherFrame(self.table.take(positions))

    index = None


@group_split_dispatch.register(OtherFrame)
def split_other_frame(frame, numbers, count, ignore_index=False):
    return {number: OtherFrame(frame.table[numbers == number]) for number in range(count)}


def test_another_librarys_frame_is_cut_by_dasks_dispatch():
    frame = OtherFrame(pd.DataFrame({"to": [5, 0, 2, 5, 1]}))
    pieces = rows.split(rows.Routing("to", 6, (0, 1, 3, 4, 5)), 0, 2, 3, True, frame)
    assert [list(piece.table.index) for piece in pieces] == [[1, 4], [], [0, 3]]


def numbered(number, n_rows):
    keys = np.arange(number * n_rows, (number + 1) * n_rows)
    return pd.DataFrame({"key": keys, "x": keys % 7})


@pytest.mark.parametrize(
    "wrap", [lambda part: part, dask.delayed], ids=["alone", "in a delayed call"]
)
def test_a_piece_costs_no_task_and_only_its_reader_fetches_it(client, wrap):
    def figures():
        workers = client.scheduler_info()["workers"].values()
        return np.sum([(w["tasks_done"], w["bytes_received"]) for w in workers], axis=0)

    frame = dd.from_map(numbered, range(16), n_rows=20_000).shuffle("key")
    before = figures()
    assert wrap(frame.map_partitions(pd.DataFrame.count).max()).compute() < 21_000
    n_tasks, n_bytes = figures() - before
    assert n_tasks < 16 * 16 and n_bytes < 3 * 16 * 20_000 * 25


def test_the_tasks_before_and_after_a_shuffle_are_fused_with_its_own(client):
    def count_tasks():
        return sum(w["tasks_done"] for w in client.scheduler_info()["workers"].values())

    frame = dd.from_map(numbered, range(8), n_rows=50).shuffle("key").map_partitions(abs)
    before = count_tasks()
    wait(frame.persist())
    assert count_tasks() - before == 2 * 8


def test_a_frame_of_four_times_the_memory_limit_is_shuffled():
    with Client(n_workers=1, memory_limit=8 * 2**20, **HOST) as client:
        frame = dd.from_map(numbered, range(36), n_rows=40_000).shuffle("key")
        sums = frame.map_partitions(lambda part: part.key.sum()).compute()
        [worker] = client.scheduler_info()["workers"].values()
    assert sums.sum() == np.arange(36 * 40_000).sum() and worker["memory"]["bytes_to_disk"] > 0


def test_a_shuffle_through_local_files_runs_in_stages_too(shared_cluster, tmp_path):
    """Dask chooses such a shuffle when the client is not its default. Other machines would lack the
    files, and their rows would be lost."""
    frame = dd.from_map(numbered, range(4), n_rows=50).shuffle("key")
    with (
        Client(shared_cluster, set_as_default=False) as client,
        dask.config.set(temporary_directory=str(tmp_path / "absent")),
    ):
        result = client.compute(frame, sync=True)
    np.testing.assert_array_equal(np.sort(result.key), np.arange(200))
