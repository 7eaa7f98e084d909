# Two workers that compute on the CPU, even where there is a GPU: for laptops and CI.

device: host
n_workers: 2
cpu_affinity: none    # leave placement to the operating system
log_level: warning
