"""The asynchronous client, whose loop goes on while it waits."""

import asyncio
import os
import signal
import traceback

import dask
import numpy as np
import pytest

from cudacluster import CancelledError, Client, as_completed, default_client, fire_and_forget, wait
from support import pass_gate, wait_until


@pytest.fixture
def run(shared_cluster):
    async def with_client(body):
        async with Client(shared_cluster, asynchronous=True) as client:
            await body(client)
        assert client.status == "closed"

    return lambda body: asyncio.run(with_client(body))


def test_values_of_any_size_are_awaited(run):
    async def body(client):
        large = await client.scatter(np.arange(100_000))
        assert await client.submit(len, large) == 100_000
        assert (await large.result()).sum() == np.arange(100_000).sum()
        assert await client.gather({"a": client.map(abs, [-1, -2])}) == {"a": [1, 2]}
        assert await client.compute(dask.delayed(abs)(-3), sync=True) == 3
        assert dask.delayed(abs)(-3).persist().compute() == 3  # as dask-ml does
        assert await client.get({"x": (abs, -4)}, "x") == 4
        assert list((await client.run(int)).values()) == [0, 0]
        assert await asyncio.to_thread(client.submit(abs, -5).result) == 5

    run(body)


def test_a_large_argument_is_sent_while_the_loop_goes_on(own_client, tmp_path):
    pids = list(own_client.run(os.getpid).values())

    async def body():
        async with Client(own_client.cluster, asynchronous=True) as client:
            array = np.ones(100_000)
            try:
                for pid in pids:
                    os.kill(pid, signal.SIGSTOP)
                total = client.submit(np.sum, array)
                array[:] = 0
            finally:
                for pid in pids:
                    os.kill(pid, signal.SIGCONT)
            assert await total == 100_000
            fire_and_forget(client.submit(np.save, tmp_path / "saved", np.ones(1_000_000)))

    asyncio.run(body())
    wait_until((tmp_path / "saved.npy").exists)


def test_as_completed_counts_a_future_as_waiting_until_the_loop_has_had_a_turn(run):
    async def body(client):
        futures = client.map(abs, [-1, -2])
        await wait(futures)
        ended = as_completed(futures)
        assert "waiting=2 done=0" in str(ended)
        assert {future async for future in ended} == set(futures)
        assert set(as_completed(futures)) == set(futures)

    run(body)


def test_the_loop_goes_on_during_a_wait_that_can_time_out(run, gate):
    async def body(client):
        slow = client.submit(pass_gate, gate.path, "slow")
        waiting = asyncio.ensure_future(wait(slow))
        with pytest.raises(TimeoutError, match="not ready"):
            await slow.result(timeout="10ms")
        with pytest.raises(TimeoutError, match="not ready"):
            await wait(slow, timeout=0.01)
        assert not waiting.done()
        gate.open()
        assert (await waiting).done == {slow}

    run(body)


def test_gather_raises_a_failure_while_other_tasks_run(run, gate):
    async def body(client):
        first, second = await client.nthreads()
        slow = client.submit(pass_gate, gate.path, workers=first)
        failing = client.submit(lambda: 1 / 0, workers=second)
        with pytest.raises(ZeroDivisionError) as caught:
            await client.gather([slow, failing])
        assert [each.name for each in traceback.extract_tb(caught.tb)] == ["body", "<lambda>"]
        assert isinstance(await failing.exception(), ZeroDivisionError)

    run(body)


def test_a_cancelled_future_does_not_cancel_the_coroutine_that_awaits_it(run, gate):
    async def body(client):
        future = client.submit(pass_gate, gate.path)
        waiting = asyncio.ensure_future(future.result())
        await client.cancel(future)
        with pytest.raises(CancelledError):
            await waiting
        assert not waiting.cancelled()

    run(body)


def test_async_for_yields_results_failures_and_late_additions(run):
    async def body(client):
        good, bad = client.submit(abs, -1), client.submit(int, "seven")
        stream, seen = as_completed([good, bad], with_results=True, raise_errors=False), {}
        async for future, result in stream:
            seen[future] = result
            if future is good:
                stream.add(late := client.submit(abs, -2))
        assert (seen[good], seen[bad][0], seen[late]) == (1, ValueError, 2)

    run(body)


def test_each_task_of_asyncio_has_its_own_default_client(shared_cluster):
    async def use(barrier):
        async with Client(shared_cluster, asynchronous=True) as client:
            await barrier.wait()
            assert default_client() is client
            await barrier.wait()

    async def main():
        barrier = asyncio.Barrier(2)
        await asyncio.gather(use(barrier), use(barrier))

    asyncio.run(main())


def test_a_client_that_cannot_connect_fails_where_it_is_awaited(tmp_path):
    async def main():
        client = Client(scheduler_file=tmp_path / "none", timeout=0.05, asynchronous=True)
        with pytest.raises(ConnectionError, match="await it"):
            client.submit(int)
        with pytest.raises((ConnectionError, TimeoutError), match="none"):
            await client
        assert client.status == "closed"

    asyncio.run(main())
