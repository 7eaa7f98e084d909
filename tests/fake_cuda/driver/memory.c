/* Device and pinned memory, and copies.
 *
 * Device addresses lie outside any process's address space, so the CPU faults on them and system
 * calls refuse them. They are never reused, and have gaps between them. The bytes are elsewhere. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_DEVICE_ADDRESS UINT64_C(0x00d0000000000000)
#define DEVICE_GAP (2 * MIB)
#define POISON_TILE_SIZE (4 * MIB)

enum { MAX_HOLDERS = 256 };

enum memory_kind { MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_DEVICE };

struct allocation {
    struct list link;
    struct context *context;
    enum memory_kind kind;
    CUdeviceptr address;
    size_t size;
    char *bytes;
    bool is_registered; /* the bytes are the caller's */
    bool is_managed;
};

struct copy {
    struct work work;
    void *to;
    const void *from;
    CUdeviceptr given_to; /* The caller gave these two addresses. */
    CUdeviceptr given_from;
    size_t size;
    char staged[];
};

static struct list allocations = {&allocations, &allocations};
static CUdeviceptr next_device_address = FIRST_DEVICE_ADDRESS;

static bool write_poison(int file, size_t size)
{
    char poison[16 * KIB];
    memset(poison, FAKE_CUDA_POISON, sizeof poison);
    for (size_t offset = 0; offset < size; offset += sizeof poison) {
        size_t length = MIN(sizeof poison, size - offset);
        if (write(file, poison, length) != (ssize_t)length) {
            return false;
        }
    }
    return true;
}

/* The memory is private mappings of one small tile, so that a large allocation costs only what is
 * written. */
static char *map_poisoned(size_t size)
{
    const int access = PROT_READ | PROT_WRITE;
    char *bytes = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED) {
        return NULL;
    }
    size_t tile_size = MIN(size, POISON_TILE_SIZE);
    int tile = memfd_create("fake-cuda", MFD_CLOEXEC);
    bool mapped = write_poison(tile, tile_size);
    for (size_t offset = 0; mapped && offset < size; offset += tile_size) {
        mapped = mmap(bytes + offset, MIN(tile_size, size - offset), access,
                      MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, tile, 0) != MAP_FAILED;
    }
    close(tile);
    if (!mapped) {
        munmap(bytes, size);
        return NULL;
    }
    return bytes;
}

static size_t *held_bytes(struct context *context, enum memory_kind kind)
{
    struct fake_cuda_holder *holdings = &context->holdings;
    return kind == MEMORY_DEVICE ? &holdings->device_bytes : &holdings->pinned_bytes;
}

static size_t device_bytes_of_others(const struct fake_cuda_holder *own)
{
    struct fake_cuda_holder holders[MAX_HOLDERS];
    size_t count = ledger_read(holders, MAX_HOLDERS);
    size_t bytes = 0;
    for (size_t i = 0; i < MIN(count, MAX_HOLDERS); i++) {
        const struct fake_cuda_holder *other = &holders[i];
        if (other->pid != own->pid && other->gpu == own->gpu && other->instance == own->instance) {
            bytes += other->device_bytes;
        }
    }
    return bytes;
}

static size_t room_for(struct context *context, enum memory_kind kind)
{
    size_t capacity = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
    size_t used = *held_bytes(context, kind);
    if (kind == MEMORY_DEVICE) {
        capacity = context->gpu->memory_size;
        used += device_bytes_of_others(&context->holdings);
    }
    return capacity - MIN(used, capacity);
}

static void add_allocation(struct allocation allocation)
{
    struct allocation *added = allocate_zeroed(sizeof *added);
    *added = allocation;
    list_append(&allocations, &added->link);
    *held_bytes(added->context, added->kind) += added->size;
    context_publish(added->context);
}

static CUresult allocate(enum memory_kind kind, size_t size, CUdeviceptr *address)
{
    struct context *context = context_current();
    if (size == 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    char *bytes = size <= room_for(context, kind) ? map_poisoned(size) : NULL;
    if (bytes == NULL) {
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    *address = (CUdeviceptr)bytes;
    if (kind == MEMORY_DEVICE) {
        *address = next_device_address;
        next_device_address += align_up(size, DEVICE_GAP) + DEVICE_GAP;
    }
    add_allocation((struct allocation){
        .context = context, .kind = kind, .address = *address, .size = size, .bytes = bytes});
    return CUDA_SUCCESS;
}

static void release(struct allocation *allocation)
{
    *held_bytes(allocation->context, allocation->kind) -= allocation->size;
    context_publish(allocation->context);
    if (!allocation->is_registered) {
        munmap(allocation->bytes, allocation->size);
    }
    list_remove(&allocation->link);
    free(allocation);
}

static struct allocation *find_allocation(CUdeviceptr address)
{
    LIST_FOR_EACH (node, &allocations) {
        struct allocation *allocation = CONTAINER_OF(node, struct allocation, link);
        if (address - allocation->address < allocation->size) {
            return allocation;
        }
    }
    return NULL;
}

static CUresult free_when_idle(enum memory_kind kind, CUdeviceptr address)
{
    CUDA_TRY(context_wait_until_idle(context_current()));
    struct allocation *allocation = find_allocation(address);
    if (allocation == NULL || allocation->address != address || allocation->kind != kind) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    if (kind == MEMORY_DEVICE && ipc_is_mapped_elsewhere(address)) {
        allocation->context->holdings.n_mapped_frees++;
    }
    release(allocation);
    return CUDA_SUCCESS;
}

void memory_free_all(struct context *context)
{
    LIST_FOR_EACH (node, &allocations) {
        struct allocation *allocation = CONTAINER_OF(node, struct allocation, link);
        if (allocation->context == context) {
            release(allocation);
        }
    }
}

void *memory_resolve(CUdeviceptr address, size_t size)
{
    const struct allocation *allocation = find_allocation(address);
    if (allocation == NULL || size > allocation->size - (address - allocation->address)) {
        return NULL;
    }
    return allocation->bytes + (address - allocation->address);
}

void *memory_find_exportable(CUdeviceptr address, size_t *size)
{
    const struct allocation *allocation = find_allocation(address);
    if (allocation == NULL || allocation->address != address || allocation->kind != MEMORY_DEVICE ||
        allocation->is_managed) {
        return NULL;
    }
    *size = allocation->size;
    return allocation->bytes;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_unsafe_call());
    return allocate(MEMORY_DEVICE, size, address);
}

CUresult cuMemFree(CUdeviceptr address)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_unsafe_call());
    return free_when_idle(MEMORY_DEVICE, address);
}

CUresult cuMemHostAlloc(void **data, size_t size, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    CUDA_TRY(capture_check_unsafe_call());
    (void)flags;
    CUdeviceptr address = 0;
    CUDA_TRY(allocate(MEMORY_PINNED, size, &address));
    *data = (void *)address;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *data)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return free_when_idle(MEMORY_PINNED, (CUdeviceptr)data);
}

/* Unlike the driver's managed memory, this is out of the CPU's reach, and cannot exceed the GPU. */
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    (void)flags;
    CUDA_TRY(allocate(MEMORY_DEVICE, size, address));
    find_allocation(*address)->is_managed = true;
    return CUDA_SUCCESS;
}

/* NOLINTNEXTLINE(readability-non-const-parameter) */
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *names, void **values,
                                CUdeviceptr address)
{
    DRIVER_CALL(NEEDS_INIT);
    const struct allocation *found = find_allocation(address);
    for (unsigned i = 0; i < count; i++) {
        unsigned *value = values[i];
        if (names[i] == CU_POINTER_ATTRIBUTE_IS_MANAGED) {
            *value = found != NULL && found->is_managed;
        } else if (names[i] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
            *value = found == NULL                  ? 0
                     : found->kind == MEMORY_DEVICE ? CU_MEMORYTYPE_DEVICE
                                                    : CU_MEMORYTYPE_HOST;
        } else if (names[i] == CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE) {
            *value = found != NULL && found->kind == MEMORY_DEVICE && !found->is_managed;
        } else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) {
            *(CUdeviceptr *)values[i] = found != NULL ? found->address : 0;
        } else if (names[i] == CU_POINTER_ATTRIBUTE_RANGE_SIZE) {
            *(size_t *)values[i] = found != NULL ? found->size : 0;
        } else {
            return CUDA_ERROR_INVALID_VALUE;
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemHostRegister(void *data, size_t size, unsigned flags)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    (void)flags;
    CUdeviceptr address = (CUdeviceptr)data;
    if (find_allocation(address) != NULL || find_allocation(address + size - 1) != NULL) {
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }
    add_allocation((struct allocation){.context = context_current(),
                                       .kind = MEMORY_PINNED,
                                       .address = address,
                                       .size = size,
                                       .bytes = data,
                                       .is_registered = true});
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *data)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    return free_when_idle(MEMORY_PINNED, (CUdeviceptr)data);
}

static enum memory_kind kind_at(CUdeviceptr address)
{
    if (address >= FIRST_DEVICE_ADDRESS) {
        return MEMORY_DEVICE;
    }
    return find_allocation(address) != NULL ? MEMORY_PINNED : MEMORY_PAGEABLE;
}

static void *resolve_any(CUdeviceptr address, size_t size)
{
    return kind_at(address) == MEMORY_PAGEABLE ? (void *)address : memory_resolve(address, size);
}

static CUresult run_copy(struct work *work)
{
    static atomic_uint count;
    CUDA_TRY(inject_faults("copy", &count));
    const struct copy *copy = CONTAINER_OF(work, struct copy, work);
    context_copy(work->context, copy->to, copy->from, copy->size);
    return CUDA_SUCCESS;
}

static CUresult copy_from_mapping(struct stream *stream, void *to, CUdeviceptr from, size_t size)
{
    struct copy *copy = allocate_zeroed(sizeof *copy + size);
    *copy = (struct copy){.work.run = run_copy, .to = to, .from = copy->staged, .size = size};
    if (!ipc_read_mapping(copy->staged, from, size)) {
        free(copy);
        return CUDA_ERROR_INVALID_VALUE;
    }
    return stream_enqueue(stream, &copy->work);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream handle)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    struct stream *stream = NULL;
    CUDA_TRY(stream_find(handle, &stream));
    void *target = resolve_any(to, size);
    if (target != NULL && ipc_is_mapping(from)) {
        return copy_from_mapping(stream, target, from, size);
    }
    const void *source = resolve_any(from, size);
    if (target == NULL || source == NULL) {
        return size == 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    bool is_within_host = kind_at(to) != MEMORY_DEVICE && kind_at(from) != MEMORY_DEVICE;
    bool is_captured = capture_is_open(handle);
    bool waits = !is_captured && (is_within_host || kind_at(to) == MEMORY_PAGEABLE);
    bool is_staged = !is_captured && !waits && kind_at(from) == MEMORY_PAGEABLE;

    struct copy *copy = allocate_zeroed(sizeof *copy + (is_staged ? size : 0));
    copy->work.type = CU_GRAPH_NODE_TYPE_MEMCPY;
    copy->work.run = run_copy;
    copy->given_to = to;
    copy->given_from = from;
    copy->to = target;
    copy->from = is_staged ? memcpy(copy->staged, source, size) : source;
    copy->size = size;
    CUDA_TRY(stream_enqueue(stream, &copy->work));
    return waits ? stream_wait_for(stream_end(stream)) : CUDA_SUCCESS;
}

CUresult cuGraphMemcpyNodeGetParams(CUgraphNode node, CUDA_MEMCPY3D *parameters)
{
    DRIVER_CALL(NEEDS_CONTEXT);
    const struct copy *copy = (const struct copy *)node;
    if (copy->work.type != CU_GRAPH_NODE_TYPE_MEMCPY) {
        return CUDA_ERROR_INVALID_VALUE;
    }
    *parameters = (CUDA_MEMCPY3D){.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                  .srcDevice = copy->given_from,
                                  .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                  .dstDevice = copy->given_to,
                                  .WidthInBytes = copy->size,
                                  .Height = 1,
                                  .Depth = 1};
    return CUDA_SUCCESS;
}
