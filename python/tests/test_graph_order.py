"""The order in which the cluster runs a Dask graph."""

import itertools

import dask
import pytest

from conftest import HOST
from cudacluster import Client

N_CHUNKS = 32


def note(path, event, *inputs):
    with open(path, "a") as log:
        print(event, file=log)
    return 1


def tree_sum(terms):
    while len(terms) > 1:
        terms = [dask.delayed(sum)(terms[i : i + 4]) for i in range(0, len(terms), 4)]
    return terms[0]


@pytest.mark.parametrize("has_file", [False, True], ids=["made", "one array from a file"])
def test_sums_of_products_hold_few_chunks(tmp_path, has_file):
    """An array that is read from a file lies deeper in the graph than one that is made."""
    path, step = str(tmp_path / "log"), dask.delayed(note)
    files = [step(path, "open")] * has_file
    u = [step(path, "make", *files) for _ in range(N_CHUNKS)]
    v = [step(path, "make") for _ in range(N_CHUNKS)]
    pairs = [(u, u), (v, v), (u, v)]
    sums = [
        tree_sum([step(path, f"read{len({id(x), id(y)})}", a, b) for a, b in zip(x, y)])
        for x, y in pairs
    ]
    with Client(n_workers=1, **HOST):
        assert dask.compute(*sums) == (N_CHUNKS,) * 3
    # Each chunk is owed two reads.
    changes = {"open": 0, "make": 2, "read1": -1, "read2": -2}
    owed = itertools.accumulate(map(changes.get, (tmp_path / "log").read_text().split()))
    assert max(owed) <= 2 * 4
