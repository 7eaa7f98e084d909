"""The path of a task with arrays through a CUDA worker, on the driver's test double."""

import os
import sys

import numpy as np
import pytest

import support
from conftest import BUILD
from cudacluster import Client
from cudacluster._worker import running_call

DRIVER = BUILD / "tests/fake_cuda/libcuda.so.1"

if not DRIVER.exists():
    pytest.skip("the build has no CUDA", allow_module_level=True)

FORMS = {
    "number": lambda make: 5,
    "array": lambda make: make(1),
    "tuple": lambda make: (make(1), make(300), make(2)),
    "list of one": lambda make: [make(1)],
    "dict": lambda make: {"total": make(300), "n": make(1)},
}
# The metadata cannot describe these.
OTHER_FORMS = {
    "nine": lambda make: tuple(map(make, range(1, 10))),
    "long names": lambda make: {"a" * 200: make(1), "b" * 200: make(2)},
    "numbers as names": lambda make: {0: make(1), 1: make(2)},
    "with a number": lambda make: (make(1), 2),
    "with one in RAM": lambda make: (make(1), on_host(2)),
    "nested": lambda make: ([make(1)], make(2)),
}


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(DRIVER.parent), prepend=os.pathsep)
        patch.setenv("FAKE_CUDA_GPUS", "1")
        patch.setenv("CUDA_VISIBLE_DEVICES", "0")
        options = {"device": "cuda", "preload": "mock_cupy", "dashboard_address": None}
        with Client(n_workers=1, **options) as own:
            yield own


def on_host(length):
    return np.full(length, length % 256, "u1")


def on_device(length):
    return sys.modules["cupy"].asarray(on_host(length))


def contents(value):
    if isinstance(value, dict):
        return dict, [(name, contents(each)) for name, each in value.items()]
    if isinstance(value, tuple | list):
        return type(value), [contents(each) for each in value]
    return np.asarray(value.get() if hasattr(value, "get") else value).tolist()


@pytest.mark.parametrize("make", [on_device, on_host])
@pytest.mark.parametrize("form", FORMS | OTHER_FORMS)
def test_a_container_of_arrays_passes_from_task_to_task(client, form, make):
    build = (FORMS | OTHER_FORMS)[form]
    passed = client.submit(lambda value: value, client.submit(build, make))
    assert client.submit(contents, passed).result() == contents(build(on_host))


def test_an_array_that_a_container_has_twice_stays_one(client):
    pair = client.submit(lambda: [on_device(3)] * 2)
    assert client.submit(lambda pair: pair[0] is pair[1], pair).result()


def test_each_reader_of_a_container_in_ram_has_arrays_of_its_own(client):
    def make():
        grid = np.arange(6, dtype=">i4").reshape(2, 3)
        return grid.T, np.array(1.5), np.frombuffer(b"\1\0\1", bool), np.array([1j])

    def erase(arrays):
        for each in arrays:
            each[...] = 0

    made = client.submit(make)
    client.submit(erase, made).result()
    for found in made.result(), client.submit(list, made).result():
        assert found[0].flags.f_contiguous
        for array, expected in zip(found, make(), strict=True):
            np.testing.assert_array_equal(array, expected, strict=True)
        erase(found)


def record_calls():
    def record(frame, event, argument):
        if event == "call" and frame.f_globals["__name__"].startswith("cudacluster"):
            names.add(frame.f_code.co_name)

    names = support.kept["names"] = set()
    sys.setprofile(record)


@pytest.mark.parametrize("make", [on_device, on_host])
@pytest.mark.parametrize("form", FORMS)
def test_a_usual_task_runs_only_one_frame_of_the_package(client, form, make):
    def step(value, index):
        if index == 2:
            record_calls()
        if index == 5:
            sys.setprofile(None)
            return support.kept["names"]
        return value

    value = client.submit(FORMS[form], make)
    for index in range(6):
        value = client.submit(step, value, index, pure=False)
    assert value.result() == {"_run"}


def test_a_task_cannot_be_run_from_inside_itself(client):
    with pytest.raises(RuntimeError, match="only once"):
        client.submit(lambda: running_call.current.call.run()).result()
