"""cudacluster.Client where a library expects distributed's."""

import asyncio
import contextlib
import inspect
import io
import logging

import dask
import distributed
import pytest
from dask._task_spec import TaskRef

import cudacluster
from conftest import HOST
from cudacluster import CancelledError, Client
from support import object_bytes, pass_gate, start_script, wait_until


class Counter:
    def __init__(self, start):
        self.count = start

    def add(self):
        self.count += 1
        return self.count


def test_distributed_takes_the_client_and_its_futures_without_a_gateway():
    with Client(n_workers=1, serves_distributed=False, **HOST) as client:
        assert isinstance(client, distributed.Client)
        assert distributed.get_client() is distributed.default_client() is client
        good, bad = client.submit(abs, -1), client.submit(int, "seven")
        assert isinstance(good, distributed.Future) and not isinstance(good, TaskRef)
        assert distributed.wait({"both": [good, bad]}).done == {good, bad}
        results = dict(distributed.as_completed([good, bad], with_results=True, raise_errors=False))
        assert (results[good], results[bad][0]) == (1, ValueError)
        distributed.fire_and_forget(good)

        async def locate():
            total = await client.compute(dask.delayed(sum)([good, good]))
            return total, await client.scheduler.who_has(keys=[good.key])

        assert client.sync(locate) == (2, {good.key: list(client.nthreads())})
        good.cancel()
        with pytest.raises(CancelledError):
            distributed.wait(good)
        with pytest.raises(cudacluster.ClusterError, match="has no gateway"):
            client.get_metadata("anything")
        assert not hasattr(client, "no_such_method")


def test_two_futures_with_one_key_stay_apart(client):
    first, second = client.submit(abs, -1, key="same"), client.submit(abs, -2, key="same")
    assert dask.delayed(list)([first, second]).compute() == [1, 2]
    queue = cudacluster.Queue()
    queue.put(first), queue.put(second)
    del first, second
    taken = queue.get(batch=2)
    assert [type(each) for each in taken] == [cudacluster.Future] * 2
    assert (taken[0].key, client.gather(taken)) == ("same", [1, 2])


def test_the_gateway_lets_go_of_a_future_with_the_program(client):
    future = client.submit(bytes, 2**20)
    distributed.wait(future)
    key = future.key
    assert client.run_on_scheduler(lambda dask_scheduler: key in dask_scheduler.tasks)
    del future
    wait_until(lambda: object_bytes(client) == 0)


def test_our_calls_take_the_futures_of_distributed(client, stock):
    theirs = stock.submit(abs, -3, pure=False)
    assert client.submit(sum, [theirs, 1]).result() == 4
    assert client.submit(sum, [theirs, 2], pure=True).result() == 5
    assert client.compute(dask.delayed(abs)(theirs)).result() == 3
    assert client.gather([theirs, client.submit(int)]) == [3, 0]
    assert list(cudacluster.as_completed([theirs], with_results=True)) == [(theirs, 3)]
    assert cudacluster.wait(theirs).done == {theirs}


def test_dask_uses_a_client_of_distributed_while_that_is_the_current_one(client, stock):
    with stock.as_current():
        assert cudacluster.default_client() is stock
    token = distributed.client._current_client.set(stock)  # as `with stock` does
    assert dask.base.get_scheduler() == stock.get
    distributed.client._current_client.reset(token)


def test_an_actor_is_made_from_a_future_that_the_program_has_dropped(client):
    counter = client.submit(Counter, client.submit(abs, -10), actor=True).result()
    assert client.submit(lambda counter: counter.add().result(), counter).result() == 11


def test_the_progress_bar_of_distributed_follows_our_futures(client):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        distributed.progress(client.map(abs, range(3)), notebook=False)
    assert "100% Completed" in output.getvalue()


def test_an_asynchronous_client_uses_the_gateway_from_its_own_loop(shared_cluster, gate):
    async def main():
        async with Client(shared_cluster, asynchronous=True) as client:
            variable = cudacluster.Variable()
            await variable.set(client.submit(pass_gate, gate.path, "kept"))
            future = await variable.get()
            assert future.status == "pending"
            gate.open()
            assert await future == "kept"
            variable.delete()

    asyncio.run(main())


def test_a_program_pays_for_distributed_only_when_it_uses_it(tmp_path):
    text = """
        import sys, warnings
        import cudacluster

        with cudacluster.Client(n_workers=1, device="host", dashboard_address=None) as client:
            client.gather(client.map(abs, client.scatter([1, 2])))
            print({"asyncio", "distributed"} & sys.modules.keys())
            warn = cudacluster.warn
            print(isinstance(client, sys.modules["distributed"].Client))
            with warnings.catch_warnings(record=True) as caught:
                client.submit(warn, "from the first task").result()
            print([str(each.message) for each in caught if each.category is UserWarning])
    """
    output, _ = start_script(tmp_path, text).communicate()
    assert output.splitlines() == ["set()", "True", "['from the first task']"]


@pytest.mark.parametrize("is_open", [True, False])
def test_a_program_pays_for_dask_only_when_it_imports_it(tmp_path, is_open):
    text = f"""
        import os, sys
        import cudacluster

        with cudacluster.Client(n_workers=1, device="host", dashboard_address=None) as client:
            worker = client.submit(os.getpid).result()
            print("dask" in sys.modules)
            if not {is_open}:
                client.close()
            import dask
            print(dask.delayed(os.getpid)().compute() == worker)
        print(dask.config.get("scheduler", None))
    """
    output, _ = start_script(tmp_path, text).communicate()
    assert output.splitlines() == ["False", str(is_open), "None"]


def test_dasks_scheduler_is_the_clients_get(client):
    assert dask.base.get_scheduler() == client.get
    assert isinstance(dask.base.get_scheduler().__self__, distributed.Client)
    assert not isinstance(dask.utils.get_scheduler_lock(), distributed.Lock)


def test_the_gateway_lists_the_code_of_graphs_from_before_and_after_its_first_use(shared_cluster):
    def latest_code(dask_scheduler):
        return [frame.code for frame in dask_scheduler.computations[-1].code[0]]

    def first():
        dask.delayed(abs)(-1).compute()

    def second():
        client.compute(dask.delayed(abs)(-2)).result()

    settings = dask.config.set({"distributed.diagnostics.computations.nframes": 1})
    with settings, Client(shared_cluster, set_as_default=False) as client, client.as_current():
        for function in (first, second):
            function()
            assert client.run_on_scheduler(latest_code) == [inspect.getsource(function)]


def test_a_closed_client_raises_the_errors_of_both_packages(client):
    client.close()
    for kind in (ConnectionError, distributed.client.ClosedClientError):
        with pytest.raises(kind, match="is closed"):
            client.submit(abs, 1)


def test_an_address_from_dasks_settings_is_logged(shared_cluster, caplog, monkeypatch):
    address = shared_cluster.scheduler_address
    monkeypatch.setattr(logging.getLogger("distributed.client"), "handlers", [caplog.handler])
    with (
        caplog.at_level(logging.INFO, "distributed.client"),
        dask.config.set({"scheduler-address": address}),
        Client(),
    ):
        assert any(address in message for message in caplog.messages)
