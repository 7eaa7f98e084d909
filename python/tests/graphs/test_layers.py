"""Arrays are read from their layers and fused without Dask's optimizer, with the same results."""

import os
import random

import dask
import dask.array as da
import numpy as np
import pytest
from dask.delayed import Delayed

from cudacluster import wait
from cudacluster._dask import graphs


def _chunks(draw, length):
    cuts = sorted(draw.sample(range(2, length - 1, 2), draw.randrange(3)))
    return tuple(b - a for a, b in zip([0, *cuts], [*cuts, length]))


def _outer_sum(x, y, concatenate):
    def add(rows, columns):
        parts = [each if concatenate else np.concatenate(each, 1) for each in (rows, columns)]
        return parts[0].sum(1)[:, None] + parts[1].max(1)

    return da.blockwise(add, "ij", x, "ik", y, "jk", concatenate=concatenate, meta=x._meta)


# Each takes two square arrays, and returns one of the same shape.
OPERATIONS = [
    lambda draw, x, y: x + y.T,
    lambda draw, x, y: x * x - 0.5 * x,
    lambda draw, x, y: x - y.mean(axis=draw.randrange(2), keepdims=draw.random() < 0.5),
    lambda draw, x, y: x / (1 + y.std()),
    lambda draw, x, y: np.tanh(x @ y),
    lambda draw, x, y: x + y.dot(np.arange(8.0)),
    lambda draw, x, y: da.where(x > 0.1234, y, np.float32(2)),
    lambda draw, x, y: da.concatenate([x[5:], y[4::-1]]),
    lambda draw, x, y: x[[3, 1, 7, 0, 0, 2, 6, 5]] + y[draw.randrange(8)],
    lambda draw, x, y: x.rechunk((_chunks(draw, 8), _chunks(draw, 8))),
    lambda draw, x, y: x.cumsum(axis=draw.randrange(2)),
    lambda draw, x, y: x.reshape(-1).reshape(8, 8) + da.stack([x, y]).max(axis=0),
    lambda draw, x, y: x.map_overlap(
        np.cumsum,
        depth=draw.choice([1, {0: 1, 1: 0}, {0: 0, 1: 1}]),
        boundary=draw.choice(["none", "reflect", "periodic", 1.0]),
        axis=0,
        meta=x._meta,
    ),
    lambda draw, x, y: x.map_overlap(np.cumsum, depth={0: (1, 0)}, axis=0, boundary="none"),
    lambda draw, x, y: x.map_blocks(
        lambda block, block_info=None, block_id=None: (
            block + sum(block_id) + block_info[0]["array-location"][0][0]
        ),
        meta=x._meta,
    ),
    lambda draw, x, y: x.map_blocks(lambda b, k: b + k, k=dask.delayed(abs)(-2), meta=x._meta),
    lambda draw, x, y: x.map_blocks(np.add, dask.delayed(abs)(-3), meta=x._meta),
    lambda draw, x, y: y + x.map_blocks(lambda b: b.sum(0), drop_axis=0, meta=np.empty(0)),
    lambda draw, x, y: x.map_blocks(lambda b: b[None], new_axis=0, dtype=x.dtype)[0],
    lambda draw, x, y: _outer_sum(x, y, True),
    lambda draw, x, y: _outer_sum(x, y, False),
    lambda draw, x, y: x + da.ones(8, chunks=(_chunks(draw, 8),)) * 2,
    lambda draw, x, y: x + da.random.default_rng(1).random((8, 8), chunks=x.chunks),
    lambda draw, x, y: dask.optimize(abs(x) + 1)[0] * y,
    lambda draw, x, y: x.persist(),
]


@pytest.fixture
def optimized(monkeypatch):
    """Has an item for each graph that Dask's optimizer has made for the cluster."""
    seen, original = [], graphs.Graph._read_dasks
    monkeypatch.setattr(graphs.Graph, "_read_dasks", lambda *a: seen.append(1) or original(*a))
    return seen


@pytest.fixture
def tasks(monkeypatch):
    """Has the label of each task that is submitted, and of each future that is returned."""
    labels = []

    def label(name):
        labels.append(dask.utils.key_split(name))
        return labels[-1]

    monkeypatch.setattr(graphs.Submitter, "label", staticmethod(label))
    return labels


@pytest.fixture
def noted(tmp_path):
    """A function for blocks, with the number of its calls as `count()`."""
    path = tmp_path / "calls"
    path.touch()

    def noted(block):
        with open(path, "ab") as file:
            file.write(b"x")
        return block

    noted.count = lambda: os.path.getsize(path)
    return noted


@pytest.mark.parametrize("seed", range(int(os.environ.get("CUDACLUSTER_TEST_SEEDS", "25"))))
def test_random_expressions_agree_with_dasks_scheduler(client, optimized, seed):
    draw = random.Random(seed)
    data = np.random.default_rng(seed).random((2, 8, 8))
    arrays = [da.from_array(each, (_chunks(draw, 8), _chunks(draw, 8))) for each in data]
    for operation in (
        draw.choice(OPERATIONS),
        OPERATIONS[seed % len(OPERATIONS)],
        draw.choice(OPERATIONS),
    ):
        arrays.append(operation(draw, arrays[-1], draw.choice(arrays)))
    wanted = [arrays[-1][draw.randrange(8) :], *draw.sample(arrays, draw.randrange(2))]
    expected = dask.compute(*wanted, scheduler="sync")
    for result, each in zip(dask.compute(*wanted), expected, strict=True):
        np.testing.assert_array_equal(result, each, strict=True)
    assert not optimized


def test_blocks_and_chains_become_one_task(client, tasks):
    x = da.ones((8, 4), chunks=(2, 4)).persist()
    y = x[:, 0].persist()
    tasks.clear()
    inner = np.exp(x.dot(np.ones(4)))
    gradient = x.T.dot(inner * inner - y)
    np.testing.assert_allclose(gradient.compute(), np.full(4, 8 * (np.exp(8) - 1)))
    assert len(tasks) == 4 + 1 + 1  # The chunks, their sum, and its future.


def test_only_the_blocks_that_are_needed_run_and_each_once(client, noted):
    rows = da.from_array(np.arange(8), chunks=2).map_blocks(noted, meta=np.empty(0, int))
    assert (da.ones((6, 8), chunks=2) * rows)[:, :4].sum().compute() == 6 * 6
    assert noted.count() == 2


def test_blocks_that_are_made_from_nothing_are_never_stored(client, tasks):
    product = da.ones((4, 4), chunks=2) @ (da.full((4, 4), 2.0, chunks=2) + 1).T
    assert product.sum().compute() == 16 * 12
    assert not {"ones_like", "full_like", "add", "transpose"} & set(tasks)


def test_delayed_sources_stay_tasks_of_their_own(client, tasks):
    sources = [dask.delayed(np.full)(2, n) for n in range(3)]
    assert sum(da.from_delayed(each, (2,), int) for each in sources).sum().compute() == 6
    assert tasks.count("full") == 3


def test_a_chain_does_not_gather_all_of_its_data_in_one_task(client, tasks):
    x = da.zeros(2, chunks=2)
    for n in range(40):
        x = (x + da.from_array(np.full(2, n), chunks=2))[::-1]
    assert x.compute().tolist() == [780, 780]
    assert 5 <= len(tasks) <= 8


@pytest.mark.parametrize("held_by_dask", [False, True])
def test_a_result_is_found_whoever_has_fused_it(client, optimized, noted, held_by_dask):
    def through_dask(array):
        with dask.config.set(array_optimize=lambda *args: da.optimize(*args)):
            return array.persist()

    first, second = (through_dask, da.Array.persist)[:: 1 if held_by_dask else -1]
    x = da.from_array(np.ones((4, 4)), chunks=2)
    lazy = (x[::-1] + 1).map_blocks(noted, meta=x._meta).sum(axis=0)
    held = first(lazy)
    wait(held)
    assert second(lazy * 2).compute().tolist() == [16] * 4
    assert (noted.count(), len(optimized)) == (4, 1)


def test_a_slice_of_a_file_reads_only_that_slice(client, optimized):
    class File:
        shape, dtype, ndim = (100,), np.dtype(int), 1

        def __getitem__(self, index):
            values = np.arange(100)[index]
            assert len(values) <= 3
            return values

    x = da.from_array(File(), chunks=50, name=False, inline_array=True, meta=np.empty(0, int))
    assert x[10:13].compute().tolist() == [10, 11, 12]
    in_memory = da.from_array(np.arange(100), chunks=50, lock=True)
    assert in_memory[10:13].compute().tolist() == [10, 11, 12]
    assert len(optimized) == 1


def test_dask_optimizes_a_graph_if_it_is_told_how(client, optimized):
    x = da.ones(4, chunks=2)
    with dask.annotate(retries=1):
        annotated = x + 1
    assert annotated.sum().compute() == 8
    assert (x + 1).sum().compute(optimize_graph=False) == 8
    with dask.config.set({"optimization.fuse.active": False}):
        assert (x + 1).sum().compute() == 8
    assert len(optimized) == 3


def test_delayed_calls_are_culled_and_not_fused(client, optimized, tasks):
    first = dask.delayed(abs)(-1)
    pair = dask.delayed(divmod)(dask.delayed(pow)(first, 2), 1)
    middle = Delayed(first.key, pair.dask, layer=first.key)
    assert (middle.compute(), tasks) == (1, ["abs", "abs"])
    assert (pair.compute(), tasks[2:]) == ((1, 0), ["abs", "pow", "divmod", "divmod"])
    assert not optimized


def test_a_layer_of_a_later_dask_makes_its_own_blocks(client):
    x = da.ones(4, chunks=2) + 1
    layer = x.dask.layers[x.name]
    layer._cached_dict = {"dsk": {(x.name, i): (np.zeros, 2) for i in range(2)}}
    layer.unknown_setting = True
    assert x.sum().compute() == 0


@pytest.mark.parametrize("use", ["twice", "beside a contraction"])
def test_a_block_is_not_repeated_where_dask_computes_it_once(client, noted, use):
    x = da.ones(6, chunks=2).map_blocks(noted, meta=np.empty(0))
    if use == "twice":
        result = da.blockwise(np.multiply.outer, "ij", x, "i", x, "j", dtype=float)
    else:
        y = da.ones((6, 1), chunks=2)
        outer = lambda column, rows: column[:, None] * rows.sum(1)
        result = da.blockwise(outer, "ij", x, "i", y, "jk", concatenate=True, dtype=float)
    assert result.sum().compute() == 36
    assert noted.count() == 3
