"""Libraries that were written for `distributed`, each with our client and with the stock one.

They share one cluster, since importing them on its workers takes most of the time.
"""

import asyncio
import os
import runpy
import signal
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlparse

import dask.array as da
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd
import pytest

import cudacluster
from conftest import BUILD, HOST
from support import wait_until

dask_search = pytest.importorskip("dask_ml.model_selection")
dask_preprocessing = pytest.importorskip("dask_ml.preprocessing")
dask_wrappers = pytest.importorskip("dask_ml.wrappers")
dxgb = pytest.importorskip("xgboost.dask")
joblib = pytest.importorskip("joblib")
lightgbm = pytest.importorskip("lightgbm")
linear_model = pytest.importorskip("sklearn.linear_model")
model_selection = pytest.importorskip("sklearn.model_selection")
optuna = pytest.importorskip("optuna")
optuna_integration = pytest.importorskip("optuna_integration")
xarray = pytest.importorskip("xarray")
xgboost = pytest.importorskip("xgboost")

EXAMPLE = Path(__file__).parents[3] / "examples/xgboost/train.py"
N_ROWS = 400
X = np.random.default_rng(0).normal(size=(N_ROWS, 3))
Y = 2 * X[:, 0] + X[:, 1]
LABELS = (Y > 0).astype(int)


@pytest.fixture(scope="module")
def shared_cluster():
    """Other files do not get this one: the libraries leave state in it, and a worker is killed."""
    with cudacluster.LocalCUDACluster(n_workers=2, **HOST) as cluster:
        yield cluster


def spread(client, values):
    """Returns a Dask array with a half on each worker, so that a training has two ranks."""
    halves = zip(np.split(values, 2), client.nthreads(), strict=True)
    futures = [client.submit(np.copy, half, workers=[w], pure=False) for half, w in halves]
    distributed.wait(futures)
    shape = (len(values) // 2, *values.shape[1:])
    return da.concatenate([da.from_delayed(each, shape, values.dtype) for each in futures])


def rows_in(booster):
    """With squared error, the cover of a tree's root is the number of rows that it has seen."""
    return booster.trees_to_dataframe().Cover[0]


def test_xgboost_trains_one_model_on_both_workers_and_stops_early(either):
    x = spread(either, X)
    matrix = dxgb.DaskQuantileDMatrix(either, x, spread(either, Y))
    contrary = dxgb.DaskQuantileDMatrix(either, x, spread(either, -Y), ref=matrix)
    assert len(matrix.worker_map) == 2
    evals = [(matrix, "same"), (contrary, "contrary")]
    output = dxgb.train(either, {}, matrix, 20, evals=evals, early_stopping_rounds=2)
    assert (rows_in(output["booster"]), output["booster"].num_boosted_rounds()) == (N_ROWS, 3)
    expected = output["booster"].inplace_predict(X)
    error = np.sqrt(np.mean((expected - Y) ** 2))
    assert output["history"]["same"]["rmse"][-1] == pytest.approx(error, rel=1e-4)
    np.testing.assert_array_equal(dxgb.inplace_predict(either, output, x), expected)
    np.testing.assert_array_equal(
        dxgb.predict(either, output, dxgb.DaskDMatrix(either, x)), expected
    )


def test_xgboosts_estimator_finds_the_default_client_and_takes_dataframes(either):
    table = pd.DataFrame(X, columns=list("abc"))
    x = dd.from_pandas(table, npartitions=4)
    model = dxgb.DaskXGBClassifier(n_estimators=3).fit(x, (2 * x.a + x.b > 0).astype(int))
    predicted = model.predict(x).compute()
    np.testing.assert_array_equal(predicted, model.get_booster().inplace_predict(table) > 0.5)
    assert np.mean(predicted == LABELS) > 0.9


def test_xgboost_trains_at_once_from_threads_and_from_tasks(either):
    def train(client, n_rows):
        x, y = spread(client, X[:n_rows]), spread(client, Y[:n_rows])
        return rows_in(dxgb.train(client, {}, dxgb.DaskDMatrix(client, x, y), 2)["booster"])

    def train_in_task(n_rows):
        with distributed.worker_client() as client:
            x, y = da.from_array(X[:n_rows], (50, -1)), da.from_array(Y[:n_rows], 50)
            return dxgb.train(client, {}, dxgb.DaskDMatrix(client, x, y), 2)["booster"]

    in_tasks = either.map(train_in_task, [100, 200], pure=False)
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(train, [either] * 2, [300, 400])) == [300, 400]
    assert [rows_in(each) for each in either.gather(in_tasks)] == [100, 200]


@pytest.mark.parametrize("package", [cudacluster, distributed], ids=["client", "stock"])
def test_xgboost_trains_with_an_asynchronous_client(shared_cluster, package):
    async def train():
        async with package.Client(shared_cluster.scheduler_address, asynchronous=True) as client:
            x = da.from_array(X, (100, -1))
            matrix = await dxgb.DaskDMatrix(client, x, da.from_array(Y, 100))
            output = await dxgb.train(client, {}, matrix, 2)
            return output["booster"], await client.compute(await dxgb.predict(client, output, x))

    booster, predicted = asyncio.run(train())
    assert rows_in(booster) == N_ROWS
    np.testing.assert_array_equal(predicted, booster.inplace_predict(X))


def test_the_example_trains_on_the_cpu_of_host_workers(client, tmp_path, monkeypatch, capsys):
    client.write_scheduler_file(tmp_path / "cluster.json")
    monkeypatch.chdir(tmp_path)
    flags = ["--scheduler-file=cluster.json", "--rows=8000", "--rounds=12", "--model=model.json"]
    monkeypatch.setattr(sys, "argv", [str(EXAMPLE), *flags])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    summary, accuracy = capsys.readouterr().out.splitlines()[-1].split(", accuracy ")
    assert summary == "12 rounds on cpu" and float(accuracy) > 0.95
    points = pd.DataFrame({"x": [0.7, 0.7], "y": [0.7, 0.0]})
    assert list(xgboost.Booster(model_file="model.json").inplace_predict(points) > 0.5) == [0, 1]


def test_the_example_chooses_cuda_for_workers_with_gpus(monkeypatch):
    if not (BUILD / "tests/fake_cuda/libcuda.so.1").exists():
        pytest.skip("this build has no CUDA")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(BUILD / "tests/fake_cuda"))
    monkeypatch.setenv("FAKE_CUDA_GPUS", "1")
    with cudacluster.Client(dashboard_address=None) as client:
        assert runpy.run_path(str(EXAMPLE))["choose_device"](client) == "cuda"


@pytest.mark.filterwarnings("ignore:Parameter n_jobs will be ignored")
def test_lightgbm_trains_one_model_on_both_workers(either):
    x, y = spread(either, X), spread(either, Y)
    model = lightgbm.DaskLGBMRegressor(n_estimators=3, learning_rate=0.7, verbose=-1).fit(x, y)
    assert model.booster_.params["num_machines"] == 2
    assert model.booster_.trees_to_dataframe()["count"][0] == N_ROWS
    np.testing.assert_array_equal(model.predict(x), model.to_local().predict(X))
    assert model.to_local().score(X, Y) > 0.8


def test_joblib_runs_nested_calls_on_the_workers_and_raises_their_errors(either):
    scattered, large = np.arange(20_000), np.ones(20_000, int)

    def add_up(values, weights, count):
        calls = (joblib.delayed(np.take)(values, index) for index in range(count))
        return sum(joblib.Parallel()(calls)) * weights[0], os.getpid()

    with joblib.parallel_config(backend="dask", scatter=[scattered]):
        calls = (joblib.delayed(add_up)(scattered, large, count) for count in range(2, 6))
        totals, pids = zip(*joblib.Parallel()(calls))
        with pytest.raises(ZeroDivisionError):
            joblib.Parallel()(joblib.delayed(divmod)(1, each) for each in (1, 0))
    assert totals == (1, 3, 6, 10)
    assert set(pids) <= set(either.run(os.getpid).values())


def test_searches_by_joblib_and_by_dask_ml_score_as_scikit_learn_does_alone(either):
    def scores(kind, **options):
        search = kind(linear_model.Ridge(), {"alpha": [1, 100]}, cv=2, **options)
        return search.fit(X, Y).cv_results_["mean_test_score"]

    expected = scores(model_selection.GridSearchCV)
    with joblib.parallel_config(backend="dask"):
        np.testing.assert_allclose(scores(model_selection.GridSearchCV, n_jobs=-1), expected)
    np.testing.assert_allclose(scores(dask_search.GridSearchCV), expected)


def test_dask_ml_scales_and_fits_block_by_block(either):
    x = dask_preprocessing.StandardScaler().fit_transform(da.from_array(X, (100, -1)))
    scaled = (X - X.mean(0)) / X.std(0)
    np.testing.assert_allclose(x, scaled)
    alone = linear_model.SGDClassifier(random_state=0)
    model = dask_wrappers.Incremental(alone, shuffle_blocks=False)
    model.fit(x, da.from_array(LABELS, 100), classes=[0, 1])
    for block, labels in zip(np.split(scaled, 4), np.split(LABELS, 4)):
        alone.partial_fit(block, labels, classes=[0, 1])
    np.testing.assert_allclose(model.coef_, alone.coef_)
    np.testing.assert_array_equal(model.predict(x), alone.predict(scaled))


def test_dask_mls_hyperband_makes_the_calls_that_it_planned(client):
    """It calls dask.persist() on the client's loop, which Dask refuses for the stock client."""
    grid = {"alpha": np.logspace(-4, -2, 10)}
    search = dask_search.HyperbandSearchCV(
        linear_model.SGDClassifier(random_state=0), grid, max_iter=3, random_state=0
    )
    search.fit(da.from_array(X, (100, -1)), da.from_array(LABELS, 100), classes=[0, 1])
    assert search.metadata_["partial_fit_calls"] == search.metadata["partial_fit_calls"]
    assert search.best_estimator_.score(X, LABELS) > 0.85


@pytest.mark.filterwarnings("ignore:DaskStorage is experimental")
def test_optuna_keeps_the_trials_of_all_workers_in_one_study(either):
    def objective(trial):
        trial.set_user_attr("worker", distributed.get_worker().address)
        return trial.suggest_int("x", 0, 9) ** 2

    study, workers = (
        optuna.create_study(storage=optuna_integration.DaskStorage()),
        list(either.nthreads()),
    )
    either.gather(
        [either.submit(study.optimize, objective, 2, workers=[w], pure=False) for w in workers]
    )
    assert sorted(trial.user_attrs["worker"] for trial in study.trials) == sorted(workers * 2)
    assert study.best_value == min(trial.params["x"] for trial in study.trials) ** 2


@pytest.fixture
def weather():
    days = pd.date_range("2020-01-20", periods=40)
    return xarray.Dataset({"heat": (("time", "place"), X[:40])}, {"time": days})


def test_xarray_reads_several_netcdf_files_and_writes_one(either, weather, tmp_path):
    def digest(data):
        return data.rolling(time=3).mean().groupby("time.month").max()

    for start in (0, 20):
        weather.isel(time=slice(start, start + 20)).to_netcdf(tmp_path / f"part{start}.nc")
    with xarray.open_mfdataset(str(tmp_path / "part*.nc"), parallel=True) as parts:
        either.compute(digest(parts).to_netcdf(tmp_path / "out.nc", compute=False)).result()
    xarray.testing.assert_allclose(xarray.load_dataset(tmp_path / "out.nc"), digest(weather))


def test_xarray_fills_regions_of_a_zarr_store_and_appends_to_it(either, weather, tmp_path):
    lazy, store = weather.chunk(time=5), {"store": tmp_path / "z", "consolidated": False}
    lazy.isel(time=slice(20)).to_zarr(**store, compute=False)
    for region in ({"time": slice(0, 10)}, {"time": slice(10, 20)}):
        lazy.isel(region).to_zarr(**store, region=region)
    lazy.isel(time=slice(20, None)).to_zarr(**store, append_dim="time")
    doubled = xarray.open_zarr(**store).map_blocks(lambda block: block * 2).persist()
    assert len(distributed.wait(doubled).done) == 8
    xarray.testing.assert_equal(doubled.compute(), weather * 2)


def test_the_calls_by_which_raft_dask_starts_a_communicator(either):
    """The token stands for NCCL's id, which raft-dask makes in the scheduler by default."""
    session = f"session-{uuid.uuid4().hex}"

    def make_token(dask_scheduler):
        return vars(dask_scheduler).setdefault(session, os.urandom(128))

    async def join(token, ranks, dask_worker):
        setattr(dask_worker, session, (token, ranks[dask_worker.address]))

    def fit(block):
        return *getattr(distributed.get_worker(), session), block.sum()

    workers = list(either.scheduler_info()["workers"])
    assert len({(urlparse(each).hostname, int(urlparse(each).port)) for each in workers}) == 2
    token = either.run_on_scheduler(make_token)
    ranks = {worker: rank for rank, worker in enumerate(workers)}
    either.run(join, token, ranks, workers=workers, wait=True)

    blocks = [
        either.submit(np.ones, rank + 1, workers=[w], pure=False) for w, rank in ranks.items()
    ]
    distributed.wait(blocks)
    holders = either.who_has(blocks)
    fits = [either.submit(fit, each, workers=holders[each.key], pure=False) for each in blocks]
    assert either.compute(fits, sync=True) == [(token, 0, 1), (token, 1, 2)]

    left = either.run(lambda dask_worker: vars(dask_worker).pop(session)[1], workers=workers)
    assert left == ranks
    assert (
        either.run_on_scheduler(lambda dask_scheduler: vars(dask_scheduler).pop(session)) == token
    )


def test_xgboost_fails_when_a_worker_is_killed_in_training(client):
    """It comes last, so that no other test waits for the imports of the worker's replacement."""

    class KillSecondRank(xgboost.callback.TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            if xgboost.collective.get_rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)

    matrix = dxgb.DaskDMatrix(client, spread(client, X), spread(client, Y))
    with pytest.raises((xgboost.core.XGBoostError, cudacluster.KilledWorker, ValueError)):
        dxgb.train(client, {}, matrix, callbacks=[KillSecondRank()])
    wait_until(lambda: len(set(matrix.worker_map) & set(client.nthreads())) == 1)
    with pytest.raises(RuntimeError, match="Missing required workers"):
        dxgb.train(client, {}, matrix)
    [survivor] = set(matrix.worker_map) & set(client.nthreads())
    assert client.submit(abs, -1, workers=[survivor]).result() == 1
