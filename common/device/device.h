/* What a worker computes on: a GPU's primary context, or the host.
 *
 * Both backends have memory, streams that run their work in order, and events that tell how far a
 * stream has come. On the host all work is done by the time its call returns. Any thread may use a
 * device after device_enter(); a stream or event belongs to one thread at a time. */
#pragma once

#include "common/base/status.h"

#include <cudacluster/function.h>

#include <stdbool.h>
#include <stddef.h>

/* A CUstream and a CUevent. On the host both are NULL. */
struct device_stream;
struct device_event;

struct device {
    const struct device_ops *ops; /* NULL for the host */
    cc_device kind;
    char name[128];      /* "NVIDIA H100 80GB HBM3", or "host" */
    char pci_bus_id[16]; /* empty for the host */
    size_t memory_size;  /* of the GPU or MIG instance, or the machine's RAM */
};

cc_status device_open_host(struct device **device);

/* Starts the driver and finds the visible GPU with this index. It creates no context. */
cc_status device_open_cuda(int index, struct device **device);

void device_close(struct device *device);

/* Makes the device current on this thread. The first call creates the context. */
cc_status device_enter(struct device *device);

/* Restores the context that this thread had before its matching device_enter(). */
void device_leave(struct device *device);

/* Makes the device current again on a thread that has entered it, after foreign code has run. */
cc_status device_reenter(struct device *device);

/* Waits for the work on every stream of the device, of the thread's current context, and of the
 * process's other GPUs. It leaves the current context as it is. */
cc_status device_wait_all(struct device *device);

enum device_memory {
    DEVICE_MEMORY_OWN,     /* the device's own, which peers can map */
    DEVICE_MEMORY_MANAGED, /* the driver pages it between device and host; peers cannot map it */
    /* Untouched host pages for device_pin(), which come at once and without the driver. A child
     * process does not inherit them. */
    DEVICE_MEMORY_PAGEABLE,
    /* Host memory that is pinned if it can be, so that the device copies it at full speed. A GPU
     * that is full refuses that, and copies are then only slower. */
    DEVICE_MEMORY_STAGING
};

/* Allocates memory aligned to 256 bytes, or fails with CC_ERROR_MEMORY if there is no room. The
 * call is slow, so it is meant for slabs. */
cc_status device_allocate(struct device *device, enum device_memory memory, size_t size,
                          void **data);
void device_free(struct device *device, enum device_memory memory, void *data, size_t size);

/* Makes pageable memory as fast to copy as pinned memory, which takes about 0.4 s a GiB. Pinned
 * ranges may not overlap, no copy may cross the edge of one, and each is unpinned, by its start,
 * before it is freed. On the host both do nothing. */
cc_status device_pin(struct device *device, void *data, size_t size);
void device_unpin(struct device *device, void *data);

/* The stream does not synchronize with CUDA's default stream. */
cc_status device_stream_create(struct device *device, struct device_stream **stream);
void device_stream_destroy(struct device *device, struct device_stream *stream);
cc_status device_stream_wait(struct device *device, struct device_stream *stream);

/* Tells whether all of the stream's work has ended, and never waits. */
cc_status device_stream_query(struct device *device, struct device_stream *stream, bool *is_idle);

/* Returns CUDA's legacy default stream, which any thread may use. */
struct device_stream *device_default_stream(const struct device *device);

/* Enqueues a copy between any two kinds of memory. */
cc_status device_copy(struct device *device, struct device_stream *stream, void *to,
                      const void *from, size_t size);

cc_status device_event_create(struct device *device, struct device_event **event);
void device_event_destroy(struct device *device, struct device_event *event);
cc_status device_event_record(struct device *device, struct device_event *event,
                              struct device_stream *stream);

/* Makes the stream's later work wait for the event. */
cc_status device_stream_order_after(struct device *device, struct device_stream *stream,
                                    struct device_event *event);

/* Tells whether the event has happened, and never waits. After CC_ERROR_DEVICE, such as a kernel's
 * fault, the context is unusable. */
cc_status device_event_query(struct device *device, struct device_event *event, bool *done);

/* Returns whether the next two calls cover all the work that device_wait_all() would wait for. That
 * takes a driver for CUDA 12.5, and a thread and a process that use no other context. */
bool device_can_order_all(struct device *device);

/* The first records the work that is now on any stream of the device. The second makes all later
 * work on any stream wait for an event. Neither waits, unless a stream is being captured. */
cc_status device_event_record_all(struct device *device, struct device_event *event);
cc_status device_order_all_after(struct device *device, struct device_event *event);
