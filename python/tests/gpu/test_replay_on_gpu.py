"""Recorded steps of CuPy and PyTorch that a worker captures and replays, on a real GPU."""

import importlib

import numpy as np
import pytest

import support
from cudacluster import Client

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

MIB = 2**20
N_LAUNCHES = 8


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=1, dashboard_address=None, preload="cupy") as client:
        yield client


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def counted(function, *args):
    support.kept["calls"] = support.kept.get("calls", 0) + 1
    return function(*args)


def take_calls(client):
    return client.submit(lambda: support.kept.pop("calls", 0)).result()


def record(client, function, *fixed):
    recorder = client.record(capture=True)
    return recorder.finish(recorder.submit(counted, function, recorder.input(), *fixed))


def compare(client, function, start, *fixed):
    """Checks a chain of launches against one of tasks. Returns how many launches made the call."""
    recording, launched, submitted = record(client, function, *fixed), [start], [start]
    for _ in range(N_LAUNCHES):
        launched.append(recording.launch(launched[-1]))
        submitted.append(client.submit(function, submitted[-1], *fixed))
    for ours, expected in zip(client.gather(launched), client.gather(submitted)):
        np.testing.assert_allclose(ours.tolist(), expected.tolist(), rtol=1e-4, atol=1e-6)
    return take_calls(client)


def ramp():
    return cupy.linspace(0, 1, 64 * 64).reshape(64, 64)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: cupy.sin(a + 1) * a.sum(axis=0) / 64,
        lambda a: (a + 1).T,
        lambda a: a.copy() + 1,
        lambda a: cupy.tile(a, (2, 2))[::2, ::2] + 1,
        lambda a: cupy.tile(a + 1, (2, 2))[::2, ::2],
        lambda a: cupy.fft.ifft(cupy.fft.fft(a)).real + 1,
    ],
    ids=["plain", "transposed", "copy", "temporaries", "strided", "fft"],
)
def test_steps_of_cupy_are_replayed(client, function):
    assert compare(client, function, client.submit(ramp)) <= 4


def add_on_the_default_stream(array):
    result = array.copy()
    with cupy.cuda.Stream.null:
        result += 1
    return result


@pytest.mark.parametrize(
    "function",
    [
        add_on_the_default_stream,
        lambda a: a / float(a.max()) + 1,
        lambda a: a + cupy.asarray(np.arange(64.0)),
        lambda a: a[a > -1].reshape(64, 64) + 1,
        lambda a: (cupy.cuda.get_current_stream().synchronize(), a + 1)[1],
    ],
    ids=["default stream", "read", "upload", "mask", "wait"],
)
def test_steps_of_cupy_that_cannot_be_captured_give_the_same_results(client, function):
    assert compare(client, function, client.submit(ramp)) >= N_LAUNCHES


def test_a_product_of_cupys_is_right_whether_it_is_captured_or_not(client):
    assert compare(client, lambda a: cupy.tanh(a @ a / 16), client.submit(ramp)) >= 2


def test_kernels_and_steps_of_cupy_share_a_recording(client):
    source = """extern "C" __global__ void shift(const float *in, float *out, float by)
                { out[threadIdx.x] = in[threadIdx.x] + by; }"""
    client.register_kernel("shift", source)
    recorder = client.record(capture=True)
    value, by = (
        recorder.submit(cupy.negative, recorder.input(shape=32, dtype="f4")),
        recorder.argument(),
    )
    for _ in range(10):
        options = {"shape": 32, "dtype": "f4", "grid": [1], "block": [32]}
        value = recorder.submit_native("shift", value, args=by, **options)
    recording, array, expected = recorder.finish(value), client.submit(cupy.zeros, 32, "f4"), 0
    for amount in 1, 1, 1, 1, 2, 3, 3, 3:
        array, expected = (
            recording.launch(array, np.float32(amount).tobytes()),
            10 * amount - expected,
        )
    assert array.result().tolist() == [expected] * 32


def tensor():
    return importlib.import_module("torch").linspace(0, 1, 64 * 64, device="cuda").reshape(64, 64)


def test_steps_of_pytorch_are_replayed_with_a_recorded_future(client, torch):
    def descend(weights, data):
        leaf = weights.detach().requires_grad_()
        (gradient,) = torch.autograd.grad((data @ leaf).tanh().square().mean(), leaf)
        return weights - gradient

    weights, data = client.submit(lambda: tensor() / 64), client.submit(tensor)
    assert compare(client, descend, weights, data) == 2


def test_one_graph_has_the_work_of_both_libraries(client, torch):
    def both(array):
        doubled = torch.from_dlpack(array + 1) * 2
        return cupy.from_dlpack(doubled) / 3

    assert compare(client, both, client.submit(ramp)) == 2


def test_pytorch_works_on_after_a_failed_capture_and_repeats_no_random_numbers(client, torch):
    start = client.submit(tensor)
    assert compare(client, lambda a: a / a.max().item() + 1, start) >= N_LAUNCHES
    recording = record(client, lambda a: torch.rand_like(a))
    noises = client.gather([recording.launch(start) for _ in range(N_LAUNCHES)])
    assert len({tuple(each[0].tolist()) for each in noises}) == N_LAUNCHES
    assert take_calls(client) >= N_LAUNCHES


def test_pytorchs_copy_from_the_host_is_not_replayed(client, torch):
    def add_ones(array):
        return array + torch.ones(64).pin_memory().cuda(non_blocking=True)

    assert compare(client, add_ones, client.submit(tensor)) >= N_LAUNCHES


def test_an_arena_gives_way_and_its_graph_is_made_again():
    limits = {"device_memory_limit": 768 * MIB, "maximum_pool_size": 1024 * MIB}
    with Client(n_workers=1, dashboard_address=None, preload="cupy", **limits) as client:
        recording = record(client, lambda a: (cupy.ones(100 * MIB, "u1") + a).sum(dtype="i8"))
        start = client.submit(lambda: cupy.ones((), "u1"))
        for _ in range(2):
            assert [int(recording.launch(start).result()) for _ in range(4)] == [200 * MIB] * 4
            assert take_calls(client) == 2
            assert client.submit(lambda: int(cupy.ones(900 * MIB, "u1")[-1])).result() == 1
