"""A task's GPU work on streams that the worker does not know, on the driver's test double."""

import ctypes
import importlib
import os
import sys
import threading
from contextlib import suppress
from ctypes import byref, c_int, c_size_t, c_uint, c_void_p
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import support
from conftest import BUILD
from cudacluster import Client, wait
from cudacluster._worker import captures, device_libraries

DRIVER = BUILD / "tests/fake_cuda/libcuda.so.1"
SIZE = 4096
GLOBAL_CAPTURE = 0
ACTIVE = 1

if not DRIVER.exists():
    pytest.skip("the build has no CUDA", allow_module_level=True)


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(DRIVER.parent), prepend=os.pathsep)
        patch.setenv("FAKE_CUDA_GPUS", "2")
        patch.setenv("FAKE_CUDA_DELAY", "copy=20")
        patch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
        with Client(
            n_workers=1, threads_per_worker=2, device="cuda", dashboard_address=None
        ) as client:
            yield client


def cuda(name, *arguments):
    assert getattr(ctypes.CDLL(DRIVER), name)(*arguments) == 0, name


def current_gpu():
    gpu = c_int()
    cuda("cuCtxGetDevice", byref(gpu))
    return gpu.value


def select_gpu(gpu):
    context = c_void_p()
    cuda("cuDevicePrimaryCtxRetain", byref(context), gpu)
    cuda("cuCtxSetCurrent", context)


def start_filling(value, has_own_stream):
    """An array that a stream has yet to fill."""
    stream, on_device, pinned = c_void_p(), c_void_p(), c_void_p()
    if has_own_stream:
        cuda("cuStreamCreate", byref(stream), c_uint(1))
    cuda("cuMemAlloc_v2", byref(on_device), c_size_t(SIZE))
    cuda("cuMemHostAlloc", byref(pinned), c_size_t(SIZE), c_uint(0))
    cuda("cuMemcpyAsync", on_device, bytes([value]) * SIZE, c_size_t(SIZE), stream)
    cuda("cuMemcpyAsync", pinned, on_device, c_size_t(SIZE), stream)
    return np.frombuffer((ctypes.c_char * SIZE).from_address(pinned.value), "u1")


@pytest.mark.parametrize("has_own_stream", [False, True])
@pytest.mark.parametrize("gpus", [(0, 0), (1, 1), (1, 0)], ids=["own", "other", "other and back"])
def test_a_result_is_taken_when_all_streams_have_finished(client, gpus, has_own_stream):
    def task():
        select_gpu(gpus[0])
        array = start_filling(7, has_own_stream)
        select_gpu(gpus[1])
        return array

    assert client.submit(task).result().tolist() == [7] * SIZE
    assert client.submit(current_gpu).result() == 0


def test_a_failed_task_leaves_no_work_behind_and_no_other_gpu_current(client):
    def task():
        select_gpu(1)
        support.kept["array"] = start_filling(9, has_own_stream=True)
        raise ValueError("halfway")

    with pytest.raises(ValueError, match="halfway"):
        client.submit(task).result()
    seen = client.submit(lambda: (current_gpu(), support.kept["array"].tolist()))
    assert seen.result() == (0, [9] * SIZE)


def test_a_task_may_leave_no_context_current(client):
    client.submit(cuda, "cuCtxSetCurrent", None).result()
    assert client.submit(current_gpu).result() == 0


def capture_status(stream):
    status = c_int()
    cuda("cuStreamIsCapturing", stream, byref(status))
    return status.value


class Graph:
    """Captures a stream as PyTorch's CUDAGraph does, in the mode that restricts all threads."""

    def capture_begin(self):
        self.stream = c_void_p()
        cuda("cuStreamCreate", byref(self.stream), c_uint(1))
        cuda("cuStreamBeginCapture_v2", self.stream, GLOBAL_CAPTURE)

    def capture_end(self):
        return ctypes.CDLL(DRIVER).cuStreamEndCapture(self.stream, byref(c_void_p()))


def test_the_workers_own_copies_leave_a_tasks_capture_valid(client, gate):
    def task(path):
        graph = Graph()
        graph.capture_begin()
        support.pass_gate(path)
        return graph.capture_end()

    captured = client.submit(task, gate.path)
    gate.await_arrival()
    array = np.arange(2**17)
    assert np.array_equal(client.scatter(array).result(), array)
    gate.open()
    assert captured.result() == 0


def test_a_tasks_end_leaves_the_capture_of_another_valid(client, gate):
    def watch_graphs():
        graph = type("CUDAGraph", (Graph,), {})
        captures.watch(graph, "capture_begin", "capture_end")
        support.kept["graph"] = graph

    def is_other_waiting():
        frame = sys._current_frames().get(support.kept.get("other"))
        return frame is not None and frame.f_code is threading.Condition.wait.__code__

    def capture(path):
        graph = support.kept["graph"]()
        graph.capture_begin()
        support.pass_gate(path)
        support.wait_until(lambda: is_other_waiting() or capture_status(graph.stream) != ACTIVE)
        return graph.capture_end()

    def other():
        support.kept["other"] = threading.get_ident()
        return 5

    client.submit(watch_graphs).result()
    captured = client.submit(capture, gate.path)
    gate.await_arrival()
    ended = client.submit(other)
    gate.open()
    assert captured.result() == 0
    assert ended.result() == 5


def is_waiting(name):
    frame = sys._current_frames().get(support.kept.get(name))
    return frame is not None and frame.f_code is threading.Condition.wait.__code__


def import_cupy():
    """Imports as much of a CuPy as the worker uses. Its current stream is the per-thread one."""

    class BaseStream:
        ptr = 2

        def __enter__(self):
            pass

        def __exit__(self, *exception):
            pass

        def begin_capture(self, mode=None):
            if mode == "wrong":
                raise RuntimeError("cannot capture")

        def end_capture(self):
            pass

    cuda = ModuleType("cuda")
    cuda.Stream = type("Stream", (BaseStream,), {"null": BaseStream()})
    cuda.ExternalStream = type("ExternalStream", (BaseStream,), {})
    cuda.get_current_stream = cuda.Stream
    cuda.get_device_id = int
    cuda.set_allocator = lambda allocate: setattr(cuda, "alloc", allocate)
    cuda.get_allocator = lambda: cuda.alloc
    cuda.MemoryPointer = cuda.UnownedMemory = lambda *parts: parts
    pool = SimpleNamespace(malloc=int, total_bytes=int)
    sys.modules["cupy"] = SimpleNamespace(cuda=cuda, get_default_memory_pool=lambda: pool)
    device_libraries._set_up_cupy(sys.modules["cupy"])


@pytest.fixture
def cupy_client(client):
    options = {"device_memory_limit": 64 * 2**20, "device": "cuda", "dashboard_address": None}
    with Client(n_workers=1, threads_per_worker=2, **options) as own:
        own.submit(import_cupy).result()
        yield own


def test_a_capture_does_not_wait_for_the_memory_of_a_task_that_waits_for_it(cupy_client):
    def hold():
        support.kept["holder"] = threading.get_ident()
        support.wait_until(lambda: "is_capturing" in support.kept)
        return len([sys.modules["cupy"].cuda.alloc(2**20) for _ in range(40)])

    def capture():
        cuda = sys.modules["cupy"].cuda
        stream = cuda.Stream()
        stream.begin_capture()
        support.kept["is_capturing"] = True
        support.wait_until(lambda: is_waiting("holder"))
        blocks = [cuda.alloc(2**20) for _ in range(40)]
        stream.end_capture()
        return len(blocks)

    held = cupy_client.submit(hold)
    assert cupy_client.submit(capture).result(timeout=30) == 40
    assert held.result() == 40


def test_a_stream_that_a_task_leaves_current_is_reset_for_the_next(cupy_client):
    def swap_stream(before):
        kind = sys.modules["cupy"].cuda.Stream
        type(kind.null).__exit__ = lambda *_: setattr(kind, "ptr", 0)
        found, kind.ptr = kind.ptr, 7
        return found

    assert cupy_client.submit(swap_stream, cupy_client.submit(swap_stream, None)).result() == 0


def test_a_capture_that_fails_to_begin_holds_up_no_other_task(cupy_client, gate):
    def try_to_capture(path):
        with suppress(RuntimeError):
            sys.modules["cupy"].cuda.Stream().begin_capture("wrong")
        support.pass_gate(path)

    tried = cupy_client.submit(try_to_capture, gate.path)
    gate.await_arrival()
    assert cupy_client.submit(abs, -1).result(timeout=30) == 1
    gate.open()
    tried.result()


def test_a_tasks_end_waits_for_the_capture_of_an_external_stream(cupy_client, gate):
    def capture(path):
        stream, graph = sys.modules["cupy"].cuda.ExternalStream(), Graph()
        stream.begin_capture()
        graph.capture_begin()
        support.pass_gate(path)
        support.wait_until(lambda: is_waiting("other") or capture_status(graph.stream) != ACTIVE)
        result = graph.capture_end()
        stream.end_capture()
        return result

    def other():
        support.kept["other"] = threading.get_ident()

    captured = cupy_client.submit(capture, gate.path)
    gate.await_arrival()
    ended = cupy_client.submit(other)
    gate.open()
    assert captured.result() == 0
    ended.result()


def test_run_does_not_wait_for_the_gpu_work_of_tasks(cupy_client, gate):
    def capture(path):
        stream = sys.modules["cupy"].cuda.Stream()
        stream.begin_capture()
        support.pass_gate(path)
        stream.end_capture()

    captured = cupy_client.submit(capture, gate.path)
    gate.await_arrival()
    assert list(cupy_client.run(abs, -1).values()) == [1]
    gate.open()
    captured.result()


@pytest.fixture(scope="module")
def copy_gate(tmp_path_factory):
    """A client whose GPU finishes no copy while this file is missing, and the file."""
    path = tmp_path_factory.mktemp("copies") / "gate"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(DRIVER.parent), prepend=os.pathsep)
        patch.setenv("FAKE_CUDA_GPUS", "1")
        patch.setenv("CUDA_VISIBLE_DEVICES", "0")
        patch.setenv("FAKE_CUDA_DELAY", "")
        patch.setenv("FAKE_CUDA_GATE", f"copy={path}")
        path.touch()
        options = {"device": "cuda", "preload": "mock_cupy", "dashboard_address": None}
        with Client(n_workers=1, **options) as own:
            yield own, path


@pytest.mark.parametrize("kind", ["array", "kept array", "tuple", "list", "dict"])
def test_a_reader_starts_while_the_work_on_its_input_is_running(copy_gate, kind):
    client, path = copy_gate

    def make():
        cupy = sys.modules["cupy"]
        source, early, late = (cupy.asarray(np.full(SIZE, mark, "u1")) for mark in (7, 8, 0))
        support.kept["source"] = source, late if kind == "kept array" else None
        path.unlink()
        cuda("cuMemcpyAsync", *(c_void_p(a.data.ptr) for a in (late, source)), c_size_t(SIZE), None)
        containers = {
            "tuple": (late, early),
            "list": [late, early],
            "dict": {"0": late, "1": early},
        }
        return containers.get(kind, late)

    def read(value):
        path.touch()
        if "array" in kind:
            return kind, value.get().tolist()
        arrays = value.values() if kind == "dict" else value
        return type(value).__name__, *(each.get().tolist() for each in arrays)

    try:
        name, late, *others = client.submit(read, client.submit(make)).result(timeout=60)
    finally:
        path.touch()
    assert (name, late) == (kind, [7] * SIZE)
    assert others == ([] if "array" in kind else [[8] * SIZE])


def test_run_does_not_wait_for_work_that_a_task_has_left(copy_gate):
    client, path = copy_gate

    def leave_work():
        cupy = sys.modules["cupy"]
        support.kept["pair"] = pair = [cupy.asarray(np.zeros(SIZE, "u1")) for _ in range(2)]
        path.unlink()
        cuda("cuMemcpyAsync", *(c_void_p(a.data.ptr) for a in pair), c_size_t(SIZE), None)

    def note_start(_):
        path.with_name("started").touch()

    for _ in range(20):  # The first tasks after a transfer wait for the work before them.
        client.submit(int, pure=False).result()
    try:
        reader = client.submit(note_start, client.submit(leave_work))
        support.wait_until(path.with_name("started").exists)
        assert list(client.run(abs, -1).values()) == [1]
        assert not reader.done()
    finally:
        path.touch()
    reader.result()


def test_an_input_waits_for_the_import_of_its_library_on_another_thread(client, gate):
    def make():
        return importlib.import_module("mock_cupy").asarray(np.ones(SIZE, "u1"))

    def is_waiting_for_import():
        own = threading.get_ident()
        frames = [frame for thread, frame in sys._current_frames().items() if thread != own]
        return any("importlib._bootstrap" in frame.f_code.co_filename for frame in frames)

    def seem_to_import(path):
        spec = sys.modules["cupy"].__spec__
        with importlib._bootstrap._ModuleLockManager("cupy"):
            spec._initializing = True
            support.pass_gate(path)
            support.wait_until(lambda: is_waiting_for_import() or "has_read" in support.kept)
            spec._initializing = False
            return "has_read" in support.kept

    array = client.submit(make)
    wait(array)
    importing = client.submit(seem_to_import, gate.path)
    gate.await_arrival()
    read = client.submit(lambda array: support.kept.setdefault("has_read", array.size), array)
    gate.open()
    assert client.gather([importing, read]) == [False, SIZE]
