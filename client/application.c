#include "application.h"

#include "gpu_list.h"
#include "log.h"
#include "rdma_ports.h"

#include <cudacluster/client.h>

#include <pthread.h>

struct setup {
    cc_config *config;
    struct device *device;
    struct rdma_choice ports;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct setup application; /* never changes once it has a configuration */

struct device *application_device(void)
{
    pthread_mutex_lock(&lock);
    struct device *device = application.device;
    pthread_mutex_unlock(&lock);
    return device;
}

/* `gpu` may be NULL. */
static cc_status choose_ports(const cc_config *config, const struct gpu *gpu,
                              struct rdma_choice *ports)
{
    struct rdma_request request = {.gpu_index = gpu != NULL ? config->cuda_device_index : -1};
    size_t n_entries = config->ucx_net_devices.list.count;
    if (gpu != NULL && n_entries > 1) {
        request.position = (size_t)config->cuda_device_index;
        if (request.position >= n_entries) {
            return status_set(CC_ERROR_CONFIG,
                              "ucx_net_devices has %zu entries, but cuda_device_index is %d",
                              n_entries, config->cuda_device_index);
        }
    }
    struct topology *topology;
    TRY(topology_load(NULL, &topology));
    request.gpu = gpu != NULL ? topology_find_gpu(topology, gpu->pci_bus_id) : NULL;
    cc_status status = rdma_ports_choose(config, topology, &request, ports);
    topology_destroy(topology);
    return status;
}

static cc_status open_network(const cc_config *config, struct device *device,
                              const struct rdma_choice *ports, const char *scheduler_host,
                              struct peer_handlers handlers, struct peer_network *network)
{
    char tls[CONFIG_TLS_SIZE];
    config_ucx_tls(config, device != NULL, ports->has_rdma, tls);
    struct peer_network_options options = {.config = config,
                                           .device = device,
                                           .scheduler_host = scheduler_host,
                                           .tls = tls,
                                           .rdma_devices = ports->devices,
                                           .handlers = handlers};
    return peer_network_open(network, &options);
}

cc_status application_open_network(const cc_config *config, struct device *device,
                                   const char *scheduler_host, struct peer_handlers handlers,
                                   struct peer_network *network)
{
    pthread_mutex_lock(&lock);
    struct setup setup = application;
    pthread_mutex_unlock(&lock);
    if (setup.config == NULL) {
        TRY(choose_ports(config, NULL, &setup.ports));
    }
    return open_network(setup.config != NULL ? setup.config : config, device, &setup.ports,
                        scheduler_host, handlers, network);
}

static cc_status open_gpu(struct setup *setup, const struct gpu_list *list)
{
    const cc_config *config = setup->config;
    if (list->count == 0 && config->device == CONFIG_DEVICE_AUTO) {
        log_info("no GPU, so only host memory can be put and got: %s", list->absence);
        return choose_ports(config, NULL, &setup->ports);
    }
    if (list->count == 0) {
        return status_set(CC_ERROR_DEVICE, "there is no GPU: %s", list->absence);
    }
    if ((size_t)config->cuda_device_index >= list->count) {
        return status_set(CC_ERROR_CONFIG,
                          "cuda_device_index is %d, but this process sees %zu GPUs",
                          config->cuda_device_index, list->count);
    }
    TRY(choose_ports(config, &list->gpus[config->cuda_device_index], &setup->ports));
    TRY(device_open_cuda(config->cuda_device_index, &setup->device));
    if (config->create_cuda_context) {
        TRY(device_enter(setup->device));
        device_leave(setup->device);
    }
    return CC_OK;
}

static cc_status set_up(struct setup *setup)
{
    if (setup->config->device == CONFIG_DEVICE_HOST) {
        TRY(choose_ports(setup->config, NULL, &setup->ports));
    } else {
        struct gpu_list list;
        TRY(gpu_list_read(&list));
        cc_status status = open_gpu(setup, &list);
        gpu_list_clear(&list);
        TRY(status);
    }
    /* Each client opens its own, on the interface that reaches its scheduler. This one loads UCX,
     * and shows now whether the options can be met. */
    struct peer_network network = {0};
    TRY(open_network(setup->config, setup->device, &setup->ports, "", (struct peer_handlers){0},
                     &network));
    peer_network_close(&network);
    return CC_OK;
}

cc_status cc_initialize(const cc_config *config)
{
    struct setup setup = {0};
    TRY(config_resolve_for_application(config, &setup.config));
    pthread_mutex_lock(&lock);
    cc_status status = application.config == NULL
                           ? set_up(&setup)
                           : status_set(CC_ERROR_ARGUMENT, "cc_initialize() was called before");
    if (status == CC_OK) {
        application = setup;
    }
    pthread_mutex_unlock(&lock);
    if (status != CC_OK) {
        if (setup.device != NULL) {
            device_close(setup.device);
        }
        cc_config_destroy(setup.config);
    }
    return status;
}
