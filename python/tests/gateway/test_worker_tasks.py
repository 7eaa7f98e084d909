"""What distributed offers inside a task, whichever client has submitted it."""

import asyncio
import ctypes
import logging
import os
import sys
import threading

import distributed
import pytest
from distributed import get_client, get_worker, rejoin, secede, worker_client

from conftest import BUILD, HOST
from cudacluster import Client
from support import pass_gate, wait_until


def test_a_task_knows_its_worker_and_its_key(either):
    def look():
        worker, thread_state = get_worker(), distributed.utils.thread_state
        assert thread_state.execution_state["worker"] is worker
        return worker.address, worker.state.nthreads, thread_state.key, worker.get_current_task()

    for address, n_threads in either.nthreads().items():
        for options in ({"key": ("look", address)}, {"pure": False}):
            future = either.submit(look, workers=[address], **options)
            assert future.result() == (address, n_threads, future.key, future.key)


def test_a_task_waits_for_children_on_its_own_only_thread(either):
    def by_hand():
        here = [get_worker().address]
        secede()
        value = get_client().submit(abs, -1, workers=here).result()
        rejoin()
        with worker_client() as outer, worker_client() as inner:
            assert inner is outer
            return value + inner.submit(abs, -2, workers=here).result()

    assert either.submit(by_hand).result() == 3


def test_secede_lets_another_task_run(either, gate):
    def wait_aside(path):
        secede()
        return pass_gate(path, 1)

    here = list(either.nthreads())[:1]
    waiting = either.submit(wait_aside, gate.path, workers=here)
    gate.await_arrival()
    assert either.submit(abs, -2, workers=here, pure=False).result() == 2
    gate.open()
    assert waiting.result() == 1


def test_a_coroutine_awaits_the_client_and_a_lock(either):
    async def parent():
        async with distributed.Lock("of a coroutine"):
            client = get_client()
            return await client.gather([client.submit(abs, -4, workers=[get_worker().address])])

    async def plain():
        await asyncio.sleep(0)
        return threading.current_thread().name

    assert either.submit(parent).result() == [4]
    assert either.submit(plain).result() != "dask-worker"


def test_reschedule_runs_the_task_again(either, tmp_path):
    def hesitate(path):
        with open(path, "ab", buffering=0) as calls:
            calls.write(b"x")
            if calls.tell() < 3:
                raise distributed.Reschedule
            return calls.tell()

    assert either.submit(hesitate, tmp_path / "calls").result() == 3


def test_prints_warnings_and_logs_arrive_before_the_result(stock, capsys, caplog):
    def speak():
        distributed.print("spoken", 1)
        distributed.warn("warned")
        logging.getLogger("spoken").error("logged")

    stock.forward_logging("spoken")
    with pytest.warns(UserWarning, match="warned"):
        stock.submit(speak).result()
    stock.unforward_logging("spoken")
    assert capsys.readouterr().out == "spoken 1\n"
    assert "logged" in caplog.messages


def test_call_stack_and_profile_show_a_running_task(either, gate):
    future = either.submit(pass_gate, gate.path, key="at-the-gate")
    gate.await_arrival()
    [stacks] = either.call_stack(future).values()
    assert "pass_gate" in stacks["at-the-gate"][-1]
    wait_until(lambda: "pass_gate" in str(either.profile()))


def test_importing_distributed_in_a_task_starts_nothing_until_the_worker_is_asked_for():
    def threads():
        __import__("distributed")
        return {each.name for each in threading.enumerate()}

    def key():
        module = sys.modules["distributed"]
        return module.get_worker().address, module.utils.thread_state.key

    with Client(n_workers=1, **HOST) as client:
        assert client.submit(lambda: "distributed" in sys.modules).result() is False
        assert "dask-worker" not in client.submit(threads).result()
        future = client.submit(key)
        assert future.result() == (*client.nthreads(), future.key)


def test_the_workers_loop_and_its_actors_have_its_gpu(monkeypatch):
    driver = BUILD / "tests/fake_cuda/libcuda.so.1"
    if not driver.exists():
        pytest.skip("the build has no CUDA")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver.parent), prepend=os.pathsep)
    monkeypatch.setenv("FAKE_CUDA_GPUS", "1")

    def context(dask_worker=None):
        found = ctypes.c_void_p()
        ctypes.CDLL(driver).cuCtxGetCurrent(ctypes.byref(found))
        return found.value

    class Probe:
        def look(self):
            return context()

    with Client(n_workers=1, device="cuda", dashboard_address=None) as client:
        of_tasks = client.submit(context).result()
        assert of_tasks is not None
        assert list(client.run(context).values()) == [of_tasks]
        assert client.submit(Probe, actor=True).result().look().result() == of_tasks
