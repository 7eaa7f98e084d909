"""CuPy arrays that a program puts into its Dask graphs, on a real GPU."""

import dask.array as da
import pytest

from cudacluster import Client, LocalCUDACluster
from cudacluster._dask import programs

cupy = pytest.importorskip("cupy")
if not cupy.cuda.is_available():
    pytest.skip("there is no GPU", allow_module_level=True)


@pytest.fixture(scope="module")
def client():
    with LocalCUDACluster(n_workers=1, dashboard_address=None) as cluster, Client(cluster) as own:
        yield own


def test_a_loop_with_new_weights_makes_its_programs_once(client, monkeypatch):
    value = cupy.arange(4000.0).reshape(500, 8)
    x = da.from_array(value, chunks=(100, 8), asarray=False).persist()
    weights, held, made = cupy.ones(7), [], []
    decode = programs._decode
    for _ in range(3):
        held.append(client.compute(x[:, 1:].dot(weights)))
        cupy.testing.assert_array_equal(held[-1].result(), value[:, 1:].dot(weights))
        weights += 1
        monkeypatch.setattr(programs, "_decode", lambda *args: made.append(args) or decode(*args))
    assert not made


def test_device_arrays_among_the_arguments_are_told_apart(client):
    graphs = [{"x": (cupy.sum, cupy.full(4, n, dtype))} for n in (0, 1) for dtype in ("i8", "f8")]
    sums = client.gather([client.get(graph, "x", sync=False) for graph in graphs])
    assert [(each.dtype.kind, each.item()) for each in sums] == [
        (kind, total) for total in (0, 4) for kind in "if"
    ]
