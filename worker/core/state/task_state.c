/* Changes the states of tasks, and orders the memory queue: by rank, except that a task that frees
 * as much as it takes goes first, and one that has met a full disk goes last. */
#include "worker/core/state/task_state.h"

#include "worker/core/state/footprint.h"
#include "worker/core/state/ready_queue.h"
#include "worker/core/state/value_queue.h"

#include <assert.h>

/* At most this many tasks in a row may jump the memory queue. */
enum { MAX_OVERTAKERS = 64 };

#define FIRST_PLACE 0
#define LAST_PLACE UINT64_MAX

/* Returns whether the task must go through the memory queue even if there is room. */
static bool needs_memory_queue(const struct worker_core *core, const struct local_task *task)
{
    for (size_t i = 0; core_may_need_loads(core) && i < task->job.n_inputs; i++) {
        if (local_task_needs_load(task, local_task_input(task, i))) {
            return true;
        }
    }
    return task->mode == RUN_MODE_EXCLUSIVE;
}

static uint64_t choose_place(struct worker_core *core, const struct local_task *task)
{
    if (task->has_yielded) {
        return LAST_PLACE;
    }
    if (core->queues.n_overtakers < MAX_OVERTAKERS && !needs_memory_queue(core, task) &&
        footprint_growth(task) == 0) {
        core->queues.n_overtakers++;
        return FIRST_PLACE;
    }
    return task->rank + 1;
}

static void join_memory_queue(struct worker_core *core, struct local_task *task)
{
    struct list *queue = &core->queues.memory[local_task_kind(task)];
    struct list *successor = queue;
    task->place = choose_place(core, task);
    if (!list_is_empty(queue) && local_task_of(queue->previous)->place > task->place) {
        for (successor = queue->next; local_task_of(successor)->place <= task->place;) {
            successor = successor->next;
        }
    }
    list_insert_before(successor, &task->link);
}

void task_state_set(struct worker_core *core, struct local_task *task, enum local_task_state state)
{
    assert(task->state != LOCAL_TASK_GONE);
    struct list *lists[LOCAL_TASK_GONE + 1] = {[LOCAL_TASK_WAITING] = &core->queues.waiting,
                                               [LOCAL_TASK_READY] = &core->queues.waiting,
                                               [LOCAL_TASK_CONSTRAINED] = &core->queues.constrained,
                                               [LOCAL_TASK_HELD_BACK] = &core->queues.held_back,
                                               [LOCAL_TASK_FAILING] = &core->queues.failing,
                                               [LOCAL_TASK_LAUNCHED] = &core->queues.launched};
    if (state == LOCAL_TASK_READY && needs_memory_queue(core, task)) {
        state = LOCAL_TASK_NEEDS_MEMORY;
    }
    if (task == core->queues.front) {
        core->queues.front = NULL;
    }
    core_request_dispatch(core);
    core->queues.n_constrained +=
        (size_t)((state == LOCAL_TASK_CONSTRAINED) - (task->state == LOCAL_TASK_CONSTRAINED));
    core->queues.n_held_back +=
        (size_t)((state == LOCAL_TASK_HELD_BACK) - (task->state == LOCAL_TASK_HELD_BACK));
    core->queues.n_needing_memory +=
        (size_t)((state == LOCAL_TASK_NEEDS_MEMORY) - (task->state == LOCAL_TASK_NEEDS_MEMORY));
    task->state = state;
    list_remove(&task->link);
    if (lists[state] != NULL) {
        list_append(lists[state], &task->link);
    }
    if (state == LOCAL_TASK_READY) {
        ready_queue_add(core, task);
    } else if (state == LOCAL_TASK_NEEDS_MEMORY) {
        join_memory_queue(core, task);
    }
}

void task_state_note_admission(struct worker_core *core, const struct local_task *task)
{
    if (task->place != FIRST_PLACE) {
        core->queues.n_overtakers = 0;
    }
}

void task_state_note_move(struct worker_core *core, const struct local_object *object)
{
    LIST_FOR_EACH (link, &object->readers) {
        struct local_task *task = CONTAINER_OF(link, struct task_input, link)->task;
        if (local_task_needs_load(task, object)
                ? task->state == LOCAL_TASK_READY
                : task->state == LOCAL_TASK_NEEDS_MEMORY && task != core->queues.front &&
                      !needs_memory_queue(core, task)) {
            task_state_set(core, task, LOCAL_TASK_READY);
        }
    }
}

static bool can_read(const struct local_task *task, const struct task_input *edge,
                     const struct local_object *object)
{
    if (object->is_actor && (object->readers.next != &edge->link || object->n_pins != 0 ||
                             (task->is_blocking && object->n_jobs != 0))) {
        return false;
    }
    /* The output of a task that consumes the object is reserved by that object's size. */
    bool needs_size = edge == task->inputs && local_task_consumes(task);
    if (object->state == LOCAL_OBJECT_ENQUEUED) {
        return task->job.is_pipelined && !needs_size &&
               local_task_read_tier(task, object) == object->home;
    }
    return object->state == LOCAL_OBJECT_PRESENT ||
           (object->state == LOCAL_OBJECT_LAUNCHED && !task->is_blocking &&
            !(needs_size && object->is_size_late));
}

void task_state_review_input(struct worker_core *core, struct task_input *edge,
                             struct local_object *object)
{
    struct local_task *task = edge->task;
    if (task->state == LOCAL_TASK_FAILING) {
        return;
    }
    if (task->job.value_type != NULL) {
        atomic_store_explicit(&object->content.has_reader, true, memory_order_relaxed);
    }
    bool lacks_bytes = local_task_lacks_bytes(edge, object);
    if (object->state == LOCAL_OBJECT_FAILED || (lacks_bytes && object->is_immovable)) {
        task_state_set(core, task, LOCAL_TASK_FAILING);
    } else if (lacks_bytes && object->state == LOCAL_OBJECT_PRESENT) {
        value_queue_serialize(core, object);
    } else if (!lacks_bytes && !edge->is_met && can_read(task, edge, object)) {
        edge->is_met = true;
        if (--task->n_unmet == 0) {
            task_state_set(core, task, LOCAL_TASK_READY);
        }
    }
}

void task_state_wake_readers(struct worker_core *core, struct local_object *object)
{
    LIST_FOR_EACH (link, &object->readers) {
        task_state_review_input(core, CONTAINER_OF(link, struct task_input, link), object);
        if (object->is_actor && object->state != LOCAL_OBJECT_FAILED) {
            return;
        }
    }
}

void task_state_put_out_of_turn(struct worker_core *core, struct local_task *task)
{
    task->is_out_of_turn = true;
    task_state_set(core, task, LOCAL_TASK_FAILING);
}
