/* Finishes, fails, releases and drops objects. Only the scheduler frees objects. It tells a worker
 * to forget an object, or that the tasks which the worker already has are the object's last
 * readers. */
#include "scheduler/core/graph/objects.h"

#include "scheduler/core/graph/attempts.h"
#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/put_backups.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/replicas.h"
#include "scheduler/core/graph/saves.h"
#include "scheduler/core/model/backoff.h"
#include "scheduler/core/model/key_table.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/reference.h"

/* Freeing a smaller object a little sooner is not worth a message. A live value always is, since
 * its last reader needs no copy of it. */
#define LAST_USE_MIN_SIZE (16 * KIB)

#define KEYED_LAST_USE_MIN_SIZE MIB
#define KEYED_LAST_USE_TIME_PER_BYTE 5 /* nanoseconds */

void objects_finish(struct scheduler_core *core, struct object *object)
{
    if (object->state != OBJECT_PENDING) {
        return;
    }
    if (object->has_deferred_readers) {
        readiness_resume_deferred(core, object);
    }
    object->state = OBJECT_FINISHED;
    readiness_review(core, object);
    if (object->is_being_located) {
        replicas_answer_client(core, object);
    }
    if (!object->is_announced) {
        object->is_announced = true;
        reference_tell_all(core, object);
    }
}

void objects_fail(struct scheduler_core *core, struct object *object, cc_status status,
                  struct blob *why)
{
    if (object->state == OBJECT_FAILED) {
        return;
    }
    if (object->origin == ORIGIN_PUT) {
        put_backups_end_upload(core, object);
        backoff_forget(core, object->id);
    }
    object->state = OBJECT_FAILED;
    object->status = (uint8_t)status;
    object_forget_requests(object);
    object_set_content(core, object, why);
    if (!object->is_announced || !object->is_released) {
        reference_tell_all(core, object);
    }
    LIST_FOR_EACH (link, &object->readers) {
        core_defer(core, WORKLIST_FAILING, CONTAINER_OF(link, struct edge, link)->task->id);
    }
}

void objects_set_last_use(struct scheduler_core *core, struct object *object, bool is_sent)
{
    object->is_last_use_sent = is_sent;
    for (struct replica *replica = object->replicas; replica; replica = replica->next) {
        object_set_replica_expiring(replica, is_sent);
    }
    readiness_review(core, object);
}

void objects_release(struct scheduler_core *core, struct object *object)
{
    object->is_released = true;
    object_forget_requests(object);
    lineage_review(core, object);
    objects_review(core, object);
}

/* All readers of the object must have been sent. One may be on a worker whose fetch has failed, or
 * read an earlier attempt. A member of a gang may have to read it again after it has run. */
static bool is_read_only_at(const struct object *object, const struct worker *worker)
{
    LIST_FOR_EACH (link, &object->readers) {
        const struct task *reader = CONTAINER_OF(link, struct edge, link)->task;
        if (reader->window->worker != worker || reader->has_old_input || reader->is_member) {
            return false;
        }
    }
    return true;
}

/* A key is not known after its object's last use has been sent. That pays only for an object which
 * is large, and which takes not much longer to make than to copy. */
static bool is_key_worth_keeping(const struct object *object, const struct worker *holder)
{
    if (!object->has_key || object->is_consumed || object->producer == NULL) {
        return false;
    }
    const struct function *function = object->producer->function;
    uint64_t size =
        object->size == 0 && object->is_being_made ? function->output_size : object->size;
    return size < KEYED_LAST_USE_MIN_SIZE ||
           (uint64_t)function->estimates[holder->device].span / KEYED_LAST_USE_TIME_PER_BYTE > size;
}

/* The worker may drop the bytes as soon as its readers are launched. So there must be no reader
 * that could still move: to a worker that has dropped them, or from one that is about to. */
static bool may_send_last_use(const struct object *object)
{
    const struct replica *replica = object->replicas;
    bool is_worth_it = object->size >= LAST_USE_MIN_SIZE || object->is_consumed ||
                       (object_may_be_live(object) && !list_is_empty(&object->readers));
    return is_worth_it && object->is_placed &&
           (object->sharing == NULL || !object->sharing->may_be_held_again) && replica != NULL &&
           replica->next == NULL && replica->worker->n_steal_requests == 0 &&
           !is_key_worth_keeping(object, replica->worker) &&
           is_read_only_at(object, replica->worker);
}

static void keep_as_lineage_only(struct scheduler_core *core, struct object *object)
{
    replicas_drop_all(core, object);
    if (object->has_key) {
        key_table_remove(core, object);
    }
    if (object->origin == ORIGIN_PUT) {
        backoff_forget(core, object->id);
    }
    if (reference_contents(core, object->id) != NULL) {
        core_defer(core, WORKLIST_EMPTIED, object->id);
    }
    if (object->state == OBJECT_FINISHED && !object_has_backup(object)) {
        object->state = OBJECT_MISSING;
    }
    readiness_review(core, object);
    object_set_lineage_only(core, object, true);
    lineage_review(core, object);
}

void objects_review(struct scheduler_core *core, struct object *object)
{
    if (object->is_being_saved) {
        saves_review(core, object);
    }
    if (!object->is_placed) {
        attempts_review(core, object);
    }
    if (object->is_released && object->is_being_made) {
        lineage_review_producer(core, object);
    }
    if (!object->is_released || object->n_unsent_readers != 0 || object->n_fetching != 0 ||
        object->is_being_saved || object_is_being_put(object)) {
        return;
    }
    if (!object->is_being_made && list_is_empty(&object->readers)) {
        keep_as_lineage_only(core, object);
    } else if (may_send_last_use(object)) {
        const struct worker *holder = object->replicas->worker;
        objects_set_last_use(core, object, true);
        core_send(
            core, &holder->node,
            (struct message){MESSAGE_LAST_USE, .last_use = {object->id, holder->n_rescheduled}});
    }
}
