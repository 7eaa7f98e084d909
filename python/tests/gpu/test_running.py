"""Tasks that leave their work running on a real GPU, and the arrays that they hand on."""

import functools
import operator

import numpy as np
import pytest

import support
from cudacluster import Client

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

SOURCE = r"""
extern "C" __global__ void await_flag(const volatile int *flag, long long cycles, int *seen)
{
    for (long long start = clock64(); *flag == 0 && clock64() - start < cycles;) {}
    *seen = *flag;
}
"""
WRAPPERS = {
    "array": (lambda a: a, lambda a: a),
    "transposed": (lambda a: a.T, lambda a: a.T),
    "strided": (lambda a: a[::2, ::2], lambda a: a),
    "small part": (lambda a: a[0], lambda a: a),
    "tuple": (lambda a: (a, a + 1), operator.itemgetter(0)),
    "list": (lambda a: [a + 1, a], operator.itemgetter(1)),
    "list of one": (lambda a: [a], operator.itemgetter(0)),
    "dict": (lambda a: {"a": a, "b": a + 1}, operator.itemgetter("a")),
}


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=1, dashboard_address=None, preload="cupy") as client:
        yield client


def await_flag(flag, cycles):
    """Enqueues a wait for a number in pinned memory. The result is filled with its last value."""
    seen = cupy.zeros(1, "i4")
    arguments = np.uint64(flag.ctypes.data), np.int64(cycles), seen
    cupy.RawKernel(SOURCE, "await_flag")((1,), (1,), arguments)
    return cupy.broadcast_to(seen, (8, 8)).copy()


def pinned_flag(value):
    flag = np.frombuffer(cupy.cuda.alloc_pinned_memory(4), "i4", 1)
    flag[0] = value
    return flag


@pytest.mark.parametrize("form", WRAPPERS)
def test_a_reader_starts_while_the_work_on_its_input_is_running(client, form):
    wrap, unwrap = WRAPPERS[form]

    def make(value, before):
        support.kept["flag"] = pinned_flag(value)
        return wrap(await_flag(support.kept["flag"], 10**10))

    def read(value):
        support.kept["flag"][0] = 7
        return int(unwrap(value).max())

    # Loading a kernel waits for the GPU, and so do the first tasks after a transfer.
    before = client.submit(read, client.submit(make, 7, None))
    for _ in range(40):
        before = client.submit(int, before)
    assert client.submit(read, client.submit(make, 0, before)).result() == 7


@pytest.mark.parametrize("form", WRAPPERS)
def test_a_chain_is_in_order_whichever_streams_its_tasks_use(client, form):
    wrap, unwrap = WRAPPERS[form]

    def add_late(value, index):
        streams = support.kept.setdefault("streams", [cupy.cuda.Stream.null])
        streams += [cupy.cuda.Stream(non_blocking=True) for _ in range(3 - len(streams))]
        flag = support.kept.setdefault("never", pinned_flag(0))
        streams[index % 3].use()
        early = 0 if value is None else unwrap(value).max()
        return wrap(await_flag(flag, 10**6) + early + 1)

    last = functools.reduce(lambda x, index: client.submit(add_late, x, index), range(60), None)
    assert (unwrap(last.result()) == 60).all()


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8", "c8"])
def test_arrays_keep_their_layouts_from_task_to_task(client, dtype):
    def make(library, index):
        grid = (library.arange(24_000).reshape(20, 30, 40) % 7).astype(dtype)
        views = [grid, grid.T, grid[3], grid[::-1], grid[:, 1], grid.swapaxes(0, 1), grid[:0]]
        views += [grid[1, 2, 3, ...], grid[:1, :1], library.broadcast_to(grid[0, 0], (3, 40))]
        return views[index]

    for index in range(10):
        made = client.submit(lambda index: make(cupy, index), index)
        for future in made, client.submit(lambda a: a[...], made):
            np.testing.assert_array_equal(future.result().get(), make(np, index), strict=True)


def test_a_result_that_a_global_keeps_is_taken_before_the_next_task_changes_it(client):
    def count(before):
        total = support.kept.setdefault("total", cupy.zeros((8, 8), "i4"))
        with cupy.cuda.Stream(non_blocking=True):
            cupy.cuda.get_current_stream().wait_event(cupy.cuda.Stream.null.record())
            total += await_flag(support.kept.setdefault("never", pinned_flag(0)), 10**6) + 1
        return total

    futures = [client.submit(count, None)]
    for _ in range(39):
        futures.append(client.submit(count, futures[-1]))
    assert [int(each.max()) for each in client.gather(futures)] == list(range(1, 41))
