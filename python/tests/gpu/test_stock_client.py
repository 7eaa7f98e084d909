"""`distributed`'s client, actors and Worker with CuPy arrays on a real GPU."""

import pytest

from cudacluster import LocalCUDACluster

cupy = pytest.importorskip("cupy")
distributed = pytest.importorskip("distributed")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)


@pytest.fixture(scope="module")
def stock():
    with (
        LocalCUDACluster(n_workers=1, workers_per_gpu=2, dashboard_address=None) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_device_arrays_pass_between_the_client_and_the_workers(stock):
    first, second = stock.nthreads()
    value = cupy.arange(300_000.0).reshape(300, 1000)
    doubled = stock.submit(lambda a: 2 * a, stock.scatter(value), workers=[first])
    tripled = stock.submit(lambda a, b: a + b, doubled, value, workers=[second])
    assert type(tripled.result()) is cupy.ndarray
    cupy.testing.assert_array_equal(tripled.result(), 3 * value)


def test_a_dask_array_of_cupy_chunks_equals_cupy(stock):
    import dask.array as da

    value = cupy.arange(160_000.0).reshape(400, 400)
    x = da.from_array(value, chunks=150, asarray=False).persist()
    cupy.testing.assert_array_equal((x + x.T).sum(axis=0).compute(), (value + value.T).sum(axis=0))


def test_an_actor_keeps_its_state_on_the_gpu(stock):
    class Total:
        def __init__(self):
            self.value = cupy.zeros(1000)

        def add(self, amount):
            self.value += amount
            return float(self.value.sum())

    total = stock.submit(Total, actor=True).result()
    assert [total.add(n).result() for n in (1, 2)] == [1000, 3000]


def test_the_workers_loop_has_the_cuda_context_of_its_tasks(stock):
    def context(dask_worker=None):
        return cupy.cuda.driver.ctxGetCurrent()

    on_loops = stock.run(context)
    in_tasks = {each: stock.submit(context, workers=[each], pure=False) for each in on_loops}
    assert on_loops == stock.gather(in_tasks)
    assert 0 not in on_loops.values()
