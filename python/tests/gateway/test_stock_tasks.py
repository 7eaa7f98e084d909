"""The tasks and graphs of distributed's own client."""

import logging
import os
import signal
import traceback
import uuid
from concurrent.futures import CancelledError
from operator import add, neg, truediv
from pathlib import Path

import dask
import dask.array as da
import distributed
import pytest
from distributed.protocol.serialize import Serialized, ToPickle

import cudacluster
from cudacluster.gateway import packing
from support import pass_gate, wait_until


def count_call(path, *inputs):
    with open(path, "a") as file:
        file.write("x")
    return len(Path(path).read_text())


def fail_at_first(path, n_failures):
    if count_call(path) <= n_failures:
        raise OSError("not yet")
    return 1


def known_keys(stock):
    return set(stock.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks)))


def n_unfinished(cluster):
    counts = cluster.connection.describe()["tasks"]
    return counts["waiting"] + counts["queued"] + counts["sent"]


def test_calls_and_collections_are_computed(stock):
    squares = stock.map(pow, range(5), [2] * 5)
    assert stock.submit(sum, squares).result() == 30
    kept = da.arange(100, chunks=10).persist()
    assert (kept + 1).sum().compute() == 5050


def test_a_task_gets_an_input_that_was_released_right_after_its_submit(stock):
    value = stock.submit(neg, 0)
    for _ in range(50):
        value = stock.submit(add, value, 1)
    assert value.result() == 50


def test_a_key_is_one_result_while_it_is_wanted_and_is_free_afterwards(stock, tmp_path):
    first = stock.submit(count_call, tmp_path / "calls", key="counted")
    assert first.result() == 1
    with distributed.Client(stock.scheduler.address, set_as_default=False) as other:
        assert other.submit(count_call, tmp_path / "calls", key="counted").result() == 1
    del first
    wait_until(lambda: "counted" not in known_keys(stock))
    assert stock.submit(neg, 7, key="counted").result() == -7


def test_two_graphs_share_a_result_that_neither_wants(stock, tmp_path, gate):
    shared = dask.delayed(count_call)(str(tmp_path / "calls"))
    held = dask.delayed(pass_gate)(gate.path, shared)
    first = stock.compute(held + 1, optimize_graph=False)
    gate.await_arrival()
    second = stock.compute(held + 2, optimize_graph=False)
    wait_until(lambda: stock.sync(stock.scheduler.get_handles, keys=[second.key])[0])
    gate.open()
    assert stock.gather([first, second]) == [2, 3]


def test_an_exception_comes_with_its_traceback_and_fails_dependents(stock):
    def divide(x):
        return x / 0

    dependent = stock.submit(neg, stock.submit(divide, 1))
    with pytest.raises(ZeroDivisionError):
        dependent.result()
    assert [frame.name for frame in traceback.extract_tb(dependent.traceback())] == ["divide"]


def test_a_graph_that_cannot_be_submitted_fails_its_futures(stock):
    with pytest.raises(ValueError, match="no worker"):
        stock.submit(neg, 1, workers="cudacluster+tls://127.0.0.1:1").result()
    with pytest.raises(RuntimeError, match="cycle"):
        stock.get({"a": (neg, "b"), "b": (neg, "a")}, "a")


def test_restrictions_hold_for_calls_and_for_annotated_layers(stock):
    workers = stock.scheduler_info()["workers"]
    pids = set()
    for address, facts in workers.items():
        with dask.annotate(workers=[address]):
            lazy = [dask.delayed(os.getpid, pure=False)() for _ in range(4)]
        found = set(dask.delayed(list)(lazy).compute(optimize_graph=False))
        found.add(stock.submit(os.getpid, workers=facts["name"], pure=False).result())
        assert len(found) == 1
        pids |= found
    assert len(pids) == 2


def test_retries_are_made_by_option_and_by_request(stock, tmp_path):
    assert stock.submit(fail_at_first, tmp_path / "a", 2, retries=2).result() == 1
    inner = dask.delayed(fail_at_first)(str(tmp_path / "b"), 1)
    future = stock.compute(inner + 1, optimize_graph=False)
    dependent = stock.submit(neg, future)
    assert isinstance(dependent.exception(), OSError)
    future.retry()
    assert stock.gather([future, dependent]) == [2, -2]


def test_cancelling_stops_the_task_and_its_dependents(stock, shared_cluster, gate, tmp_path):
    blocker = stock.submit(pass_gate, gate.path)
    middle = stock.submit(count_call, tmp_path / "calls", blocker)
    last = stock.compute(dask.delayed(neg)(dask.delayed(neg)(middle)), optimize_graph=False)
    gate.await_arrival()
    assert any(blocker.key in keys for keys in stock.processing().values())
    middle.cancel()
    with pytest.raises(CancelledError):
        last.result()
    with pytest.raises(CancelledError):
        stock.submit(abs, middle).result()
    gate.open()
    assert blocker.result() is None
    wait_until(lambda: n_unfinished(shared_cluster) == 0)
    assert not (tmp_path / "calls").exists()


def test_cancelling_spares_what_another_client_wants_unless_it_is_forced(stock, gate):
    with distributed.Client(stock.scheduler.address, set_as_default=False) as other:
        theirs = other.submit(pass_gate, gate.path, 5)
        gate.await_arrival()
        stock.submit(pass_gate, gate.path, 5).cancel()
        gate.open()
        stock.submit(neg, 1, pure=False).result()
        assert theirs.result() == 5
        stock.cancel(stock.submit(pass_gate, gate.path, 5), force=True)
        wait_until(theirs.cancelled)


def test_a_forgotten_task_outlives_its_client(stock, gate, tmp_path):
    with distributed.Client(stock.scheduler.address, set_as_default=False) as other:
        future = other.submit(count_call, tmp_path / "calls", other.submit(pass_gate, gate.path))
        distributed.fire_and_forget(future)
    gate.open()
    wait_until((tmp_path / "calls").exists)
    wait_until(lambda: future.key not in known_keys(stock))


def test_the_task_that_raised_inside_a_graph_is_recreated_locally(stock):
    def fail_with_pid(x):
        raise ValueError(os.getpid(), x)

    inner = dask.delayed(fail_with_pid)(dask.delayed(truediv)(6, 2))
    future = stock.compute(-(inner + 1), optimize_graph=False)
    with pytest.raises(ValueError) as caught:
        stock.recreate_error_locally(future)
    assert caught.value.args == (os.getpid(), 3)


def test_a_scheduler_plugin_sees_the_transitions_of_wanted_keys(stock):
    class Recorder(distributed.SchedulerPlugin):
        def transition(self, key, start, finish, *args, **kwargs):
            if key == "watched":
                self.states = [*getattr(self, "states", ()), finish]

    def states():
        return stock.run_on_scheduler(lambda dask_scheduler: dask_scheduler.plugins["r"].states)

    stock.register_plugin(Recorder(), name="r")
    stock.submit(neg, 1, key="watched").result()
    wait_until(lambda: states()[-1] == "forgotten")
    assert states() == ["waiting", "processing", "memory", "released", "forgotten"]
    stock.unregister_scheduler_plugin("r")


def test_a_scheduler_plugin_sees_the_annotations_of_a_graphs_layers(stock):
    class Recorder(distributed.SchedulerPlugin):
        def update_graph(self, scheduler, *, annotations, **kwargs):
            scheduler.log_event("colours", annotations["colour"])

    stock.register_plugin(Recorder(), name="r")
    with dask.annotate(colour="red"):
        inner = dask.delayed(neg)(1, dask_key_name="inner")
    assert (inner + 1).compute(optimize_graph=False) == 0
    stock.unregister_scheduler_plugin("r")
    assert [event for _, event in stock.get_events("colours")] == [{"inner": "red"}]


def test_the_progress_bar_ends_with_finished_and_pending_futures(stock, capsys):
    finished = stock.submit(neg, 1)
    distributed.wait(finished)
    distributed.progress([finished, stock.submit(neg, finished)], notebook=False, interval=0.01)
    assert "100% Completed" in capsys.readouterr().out


def test_the_task_stream_has_the_tasks_of_both_kinds_of_client(stock, shared_cluster):
    stock.submit(abs, 1, key="before").result()
    with cudacluster.Client(shared_cluster, set_as_default=False) as native:
        with distributed.get_task_stream(stock) as stream:
            futures = [stock.submit(neg, uuid.uuid4().int), native.submit(neg, 1)]
            for future in futures:
                future.result()
        assert {each["key"] for each in stream.data} == {future.key for future in futures}
    assert {each["worker"] for each in stream.data} <= set(stock.nthreads())


def test_workers_are_lost_restarted_retired_and_shut_down():
    options = {"n_workers": 2, "device": "host", "dashboard_address": None, "allowed_failures": 0}
    with cudacluster.LocalCUDACluster(**options) as cluster:
        stock = distributed.Client(cluster.scheduler_address, timeout=1000)
        with pytest.raises(distributed.KilledWorker):
            stock.submit(lambda: os.kill(os.getpid(), signal.SIGKILL)).result()

        stock.wait_for_workers(2)
        before, future = set(stock.nthreads()), stock.submit(neg, 1)
        stock.restart()
        wait_until(future.cancelled)
        first, second = stock.nthreads()
        assert before.isdisjoint((first, second))

        future = stock.submit(bytes, 2**20, workers=first, allow_other_workers=True, pure=False)
        kept = stock.submit(os.getpid, workers=second, pure=False)
        distributed.wait([future, kept])
        assert stock.restart_workers([first]) == {first: "OK"}
        [first] = set(stock.nthreads()) - {first, second}
        assert future.result() == bytes(2**20)
        assert kept.result() == stock.run(os.getpid)[second]

        stock.run(lambda: logging.getLogger("distributed.worker").error("noted"), workers=[first])
        logs = cluster.get_logs()
        assert list(logs)[:2] == ["Cluster", "Scheduler"] and "noted" not in logs[second]
        assert "noted" in cluster.get_logs(False, False, [first])[first]

        future = stock.submit(bytes, 2**20, workers=first)
        distributed.wait(future)
        assert list(stock.retire_workers([first])) == [first]
        assert stock.retire_workers([second]) == {}
        assert future.result() == bytes(2**20)

        stock.shutdown()
        with pytest.raises(ConnectionError):
            wait_until(lambda: not cluster.connection.describe())


def test_a_task_waits_for_a_named_worker_with_the_inputs_that_were_released(tmp_path):
    options = {"n_workers": 1, "device": "host", "dashboard_address": None}
    with cudacluster.LocalCUDACluster(**options) as cluster, distributed.Client(cluster) as stock:
        [first] = cluster.workers
        second = first[:-1] + "1"
        late = stock.submit(add, stock.scatter(40), stock.submit(abs, -2), workers=second)
        with dask.annotate(workers=second):
            counted = dask.delayed(count_call)(str(tmp_path / "calls"), late)
        lazy = [counted + 1, counted + 2, dask.delayed(neg)(5)]
        *dependents, independent = stock.compute(lazy, optimize_graph=False)
        given_up = stock.submit(neg, 1, workers="nobody")
        assert independent.result() == -5 and not late.done()
        cluster.scale(2)
        assert stock.gather([late, dependents]) == [42, [2, 3]]
        assert not given_up.done()
        given_up.cancel()
        wait_until(lambda: given_up.key not in known_keys(stock))


def test_submits_and_releases_keep_their_order_when_they_are_packed():
    def graph(key, **annotations):
        expression = Serialized({"serializer": "pickle"}, [key.encode()])
        options = {"actors": None, "annotations": ToPickle(annotations), "code": ToPickle(())}
        return {"op": "update-graph", "keys": {key}, "expr_ser": expression, **options}

    def release(*keys):
        return {"op": "client-releases-keys", "keys": list(keys), "client": "me"}

    special = graph("c", retries=1)
    messages = [graph("a"), graph("b"), release("a"), release("b"), graph("a"), special, graph("d")]
    assert packing.pack(messages) == [
        {"op": "submit-graphs", "graphs": [(("a",), b"a"), (("b",), b"b")]},
        release("a", "b"),
        {"op": "submit-graphs", "graphs": [(("a",), b"a")]},
        special,
        {"op": "submit-graphs", "graphs": [(("d",), b"d")]},
    ]
