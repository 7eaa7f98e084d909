#!/usr/bin/env python3
"""One Python program, on cudacluster or on Dask-CUDA: only the imports differ.

    python3 python_bench.py cudacluster
    python3 python_bench.py dask-cuda

It prints a JSON line for each case, with the median of its runs. Each system has its defaults, and
one worker on the first GPU. Start-up does not count this program's imports.
"""

import argparse
import importlib
import json
import logging
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import dask.array


def identity(value: int) -> int:
    return value


def check(is_right: bool, what: str) -> None:
    if not is_right:
        raise RuntimeError(f"{what} is wrong")


class Bench:
    def __init__(self, system: str, device: str) -> None:
        self.system, self.device = system, device
        self.api = importlib.import_module("distributed" if system == "dask-cuda" else system)
        self.options: dict[str, Any] = {"n_workers": 1, "silence_logs": logging.ERROR}
        if system == "cudacluster":
            self.make_cluster = self.api.LocalCUDACluster
            self.options["device"] = device
        elif device == "cuda":
            self.make_cluster = importlib.import_module("dask_cuda").LocalCUDACluster
        else:
            self.make_cluster = self.api.LocalCluster
            self.options["threads_per_worker"] = 1

    def cluster(self) -> Any:
        return self.make_cluster(**self.options)

    def report(self, case: str, size: int, repeats: int, trial: Callable[[], float]) -> None:
        seconds = statistics.median(trial() for _ in range(repeats))
        line = {"case": case, "system": self.system, "device": self.device, "size": size}
        print(json.dumps(line | {"seconds": seconds}), flush=True)

    def startup(self) -> float:
        start = time.perf_counter()
        with self.cluster() as cluster, self.api.Client(cluster) as client:
            check(client.submit(identity, 1).result() == 1, "the first task")
            return time.perf_counter() - start

    def tasks(self, client: Any, count: int) -> float:
        start = time.perf_counter()
        futures = client.map(identity, range(count), pure=False)
        self.api.wait(futures)
        seconds = time.perf_counter() - start
        check(client.gather(futures) == list(range(count)), "a task")
        return seconds

    def prepare_transpose_sum(self, side: int, tile: int) -> Callable[[], float]:
        arrays = importlib.import_module("cupy" if self.device == "cuda" else "numpy")
        generator = dask.array.random.default_rng(arrays.random.default_rng(1))  # type: ignore[no-untyped-call]
        x = generator.random((side, side), chunks=tile).persist()
        self.api.wait(x)
        expected = 2 * float(x.sum().compute())

        def trial() -> float:
            time.sleep(0.5)  # until the last sum has been released, so that it is not reused
            start = time.perf_counter()
            total = float((x + x.T).sum().compute())
            seconds = time.perf_counter() - start
            check(math.isclose(total, expected, rel_tol=1e-9), "the sum")
            return seconds

        trial()
        return trial


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("system", choices=["cudacluster", "dask-cuda"])
    parser.add_argument("--device", choices=["cuda", "host"], default="cuda")
    parser.add_argument("--tasks", type=int, default=2000)
    parser.add_argument("--side", type=int, default=20_000)
    parser.add_argument("--tile", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    bench = Bench(given.system, given.device)
    bench.report("startup", 1, given.repeats, bench.startup)
    with bench.cluster() as cluster, bench.api.Client(cluster) as client:
        bench.tasks(client, 10)
        bench.report("tasks", given.tasks, given.repeats, lambda: bench.tasks(client, given.tasks))
        trial = bench.prepare_transpose_sum(given.side, given.tile)
        bench.report("transpose-sum", given.side, given.repeats, trial)


if __name__ == "__main__":
    main()
