#!/usr/bin/env python3
"""Runs the work of cudacluster-bench on Dask-CUDA, and prints the same JSON lines.

    pip install 'dask-cuda==26.10.*' cupy-cuda13x
    python3 dask_cuda_bench.py all

With --device host it needs only distributed and NumPy. Where Dask would take minutes at the full
size the default is smaller; such a line gives the full size as "reduced_from", and is compared by
its time for each task or its rate. Workers have CuPy's pool and Dask's default TCP.
"""

from __future__ import annotations

import argparse
import importlib
import json
import logging
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import dask.array
from distributed import Client, LocalCluster, wait

STENCIL_WIDTH = 16
MEBIBYTE = 1 << 20

# Otherwise a host worker counts the interpreter against its limit, and pauses or is killed.
LIMIT_ON_OBJECTS_ALONE = {
    "distributed.worker.memory.target": 1.0,
    "distributed.worker.memory.spill": False,
    "distributed.worker.memory.pause": False,
    "distributed.worker.memory.terminate": False,
}

# Waits for the GPU's own clock to advance by so many nanoseconds.
DELAY_SOURCE = r"""
extern "C" __global__ void delay(long long nanoseconds)
{
    long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do {
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    } while (now - start < nanoseconds);
}
"""


def arrays(device: str) -> Any:
    return importlib.import_module("cupy" if device == "cuda" else "numpy")


def synchronize(device: str) -> None:
    if device == "cuda":
        arrays(device).cuda.runtime.deviceSynchronize()


def check(is_right: object, what: str) -> None:
    if not is_right:
        raise RuntimeError(f"{what} is wrong")


def identity(value: int) -> int:
    return value


def increment(value: int) -> int:
    return value + 1


def hardware_name(device: str) -> str:
    if device != "cuda":
        return "host"
    return str(arrays(device).cuda.runtime.getDeviceProperties(0)["name"].decode())


def stencil_cell(device: str, seconds: float, *neighbours: int) -> int:
    if device == "cuda":
        cupy = arrays(device)
        cupy.RawKernel(DELAY_SOURCE, "delay")((1,), (1,), (cupy.int64(seconds * 1e9),))
    else:
        time.sleep(seconds)
    return sum(neighbours) % 1_000_003


def make_object(device: str, size: int, value: int) -> Any:
    made = arrays(device).full(size // 8, value, dtype="float64")
    synchronize(device)
    return made


def last_element(array: Any) -> float:
    return float(array[-1])


@cache
def shared_gpu_cluster() -> Any:
    base: Any = importlib.import_module("dask_cuda").LocalCUDACluster

    class SharedGPUCluster(base):  # type: ignore[misc]
        """Its base starts a worker on the first GPU that no worker is named after."""

        def new_worker_spec(self) -> dict[str, Any]:
            (spec,) = super().new_worker_spec().values()
            return {f"worker-{len(self.worker_spec)}": spec}

    return SharedGPUCluster


@dataclass(frozen=True)
class Bench:
    device: str
    size: int | None
    tile: int | None
    object_size: int
    repeats: int | None

    @contextmanager
    def cluster(self, n_workers: int, **options: Any) -> Iterator[Client]:
        """Workers that share the first GPU, or host workers."""
        make = shared_gpu_cluster() if self.device == "cuda" else LocalCluster
        quiet: dict[str, Any] = {"dashboard_address": None, "silence_logs": logging.ERROR}
        with (
            make(n_workers=n_workers, threads_per_worker=1, **quiet, **options) as cluster,
            Client(cluster) as client,
        ):
            client.wait_for_workers(n_workers)
            yield client

    def median(self, trial: Callable[[], float], repeats: int = 3) -> float:
        return statistics.median(trial() for _ in range(self.repeats or repeats))


Line = dict[str, Any]


def timed(work: Callable[[], Any], expected: object) -> float:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    check(result == expected, "the result")
    return seconds


def per_task(size: int, seconds: float, full_size: int) -> Line:
    line = {"size": size, "seconds": seconds, "microseconds_per_task": seconds / size * 1e6}
    return line | ({"reduced_from": full_size} if size < full_size else {})


def startup(bench: Bench, n_workers: int) -> Line:
    """Unlike cudacluster-bench's, this time leaves out the application's exec and imports."""

    def trial() -> float:
        start = time.perf_counter()
        with bench.cluster(n_workers) as client:
            futures = [
                client.submit(increment, i, workers=[worker])
                for i, worker in enumerate(client.nthreads())
            ]
            check(sum(client.gather(futures)) == sum(range(n_workers + 1)), "a first task")
            return time.perf_counter() - start

    return {"size": n_workers, "seconds": bench.median(trial, repeats=1)}


def tasks(bench: Bench, client: Client) -> Line:
    size = bench.size or 1000

    def trial() -> float:
        start = time.perf_counter()
        futures = client.map(identity, range(size), pure=False)
        wait(futures)
        seconds = time.perf_counter() - start
        check(client.gather(futures) == list(range(size)), "a task")
        return seconds

    return per_task(size, bench.median(trial, repeats=1), 100_000)


def chain(bench: Bench, client: Client) -> Line:
    size = bench.size or 500

    def work() -> Any:
        last: Any = 0
        for _ in range(size):
            last = client.submit(increment, last, pure=False)
        return client.gather(last)

    return per_task(size, bench.median(lambda: timed(work, size), repeats=1), 100_000)


def round_trip(bench: Bench, client: Client) -> Line:
    size = bench.size or 100

    def work() -> Any:
        return client.submit(increment, 1, pure=False).result()

    seconds = statistics.median(timed(work, 2) for _ in range(size))
    return {"size": size, "seconds": seconds, "reduced_from": 5000}


def time_stencil(bench: Bench, client: Client, steps: int, kernel_seconds: float) -> float:
    """The time for each task."""

    def run(apply: Callable[..., Any]) -> list[Any]:
        row: list[Any] = list(range(1, STENCIL_WIDTH + 1))
        for _ in range(steps):
            row = [apply(row[i - 1], row[i], row[(i + 1) % len(row)]) for i in range(len(row))]
        return row

    def submit(*neighbours: Any) -> Any:
        return client.submit(stencil_cell, bench.device, kernel_seconds, *neighbours, pure=False)

    def work() -> Any:
        values = client.gather(run(submit))
        client.submit(synchronize, bench.device, pure=False).result()
        return values

    expected = run(lambda *neighbours: stencil_cell("host", 0, *neighbours))
    return timed(work, expected) / (steps * STENCIL_WIDTH)


def stencil(bench: Bench, client: Client) -> Line:
    """Halves the kernel's length until efficiency is under 50%, and interpolates."""
    steps = bench.size or 8
    time_stencil(bench, client, 1, 0)  # compiles the kernel
    length, longer_margin = 8e-3, 0.0
    while (margin := 2 * length - time_stencil(bench, client, steps, length)) > 0:
        length, longer_margin = length / 2, margin
    if longer_margin > 0:
        length *= 1 + margin / (margin - longer_margin)
        margin = 0
    seconds = 2 * length - margin
    return {
        "variant": "one worker",
        "size": steps,
        "seconds": seconds,
        "efficiency": length / seconds,
        "microseconds_per_task": seconds * 1e6,
        "reduced_from": 1000,
    }


def prepare_transpose_sum(
    bench: Bench, client: Client, side: int, tile: int
) -> Callable[[], float]:
    """Makes the matrix, and returns a trial."""
    on_host = dask.array.random.default_rng(1).random((side, side), chunks=tile)
    x = on_host.map_blocks(arrays(bench.device).asarray).persist()

    def sum_of(array: Any) -> float:
        return float(client.submit(float, client.compute(array.sum()), pure=False).result())

    wait(x)
    n_keys = len(client.who_has())
    expected = 2 * sum_of(x)

    def trial() -> float:
        while len(client.who_has()) > n_keys:  # or Dask could reuse the last sum
            time.sleep(0.01)
        start = time.perf_counter()
        total = sum_of(x + x.T)
        seconds = time.perf_counter() - start
        check(math.isclose(total, expected, rel_tol=1e-9), "the sum")
        return seconds

    return trial


def transpose_sum(bench: Bench, client: Client) -> Line:
    side = bench.size or (20_000 if bench.device == "cuda" else 4000)
    tile = bench.tile or 1000
    trial = prepare_transpose_sum(bench, client, side, tile)
    trial()
    return {"size": side, "seconds": bench.median(trial), "tile": tile}


def spill(bench: Bench) -> Line:
    side = bench.size or (30_000 if bench.device == "cuda" else 6000)
    tile = bench.tile or max(side // 12, 1)
    limit = side * side * 8 * 5 // 18
    option = "device_memory_limit" if bench.device == "cuda" else "memory_limit"
    with (
        dask.config.set({} if bench.device == "cuda" else LIMIT_ON_OBJECTS_ALONE),
        bench.cluster(1, **{option: limit}) as client,
    ):
        trial = prepare_transpose_sum(bench, client, side, tile)
        first_seconds = trial()
        seconds = bench.median(trial, repeats=1)
    return {
        "size": side,
        "seconds": seconds,
        "tile": tile,
        "limit_bytes": limit,
        "first_run_seconds": first_seconds,
    }


def transfer(bench: Bench) -> Line:
    count = bench.size or 4
    with bench.cluster(2) as client:
        sender, receiver = client.nthreads()

        def trial(values: list[int]) -> float:
            make = (make_object, bench.device, bench.object_size)
            objects = [client.submit(*make, value, workers=[sender]) for value in values]
            wait(objects)
            return timed(
                lambda: client.gather(client.map(last_element, objects, workers=[receiver])), values
            )

        trial([-1])
        fresh = iter(range(1, sys.maxsize))
        seconds = bench.median(lambda: trial([next(fresh) for _ in range(count)]), repeats=1)
    return {
        "variant": "TCP",
        "size": count,
        "seconds": seconds,
        "object_mebibytes": bench.object_size / MEBIBYTE,
        "gigabytes_per_second": count * bench.object_size / seconds / 1e9,
        "reduced_from": 64,
    }


ON_ONE_WORKER = {
    "tasks": tasks,
    "chain": chain,
    "round-trip": round_trip,
    "stencil": stencil,
    "transpose-sum": transpose_sum,
}
CASES = ["startup", *ON_ONE_WORKER, "transfer", "spill"]


class Reporter:
    """Prints each line as it comes. A case that fails does not stop the others."""

    def __init__(self, device: str, hardware: str) -> None:
        self.common = {"device": device, "hardware": hardware, "system": describe_system(device)}
        self.has_failed = False

    def run(self, case: str, measure: Callable[..., Line], *arguments: Any) -> None:
        try:
            line = measure(*arguments)
        except Exception:
            logging.getLogger(__name__).exception("%s failed", case)
            self.has_failed = True
            return
        absent = dict.fromkeys(["baseline", "baseline_seconds", "ratio"])
        print(json.dumps({"case": case} | self.common | line | absent), flush=True)


def describe_system(device: str) -> str:
    packages = ["dask-cuda", "distributed"] if device == "cuda" else ["distributed"]
    return ", ".join(f"{package} {version(package)}" for package in packages)


def run_cases(bench: Bench, cases: list[str]) -> bool:
    """Start-up goes before any case that makes this process hold the driver."""
    with bench.cluster(1) as client:
        reporter = Reporter(bench.device, client.submit(hardware_name, bench.device).result())
    if "startup" in cases:
        for n_workers in [bench.size] if bench.size else [1, 8, 16]:
            reporter.run("startup", startup, bench, n_workers)
    if chosen := [case for case in ON_ONE_WORKER if case in cases]:
        with bench.cluster(1) as client:
            for case in chosen:
                reporter.run(case, ON_ONE_WORKER[case], bench, client)
    if "transfer" in cases:
        reporter.run("transfer", transfer, bench)
    if "spill" in cases:
        reporter.run("spill", spill, bench)
    return not reporter.has_failed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+", choices=[*CASES, "all"])
    parser.add_argument("--device", choices=["cuda", "host"], default="cuda")
    parser.add_argument("--size", type=int, help="as for cudacluster-bench")
    parser.add_argument("--tile", type=int, help="as for cudacluster-bench")
    parser.add_argument("--bytes", type=int, default=256 * MEBIBYTE)
    parser.add_argument("--repeats", type=int)
    options = parser.parse_args()
    bench = Bench(options.device, options.size, options.tile, options.bytes, options.repeats)
    return 0 if run_cases(bench, CASES if "all" in options.cases else options.cases) else 1


if __name__ == "__main__":
    sys.exit(main())
