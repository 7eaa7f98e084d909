/* The collective operations of a worker: what its control thread does for the members of gangs. The
 * holder of the mailbox owner's lock makes all calls but the first and the last. */
#pragma once

#include "worker/collectives/participant.h"
#include "worker/interface/job.h"

struct collectives {
    struct participant_site site;
    struct participant *spare; /* The last member's record is kept, with its memory. */
};

/* The owner sets the site's `device`, `interface` and `longest_stall` before any member begins. */
void collectives_init(struct collectives *collectives, const struct mailbox_owner *owner,
                      int64_t spin_span);

/* Gives a member its `participant` as it is launched, and takes that back after its job. */
cc_status collectives_add_member(struct collectives *collectives, struct member *member);
void collectives_remove_member(struct collectives *collectives, struct member *member,
                               bool has_succeeded);

void collectives_abort_member(const struct member *member);

/* Says that the caller is about to wait for the GPU's kernels, because its connection to the node
 * ends. Those of a member, or of a library that it calls, may be waiting for that node. So the
 * members of its gangs are aborted. */
void collectives_abandon_peer(struct collectives *collectives, uint32_t node);

/* Says that the node has left the cluster. */
void collectives_remove_peer(struct collectives *collectives, uint32_t node);

/* The control thread calls this in each turn. It returns whether that thread should stay awake,
 * since a member spins and may end at any moment. */
bool collectives_note_turn(struct collectives *collectives, int64_t now);

static inline bool collectives_have_members(const struct collectives *collectives)
{
    return !list_is_empty(&collectives->site.mailboxes.open);
}

/* Aborts all members, once the control thread has stopped. */
void collectives_stop(struct collectives *collectives);

/* The executors have ended, the transport is closed, and the device is still entered. */
void collectives_clear(struct collectives *collectives);
