/* Gathers the doctor's facts about this machine. The facts are gathered in a fixed order. The CPU
 * load is measured before this program adds to it, and nothing holds the driver when the trial
 * begins, so the trial is as slow as a real start. */
#include "client/cli/doctor/checkup.h"

#include "client/cli/doctor/cpu_load.h"
#include "common/base/text.h"
#include "common/os/ram.h"
#include "common/transport/transport.h"
#include "config/derived.h"
#include "worker/launcher/gpu_discovery.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { UCX_TIMEOUT_SECONDS = 20 };

/* The log calls this for one line at a time. Errors are left out, since they are also returned. */
static void keep_warning(void *context, cc_log_level level, const char *line)
{
    struct checkup *checkup = context;
    if (checkup->config->log_level == CC_LOG_DEBUG) {
        cc_log_to_stderr(NULL, level, line);
    }
    if (level != CC_LOG_WARNING || checkup->n_warnings == CHECKUP_MAX_WARNINGS) {
        return;
    }
    for (size_t i = 0; i < checkup->n_warnings; i++) {
        if (strncmp(checkup->warnings[i], line, STATUS_MESSAGE_SIZE - 1) == 0) {
            return;
        }
    }
    text_copy(checkup->warnings[checkup->n_warnings++], STATUS_MESSAGE_SIZE, line);
}

static void read_host(struct checkup *checkup)
{
    checkup->cpu_load = cpu_load_measure();
    checkup->memory_size = ram_total("");
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    checkup->lockable_memory = is_limited ? limit.rlim_cur : CHECKUP_UNLIMITED;
    checkup->ucx_tls_variable = getenv("UCX_TLS");
    checkup->ucx_devices_variable = getenv("UCX_NET_DEVICES");
    failure_capture(&checkup->topology_failure, topology_load(NULL, &checkup->topology));
}

static cc_status discover_gpus(struct checkup *checkup)
{
    struct gpu_discovery *discovery;
    TRY(gpu_discovery_begin(checkup->config, NULL, NULL, &discovery));
    struct failure failure;
    failure_capture(&failure, gpu_discovery_wait(discovery, &checkup->inventory));
    gpu_discovery_destroy(discovery);
    if (failure.status != CC_OK) {
        checkup->inventory.count = 0;
    }
    return failure_raise(&failure);
}

/* No cluster is tried if it would fail as GPU discovery did, since that may take a timeout. */
static void try_cluster(struct checkup *checkup)
{
    const cc_config *config = checkup->config;
    bool has_workers = config->n_workers != 0;
    if (has_workers && config->device != CONFIG_DEVICE_HOST &&
        checkup->discovery_failure.status != CC_OK) {
        checkup->trial.failure = checkup->discovery_failure;
        return;
    }
    struct plan_input input = {config, checkup->topology, &checkup->inventory, ""};
    if (has_workers && checkup->topology != NULL &&
        worker_plan_make(&input, &checkup->plan) != CC_OK) {
        worker_plan_clear(&checkup->plan);
    }
    trial_run(config, &checkup->trial);
}

static cc_status ask_nvml(struct checkup *checkup)
{
    struct nvml *nvml;
    TRY(nvml_open(&nvml));
    checkup->driver_release = nvml_read_release(nvml);
    for (size_t i = 0; i < checkup->inventory.count; i++) {
        checkup->gpu_states[i] = nvml_read_gpu(nvml, checkup->inventory.gpus[i].pci_bus_id);
    }
    nvml_close(nvml);
    return CC_OK;
}

/* Opens UCX with loopback and every usable RDMA port, without a GPU, and requiring no transport. */
static cc_status open_ucx(struct checkup *checkup)
{
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    transport_prepare_process();
    const struct topology *topology = checkup->topology;
    char devices[sizeof(struct rdma_choice)] = "lo";
    for (size_t i = 0; topology != NULL && i < topology->n_ports; i++) {
        if (topology->ports[i].is_usable) {
            text_append(devices, sizeof devices, ",%s", topology->ports[i].name);
        }
    }
    char tls[CONFIG_TLS_SIZE];
    config_ucx_tls(checkup->config, false, true, tls);
    struct transport *transport;
    TRY(transport_open(&(struct transport_options){.tls = tls, .net_devices = devices},
                       &transport));
    const struct transport_abilities *abilities = transport_abilities(transport);
    ucx_facts_add(&checkup->ucx, abilities->version, abilities->transports);
    transport_close(transport);
    return CC_OK;
}

/* A broken UCX may crash, and one with CUDA hangs where the driver does. So a child opens it, now
 * that the trial's threads have ended, and hands back its copy of the checkup. */
static cc_status open_ucx_in_child(struct checkup *checkup)
{
    struct checkup *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED) {
        return status_no_memory();
    }
    *shared = *checkup;
    failure_capture(&shared->ucx_failure,
                    status_set(CC_ERROR_TRANSPORT, "UCX crashes as it starts, or hangs for %d s",
                               UCX_TIMEOUT_SECONDS));
    pid_t child = fork();
    if (child == 0) {
        alarm(UCX_TIMEOUT_SECONDS);
        failure_capture(&checkup->ucx_failure, open_ucx(checkup));
        *shared = *checkup;
        _exit(EXIT_SUCCESS);
    }
    if (child < 0) {
        failure_capture(&shared->ucx_failure, status_errno("cannot start a process to try UCX"));
    } else {
        waitpid(child, NULL, 0);
    }
    *checkup = *shared;
    munmap(shared, sizeof *shared);
    return failure_raise(&checkup->ucx_failure);
}

void checkup_take(const cc_config *config, struct checkup *checkup)
{
    *checkup = (struct checkup){.config = config};
    cc_set_log_handler(CC_LOG_DEBUG, keep_warning, checkup);
    read_host(checkup);
    failure_capture(&checkup->discovery_failure, discover_gpus(checkup));
    try_cluster(checkup);
    /* NVML runs in this process, where a driver that hangs would keep the report from the user. */
    if (checkup->inventory.count > 0) {
        failure_capture(&checkup->nvml_failure, ask_nvml(checkup));
    }
    checkup->ucx = checkup->trial.ucx;
    /* The trial's workers are on loopback, where they leave RDMA ports unused. */
    bool has_ports = checkup->topology != NULL && checkup->topology->n_ports > 0;
    if (checkup->ucx.version[0] == '\0' || has_ports) {
        failure_capture(&checkup->ucx_failure, open_ucx_in_child(checkup));
    }
    cc_set_log_handler(config->log_level, cc_log_to_stderr, NULL);
}

void checkup_clear(struct checkup *checkup)
{
    worker_plan_clear(&checkup->plan);
    topology_destroy(checkup->topology);
}
