"""The tests run on a build tree, named by CUDACLUSTER_PREFIX. Those of test_gpu.py need a GPU."""

import gc
import os
from pathlib import Path

import pytest

from cudacluster import Client, LocalCUDACluster
from support import Gate

BUILD = Path(os.environ["CUDACLUSTER_PREFIX"])
HOST = {"device": "host", "dashboard_address": None}


def pytest_collection_finish():
    """The imported modules stay to the end, so the garbage collector need not visit them again."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def shared_cluster():
    with LocalCUDACluster(n_workers=2, resources={"licence": 1}, **HOST) as cluster:
        yield cluster


@pytest.fixture
def client(shared_cluster):
    with Client(shared_cluster) as client:
        yield client


@pytest.fixture
def own_client():
    """A client with a cluster of its own, for a test that harms its cluster."""
    with Client(n_workers=2, **HOST) as client:
        yield client


@pytest.fixture
def gate(tmp_path):
    gate = Gate(tmp_path / "gate")
    yield gate
    gate.open()


@pytest.fixture
def stock(shared_cluster):
    """distributed's own client, which is Dask's default while it is open."""
    import distributed

    with distributed.Client(shared_cluster.scheduler_address) as client:
        yield client


@pytest.fixture(params=["client", "stock"])
def either(request):
    return request.getfixturevalue(request.param)
