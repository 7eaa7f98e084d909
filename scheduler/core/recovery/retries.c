/* Retries tasks and puts after a failed fetch. A fetch can fail before the scheduler knows why: its
 * holder may have died unnoticed, or the network between two workers may be down. The task or put
 * then backs off, for longer each time, and fails with the last error at core_retry_timeout(). */
#include "scheduler/core/recovery/retries.h"

#include "scheduler/core/graph/attempts.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/puts.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/model/backoff.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/recovery/recovery.h"

/* After this many tries a task goes to where its inputs are, however busy that worker is. */
enum { TRIES_BEFORE_AVOIDING_FETCHES = 3 };

static bool has_lost_input(const struct task *task)
{
    for (size_t i = 0; i < task->n_inputs; i++) {
        const struct object *input = task->inputs[i].object;
        if (!input->is_placed && !input->is_last_use_sent && !input->is_actor) {
            return true;
        }
    }
    return false;
}

void retries_reschedule(struct scheduler_core *core, struct task *task, struct blob *why)
{
    if (task_actor(task) != NULL) {
        attempts_interrupt_actor(core, task);
    }
    bool is_explained = task->has_old_input || has_lost_input(task);
    if (!task->is_cancelled && !is_explained) {
        task->has_retry_state = true;
        task->awaits_worker = false;
        task->is_backing_off = backoff_begin(core, task->id);
    }
    if (task->is_cancelled || (!is_explained && !task->is_backing_off)) {
        tasks_fail(core, task, CC_ERROR_LOST, why);
        return;
    }
    struct retry_state *retry = id_map_get(&core->retries.states, task->id);
    if (retry != NULL) {
        retry->n_tries = is_explained ? 0 : retry->n_tries;
        task->avoids_fetches = retry->n_tries >= TRIES_BEFORE_AVOIDING_FETCHES;
    }
    recovery_resend(core, task);
}

void retries_wake(struct scheduler_core *core, int64_t due)
{
    struct list ended;
    backoff_take_due(core, due, &ended);
    for (struct list *link; (link = list_pop(&ended)) != NULL;) {
        struct retry_state *retry = CONTAINER_OF(link, struct retry_state, link);
        struct object *object = id_table_get(&core->objects.by_id, retry->id);
        const struct client *client = node_find_client(core, object->owner);
        if (object->producer != NULL) {
            object->producer->is_backing_off = false;
            readiness_change(core, object->producer, -1);
        } else if (object_is_being_put(object) && client != NULL && client->node.is_silent) {
            /* Nobody can fetch a put while its client is stopped, so those tries do not count. */
            backoff_restart(core, retry->id);
        } else {
            puts_retry(core, object, retry);
            objects_review(core, object);
        }
    }
}
