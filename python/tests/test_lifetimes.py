"""Closing, interrupts, forks and threads, at awkward moments."""

import gc
import os
import signal
import sys
import threading
import weakref
from contextlib import suppress
from ctypes import byref, c_uint64
from itertools import repeat

import numpy as np
import pytest

import support
from cudacluster import Client, as_completed, errors, wait
from cudacluster._binding import capi
from cudacluster._client.methods.whereabouts import held_futures
from cudacluster._serialization import codec
from support import pass_gate, start_script, wait_until


def output_of(tmp_path, text):
    with start_script(tmp_path, text) as script:
        try:
            output = script.communicate(timeout=60)[0]
        except BaseException:
            os.killpg(script.pid, signal.SIGKILL)
            raise
    assert script.returncode == 0
    return output.split()


def test_threads_of_a_worker_drop_inputs_that_others_kept():
    def keep(array):
        sys.setswitchinterval(1e-6)
        support.kept["latest"] = array
        return int(array[0])

    with Client(n_workers=1, threads_per_worker=4, device="host", dashboard_address=None) as client:
        arrays = client.map(np.full, [100] * 1000, range(1000))
        assert client.gather(client.map(keep, arrays)) == list(range(1000))


@pytest.mark.parametrize(
    "wait_for",
    [
        lambda client, future: future.result(),
        lambda client, future: client.gather([future, client.submit(int)]),
        lambda client, future: client.get({"a": (len, future)}, "a"),
    ],
    ids=["result", "gather", "get"],
)
def test_a_caught_exception_keeps_no_future_alive(client, wait_for):
    def job():
        data = client.submit(bytes, 1000)
        with suppress(ValueError):
            wait_for(client, client.submit(int, data))
        return weakref.ref(data)

    gc.disable()
    try:
        assert job()() is None
        wait_until(lambda: client.scheduler_info()["objects"] == 0)
    finally:
        gc.enable()


def test_dropping_a_future_runs_no_python_code_in_which_ctrl_c_would_be_lost(client):
    futures = [client.submit(int), client.put(1)]
    wait(futures)
    calls = []
    gc.collect()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    del futures
    sys.setprofile(None)
    assert calls == []
    wait_until(lambda: client.scheduler_info()["objects"] == 0)


def test_a_forked_child_releases_no_future_of_its_parent(client):
    future = client.submit(abs, -1)
    if (child := os.fork()) == 0:
        try:
            future.release()
            client.submit(int)
        except ConnectionError as error:
            os._exit("belongs to the process that made it" not in str(error))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0
    assert future.result() == 1


@pytest.mark.parametrize("verb", ["submit", "map"])
@pytest.mark.parametrize("size", [8_000, 15_000], ids=["plain", "pickled"])
def test_ctrl_c_interrupts_a_client_that_is_too_far_ahead(client, gate, verb, size):
    blocker = client.submit(pass_gate, gate.path)
    # The client looks at its credit before it finds that this task's input is no future.
    probe = capi.sized(capi.Task, function=b"probe", inputs=capi.numbers([1]), n_inputs=1)
    probe.flags = capi.TASK_SUBMIT_NO_WAIT
    refusals = []

    def interrupt_a_wait(*arguments):
        if client.connection.call("cc_submit", byref(probe), byref(c_uint64())) == errors.TIMEOUT:
            refusals.append(None)
            assert all(each.id for each in held_futures(client))
        if len(refusals) == 3:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.01)

    heavy, futures = bytes(size), []
    handler = signal.signal(signal.SIGALRM, interrupt_a_wait)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupt_a_wait()
            if verb == "map":
                client.map(slice, repeat(blocker), repeat(heavy))
            while True:
                futures.append(client.submit(slice, blocker, heavy))
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    wait_until(lambda: client.scheduler_info()["objects"] == len(futures) + 1)
    client.cancel(futures)
    gate.open()
    assert client.submit(abs, -1).result() == 1


def test_a_callback_can_close_its_client(shared_cluster, gate):
    client = Client(shared_cluster)
    quick = client.submit(int)
    wait(quick)
    stream = as_completed([client.submit(pass_gate, gate.path)], timeout=60)
    quick.add_done_callback(lambda future: client.close())
    ended = next(stream)
    assert ended.cancelled()


def announce():
    support.kept.pop("has_begun").set()


@pytest.mark.parametrize("n_readers", [0, 1])
def test_closing_a_client_ends_another_threads_gather(shared_cluster, gate, n_readers):
    client = Client(shared_cluster)
    blocker = client.submit(pass_gate, gate.path)
    has_begun = threading.Event()

    class Herald:
        """Unpickling it shows that the gather has begun."""

        def __reduce__(self):
            return announce, ()

    support.kept["has_begun"] = has_begun
    futures = [blocker, *client.map(abs, [blocker] * n_readers), client.put(Herald())]
    wait(futures[-1])
    closer = threading.Thread(target=lambda: has_begun.wait() and client.close())
    closer.start()
    with pytest.raises(ConnectionError):
        client.gather(futures)
    closer.join()


def test_memory_of_a_get_outlasts_a_client_that_closes_meanwhile(shared_cluster, monkeypatch):
    client = Client(shared_cluster)
    future = client.submit(bytes, 2**22)
    wait(future)
    buffers, alive = [], []
    disconnect, find_settled = (
        client.connection._library.cc_disconnect,
        client.connection.find_settled,
    )
    has_ended = threading.Event()

    def allocate(size):
        array = np.empty(size, "u1")
        buffers.append(weakref.ref(array))
        return memoryview(array)

    def disconnect_late(handle):
        has_ended.wait()
        alive.append(buffers[0]() is not None)
        disconnect(handle)

    closer = threading.Thread(target=client.connection.close, args=(disconnect_late,))

    def close_during_transfer(futures, timeout):
        if buffers:
            closer.start()
            wait_until(lambda: not client.connection.is_open)
        return find_settled(futures, timeout)

    monkeypatch.setattr(codec, "allocate_on_host", allocate)
    client.connection.find_settled = close_during_transfer
    try:
        future.result()
    except ConnectionError:
        pass
    finally:
        has_ended.set()
    closer.join()
    client.close()
    assert alive == [True] and buffers[0]() is None


def test_interrupts_forks_and_a_closing_handler_leave_nothing_stuck(tmp_path, shared_cluster, gate):
    text = f"""
        import os, signal, sys
        sys.path.append({os.path.dirname(__file__)!r})
        import support
        from cudacluster import Client
        address = {shared_cluster.scheduler_address!r}
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with Client(address) as client:
            future = client.submit(int)
            for _ in range(300):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 1e-4)
                    while True:
                        future.done()
                except KeyboardInterrupt:
                    pass
        client = Client(address)
        future = client.submit(support.pass_gate, {gate.path!r})
        try:
            if os.fork() == 0:
                future.result()
            os.wait()
            signal.signal(signal.SIGALRM, lambda *_: client.close())
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            future.result()
        except ConnectionError as error:
            print(str(error).split()[-1], flush=True)
    """
    assert output_of(tmp_path, text) == ["it", "closed"]


def test_ctrl_c_interrupts_the_wait_for_a_scheduler(tmp_path):
    text = f"""
        import signal
        from cudacluster import Client
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            Client(scheduler_file={str(tmp_path / "absent")!r}, timeout="1h")
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert output_of(tmp_path, text) == ["interrupted"]


def test_ctrl_c_interrupts_the_wait_for_a_worker_to_retire(own_client, gate):
    name = next(iter(own_client.nthreads()))
    future = own_client.submit(pass_gate, gate.path, "passed", workers=name)
    gate.await_arrival()

    def interrupt():
        wait_until(lambda: own_client.scheduler_info()["workers"][name]["state"] != "running")
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)

    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        own_client.retire_workers(name, timeout=60)
    signal.signal(signal.SIGUSR1, before)
    assert name in own_client.nthreads()
    gate.open()
    assert future.result() == "passed"
