"""What programs for `distributed` and Dask-CUDA commonly write."""

import sys
from collections import OrderedDict, namedtuple
from datetime import timedelta
from queue import SimpleQueue
from types import SimpleNamespace

import dask
import numpy as np
import pandas as pd
import pytest

import cudacluster
from cudacluster import CancelledError, Client, as_completed, progress, wait
from cudacluster.initialize import initialize
from support import pass_gate, wait_until

Pair = namedtuple("Pair", "first second")


def test_initialize_is_found_where_dask_cuda_has_it():
    assert initialize is cudacluster.initialize


def test_futures_are_found_in_other_containers(client):
    future = client.submit(int, "5")
    assert wait({"a": future}.values()).done == wait({future: "a"}.keys()).done == {future}
    assert wait({future: "a"}).done == {future}
    assert client.gather({"a": future}.values()) == [5]
    assert client.gather(OrderedDict(a=Pair(future, 1)))["a"].first == 5


@pytest.mark.parametrize("timeout", ["5ms", "0.005 seconds", timedelta(milliseconds=5)])
def test_a_timeout_may_be_text_or_a_timedelta(client, gate, timeout):
    future = client.submit(pass_gate, gate.path)
    for waiting in (future.result, future.exception, lambda span: wait(future, span)):
        with pytest.raises(TimeoutError, match=r"0\.005 s"):
            waiting(timeout)
    with pytest.raises(TimeoutError):
        client.wait_for_workers(3, timeout)
    with pytest.raises(TimeoutError):
        next(as_completed([future], timeout=timeout))
    with pytest.raises(ValueError, match="soon"):
        future.result("soon")


@pytest.mark.parametrize("size", [10, 100_000])
def test_a_result_made_of_an_input_can_be_written_to(client, size):
    array = client.submit(np.arange, size)
    whole, part, series = client.submit(
        lambda a: (a, a.reshape(2, -1).T, pd.Series(a, copy=False)), array
    ).result()
    np.testing.assert_array_equal(part, np.arange(size).reshape(2, -1).T)
    whole[0] = part[0, 0] = series[0] = 7
    assert series.sum() == whole.sum() == np.arange(size).sum() + 7


def test_a_client_takes_the_address_that_dask_is_given(shared_cluster, monkeypatch):
    address = shared_cluster.scheduler_address
    with dask.config.set({"scheduler-address": address}), Client() as client:
        assert client.cluster is None
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", address)
    with Client(direct_to_workers=True, timeout=timedelta(minutes=1)) as client:
        assert client.scheduler_info()["address"] == address


def test_options_that_do_not_apply_are_refused_by_name(client):
    with pytest.raises(RuntimeError, match="inside an event loop"):
        Client(client.cluster, asynchronous=True)
    with pytest.raises(ValueError, match="n_workers is for a new cluster"):
        Client(client.cluster, n_workers=4)


def test_run_can_return_or_ignore_errors(client):
    errors = client.run(lambda: 1 / 0, on_error="return")
    assert [type(error) for error in errors.values()] == [ZeroDivisionError] * 2
    assert client.run(lambda: 1 / 0, on_error="ignore") == {}


def test_as_completed_gives_batches(client):
    futures = client.map(abs, range(5))
    stream = as_completed(futures)
    seen = stream.next_batch()
    assert seen and set(seen).union(*stream.batches()) == set(futures)
    assert stream.next_batch() == []


@pytest.mark.parametrize("raise_errors", [True, False])
def test_as_completed_goes_on_past_a_cancelled_future(client, gate, raise_errors):
    cancelled = client.submit(pass_gate, gate.path)
    cancelled.cancel()
    with pytest.raises(CancelledError):
        wait(cancelled)
    gate.open()
    futures = [client.submit(abs, cancelled), cancelled, client.submit(abs, -1)]
    results = dict(as_completed(futures, with_results=True, raise_errors=raise_errors))
    assert [type(results[each]) for each in futures] == [CancelledError, CancelledError, int]


def test_a_callback_can_wait_for_futures_and_may_raise(client):
    results = SimpleQueue()

    def follow_up(future):
        stream = as_completed(client.map(abs, [-1, -2]), timeout=20)
        results.put(sorted(each.result() for each in stream))

    future = client.submit(int)
    future.add_done_callback(sys.exit)
    future.add_done_callback(follow_up)
    assert results.get(timeout=30) == [1, 2]


def test_a_released_future_can_be_cancelled_and_asked_for_its_status(client):
    future = client.submit(int)
    future.release()
    client.cancel([future])
    assert future.done() and future.status == "released"


def test_wait_takes_a_dataset_that_has_no_dask_arrays(client):
    assert wait(pytest.importorskip("xarray").DataArray([1])).done == set()


def test_calls_that_change_the_cluster_take_any_timeout(own_client):
    own_client.retire_workers("1", timeout=None)
    own_client.restart(timeout="2 minutes")
    own_client.cluster.scale(2, timedelta(minutes=2))
    assert len(own_client.nthreads()) == 2
    own_client.close(timeout=60)


def test_a_client_and_its_cluster_can_be_shown_after_the_scheduler_has_gone(own_client):
    Client(own_client.cluster).shutdown()
    for each in (own_client, own_client.cluster):
        wait_until(lambda each=each: "closed" in repr(each))
        assert each._repr_html_() is None


def test_progress_in_a_notebook_returns_at_once_and_goes_on(client, gate, monkeypatch):
    shown = []
    output = SimpleNamespace(update=shown.append)
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=object()),
        display=SimpleNamespace(HTML=str, display=lambda html, display_id: output),
    )
    future = client.submit(pass_gate, gate.path)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    progress(future, interval="10ms")
    wait_until(lambda: shown)
    assert 'value="0" max="1"' in shown[0]
    gate.open()
    wait_until(lambda: "1 of 1 done" in shown[-1])
