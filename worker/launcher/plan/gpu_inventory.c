/* Parses a list of visible devices by CUDA's rules, and matches its entries to GPUs. */
#include "worker/launcher/plan/gpu_inventory.h"

#include "common/base/log.h"
#include "common/base/macros.h"
#include "common/base/text.h"

#include <stdlib.h>
#include <string.h>

#define SEPARATORS ", \t\r\n"
#define VARIABLE "CUDA_VISIBLE_DEVICES"

/* Returns -1 for an entry that is no index. */
static int entry_index(const char *entry)
{
    size_t digits = strspn(entry, "0123456789");
    return digits > 0 && digits < 10 && entry[digits] == '\0' ? (int)strtol(entry, NULL, 10) : -1;
}

bool gpu_entry_is_uuid(const char *entry)
{
    return text_starts_with(entry, "GPU-");
}

bool gpu_entry_is_mig(const char *entry)
{
    return text_starts_with(entry, "MIG-");
}

static cc_status refuse_repeat(const struct gpu_selection *selection, const char *first,
                               const char *second)
{
    return status_set(CC_ERROR_CONFIG,
                      "%s: '%s' and '%s' are the same GPU; workers_per_gpu puts several workers "
                      "on one",
                      selection->origin, first, second);
}

static cc_status refuse_entry(const struct gpu_selection *selection, size_t entry,
                              const char *detail)
{
    return status_set(CC_ERROR_CONFIG, "%s: '%s' matches no GPU%s%s", selection->origin,
                      selection->entries[entry], detail[0] != '\0' ? ": " : "", detail);
}

static cc_status add_entry(struct gpu_selection *selection, const char *text, size_t length)
{
    if (selection->count == INVENTORY_MAX_GPUS) {
        return status_set(CC_ERROR_CONFIG, "%s has more than %d entries", selection->origin,
                          INVENTORY_MAX_GPUS);
    }
    char *entry = selection->entries[selection->count];
    text_copy(entry, MIN(length + 1, GPU_ENTRY_SIZE), text);
    bool is_id = gpu_entry_is_uuid(entry) || gpu_entry_is_mig(entry);
    if (length >= GPU_ENTRY_SIZE || (entry_index(entry) < 0 && !is_id)) {
        return refuse_entry(selection, selection->count,
                            "it is neither an index nor an id that starts with GPU- or MIG-");
    }
    for (size_t i = 0; i < selection->count; i++) {
        if (strcmp(selection->entries[i], entry) == 0) {
            return refuse_repeat(selection, entry, entry);
        }
    }
    selection->count++;
    return CC_OK;
}

/* CUDA reads no further than an invalid entry. People write -1 for one, and Slurm NoDevFiles. */
static bool ends_list(const char *rest)
{
    return rest[0] == '\0' || (rest[0] == '-' && rest[1] >= '0' && rest[1] <= '9') ||
           text_starts_with(rest, "NoDevFiles");
}

cc_status gpu_selection_read(const cc_config *config, struct gpu_selection *selection)
{
    const char *list = config->cuda_visible_devices;
    *selection = (struct gpu_selection){.origin = "cuda_visible_devices"};
    if (list == NULL) {
        list = getenv(VARIABLE);
        selection->origin = list != NULL ? VARIABLE : NULL;
    }
    if (list == NULL) {
        return CC_OK;
    }
    list += strspn(list, SEPARATORS);
    if (ends_list(list)) {
        text_append(selection->absence, sizeof selection->absence, "%s is %s", selection->origin,
                    list[0] == '\0' ? "empty" : list);
        return CC_OK;
    }
    while (!ends_list(list)) {
        size_t length = strcspn(list, SEPARATORS);
        TRY(add_entry(selection, list, length));
        list += length + strspn(list + length, SEPARATORS);
    }
    return CC_OK;
}

cc_status gpu_selection_end_at(const struct gpu_selection *selection, size_t entry,
                               const char *detail)
{
    if (entry == 0 || strcmp(selection->origin, VARIABLE) != 0) {
        return refuse_entry(selection, entry, detail);
    }
    log_warning("%s: '%s' matches no GPU, so CUDA sees only the %zu before it", VARIABLE,
                selection->entries[entry], entry);
    return CC_OK;
}

cc_status gpu_inventory_add(struct gpu_inventory *inventory, const struct gpu_selection *selection,
                            const struct inventory_gpu *gpu)
{
    size_t position = inventory->count;
    struct inventory_gpu *added = &inventory->gpus[position];
    *added = *gpu;
    added->index = (int)position;
    if (selection->origin != NULL) {
        for (size_t i = 0; i < position; i++) {
            if (strcmp(inventory->gpus[i].id, gpu->id) == 0) {
                return refuse_repeat(selection, selection->entries[i],
                                     selection->entries[position]);
            }
        }
        added->index = entry_index(selection->entries[position]);
    }
    inventory->count++;
    return CC_OK;
}

cc_status gpu_inventory_from_topology(const cc_config *config, const struct topology *topology,
                                      struct gpu_inventory *inventory)
{
    struct gpu_selection selection;
    TRY(gpu_selection_read(config, &selection));
    *inventory = (struct gpu_inventory){0};
    bool has_all = selection.origin == NULL;
    text_copy(inventory->absence, sizeof inventory->absence,
              has_all ? "the topology has no NVIDIA GPU" : selection.absence);
    size_t count = has_all ? MIN(topology->n_gpus, INVENTORY_MAX_GPUS) : selection.count;
    for (size_t i = 0; i < count; i++) {
        int index = has_all ? (int)i : entry_index(selection.entries[i]);
        if (index < 0 || (size_t)index >= topology->n_gpus) {
            char detail[80] = "";
            text_append(detail, sizeof detail, "the topology has %zu, known only by index",
                        topology->n_gpus);
            return index < 0 ? refuse_entry(&selection, i, detail)
                             : gpu_selection_end_at(&selection, i, detail);
        }
        struct inventory_gpu gpu = {0};
        text_append(gpu.id, sizeof gpu.id, "%d", index);
        text_copy(gpu.pci_bus_id, sizeof gpu.pci_bus_id, topology->gpus[index].pci_bus_id);
        TRY(gpu_inventory_add(inventory, &selection, &gpu));
    }
    return CC_OK;
}
