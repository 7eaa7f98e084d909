"""The allocator of a CUDA worker and objects with device memory, on the fake CUDA driver."""

import gc
import importlib
import os
import sys
import threading
from ctypes import byref, c_void_p

import numpy as np
import pytest

import support
from allocator_tasks import (
    Buffer,
    Columns,
    Registered,
    Torch,
    WithMethods,
    driver,
    mark_of,
    new_stream,
    on_another_thread,
    register_with_dask,
)
from conftest import BUILD
from cudacluster import Client, wait
from cudacluster._worker.memory import outside, purging
from cudacluster._worker.memory.native import allocator
from support import object_bytes, pass_gate, wait_until

MIB = 2**20
LIMIT = 16 * MIB


def start(**options):
    if not (BUILD / "tests/fake_cuda").exists():
        pytest.skip("this build has no CUDA")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", f"{BUILD}/tests/fake_cuda:{BUILD}/tests/fake_cuda/nvml")
        patch.setenv("FAKE_NVML_GPUS", "0000:1a:00.0=on")
        patch.setenv("FAKE_CUDA_GPUS", "1")
        return Client(device="cuda", dashboard_address=None, **{"preload": "mock_cupy", **options})


@pytest.fixture(scope="module")
def owner():
    with start(device_memory_limit=LIMIT, maximum_pool_size=LIMIT) as client:
        yield client


@pytest.fixture
def client(owner):
    """Each test ends with nothing on loan, since an idle worker reclaims the cache."""
    with Client(owner.cluster) as client:
        yield client
        client.run(lambda: support.kept.clear())
    wait_until(lambda: object_bytes(owner) == 0)


def memory(client):
    (worker,) = client.scheduler_info()["workers"].values()
    return worker["memory"]


def address(size, stream=0):
    return allocator().borrow(size, stream).address


def array(mark, size=MIB):
    import cupy

    return cupy.asarray(np.full(size, mark, "u1"))


def first_of(array):
    return int(array.get()[0])


def test_a_freed_block_serves_only_work_that_is_ordered_after_it(client):
    def addresses():
        one, other = new_stream(), new_stream()
        legacy, streams = 1, [0, one, other, None, None]
        first = [address(5000, stream) for stream in streams]
        return first, [address(5100, stream) for stream in (legacy, one, other)]

    first, again = client.submit(addresses).result()
    assert len(set(first)) == 5 and again == first[:3]


def test_many_blocks_are_found_again(client):
    def borrow_twice():
        first = [allocator().borrow(512 * (1 + i % 3), 0) for i in range(3000)]
        addresses = {loan.address for loan in first}
        del first
        again = [allocator().borrow(512 * (1 + i % 3), 0) for i in range(3000)]
        return len(addresses), addresses == {loan.address for loan in again}

    assert client.submit(borrow_twice).result() == (3000, True)


def test_the_cache_lasts_from_one_task_to_the_next(client, gate):
    first = client.submit(lambda path: pass_gate(path, address(MIB)), gate.path)
    second = client.submit(lambda _: allocator().unused_bytes(), first)
    client.run(int)
    gate.open()
    assert second.result() == MIB


def test_a_result_is_copied_only_if_something_else_keeps_it(client):
    def make(is_kept):
        made = array(3)
        support.kept.update(address=made.data.ptr, array=is_kept and made)
        return made

    for is_kept in (False, True):
        made = client.submit(make, is_kept)
        seen = client.submit(lambda a: (a.data.ptr != support.kept["address"], first_of(a)), made)
        assert seen.result() == (is_kept, 3)
    wait_until(lambda: memory(client)["borrowed_bytes"] == MIB)


def test_the_cache_goes_before_any_object_spills(client):
    held = client.map(array, range(4))
    wait(held)
    before = memory(client)["bytes_to_host"]
    client.submit(lambda: [address(5 * MIB + 512 * i) for i in range(20)]).result()
    assert memory(client)["bytes_to_host"] == before


def test_another_thread_has_objects_spilled_and_its_block_becomes_an_object(client):
    def make():
        loan = on_another_thread(allocator().borrow, 12 * MIB, 0)
        del loan
        return array(9, 12 * MIB)

    held = client.map(array, range(10))
    wait(held)
    assert client.submit(first_of, client.submit(make)).result() == 9
    assert client.gather(client.map(first_of, held)) == list(range(10))


@pytest.mark.parametrize("run", [lambda function, size: function(size), on_another_thread])
def test_caches_and_garbage_are_freed_before_a_request_fails(client, run):
    def hoard():
        cycle = [allocator().borrow(6 * MIB, 0)]
        cycle.append(cycle)
        plans = support.kept["plans"] = [allocator().borrow(6 * MIB, 0)]
        purging.purgers.append(lambda may_search: plans.clear())
        gc.disable()

    client.submit(hoard).result()
    assert client.submit(run, address, 15 * MIB).result() != 0
    client.run(gc.enable)
    with pytest.raises(MemoryError, match="maximum_pool_size"):
        client.submit(run, address, 17 * MIB).result()


def test_a_graph_keeps_its_blocks_until_it_is_released(client):
    def capture():
        torch, stream = Torch(), new_stream()
        earlier = torch.use_briefly(MIB, stream)
        inside = torch.capture(stream, lambda: [torch.use_briefly(MIB, stream) for _ in "ab"])
        return earlier, *inside, torch.use_briefly(MIB, stream)

    earlier, first, second, later = client.submit(capture).result()
    assert first == second and first not in (earlier, later)
    wait_until(lambda: memory(client)["device_bytes"] == MIB)
    client.submit(lambda: Torch().release_pool(0, Torch().pool)).result()


def test_a_tensor_that_another_stream_has_used_is_not_reused(client):
    def allocate_again():
        torch = Torch()
        first = torch.allocate(MIB, 0, None)
        torch.record_stream(first, new_stream())
        usage = allocator().torch_usage(True)
        torch.free(first, MIB, 0, None)
        return torch.use_briefly(MIB, None) == first, usage, allocator().torch_usage(False)

    assert client.submit(allocate_again).result() == (False, (MIB, MIB), (0, MIB))


def test_objects_make_room_for_memory_outside_the_pool(client):
    def hold_outside(size):
        if "outside" not in support.kept:
            outside.count(lambda: support.kept.get("outside", 0))
        support.kept["outside"] = size

    held = client.map(array, range(12))
    wait(held)
    client.run(hold_outside, 10 * MIB)
    wait_until(lambda: memory(client)["outside_bytes"] == 10 * MIB)
    wait_until(lambda: memory(client)["device_bytes"] <= 6 * MIB)
    assert client.gather(client.map(first_of, held)) == list(range(12))
    assert memory(client)["device_bytes"] <= 6 * MIB
    client.run(hold_outside, 0)
    wait_until(lambda: memory(client)["outside_bytes"] == 0)
    together = client.submit(lambda arrays: sum(map(first_of, arrays)), held)
    assert together.result() == 66


def test_memory_that_only_nvml_sees_is_counted_beyond_a_context(client):
    def hold(size):
        os.environ["FAKE_NVML_OWN"] = str(size)

    client.run(hold, 2048 * MIB + memory(client)["pool_bytes"])
    wait_until(lambda: memory(client)["outside_bytes"] >= 1536 * MIB)
    assert memory(client)["outside_bytes"] <= 1536 * MIB + LIMIT
    assert client.submit(first_of, client.submit(array, 4, 8 * MIB)).result() == 4
    client.run(hold, 900 * MIB)
    wait_until(lambda: memory(client)["outside_bytes"] == 0)


def test_a_preload_may_borrow_and_a_busy_worker_keeps_no_stale_blocks(tmp_path, monkeypatch):
    def borrow_growing_blocks():
        for i in range(24):
            address(32 * MIB + 512 * i)
        return allocator().unused_bytes()

    (tmp_path / "early.py").write_text(
        "import support\n"
        "from allocator_tasks import Buffer, allocator, on_another_thread\n"
        "support.kept['early'] = Buffer(100, 5), on_another_thread(allocator().borrow, 100, 0)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with start(preload="early", device_memory_limit=1024 * MIB) as client:
        assert client.submit(lambda: mark_of(support.kept["early"][0])).result() == 5
        assert client.submit(borrow_growing_blocks).result() < 400 * MIB
        wait_until(lambda: memory(client)["borrowed_bytes"] == 1024)


def test_objects_that_offer_their_frames_stay_on_the_device_move_and_spill():
    def make(kind, mark):
        return {"nested": [kind.make(mark, MIB)]} if mark % 2 else kind.make(mark, MIB)

    def describe(value):
        return (value if isinstance(value, Columns) else value["nested"][0]).describe()

    with start(workers_per_gpu=2, device_memory_limit=LIMIT) as client:
        here, there = client.nthreads()
        client.run(register_with_dask)
        cases = [(kind, mark) for mark in range(10) for kind in (WithMethods, Registered)]
        made = [client.submit(make, *case, workers=here) for case in cases[:4]]
        wait(made)
        wait_until(lambda: 4 * MIB < support.device_bytes(client) == object_bytes(client) < 5 * MIB)
        made += [client.submit(make, *case, workers=here) for case in cases[4:]]
        expected = [(kind.__name__, f"table {i}", i, b"host", i + 1) for kind, i in cases]
        for name in (here, there, here):
            assert client.gather(client.map(describe, made, workers=name)) == expected


def test_an_object_whose_serializer_declines_is_pickled(client):
    class Declining:
        device_deserialize = None

        def device_serialize(self):
            raise NotImplementedError

    assert type(client.submit(Declining).result()) is Declining


def test_nothing_is_reclaimed_during_a_capture(client):
    def allocate_during_capture():
        torch, stream = Torch(), new_stream()
        torch.use_briefly(10 * MIB, None)
        during = torch.capture(stream, lambda: (address(512, stream), allocator().unused_bytes()))
        torch.release_pool(0, torch.pool)
        return during[1], allocator().unused_bytes()

    assert client.submit(allocate_during_capture).result() == (0, 10 * MIB + 512)


def test_a_library_is_set_up_as_it_is_imported_and_keeps_its_own_loader(client, tmp_path):
    def import_jax():
        sys.path.insert(0, str(tmp_path))
        jax = importlib.import_module("jax")
        return os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"], type(jax.__loader__).__name__

    (tmp_path / "jax.py").touch()
    assert client.submit(import_jax).result() == ("false", "SourceFileLoader")


def test_freeing_much_leaves_the_capture_of_a_library_without_a_hook_alone():
    def free_during_capture():
        stream, relaxed = new_stream(), 2
        loan = allocator().borrow(80 * MIB, None)
        assert driver().cuStreamBeginCapture_v2(c_void_p(stream), relaxed) == 0
        del loan
        address(512, stream)
        on_another_thread(address, 512, stream)  # The worker has had its turn by then.
        unused = allocator().unused_bytes()
        status = driver().cuStreamEndCapture(c_void_p(stream), byref(c_void_p()))
        kept = allocator().borrow(MIB, 0)
        return unused >= 80 * MIB, status, allocator().unused_bytes(), bool(kept.address)

    with start() as client:
        assert client.submit(free_during_capture).result() == (True, 0, 0, True)


def test_a_finalizer_may_need_a_lock_that_the_task_holds_while_it_allocates():
    def allocate_under_lock():
        lock, has_run = threading.RLock(), threading.Event()

        class Garbage:
            def __del__(self):
                with lock:
                    has_run.set()

        gc.disable()
        with lock:
            cycle = [Garbage()]
            cycle.append(cycle)
            del cycle
            loans = [allocator().borrow(LIMIT, 0), allocator().borrow(MIB, 0)]
        return len(loans), has_run.wait()

    with start(device_memory_limit=LIMIT) as client:
        assert client.submit(allocate_under_lock).result() == (2, True)


def test_a_frame_that_is_not_contiguous_keeps_its_object_on_the_worker(client):
    def make():
        frame = Buffer(100, 1)
        frame.__cuda_array_interface__.update(shape=(50,), strides=(2,))
        return WithMethods("sparse", [frame, threading.Lock()])

    made = client.submit(make)
    assert client.submit(lambda value: value.name, made).result() == "sparse"
    with pytest.raises(Exception, match="not contiguous"):
        made.result()
