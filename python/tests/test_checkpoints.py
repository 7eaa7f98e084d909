"""Long loops recover from their last checkpoint. LOOP_STEPS=100000 runs them at full length."""

import os
import signal

import dask.array as da
import numpy as np
import pytest

from cudacluster import Client, wait
from support import wait_until

STEPS = int(os.environ.get("LOOP_STEPS", "3000"))
HOST = {"device": "host", "dashboard_address": None}


def kill_workers(client):
    info = client.scheduler_info()
    for worker in info["workers"].values():
        os.kill(worker["pid"], signal.SIGKILL)
    lost = info["workers_lost"] + len(info["workers"])
    wait_until(lambda: client.scheduler_info()["workers_lost"] == lost)


def await_short_lineage(client, limit):
    wait_until(lambda: client.scheduler_info()["lineage_bytes"] < limit)


@pytest.mark.parametrize("n_workers", [1, 2])
def test_a_long_loop_recomputes_only_its_last_steps(n_workers):
    with Client(n_workers=n_workers, **HOST) as client:
        state = client.submit(np.zeros, 10)
        for _ in range(STEPS):
            state = client.submit(np.add, state, 1)
        wait(state)
        await_short_lineage(client, 1 << 20)
        kill_workers(client)
        assert client.submit(np.sum, state).result() == 10 * STEPS
        assert client.scheduler_info()["tasks"]["recomputed"] < 1000


def test_the_literals_of_a_persist_loop_do_not_pile_up():
    with Client(n_workers=1, lineage_limit="32MB", **HOST) as client:
        x = da.zeros(8, chunks=2)
        for step in range(60):
            weights = np.full(1 << 17, float(step))
            x = x.map_blocks(lambda block, w: block + w[0], w=weights, dtype=float).persist()
            wait(x)
        await_short_lineage(client, 24 << 20)
        kill_workers(client)
        assert (x.compute() == sum(range(60))).all()
