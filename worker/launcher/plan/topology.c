/* Has hwloc discover this machine or read another from a file, and lists the CPUs, NUMA nodes, GPUs
 * and RDMA ports in its tree. */
#include "worker/launcher/plan/topology.h"

#include "common/base/array.h"
#include "common/base/file.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/os/cgroup.h"
#include "worker/launcher/plan/binding.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_SIZE (64 * MIB)

enum { PCI_VENDOR_NVIDIA = 0x10de, PCI_CLASS_DISPLAY = 0x03 };

/* The states of an InfiniBand port, as Linux numbers them. */
enum { PORT_DOWN = 1, PORT_INITIALIZING, PORT_ARMED, PORT_ACTIVE };

static cc_status discover(hwloc_topology_t tree)
{
    /* The x86 component moves the calling thread from CPU to CPU, pci only adds names to what Linux
     * has told, and the others start drivers. hwloc refuses the names that it was built without. */
    static const char *const unwanted[] = {"x86",  "pci", "opencl", "cuda",
                                           "nvml", "gl",  "rsmi",   "levelzero"};
    for (size_t i = 0; i < COUNT_OF(unwanted); i++) {
        hwloc_topology_set_components(tree, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, unwanted[i]);
    }
    hwloc_topology_set_cache_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_NONE);
#if HWLOC_API_VERSION >= 0x00020800
    hwloc_topology_set_flags(tree,
                             HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS | HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
#endif
    return hwloc_topology_load(tree) == 0 ? CC_OK : status_errno("hwloc cannot read this machine");
}

static cc_status parse_xml(hwloc_topology_t tree, const char *text)
{
    /* Without libxml2, hwloc stumbles over comments before the root. */
    const char *root = strstr(text, "<topology");
    if (root == NULL) {
        return status_set(CC_ERROR_CONFIG, "it is not hwloc XML");
    }
    static const char versioned[] = "<topology version=\"";
    if (text_starts_with(root, versioned)) {
        long version = strtol(root + sizeof versioned - 1, NULL, 10);
        if (version > 2) {
            return status_set(CC_ERROR_CONFIG,
                              "it has hwloc's XML format %ld, and only formats 1 and 2 can be "
                              "read: export it with `lstopo --export-xml-flags v2`",
                              version);
        }
    }
    if (hwloc_topology_set_xmlbuffer(tree, root, (int)strlen(root) + 1) != 0 ||
        hwloc_topology_load(tree) != 0) {
        return status_set(CC_ERROR_CONFIG, "hwloc finds it damaged or incomplete");
    }
    return CC_OK;
}

static cc_status read_xml_file(hwloc_topology_t tree, const char *file, const char *origin)
{
    char *text;
    size_t size;
    if (file_read(file, MAX_FILE_SIZE, &text, &size) != CC_OK) {
        return status_wrap(CC_ERROR_CONFIG, "%s", origin);
    }
    cc_status status = parse_xml(tree, text);
    free(text);
    return status == CC_OK ? CC_OK : status_wrap(status, "%s: cannot load %s", origin, file);
}

static cc_status load_tree(hwloc_topology_t tree, const char *file)
{
    hwloc_topology_set_io_types_filter(tree, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (file != NULL) {
        return read_xml_file(tree, file, "topology");
    }
    /* hwloc would read this itself, but ignores a file that it cannot load. */
    const char *saved = getenv("HWLOC_XMLFILE");
    if (saved != NULL && saved[0] != '\0') {
        return read_xml_file(tree, saved, "HWLOC_XMLFILE");
    }
    return discover(tree);
}

static size_t count_cores(hwloc_topology_t tree, hwloc_const_bitmap_t allowed)
{
    size_t count = 0;
    for (hwloc_obj_t core = NULL;
         (core = hwloc_get_next_obj_by_type(tree, HWLOC_OBJ_CORE, core)) != NULL;) {
        count += hwloc_bitmap_intersects(core->cpuset, allowed) != 0;
    }
    return count > 0 ? count : (size_t)MAX(hwloc_bitmap_weight(allowed), 1);
}

static cc_status read_cpus(struct topology *topology, bool is_this_machine)
{
    topology->cpus = hwloc_topology_get_allowed_cpuset(topology->tree);
    topology->allowed = hwloc_bitmap_dup(topology->cpus);
    if (topology->allowed == NULL) {
        return status_no_memory();
    }
    if (is_this_machine) {
        TRY(binding_get_cpus(topology->allowed));
    }
    topology->n_cores = count_cores(topology->tree, topology->allowed);
    topology->cpu_quota = is_this_machine ? cgroup_cpu_limit("") : UINT64_MAX;
    return CC_OK;
}

static bool has_own_cpus(const struct topology *topology, hwloc_const_bitmap_t cpus)
{
    for (size_t i = 0; i < topology->n_nodes; i++) {
        if (hwloc_bitmap_intersects(topology->nodes[i].cpus, cpus)) {
            return false;
        }
    }
    return !hwloc_bitmap_iszero(cpus);
}

static cc_status read_nodes(struct topology *topology)
{
    size_t capacity = 0;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(topology->tree, HWLOC_OBJ_NUMANODE, node)) != NULL;) {
        if (has_own_cpus(topology, node->cpuset)) {
            TRY(array_reserve(&topology->nodes, &capacity, topology->n_nodes + 1));
            topology->nodes[topology->n_nodes++] =
                (struct topology_node){(int)node->os_index, node->cpuset};
        }
    }
    return CC_OK;
}

static void format_bus_id(const struct hwloc_obj *object, char bus_id[PCI_BUS_ID_SIZE])
{
    if (object->type == HWLOC_OBJ_PCI_DEVICE) {
        const struct hwloc_pcidev_attr_s *pci = &object->attr->pcidev;
        text_append(bus_id, PCI_BUS_ID_SIZE, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev,
                    pci->func);
    }
}

static cc_status add_port(struct topology *topology, size_t *capacity, hwloc_obj_t device,
                          unsigned number, long state)
{
    static const char *const names[] = {"unknown", "down", "initializing", "armed", "active"};
    TRY(array_reserve(&topology->ports, capacity, topology->n_ports + 1));
    struct topology_port port = {.state = names[MIN(MAX(state, 0), PORT_ACTIVE)],
                                 .is_usable = state < PORT_DOWN || state >= PORT_ACTIVE,
                                 .device = device};
    text_append(port.name, sizeof port.name, "%s:%u", device->name, number);
    format_bus_id(device->parent, port.pci_bus_id);

    size_t place = topology->n_ports++;
    for (; place > 0 && strcmp(topology->ports[place - 1].pci_bus_id, port.pci_bus_id) > 0;
         place--) {
        topology->ports[place] = topology->ports[place - 1];
    }
    topology->ports[place] = port;
    return CC_OK;
}

/* A device that lists no ports is taken to have one. */
static cc_status add_ports(struct topology *topology, size_t *capacity, hwloc_obj_t device)
{
    for (unsigned number = 1;; number++) {
        char key[32] = "";
        text_append(key, sizeof key, "Port%uState", number);
        const char *state = hwloc_obj_get_info_by_name(device, key);
        if (state == NULL) {
            return number == 1 ? add_port(topology, capacity, device, number, 0) : CC_OK;
        }
        TRY(add_port(topology, capacity, device, number, strtol(state, NULL, 10)));
    }
}

static cc_status read_ports(struct topology *topology)
{
    size_t capacity = 0;
    for (hwloc_obj_t device = NULL;
         (device = hwloc_get_next_osdev(topology->tree, device)) != NULL;) {
        if (device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS && device->name != NULL) {
            TRY(add_ports(topology, &capacity, device));
        }
    }
    return CC_OK;
}

/* Counts the steps from the GPU up to the first parent that it shares with the port.
 * hwloc_get_common_ancestor_obj() crashes on I/O objects. */
static unsigned measure_distance(const struct hwloc_obj *gpu, const struct hwloc_obj *port)
{
    for (unsigned steps = 0; gpu != NULL; gpu = gpu->parent, steps++) {
        for (const struct hwloc_obj *above = port; above != NULL; above = above->parent) {
            if (above == gpu) {
                return steps;
            }
        }
    }
    return UINT_MAX;
}

static struct topology_gpu describe_gpu(const struct topology *topology, hwloc_obj_t device)
{
    struct topology_gpu gpu = {.cpus =
                                   hwloc_get_non_io_ancestor_obj(topology->tree, device)->cpuset,
                               .device = device,
                               .port_distance = UINT_MAX};
    format_bus_id(device, gpu.pci_bus_id);
    for (size_t i = 0; i < topology->n_ports; i++) {
        if (topology->ports[i].is_usable) {
            unsigned distance = measure_distance(device, topology->ports[i].device);
            gpu.port_distance = MIN(gpu.port_distance, distance);
        }
    }
    return gpu;
}

static int compare_gpus(const void *a, const void *b)
{
    return strcmp(((const struct topology_gpu *)a)->pci_bus_id,
                  ((const struct topology_gpu *)b)->pci_bus_id);
}

static cc_status read_gpus(struct topology *topology)
{
    size_t capacity = 0;
    for (hwloc_obj_t device = NULL;
         (device = hwloc_get_next_pcidev(topology->tree, device)) != NULL;) {
        const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
        if (pci->vendor_id == PCI_VENDOR_NVIDIA && pci->class_id >> 8 == PCI_CLASS_DISPLAY) {
            TRY(array_reserve(&topology->gpus, &capacity, topology->n_gpus + 1));
            topology->gpus[topology->n_gpus++] = describe_gpu(topology, device);
        }
    }
    if (topology->n_gpus > 0) {
        qsort(topology->gpus, topology->n_gpus, sizeof *topology->gpus, compare_gpus);
    }
    return CC_OK;
}

static cc_status read_tree(struct topology *topology, const char *file)
{
    TRY(load_tree(topology->tree, file));
    TRY(read_cpus(topology, file == NULL));
    TRY(read_nodes(topology));
    TRY(read_ports(topology));
    return read_gpus(topology);
}

cc_status topology_load(const char *file, struct topology **topology)
{
    struct topology *loaded = calloc(1, sizeof *loaded);
    if (loaded == NULL || hwloc_topology_init(&loaded->tree) != 0) {
        free(loaded);
        return status_no_memory();
    }
    cc_status status = read_tree(loaded, file);
    if (status != CC_OK) {
        topology_destroy(loaded);
        return status;
    }
    *topology = loaded;
    return CC_OK;
}

void topology_destroy(struct topology *topology)
{
    if (topology == NULL) {
        return;
    }
    hwloc_topology_destroy(topology->tree);
    hwloc_bitmap_free(topology->allowed);
    free(topology->gpus);
    free(topology->nodes);
    free(topology->ports);
    free(topology);
}

const struct topology_gpu *topology_find_gpu(const struct topology *topology,
                                             const char *pci_bus_id)
{
    for (size_t i = 0; i < topology->n_gpus; i++) {
        if (strcasecmp(topology->gpus[i].pci_bus_id, pci_bus_id) == 0) {
            return &topology->gpus[i];
        }
    }
    return NULL;
}

bool topology_is_nearest(const struct topology_gpu *gpu, const struct topology_port *port)
{
    return port->is_usable && measure_distance(gpu->device, port->device) == gpu->port_distance;
}

int topology_find_node(const struct topology *topology, hwloc_const_bitmap_t cpus)
{
    for (size_t i = 0; topology->n_nodes > 1 && i < topology->n_nodes; i++) {
        if (hwloc_bitmap_isincluded(cpus, topology->nodes[i].cpus)) {
            return topology->nodes[i].index;
        }
    }
    return -1;
}

struct cpu_list topology_cpu_list(hwloc_const_bitmap_t cpus)
{
    struct cpu_list list;
    hwloc_bitmap_list_snprintf(list.text, sizeof list.text, cpus);
    return list;
}
