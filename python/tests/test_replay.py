"""Recorded steps that a CUDA worker captures and replays, on the fake CUDA driver."""

import ctypes
import importlib
import itertools
import sys
from ctypes import c_void_p
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import support
from allocator_tasks import Torch, driver, on_another_thread
from cudacluster import Client, wait
from cudacluster._worker import captures
from cudacluster._worker.memory.native import allocator
from support import device_bytes, object_bytes, wait_until
from test_allocator import LIMIT, MIB, start

seeds = itertools.count(1)


@pytest.fixture(scope="module")
def owner():
    limits = {"device_memory_limit": LIMIT, "maximum_pool_size": LIMIT}
    with start(preload="mock_cupy_streams", **limits) as client:
        yield client


@pytest.fixture
def client(owner):
    """No graph, arena or constant outlasts its recording."""
    with Client(owner.cluster) as client:
        yield client
        client.run(lambda: support.kept.clear())
    wait_until(lambda: object_bytes(owner) == 0)


def mock():
    """Only a worker may import it, since it takes CuPy's place."""
    return importlib.import_module("mock_cupy_streams")


def rotate(array, shift=1):
    return mock().rotate(array, shift)


def pattern(size, seed=0):
    return np.random.default_rng(seed).integers(256, size=size, dtype="u1")


def make(size, seed=0):
    return mock().cupy.asarray(pattern(size, seed))


def shift_of(array, seed=0):
    """Returns how far the array of that seed has been rotated."""
    values, original = array.get(), pattern(array.size, seed)
    return next(n for n in range(array.size) if (np.roll(original, -n) == values).all())


def take_calls(client):
    return client.submit(lambda: len(support.kept.pop("calls", ()))).result()


def record_chain(client, length, function=rotate):
    recorder = client.record(capture=True)
    array, shift = recorder.input(), recorder.argument()
    for _ in range(length):
        array = recorder.submit(function, array, shift)
    return recorder.finish(array)


def count_calls(client, recording, size, shift, length=1):
    """Launches a chain on a new array, checks the result, and returns how many steps were called."""
    seed = next(seeds)
    result = recording.launch(client.submit(make, size, seed), shift)
    assert client.submit(shift_of, result, seed).result() == shift * length
    return take_calls(client)


def test_launches_in_flight_call_the_steps_twice_and_keep_their_own_results(client):
    recording, arrays = record_chain(client, 5), [client.submit(make, 4096)]
    for _ in range(20):
        arrays.append(recording.launch(arrays[-1], 1))
    assert client.gather(client.map(shift_of, arrays)) == list(range(0, 101, 5))
    assert take_calls(client) == 10


def test_each_layout_and_argument_that_recurs_has_a_graph(client):
    count = partial(count_calls, client, record_chain(client, 1))
    cases = [(512, 1), (512, 2), (1024, 1)]
    assert [[count(*case) for case in cases] for _ in range(3)] == [[1] * 3, [1] * 3, [0] * 3]
    assert [count(512, shift) for shift in range(3, 20)] == [1] * 17
    assert count(512, 1) == 0


def test_the_oldest_of_many_graphs_goes(client):
    count = partial(count_calls, client, record_chain(client, 1))
    assert [count(512, shift) for shift in range(1, 10) for _ in "ab"] == [1] * 18
    assert [count(512, 2), count(512, 1)] == [0, 1]


def test_values_may_be_nested_and_a_recorded_future_is_read_in_place(client):
    def step(pair, fixed):
        return {"arrays": [rotate(pair[0]), pair[1]], "size": pair[0].size}, fixed.data.ptr

    def describe(result):
        return *map(shift_of, result[0]["arrays"]), result[0]["size"], result[1]

    fixed, recorder = client.submit(make, MIB), client.record(capture=True)
    address = client.submit(lambda array: array.data.ptr, fixed).result()
    nested = recorder.submit(step, recorder.input(), fixed)
    recording = recorder.finish(nested, recorder.submit(rotate, fixed, 3))
    for shift in range(1, 5):
        nested, rotated = recording.launch(
            client.submit(lambda n: [rotate(make(99), n)] * 2, shift)
        )
        assert client.submit(describe, nested).result() == (shift + 1, shift, 99, address)
        assert client.submit(shift_of, rotated).result() == 3
    assert take_calls(client) == 4 + 2 * 2


def test_an_arena_is_counted_and_shared_by_steps_and_gives_way_to_other_work(client):
    count = partial(count_calls, client, record_chain(client, 6), MIB, 1, 6)
    assert [count(), count(), count()] == [6, 6, 0]
    wait_until(lambda: 3 * MIB <= device_bytes(client) < 4 * MIB)  # It has the input and two more.
    assert client.submit(lambda: allocator().borrow(14 * MIB, 0).address).result() != 0
    assert [count(), count(), count()] == [6, 6, 0]


def test_a_recorded_future_spills_between_launches(client):
    def view_start(array):
        """Its graph has no memory of its own."""
        support.kept.setdefault("calls", []).append(0)
        return mock().cupy.ndarray((512,), "u1", array.data)

    recorder = client.record(capture=True)
    recording = recorder.finish(recorder.submit(view_start, client.submit(make, 6 * MIB)))
    for _ in range(2):
        results = [client.submit(lambda array: array.get(), recording.launch()) for _ in "abc"]
        assert (np.array(client.gather(results)) == pattern(6 * MIB)[:512]).all()
        assert take_calls(client) == 2
        assert client.submit(lambda: allocator().borrow(14 * MIB, 0).address).result() != 0


def test_a_capture_gets_memory_that_live_values_hold(client):
    def make_live(seed):
        return SimpleNamespace(array=make(MIB, seed))

    count = partial(count_calls, client, record_chain(client, 6), 2 * MIB, 1, 6)
    assert count() == 6
    kept = client.map(make_live, range(16))
    wait(kept)
    for _ in range(3):
        count()
    assert client.gather(client.map(lambda v, n: shift_of(v.array, n), kept, range(16))) == [0] * 16


def test_an_arena_goes_with_its_recording(client):
    recording = record_chain(client, 2)
    assert [count_calls(client, recording, MIB, 1, 2) for _ in "abc"] == [2, 2, 0]
    del recording
    wait_until(lambda: device_bytes(client) == 0)


def test_no_other_task_gets_the_memory_that_pytorch_has_freed_in_a_capture(client):
    def use_briefly(array, shift):
        stream = mock().current.stream.ptr
        support.kept["address"] = on_another_thread(Torch().use_briefly, MIB, stream)
        return rotate(array, shift)

    def is_reused():
        allocator_of_torch = Torch()
        blocks = [allocator_of_torch.allocate(MIB, 0, None) for _ in range(4)]
        for block in blocks:
            allocator_of_torch.free(block, MIB, 0, None)
        return support.kept["address"] in blocks

    recording = record_chain(client, 1, use_briefly)
    assert [count_calls(client, recording, 512, 1) for _ in "abc"] == [1, 1, 0]
    wait_until(lambda: MIB < device_bytes(client) < 2 * MIB)
    assert not client.submit(is_reused).result()


def synchronize(array, shift):
    mock().current.stream.synchronize()
    return rotate(array, shift)


def swallow_the_failure(array, shift):
    result = rotate(array, shift)
    try:
        mock().current.stream.synchronize()
    except RuntimeError:
        support.kept["calls"].pop()
    return result


def use_another_stream(array, shift):
    with mock().Stream(0):
        result = rotate(array, shift)
    return result


def copy(target, source, size, stream):
    return driver().cuMemcpyAsync(*map(c_void_p, (target, source, size, stream)))


def finish_on_the_default_stream(array, shift):
    """This allocates nothing for that stream, and ignores a failure, as a kernel's launch may."""
    rotated, result = rotate(array, shift), mock().empty(array.shape)
    copy(result.data.ptr, rotated.data.ptr, array.size, None)
    return result


def upload_a_temporary(array, shift):
    """This is what PyTorch's `to(device, non_blocking=True)` does. Its memory is reused at once."""
    result, first = rotate(array, shift), support.kept.setdefault("first", np.empty(1, "u1"))
    first[0] = 7
    assert copy(result.data.ptr, first.ctypes.data, 1, mock().current.stream.ptr) == 0
    first[0] = 0
    return result


def test_no_graph_reads_host_memory(client):
    recording, array = record_chain(client, 1, upload_a_temporary), client.submit(make, 512)
    firsts = [client.submit(lambda a: a.get()[0], recording.launch(array, 1)) for _ in range(6)]
    assert client.gather(firsts) == [7] * 6


def call_the_host(array, shift):
    stream, function = c_void_p(mock().current.stream.ptr), ctypes.CDLL(None).free
    assert driver().cuLaunchHostFunc(stream, function, None) == 0
    return rotate(array, shift)


@pytest.mark.parametrize(
    "function",
    [
        synchronize,
        swallow_the_failure,
        use_another_stream,
        finish_on_the_default_stream,
        call_the_host,
    ],
)
def test_steps_that_cannot_be_captured_are_called_in_each_launch(client, function):
    count = partial(count_calls, client, record_chain(client, 1, function), 512, 1)
    assert all(count() for _ in range(4))
    assert [count() for _ in range(3)] == [1] * 3
    other = partial(count_calls, client, record_chain(client, 1), 512, 1)
    assert [other(), other(), other()] == [1, 1, 0]


def test_steps_with_host_data_or_another_allocator_are_called_in_each_launch(client):
    def record(function):
        recorder = client.record(capture=True)
        return recorder.finish(recorder.submit(function, recorder.input(), recorder.argument()))

    def count(recording, argument):
        wait([recording.launch(array, argument) for _ in range(6)])
        return take_calls(client)

    array = client.submit(make, 512)
    assert count(record(lambda array, data: rotate(array)), np.zeros(MIB)) == 6
    assert count(record(lambda array, n: (rotate(array), np.zeros(n))), 2) == 6 + 3
    client.run(lambda: mock().allocators.append(partial(mock().allocators[-1])))
    calls = count(record(rotate), 1)
    client.run(lambda: mock().allocators.pop() and None)
    assert calls == 6


class PickledThroughHost:
    """So are a tensor that requires a gradient, and a CuPy array with a structured type."""

    def __init__(self, values):
        self.array = mock().cupy.asarray(values)

    def __reduce__(self):
        return PickledThroughHost, (self.array.get(),)


def test_no_graph_reads_an_input_that_it_cannot_copy(client):
    recording = record_chain(client, 1, lambda given, shift: rotate(given.array, shift))
    given = client.submit(PickledThroughHost, pattern(512))
    for seed in range(1, 7):
        assert client.submit(shift_of, recording.launch(given, 1)).result() == 1
        wait(client.submit(lambda n: [make(512, n) for _ in range(8)] and None, seed))


def test_a_step_that_raises_does_so_in_each_launch(client):
    recording, array = record_chain(client, 1), client.submit(make, 512)
    for _ in range(4):
        with pytest.raises(TypeError, match="unsupported operand"):
            recording.launch(array, "one").result()
    take_calls(client)
    assert [count_calls(client, recording, 512, 1) for _ in "abc"] == [1, 1, 0]


@pytest.fixture(scope="module")
def threaded_owner():
    with start(preload="mock_cupy_streams", threads_per_worker=3) as client:
        yield client


@pytest.fixture
def threaded(threaded_owner):
    yield threaded_owner
    take_calls(threaded_owner)


def test_threads_of_a_worker_share_a_graph(threaded):
    recording, arrays = record_chain(threaded, 3), threaded.map(make, [4096] * 6, range(6))
    wait_until(lambda: count_calls(threaded, recording, 4096, 1, 3) == 0)
    for _ in range(15):
        arrays = [recording.launch(each, 1) for each in arrays]
    assert threaded.gather(threaded.map(shift_of, arrays, range(6))) == [45] * 6
    assert take_calls(threaded) == 0


def test_nothing_is_captured_while_another_task_runs(threaded, gate):
    """That task may use the default stream or wait for the device, which a capture forbids."""
    other, recording = threaded.submit(support.pass_gate, gate.path), record_chain(threaded, 1)
    gate.await_arrival()
    calls = [count_calls(threaded, recording, 512, 1) for _ in range(6)]
    gate.open()
    other.result()
    assert calls == [1] * 6


def test_a_task_that_comes_during_a_capture_waits_for_its_end(threaded, gate):
    def is_other_held():
        codes = [frame.f_code for frame in sys._current_frames().values()]
        return captures.await_beginnings.__code__ in codes

    def step(array, path):
        if mock().current.stream.ptr != 0:
            support.pass_gate(path)
            wait_until(lambda: is_other_held() or "error" in support.kept)
        return rotate(array)

    def other():
        support.kept["error"] = driver().cuCtxSynchronize()
        return support.kept["error"]

    recording, array = record_chain(threaded, 1, step), threaded.submit(make, 512)
    for _ in range(4):  # One of the three threads gets two launches.
        array = recording.launch(array, gate.path)
    gate.await_arrival()
    waited = threaded.submit(other)
    gate.open()
    assert (waited.result(), threaded.submit(shift_of, array).result()) == (0, 4)
