"""Submitting, gathering and waiting for tasks, and their exceptions."""

import asyncio
import os
import threading
import traceback
from concurrent.futures import CancelledError
from operator import add

import pytest

from conftest import BUILD
from cudacluster import (
    Client,
    ClusterError,
    KilledWorker,
    RemoteError,
    as_completed,
    get_client,
    progress,
    wait,
)
from cudacluster._serialization import by_value
from support import pass_gate, wait_until


def test_futures_are_replaced_wherever_they_are_in_the_arguments(client):
    x = client.submit(add, 1, 2)
    nested = client.submit(lambda a, b: (a["k"][0], b, x), {"k": [x]}, b=x)
    assert nested.result() == (3, 3, 3)


def test_map_takes_several_iterables_and_keywords(client):
    futures = client.map(lambda a, b, c: a * b + c, range(50), client.scatter(range(50)), c=1)
    assert client.gather(futures) == [i * i + 1 for i in range(50)]


@pytest.mark.parametrize("size", [0, 100, 300, 20_000, 70_000, 3_000_000])
def test_arguments_closures_and_results_have_any_size(client, size):
    text = "x" * size
    assert client.submit(lambda a: a + text, text).result() == text + text
    assert client.gather(client.map(lambda n: len(text) + n, [0, 1])) == [size, size + 1]
    assert client.submit(bytes, size).result() == bytes(size)


def test_keywords_that_are_not_for_the_scheduler_reach_the_function(client):
    given = {"batch_size": 32, "deadline": 1e-9, "timeout": 5}
    assert client.submit(dict, **given, pure=False, retries=1).result() == given
    (mapped,) = client.map(dict, [{}], **given)
    assert mapped.result() == {"deadline": 1e-9, "timeout": 5}


def test_a_coroutine_is_awaited(client):
    async def twice(n):
        await asyncio.sleep(0)
        return 2 * (1 // n) * n

    assert client.submit(twice, 1).result() == 2
    assert list(client.run(twice, 1).values()) == [2, 2]
    assert client.get({"a": (twice, 1), "b": (add, "a", 1)}, "b") == 3
    with pytest.raises(ZeroDivisionError):
        client.submit(twice, 0).result()


def test_code_from_another_python_is_refused_and_harms_no_worker(client, monkeypatch):
    lost = client.scheduler_info()["workers_lost"]
    monkeypatch.setattr(by_value, "_VERSION", "2.7")
    with pytest.raises(RuntimeError, match=r"by Python 2\.7 cannot run in Python 3\."):
        client.submit(lambda: 1).result()
    assert client.submit(abs, -1).result() == 1
    assert client.scheduler_info()["workers_lost"] == lost


def test_gather_raises_a_failure_without_waiting_for_the_rest(client, gate):
    first, second = client.nthreads()
    slow = client.submit(pass_gate, gate.path, workers=first)
    with pytest.raises(ValueError, match="one"):
        client.gather([slow, client.submit(int, "one", workers=second)])


def test_gather_keeps_the_nesting_and_can_skip_failures(client):
    good, bad = client.submit(int, "1"), client.submit(int, "one")
    assert client.gather({"a": [good, (good, 5)], "b": good}) == {"a": [1, (1, 5)], "b": 1}
    assert client.gather([good, bad, good], errors="skip") == [1, 1]
    with pytest.raises(ValueError, match="one"):
        client.gather([good, bad])


def test_scatter_spreads_containers_and_broadcasts(client):
    names = list(client.nthreads())
    assert client.gather(client.scatter({"a": 1, "b": [2]})) == {"a": 1, "b": [2]}
    large = [bytes(100_000), bytes(100_001)]
    spread = client.scatter(large, workers=names)
    assert list(client.who_has(spread).values()) == [[names[0]], [names[1]]]
    (everywhere,) = client.scatter(large[:1], broadcast=True)
    assert sorted(client.who_has(everywhere)[everywhere.key]) == sorted(names)


def test_run_reaches_each_worker_and_workers_restricts_a_task(client):
    pids = client.run(os.getpid)
    assert pids == {name: w["pid"] for name, w in client.scheduler_info()["workers"].items()}
    for name, pid in pids.items():
        assert client.submit(os.getpid, workers=[name]).result() == pid


class Custom(Exception):
    def __init__(self, code, *, reason):
        super().__init__(f"{code}: {reason}")
        self.code = code


def raise_custom():
    try:
        {}["missing"]
    except KeyError as error:
        raise Custom(7, reason="no such thing") from error


def test_an_exception_comes_back_with_its_type_cause_and_traceback(client):
    future = client.submit(raise_custom)
    with pytest.raises(Custom, match="7: no such thing") as caught:
        future.result()
    assert caught.value.code == 7
    assert isinstance(caught.value.__cause__, KeyError)
    assert [frame.name for frame in traceback.extract_tb(future.traceback())] == ["raise_custom"]
    assert future.status == "error"


def test_dependents_on_any_worker_raise_the_same_exception(client, gate):
    first, second = client.nthreads()
    root = client.submit(
        lambda _: raise_custom(), client.submit(pass_gate, gate.path), workers=first
    )
    dependents = [client.submit(str, root, workers=name) for name in (first, second)]
    del root
    gate.await_arrival()
    gate.open()
    assert [type(each.exception()) for each in dependents] == [Custom, Custom]


@pytest.mark.parametrize("payload", [threading.Lock, lambda: "x" * 100_000])
def test_an_exception_that_cannot_travel_comes_as_its_traceback(client, payload):
    def fail():
        error = ValueError("it went wrong")
        error.payload = payload()
        raise error

    with pytest.raises(RemoteError, match=r"(?s)in fail.*ValueError: it went wrong"):
        client.submit(fail).result()


def test_a_result_that_cannot_be_pickled_fails_its_task(client):
    with pytest.raises(TypeError, match="lock"):
        client.submit(threading.Lock).result()


def test_retries_call_a_failing_function_again(client, tmp_path):
    def flaky(path):
        with open(path, "a") as file:
            file.write("x")
        assert os.path.getsize(path) == 3
        return "done"

    assert client.submit(flaky, tmp_path / "a", retries=2).result() == "done"
    assert isinstance(client.submit(flaky, tmp_path / "b", retries=1).exception(), AssertionError)


def test_cancel_ends_a_future_and_its_dependents(client, gate):
    running = client.submit(pass_gate, gate.path)
    dependent = client.submit(str, running)
    assert (running.status, running.done()) == ("pending", False)
    client.cancel([running])
    with pytest.raises(CancelledError):
        dependent.result()
    assert running.cancelled()


def test_waits_time_out_and_can_return_at_the_first(client, gate):
    first, second = client.nthreads()
    slow = client.submit(pass_gate, gate.path, 1, workers=first)
    quick = client.submit(int, workers=second)
    assert wait([slow, quick], return_when="FIRST_COMPLETED") == ({quick}, {slow})
    for waiting in (slow.result, lambda timeout: wait([slow, quick], timeout)):
        with pytest.raises(TimeoutError):
            waiting(0.01)
    gate.open()
    assert wait([slow, quick]) == ({slow, quick}, set())


def test_as_completed_yields_in_the_order_of_ending_and_takes_more(client, gate):
    first, second = client.nthreads()
    slow = client.submit(pass_gate, gate.path, "slow", workers=first)
    stream = as_completed([slow, client.submit(str, "quick", workers=second)], with_results=True)
    assert next(stream)[1] == "quick"
    stream.add(client.submit(str.upper, slow))
    gate.open()
    assert [result for _, result in stream] == ["slow", "SLOW"]


def test_results_go_with_their_futures(client):
    futures = client.map(bytes, [1000] * 10)
    wait(futures)
    assert client.scheduler_info()["objects"] >= 10
    del futures
    wait_until(lambda: client.scheduler_info()["objects"] == 0)


def test_progress_draws_until_all_have_ended(client, capsys):
    progress(client.map(abs, range(7)))
    assert "7 of 7 done" in capsys.readouterr().out


def test_misuse_is_refused_with_a_reason(client, shared_cluster):
    future = client.submit(int)
    with pytest.raises(TypeError, match="not callable"):
        client.submit(5)
    with pytest.raises(ValueError, match="no worker 'nobody'"):
        client.submit(int, workers="nobody")
    with pytest.raises(TypeError, match="give a list"):
        wait(future, future)
    with pytest.raises(ClusterError, match="licence=2"):
        client.submit(int, resources={"licence": 2}).result()
    with Client(shared_cluster) as other:
        assert get_client() is other
    assert get_client() is client
    with pytest.raises(ConnectionError, match="closed"):
        other.submit(int)


def test_closing_the_client_ends_a_wait_on_another_thread(shared_cluster, gate):
    client = Client(shared_cluster)
    future = client.submit(pass_gate, gate.path)
    raised = []
    thread = threading.Thread(target=lambda: raised.append(pytest.raises(OSError, future.result)))
    thread.start()
    gate.await_arrival()
    client.close()
    thread.join()
    assert len(raised) == 1


def test_native_functions_and_python_share_arrays(client):
    numpy = pytest.importorskip("numpy")
    client.upload_plugin(BUILD / "tests/test_plugin.so")
    pid = client.submit_native("pid", shape=(2, 3), dtype="u8")
    assert pid.result().shape == (2, 3)
    assert client.submit(numpy.max, pid).result() in client.run(os.getpid).values()
    inputs = [
        client.scatter(numpy.arange(4, dtype="u8")),
        client.submit(numpy.arange, 4, dtype="u8"),
    ]
    first, second = client.gather([client.submit_native("mix", each, size=32) for each in inputs])
    assert first == second != client.submit_native("mix", size=32).result()
    live, locked = client.submit(numpy.arange, 2**16), client.submit(threading.Lock)
    wait([live, locked])
    inputs = [live, client.scatter(numpy.arange(2**16))]
    first, second = client.gather([client.submit_native("mix", x, size=2**19) for x in inputs])
    assert first == second
    with pytest.raises((TypeError, ClusterError), match="cannot pickle"):
        client.submit_native("mix", locked, size=32).result()
    with pytest.raises(ClusterError, match="broadcast array"):
        client.submit_native("mix", client.submit(numpy.broadcast_to, 1, 2**20), size=32).result()
    with pytest.raises(ClusterError, match="as told"):
        client.submit_native("fail", args=b"as told").result()


def test_a_task_that_kills_workers_fails_and_one_past_its_deadline_too(own_client, gate):
    with pytest.raises(KilledWorker, match="'_exit' has killed 3 workers"):
        own_client.submit(os._exit, 1).result()
    with pytest.raises(TimeoutError, match="deadline"):
        own_client.submit(pass_gate, gate.path, cudacluster_deadline=0.05).result()
    assert own_client.submit(add, 1, 2).result() == 3


def test_a_tasks_stop_iteration_does_not_end_as_completed_in_silence(client):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(as_completed([client.submit(next, iter([]))], with_results=True))
