/* The typed values of all options, and the description of a program that reads them.
 *
 * A configuration owns its strings. Durations are seconds. */
#pragma once

#include <cudacluster/config.h>
#include <cudacluster/log.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum config_device { CONFIG_DEVICE_AUTO, CONFIG_DEVICE_CUDA, CONFIG_DEVICE_HOST };
enum config_protocol { CONFIG_PROTOCOL_UCX, CONFIG_PROTOCOL_TCP };
enum config_switch { CONFIG_UNSET, CONFIG_OFF, CONFIG_ON };

struct config_list {
    char **items;
    size_t count;
};

/* A choice is a value for each GPU or worker, or a word that stands for a rule. */
struct config_choice {
    enum { CONFIG_AUTO, CONFIG_NONE, CONFIG_ALL, CONFIG_LISTED } kind;
    struct config_list list; /* A list of one entry applies to all. */
};

struct config_size {
    enum { CONFIG_SIZE_AUTO, CONFIG_SIZE_NONE, CONFIG_SIZE_BYTES, CONFIG_SIZE_FRACTION } kind;
    uint64_t bytes;
    double fraction;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by topic, and there are few
struct cc_config {
    enum config_device device;
    int n_workers; /* -1 means one for each GPU, or for each core. */
    int workers_per_gpu;
    int threads_per_worker;
    struct config_list worker_command; /* An empty command means the built-in worker. */
    char *cuda_visible_devices;        /* This has commas. NULL means the environment's. */
    int cuda_device_index;
    bool create_cuda_context;
    struct config_choice cpu_affinity; /* It is auto, none, or CPU lists such as "0-3,8". */

    enum config_protocol protocol;
    enum config_switch enable_infiniband;
    enum config_switch enable_nvlink;
    enum config_switch enable_rdmacm;
    enum config_switch enable_tcp_over_ucx;
    struct config_choice ucx_net_devices; /* It is auto, all, or lists such as "mlx5_0:1". */
    cc_net_devices_callback *net_devices_callback; /* The callback overrides the option. */
    void *net_devices_user;
    bool shared_memory_messages;

    /* Each string is NULL when it is not set. */
    char *interface;
    char *host;
    int scheduler_port; /* 0 means any free port. */
    char *scheduler_file;
    char *pid_file;
    char *name;
    struct config_list resources; /* Each item is "NAME=AMOUNT". */
    char *key_file;
    bool serves_distributed;
    bool dashboard;          /* False makes `dashboard_address` NULL. */
    char *dashboard_address; /* The address is "HOST:PORT". */

    struct config_size pool_size;
    struct config_size maximum_pool_size;
    bool managed_memory;
    char *pool_log_directory;
    struct config_size device_memory_limit;
    struct config_size memory_limit;
    char *local_directory;
    struct config_size max_spill;
    bool jit_unspill;
    bool log_spilling;
    struct config_size lineage_limit;
    struct config_size checkpoint_limit;

    cc_log_level log_level;
    struct config_list preload;
    double connect_timeout;
    double heartbeat_timeout;
    double startup_timeout;
    double death_timeout;
    double retire_timeout;
    int allowed_failures;

    struct config_origins *origins; /* These tell where each value came from. */
};

/* A program may have flags that are not options of the cluster, such as --print-plan. */
struct program_flag {
    const char *name;       /* The name has no leading dashes. */
    const char *value_name; /* It is a word such as "FILE", or NULL for a switch. */
    const char *help;
    const char **value; /* It gets the argument or, for a switch, the flag itself. */
};

struct program {
    const char *name;
    const char *usage;   /* The usage follows the name: "[ADDRESS] [OPTIONS]". */
    const char *summary; /* The summary may have several lines. */
    const struct program_flag *flags;
    size_t n_flags;
    /* --help lists these keys, up to a NULL, or by default all. */
    const char *const *shown_options;
    const char **operands; /* It gets the arguments that are not flags. */
    size_t max_operands;
};
