/* The whole state of the scheduler's core. Every unit may read all of it. From the core's creation
 * to its destruction, each part has one writer, which its comment names. */
#pragma once

#include "common/base/array.h"
#include "common/base/id_table.h"
#include "common/base/mpool.h"
#include "common/base/text_map.h"
#include "common/protocol/property_table.h"
#include "scheduler/core/model/nesting.h"
#include "scheduler/core/model/options.h"
#include "scheduler/core/model/records.h"

#include <stdlib.h>

/* The graph leaves these worklists to recovery_settle(), which empties them after each event. */
enum worklist_kind {
    WORKLIST_FAILING,  /* These tasks have an input or a gang that has failed. */
    WORKLIST_UNUSED,   /* These tasks are to be cancelled, since nothing needs their outputs. */
    WORKLIST_CHILDREN, /* These children are dropped, since their parent has failed or gone. */
    WORKLIST_MISSING,  /* These objects were lost and are needed again. */
    WORKLIST_SETTLED,  /* These objects were held until they would finish or fail. */
    WORKLIST_EMPTIED,  /* These objects are out of use, and still hold those that they named. */
    WORKLIST_COUNT
};

struct scheduler_core {
    /* Only scheduler_core.c writes this part. */
    struct scheduler_core_options options;
    int64_t now;
    int64_t resumed_at; /* The scheduler last resumed from a pause at this time. */
    /* This stands in for the clients that have left, with their objects and tasks that others
     * need. Its number is zero, and it is no node of the cluster. */
    struct client *orphans;

    /* Only messages.c writes this part. */
    bool is_told_to_stop;

    /* Only model/state.h writes this part. */
    bool is_out_of_memory;
    uint64_t counters[COUNTER_COUNT];
    uint64_t *scratch; /* The numbers of one outgoing message are gathered here. */
    size_t scratch_capacity;
    struct worklist worklists[WORKLIST_COUNT];

    /* Only model/node.c writes this part. */
    struct {
        struct id_map connections; /* The nodes by their connections. */
        struct id_map nodes;       /* The nodes by their numbers. */
        uint32_t last_node;
        struct list clients;
        struct list workers;
        size_t n_running_workers; /* This counts those that retire too. */
        size_t n_retiring;
        struct id_map vacancies; /* For each slot that awaits a replacement, its last death. */
    } cluster;

    /* Only model/functions.c writes this part. */
    struct {
        struct id_map by_hash;
        struct function **by_id;
        size_t count; /* This counts the labels too. */
        size_t capacity;
        size_t n_labels;
    } functions;

    /* Only model/definitions.c writes this part. */
    struct id_map shared_definitions; /* These serve all clients. The keys are functions' ids. */
    uint64_t last_definition;

    /* Only cluster/plugins.c writes this part. */
    struct {
        struct list all;
        struct id_map by_id;
        uint64_t last_id;
    } plugins;

    /* Only cluster/properties.c writes this part. */
    struct property_table properties;

    /* Only model/plugin.h writes this part. */
    int64_t next_plugin_review;

    /* Only model/task.c writes this part. */
    struct {
        struct mpool records;
        struct list waiting; /* The tasks in TASK_WAITING. */
        size_t counts[TASK_ENDED];
        uint64_t n_created;
    } tasks;

    /* Only model/object.c writes this part. */
    struct {
        struct mpool records;
        struct id_table by_id;
        size_t n_lineage_only;
        uint64_t lineage_bytes; /* The objects that are lineage only cost this much. */
        uint64_t backup_bytes;  /* The size of the backups of large puts that are still in use. */
        uint64_t last_id;       /* The last of the ids that the scheduler has made itself. */
    } objects;

    /* Only model/reference.c writes this part. */
    struct {
        struct mpool records;
        struct id_table by_id;
        struct id_map referents; /* The keys are the ids of tasks. */
        struct id_map contents;  /* The keys are the ids of objects whose bytes name others. */
        size_t n_shared;
    } references;

    /* Only model/key_table.c writes this part. */
    struct {
        struct mpool records;
        struct text_map by_text;
        struct id_table by_object;
    } keys;

    /* Only graph/names.c writes this part. */
    struct {
        struct text_map by_text;
        struct list all;
    } names;

    /* Only graph/cancellation.c writes this part. */
    struct {
        struct id_map survivors; /* The tasks that run on after one client's latest cancels. */
        uint64_t next_id;        /* This was that client's `next_id` then. */
    } cancellation;

    /* Only graph/lineage.c writes this part. */
    struct {
        struct list tasks;    /* The kept tasks, oldest first. */
        struct list obsolete; /* These kept tasks are forgotten at the next lineage_prune(). */
        uint64_t task_bytes;
    } lineage;

    /* Only graph/puts.c writes this part. */
    bool lacks_workers; /* Some put waits for a worker to join. */

    /* Only graph/put_backups.c writes this part. */
    struct id_map uploads; /* The backups that are on their way here, by their object's id. */
    uint64_t upload_bytes;

    /* Only model/backups.c writes this part. */
    struct {
        struct id_map by_id; /* The backups of the objects that checkpoints have saved. */
        uint64_t bytes;      /* These two count the room of those that are on their way too. */
        uint64_t ram_bytes;
    } backups;

    /* Only graph/saves.c writes this part. */
    struct {
        struct id_map by_id;
        struct list queue; /* These large objects wait for their turn. */
        size_t n_turns;    /* So many have it. */
    } saves;

    /* Only model/backoff.c writes this part. */
    struct {
        struct id_map states; /* The retry states, by the id of their task or put. */
        struct list backing_off;
        int64_t next_due;
    } retries;

    /* Only recovery/suspects.c writes this part. */
    uint64_t n_exhausted_again; /* So many workers in a row ran out of memory while recomputing. */

    /* Only model/task_queue.c writes this part. */
    struct {
        struct list turns[EXECUTOR_COUNT]; /* The clients' ready queues that have tasks. */
        struct heap suspects;
        struct heap immediate;
        uint64_t n_enqueued;
    } queues;

    /* Only model/gang.c writes this part. */
    struct {
        struct id_map members; /* The members, by the ids of their tasks. */
        struct list ready;     /* All members of these gangs are queued. */
        struct list running;
        size_t n_queued; /* So many members are queued, in any gang. */
        uint64_t n_runs;
        uint64_t
            cluster_version; /* It starts at one, and grows whenever workers may have changed. */
        bool is_review_due;
    } gangs;

    /* Only graph/parents.c writes this part. */
    struct {
        struct id_map by_id;
        size_t n_seceded;
        uint64_t n_first_secessions;
        uint64_t progress; /* So many tasks had ended or first seceded at the last look. */
        int64_t next_look;
    } parents;

    /* Only graph/pacing.c writes this part. */
    struct {
        struct list all; /* The generations that have parents or paced tasks. */
        struct id_map by_key;
        int64_t next_due;
    } pacing;

    /* Only policy/queuing.c writes this part. */
    struct worker *reserved; /* This worker gets no other tasks, so a suspect can have it alone. */

    /* Only graph/windows.c writes this part. */
    struct list windows[EXECUTOR_COUNT][WINDOWS_CROWDED + 1];
    int64_t next_steal;
    int64_t steal_interval;

    /* Only observe/timeline.c writes this part. */
    struct timeline timeline;

    /* Only observe/errors.c writes this part. */
    struct recent_error errors[MAX_ERRORS]; /* The oldest error comes first. */
    size_t n_errors;
};

static inline void core_send_from(struct scheduler_core *core, const struct node *node,
                                  const struct message *message)
{
    core->options.send(core->options.context, node->connection, message);
}

/* Sends a `struct message`, which is built in place. Copying one that has just been written makes
 * the CPU wait for all earlier stores, and so for every cache miss among them. */
#define core_send(core, node, ...) core_send_from(core, node, (const struct message[]){__VA_ARGS__})

static inline void core_reply(struct scheduler_core *core, const struct client *client,
                              uint64_t request, cc_status status, struct bytes answer)
{
    core_send(core, &client->node, message_outcome(MESSAGE_REPLY, request, status, answer));
}

/* Notes a failed allocation, which ends the scheduler. Returns whether all went well. */
static inline bool core_check(struct scheduler_core *core, bool is_allocated)
{
    core->is_out_of_memory |= !is_allocated;
    return is_allocated;
}

/* Adds a record of zeros to the map. Returns NULL without memory. */
static inline void *core_add_record(struct scheduler_core *core, struct id_map *map, uint64_t id,
                                    size_t size)
{
    void *record = calloc(1, size);
    if (!core_check(core, record != NULL && id_map_put(map, id, record) == CC_OK)) {
        free(record);
        return NULL;
    }
    return record;
}

/* Returns room for `count` numbers, which lasts until the next call, or NULL without memory. */
static inline uint64_t *core_scratch(struct scheduler_core *core, size_t count)
{
    cc_status status = array_reserve(&core->scratch, &core->scratch_capacity, count);
    return core_check(core, status == CC_OK) ? core->scratch : NULL;
}

static inline void worklist_add(struct scheduler_core *core, struct worklist *worklist, uint64_t id)
{
    if (core_check(core, array_reserve(&worklist->ids, &worklist->capacity, worklist->count + 1) ==
                             CC_OK)) {
        worklist->ids[worklist->count++] = id;
    }
}

static inline void core_defer(struct scheduler_core *core, enum worklist_kind kind, uint64_t id)
{
    worklist_add(core, &core->worklists[kind], id);
}

/* Returns the newest id of the worklist, or zero if that is empty. */
static inline uint64_t core_take_deferred(struct scheduler_core *core, enum worklist_kind kind)
{
    struct worklist *worklist = &core->worklists[kind];
    return worklist->count != 0 ? worklist->ids[--worklist->count] : 0;
}

static inline void core_count(struct scheduler_core *core, enum counter counter)
{
    core->counters[counter]++;
}

/* Returns the bytes that count against `lineage_limit`. */
static inline uint64_t core_lineage_bytes(const struct scheduler_core *core)
{
    return core->lineage.task_bytes + core->objects.lineage_bytes + core->objects.backup_bytes +
           core->upload_bytes;
}

/* In a smaller cluster the records in use mostly stay in the CPU's cache. */
enum { LARGE_CLUSTER_WORKERS = 128 };

static inline bool core_is_large(const struct scheduler_core *core)
{
    return core->cluster.n_running_workers >= LARGE_CLUSTER_WORKERS;
}

static inline int64_t core_age(const struct scheduler_core *core)
{
    return MAX(core->now - core->options.started_at, 0);
}

/* Returns the time that counts against a timeout, which leaves out all that came before the
 * scheduler's last pause. */
static inline int64_t core_time_since(const struct scheduler_core *core, int64_t instant)
{
    return core->now - MAX(instant, core->resumed_at);
}

/* Returns how long the scheduler keeps trying what fails for no known reason. By then a worker
 * that has died has been noticed. */
static inline int64_t core_retry_timeout(const struct scheduler_core *core)
{
    return 2 * MIN(core->options.heartbeat_timeout, INT64_MAX / 8);
}
