"""Dask's graphs on a host worker that fuses steps as a CUDA worker does."""

import operator
import traceback

import dask.array as da
import numpy as np
import pytest

import host_kernels
import kernel_cases as cases
from cudacluster import Client, wait
from cudacluster._kernels import runs
from kernel_cases import assert_same


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=1, device="host", dashboard_address=None) as client:
        client.run(host_kernels.install)
        yield client


def launches_on(client):
    return sum(client.run(cases.count_launches).values())


def rehearse(client, arrays):
    client.run(host_kernels.set_rehearsing, True)
    client.gather(client.compute(arrays))
    client.run(host_kernels.set_rehearsing, False)


def test_random_graphs_agree_with_dask(client):
    seeds = range(24)
    rehearse(client, [cases.graph_case(seed, np, variant=1)[0] for seed in seeds])
    before = launches_on(client)
    cases.check_graphs(client, np, seeds)
    assert launches_on(client) > before + len(seeds)


def forbid_runs(is_forbidden):
    """Only a task that is not lowered as a whole calls a run."""
    if is_forbidden:
        runs.Run.kept_call = runs.Run.__call__
        del runs.Run.__call__
    else:
        runs.Run.__call__ = runs.Run.kept_call


def test_tasks_of_known_steps_make_no_array(client):
    def results(seed):
        data = cases.values(seed, (60, 60), "f8")
        x = da.from_array(data, 25).map_blocks(np.array).persist()
        wait(x)
        found = [(x + x.T).sum(), abs((x - x.mean(0)) / x.std(0)).mean(), x.T[1:].rechunk((-1, 7))]
        return found, [
            (data + data.T).sum(),
            abs((data - data.mean(0)) / data.std(0)).mean(),
            data.T[1:],
        ]

    rehearse(client, results(0)[0])
    client.run(forbid_runs, True)
    try:
        for array, expected in zip(*results(1)):
            assert_same(array.compute(), expected)
    finally:
        client.run(forbid_runs, False)


def test_products_with_a_vector_agree_with_dask(client):
    before = launches_on(client)
    assert_same(cases.gradient(np).compute(), cases.by_dask(cases.gradient(np)))
    assert launches_on(client) > before


def test_a_failing_step_has_its_own_traceback(client):
    x = da.ones(4, chunks=2).map_blocks(lambda block: np.ones(3), dtype="f8").persist()
    with pytest.raises(ValueError, match="could not be broadcast") as caught:
        operator.add(x, da.ones(4, chunks=2)).sum().compute()
    assert "_kernels" not in "".join(traceback.format_tb(caught.tb)).replace("tests/kernels", "")
