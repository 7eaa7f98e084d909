"""Rechunks of CuPy arrays on a real GPU, and shuffles of cuDF frames where that is installed."""

import numpy as np
import pytest

from cudacluster import Client

cupy = pytest.importorskip("cupy")
da = pytest.importorskip("dask.array")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

MIB = 2**20


@pytest.fixture(scope="module")
def client():
    options = {"device_memory_limit": 128 * MIB, "dashboard_address": None, "preload": "cupy"}
    with Client(n_workers=1, workers_per_gpu=2, **options) as client:
        yield client


@pytest.mark.parametrize(
    ("shape", "old", "new"),
    [
        ((256, 256), (4, -1), (-1, 4)),
        ((301, 257), (7, 200), (190, 5)),
        ((24, 30, 36), (1, -1, 20), (-1, 2, 3)),
    ],
)
def test_each_chunk_gets_its_cells_on_the_device(client, shape, old, new):
    cells = cupy.arange(np.prod(shape), dtype="f4").reshape(shape)
    array = (da.from_array(cells, old, asarray=False) + 1).rechunk(new).persist()
    chunks = client.gather(list(array.dask.values()))
    assert {type(chunk) for chunk in chunks} == {cupy.ndarray}
    cupy.testing.assert_array_equal(array.compute(), cells + 1)


def test_an_array_of_four_times_the_limit_is_rechunked(client):
    def rows(block_info=None):
        (start, end), (_, width) = block_info[None]["array-location"]
        return cupy.arange(start * width, end * width).reshape(-1, width)

    side, meta = 11_520, cupy.empty((0, 0), int)
    array = da.map_blocks(rows, chunks=((180,) * 64, (side,)), meta=meta)
    columns = array.rechunk((-1, 180), block_size_limit=32 * MIB)
    sums = columns.map_blocks(
        lambda block: block.sum(axis=0), drop_axis=0, meta=meta[0:0, 0:0].ravel()
    )
    expected = side * side * (side - 1) // 2 + side * cupy.arange(side)
    cupy.testing.assert_array_equal(sums.compute(), expected)
    assert any(w["memory"]["bytes_to_host"] for w in client.scheduler_info()["workers"].values())


def test_a_cudf_frame_is_shuffled(client):
    cudf, dask_cudf = pytest.importorskip("cudf"), pytest.importorskip("dask_cudf")
    table = cudf.DataFrame({"key": cupy.arange(4000) % 97, "x": cupy.arange(4000)})
    shuffled = dask_cudf.from_cudf(table, 9).shuffle("key", max_branch=3)
    sums = shuffled.map_partitions(lambda part: part.groupby("key").x.sum()).compute()
    assert sums.to_pandas().to_dict() == table.groupby("key").x.sum().to_pandas().to_dict()
    assert len(sums) == 97
