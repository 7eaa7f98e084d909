#include "hosted_place.h"

#include "gpu_list.h"
#include "log.h"
#include "text.h"

#include <errno.h>
#include <stdatomic.h>
#include <unistd.h>

static void choose_name(const cc_config *config, struct hosted_place *place)
{
    static atomic_uint count;
    if (config->name != NULL) {
        text_copy(place->name, sizeof place->name, config->name);
    } else {
        text_append(place->name, sizeof place->name, "%.64s-%d-%u", program_invocation_short_name,
                    (int)getpid(), atomic_fetch_add(&count, 1));
    }
}

/* Leaves `*gpu` NULL for a host worker. */
static cc_status choose_gpu(const cc_config *config, const struct gpu_list *list,
                            const struct gpu **gpu)
{
    if (list->count == 0 && config->device == CONFIG_DEVICE_CUDA) {
        return status_set(CC_ERROR_DEVICE, "device is cuda, and there is no GPU: %s",
                          list->absence);
    }
    if (list->count == 0) {
        log_info("using a host worker, because there is no GPU: %s", list->absence);
        return CC_OK;
    }
    size_t index = (size_t)config->cuda_device_index;
    size_t n_entries = config->ucx_net_devices.list.count;
    if (index >= list->count) {
        return status_set(CC_ERROR_CONFIG,
                          "cuda_device_index is %zu, but this process sees %zu GPUs", index,
                          list->count);
    }
    if (n_entries > 1 && index >= n_entries) {
        return status_set(CC_ERROR_CONFIG, "ucx_net_devices has no entry for GPU %zu", index);
    }
    *gpu = &list->gpus[index];
    return CC_OK;
}

static cc_status settle(const cc_config *config, const struct gpu *gpu, struct hosted_place *place)
{
    struct topology *topology;
    TRY(topology_load(NULL, &topology));
    struct rdma_request request = {.gpu_index = -1};
    place->device = CC_DEVICE_HOST;
    place->details = json_pack("{s:s}", "cpus", topology_cpu_list(topology->allowed).text);
    if (gpu != NULL) {
        request =
            (struct rdma_request){topology_find_gpu(topology, gpu->pci_bus_id),
                                  config->cuda_device_index, (size_t)config->cuda_device_index};
        place->device = CC_DEVICE_CUDA;
        json_object_set_new(place->details, "gpu", json_integer(config->cuda_device_index));
        json_object_set_new(place->details, "pci_bus_id", json_string(gpu->pci_bus_id));
    }
    cc_status status = rdma_ports_choose(config, topology, &request, &place->ports);
    topology_destroy(topology);
    config_ucx_tls(config, gpu != NULL, place->ports.has_rdma, place->ucx_tls);
    return status;
}

cc_status hosted_place_find(const cc_config *config, struct hosted_place *place)
{
    *place = (struct hosted_place){0};
    choose_name(config, place);
    if (config->device == CONFIG_DEVICE_HOST) {
        return settle(config, NULL, place);
    }
    struct gpu_list list;
    const struct gpu *gpu = NULL;
    TRY(gpu_list_read(&list));
    cc_status status = choose_gpu(config, &list, &gpu);
    if (status == CC_OK) {
        status = settle(config, gpu, place);
    }
    gpu_list_clear(&list);
    return status;
}
