---
slow: &slow 1h30m
distributed:
  comm:
    timeouts: {connect: *slow, tcp: "45s"}
    ucx: {nvlink: null}
  scheduler.allowed-failures: 5
  worker:
    preload: [dask_cuda.initialize]
resources: {GPU: 2, MEM: 10e9}
cpu_affinity:
  - 0-3
  - [4, 5]
worker_command: [./worker, "a b"]
rmm-pool-size: 80%
