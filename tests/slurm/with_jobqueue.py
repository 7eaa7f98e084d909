"""dask-jobqueue starts our workers in two jobs, and then takes one job away."""

import socket

import distributed
from dask_jobqueue import SLURMCluster

import cudacluster.jobqueue


def locate():
    return socket.gethostname(), distributed.get_worker().name


with (
    SLURMCluster(
        scheduler_cls=cudacluster.jobqueue.Scheduler,
        scheduler_options={"dashboard_address": None},
        worker_command="cudacluster.worker",
        worker_extra_args=["--n-workers=1"],
        interface="wire",
        cores=4,
        processes=1,
        memory="1GB",
    ) as cluster,
    distributed.Client(cluster) as client,
):
    cluster.scale(jobs=2)
    client.wait_for_workers(2)
    places = client.run(locate)
    assert {name for _, name in places.values()} == cluster.requested
    print("machines:", *sorted(machine for machine, _ in places.values()))
    print("threads:", *client.nthreads().values())

    parts = [client.scatter(bytes(100_000 + i), workers=[each]) for i, each in enumerate(places)]
    print("joined:", client.submit(lambda parts: len(b"".join(parts)), parts).result())

    cluster.scale(jobs=1)
    cluster.sync(cluster._correct_state)
    print("kept:", len(client.nthreads()), *map(len, client.gather(parts)))
