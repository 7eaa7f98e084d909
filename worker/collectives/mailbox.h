/* Carries a stream of bytes each way between a member on this worker and each other member, over
 * the worker's transport.
 *
 * The member posts sends and receives, starts them together, and waits until all have ended. Both
 * ends of a stream must cut it into the same posts. The control thread progresses the transport,
 * and the owner's lock guards all that the two threads share. A failure aborts the run. */
#pragma once

#include "common/base/list.h"
#include "common/peer/peer_network.h"
#include "worker/collectives/run.h"

/* A send of up to this many bytes is copied as it starts, and does not wait for its receiver. A
 * larger one must not start until the receiver has said that it is in the same operation. */
#define MAILBOX_EAGER_SIZE (8 * KIB)

/* Between two waits, a member may post this many times for each other member. */
enum { MAILBOX_POSTS_PER_RANK = 4 };

struct mailbox_owner {
    struct peer_network *network;
    struct doorbell *bell; /* It wakes the control thread. */
    void (*lock)(void *context);
    void (*unlock)(void *context);
    void *context;
};

/* A worker has several open mailboxes only while a gang runs inside another. */
struct mailbox_set {
    struct mailbox_owner owner;
    struct list open;
    struct list early; /* These arrivals have found no receive yet. */
    uint64_t last_opened_run;
    uint64_t last_failed_run;
    bool is_stopped;
};

/* A mailbox starts as zero, and may serve one run after another. */
struct mailbox {
    struct list link;
    struct mailbox_set *set;
    struct gang_run *run;
    bool is_refusing;

    struct mailbox_partner *partners; /* There is one for each rank. */
    size_t partners_capacity;
    struct mailbox_post *posts;
    size_t posts_capacity;
    size_t n_posted;    /* Only the member uses this. */
    size_t n_started;   /* It is zero again once all have ended. */
    size_t n_unmatched; /* So many receives still lack a message. */
    size_t n_transfers;
    atomic_bool is_busy;
};

void mailbox_set_init(struct mailbox_set *set, const struct mailbox_owner *owner);

/* The transport has been closed before these two. */
void mailbox_set_clear(struct mailbox_set *set);
void mailbox_clear(struct mailbox *mailbox);

/* The member makes the next calls, without the lock. */

void mailbox_post_send(struct mailbox *mailbox, size_t rank, const void *data, size_t size);
void mailbox_post_receive(struct mailbox *mailbox, size_t rank, void *data, size_t size);
void mailbox_start(struct mailbox *mailbox);

/* Fails once the run is aborted. Even then, no buffer is in use when it returns. */
cc_status mailbox_wait(struct mailbox *mailbox);

static inline cc_status mailbox_exchange(struct mailbox *mailbox)
{
    mailbox_start(mailbox);
    return mailbox_wait(mailbox);
}

/* The holder of the lock makes the remaining calls. */

cc_status mailbox_open(struct mailbox *mailbox, struct mailbox_set *set, struct gang_run *run);

/* Refuses all further messages of the run. With `has_succeeded`, their senders are told that they
 * wait in vain. Without it they are left to the scheduler, so that no echo hides the true cause. */
void mailbox_close(struct mailbox *mailbox, bool has_succeeded);

cc_status mailbox_set_handle_message(struct mailbox_set *set, uint32_t node,
                                     const struct message_chunk *chunk,
                                     struct transport_payload *offer, size_t offer_size);

/* Returns false if the token is no mailbox's. */
bool mailbox_set_end_transfer(struct mailbox_set *set, void *token, cc_status status);

/* Says that messages to and from the node may have been lost. */
void mailbox_set_lose_peer(struct mailbox_set *set, uint32_t node);

/* Progresses the transport for the last time, until the members' buffers are free. All runs have
 * been aborted. */
void mailbox_set_stop(struct mailbox_set *set);
