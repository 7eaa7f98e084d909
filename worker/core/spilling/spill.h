/* Moves objects between the tiers: down to spill them, and up to reload or send them. */
#pragma once

#include "worker/core/model/core.h"

/* The result of an attempt to make room. */
enum room {
    ROOM_MADE,
    ROOM_COMING, /* Work in flight will free memory, so a later attempt may succeed. */
    ROOM_NONE
};

/* Evicts until the host holds no more than `target`, or will, or has only tasks' inputs left. */
void spill_shrink_host(struct worker_core *core, uint64_t target);

/* Starts to spill an idle object that is only on the device. ROOM_MADE says that it is on its
 * way. */
enum room spill_from_device(struct worker_core *core, struct local_object *object);

/* Does the same for an idle object that the host keeps and the disk does not. */
enum room spill_from_host(struct worker_core *core, struct local_object *object);

/* Starts to copy an object from a lower tier into `block`, which is in `tier`. */
void spill_reload(struct worker_core *core, struct local_object *object, enum tier tier,
                  struct pool_block *block);

/* Starts as many of the queued mappings as the limits allow. */
void spill_open_mappings(struct worker_core *core);

/* Keeps the new copy of a move that has ended, or handles its failure. The caller destroys the
 * transfer. */
void spill_end_move(struct worker_core *core, struct transfer *transfer, cc_status status);
