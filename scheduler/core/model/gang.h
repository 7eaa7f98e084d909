/* The records of gangs. Each member is a task of the graph, and its gang ties it to the others.
 *
 *     IDLE --> GATHERING --> RUNNING --> IDLE, with all members finished
 *                  |            |
 *                  +--> ABORTING <--+ --> IDLE, to run again or to fail
 *
 * A run holds a worker for each member from GATHERING until it is IDLE again. */
#pragma once

#include "scheduler/core/model/state.h"

enum gang_phase {
    GANG_IDLE,
    GANG_GATHERING, /* The members were sent, and some still lack inputs, memory or a thread. */
    GANG_RUNNING,
    GANG_ABORTING
};

struct gang_member {
    struct gang *gang;
    struct task *task;     /* It is NULL before the task has come, and once it is forgotten. */
    struct worker *worker; /* It is NULL outside a run, and if the worker has left. */
    struct list link;      /* This links that worker's `members`. */
    bool is_ready;
    bool is_done;    /* The task has succeeded, and stays in its window until the others have. */
    bool is_awaited; /* The worker has not answered the abort, so it may be dead. */
    /* The member has failed in this run for a reason of its own, as `why` says. */
    cc_status status;
    struct blob *why;
};

struct gang {
    struct list link;     /* This links the `ready` gangs, or its client's `open_gangs`. */
    struct list run_link; /* This links the `running` gangs. */
    uint64_t id;          /* This is the id of the first member. */
    uint32_t size;
    uint32_t n_joined;
    uint32_t n_tasks[TASK_ENDED];
    uint16_t level; /* This is the members' level of nesting. */
    enum gang_phase phase;
    bool is_dissolved;       /* The gang has failed or lost its lineage, and never runs again. */
    uint64_t unplaceable_in; /* In this version of the cluster, it had too few workers. */
    uint32_t n_failures;     /* So many runs have been repeated for a member's `retries`. */
    uint32_t n_breakdowns;   /* So many in a row have ended in CC_ERROR_LOST with no death. */

    struct gang_run {
        uint64_t number;
        uint32_t n_ready;
        uint32_t n_done;
        bool has_started;
        bool has_seceded;
        bool has_lost_worker;
        uint32_t retries; /* The member that caused the abort has this many. */
        int64_t aborted_at;
    } run;

    cc_status status; /* These two are the cause of the abort, or of the gang's failure. */
    struct blob *why;
    struct gang_member members[];
};

#define GANG_FOR_EACH(member, gang) \
    for (struct gang_member * (member) = (gang)->members; \
         (member) != (gang)->members + (gang)->size; (member)++)

static inline struct gang_member *gang_member_of(const struct scheduler_core *core,
                                                 const struct task *task)
{
    return id_map_get(&core->gangs.members, task->id);
}

/* Returns NULL unless the task is a member. */
static inline struct gang *gang_of(const struct scheduler_core *core, const struct task *task)
{
    return task->is_member ? gang_member_of(core, task)->gang : NULL;
}

/* Returns the member after `task`, going round, or NULL if that is `first`. */
struct task *gang_next_task(const struct scheduler_core *core, const struct task *task,
                            const struct task *first);

/* Visits a task, and the other members if it is in a gang. The body must not free any of them. */
#define GANG_FOR_EACH_TASK(each, core, first) \
    for (struct task * (each) = (first); (each) != NULL; \
         (each) = (each)->is_member ? gang_next_task(core, each, first) : NULL)

/* Fails unless the submit begins a gang, or continues one that the client has begun. */
cc_status gang_check_submit(const struct client *client, const struct message_submit *submit,
                            unsigned flags);

/* Makes a new task the next member of its gang. */
void gang_join(struct scheduler_core *core, struct client *client, struct task *task,
               const struct message_submit *submit);

/* Fails the gangs that a client which has left did not submit whole. */
void gang_remove_client(struct scheduler_core *core, struct client *client);

/* Call it before a member's state changes. The gang is freed with its last task. */
void gang_note_state(struct scheduler_core *core, const struct task *task, enum task_state state);

void gang_set_cause(struct gang *gang, cc_status status, struct blob *why);

/* Dissolves the gang, and lists its members as failing. Only the first failure counts. */
void gang_fail(struct scheduler_core *core, struct gang *gang, cc_status status, struct blob *why);

/* Begins a run on the members' `worker`s. */
void gang_begin_run(struct scheduler_core *core, struct gang *gang);
void gang_end_run(struct scheduler_core *core, struct gang *gang);

/* Says whether gangs_dispatch() has anything new to look at. */
void gang_set_review_due(struct scheduler_core *core, bool is_due);

/* Call it when the workers, or the functions that they have, may have changed. */
void gang_note_cluster_change(struct scheduler_core *core);

static inline bool gang_is_unplaceable(const struct scheduler_core *core, const struct gang *gang)
{
    return gang->unplaceable_in == core->gangs.cluster_version;
}
