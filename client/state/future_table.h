/* Keeps a record for each of a client's futures, and the credit that stops the client from running
 * too far ahead of the cluster. Every function here needs the client's lock.
 *
 * A record stays until it is released, has settled and is held by no get. When the connection ends,
 * all records settle. A record may be freed during any wait, so look it up again afterwards. */
#pragma once

#include "client/state/state.h"

enum record_kind {
    RECORD_OBJECT = 1,
    RECORD_ACTOR = 2,
    RECORD_GET = 4, /* The future stands for the end of a get. The scheduler never learns of it. */
    RECORD_ANY = 7,
    RECORD_RESERVED = 8 /* The scheduler has yet to say whether the id names anything. */
};

struct record {
    uint64_t id;
    uint64_t size;        /* The size may be SIZE_UNKNOWN. */
    struct blob *content; /* This is the error message after a failure, else the metadata. */
    struct list watchers;
    /* This put or get has the caller's buffer, and will settle the future. */
    struct client_transfer *transfer;
    uint32_t cost;    /* The future holds this much credit until it settles. */
    uint32_t n_holds; /* The scheduler must keep the object while this many gets read it. */
    cc_status status;
    uint16_t level; /* The credit is that of this level of nesting. */
    uint8_t kind;
    bool is_settled;
    bool is_released;
    bool is_release_due; /* The scheduler has yet to be told of the release. */
    bool is_value_asked;
    bool is_size_asked;
    bool is_immovable; /* The object exists but has no bytes, and `content` says why. */
    bool is_unpaid;    /* The scheduler keeps the value, and no task has been charged for it. */
};

/* Waits while the client is throttled, for at most so many seconds. */
cc_status future_table_await_credit(cc_client *client, double timeout);

/* Creates futures of these sizes with the next ids, and stores the first one's record. Unless
 * `message` is NULL, it also posts that and charges the first future for it. Sizes without data
 * are all unknown. */
cc_status future_table_add(cc_client *client, enum record_kind kind, struct numbers sizes,
                           const struct message *message, struct record **first);

/* The scheduler keeps a small value for as long as a task waits to read it, so the first task that
 * reads it is charged for its size. */
void future_table_pay_for_inputs(cc_client *client, struct record *task, struct numbers inputs);

/* Fails if the future was released, or is of none of these kinds. */
cc_status future_table_find(cc_client *client, cc_future future, unsigned kinds,
                            struct record **record);

/* Stores a failure, unless the record already has one. It does not settle the record. */
void future_fail(struct record *record, cc_status status, struct bytes why);

/* These give the result of a wait: for a record that has settled, and for one that timed out. */
cc_status future_outcome(const struct record *record);
cc_status future_timeout(const struct record *record, double timeout);

/* Works like future_outcome(), for a wait that needs the object's bytes. */
cc_status future_outcome_of_bytes(const struct record *record);

/* These three notify the record's watchers, and may free the record. */
void future_settle(cc_client *client, struct record *record);
void future_drop_hold(cc_client *client, struct record *record);
void future_release(cc_client *client, struct record *record, bool should_tell_scheduler);

/* Frees a reserved record whose id the scheduler has not used. */
void future_discard(cc_client *client, struct record *record);

/* Handles a FINISHED, FAILED, IMMOVABLE or VALUE message. */
cc_status future_table_handle(cc_client *client, const struct message *message);

/* Settles every record, once the connection has ended. */
void future_table_fail_all(cc_client *client);
void future_table_clear(cc_client *client);
