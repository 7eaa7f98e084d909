"""Fused kernels on a real GPU. kernels/ has the same cases for the CPU."""

import operator

import dask.array as da
import numpy as np
import pytest

import kernel_cases as cases
from cudacluster import Client
from cudacluster._kernels.compiler import loading, targets
from kernel_cases import assert_same, count_launches, program_of

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)

LOADER = loading.Loader(targets.CuPyTarget(), patience=None)


@pytest.fixture(scope="module")
def client():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDACLUSTER_FUSION", "wait")
        options = {"device_memory_limit": "256MB", "dashboard_address": None, "preload": "cupy"}
        with Client(n_workers=1, workers_per_gpu=2, threads_per_worker=2, **options) as client:
            yield client


def launches_on(client):
    return sum(client.run(count_launches).values())


def check(program, on_host, on_device, note):
    before = count_launches()
    results = cases.fused(LOADER, program)(*on_device)
    assert count_launches() > before, note
    for found, expected in zip(results, cases.unfused(program, *on_host), strict=True):
        assert type(found) is cupy.ndarray
        assert_same(found, expected, note)


@pytest.mark.parametrize("dtype", cases.DTYPES)
def test_ufuncs_agree_with_numpy_at_the_edges_of_a_dtype(dtype):
    for names, program, inputs in cases.ufunc_cases(dtype):
        check(program, inputs, map(cupy.asarray, inputs), str(names))


def test_loops_visit_each_point_once_whatever_the_strides():
    for seed in range(300):
        check(*cases.loop_case(seed, cupy), f"seed {seed}")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_element_wise_results_are_those_of_cupy_to_the_bit(dtype):
    x, y = cupy.asarray(np.random.default_rng(0).standard_normal((2, 300, 300), dtype))
    calls = (operator.mul, [0, 1]), (cupy.add, [2, 0]), (np.exp, [3]), (operator.truediv, [4, 1])
    program = program_of(2, *calls, (cupy.tanh, [5]), (operator.sub, [6, 2]))
    before = count_launches()
    (found,), (expected,) = cases.fused(LOADER, program)(x, y.T), cases.unfused(program, x, y.T)
    assert count_launches() == before + 1
    assert found.get().tobytes() == expected.get().tobytes()


def test_a_sum_is_the_same_each_time_and_on_any_stream():
    total = cases.fused(LOADER, program_of(1, (cupy.sum, [0])))
    x, sums = np.random.default_rng(0).random(5_000_000, "f4"), set()
    for stream in (cupy.cuda.Stream.null, cupy.cuda.Stream(non_blocking=True)):
        with stream:
            sums |= {float(total(cupy.asarray(x))[0]) for _ in range(5)}
    assert list(sums) == [pytest.approx(x.sum(dtype="f8"), rel=1e-6)]


def test_a_run_returns_views_of_its_inputs():
    x, key = np.arange(60.0).reshape(6, 10), (slice(4, None, -2), slice(None, None, -1))
    calls = (operator.getitem, [0, 1]), (np.sum, [2]), (cupy.copy, [2])
    for view in (lambda a: a, lambda a: a[::-1].T):
        total, copy = cases.fused(LOADER, program_of(2, *calls, n_outputs=2))(
            view(cupy.asarray(x)), key
        )
        assert_same(copy, view(x)[key])
        assert_same(total, view(x)[key].sum())


def test_a_ufunc_of_cupy_keeps_its_identity(client):
    assert client.submit(lambda f: f is cupy.true_divide, cupy.divide).result()
    assert client.submit(lambda: cupy.exp).result() is cupy.exp


def test_a_submitted_ufunc_is_launched_without_python(client):
    x, before = client.scatter(cupy.arange(5.0)), launches_on(client)
    for function in [cupy.add, np.add, operator.add] * 3:
        x = client.submit(function, x, 1)
    assert_same(client.submit(cupy.sum, x).result(), np.float64(55))
    assert launches_on(client) == before + 10


@pytest.mark.parametrize("first", range(0, 120, 20))
def test_random_graphs_agree_with_dask(client, first):
    before = launches_on(client)
    cases.check_graphs(client, cupy, range(first, first + 20))
    assert launches_on(client) > before


def test_products_with_a_vector_agree_with_dask(client):
    before = launches_on(client)
    assert_same(client.compute(cases.gradient(cupy)).result(), cases.by_dask(cases.gradient(np)))
    assert launches_on(client) > before


def test_fused_tasks_spill_and_read_what_was_spilled(client):
    ramp = da.arange(12_000.0, chunks=1500).map_blocks(cupy.asarray, meta=cupy.empty(0))
    x, before = (ramp[:, None] - 2 * ramp).persist(), launches_on(client)
    assert float((x + x.T).mean().compute()) == pytest.approx(-11_999)
    assert launches_on(client) > before


def test_a_fused_result_that_cannot_fit_raises_a_memory_error(client):
    column, row = client.scatter([cupy.ones((500_000, 1)), cupy.ones(500_000)])
    with pytest.raises(MemoryError):
        client.submit(operator.add, column, row).result()


def test_a_dict_of_arrays_travels_as_it_is(client):
    def make():
        square = cupy.arange(12.0).reshape(3, 4)
        return {"total": square.T, "n": cupy.array(3), "M": square.astype("c8")}

    for found in client.gather(
        [client.submit(make), client.submit(dict, client.scatter([make()])[0])]
    ):
        assert list(found) == ["total", "n", "M"] and found["total"].flags.f_contiguous
        for name, expected in make().items():
            assert_same(found[name], expected)
