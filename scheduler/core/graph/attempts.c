/* An object keeps its id when it is made again, and gets the next attempt number. Fetches and the
 * reports on replicas carry that number, so nothing waits for the uses of an earlier attempt.
 *
 * A task that was sent to read an earlier attempt stays with its worker, since it may be running.
 * It ends as usual if the worker had the object, and otherwise comes back. So no task is ever on
 * two workers, and its own reports need no number.
 *
 * An actor's number also counts its interruptions. When a method lacks an input, the worker fails
 * the later ones and raises the number, and so fails those that are on their way too. */
#include "scheduler/core/graph/attempts.h"

#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/model/object.h"

static struct task *reader_of(const struct list *edge)
{
    return CONTAINER_OF(edge, struct edge, link)->task;
}

/* Marks the object's readers that have been sent, from the edge `first` on. */
static void raise_attempt(struct scheduler_core *core, struct object *object,
                          const struct list *first)
{
    object->attempt++;
    for (const struct list *link = first; link != &object->readers; link = link->next) {
        struct task *reader = reader_of(link);
        if (reader->window != NULL) {
            reader->has_old_input = true;
            reader->is_out_of_turn |= object->is_actor;
        }
    }
    readiness_review(core, object);
    if (object->is_actor) {
        readiness_count_readers(core, object);
    }
}

void attempts_begin_next(struct scheduler_core *core, struct object *object)
{
    replicas_drop_all(core, object);
    raise_attempt(core, object, object->readers.next);
}

void attempts_interrupt_actor(struct scheduler_core *core, struct task *method)
{
    if (!method->is_out_of_turn) {
        const struct edge *edge = task_actor(method);
        method->is_out_of_turn = true;
        raise_attempt(core, edge->object, edge->link.next);
    }
}

void attempts_set_missing(struct scheduler_core *core, struct object *object, struct blob *why)
{
    object->state = OBJECT_MISSING;
    object_set_content(core, object, why);
    readiness_review(core, object);
}

/* An object that cannot be made again is not given up while a reader may yet come back with it. */
static bool may_give_up(const struct object *object)
{
    if (object->producer != NULL || object_has_backup(object)) {
        return true;
    }
    LIST_FOR_EACH (link, &object->readers) {
        if (reader_of(link)->state == TASK_SENT) {
            return false;
        }
    }
    return true;
}

void attempts_review(struct scheduler_core *core, struct object *object)
{
    /* The worker drops the object after its last use, and now it has another reader. */
    if (object->is_last_use_sent && object->n_unsent_readers != 0 &&
        object->state == OBJECT_FINISHED && !object->is_being_made && may_give_up(object)) {
        if (!object_has_backup(object)) {
            attempts_set_missing(core, object, NULL);
        }
        attempts_begin_next(core, object);
    }
    if (object_is_needed_again(object)) {
        core_defer(core, WORKLIST_MISSING, object->id);
    }
}
