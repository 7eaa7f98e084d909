# A cluster on this machine:  cudacluster-scheduler --config config/cluster.yaml
# It listens on nothing outside the machine. docs/options.md lists every option.

device: auto          # the GPUs, or host workers where there is none
n_workers: auto       # one for each GPU, or for each core
cpu_affinity: auto    # each worker runs on the CPUs nearest its GPU
protocol: ucx         # CUDA IPC, RDMA, shared memory or TCP, whichever is best
scheduler_port: 8786  # where peers look by default; 0 with a scheduler_file takes any free one

connect_timeout: 30s
startup_timeout: 60s
log_level: info
