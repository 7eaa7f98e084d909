/* Messages on the wire. A batch is a run of MessagePack arrays, each a type and then its fields.
 *
 * Zero or empty fields at the end of a message are not sent, and a reader skips fields past those
 * that it knows. So a message can gain a field at its end without a new protocol version. */
#pragma once

#include "common/base/status.h"
#include "common/protocol/message.h"

/* All zero is an empty batch. */
struct batch {
    char *data;
    size_t size;
    size_t capacity;
};

/* A batch of this size is sent at once, even if its sender has more to add. */
#define BATCH_FULL_SIZE (32 * KIB)

/* The memory of a larger batch goes back to the system after use. */
#define LARGE_BATCH_SIZE (4 * MIB)

/* After a failure the batch is as it was. */
cc_status batch_add(struct batch *batch, const struct message *message);

/* Empties the batch, and keeps its memory unless that has grown large. */
void batch_reset(struct batch *batch);
void batch_clear(struct batch *batch);

static inline struct bytes batch_bytes(const struct batch *batch)
{
    return (struct bytes){batch->data, batch->size};
}

/* Decodes the first message of `*rest`, which is not empty, and moves `*rest` past it. The message
 * points into those bytes. Anything malformed is CC_ERROR_PROTOCOL. */
cc_status batch_read(struct bytes *rest, struct message *message);
