"""CuPy, PyTorch, Numba, RMM and JAX within one budget of memory, on a real GPU."""

import gc
import os
import subprocess
import sys
import types

import numpy as np
import pytest

import support
from cudacluster import Client, wait
from support import device_bytes, object_bytes, wait_until

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

MIB = 2**20
LIMIT = 512 * MIB
CONTEXT = 768 * MIB
CHUNK = 8 * MIB  # So many numbers of four bytes make a chunk.
LIBRARIES = ("cupy", "torch", "numba", "rmm")


def numba_cuda():
    vars(np).setdefault("row_stack", np.vstack)  # numba-cuda names it, and NumPy 2.5 has none.
    from numba import cuda

    return cuda


def need(library):
    pytest.importorskip("numba_cuda" if library == "numba" else library)
    if library == "numba":
        numba_cuda()


def start():
    limits = {"device_memory_limit": LIMIT, "maximum_pool_size": 2 * LIMIT}
    return Client(n_workers=1, threads_per_worker=2, dashboard_address=None, **limits)


@pytest.fixture(scope="module")
def owner():
    with start() as client:
        yield client


@pytest.fixture
def client(owner):
    with Client(owner.cluster) as client:
        yield client
        client.run(lambda: (support.kept.clear(), gc.collect()))


def memory(client):
    (worker,) = client.scheduler_info()["workers"].values()
    return worker["memory"]


def held_by_the_process():
    """Returns zero in a container whose ids of processes the driver does not know."""
    query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
    rows = (line.split(", ") for line in subprocess.check_output(query, text=True).splitlines())
    return sum(int(size) * MIB for pid, size in rows if int(pid) == os.getpid())


def address_of(value):
    return value.__cuda_array_interface__["data"][0]


def numbers_of(value):
    return cupy.asarray(value).view("f4")


def convert(numbers, library):
    """Returns a copy in memory that the library has allocated."""
    if library == "torch":
        import torch

        made = torch.empty(numbers.size, device="cuda")
    elif library == "numba":
        made = numba_cuda().device_array(numbers.size, "f4")
    elif library == "rmm":
        import rmm

        made = rmm.DeviceBuffer(size=numbers.nbytes)
    else:
        made = cupy.empty_like(numbers)
    numbers_of(made)[...] = numbers
    return made


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_result_becomes_an_object_where_its_library_made_it(client, library):
    def make():
        made = convert(cupy.full(CHUNK, 3, "f4"), library)
        support.kept["address"] = address_of(made)
        return made

    def look(value):
        return type(value).__name__, address_of(value) == support.kept["address"]

    need(library)
    made = client.submit(make)
    back = made.result()
    # A buffer of RMM's cannot share memory, so its reader gets a copy on the device.
    assert client.submit(look, made).result() == (type(back).__name__, library != "rmm")
    assert bool((numbers_of(back) == 3).all())
    assert client.submit(lambda value: float(numbers_of(value)[-1]), back).result() == 3


def test_four_libraries_work_on_four_times_the_limit_within_it():
    def step(value, library):
        return convert(numbers_of(value) * 2 + 1, library)

    for library in LIBRARIES:
        need(library)
    with Client(n_workers=1, dashboard_address=None, device_memory_limit=LIMIT) as client:
        chunks = [client.submit(cupy.full, CHUNK, i, "f4") for i in range(LIMIT // CHUNK)]
        for turn in range(4):
            chunks = [
                client.submit(step, chunk, LIBRARIES[(i + turn) % 4])
                for i, chunk in enumerate(chunks)
            ]
            wait(chunks)
            wait_until(lambda: object_bytes(client) >= 4 * LIMIT)
        ends = client.gather(client.map(lambda value: float(numbers_of(value).max()), chunks))
        assert ends == [16 * i + 15 for i in range(len(chunks))]
        assert memory(client)["peak_pool_bytes"] <= LIMIT
        assert memory(client)["outside_bytes"] == 0
        assert client.submit(held_by_the_process).result() <= LIMIT + CONTEXT


def test_pytorch_trains_and_tells_its_use(client):
    def train():
        import torch

        torch.cuda.reset_peak_memory_stats()
        with pytest.warns(UserWarning, match="benchmark stays off"):
            torch.backends.cudnn.benchmark = True
        model = torch.nn.Conv2d(3, 8, 3).cuda()
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        batch, losses = torch.ones(64, 3, 128, 128, device="cuda"), []
        for _ in range(5):
            optimizer.zero_grad()
            loss = model(batch).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        torch.cuda.empty_cache()
        assert "Allocated memory" in torch.cuda.memory_summary()
        return losses, torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()

    need("torch")
    losses, now, peak = client.submit(train).result()
    assert losses == sorted(losses, reverse=True) and 12 * MIB <= now < peak


def test_a_graph_of_pytorchs_keeps_its_memory_from_other_tasks(client):
    def capture():
        import torch

        source, graph = torch.ones(CHUNK, device="cuda"), torch.cuda.CUDAGraph()
        ((source * 2 + 1) * 3).sum()
        with torch.cuda.graph(graph):
            total = ((source * 2 + 1) * 3).max()
        support.kept.update(source=source, graph=graph, total=total)

    def replay(arrays):
        support.kept["source"].fill_(2)
        support.kept["graph"].replay()
        return support.kept["total"].item(), [float(abs(each).max()) for each in arrays]

    need("torch")
    client.submit(capture).result()
    zeros = [client.submit(cupy.zeros, CHUNK, "f4") for _ in range(20)]
    wait(zeros)
    assert client.submit(replay, zeros[-8:]).result() == (15, [0] * 8)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_request_that_can_never_fit_raises(client, library):
    def allocate(size):
        if library == "torch":
            __import__("torch").empty(size // 4, device="cuda")
        elif library == "numba":
            numba_cuda().device_array(size, "u1")
        elif library == "rmm":
            __import__("rmm").DeviceBuffer(size=size)
        else:
            cupy.empty(size, "u1")

    need(library)
    with pytest.raises(RuntimeError if library == "torch" else MemoryError, match="maximum_pool"):
        client.submit(allocate, 3 * LIMIT).result()
    assert client.scheduler_info()["workers_lost"] == 0


def test_plans_of_cufft_give_way_to_a_task_that_fits():
    def transform(length):
        return float(abs(cupy.fft.fft(cupy.ones(length, "c16"))[0]))

    lengths = [500_009 + 2 * i for i in range(16)]
    with start() as client:
        assert client.gather(client.map(transform, lengths)) == pytest.approx(lengths)
        assert client.submit(lambda: int(cupy.ones(1000 * MIB, "u1")[-1])).result() == 1


def test_a_plan_that_a_graph_has_captured_is_kept():
    def capture():
        signal = cupy.ones(500_009, "c16")
        with cupy.cuda.Stream() as stream:
            cupy.fft.fft(signal)
            stream.begin_capture()
            spectrum = cupy.fft.fft(signal)
            support.kept.update(signal=signal, spectrum=spectrum, graph=stream.end_capture())
        support.kept["plans"] = cupy.fft.config.get_plan_cache()
        cupy.fft.fft(cupy.ones(500_011, "c16"))

    def replay():
        support.kept["graph"].launch()
        return support.kept["plans"].get_curr_size(), float(abs(support.kept["spectrum"][0]))

    with start() as client:
        client.submit(capture).result()
        client.submit(lambda: cupy.empty(LIMIT, "u1").size).result()
        assert client.submit(replay).result() == pytest.approx((1, 500_009))


def test_memory_freed_under_a_busy_stream_is_not_reused_on_another(client):
    source = """extern "C" __global__ void late_fill(float *out) {
        for (long long start = clock64(); clock64() - start < 50000000;) {}
        out[threadIdx.x] = 7;
    }"""

    def race():
        kernel, results = cupy.RawKernel(source, "late_fill"), []
        for _ in range(3):
            with cupy.cuda.Stream(non_blocking=True):
                kernel((1,), (256,), (cupy.empty(256, "f4"),))
            with cupy.cuda.Stream(non_blocking=True):  # It may get the handle of the last one.
                results.append(cupy.zeros(256, "f4"))
            results.append(cupy.zeros(256, "f4"))
        cupy.cuda.Device().synchronize()
        return [float(each.max()) for each in results]

    assert client.submit(race).result() == [0] * 6


def test_cupy_stays_on_the_pool_when_rapids_is_imported(client, tmp_path):
    def import_and_allocate():
        before = cupy.cuda.get_allocator()
        sys.path.append(str(tmp_path))
        try:
            __import__("cudf")
        finally:
            sys.path.remove(str(tmp_path))
        return cupy.cuda.get_allocator() is before

    need("rmm")
    (tmp_path / "cudf.py").write_text(
        "import cupy\n"
        "from rmm.allocators.cupy import rmm_cupy_allocator\n"
        "cupy.cuda.set_allocator(rmm_cupy_allocator)\n"
    )
    assert client.submit(import_and_allocate).result()
    client.run(lambda: sys.modules.pop("cudf") and None)


class Table:
    """It follows cuDF's protocol. One of its frames is of a type that has only the interface."""

    def __init__(self, numbers, labels):
        self.numbers, self.labels = numbers, labels

    def device_serialize(self):
        interface = self.numbers.__cuda_array_interface__
        bare = types.SimpleNamespace(__cuda_array_interface__=interface, owner=self.numbers)
        return {"length": len(self.numbers)}, [bare, self.labels]

    @classmethod
    def device_deserialize(cls, header, frames):
        return cls(cupy.asarray(frames[0]).view("f4")[: header["length"]], frames[1])

    def __reduce__(self):
        raise AssertionError("it went through the host")


def test_objects_with_device_serialize_stay_on_the_device_move_and_spill():
    def make(i):
        return Table(cupy.full(MIB, i, "f4"), cupy.arange(3))

    def read(table):
        return float(table.numbers.mean()), table.labels.tolist()

    options = {"workers_per_gpu": 2, "device_memory_limit": 128 * MIB, "dashboard_address": None}
    with Client(n_workers=1, **options) as client:
        here, there = client.nthreads()
        tables = client.map(make, range(4), workers=here)
        wait(tables)
        wait_until(lambda: 16 * MIB < device_bytes(client) == object_bytes(client) < 17 * MIB)
        tables += client.map(make, range(4, 40), workers=here)
        expected = [(i, [0, 1, 2]) for i in range(40)]
        for name in (there, here):
            assert client.gather(client.map(read, tables, workers=name)) == expected
        assert read(tables[5].result()) == expected[5]
        assert client.submit(read, make(6)).result() == expected[6]
        assert client.submit(read, client.scatter(make(7))).result() == expected[7]


def test_numbas_arrays_keep_their_layouts(client):
    def variants():
        cuda, base = numba_cuda(), np.arange(6000.0).reshape(60, 100)
        whole = cuda.to_device(base)
        return [whole, cuda.to_device(base.T), whole[5:9], whole[:, ::2], cuda.device_array(0)]

    need("numba")
    expected = [each.copy_to_host() for each in variants()]
    seen = client.submit(
        lambda arrays: [each.copy_to_host() for each in arrays], client.submit(variants)
    )
    for actual, wanted in zip(seen.result(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)


def test_what_jax_holds_is_counted_and_objects_make_room():
    def hold():
        import jax

        support.kept["array"] = jax.numpy.ones(32 * MIB).block_until_ready()

    need("jax")
    with Client(n_workers=1, dashboard_address=None, device_memory_limit=2 * LIMIT) as client:
        chunks = [client.submit(cupy.full, CHUNK, i, "f4") for i in range(30)]
        wait([*chunks, client.submit(hold)])
        wait_until(lambda: memory(client)["outside_bytes"] >= 128 * MIB)
        outside = memory(client)["outside_bytes"]
        assert outside < 2 * LIMIT
        wait_until(lambda: device_bytes(client) + outside <= 2 * LIMIT)
        assert client.gather(client.map(lambda a: float(a[0]), chunks)) == list(range(30))
