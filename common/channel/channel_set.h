/* The scheduler's ends of all its channels, each known by the ticket that it was offered with. Only
 * one thread may use the set at a time. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/status.h"

#include <stdbool.h>
#include <stdint.h>

struct channel_set;

/* Listens for offers in `folder`, which must outlive the set. */
cc_status channel_set_open(const char *folder, struct channel_set **set);

/* Gives the backlogs until the deadline to leave. Accepts NULL. */
void channel_set_close(struct channel_set *set, int64_t deadline);

/* Notices hang-ups, and accepts each waiting offer for which `admit` returns true. */
void channel_set_poll(struct channel_set *set, bool (*admit)(void *context, uint64_t ticket),
                      void *context);

bool channel_set_has(const struct channel_set *set, uint64_t ticket);

/* Queues a frame. Returns false if there is no such channel. */
bool channel_set_send(struct channel_set *set, uint64_t ticket, struct bytes frame);

/* Takes a frame, if one is waiting, from each channel in turn, and flushes their backlogs. The
 * frame lasts until the next call. An empty one means that the channel has ended and is gone. */
bool channel_set_receive(struct channel_set *set, uint64_t *ticket, struct bytes *frame);

/* Returns false if something is waiting. Otherwise the caller may now sleep on `*fd`. */
bool channel_set_may_sleep(struct channel_set *set, int *fd);
