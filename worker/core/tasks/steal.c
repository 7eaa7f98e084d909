/* Hands a task that has not started back to the scheduler, with its dependents here, which would
 * only wait for it. Their outputs stay as expected objects, since the scheduler may have sent more
 * readers meanwhile: it will have each fetched, made here after all, or forgotten. */
#include "worker/core/tasks/steal.h"

#include "common/base/array.h"
#include "worker/core/tasks/local_tasks.h"

#include <stdlib.h>

struct stolen {
    uint64_t *ids;
    size_t count;
    size_t capacity;
};

/* A task stays if it belongs to an actor or a gang, is about to fail, or has outputs to discard. */
static void add(struct worker_core *core, struct local_task *task, struct stolen *stolen)
{
    if (task != NULL && !task->is_stolen && task->state != LOCAL_TASK_FAILING &&
        task->discards == NULL && task->job.member == NULL &&
        (task->job.extras->flags & (TASK_MAKES_ACTOR | TASK_IS_METHOD)) == 0 &&
        core_check(core, array_reserve(&stolen->ids, &stolen->capacity, stolen->count + 1))) {
        task->is_stolen = true;
        stolen->ids[stolen->count++] = task->id;
    }
}

static int compare_ids(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

void steal_task(struct worker_core *core, uint64_t id)
{
    struct stolen stolen = {0};
    add(core, local_tasks_find(core, id), &stolen);
    for (size_t n = 0; n < stolen.count; n++) {
        const struct local_task *task = local_tasks_find(core, stolen.ids[n]);
        for (size_t i = 0; i < task->job.n_outputs; i++) {
            LIST_FOR_EACH (link, &local_task_output(task, i)->readers) {
                add(core, CONTAINER_OF(link, struct task_input, link)->task, &stolen);
            }
        }
    }
    if (stolen.count != 0) {
        qsort(stolen.ids, stolen.count, sizeof *stolen.ids, compare_ids);
    }
    for (size_t n = 0; n < stolen.count; n++) {
        struct local_task *task = local_tasks_find(core, stolen.ids[n]);
        /* The task's inputs now have a reader elsewhere. */
        for (size_t i = 0; i < (size_t)task->job.n_inputs + task->job.n_outputs; i++) {
            struct local_object *object = local_task_input(task, i);
            object->is_last_use = object->is_forgotten;
        }
        local_tasks_unlink(core, task);
        local_tasks_destroy(core, task);
    }
    core_send(core, (struct message){MESSAGE_STOLEN, .stolen = {id, {stolen.ids, stolen.count}}});
    free(stolen.ids);
}
