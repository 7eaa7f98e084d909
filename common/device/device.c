/* Hands each call to the device's form, and settles what is the same for all forms. */
#include "device_ops.h"

#include "text.h"

void device_close(struct device *device)
{
    if (device != NULL) {
        device->ops->close(device);
    }
}

cc_status device_enter(struct device *device)
{
    return device->ops->queue != NULL ? device->ops->queue->enter(device) : CC_OK;
}

void device_leave(struct device *device)
{
    if (device->ops->queue != NULL) {
        device->ops->queue->leave();
    }
}

cc_status device_allocate(struct device *device, enum device_memory memory, size_t size,
                          void **data)
{
    *data = NULL;
    cc_status status = device->ops->allocate(memory, size, data);
    if (status != CC_OK) {
        return status_wrap(status, "cannot allocate %s of %s memory", text_bytes(size).text,
                           memory == DEVICE_MEMORY_PINNED ? "pinned" : device->name);
    }
    return CC_OK;
}

void device_free(struct device *device, enum device_memory memory, void *data, size_t size)
{
    if (data != NULL) {
        device->ops->free(memory, data, size);
    }
}

cc_status device_stream_create(struct device *device, struct device_stream **stream)
{
    *stream = NULL;
    return device->ops->queue != NULL ? device->ops->queue->stream_create(stream) : CC_OK;
}

void device_stream_destroy(struct device *device, struct device_stream *stream)
{
    if (stream != NULL) {
        device->ops->queue->stream_destroy(stream);
    }
}

cc_status device_stream_wait(struct device *device, struct device_stream *stream)
{
    return device->ops->queue != NULL ? device->ops->queue->stream_wait(stream) : CC_OK;
}

cc_status device_copy(struct device *device, struct device_stream *stream, void *to,
                      const void *from, size_t size)
{
    return size > 0 ? device->ops->copy(stream, to, from, size) : CC_OK;
}

cc_status device_event_create(struct device *device, struct device_event **event)
{
    *event = NULL;
    return device->ops->queue != NULL ? device->ops->queue->event_create(event) : CC_OK;
}

void device_event_destroy(struct device *device, struct device_event *event)
{
    if (event != NULL) {
        device->ops->queue->event_destroy(event);
    }
}

cc_status device_event_record(struct device *device, struct device_event *event,
                              struct device_stream *stream)
{
    return device->ops->queue != NULL ? device->ops->queue->event_record(event, stream) : CC_OK;
}

cc_status device_event_query(struct device *device, struct device_event *event, bool *done)
{
    *done = true;
    return device->ops->queue != NULL ? device->ops->queue->event_query(event, done) : CC_OK;
}
