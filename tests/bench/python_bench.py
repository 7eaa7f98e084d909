#!/usr/bin/env python3
"""Times the jobs of python_jobs.py on one system, and prints a JSON line for each.

    python3 python_bench.py cudacluster
    python3 python_bench.py dask-cuda --settings tuned
    python3 python_bench.py sync
    python3 python_bench.py frisky --device host --workers 4 --tasks 10000

`sync` is Dask's own loop in this process, with no cluster, and `floor` is the same work on whole
arrays and frames, with no Dask. frisky, another scheduler for Dask, runs only the tiny tasks. Workers
have one thread each and share the first GPU. A job runs once to warm up, and the line has the median
of the next runs. Start-up does not count this program's imports. With --device host, NumPy stands in
for CuPy, and distributed's LocalCluster for Dask-CUDA.
"""

import argparse
import contextlib
import importlib
import json
import logging
import math
import os
import statistics
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import dask
import python_jobs as jobs

# On one worker, shuffling and rechunking by tasks needs neither the disk nor the network.
BY_TASKS = {"dataframe.shuffle.method": "tasks", "array.rechunk.method": "tasks"}
# Dask holds root tasks back to save memory, which costs a round trip for each, and it samples its
# own threads. None of these jobs but `spill` needs spilling.
TUNED_CONFIG = BY_TASKS | {
    "distributed.scheduler.worker-saturation": "inf",
    "distributed.scheduler.work-stealing": False,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.event-loop": "uvloop",
}
NO_SPILLING = {"memory_limit": None, "device_memory_limit": None}
RMM_POOL = {"rmm_pool_size": "8GB", "rmm_allocator_external_lib_list": ["cupy"]}

# Dask's configuration, and the keywords of Dask-CUDA's cluster. No one choice is best for all jobs.
DASK_SETTINGS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {
    "defaults": ({}, {}),
    "tuned": (TUNED_CONFIG, NO_SPILLING),
    "rmm": (TUNED_CONFIG, NO_SPILLING | RMM_POOL),
    "ucx": (TUNED_CONFIG, NO_SPILLING | RMM_POOL | {"protocol": "ucx"}),
}


def by_case(*group: Any) -> dict[str, Any]:
    return {job.__name__.replace("_", "-"): job for job in group}


JOBS = by_case(*jobs.CLUSTER_JOBS, *jobs.JOBS_WITHOUT_CLUSTER)
CASES_OF_SYSTEMS = {
    "cudacluster": ["startup", *JOBS],
    "dask-cuda": ["startup", *(case for case in JOBS if case != "replay")],
    "frisky": [*by_case(jobs.tasks, jobs.chain, jobs.round_trip)],
    "sync": [*by_case(*jobs.JOBS_WITHOUT_CLUSTER)],
    "floor": [*by_case(*jobs.JOBS_WITHOUT_CLUSTER)],
}


def dask_cuda_cluster(**options: Any) -> Any:
    base: Any = importlib.import_module("dask_cuda").LocalCUDACluster

    class SharedGPUCluster(base):
        """Its base starts a worker on the first GPU that no worker is named after."""

        def new_worker_spec(self) -> dict[str, Any]:
            (spec,) = super().new_worker_spec().values()
            return {f"worker-{len(self.worker_spec)}": spec}

    return SharedGPUCluster(**options)


@dataclass(frozen=True)
class System:
    name: str
    settings: str
    device: str
    shrink: int
    n_workers: int
    n_tasks: int

    @property
    def has_cluster(self) -> bool:
        return self.name not in ("sync", "floor")

    @property
    def api(self) -> Any:
        return importlib.import_module("distributed" if self.name == "dask-cuda" else self.name)

    def prepare(self) -> None:
        """Does the imports, which are not timed, and sets Dask's configuration."""
        os.environ.setdefault("UCX_LOG_FILE", "stderr")  # UCX would write between the JSON lines.
        if not self.has_cluster:
            dask.config.set(BY_TASKS, scheduler="sync")
        elif self.name == "dask-cuda" and self.device == "cuda":
            importlib.import_module("dask_cuda")
        else:
            importlib.import_module(self.api.__name__)
        dask.config.set(DASK_SETTINGS[self.settings][0])

    def cluster(self, n_workers: int, limit: int | None) -> Any:
        if self.name == "frisky":
            shape = {"n_workers": n_workers, "threads_per_worker": 1, "processes": True}
            return self.api.LocalCluster(
                **shape, dashboard_address="127.0.0.1:0", silence_summary=True
            )
        on_gpu = self.device == "cuda"
        options: dict[str, Any] = {"dashboard_address": None, "silence_logs": logging.ERROR}
        if limit is not None and on_gpu:
            options["device_memory_limit"] = limit
        if self.name == "cudacluster":
            count = {"n_workers": 1, "workers_per_gpu" if on_gpu else "n_workers": n_workers}
            return self.api.LocalCUDACluster(device=self.device, **count, **options)
        if on_gpu:
            options = DASK_SETTINGS[self.settings][1] | options
            return dask_cuda_cluster(n_workers=n_workers, **options)
        return self.api.LocalCluster(n_workers=n_workers, threads_per_worker=1, **options)

    @contextlib.contextmanager
    def start(self, n_workers: int, limit: int | None = None) -> Iterator[jobs.Context]:
        library = "cupy" if self.device == "cuda" else "numpy"
        sizes = library, self.shrink, self.name == "floor", self.n_tasks
        if not self.has_cluster:
            yield jobs.Context(None, lambda _: None, *sizes)
            return
        with self.cluster(n_workers, limit) as cluster:
            if self.name == "frisky":
                with contextlib.closing(cluster.get_client()) as client:
                    yield jobs.Context(client, lambda _: None, *sizes, afresh={})
                return
            with self.api.Client(cluster) as client:
                client.wait_for_workers(n_workers)
                yield jobs.Context(client, self.api.wait, *sizes)

    def cluster_for(self, case: str) -> tuple[int, int | None]:
        """The number of workers, and their limit on device memory."""
        limit = jobs.SPILL_LIMIT // self.shrink**2 if case == "spill" else None
        return (2 if case == "transfer" else self.n_workers), limit


def start_up(system: System) -> tuple[float, float]:
    start = time.perf_counter()
    with system.start(system.n_workers) as context:
        answer = context.client.submit(jobs.increment, 1).result()
        return time.perf_counter() - start, answer


def run_once(work: jobs.Work) -> tuple[float, float]:
    time.sleep(0.1)  # The last run's results must be gone, or Dask could use them again.
    start = time.perf_counter()
    answer = work()
    return time.perf_counter() - start, answer


def report(system: System, case: str, runs: list[tuple[float, float]]) -> None:
    """The first of the runs is the warm-up."""
    seconds, answers = zip(*runs, strict=True)
    if not all(math.isclose(answer, answers[0], rel_tol=1e-4) for answer in answers):
        raise RuntimeError(f"the runs of {case} disagree: {answers}")
    line = {"case": case, "system": system.name, "settings": system.settings}
    line |= {"workers": system.cluster_for(case)[0], "tasks": system.n_tasks}
    line |= {"device": system.device, "dask": version("dask"), "answer": answers[0]}
    line |= {"seconds": statistics.median(seconds[1:]), "runs": seconds}
    print(json.dumps(line), flush=True)


def run_cases(system: System, cases: list[str], repeats: int) -> bool:
    """Jobs that can share a cluster do. One that fails does not stop the others."""
    if "startup" in cases:
        report(system, "startup", [start_up(system) for _ in range(1 + repeats)])
    groups: dict[tuple[int, int | None], list[str]] = {}
    for case in cases:
        if case in JOBS:
            groups.setdefault(system.cluster_for(case), []).append(case)
    ok = True
    for cluster, group in groups.items():
        with system.start(*cluster) as context:
            for case in group:
                try:
                    work = JOBS[case](context)
                    report(system, case, [run_once(work) for _ in range(1 + repeats)])
                    del work  # It holds the job's input.
                except Exception:
                    logging.getLogger(__name__).exception("%s failed", case)
                    ok = False
    return ok


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("system", choices=CASES_OF_SYSTEMS)
    parser.add_argument("--cases", nargs="+", choices=["startup", *JOBS], help="by default all")
    parser.add_argument("--settings", choices=DASK_SETTINGS, default="defaults", help="of Dask")
    parser.add_argument("--device", choices=["cuda", "host"], default="cuda")
    parser.add_argument("--shrink", type=int, default=1, help="divides the lengths of arrays")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--tasks", type=int, default=jobs.N_TASKS, help="in a map or a chain")
    given = parser.parse_args()
    possible = CASES_OF_SYSTEMS[given.system]
    if not set(given.cases or []) <= set(possible):
        parser.error(f"the cases of {given.system} are {', '.join(possible)}")
    if given.settings != "defaults" and given.system != "dask-cuda":
        parser.error("only dask-cuda has --settings")
    if not 1 <= given.shrink <= 100 or min(given.repeats, given.workers, given.tasks) < 1:
        parser.error("--shrink is from 1 to 100, and --repeats, --workers and --tasks at least 1")
    system = System(
        given.system, given.settings, given.device, given.shrink, given.workers, given.tasks
    )
    system.prepare()
    return 0 if run_cases(system, given.cases or possible, given.repeats) else 1


if __name__ == "__main__":
    sys.exit(main())
