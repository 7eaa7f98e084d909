"""`dask.array.store` and `to_zarr` must write every cell, wherever the target lies."""

import os
import sys
import threading
from types import SimpleNamespace

import dask
import dask.array as da
import numpy as np
import pytest
from dask.utils import SerializableLock

from cudacluster.gateway import access
from support import wait_until

zarr = pytest.importorskip("zarr")

EXPECTED = np.arange(1, 2001)


def source(chunks=50):
    return da.arange(1, 2001, chunks=chunks)


class WholeFile:
    """A target that rewrites its whole file for each part, so its writers need a lock."""

    def __init__(self, path):
        self.path = path
        np.save(path, np.zeros_like(EXPECTED))

    def __setitem__(self, index, values):
        whole = np.load(self.path)
        whole[index] = values
        np.save(self.path, whole)


class WriterLog:
    def __init__(self, folder):
        self.folder = folder

    def __setitem__(self, index, values):
        (self.folder / str(os.getpid())).touch()


@pytest.mark.parametrize("lock", [True, threading.Lock()], ids=["default", "threading"])
def test_a_lock_excludes_all_writers(client, tmp_path, lock):
    client.run(source)  # each worker has then made its imports, and both write from the start
    target = WholeFile(tmp_path / "whole.npy")
    da.store(source(), target, lock=lock)
    np.testing.assert_array_equal(np.load(target.path), EXPECTED)


@pytest.mark.parametrize("layout", [{"chunks": (1000,)}, {"chunks": (50,), "shards": (1000,)}])
@pytest.mark.parametrize("lock", [True, False])
def test_writers_of_parts_of_one_zarr_file_lose_no_cell(client, tmp_path, layout, lock):
    target = zarr.create_array(tmp_path / "z", shape=(2000,), dtype=int, **layout)
    da.store(source(), target, lock=lock)
    np.testing.assert_array_equal(target[:], EXPECTED)


@pytest.mark.parametrize("is_future", [False, True])
def test_writers_of_parts_of_a_delayed_zarr_file_lose_no_cell(client, tmp_path, is_future):
    client.run(lambda: zarr.zeros(source().shape).shape)  # Both workers then write from the start.
    target = dask.delayed(zarr.create_array)(tmp_path, shape=(2000,), chunks=(1000,), dtype=int)
    da.store(source(), client.compute(target) if is_future else target, lock=False)
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[:], EXPECTED)


@pytest.mark.parametrize("lock", [True, False])
def test_whole_chunks_of_a_delayed_zarr_file_stay_on_the_workers(
    client, tmp_path, monkeypatch, lock
):
    target = dask.delayed(zarr.create_array)(tmp_path, shape=(2000,), chunks=(250,), dtype=int)
    monkeypatch.delattr(zarr.Array, "__setitem__")
    da.store(source(500), target, lock=lock)
    np.testing.assert_array_equal(zarr.open_array(tmp_path)[:], EXPECTED)


@pytest.mark.parametrize("lock", [True, False])
def test_a_delayed_target_in_a_workers_memory_is_refused(client, lock):
    with pytest.raises(TypeError, match="only in the worker that made it"):
        da.store(source(), dask.delayed(zarr.zeros)(2000, chunks=50), lock=lock)


@pytest.mark.parametrize("place", ["netcdf", "zarr on a disk", "zarr in memory"])
def test_a_dataset_that_is_written_later_is_whole(client, tmp_path, place):
    xarray = pytest.importorskip("xarray")
    dataset = xarray.Dataset({"a": ("x", source(500).astype("i4"))})
    path = f"memory://{tmp_path}" if place == "zarr in memory" else tmp_path / "data"
    if place == "netcdf":
        dataset.to_netcdf(path, engine="scipy", compute=False).compute()
        written = xarray.load_dataset(path, engine="scipy")
    else:
        dataset.to_zarr(path, consolidated=False, compute=False).compute()
        written = xarray.load_dataset(path, engine="zarr", consolidated=False)
    np.testing.assert_array_equal(written.a, EXPECTED)


def test_a_region_that_shifts_the_chunks_loses_no_cell(client, tmp_path):
    target = zarr.create_array(tmp_path / "z", shape=(2025,), chunks=(50,), dtype=int)
    da.store(source(), target, regions=(slice(25, None),))
    np.testing.assert_array_equal(target[25:], EXPECTED)


@pytest.mark.parametrize("lock", [True, False])
def test_targets_in_the_clients_memory_are_written(client, tmp_path, lock):
    mapped = np.memmap(tmp_path / "mapped", int, "w+", shape=2000)
    targets = [np.zeros(2000, int), mapped, zarr.zeros(2000, chunks=50, dtype=int)]
    da.store([source(), source() + 0, source() * 1], targets, lock=lock)
    for target in targets:
        np.testing.assert_array_equal(target[:], EXPECTED)


def test_a_relative_path_means_the_clients_folder(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source().to_zarr("relative")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "relative")[:], EXPECTED)
    np.testing.assert_array_equal(da.from_zarr("relative").compute(), EXPECTED)


def test_workers_do_not_read_zeros_from_the_clients_memory_files(client, tmp_path):
    source().to_zarr(f"memory://{tmp_path}")
    np.testing.assert_array_equal(zarr.open_array(f"memory://{tmp_path}")[:], EXPECTED)
    with pytest.raises(TypeError, match="only in the process that filled it"):
        da.from_zarr(f"memory://{tmp_path}").compute()


def test_to_zarr_fills_a_store_in_the_clients_memory(client):
    store = zarr.storage.MemoryStore()
    source().to_zarr(store)
    np.testing.assert_array_equal(zarr.open_array(store)[:], EXPECTED)


def test_the_default_locks_start_no_gateway(own_client, tmp_path):
    pytest.importorskip("distributed")
    xarray = pytest.importorskip("xarray")
    source(500).store(zarr.create_array(tmp_path / "z", shape=(2000,), chunks=(1000,), dtype=int))
    xarray.Dataset({"a": ("x", source(500).astype("i4"))}).to_netcdf(tmp_path / "n", engine="scipy")
    assert access.peek(own_client.connection) is None


def test_a_store_that_is_computed_later_or_returned_is_whole(client):
    later, returned = np.zeros(2000, int), np.zeros(2000, int)
    _, total = dask.compute(da.store(source(), later, compute=False), source().sum())
    assert total == EXPECTED.sum()
    stored = (source() + 0).store(returned, return_stored=True)
    for result in (later, returned, stored.compute()):
        np.testing.assert_array_equal(result, EXPECTED)


def test_writes_that_need_no_lock_stay_on_the_workers(client, tmp_path, monkeypatch):
    da.store(source(), WriterLog(tmp_path), lock=False)
    assert {int(name) for name in os.listdir(tmp_path)} <= set(client.run(os.getpid).values())

    target = zarr.create_array(tmp_path / "z", shape=(2000,), chunks=(30,), dtype=int)
    monkeypatch.delattr(type(target), "__setitem__")
    da.store(source(60), target, lock=SerializableLock())
    np.testing.assert_array_equal(target[:], EXPECTED)


class LocalTarget:
    """Like an open HDF5 dataset, it cannot be pickled."""

    def __init__(self):
        self.cells = np.zeros_like(EXPECTED)
        self.lock = threading.Lock()

    def __getitem__(self, index):
        return self.cells[index]

    def __setitem__(self, index, values):
        self.cells[index] = values


def test_a_returned_target_stays_in_the_client(client):
    stored = source().store(LocalTarget(), return_stored=True)
    np.testing.assert_array_equal((stored + 1).compute(), EXPECTED + 1)
    wait_until(lambda: client.scheduler_info()["objects"] == 0)


def test_a_store_that_a_delayed_call_waits_for_is_written(client):
    target = np.zeros(2000, int)
    dask.delayed(id)(source().store(target, compute=False)).compute()
    np.testing.assert_array_equal(target, EXPECTED)


def test_sources_that_share_their_chunks_are_stored(client):
    shared = source() + 0
    targets = [np.zeros(1000, int), np.zeros(1000, int), np.zeros(2000, int)]
    da.store([shared[:1000], shared[1000:], shared], targets)
    np.testing.assert_array_equal(np.concatenate(targets), np.tile(EXPECTED, 2))


def test_a_sparse_matrix_is_written_without_a_lock(client):
    target = pytest.importorskip("scipy.sparse").lil_array((40, 50))
    source(500).reshape(40, 50).store(target, lock=False)
    np.testing.assert_array_equal(target.toarray().ravel(), EXPECTED)


def test_a_cache_in_front_of_the_clients_memory_is_written(client, tmp_path):
    pytest.importorskip("fsspec")
    source(500).to_zarr(f"simplecache::memory://{tmp_path.name}")
    np.testing.assert_array_equal(zarr.open_array(f"memory://{tmp_path.name}")[:], EXPECTED)


def test_appends_to_one_hdf_file_run_where_no_lost_worker_repeats_them(
    client, tmp_path, monkeypatch
):
    pandas, frames = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")

    def log_writer(frame, path, **options):
        with open(path, "a") as file:
            print(os.getpid(), file=file)

    monkeypatch.setattr(pandas.DataFrame, "to_hdf", log_writer)
    frame = frames.from_pandas(pandas.DataFrame({"a": range(30)}), npartitions=3)
    frame.to_hdf(tmp_path / "all", key="k")
    assert (tmp_path / "all").read_text().split() == [str(os.getpid())] * 3
    frame.to_hdf(tmp_path / "part*", key="k", lock=False)
    assert int((tmp_path / "part1").read_text()) in client.run(os.getpid).values()


def write_csv(frame, path, mode):
    frame.to_csv(path, single_file=True, mode=mode, header=False, index=False)


@pytest.mark.parametrize(
    ("method", "write", "n_partitions", "n_writes"),
    [
        ("to_csv", lambda frame, path: write_csv(frame, path, "wt"), 3, 3),
        ("to_csv", lambda frame, path: write_csv(frame, path, "a"), 1, 1),
        ("to_sql", lambda frame, path: frame.to_sql("rows", f"sqlite:///{path}"), 3, 4),
    ],
)
def test_appends_of_rows_run_where_no_lost_worker_repeats_them(
    client, tmp_path, monkeypatch, method, write, n_partitions, n_writes
):
    pandas, frames = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    written = []
    monkeypatch.setattr(pandas.DataFrame, method, lambda part, *_, **__: written.append(part))
    engines = SimpleNamespace(create_engine=lambda uri: SimpleNamespace(dispose=int))
    monkeypatch.setitem(sys.modules, "sqlalchemy", engines)
    frame = frames.from_pandas(pandas.DataFrame({"a": range(30)}), npartitions=n_partitions)
    write(frame + 1, tmp_path / "all")
    assert len(written) == n_writes
    assert pandas.concat(written).a.tolist() == list(range(1, 31))


def test_csv_files_of_one_partition_each_stay_on_the_workers(client, tmp_path, monkeypatch):
    pandas, frames = pytest.importorskip("pandas"), pytest.importorskip("dask.dataframe")
    monkeypatch.setattr(pandas.DataFrame, "to_csv", None)
    frame = frames.from_pandas(pandas.DataFrame({"a": range(30)}), npartitions=3)
    paths = frame.to_csv(tmp_path / "part*.csv")
    assert pandas.concat(map(pandas.read_csv, paths)).a.tolist() == list(range(30))


def test_to_zarr_fills_an_array_in_the_clients_memory(client):
    target = zarr.zeros(EXPECTED.shape, chunks=source().chunksize, dtype=EXPECTED.dtype)
    source().to_zarr(target)
    np.testing.assert_array_equal(target[:], EXPECTED)
