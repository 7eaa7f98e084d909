"""Gangs of Python tasks, and collectives on NumPy's arrays."""

import os
import signal
from concurrent.futures import CancelledError

import numpy as np
import pytest

from conftest import BUILD, HOST
from cudacluster import Client, LocalCUDACluster, gang, get_client
from support import pass_gate, start_script, wait_until

N = 3


@pytest.fixture(scope="module")
def shared_cluster():
    """Other files do not get this one, since a worker is killed."""
    with LocalCUDACluster(n_workers=N, threads_per_worker=2, preload="numpy", **HOST) as cluster:
        yield cluster


def operands(dtype, shape=(6, 2)):
    return [np.random.default_rng(rank).integers(0, 4, shape).astype(dtype) for rank in range(N)]


def assert_results(client, futures, expected):
    for result, wanted in zip(client.gather(futures), expected, strict=True):
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, wanted, strict=True)


def test_each_member_has_its_rank_its_items_and_a_worker_of_its_own(client):
    def describe(letter, number, *, mark):
        return gang.rank(), gang.size(), letter, number, mark, os.getpid()

    numbers = client.map(abs, [-7, -8, -9])
    results = client.gather(client.submit_gang(describe, "abc", numbers, mark=numbers[0]))
    assert [each[:-1] for each in results] == [(r, N, "abc"[r], 7 + r, 7) for r in range(N)]
    assert len({each[-1] for each in results}) == N


def test_without_iterables_a_gang_has_the_given_size_or_that_of_its_workers(client):
    two = list(client.nthreads())[:2]
    assert client.gather(client.submit_gang(gang.rank)) == list(range(N))
    assert client.gather(client.submit_gang(gang.size, n_members=1)) == [1]
    pids = client.gather(client.submit_gang(os.getpid, workers=two))
    assert sorted(pids) == sorted(client.run(os.getpid, workers=two).values())


def test_a_member_may_be_a_coroutine_or_use_the_gang_on_a_thread(client):
    async def member():
        import asyncio

        return await asyncio.to_thread(gang.allreduce, np.int64(gang.rank() + 1))

    results = client.gather(client.submit_gang(member))
    assert results == [6] * N and type(results[0]) is np.int64


def test_a_large_keyword_reaches_every_member(client):
    table = np.arange(100_000)
    futures = client.submit_gang(lambda table: int(table[gang.rank() - N]), table=table)
    assert client.gather(futures) == table[-N:].tolist()


def test_a_member_may_wait_for_a_gang_of_its_own(client):
    def outer():
        inner = get_client().submit_gang(gang.size, n_members=2) if gang.rank() == 0 else []
        return get_client().gather(inner), gang.allreduce(np.int32(1)), gang.size()

    assert client.gather(client.submit_gang(outer)) == [([2, 2], N, N), ([], N, N), ([], N, N)]


def test_a_task_beside_a_member_is_no_member(client, gate):
    members = client.submit_gang(pass_gate, [gate.path] * N)
    gate.await_arrival()
    with pytest.raises(RuntimeError, match="submit_gang"):
        client.submit(gang.rank).result()
    gate.open()
    assert client.gather(members) == [None] * N


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda c: c.submit_gang(7), TypeError, "not callable"),
        (lambda c: c.submit_gang(max, [1, 2], [1]), ValueError, "2 members, and an iterable has 1"),
        (lambda c: c.submit_gang(abs, [1], n_members=2), ValueError, "2 members"),
        (lambda c: c.submit_gang(abs, []), ValueError, "from 1 to 1024 members, not 0"),
        (lambda c: c.submit_gang(dict, n_members=10**12), ValueError, "from 1 to 1024"),
        (lambda c: c.submit_gang(dict, n_members=1.5), TypeError, "integer"),
        (lambda c: c.submit_gang(dict, key="k"), TypeError, "the option 'key'"),
        (lambda c: c.allreduce([]), ValueError, "not 0"),
        (lambda c: c.allreduce([1], "mean"), ValueError, "'mean', and not one of sum"),
        (lambda c: c.allgather([1], axis=1), TypeError, "allgather.*'axis'"),
        (lambda c: gang.rank(), RuntimeError, "submit_gang"),
    ],
)
def test_a_wrong_call_is_refused_at_once(client, call, error, message):
    with pytest.raises(error, match=message):
        call(client)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "i8", "f2", "f4", "f8"])
def test_allreduce_keeps_the_dtype_and_the_shape(client, dtype):
    arrays = operands(dtype)
    futures = client.scatter(arrays)
    for op in ("sum", "prod", "min", "max"):
        expected = getattr(np, op)(arrays, axis=0).astype(dtype)
        assert_results(client, client.allreduce(futures, op), [expected] * N)


@pytest.mark.parametrize(
    ("array", "op", "expected"),
    [
        (np.array([1.5, -3]), "avg", np.array([1.5, -3])),
        (np.array([1 + 2j], "c8"), "sum", np.array([3 + 6j], "c8")),
        (np.array([True, False]), "max", np.array([True, False])),
        (np.array(2), "sum", np.array(6)),
        (np.ones((0, 4), "f4"), "sum", np.ones((0, 4), "f4")),
        (np.broadcast_to(2.0, (400, 300)), "sum", np.full((400, 300), 6.0)),
    ],
)
def test_allreduce_takes_the_less_common_arrays(client, array, op, expected):
    assert_results(client, client.allreduce([array] * N, op), [expected] * N)


def test_the_members_arrays_may_differ_in_their_order_in_memory(client):
    def member():
        array = np.arange(6).reshape(2, 3)
        forms = array, np.asfortranarray(array), array.repeat(2, axis=1)[:, ::2]
        return gang.allreduce(forms[gang.rank()])

    assert_results(client, client.submit_gang(member), [N * np.arange(6).reshape(2, 3)] * N)


@pytest.mark.parametrize("dtype", ["f4", "?", "c16", ">i4", "M8[s]"])
def test_the_collectives_that_move_data_take_any_plain_dtype(client, dtype):
    arrays = operands(dtype)
    futures = client.scatter(arrays)
    assert_results(client, client.broadcast(futures[1]), [arrays[1]] * N)
    assert_results(client, client.allgather(futures), [np.concatenate(arrays, dtype=dtype)] * N)
    parts = zip(*(np.split(each, N) for each in arrays))
    assert_results(
        client, client.alltoall(futures), [np.concatenate(p, dtype=dtype) for p in parts]
    )


def test_reduce_scatter_cuts_the_first_axis(client):
    arrays = operands("f8", (3000, 50))
    assert_results(client, client.reduce_scatter(arrays), np.split(sum(arrays), N))


def test_a_member_broadcasts_from_any_root_and_gathers_scalars(client):
    def member():
        ranks = gang.allgather(np.int16(gang.rank()))
        gang.barrier()
        return gang.broadcast(ranks * 2 if gang.rank() == 2 else None, root=2)

    assert_results(client, client.submit_gang(member), [np.array([0, 2, 4], "i2")] * N)


@pytest.mark.parametrize(
    ("name", "odd", "error", "message"),
    [
        ("allreduce", np.ones((2, 6)), ValueError, r"float64\[2, 6\]"),
        ("allgather", np.ones((6, 2), "i8"), ValueError, r"int64\[6, 2\]"),
        ("allreduce", np.ones((6, 2), "?"), TypeError, "bool cannot be reduced by 'sum'"),
        ("allreduce", np.ones((6, 2), ">f8"), TypeError, "cannot be reduced"),
        ("allgather", np.ones((6, 2), "O"), TypeError, "an array of object"),
        ("allreduce", [1.0], TypeError, "not list"),
        ("alltoall", np.ones(4), ValueError, "cannot be cut into 3 parts"),
        ("reduce_scatter", np.array(1.0), ValueError, "cannot be cut into 3 parts"),
    ],
)
def test_one_odd_array_fails_every_future(client, name, odd, error, message):
    for future in getattr(client, name)([np.ones((6, 2)), odd, np.ones((6, 2))]):
        with pytest.raises(error, match=message):
            future.result()


def test_every_future_has_the_exception_of_the_member_that_failed(client):
    def member():
        if gang.rank() == 1:
            raise KeyError("the cause")
        gang.barrier()

    for future in client.submit_gang(member):
        with pytest.raises(KeyError, match="the cause"):
            future.result()


def test_a_failed_member_is_not_retried_and_the_error_says_why(client):
    futures = client.submit_gang(lambda: 1 / 0)
    assert isinstance(futures[0].exception(), ZeroDivisionError)
    with pytest.raises(Exception, match="cannot be run again.* a gang"):
        client.retry(futures)


def test_a_member_that_returns_early_fails_the_gang(client):
    futures = client.submit_gang(lambda: gang.rank() == 1 or gang.barrier())
    with pytest.raises(ValueError, match="return"):
        futures[1].result()


def test_members_see_that_their_gang_is_cancelled(client, tmp_path):
    def member():
        (tmp_path / f"started{gang.rank()}").touch()
        wait_until(gang.is_aborted)
        (tmp_path / f"aborted{gang.rank()}").touch()

    futures = client.submit_gang(member)
    wait_until(lambda: len(list(tmp_path.glob("started*"))) == N)
    client.cancel(futures)
    wait_until(lambda: len(list(tmp_path.glob("aborted*"))) == N)
    with pytest.raises(CancelledError):
        futures[0].result()


def test_host_workers_have_no_nccl_and_go_on_without(client):
    def member():
        try:
            return gang.nccl_communicator()
        except RuntimeError as error:
            return "NCCL" in str(error), gang.allreduce(np.int8(1))

    assert client.gather(client.submit_gang(member)) == [(True, N)] * N


def test_a_gang_runs_again_from_its_inputs_when_a_member_is_killed(client, tmp_path):
    def member(array):
        for step in range(4):
            array += gang.allreduce(array)
            if (gang.rank(), step) == (1, 2) and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
        return array

    futures = client.submit_gang(member, client.map(np.full, [10_000] * N, [2] * N))
    assert_results(client, futures, [np.full(10_000, 2 * (N + 1) ** 4)] * N)
    assert (tmp_path / "killed").exists()


def test_arrays_stay_in_their_memory_on_cuda_workers(monkeypatch, tmp_path):
    if not (BUILD / "tests/fake_cuda").exists():
        pytest.skip("the build has no CUDA")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/fake_cuda"), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_CUDA_GPUS", "2")
    monkeypatch.setenv("FAKE_CUDA_STATE", str(tmp_path))
    monkeypatch.setenv("FAKE_CUDA_DELAY", "copy=20")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")

    def make(value):
        import cupy

        return cupy.asarray(np.full(4096, value, "u1"))

    def read(array):
        library = type(array).__module__
        return library, np.unique(array.get() if library == "cupy" else array).tolist()

    with Client(device="cuda", preload="mock_cupy", dashboard_address=None) as client:
        on_gpu, on_host = client.map(make, [1, 2]), np.full(4096, 4, "u1")
        futures = [
            *client.allreduce(on_gpu),
            *client.broadcast(on_gpu[1]),
            *client.allreduce([on_host, on_host]),
            *client.allgather([on_gpu[0], on_host]),
        ]
        assert client.gather(client.map(read, futures)) == [
            *[("cupy", [3])] * 2,
            *[("cupy", [2])] * 2,
            *[("numpy", [8])] * 2,
            *[("cupy", [1, 4]), ("numpy", [1, 4])],
        ]
        if (BUILD / "tests/fake_cuda/libnccl.so.2").exists():
            assert all(client.gather(client.submit_gang(gang.nccl_communicator)))


def test_a_program_without_gangs_imports_only_the_clients_methods(tmp_path):
    script = start_script(
        tmp_path,
        """
        import sys, cudacluster.nested, cudacluster._worker.execution
        print(*sorted(name for name in sys.modules if "gang" in name or "collectives" in name))
        """,
    )
    assert script.communicate()[0].split() == ["cudacluster._gang", "cudacluster._gang.methods"]
