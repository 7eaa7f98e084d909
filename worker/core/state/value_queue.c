/* Queues value jobs. They start at the end of a dispatch, so asking for one changes nothing else.
 */
#include "worker/core/state/value_queue.h"

#include <assert.h>

static void add(struct worker_core *core, struct live_value *value, enum value_job job)
{
    assert(value->job == VALUE_JOB_NONE);
    value->job = job;
    list_append(&core->value_jobs.due, &value->due_link);
    core->value_jobs.count++;
}

void value_queue_serialize(struct worker_core *core, struct local_object *object)
{
    assert(object->is_live_only);
    struct live_value *value = local_object_live(object);
    if (!object->is_immovable && value->job == VALUE_JOB_NONE) {
        object->n_pins++;
        add(core, value, VALUE_JOB_SERIALIZE);
    }
}

/* A value that has had its last use may be taken by its reader at any time. */
bool value_queue_retry(struct worker_core *core)
{
    bool has_any = false;
    LIST_FOR_EACH (link, &core->values.all) {
        struct live_value *value = CONTAINER_OF(link, struct live_value, link);
        struct local_object *object = value->object;
        if (object == NULL || !object->is_to_retry) {
            continue;
        }
        has_any = true;
        if (value->job == VALUE_JOB_NONE && !object->is_last_use && !object->content.may_be_taken) {
            object->n_pins++;
            add(core, value, VALUE_JOB_SERIALIZE);
        }
    }
    return has_any;
}

void value_queue_destroy(struct worker_core *core, struct live_value *value)
{
    add(core, value, VALUE_JOB_DESTROY);
}

struct live_value *value_queue_next(struct worker_core *core)
{
    struct list *link = list_pop(&core->value_jobs.due);
    return link != NULL ? CONTAINER_OF(link, struct live_value, due_link) : NULL;
}

void value_queue_end_job(struct worker_core *core, struct live_value *value)
{
    list_remove(&value->due_link);
    value->job = VALUE_JOB_NONE;
    core->value_jobs.count--;
}
