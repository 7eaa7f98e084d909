/* Defines every option, with its key, type, default and help. */
#include "config/options.h"

#include "common/base/macros.h"
#include "config/ascii.h"
#include "config/list_types.h"
#include "config/scalar_types.h"

#define OPTION(field, kind) \
    .key = #field, .offset = offsetof(struct cc_config, field), \
    .size = sizeof((struct cc_config){0}.field), .type = &option_type_##kind

enum { MAX_WORKERS = 4096, MAX_THREADS = 4096, MAX_PORT = 65535, MAX_FAILURES = 1000000 };

static const struct option_word devices[] = {
    {"auto", CONFIG_DEVICE_AUTO, NULL}, {"cuda", CONFIG_DEVICE_CUDA, NULL},
    {"host", CONFIG_DEVICE_HOST, NULL}, {"gpu", CONFIG_DEVICE_CUDA, NULL},
    {"cpu", CONFIG_DEVICE_HOST, NULL},  {0},
};

static const struct option_word protocols[] = {
    {"ucx", CONFIG_PROTOCOL_UCX, NULL},     {"tcp", CONFIG_PROTOCOL_TCP, NULL},
    {"ucxx", CONFIG_PROTOCOL_UCX, NULL},    {"ucx://", CONFIG_PROTOCOL_UCX, NULL},
    {"ucxx://", CONFIG_PROTOCOL_UCX, NULL}, {"tcp://", CONFIG_PROTOCOL_TCP, NULL},
    {"tls", .refusal = OPTION_TLS_ADVICE},  {"tls://", .refusal = OPTION_TLS_ADVICE},
    {"wss", .refusal = OPTION_TLS_ADVICE},  {0},
};

static const struct option_word log_levels[] = {
    {"debug", CC_LOG_DEBUG, NULL},
    {"info", CC_LOG_INFO, NULL},
    {"warning", CC_LOG_WARNING, NULL},
    {"error", CC_LOG_ERROR, NULL},
    {"warn", CC_LOG_WARNING, NULL},
    {"critical", CC_LOG_ERROR, NULL},
    {0},
};

const struct option option_table[] = {
    {OPTION(device, word), .heading = "Workers", .words = devices, .default_text = "auto",
     .help = "What workers compute on: `cuda`, `host`, or `auto`, which starts host workers only "
             "where there is no GPU."},
    {OPTION(n_workers, integer), .maximum = MAX_WORKERS, .takes_auto = true, .default_text = "auto",
     .help = "Uses the first N listed GPUs, or starts N host workers. `auto` takes every GPU, or "
             "starts a host worker for each core. 0 runs a scheduler alone."},
    {OPTION(workers_per_gpu, integer), .minimum = 1, .maximum = MAX_WORKERS, .default_text = "1",
     .help = "The number of workers that share each GPU."},
    {OPTION(threads_per_worker, integer), .alias = "nthreads", .minimum = 1, .maximum = MAX_THREADS,
     .default_text = "1", .help = "The number of blocking tasks that a worker may run at once."},
    {OPTION(worker_command, command), .shown_default = "the built-in worker",
     .help = "The program to start for each worker, with its arguments: a list, or words quoted "
             "as for a shell."},
    {OPTION(cuda_visible_devices, gpus), .shown_default = "the environment's",
     .none_advice = "write \"\" for no GPU, or null for the environment's",
     .help = "The GPUs to use, in order: indices, UUIDs or their prefixes, or MIG ids. Empty means "
             "no GPU."},
    {OPTION(cuda_device_index, integer), .maximum = MAX_WORKERS, .default_text = "0",
     .help = "Which of the visible GPUs an application uses for its own context, in "
             "`cc_initialize`."},
    {OPTION(create_cuda_context, boolean), .default_text = "true",
     .help = "Creates the CUDA context at start. False delays it until the first task, or "
             "a function's set-up."},
    {OPTION(cpu_affinity, cpus), .default_text = "auto", .has_none = true,
     .help = "The CPUs that a worker runs on: `auto` for those of its GPU that are allowed, "
             "`none`, one CPU list such as `0-3,8` for all workers, or one for each: `0-3;4-7`."},
    {OPTION(name, text), .help = "The prefix of the names of this machine's workers."},
    {OPTION(resources, resources),
     .help = "What each worker offers to tasks that ask for it, such as `GPU=2 MEM=10e9`."},
    {OPTION(preload, plugins), .alias = "plugins",
     .help = "Shared objects that each worker loads. The flag may be repeated."},

    {OPTION(protocol, word), .heading = "Transports", .words = protocols, .default_text = "ucx",
     .help = "How objects move: `ucx` takes the best transport for each pair of workers, and `tcp` "
             "uses only TCP."},
    {OPTION(enable_infiniband, switch), .shown_default = "where present",
     .help = "RDMA over InfiniBand or RoCE. True makes it an error if it is missing; false never "
             "uses it."},
    {OPTION(enable_nvlink, switch), .shown_default = "where present",
     .help = "CUDA IPC, over NVLink, PCIe or a shared GPU. True makes it an error if it is "
             "missing; false never uses it."},
    {OPTION(enable_rdmacm, switch), .shown_default = "unset",
     .help = "Connects peers through the RDMA connection manager. True implies "
             "`enable_infiniband`."},
    {OPTION(enable_tcp_over_ucx, switch), .shown_default = "between machines",
     .help = "TCP between workers that have nothing faster. True, given to the scheduler, opens "
             "TCP ports on loopback too; false never uses it."},
    {OPTION(ucx_net_devices, net_devices), .alias = "net_devices", .default_text = "auto",
     .none_advice = "set enable_infiniband to false for no RDMA, or write auto",
     .help = "The RDMA ports that a worker uses: `auto` for the nearest that are not down, `all`, "
             "names such as `mlx5_0:1,mlx5_1:1` for all GPUs, or an entry for each: "
             "`mlx5_0:1;mlx5_1:1`."},
    {OPTION(shared_memory_messages, boolean), .default_text = "true",
     .help = "The scheduler exchanges messages with its user's processes on its machine through "
             "shared memory. False keeps them on ZeroMQ. Only the scheduler reads this."},

    {OPTION(interface, text), .heading = "Addresses and files",
     .help = "The network interface for ZeroMQ and TCP, such as `eth0`. With neither this nor "
             "`host`, a scheduler accepts only local connections, and a worker takes the "
             "interface that routes to its scheduler."},
    {OPTION(host, host),
     .help = "A name or an IPv4 or IPv6 address of this machine, in place of `interface`. With "
             "`0.0.0.0` or `::` a scheduler listens on every interface, and tells peers of the one "
             "with the default route. A port in it, as in `tcp://head:8786`, sets "
             "`scheduler_port`."},
    {OPTION(scheduler_port, integer), .alias = "port", .maximum = MAX_PORT, .default_text = "8786",
     .help = "The scheduler's TCP port. 0 takes any free one, as does a cluster inside an "
             "application unless this is set."},
    {OPTION(scheduler_file, path),
     .help = "Where the scheduler writes its address and key, and where peers read them."},
    {OPTION(key_file, path), .shown_default = "the user's own, made on first use",
     .help = "The file with the cluster's key, which every TCP peer needs."},
    {OPTION(pid_file, path), .help = "Where the program writes its process id."},
    {OPTION(serves_distributed, boolean), .default_text = "false",
     .help = "Gives the scheduler and the workers the addresses by which Dask's `distributed` "
             "reaches them. The Python package sets it, and runs the gateway."},
    {OPTION(dashboard, boolean), .default_text = "true",
     .help = "False turns the dashboard off, whatever its address. A cluster inside a C "
             "application has none unless this or `dashboard_address` is set."},
    {OPTION(dashboard_address, address), .default_text = "127.0.0.1:8787", .has_none = true,
     .help = "Where the dashboard and `/metrics` listen, or `none`. A port alone means the "
             "loopback address. If the port is taken, or 0, a free one is used."},

    {OPTION(pool_size, share), .heading = "Memory", .alias = "rmm_pool_size", .takes_auto = true,
     .default_text = "auto", .has_none = true,
     .help = "Each worker's pool of device memory: `auto` grows on demand, a size or a fraction of "
             "the GPU is reserved at start, `none` allocates directly."},
    {OPTION(maximum_pool_size, share), .alias = "rmm_maximum_pool_size", .default_text = "none",
     .help = "The size or fraction of the GPU past which a pool does not grow."},
    {OPTION(managed_memory, boolean), .alias = "rmm_managed_memory", .default_text = "false",
     .help = "Keeps objects in managed memory, which rules out CUDA IPC."},
    {OPTION(pool_log_directory, path), .alias = "rmm_log_directory",
     .help = "The folder for a CSV file of each worker's allocations."},
    {OPTION(device_memory_limit, share), .takes_auto = true, .default_text = "0.8",
     .has_none = true,
     .help = "The size or fraction of the GPU at which spilling to the host starts. Workers on "
             "one GPU divide it. `auto`, `none` and 0 set no limit."},
    {OPTION(memory_limit, share), .takes_auto = true, .default_text = "auto", .has_none = true,
     .help = "The size or fraction of host memory for a worker's objects and what its tasks "
             "allocate. Past it, objects spill to disk. `auto` divides 80% of RAM, or of the "
             "cgroup's limit, among the workers. `none` and 0 set no limit."},
    {OPTION(local_directory, path), .shown_default = "the temporary folder",
     .help = "The folder for spill files and large checkpoints."},
    {OPTION(max_spill, bytes), .default_text = "none",
     .help = "The most bytes that a worker spills to disk."},
    {OPTION(jit_unspill, boolean), .default_text = "false",
     .help = "Brings a spilled object back only when its task is next. False prefetches."},
    {OPTION(log_spilling, boolean), .default_text = "false",
     .help = "Logs each object that is spilled or brought back."},

    {OPTION(connect_timeout, duration), .heading = "Timeouts and failures", .minimum = 1,
     .default_text = "30s",
     .help = "How long a client may take to reach the scheduler. It also limits each attempt by a "
             "worker to reach the scheduler or a peer."},
    {OPTION(heartbeat_timeout, duration), .minimum = 1, .default_text = "30s",
     .help = "How long a worker, or the scheduler's machine, may be silent before it counts as "
             "dead. The scheduler's value applies to the whole cluster."},
    {OPTION(startup_timeout, duration), .minimum = 1, .default_text = "60s",
     .help = "How long start-up may go on while no worker makes progress. It need not grow with "
             "the number of GPUs."},
    {OPTION(death_timeout, duration), .default_text = "60s",
     .help = "How long a worker keeps trying a scheduler that is absent or lost."},
    {OPTION(retire_timeout, duration), .default_text = "30s",
     .help = "How long a worker that is told to stop may take to finish its tasks and hand over "
             "its objects."},
    {OPTION(allowed_failures, integer), .maximum = MAX_FAILURES, .default_text = "3",
     .help = "A task fails once it has killed this many workers."},
    {OPTION(lineage_limit, bytes), .default_text = "1GB", .has_none = true,
     .help = "The scheduler's memory for recomputing lost objects. `none` sets no limit."},
    {OPTION(checkpoint_limit, bytes), .default_text = "none", .has_none = true,
     .help = "The most bytes of checkpoints that the scheduler keeps, in RAM and on disk. 0 turns "
             "checkpoints off."},

    {OPTION(log_level, word), .heading = "Logging", .words = log_levels, .default_text = "info",
     .help = "The lowest level that is logged: `debug`, `info`, `warning` or `error`."},
};

const size_t option_count = COUNT_OF(option_table);

const struct option *option_find(const char *key)
{
    for (const struct option *option = option_table; option < option_table + option_count;
         option++) {
        if (ascii_same(key, option->key) ||
            (option->alias != NULL && ascii_same(key, option->alias))) {
            return option;
        }
    }
    return NULL;
}
