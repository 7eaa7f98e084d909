"""Collectives on CuPy's arrays, by NCCL between two workers on one real GPU."""

import os
import signal

import pytest

from cudacluster import Client, gang

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=1, workers_per_gpu=2, dashboard_address=None, preload="cupy") as client:
        yield client


@pytest.mark.parametrize("dtype", ["i2", "u4", "f2", "f4", "c16"])
@pytest.mark.parametrize("length", [0, 4, 2**20])
def test_collectives_on_futures_keep_device_arrays(client, dtype, length):
    parts = [((cupy.arange(2 * length) + r) % 7).astype(dtype).reshape(2, length).T for r in (0, 1)]
    futures, total = client.scatter(parts), parts[0] + parts[1]
    halves = zip(*(cupy.split(each, 2) for each in parts))
    for results, expected in [
        (client.allreduce(futures), [total] * 2),
        (client.broadcast(futures[1]), [parts[1]] * 2),
        (client.allgather(futures), [cupy.concatenate(parts)] * 2),
        (client.reduce_scatter(futures), cupy.split(total, 2)),
        (client.alltoall(futures), map(cupy.concatenate, halves)),
    ]:
        for result, wanted in zip(client.gather(results), expected, strict=True):
            assert type(result) is cupy.ndarray and result.dtype == dtype
            cupy.testing.assert_array_equal(result, wanted)


@pytest.mark.parametrize("per_thread", [False, True])
def test_a_collective_is_in_order_on_the_current_stream(client, per_thread):
    def member():
        with cupy.cuda.Stream.ptds if per_thread else cupy.cuda.Stream(non_blocking=True):
            array = cupy.zeros(2**24, "f4")
            for _ in range(100):
                array += 1
            return cupy.unique(gang.allreduce(array) + 1).tolist()

    assert client.gather(client.submit_gang(member)) == [[201]] * 2


def test_the_same_workers_get_the_same_communicator(client):
    def member():
        return os.getpid(), gang.nccl_communicator()

    first, second = (dict(client.gather(client.submit_gang(member))) for _ in range(2))
    assert first == second and all(first.values())


def test_a_gang_runs_again_when_a_member_is_killed(client, tmp_path):
    def member():
        array = cupy.ones(2**20)
        for step in range(4):
            array = gang.allreduce(array)
            if (gang.rank(), step) == (1, 2) and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return cupy.unique(array).tolist()

    assert client.gather(client.submit_gang(member)) == [[16]] * 2
    assert (tmp_path / "killed").exists()
