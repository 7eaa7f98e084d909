/* Counts what each task waits for before it can be queued. An unsent task waits for a place for
 * each input, for the actor's previous method, and for the end of a backoff. Each of these is
 * counted once in `n_awaited`. At zero the task is queued, and it stops being queued if the count
 * rises again. */
#include "scheduler/core/graph/readiness.h"

#include "scheduler/core/model/task.h"
#include "scheduler/core/model/task_queue.h"

static struct task *task_of(const struct list *edge)
{
    return CONTAINER_OF(edge, struct edge, link)->task;
}

/* An actor's readers are its methods, in order. Each waits until the one before has been sent. */
static bool is_held_by_earlier_method(const struct edge *edge)
{
    const struct list *earlier = edge->link.previous;
    return earlier != &edge->object->readers && task_holds_next_method(task_of(earlier));
}

static void set_count(struct scheduler_core *core, struct task *task, uint32_t n_awaited)
{
    task->n_awaited = n_awaited;
    if (n_awaited != 0 && task->state == TASK_QUEUED) {
        task_set_state(core, task, TASK_WAITING);
    } else if (n_awaited == 0 && task->state == TASK_WAITING) {
        task_set_state(core, task, TASK_QUEUED);
        task_queue_add(core, task);
    }
}

void readiness_count(struct scheduler_core *core, struct task *task)
{
    uint32_t n_awaited = task->is_backing_off;
    for (size_t i = 0; i < task->n_inputs; i++) {
        n_awaited += !task->inputs[i].object->is_placed;
    }
    n_awaited += task_actor(task) != NULL && is_held_by_earlier_method(task_actor(task));
    task->is_deferred = false;
    set_count(core, task, n_awaited);
}

void readiness_change(struct scheduler_core *core, struct task *task, int change)
{
    if (task_is_unsent(task)) {
        set_count(core, task, task->n_awaited + (uint32_t)change);
    }
}

/* An object's readers can be sent as soon as its place is known, without waiting for it to
 * exist. A member's output does not count until its whole gang has succeeded. */
static bool has_place(const struct object *object)
{
    return !object->is_last_use_sent && !(object->is_too_large_to_copy && object->is_consumed) &&
           (object->state == OBJECT_FINISHED ||
            (object->state == OBJECT_PENDING && object->is_being_made &&
             object->producer->state == TASK_SENT && !object->producer->is_member));
}

/* A task that reads the object many times has those edges side by side, and is counted once. */
void readiness_count_readers(struct scheduler_core *core, const struct object *object)
{
    const struct task *last = NULL;
    LIST_FOR_EACH (link, &object->readers) {
        if (task_of(link) != last && task_is_unsent(task_of(link))) {
            readiness_count(core, task_of(link));
        }
        last = task_of(link);
    }
}

void readiness_review(struct scheduler_core *core, struct object *object)
{
    if (object->is_placed == has_place(object)) {
        return;
    }
    object->is_placed = !object->is_placed;
    if (object->n_unsent_readers == 0) {
        return;
    }
    LIST_FOR_EACH (link, &object->readers) {
        struct task *reader = task_of(link);
        if (reader->is_deferred || object->is_actor) {
            readiness_count_readers(core, object);
            return;
        }
        readiness_change(core, reader, object->is_placed ? -1 : +1);
    }
}

bool readiness_defer(struct scheduler_core *core, struct task *task)
{
    uint32_t n_pending = 0;
    for (size_t i = 0; i < task->n_inputs; i++) {
        struct object *input = task->inputs[i].object;
        if (input->state == OBJECT_PENDING) {
            input->has_deferred_readers = true;
            n_pending++;
        }
    }
    task->is_deferred = n_pending != 0;
    set_count(core, task, n_pending);
    return task->is_deferred;
}

void readiness_resume_deferred(struct scheduler_core *core, struct object *object)
{
    object->has_deferred_readers = false;
    LIST_FOR_EACH (link, &object->readers) {
        if (task_of(link)->is_deferred) {
            readiness_change(core, task_of(link), -1);
        }
    }
}

void readiness_release_next_method(struct scheduler_core *core, const struct task *task)
{
    const struct edge *edge = task_actor(task);
    if (edge != NULL && edge->link.next != &edge->object->readers &&
        !is_held_by_earlier_method(edge)) {
        readiness_change(core, task_of(edge->link.next), -1);
    }
}
