"""Actors, and tasks that a library places on chosen workers."""

import gc
import os
import signal

import dask
import distributed
import pytest

from support import pass_gate, wait_until


class Counter:
    n = 0

    def add(self, amount):
        self.n += amount
        return self.n

    async def add_to(self, other):
        return await other.add(self.n)


class Noted(Counter):
    def __init__(self, path, may_start=True):
        with open(path, "a") as file:
            file.write("x")
        if not may_start:
            raise ValueError("it may not start")


def feed(counter):
    return counter.add(1).result()


def n_actors(client):
    return sum(client.run(lambda dask_worker: len(dask_worker.state.actors)).values())


def has_no_actors(client):
    gc.collect()  # Each call of a distributed.Actor leaves it in a cycle.
    return n_actors(client) == 0


@pytest.mark.parametrize("kind", ["client", "stock"])
def test_an_actor_serves_clients_tasks_and_actors_and_goes_with_its_future(kind, request):
    client = request.getfixturevalue(kind)
    workers = list(client.nthreads())
    futures = [client.submit(Counter, actor=True, workers=[each]) for each in workers]
    first, second = client.gather(futures)
    assert first.add(1).result() == 1
    fed = [client.submit(feed, futures[0], workers=[each], pure=False) for each in workers * 2]
    fed.append(client.submit(feed, first, pure=False))
    assert sorted(client.gather(fed)) == [2, 3, 4, 5, 6]
    assert first.add_to(second).result() == second.n == 6
    assert n_actors(client) == 2
    del futures, first, second
    wait_until(lambda: has_no_actors(client))


def test_an_actor_inside_a_graph_lasts_for_its_readers(stock):
    counter = dask.delayed(Counter)()
    fed = [dask.delayed(feed)(counter) for _ in range(4)]
    assert dask.delayed(sum)(fed).compute(actors=counter) == 10
    wait_until(lambda: has_no_actors(stock))


def test_a_failed_constructor_is_retried(stock, tmp_path):
    future = stock.submit(Noted, tmp_path / "made", False, actor=True, retries=1)
    assert isinstance(future.exception(), ValueError)
    assert (tmp_path / "made").read_text() == "xx"


def test_an_actors_future_is_usable_while_the_gateway_starts(own_client):
    assert own_client.gather(own_client.submit(Counter, actor=True)).add(1).result() == 1


def test_a_dead_workers_actor_fails_and_only_a_preferring_task_moves(own_client, tmp_path, gate):
    with distributed.Client(own_client.cluster) as stock:
        (address, pid), _ = stock.run(os.getpid).items()
        future = stock.submit(
            Noted, tmp_path / "made", actor=True, workers=[address], allow_other_workers=True
        )
        actor = future.result()
        options = {"workers": [address], "pure": False}
        pinned = stock.submit(pass_gate, gate.path, **options)
        gate.await_arrival()
        preferring = [
            each.submit(os.getpid, allow_other_workers=True, **options)
            for each in (stock, own_client)
        ]
        assert stock.submit(abs, -1, workers=["nobody"], allow_other_workers=True).result() == 1
        assert not any(each.done() for each in preferring)
        os.kill(pid, signal.SIGKILL)
        gate.open()
        assert pid not in [each.result() for each in preferring]
        assert pinned.exception() is not None
        with pytest.raises((OSError, RuntimeError), match="Actor"):
            actor.add(1).result()
        assert stock.submit(feed, future).exception() is not None
        by_address = stock.submit(lambda key: feed(distributed.Actor(Noted, address, key)), "lost")
        assert "worker is gone" in str(by_address.exception())
        with pytest.raises(OSError, match="nobody listens"):
            stock.sync(distributed.comm.connect, address, timeout=600)
        assert (tmp_path / "made").read_text() == "x"
