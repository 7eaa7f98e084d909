# A node with NVLink and InfiniBand, in a cluster of several that share a home folder.
#   first node:   cudacluster-scheduler --config config/infiniband.yaml
#   other nodes:  cudacluster-worker --config config/infiniband.yaml

device: cuda
cuda_visible_devices: [0, 1, 2, 3]

interface: ib0                # for the scheduler's messages, and for TCP
scheduler_port: 8786
scheduler_file: ~/cudacluster-scheduler.json

enable_nvlink: true           # true: fail if it is missing, rather than run slowly
enable_infiniband: true
enable_rdmacm: false
ucx_net_devices: auto         # the nearest ports; or [mlx5_0:1, mlx5_0:1, mlx5_1:1, mlx5_1:1]

heartbeat_timeout: 1min
death_timeout: 5 minutes      # nodes may start before the scheduler does
