/* Checks a cc_task as far as is possible without a client, and turns it into a SUBMIT message. */
#pragma once

#include "common/protocol/message.h"
#include "common/protocol/resources.h"
#include "worker/interface/job.h"

#include <cudacluster/task.h>

/* A spec points into itself, so it must not be moved. */
struct task_spec {
    cc_task task;
    const cc_future *item; /* Unless it is NULL, this input goes before the task's own. */
    struct task_extras extras;
    struct message message; /* The message lacks only its id and inputs. */
    bool passes_credit;
    char resources[RESOURCES_TEXT_SIZE];
};

/* These are what calls such as cc_map() and cc_create_actor() add to the caller's task. */
struct task_additions {
    const cc_future *item;
    const cc_worker_id *worker;
    bool makes_actor;
    bool passes_credit; /* The task is submitted however far ahead the client is. */
    size_t gang_size;
    cc_future gang; /* This is the first future of the gang, or zero for its first member. */
};

cc_status task_spec_read(struct task_spec *spec, const cc_task *task,
                         struct task_additions additions);

/* Checks the size of an object, which the message calls `what`. */
cc_status task_spec_check_size(size_t size, const char *what);

/* Checks the length of a key or a name, which the message calls `what`. */
cc_status task_spec_read_key(const char *text, const char *what, struct bytes *key);

/* Gives a task the options from which these extras were made. */
void task_spec_restore_options(cc_task *task, const struct task_extras *extras);

/* Counts the inputs that the task's function sees. */
static inline size_t task_spec_n_inputs(const struct task_spec *spec)
{
    return spec->task.n_inputs + (spec->item != NULL);
}

static inline cc_future task_spec_input(const struct task_spec *spec, size_t index)
{
    if (spec->item == NULL) {
        return spec->task.inputs[index];
    }
    return index == 0 ? *spec->item : spec->task.inputs[index - 1];
}

static inline bool task_spec_consumes(const struct task_spec *spec)
{
    return (spec->extras.flags & TASK_CONSUMES) != 0;
}

/* Makes the task a child of a running one. Its priority then counts from
 * just above its parent's, so it runs before the parent's siblings. */
void task_spec_set_parent(struct task_spec *spec, const struct job *parent);
