#!/usr/bin/env python3
"""Compares what a task of distributed's own Client costs through the gateway and on distributed.

The clusters run one after the other, each with two host workers of one thread. Each job prints a
JSON line with the median microseconds for a task: `wall` from the first submit to the end of the
gather, and `cpu` of this process and the workers, up to the release of the results. Both include the
client's own work.
"""

import argparse
import json
import logging
import operator
import os
import statistics
import time
from collections.abc import Callable
from typing import Any

import distributed
import psutil

import cudacluster

Job = Callable[[Any, int], list[Any]]


def by_map(client: Any, n_tasks: int) -> list[Any]:
    return list(client.map(operator.neg, range(n_tasks), pure=False))


def by_submit(client: Any, n_tasks: int) -> list[Any]:
    return [client.submit(operator.neg, each, pure=False) for each in range(n_tasks)]


JOBS: dict[str, Job] = {"map": by_map, "submit": by_submit}


def cpu_seconds(pids: list[int]) -> float:
    return time.process_time() + sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def run_once(client: Any, pids: list[int], job: Job, n_tasks: int) -> dict[str, float]:
    cpu, start = cpu_seconds(pids), time.perf_counter()
    futures = job(client, n_tasks)
    answer = client.gather(futures)
    wall = time.perf_counter() - start
    if answer != [-each for each in range(n_tasks)]:
        raise RuntimeError("the results are wrong")
    last = futures[-1].key
    while futures:
        del futures[0]
    while client.sync(client.scheduler.get_task_status, keys=[last])[last] is not None:
        time.sleep(0.05)
    return {"wall": 1e6 * wall / n_tasks, "cpu": 1e6 * (cpu_seconds(pids) - cpu) / n_tasks}


def measure(cluster: Any, pids: list[int], given: Any) -> dict[str, dict[str, float]]:
    """Returns the medians by case. The first run of each is a warm-up."""
    medians = {}
    api: Any = distributed
    with api.Client(cluster) as client:
        for case in given.cases:
            job = JOBS[case]
            _, *runs = (run_once(client, pids, job, given.tasks) for _ in range(1 + given.repeats))
            medians[case] = {name: statistics.median(r[name] for r in runs) for name in runs[0]}
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cases", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--tasks", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if given.tasks < 1 or given.repeats < 1:
        parser.error("--tasks and --repeats are at least 1")
    options: dict[str, Any] = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    api: Any = distributed
    with cudacluster.LocalCUDACluster(device="host", **options) as cluster:
        ours = measure(cluster, [each["pid"] for each in cluster.workers.values()], given)
    with api.LocalCluster(silence_logs=logging.ERROR, **options) as other:
        theirs = measure(other, [each.pid for each in other.workers.values()], given)
    for case in given.cases:
        line: dict[str, Any] = {"case": case, "tasks": given.tasks, "load": os.getloadavg()[0]}
        for name, cost in ours[case].items():
            line[name] = {"gateway": round(cost), "distributed": round(theirs[case][name])}
            line[name]["ratio"] = round(theirs[case][name] / cost, 1)
        print(json.dumps(line))


if __name__ == "__main__":
    main()
