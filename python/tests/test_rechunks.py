"""Rechunks of arrays, which pass through levels of blocks."""

import itertools
import math

import dask
import dask.array as da
import numpy as np
import pytest

from cudacluster._dask.exchange import levels
from cudacluster._dask.exchange.outputs import Split
from support import kill_worker_at_third_call


def has_splits(array):
    return any(isinstance(node, Split) for node in dict(array.dask).values())


def random_chunks(random, length):
    count = random.choice([1, 2, length // 3 + 1, length])
    cuts = np.sort(random.choice(np.arange(1, length), count - 1, replace=False))
    return tuple(np.diff([0, *cuts, length]).tolist())


def assert_blocks_are_of(cells, array):
    made = dask.get(dict(array.dask), list(dask.core.flatten(array.__dask_keys__())))
    for block, index in zip(made, da.core.slices_from_chunks(array.chunks), strict=True):
        assert type(block) is type(cells) and block.dtype == cells.dtype
        assert block.tolist() == cells[index].tolist()


def test_random_chunks_get_their_cells(client, monkeypatch):
    monkeypatch.setattr(levels, "MOST_BRANCHES", 3)
    n_ours = 0
    for seed in range(100):
        random = np.random.default_rng(seed)
        shape = random.integers(2, 24, 2) if seed % 3 else random.integers(2, 9, 3)
        cells = random.integers(1000, size=shape)
        cells = np.ma.masked_less(cells, 100) if seed % 5 == 0 else cells
        old, new = (tuple(random_chunks(random, n) for n in shape) for _ in range(2))
        limit = int(random.choice([8, 400, 10**6]))
        array = da.from_array(cells, old).rechunk(new, threshold=0.5, block_size_limit=limit)
        assert array.chunks == new
        assert_blocks_are_of(cells, array)
        n_ours += has_splits(array)
    assert n_ours > 33


@pytest.mark.parametrize("most_cells", [1, 4 * 10**6, 10**12])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((1000, -1), (-1, 1000)),
        ((997, -1), (-1, 1301)),
        ((100, -1), (-1, 100)),
        ((500, 300_000), (700_000, 900)),
    ],
)
def test_blocks_are_bounded_and_pieces_are_few(old, new, most_cells):
    old, new = (da.core.normalize_chunks(each, (10**6, 10**6)) for each in (old, new))
    plan = levels.plan(old, new, most_cells * 1000, 2)
    sizes = [math.prod(np.diff(bounds).max() for bounds in level) for level in plan]
    assert max(sizes) <= max(most_cells * 1000, sizes[0], sizes[-1])
    n_chunks = max(math.prod(map(len, each)) for each in (old, new))
    for first, second in itertools.pairwise(plan):
        assert math.prod(len({*a, *b}) - 1 for a, b in zip(first, second)) <= 40 * n_chunks


def test_no_block_is_cut_into_very_many_pieces():
    plan = levels.plan(((1, 1, 1), (70_000,)), ((3,), (1,) * 70_000), 1, 2)
    counts = [len(level[1]) - 1 for level in plan]
    assert max(b / a for a, b in itertools.pairwise(counts)) <= 1024


def test_rows_become_columns_on_the_cluster(client):
    cells = np.arange(400 * 400.0).reshape(400, 400)
    array = (da.from_array(cells, (10, -1)) + 1).rechunk((-1, 10))
    assert len(array.dask.layers[array.name]) < 2 * 40
    np.testing.assert_array_equal(array.compute(), cells + 1)
    np.testing.assert_array_equal((array.persist() * 2)[:, 35].compute(), (cells[:, 35] + 1) * 2)
    np.testing.assert_array_equal((array * 2)[:, 35].compute(), (cells[:, 35] + 1) * 2)


def test_an_output_needs_only_the_chunks_that_it_overlaps(client):
    array = da.ones((200, 200), chunks=(5, 100), name="input").rechunk((100, 5))
    assert has_splits(array)
    needed, _ = dask.optimization.cull(dict(array.dask), [(array.name, 0, 0)])
    assert {key[1:] for key in needed if key[0] == "input"} == {(i, 0) for i in range(20)}


def test_an_axis_of_unknown_lengths_is_left_as_it_is(client):
    cells = np.arange(6 * 12 * 12).reshape(6, 12, 12)
    array = da.from_array(cells, (2, 1, -1))
    array = array[array[:, 0, 0] != 144].rechunk({1: -1, 2: 1})
    assert has_splits(array)
    np.testing.assert_array_equal(array.compute(), np.delete(cells, 1, 0))


def test_other_schedulers_and_simple_rechunks_get_dasks_own_graph(client):
    array = da.ones((40, 40), chunks=(1, -1))
    assert has_splits(array.rechunk((-1, 1)))
    assert not has_splits(array.rechunk((3, 20)))
    assert not has_splits(array.rechunk(((0, 40), 1)))
    with dask.config.set(scheduler="threads"):
        assert not has_splits(array.rechunk((-1, 1)))


def test_pieces_are_made_again_after_the_loss_of_a_worker(own_client, tmp_path):
    cells = np.arange(600 * 600.0).reshape(600, 600)
    array = da.from_array(cells, (40, -1)).rechunk((-1, 40))
    array = array.map_blocks(kill_worker_at_third_call, str(tmp_path / "calls"), meta=cells[:0, :0])
    np.testing.assert_array_equal(array.compute(), cells)
