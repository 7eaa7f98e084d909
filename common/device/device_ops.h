/* The operations of a GPU, which device.c calls without depending on CUDA's headers. device.h says
 * what they mean. */
#pragma once

#include "common/device/device.h"

struct device_ops {
    void (*close)(struct device *device);
    cc_status (*enter)(struct device *device);
    void (*leave)(void);
    cc_status (*reenter)(struct device *device);
    cc_status (*wait_all)(struct device *device);
    cc_status (*allocate)(enum device_memory memory, size_t size, void **data);
    void (*free)(void *data, size_t size);
    cc_status (*pin)(void *data, size_t size);
    void (*unpin)(void *data);
    cc_status (*stream_create)(struct device_stream **stream);
    void (*stream_destroy)(struct device_stream *stream);
    cc_status (*stream_wait)(struct device_stream *stream);
    cc_status (*stream_query)(struct device_stream *stream, bool *is_idle);
    cc_status (*stream_order_after)(struct device_stream *stream, struct device_event *event);
    cc_status (*copy)(struct device_stream *stream, void *to, const void *from, size_t size);
    cc_status (*event_create)(struct device_event **event);
    void (*event_destroy)(struct device_event *event);
    cc_status (*event_record)(struct device_event *event, struct device_stream *stream);
    cc_status (*event_query)(struct device_event *event, bool *done);
    bool (*can_order_all)(struct device *device);
    cc_status (*event_record_all)(struct device *device, struct device_event *event);
    cc_status (*order_all_after)(struct device *device, struct device_event *event);
    struct device_stream *default_stream;
};
