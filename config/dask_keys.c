#include "dask_keys.h"

#include "ascii.h"
#include "macros.h"
#include "options.h"

#define IGNORED DASK_IGNORED, false, NULL
#define IGNORED_SWITCH DASK_IGNORED, true, NULL
#define SECTION DASK_IGNORED_SECTION, false, NULL
#define RENAMED(option) DASK_RENAMED, false, #option
#define SECURITY DASK_REFUSED_IF_SET, false, OPTION_TLS_ADVICE

const struct dask_key dask_key_table[] = {
    /* `dask cuda worker`, `dask scheduler` and LocalCUDACluster */
    {"asynchronous", IGNORED_SWITCH},
    {"enable_cudf_spill", IGNORED_SWITCH},
    {"jupyter", IGNORED_SWITCH},
    {"rmm_async", IGNORED_SWITCH},
    {"rmm_track_allocations", IGNORED_SWITCH},
    {"blocked_handlers", IGNORED},
    {"contact_address", IGNORED},
    {"cudf_spill_stats", IGNORED},
    {"dashboard_prefix", IGNORED},
    {"data", IGNORED},
    {"idle_timeout", IGNORED},
    {"listen_address", IGNORED},
    {"loop", IGNORED},
    {"multiprocessing_method", IGNORED},
    {"pre_import", IGNORED},
    {"preload_argv", IGNORED},
    {"rmm_allocator_external_lib_list", IGNORED},
    {"rmm_release_threshold", IGNORED},
    {"scheduler_kwargs", IGNORED},
    {"scheduler_sync_interval", IGNORED},
    {"service_kwargs", IGNORED},
    {"services", IGNORED},
    {"set_rmm_allocator_for_libs", IGNORED},
    {"shared_filesystem", IGNORED},
    {"silence_logs", IGNORED},
    {"worker_class", IGNORED},
    {"worker_dashboard_address", IGNORED},
    {"worker_port", IGNORED},
    {"worker_services", IGNORED},
    {"ip", RENAMED(host)},
    {"processes", DASK_REFUSED_IF_FALSE, true,
     "workers are always processes; for a single one, set n_workers to 1"},
    {"require_encryption", DASK_REFUSED_IF_SET, true, OPTION_TLS_ADVICE},
    {"security", SECURITY},
    {"tls_ca_file", SECURITY},
    {"tls_cert", SECURITY},
    {"tls_key", SECURITY},

    /* Configuration files */
    {"distributed.comm.timeouts.connect", RENAMED(connect_timeout)},
    {"distributed.comm.timeouts.tcp", RENAMED(heartbeat_timeout)},
    {"distributed.scheduler.allowed-failures", RENAMED(allowed_failures)},
    {"distributed.rmm.pool-size", RENAMED(pool_size)},
    {"distributed.worker.memory.max-spill", RENAMED(max_spill)},
    {"distributed.worker.preload", RENAMED(preload)},
    {"distributed.worker.resources", RENAMED(resources)},
    {"temporary-directory", RENAMED(local_directory)},
    {"distributed-ucxx.create-cuda-context", RENAMED(create_cuda_context)},
    {"distributed-ucxx.infiniband", RENAMED(enable_infiniband)},
    {"distributed-ucxx.nvlink", RENAMED(enable_nvlink)},
    {"distributed-ucxx.rdmacm", RENAMED(enable_rdmacm)},
    {"distributed-ucxx.tcp", RENAMED(enable_tcp_over_ucx)},
    {"distributed.comm.ucx.create-cuda-context", RENAMED(create_cuda_context)},
    {"distributed.comm.ucx.infiniband", RENAMED(enable_infiniband)},
    {"distributed.comm.ucx.nvlink", RENAMED(enable_nvlink)},
    {"distributed.comm.ucx.rdmacm", RENAMED(enable_rdmacm)},
    {"distributed.comm.ucx.tcp", RENAMED(enable_tcp_over_ucx)},
    {"distributed-ucxx.rmm.pool-size", RENAMED(pool_size)},
    {"distributed.comm.default-scheme", DASK_REFUSED_IF_TLS, false, OPTION_TLS_ADVICE},
    {"distributed.client.security-loader", SECURITY},
    {"distributed.comm.require-encryption", SECURITY},
    {"distributed.comm.tls.ca-file", SECURITY},
    {"distributed.comm.tls.client.cert", SECURITY},
    {"distributed.comm.tls.client.key", SECURITY},
    {"distributed.comm.tls.scheduler.cert", SECURITY},
    {"distributed.comm.tls.scheduler.key", SECURITY},
    {"distributed.comm.tls.worker.cert", SECURITY},
    {"distributed.comm.tls.worker.key", SECURITY},
    {"distributed.scheduler.dashboard.tls.ca-file", SECURITY},
    {"distributed.scheduler.dashboard.tls.cert", SECURITY},
    {"distributed.scheduler.dashboard.tls.key", SECURITY},
    {"admin", SECTION},
    {"array", SECTION},
    {"cudf-spill-warning", IGNORED},
    {"dataframe", SECTION},
    {"distributed-ucxx", SECTION},
    {"distributed.adaptive", SECTION},
    {"distributed.admin", SECTION},
    {"distributed.client", SECTION},
    {"distributed.comm", SECTION},
    {"distributed.dashboard", SECTION},
    {"distributed.deploy", SECTION},
    {"distributed.diagnostics", SECTION},
    {"distributed.logging", SECTION},
    {"distributed.nanny", SECTION},
    {"distributed.p2p", SECTION},
    {"distributed.scheduler", SECTION},
    {"distributed.version", IGNORED},
    {"distributed.worker", SECTION},
    {"explicit-comms", IGNORED},
    {"gateway", SECTION},
    {"jobqueue", SECTION},
    {"kubernetes", SECTION},
    {"labextension", SECTION},
    {"logging", SECTION},
    {"optimization", SECTION},
    {"scheduler", IGNORED},
    {"scheduler-address", IGNORED},
    {"tokenize", SECTION},
    {"visualization", SECTION},
};

const size_t dask_key_count = COUNT_OF(dask_key_table);

const struct dask_key *dask_key_find(const char *key)
{
    for (size_t i = 0; i < dask_key_count; i++) {
        if (ascii_same(key, dask_key_table[i].key)) {
            return &dask_key_table[i];
        }
    }
    return NULL;
}

static bool lies_below(const char *key, const char *section)
{
    const char *rest = ascii_after(key, section);
    return rest != NULL && *rest == '.';
}

bool dask_key_is_section(const char *key)
{
    for (size_t i = 0; i < dask_key_count; i++) {
        if (lies_below(dask_key_table[i].key, key)) {
            return true;
        }
    }
    return false;
}

bool dask_key_is_in_ignored_section(const char *key)
{
    for (size_t i = 0; i < dask_key_count; i++) {
        if (dask_key_table[i].treatment == DASK_IGNORED_SECTION &&
            lies_below(key, dask_key_table[i].key)) {
            return true;
        }
    }
    return false;
}
