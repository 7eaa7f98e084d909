"""Graphs that are recorded once and launched many times, on host workers."""

import operator
import os
import signal
import struct
import traceback
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import support
from conftest import BUILD
from cudacluster import wait
from support import pass_gate, wait_until

both_ways = pytest.mark.parametrize("capture", [False, True])


def worker_ids(client):
    return sorted(client.connection.workers())


@both_ways
def test_each_launch_has_its_own_inputs_and_arguments(client, capture):
    recorder = client.record(capture=capture)
    x, factor = recorder.input(), recorder.argument()
    scaled = recorder.submit(operator.mul, x, factor)
    rounded = recorder.submit(round, scaled, ndigits=1)
    recording = recorder.finish(rounded, scaled, rounded)
    assert recording.n_segments == 1
    launches = [recording.launch(client.submit(float, i), 0.25) for i in (1, 3)]
    assert client.gather(launches) == [(0.2, 0.25, 0.2), (0.8, 0.75, 0.8)]
    assert recording.launch(launches[1][1], client.submit(int, 2))[1].result() == 1.5


@both_ways
def test_placeholders_and_futures_may_lie_in_containers(client, capture):
    seven, eight = client.map(int, [7, 8])
    recorder = client.record(capture=capture)
    x, y = recorder.input(), recorder.argument()
    negated = recorder.map(operator.neg, [x, seven])
    nest = {"a": (x, [y, 1]), y: negated, "b": SimpleNamespace(f=eight), "c": np.arange(5000)}
    recording = recorder.finish(recorder.submit(lambda value, e: [value, e], nest, e=seven))
    del seven, eight, nest
    for number in (1, 2):
        value, last = recording.launch(client.scatter(number), "key").result()
        assert value.pop("c").sum() == 12_497_500 and value.pop("b").f == 8
        assert (value, last) == ({"a": (number, ["key", 1]), "key": [-number, -7]}, 7)


@both_ways
def test_recordings_that_differ_only_in_their_futures_or_their_wiring_stay_apart(client, capture):
    def record(start, position):
        recorder = client.record(capture=capture)
        results = [recorder.submit(int, start, workers=worker_ids(client)[0])]
        for _ in range(2000):
            results.append(recorder.submit(operator.add, results[-1], 1))
        return recorder.finish(
            recorder.submit(operator.sub, results[-1], results[position]), results[0]
        )

    ten, twenty = client.map(int, [10, 20])
    recordings = record(ten, 300), record(ten, 400), record(twenty, 400)
    assert [each.n_segments for each in recordings] == [1, 1, 1]
    assert [client.gather(each.launch()) for each in recordings] == [
        (1700, 10),
        (1600, 10),
        (1600, 20),
    ]


def test_no_launch_sees_what_another_has_done_to_a_literal(client):
    def push(items, item):
        items.append(item)
        return items

    recorder = client.record()
    items = [0]
    step = recorder.submit(push, items, recorder.argument(), workers=worker_ids(client)[0])
    recording = recorder.finish(step)
    items.append("late")
    assert [recording.launch(i).result() for i in (1, 2)] == [[0, 1], [0, 2]]


def test_a_launch_has_a_task_for_each_run_of_steps_on_a_worker(client):
    def visit(*trails):
        return [*(pid for trail in trails for pid in trail), os.getpid()]

    workers = worker_ids(client)
    one, two = (client.submit(os.getpid, workers=each).result() for each in workers)
    recorder = client.record()
    trails = [recorder.submit(visit, workers=each) for each in workers]
    trails = [recorder.submit(visit, t, workers=each) for t, each in zip(trails, workers)]
    joined = recorder.submit(visit, *trails, workers=workers[0])
    recording = recorder.finish(recorder.submit(visit, joined))
    assert recording.n_segments == 3
    assert recording.launch().result() == [one, one, two, two, one, one]


def test_a_step_does_not_hold_up_a_result_that_another_worker_waits_for(client, gate):
    one, two = worker_ids(client)
    recorder = client.record()
    early = recorder.submit(int, 1, workers=one)
    reader = recorder.submit(operator.neg, early, workers=two)
    late = recorder.submit(pass_gate, gate.path, early, workers=one)
    reader, late = recorder.finish(reader, late).launch()
    assert reader.result() == -1
    gate.open()
    assert late.result() == 1


def test_steps_with_other_options_or_a_deadline_are_other_tasks(client):
    async def negate(value):
        return -value

    recorder = client.record(capture=True)
    value = recorder.submit(int, 1)
    for options in {"retries": 1}, {"cudacluster_capture": False}, {"cudacluster_deadline": 600}:
        value = recorder.submit(operator.neg, recorder.submit(abs, value, **options), **options)
    recording = recorder.finish(recorder.submit(negate, value))
    assert (recording.n_segments, recording.launch().result()) == (6, 1)


@both_ways
def test_a_failed_step_fails_its_launch_alone(client, capture):
    def invert(value):
        return 1 / value

    recorder = client.record(capture=capture)
    inverse = recorder.submit(invert, recorder.argument())
    recording = recorder.finish(recorder.submit(operator.neg, inverse, retries=1))
    failed = recording.launch(0)
    assert isinstance(failed.exception(), ZeroDivisionError)
    assert [frame.name for frame in traceback.extract_tb(failed.traceback())] == ["invert"]
    assert recording.launch(4).result() == -0.25


def test_cancelling_a_result_cancels_the_segments_before_it(client, gate, tmp_path):
    recorder = client.record()
    marked = recorder.submit(lambda path: path.touch(), recorder.input())
    recording = recorder.finish(recorder.submit(str, marked, retries=1))
    paths = [client.submit(pass_gate, gate.path, tmp_path / name) for name in "ab"]
    cancelled, kept = map(recording.launch, paths)
    cancelled.cancel()
    client.scatter(bytes(100_000), broadcast=True)  # What was sent before has reached each worker.
    gate.open()
    assert kept.result() == "None"
    del paths, cancelled, kept
    wait_until(lambda: client.scheduler_info()["objects"] == 0)
    assert [(tmp_path / name).exists() for name in "ab"] == [False, True]


@both_ways
def test_threads_launch_one_recording_at_once(client, capture):
    recorder = client.record(capture=capture)
    filled = recorder.submit(np.add, np.zeros(2**14), recorder.argument())
    recording = recorder.finish(recorder.submit(np.max, filled, retries=1))
    with ThreadPoolExecutor(4) as pool:
        assert client.gather(list(pool.map(recording.launch, range(20)))) == list(range(20))


def test_launches_are_made_again_after_their_worker_has_died(own_client):
    recorder = own_client.record(capture=True)
    doubled = recorder.submit(np.multiply, recorder.input(), 2)
    recording = recorder.finish(recorder.submit(np.add, doubled, 1, cudacluster_capture=False))
    value = own_client.submit(np.zeros, 2**14)
    for _ in range(3):
        value = recording.launch(value)
    wait(value)
    for pid in own_client.run(os.getpid).values():
        os.kill(pid, signal.SIGKILL)
    assert (recording.launch(value).result() == 15).all()


def test_native_steps_and_python_steps_read_each_other(client):
    client.upload_plugin(BUILD / "tests/test_plugin.so")
    fixed = client.scatter(np.ones(4, "u8"))

    def graph(client, x, args):
        plus_one = client.submit(np.add, x, np.uint64(1))
        mixed = client.submit_native("mix", plus_one, args=args, shape=4, dtype="u8")
        again = client.submit_native("mix", mixed, x, fixed, shape=4, dtype="u8")
        return again, client.submit(np.ndarray.tolist, again)

    recorder = client.record()
    x = recorder.input(shape=4, dtype="u8")
    recording = recorder.finish(*graph(recorder, x, recorder.argument()))
    assert recording.n_segments == 3
    launched = submitted = client.scatter(np.arange(4, dtype="u8"))
    for args in struct.pack("Q", 1), struct.pack("Q", 2), b"":
        launched, listed = recording.launch(launched, args)
        submitted, expected = graph(client, submitted, args)
        assert launched.result().tolist() == listed.result() == expected.result()
    with pytest.raises(TypeError, match="argument 1 is a native step's `args`"):
        recording.launch(launched, 3)
    with pytest.raises(TypeError, match=r"input\(shape=\(2,\), dtype='<u8'\)"):
        recording.launch(client.submit_native("mix", shape=2, dtype="u8"), b"")


def test_mistakes_are_named(client):
    recorder = client.record()
    x, n = recorder.input(), recorder.argument()
    first = recorder.submit(operator.add, x, n)
    recording = recorder.finish(first)
    hidden = client.record()
    mistakes = {
        "takes 2 values, not 1": lambda: recording.launch(1),
        "input 0 must be a future, not int": lambda: recording.launch(1, 2),
        "argument 1 has no value": lambda: bool(n),
        "is not callable": lambda: recorder.submit(x),
        "input 0 belongs to another recorder": lambda: client.record().submit(abs, [x]),
        "has no key": lambda: recorder.submit(abs, x, key="a"),
        "actor cannot": lambda: recorder.submit(list, actor=True),
        "at least one result": recorder.finish,
        "is not the result of a step": lambda: recorder.finish(x),
        r"step 0 \(add\) is neither read": lambda: recorder.finish(recorder.submit(abs, x)),
        "cannot be arguments": lambda: recorder.submit_native("mix", n),
        "must be placeholders or futures": lambda: recorder.submit_native("mix", 3),
        "must be bytes or an argument": lambda: recorder.submit_native("mix", args=x),
        "no keyword 'gird'": lambda: recorder.submit_native("mix", gird=[1]),
        "inside another object": lambda: hidden.finish(hidden.submit(id, {hidden.input()})),
    }
    for message, mistake in mistakes.items():
        with pytest.raises((TypeError, ValueError), match=message):
            mistake()


@pytest.mark.parametrize(
    "use", [lambda n: n == 0, lambda n: n != "train", lambda n: n in (1, 2), lambda n: f"{n}.npy"]
)
def test_a_placeholder_does_not_pass_for_its_value(client, use):
    with pytest.raises(TypeError, match="argument 0 has no value"):
        use(client.record().argument())


def test_what_belongs_to_a_recording_says_so_when_it_is_sent_elsewhere(client):
    recorder = client.record()
    result = recorder.submit(int)
    with pytest.raises(TypeError, match="was given to a client, and not to its recorder"):
        client.submit(abs, result)
    with pytest.raises(TypeError, match=r"finish\(\*results\)"):
        recorder.finish([result])
    with pytest.raises(TypeError, match="a recording cannot leave its client"):
        client.submit(id, recorder.finish(result))


def test_a_program_that_records_nothing_imports_none_of_this(tmp_path):
    script = """
        import sys, cudacluster, cudacluster._worker.execution
        print([name for name in sys.modules if "_recording" in name or "_worker.replay" in name])
    """
    assert support.start_script(tmp_path, script).communicate()[0] == "[]\n"
