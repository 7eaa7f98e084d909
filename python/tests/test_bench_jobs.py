"""The jobs of tests/bench/python_jobs.py, at a tiny size. A benchmark must get the right answer."""

import importlib
from pathlib import Path

import cloudpickle
import dask
import pytest

from cudacluster import wait

SHRINK = 100


@pytest.fixture
def jobs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tests" / "bench")
    module = importlib.import_module("python_jobs")
    cloudpickle.register_pickle_by_value(module)  # The workers are up, and lack that path.
    yield module
    cloudpickle.unregister_pickle_by_value(module)


def test_jobs_on_futures_give_their_known_answers(jobs, client):
    context = jobs.Context(client, wait, "numpy", SHRINK)
    assert jobs.tasks(context)() == sum(range(jobs.N_TASKS + 1))
    assert jobs.chain(context)() == jobs.N_TASKS
    assert jobs.round_trip(context)() == sum(range(jobs.N_ROUND_TRIPS + 1))
    assert jobs.transfer(context)() == sum(range(4))


def test_the_other_jobs_agree_with_the_same_work_on_whole_arrays(jobs, client):
    for job in [*jobs.JOBS_WITHOUT_CLUSTER, jobs.spill]:
        with dask.config.set(scheduler="sync"):
            expected = job(jobs.Context(None, lambda _: None, "numpy", SHRINK, is_whole=True))()
        answer = job(jobs.Context(client, wait, "numpy", SHRINK))()
        assert answer == pytest.approx(expected, rel=1e-4), job.__name__
