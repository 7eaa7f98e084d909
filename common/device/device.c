/* Passes each call to the GPU's operations, or else does it on the host. The host's memory is plain
 * pages, and it needs no context, stream or event. */
#include "common/device/device_ops.h"

#include "common/base/bytes.h"
#include "common/base/text.h"
#include "common/os/ram.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

cc_status device_open_host(struct device **device)
{
    *device = malloc(sizeof **device);
    if (*device == NULL) {
        return status_no_memory();
    }
    **device =
        (struct device){.kind = CC_DEVICE_HOST, .name = "host", .memory_size = ram_total("")};
    return CC_OK;
}

void device_close(struct device *device)
{
    if (device != NULL && device->ops != NULL) {
        device->ops->close(device);
    } else {
        free(device);
    }
}

cc_status device_enter(struct device *device)
{
    return device->ops != NULL ? device->ops->enter(device) : CC_OK;
}

void device_leave(struct device *device)
{
    if (device->ops != NULL) {
        device->ops->leave();
    }
}

cc_status device_reenter(struct device *device)
{
    return device->ops != NULL ? device->ops->reenter(device) : CC_OK;
}

cc_status device_wait_all(struct device *device)
{
    return device->ops != NULL ? device->ops->wait_all(device) : CC_OK;
}

/* The pages are left untouched, so that a slab costs RAM only as it fills, and they land on the
 * NUMA node of the thread that first writes them. */
static cc_status map_pages(size_t size, void **data)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) {
        return errno == ENOMEM ? status_no_memory() : status_errno("mmap");
    }
    (void)madvise(pages, size, MADV_HUGEPAGE); /* a kernel without huge pages refuses */
    *data = pages;
    return CC_OK;
}

cc_status device_allocate(struct device *device, enum device_memory memory, size_t size,
                          void **data)
{
    *data = NULL;
    bool is_pageable = memory >= DEVICE_MEMORY_PAGEABLE;
    cc_status status = is_pageable || device->ops == NULL
                           ? map_pages(size, data)
                           : device->ops->allocate(memory, size, data);
    if (status != CC_OK) {
        return status_wrap(status, "cannot allocate %s of %s memory", text_bytes(size).text,
                           is_pageable ? "host" : device->name);
    }
    if (is_pageable) {
        (void)madvise(*data, size, MADV_DONTFORK);
    }
    if (memory == DEVICE_MEMORY_STAGING) {
        (void)device_pin(device, *data, size);
    }
    return CC_OK;
}

void device_free(struct device *device, enum device_memory memory, void *data, size_t size)
{
    if (data == NULL) {
        return;
    }
    if (memory == DEVICE_MEMORY_STAGING) {
        device_unpin(device, data);
    }
    if (memory >= DEVICE_MEMORY_PAGEABLE || device->ops == NULL) {
        munmap(data, size);
    } else {
        device->ops->free(data, size);
    }
}

cc_status device_pin(struct device *device, void *data, size_t size)
{
    return device->ops != NULL ? device->ops->pin(data, size) : CC_OK;
}

void device_unpin(struct device *device, void *data)
{
    if (device->ops != NULL) {
        device->ops->unpin(data);
    }
}

cc_status device_stream_create(struct device *device, struct device_stream **stream)
{
    *stream = NULL;
    return device->ops != NULL ? device->ops->stream_create(stream) : CC_OK;
}

void device_stream_destroy(struct device *device, struct device_stream *stream)
{
    if (stream != NULL) {
        device->ops->stream_destroy(stream);
    }
}

cc_status device_stream_wait(struct device *device, struct device_stream *stream)
{
    return device->ops != NULL ? device->ops->stream_wait(stream) : CC_OK;
}

cc_status device_stream_query(struct device *device, struct device_stream *stream, bool *is_idle)
{
    *is_idle = true;
    return device->ops != NULL ? device->ops->stream_query(stream, is_idle) : CC_OK;
}

cc_status device_stream_order_after(struct device *device, struct device_stream *stream,
                                    struct device_event *event)
{
    return device->ops != NULL ? device->ops->stream_order_after(stream, event) : CC_OK;
}

struct device_stream *device_default_stream(const struct device *device)
{
    return device->ops != NULL ? device->ops->default_stream : NULL;
}

cc_status device_copy(struct device *device, struct device_stream *stream, void *to,
                      const void *from, size_t size)
{
    if (size > 0 && device->ops != NULL) {
        return device->ops->copy(stream, to, from, size);
    }
    bytes_copy(to, (struct bytes){from, size});
    return CC_OK;
}

cc_status device_event_create(struct device *device, struct device_event **event)
{
    *event = NULL;
    return device->ops != NULL ? device->ops->event_create(event) : CC_OK;
}

void device_event_destroy(struct device *device, struct device_event *event)
{
    if (event != NULL) {
        device->ops->event_destroy(event);
    }
}

cc_status device_event_record(struct device *device, struct device_event *event,
                              struct device_stream *stream)
{
    return device->ops != NULL ? device->ops->event_record(event, stream) : CC_OK;
}

cc_status device_event_query(struct device *device, struct device_event *event, bool *done)
{
    *done = true;
    return device->ops != NULL ? device->ops->event_query(event, done) : CC_OK;
}

bool device_can_order_all(struct device *device)
{
    return device->ops != NULL && device->ops->can_order_all(device);
}

cc_status device_event_record_all(struct device *device, struct device_event *event)
{
    return device->ops->event_record_all(device, event);
}

cc_status device_order_all_after(struct device *device, struct device_event *event)
{
    return device->ops->order_all_after(device, event);
}
