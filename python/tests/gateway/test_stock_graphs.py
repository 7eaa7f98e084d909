"""The P2P graphs that Dask chooses for distributed's own client, and stores under its locks."""

import dask
import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

zarr = pytest.importorskip("zarr")

EXPECTED = np.arange(1, 2001)


def source():
    return da.arange(1, 2001, chunks=200)


def test_a_shuffle_and_a_rechunk_that_dask_chooses_are_right(stock):
    table = pd.DataFrame({"key": EXPECTED * 7919 % 2003, "x": EXPECTED})
    frame = dd.from_pandas(table, 4).persist().set_index("key")
    cells = EXPECTED.reshape(40, 50)
    array = da.from_array(cells, (2, 50)).rechunk((40, 2), threshold=1)
    for collection in (frame.optimize(), array):
        assert any("barrier" in str(key) for key in collection.dask)
    pd.testing.assert_frame_equal(frame.compute(), table.set_index("key").sort_index())
    np.testing.assert_array_equal(array.compute(), cells)


def test_a_shuffle_by_tasks_has_no_task_for_each_pair(stock, shared_cluster):
    def count_tasks():
        return sum(w["tasks_done"] for w in shared_cluster.scheduler_info["workers"].values())

    frame = dd.from_pandas(pd.DataFrame({"x": EXPECTED}), 16).shuffle("x", shuffle_method="tasks")
    before = count_tasks()
    np.testing.assert_array_equal(np.sort(frame.compute().x), EXPECTED)
    assert count_tasks() - before < 16 * 16


def test_the_default_lock_excludes_writers_on_all_workers(stock, tmp_path):
    stock.run(lambda: zarr.zeros(source().shape).shape)  # Both workers then write from the start.
    target = zarr.create_array(tmp_path, shape=(2000,), chunks=(2000,), dtype=int)
    da.store(source(), target)
    np.testing.assert_array_equal(target[:], EXPECTED)


def test_a_dataset_is_written_to_netcdf(stock, tmp_path):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("netCDF4")
    xarray.Dataset({"a": ("x", source())}).to_netcdf(tmp_path / "data")
    np.testing.assert_array_equal(xarray.load_dataset(tmp_path / "data").a, EXPECTED)


def test_a_delayed_target_is_written_unless_it_is_in_a_workers_memory(stock, tmp_path):
    target = dask.delayed(zarr.create_array)(tmp_path, shape=(2000,), chunks=(200,), dtype=int)
    da.store(source(), target, lock=False)
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[:], EXPECTED)
    with pytest.raises(TypeError, match="only in the worker that made it"):
        da.store(source(), dask.delayed(np.zeros)(2000), lock=False)


@pytest.mark.parametrize("chunks", [200, 1000], ids=["on the workers", "in the client"])
def test_our_client_stores_under_a_lock_of_distributed(client, tmp_path, chunks):
    target = zarr.create_array(tmp_path, shape=(2000,), chunks=(chunks,), dtype=int)
    da.store(source(), target, lock=distributed.Lock())
    np.testing.assert_array_equal(target[:], EXPECTED)
