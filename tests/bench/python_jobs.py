"""The work that python_bench.py times. Nothing here knows which system runs it.

A job makes its input, and returns a function that does the work once and returns a number. That
number has reached the client, so the work on the GPU has ended. It must agree between systems.
"""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import dask
import dask.array as da
import numpy as np

N_TASKS = 500
N_ROUND_TRIPS = 50
N_LAUNCHES = 200
MEBIBYTE = 1 << 20
SPILL_LIMIT = 2_000_000_000

Work = Callable[[], float]


@dataclass(frozen=True)
class Context:
    client: Any  # None without a cluster
    wait: Callable[[Any], Any]
    library: str  # "cupy" or "numpy"
    shrink: int  # divides the lengths of arrays; its square root divides those of chunks
    is_whole: bool = False  # Arrays and frames are the library's own, with no Dask and no chunks.
    n_tasks: int = N_TASKS
    # With these keywords, a client runs a call even if it has the result of an equal one.
    afresh: dict[str, Any] = field(default_factory=lambda: {"pure": False})

    @property
    def arrays(self) -> Any:
        return importlib.import_module(self.library)

    def matrix(self, shape: tuple[int, int], chunks: tuple[int, int], dtype: str) -> Any:
        """A matrix of values from 0 to 1, in the workers' memory. Short sides do not shrink."""
        divisors = [self.shrink if length > 1000 else 1 for length in shape]
        lengths = [length // divisor for length, divisor in zip(shape, divisors, strict=True)]
        sizes = [size // math.isqrt(by) for size, by in zip(chunks, divisors, strict=True)]
        layout = da.core.normalize_chunks(tuple(sizes), tuple(lengths))
        meta = self.arrays.empty((0, 0), dtype)
        made = da.map_blocks(make_chunk, self.library, dtype, chunks=layout, meta=meta)
        return self.keep(made)

    def frame(self, n_partitions: int, n_rows: int, first_seed: int = 0) -> Any:
        """A pandas frame in host memory. Each of its users has about four rows."""
        n_partitions //= math.isqrt(self.shrink)
        n_rows //= self.shrink**2
        seeds = range(first_seed, first_seed + n_partitions)
        sizes = {"n_rows": n_rows, "n_users": n_partitions * n_rows // 4}
        frames = importlib.import_module("dask.dataframe")
        return self.keep(frames.from_map(make_partition, seeds, **sizes))

    def keep(self, collection: Any) -> Any:
        if self.is_whole:
            return evaluate(collection, scheduler="sync")
        kept = collection.persist()
        self.wait(kept)
        return kept


def evaluate(value: Any, **options: Any) -> Any:
    return value.compute(**options) if dask.is_dask_collection(value) else value


def number(value: Any) -> float:
    return float(evaluate(value))


def make_chunk(library: str, dtype: str, block_info: Any = None) -> Any:
    xp = importlib.import_module(library)
    shape = block_info[None]["chunk-shape"]
    row, column = block_info[None]["chunk-location"]
    index = xp.arange(math.prod(shape), dtype="f8") + (1009 * row + 31 * column)
    return (index * index % 1_000_003 / 1_000_003).astype(dtype).reshape(shape)


def make_partition(seed: int, n_rows: int, n_users: int) -> Any:
    generator = np.random.default_rng(seed)
    columns = {
        "user": generator.integers(n_users, size=n_rows),
        "amount": generator.random(n_rows),
        "time": generator.random(n_rows),
    }
    return importlib.import_module("pandas").DataFrame(columns)


def increment(value: Any) -> Any:
    return value + 1


def tasks(context: Context) -> Work:
    client = context.client
    return lambda: sum(
        client.gather(client.map(increment, range(context.n_tasks), **context.afresh))
    )


def chain(context: Context) -> Work:
    def work() -> Any:
        last: Any = 0
        for _ in range(context.n_tasks):
            last = context.client.submit(increment, last, **context.afresh)
        return float(last.result())

    return work


def chain_of_calls(context: Context, *functions: Callable[..., Any]) -> Work:
    """Calls the first function once, the second many times, and the third once."""
    make, step, read = functions

    def bare(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        return function(*args)

    call = context.client.submit if context.client is not None else bare

    def work() -> float:
        value = call(make, context.library, 1024, 0, **context.afresh)
        for _ in range(context.n_tasks):
            value = call(step, value, **context.afresh)
        last = call(read, value, **context.afresh)
        return float(last.result() if context.client is not None else last)

    return work


def small_calls(context: Context) -> Work:
    """A chain of tasks on a tiny array. Without a cluster these are the bare calls."""
    return chain_of_calls(context, make_object, increment, last_element)


def make_pair(library: str, length: int, value: int) -> tuple[Any, Any]:
    return make_object(library, length, value), make_object(library, length, value)


def advance_pair(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    return pair[0] + 1, pair[1] + 2


def sum_of_pair(pair: tuple[Any, Any]) -> float:
    return last_element(pair[0] + pair[1])


def small_pairs(context: Context) -> Work:
    """Such a chain on a tuple of two arrays."""
    return chain_of_calls(context, make_pair, advance_pair, sum_of_pair)


def fetch(context: Context) -> Work:
    """The client gets a result of 256 MiB. Without a cluster, the array is copied to RAM."""
    arguments = context.library, 256 * MEBIBYTE // 8 // context.shrink**2, 1
    if context.client is not None:
        future = context.client.submit(make_object, *arguments)
        return lambda: last_element(future.result())
    array = make_object(*arguments)
    return lambda: last_element(array.get() if context.library == "cupy" else array.copy())


def bare_chain(context: Context) -> Callable[[Any], Any]:
    """Returns the chain as a function. With CuPy it is one CUDA graph, which updates its array."""

    def call_all(array: Any) -> Any:
        for _ in range(context.n_tasks):
            array = increment(array)
        return array

    if context.library != "cupy":
        return call_all
    fixed = call_all(make_object("cupy", 1024, 0))
    with context.arrays.cuda.Stream() as stream:
        stream.begin_capture()
        fixed[...] = call_all(fixed)
        graph = stream.end_capture()

    def launch(array: Any) -> Any:
        if array is not fixed:
            fixed[...] = array
        graph.launch()
        return fixed

    return launch


def replay(context: Context) -> Work:
    """The chain of `small_calls` is recorded once, and each launch reads the one before."""
    client = context.client
    if client is None:
        start, launch = make_object(context.library, 1024, 0), bare_chain(context)
    else:
        recorder = client.record(capture=True)
        last = recorder.input()
        for _ in range(context.n_tasks):
            last = recorder.submit(increment, last)
        start = client.submit(make_object, context.library, 1024, 0)
        launch = recorder.finish(last).launch

    def work() -> float:
        array = start
        for _ in range(N_LAUNCHES // context.shrink):
            array = launch(array)
        return client.submit(last_element, array).result() if client else last_element(array)

    return work


def round_trip(context: Context) -> Work:
    submit = context.client.submit
    return lambda: sum(
        submit(increment, i, **context.afresh).result() for i in range(N_ROUND_TRIPS)
    )


def make_object(library: str, length: int, value: int) -> Any:
    return importlib.import_module(library).full(length, value, dtype="f8")


def last_element(array: Any) -> float:
    return float(array[-1])


def transfer(context: Context) -> Work:
    """One worker makes 4 objects of 256 MiB, and the other reads them."""
    client = context.client
    sender, receiver = client.nthreads()
    make = (make_object, context.library, 256 * MEBIBYTE // 8 // context.shrink**2)

    def work() -> float:
        objects = [client.submit(*make, i, workers=[sender], **context.afresh) for i in range(4)]
        return sum(client.gather(client.map(last_element, objects, workers=[receiver])))

    return work


def transpose_sum(context: Context) -> Work:
    x = context.matrix((20_000, 20_000), (1000, 1000), "f8")
    return lambda: number((x + x.T).sum())


def spill(context: Context) -> Work:
    """The same sum on 7.2 GB, of which SPILL_LIMIT fits on the device."""
    x = context.matrix((30_000, 30_000), (2500, 2500), "f8")
    return lambda: number((x + x.T).sum())


def standardize(context: Context) -> Work:
    x = context.matrix((20_000, 20_000), (2000, 2000), "f8")
    return lambda: number(abs((x - x.mean(axis=0)) / x.std(axis=0)).mean())


def moments(context: Context) -> Work:
    """Three reductions over two arrays, in one graph."""
    u = context.matrix((50_000, 2000), (500, 2000), "f4")
    v = context.keep(1 - u * u)

    def work() -> float:
        means = dask.compute((u * u).mean(axis=0), (v * v).mean(axis=0), (u * v).mean(axis=0))
        return float(sum(mean.sum() for mean in means))

    return work


def haversine(context: Context) -> Work:
    """A long element-wise formula, with a choice at its end."""
    latitude = context.matrix((8192, 8192), (1024, 1024), "f4")
    longitude = context.keep(1 - latitude.T)

    def work() -> float:
        across = np.cos(latitude) * math.cos(0.5) * np.sin((longitude - 0.5) / 2) ** 2
        distance = 2 * np.arcsin(np.sqrt(np.sin((latitude - 0.5) / 2) ** 2 + across))
        return number(np.where(distance < 0.3, distance, 0.3).mean())

    return work


def matmul(context: Context) -> Work:
    x = context.matrix((16_384, 16_384), (4096, 4096), "f4")
    return lambda: number((x @ x.T).mean())


def svd(context: Context) -> Work:
    x = context.matrix((2_000_000, 100), (100_000, 100), "f4")
    if context.is_whole:
        return lambda: number(np.linalg.svd(np.linalg.qr(x, mode="r"), compute_uv=False).max())
    return lambda: number(da.linalg.svd(x)[1].max())


def blur(block: Any) -> Any:
    rows = (np.roll(block, 1, axis=0) + block + np.roll(block, -1, axis=0)) / 3
    return (np.roll(rows, 1, axis=1) + rows + np.roll(rows, -1, axis=1)) / 3


def relax(block: Any) -> Any:
    """A step of Jacobi's method, which leaves the edges as they are."""
    result = block.copy()
    inner = slice(1, -1)
    result[inner, inner] = (
        block[:-2, inner] + block[2:, inner] + block[inner, :-2] + block[inner, 2:]
    ) / 4
    return result


def repeat_with_halo(context: Context, step: Any, count: int, boundary: str) -> Work:
    x = context.matrix((8192, 8192), (2048, 2048), "f4")

    def work() -> float:
        image = x
        for _ in range(count):
            if context.is_whole:
                image = step(image)
            else:
                image = image.map_overlap(step, depth=1, boundary=boundary, meta=x._meta)
        return number((image * image).mean())

    return work


def overlap(context: Context) -> Work:
    return repeat_with_halo(context, blur, 5, "periodic")


def stencil(context: Context) -> Work:
    return repeat_with_halo(context, relax, 20, "none")


def column_maxima(block: Any) -> Any:
    return block.max(axis=0)


def rechunk(context: Context) -> Work:
    """Chunks of whole rows become chunks of whole columns."""
    x = context.matrix((16_384, 16_384), (256, 16_384), "f4")
    if context.is_whole:
        return lambda: number(np.ascontiguousarray(x.T, like=x).max(axis=1).sum())

    def work() -> float:
        columns = x.rechunk((-1, x.chunksize[0]))
        return number(columns.map_blocks(column_maxima, drop_axis=0, meta=x._meta.ravel()).sum())

    return work


def descent(context: Context) -> Work:
    """Steps of gradient descent on least squares, each a graph that the client waits for."""
    x = context.matrix((4_000_000, 64), (250_000, 64), "f4")
    y = context.keep(x.sum(axis=1))

    def work() -> float:
        weights = context.arrays.zeros(x.shape[1], "f4")
        for _ in range(10):
            residuals = (x * weights).sum(axis=1) - y
            weights = weights - 0.01 * evaluate((x * residuals[:, None]).mean(axis=0))
        return float(weights.sum())

    return work


def regression(context: Context) -> Work:
    """Thirty steps of logistic regression, by products of a matrix and a vector."""
    x = context.matrix((4_000_000, 64), (250_000, 64), "f4")
    labels = context.keep(x[:, 0] > 0.7)

    def work() -> float:
        weights = context.arrays.zeros(x.shape[1], "f4")
        for _ in range(30):
            errors = 1 / (1 + np.exp(-x.dot(weights))) - labels
            weights = weights - 0.1 * evaluate(x.T.dot(errors) / len(x)).astype("f4")
        return float(weights[0])

    return work


def k_means(context: Context) -> Work:
    """Five steps of Lloyd's method, with eight centres."""
    x = context.matrix((2_000_000, 16), (125_000, 16), "f4")
    start = evaluate(x[: 80_000 // context.shrink : 10_000 // context.shrink])

    def work() -> float:
        centres = start
        for _ in range(5):
            nearest = ((x[:, None, :] - centres) ** 2).sum(axis=2).argmin(axis=1)
            members = (nearest[:, None] == context.arrays.arange(len(centres))).astype("f4")
            sums, counts = dask.compute(members.T @ x, members.sum(axis=0))
            centres = sums / np.maximum(counts, 1)[:, None]
        return float(centres.sum())

    return work


def totals(frame: Any) -> Any:
    return frame.groupby("user").amount.sum()


def shuffle(context: Context) -> Work:
    """Each user's rows are brought into one partition, and summed there."""
    frame = context.frame(64, 250_000)
    if context.is_whole:
        return lambda: number(totals(frame).max())
    return lambda: number(frame.shuffle("user").map_partitions(totals).max())


def group_by(context: Context) -> Work:
    """The key has too many values for the sums to fit in one partition."""
    frame = context.frame(32, 125_000)
    options = {} if context.is_whole else {"split_out": frame.npartitions}
    return lambda: number(frame.groupby("user").amount.sum(**options).max())


def sort(context: Context) -> Work:
    frame = context.frame(32, 125_000)
    return lambda: number(frame.sort_values("time").amount.cumsum().mean())


def join(context: Context) -> Work:
    left, right = context.frame(32, 62_500), context.frame(32, 62_500, first_seed=100)

    def work() -> float:
        pairs = left.merge(right, on="user")
        return number((pairs.amount_x * pairs.amount_y).sum())

    return work


# These use futures, or the cluster's limits, so they cannot run without one.
CLUSTER_JOBS = [tasks, chain, round_trip, transfer, spill]
ARRAY_JOBS = [
    *(transpose_sum, standardize, moments, haversine, matmul, svd, overlap, stencil, rechunk),
    *(descent, regression, k_means),
]
FRAME_JOBS = [shuffle, group_by, sort, join]
JOBS_WITHOUT_CLUSTER = [small_calls, small_pairs, fetch, replay, *ARRAY_JOBS, *FRAME_JOBS]
