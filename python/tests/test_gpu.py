"""CuPy and PyTorch on a real GPU."""

import gc
import threading

import numpy as np
import pytest

import support
from cudacluster import Client, initialize, wait, worker_client
from support import device_bytes, object_bytes, wait_until

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

MIB = 2**20


@pytest.fixture(scope="module", params=["through the host", "direct"])
def gpu_cluster(request):
    if request.param == "direct":
        initialize()
    with Client(n_workers=1, workers_per_gpu=2, dashboard_address=None, preload="cupy") as owner:
        yield owner.cluster


@pytest.fixture
def client(gpu_cluster):
    with Client(gpu_cluster) as client:
        yield client


def test_device_arrays_come_back_as_they_were(client):
    first, second = client.nthreads()
    base = cupy.arange(600_000.0).reshape(600, 1000)
    for value in (base, base.T, base[::2, 5:], base[0, 0], base[:0], base.astype("c8")):
        there = client.submit(lambda a: a, client.scatter(value), workers=first)
        nested = client.submit(
            lambda a, b: {"a": a[...], "b": b, "n": np.ones(9000)}, there, value, workers=second
        )
        for back in (there.result(), nested.result()["a"], nested.result()["b"]):
            assert type(back) is cupy.ndarray and back.dtype == value.dtype
            cupy.testing.assert_array_equal(back, value)


def test_a_result_stays_where_cupy_made_it_in_the_workers_pool(client):
    def make():
        made = cupy.ones(MIB) * 2
        support.kept["address"] = made.data.ptr
        return made

    name = next(iter(client.nthreads()))
    x = client.submit(make, workers=name)
    address = client.submit(lambda a: a.data.ptr, x, workers=name).result()
    assert client.run(lambda: support.kept["address"], workers=name) == {name: address}
    assert set(client.run(lambda: cupy.get_default_memory_pool().total_bytes()).values()) == {0}
    wait_until(lambda: device_bytes(client) == 8 * MIB)


def test_numpy_values_take_no_gpu_memory_until_a_kernel_reads_them(client):
    first, second = client.nthreads()
    values = [client.submit(np.ones, 8 * MIB, "f4", workers=first), client.scatter(np.ones(MIB))]
    assert client.gather(client.map(np.sum, values, workers=second)) == [8 * MIB, MIB]
    wait_until(lambda: object_bytes(client) >= 72 * MIB and device_bytes(client) == 0)
    source = """extern "C" __global__ void last(const float *in, float *out) {
        out[0] = in[(8 << 20) - 1];
    }"""
    client.register_kernel("last", source)
    last = client.submit_native("last", values[0], shape=1, dtype="f4", grid=[1], block=[1])
    assert client.submit(lambda a: float(a[0]), last).result() == 1


def test_a_large_host_array_stays_on_the_host_beside_a_small_device_array(client):
    mixed = client.submit(lambda: (np.ones(MIB), cupy.arange(5000)))
    seen = client.submit(lambda pair: (type(pair[1]), int(pair[1].sum())), mixed)
    assert seen.result() == (cupy.ndarray, sum(range(5000)))
    wait_until(lambda: object_bytes(client) >= 8 * MIB and device_bytes(client) < MIB)


def test_a_contiguous_slice_of_a_device_array_is_a_view(client):
    name, other = client.nthreads()
    x = client.submit(cupy.arange, MIB, workers=name)
    part = client.submit(lambda a: a[3:], x, workers=name)
    start, inside = client.gather(client.map(lambda a: a.data.ptr, [x, part], workers=name))
    assert inside == start + 3 * 8
    del x
    assert client.submit(lambda a: int(a[0]), part, workers=other).result() == 3
    cupy.testing.assert_array_equal(part.result(), cupy.arange(3, MIB))


def test_arrays_that_a_task_keeps_stay_whole_until_they_are_dropped(client):
    def keep(a):
        support.kept.update(input=a, own=a + 1)
        return support.kept["own"]

    name = next(iter(client.nthreads()))
    result = client.submit(keep, client.submit(cupy.full, MIB, 7), workers=name)
    wait(result)
    client.run(lambda: support.kept["own"].fill(9), workers=name)
    wait([client.submit(cupy.zeros, MIB, workers=name) for _ in range(4)])
    least = client.run(lambda: [int(support.kept[k].min()) for k in ("input", "own")], workers=name)
    assert least == {name: [7, 9]} and int(result.result().max()) == 8
    del result
    client.run(lambda: (support.kept.clear(), gc.collect()))
    wait_until(lambda: device_bytes(client) == 0)


SLOW_ADD = """extern "C" __global__ void slow_add(const float *in, float *out) {
    for (long long start = clock64(); clock64() - start < 30000000;) {}
    out[threadIdx.x] = in[threadIdx.x] + 1;
}"""
STREAMS = {
    "default": lambda: cupy.cuda.Stream.null,
    "per thread": lambda: cupy.cuda.Stream.ptds,
    "own": lambda: cupy.cuda.Stream(non_blocking=True),
}


def slow_add(block, kind):
    """It leaves its stream current and busy."""
    stream = support.kept["stream"] = STREAMS[kind]()
    stream.use()
    out = cupy.empty_like(block)
    cupy.RawKernel(SLOW_ADD, "slow_add")((1,), (block.size,), (block, out))
    return out


@pytest.mark.parametrize("kind", STREAMS)
def test_work_on_any_stream_is_complete_for_readers(client, kind):
    names = list(client.nthreads())
    blocks = [client.submit(cupy.full, 256, i, "f4") for i in range(6)]
    for step in range(2):
        blocks = [
            client.submit(slow_add, block, kind, workers=names[(i // 2 + step * i) % 2])
            for i, block in enumerate(blocks)
        ]
    assert [float(each.mean()) for each in client.gather(blocks)] == [2, 3, 4, 5, 6, 7]
    assert set(client.run(lambda: cupy.cuda.get_current_stream().ptr).values()) == {0}


def test_work_of_a_library_that_the_task_imports_is_complete():
    def first_task():
        import cupy
        import torch

        with torch.cuda.stream(torch.cuda.Stream()):
            tensor = torch.zeros(256, device="cuda")
            torch.cuda._sleep(100_000_000)
            tensor += 5
        return tensor, cupy.arange(3)

    pytest.importorskip("torch")
    with Client(n_workers=1, dashboard_address=None) as client:
        tensor, array = client.submit(first_task).result()
    assert tensor.tolist() == [5] * 256 and array.tolist() == [0, 1, 2]


def test_a_task_may_capture_a_graph_and_may_fail_while_it_does(client):
    def add_by_graph(value):
        array = cupy.zeros(4) + 1
        cupy.cuda.Device().synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            array += float(value)
            stream.end_capture().launch()
        return array

    with pytest.raises(ValueError, match="one"):
        client.submit(add_by_graph, "one").result()
    assert client.submit(add_by_graph, 2).result().tolist() == [3] * 4
    assert client.scheduler_info()["workers_lost"] == 0


def test_tasks_capture_graphs_while_others_end_and_objects_move():
    torch = pytest.importorskip("torch")

    def add_by_cupy(value):
        array = cupy.zeros(4)
        cupy.cuda.Stream.null.synchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            for _ in range(200):
                array += value
            stream.end_capture().launch()
        return array

    def add_by_torch(value):
        tensor, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
        torch.cuda.current_stream().synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            graph.capture_begin()
            for _ in range(200):
                tensor += value
            graph.capture_end()
            graph.replay()
            return tensor.cpu()

    with Client(n_workers=1, threads_per_worker=4, dashboard_address=None) as client:
        for add in 5 * [add_by_cupy, add_by_torch]:
            added = client.submit(add, 2.0)
            while not added.done():
                assert client.submit(np.sum, client.scatter(np.ones(2**17))).result() == 2**17
            assert added.result().tolist() == [400] * 4
        assert client.scheduler_info()["workers_lost"] == 0


def test_a_task_may_write_to_a_device_array_that_was_its_argument(client):
    def bump(first, second):
        first += 1
        return float(first.max()), float(second.max())

    for size in (10, MIB):
        futures = [client.submit(bump, cupy.zeros(size), cupy.zeros(size)) for _ in range(6)]
        assert client.gather(futures) == [(1, 0)] * 6


class Layer:
    def __init__(self, value, is_locked=False):
        self.weights = cupy.full(MIB, float(value))
        self.lock = is_locked and threading.Lock()


def test_live_values_with_device_arrays_count_once_and_spill():
    with Client(
        n_workers=1, dashboard_address=None, preload="cupy", device_memory_limit=64 * MIB
    ) as client:
        locked = client.submit(Layer, -1, True)
        wait(locked)
        wait_until(lambda: device_bytes(client) == 8 * MIB)
        layers = client.map(Layer, range(24))
        wait(layers)
        assert device_bytes(client) <= 64 * MIB
        means = client.map(lambda layer: float(layer.weights.mean()), [locked, *layers])
        assert client.gather(means) == list(range(-1, 24))
        assert float(layers[3].result().weights[-1]) == 3
        del locked, layers
        wait_until(lambda: device_bytes(client) == 0)


def test_a_broadcast_device_array_stays_small(client):
    x = client.submit(lambda: cupy.broadcast_to(cupy.ones(1), (MIB, 4)))
    assert client.submit(lambda a: float(a.sum()), x).result() == 4 * MIB
    assert x.result().shape == (MIB, 4)
    wait_until(lambda: device_bytes(client) < MIB)


def test_a_model_that_a_task_changes_on_the_host_is_unchanged_for_the_next(client):
    torch = pytest.importorskip("torch")

    def train(model):
        model.cuda()
        with torch.no_grad():
            model.weight += 1
        return float(model.weight.max())

    model = torch.nn.Linear(1024, 1024)
    torch.nn.init.zeros_(model.weight)
    assert client.gather(client.map(train, [client.scatter(model)] * 6)) == [1] * 6


def test_a_kernel_reads_and_writes_pythons_arrays(client):
    source = """extern "C" __global__ void scale(const float *in, float *out, float by) {
        out[blockIdx.x * blockDim.x + threadIdx.x] = by * in[blockIdx.x * blockDim.x + threadIdx.x];
    }"""
    client.register_kernel("scale", source)
    x = client.submit(cupy.arange, 512, dtype="f4")
    by = np.float32(3).tobytes()
    y = client.submit_native("scale", x, args=by, shape=512, dtype="f4", grid=[2], block=[256])
    assert client.submit(lambda a: (type(a), float(a.sum())), y).result() == (cupy.ndarray, 392448)


def test_tensors_pass_on_the_device_and_on_the_host(client):
    torch = pytest.importorskip("torch")
    name = next(iter(client.nthreads()))
    x = client.submit(lambda: torch.arange(4096, device="cuda").to(torch.bfloat16), workers=name)
    seen = client.gather([client.submit(lambda t: t.data_ptr(), x, workers=name) for _ in "ab"])
    assert seen[0] == seen[1]
    both = client.submit(
        lambda t, u: (t * 2, u.T + 1), x, torch.ones(100, 70), workers=name
    ).result()
    assert torch.equal(both[0], x.result() * 2) and both[0].is_cuda
    assert torch.equal(both[1], torch.full((70, 100), 2.0))


def test_dask_arrays_of_cupy_chunks_equal_cupy(client):
    da = pytest.importorskip("dask.array")
    whole = cupy.random.default_rng(1).random((1200, 1200))
    x = da.from_array(whole, 300, asarray=False).persist()
    cupy.testing.assert_allclose((x + x.T).sum().compute(), 2 * whole.sum())
    cupy.testing.assert_allclose((x @ x.T).compute(), whole @ whole.T)
    cupy.testing.assert_allclose(x.rechunk((1200, 70)).std(0).compute(), whole.std(0))


def test_device_arrays_spill_and_one_that_can_never_fit_fails():
    limits = {"device_memory_limit": 64 * MIB, "rmm_maximum_pool_size": 256 * MIB}
    with Client(n_workers=1, dashboard_address=None, preload="cupy", **limits) as client:
        parts = client.map(lambda i: cupy.full(MIB, float(i)) + 1, range(40))
        wait(parts)
        assert client.gather(client.map(lambda a: float((a * 2).mean()), parts)) == list(
            range(2, 82, 2)
        )
        (worker,) = client.scheduler_info()["workers"].values()
        assert worker["memory"]["bytes_to_host"] >= 256 * MIB
        assert worker["memory"]["peak_pool_bytes"] <= 80 * MIB
        assert client.submit(lambda: float(cupy.ones(16 * MIB).sum())).result() == 16 * MIB
        with pytest.raises(MemoryError, match="maximum_pool_size"):
            client.submit(cupy.ones, 64 * MIB).result()


def test_tasks_pass_device_arrays_to_their_children_and_back(client):
    def tree(block, depth):
        if depth == 0:
            return block + 1
        with worker_client() as inner:
            first, second = inner.gather(inner.map(tree, [block, block * 2], depth=depth - 1))
        return first + second

    result = client.submit(tree, cupy.ones(MIB, "f4"), 3).result()
    assert isinstance(result, cupy.ndarray)
    assert bool((result == 3**3 + 2**3).all())
