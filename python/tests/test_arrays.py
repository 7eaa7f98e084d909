"""Arrays on host workers, and on CUDA workers of the driver's double."""

import gc
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import support
from conftest import BUILD, HOST
from cudacluster import Client, wait
from support import device_bytes, object_bytes, wait_until

MIB = 2**20
VALUES = {
    "plain": np.arange(12.0).reshape(3, 4),
    "fortran": np.asfortranarray(np.arange(60_000).reshape(200, 300)),
    "strided": np.arange(100_000)[::-3],
    "scalar": np.array(1.5),
    "empty": np.zeros((0, 3)),
    "dates": np.arange(5).astype("datetime64[s]"),
    "big-endian": np.arange(5, dtype=">i4"),
    "text": np.array(["a", "bcd"]),
    "records": np.zeros(5000, dtype=[("a", "i4"), ("b", "f8")]),
    "objects": np.array([{}, None]),
    "masked": np.ma.array([1, 2], mask=[0, 1]),
}


@pytest.fixture(scope="module")
def double_client():
    double = BUILD / "tests/fake_cuda"
    if not double.exists():
        pytest.skip("this build has no CUDA")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LD_LIBRARY_PATH", str(double))
        patch.setenv("FAKE_CUDA_GPUS", "1")
        # Host values never meet the GPU, so here any copy by the driver faults.
        patch.setenv("FAKE_CUDA_FAIL", "cuMemcpyAsync=700")
        client = Client(
            device="cuda", workers_per_gpu=2, rmm_maximum_pool_size=4 * MIB, dashboard_address=None
        )
    with client:
        yield client


@pytest.fixture(params=["client", "double_client"])
def any_client(request):
    return request.getfixturevalue(request.param)


def test_arrays_come_back_as_they_were(any_client):
    first, second = any_client.nthreads()
    for name, value in VALUES.items():
        there = any_client.submit(lambda a: a, any_client.scatter(value), workers=first)
        for back in (
            there.result(),
            any_client.submit(lambda a: [a], there, workers=second).result()[0],
        ):
            assert (type(back), back.dtype, back.shape) == (
                type(value),
                value.dtype,
                value.shape,
            ), name
            assert back.tolist() == value.tolist(), name


def test_a_number_with_fields_keeps_them(client):
    dtype = np.dtype(("i4", [("low", "i2"), ("high", "i2")]))
    (member,) = client.submit(lambda: [np.ones(2, dtype)]).result()
    alone = client.submit(lambda: np.ones(2, dtype)).result()
    assert member.dtype.names == alone.dtype.names == dtype.names


def test_another_librarys_float_keeps_its_type(client):
    array = np.arange(4).astype(pytest.importorskip("ml_dtypes").float8_e5m2)
    alone = client.submit(np.copy, client.scatter(array)).result()
    (member,) = client.submit(lambda x: [x.copy()], array).result()
    for back in alone, member:
        assert (back.dtype, back.tolist()) == (array.dtype, [0, 1, 2, 3])


def test_a_dict_of_arrays_keeps_a_name_that_json_would_change(client):
    names = ["\ud83d\ude00", "\U0001f600"]
    assert list(client.submit(lambda: {name: np.ones(2) for name in names}).result()) == names


def test_a_frame_with_large_columns_comes_back(any_client):
    frame = pd.DataFrame({"a": np.arange(50_000), "b": np.arange(50_000) / 2, "c": "text"})
    back = any_client.submit(lambda df: df.assign(d=df.a + df.b), frame).result()
    pd.testing.assert_frame_equal(back, frame.assign(d=frame.a + frame.b))


def test_readers_of_an_object_share_one_copy_of_it_and_may_write_to_theirs(any_client):
    client = any_client
    name = next(iter(client.nthreads()))
    x = client.scatter(np.ones(MIB), workers=name)
    wait([client.submit(lambda a: a.fill(0), x, workers=name) for _ in "abc"])
    assert client.submit(np.sum, x, workers=name).result() == MIB
    wait_until(lambda: 16 * MIB <= object_bytes(client) < 17 * MIB)
    assert x.result().flags.writeable and x.result().all()


def test_an_input_that_a_task_keeps_stays_whole_until_it_is_dropped(any_client, gate):
    client = any_client
    name = next(iter(client.nthreads()))
    x = client.scatter(np.full(MIB, 7), workers=name)
    blocker = client.submit(support.pass_gate, gate.path, workers=name)
    x = client.submit(lambda a, _: support.kept.update(a=a[5:]), x, blocker, workers=name)
    client.run(int)  # The scheduler now knows that task to be the last reader.
    gate.open()
    x.result()
    wait([client.submit(np.zeros, MIB, workers=name) for _ in range(4)])
    assert client.run(lambda: int(support.kept["a"].min()), workers=name) == {name: 7}
    assert object_bytes(client) >= 8 * MIB
    client.run(lambda: (support.kept.clear(), gc.collect()))
    wait_until(lambda: object_bytes(client) == 0)


def test_host_values_take_no_gpu_memory_and_may_be_larger_than_the_pool(double_client):
    client = double_client
    first, second = client.nthreads()
    values = [
        client.submit(np.ones, MIB, workers=first),
        client.submit(lambda: pd.DataFrame({"a": np.ones(MIB)}), workers=first),
        client.submit(lambda: ["text"] * MIB, workers=first),
        client.scatter(np.ones(MIB)),
    ]
    assert client.gather(client.map(len, values, workers=second)) == [MIB] * 4
    assert [len(value) for value in client.gather(values)] == [MIB] * 4
    wait_until(lambda: object_bytes(client) >= 40 * MIB)
    assert device_bytes(client) == 0


def test_a_contiguous_slice_of_an_input_is_a_view_unless_it_was_changed(any_client):
    def negate_half(array):
        array *= -1
        return array[: MIB // 2]

    client = any_client
    name, other = client.nthreads()
    x = client.scatter(np.arange(MIB), workers=name)
    part = client.submit(lambda a: a[3 : MIB // 2], x, workers=name)
    strided = client.submit(lambda a: a[::4], x, workers=name)
    wait([part, strided])
    wait_until(lambda: object_bytes(client) // MIB == 8 + 8 + 2)  # x has bytes and a snapshot.
    np.testing.assert_array_equal(strided.result(), np.arange(0, MIB, 4))
    assert client.submit(negate_half, x, workers=name).result()[-1] == 1 - MIB // 2
    del x, strided
    wait_until(lambda: object_bytes(client) == 8 * MIB)
    np.testing.assert_array_equal(part.result(), np.arange(3, MIB // 2))
    assert client.submit(lambda a: int(a[0]), part, workers=other).result() == 3


def test_arrays_spill_like_any_object():
    with Client(n_workers=1, memory_limit=8 * MIB, **HOST) as client:
        parts = client.map(lambda i: np.full(MIB // 8, i), range(40))
        wait(parts)
        assert client.gather(client.map(np.mean, parts)) == list(range(40))
        (worker,) = client.scheduler_info()["workers"].values()
        assert worker["memory"]["bytes_to_disk"] >= 32 * MIB


def test_a_large_result_arrives_in_memory_that_may_have_huge_pages(shared_cluster):
    if not Path("/sys/kernel/mm/transparent_hugepage").exists():
        pytest.skip("the kernel has no transparent huge pages")
    with Client(shared_cluster) as client:
        array = client.submit(np.ones, 4 * MIB, "u1").result()
    mappings = re.findall(
        r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$",
        Path("/proc/self/smaps").read_text(),
        re.MULTILINE | re.DOTALL,
    )
    address = array.ctypes.data
    (flags,) = (flags for start, end, flags in mappings if int(start, 16) <= address < int(end, 16))
    assert "hg" in flags.split()
