/* Updates the records of tasks, and keeps the graph's counts and lists in step with them. */
#include "scheduler/core/model/task.h"

#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/node.h"

#include <assert.h>

bool task_is_repeatable(const struct task *task)
{
    return !task_has_unrepeatable_function(task) &&
           !task_has_flag(task, TASK_MAKES_ACTOR | TASK_IS_METHOD);
}

struct task *task_create(struct scheduler_core *core, const struct task *header)
{
    struct task *task = mpool_get(&core->tasks.records, task_size(header));
    if (!core_check(core, task != NULL)) {
        return NULL;
    }
    *task = *header;
    task->order = core->tasks.n_created++ & ((UINT64_C(1) << 40) - 1);
    list_append(&core->tasks.waiting, &task->link);
    core->tasks.counts[TASK_WAITING]++;
    task->function->n_tasks[TASK_WAITING]++;
    return task;
}

void task_set_state(struct scheduler_core *core, struct task *task, enum task_state state)
{
    assert(task->state != TASK_ENDED && core->tasks.counts[task->state] != 0);
    if (task->is_member) {
        gang_note_state(core, task, state);
    }
    core->tasks.counts[task->state]--;
    task->function->n_tasks[task->state]--;
    if (task->state == TASK_WAITING) {
        list_remove(&task->link);
    }
    if (state == TASK_WAITING) {
        list_append(&core->tasks.waiting, &task->link);
    }
    task->state = state & 7U;
    if (state != TASK_ENDED) {
        core->tasks.counts[state]++;
        task->function->n_tasks[state]++;
    }
}

struct task *task_find(const struct scheduler_core *core, uint64_t id)
{
    const struct object *output = id_table_get(&core->objects.by_id, id);
    return output != NULL ? output->producer : NULL;
}

struct task *task_find_sent(const struct scheduler_core *core, uint64_t id,
                            const struct worker *worker)
{
    struct task *task = task_find(core, id);
    bool is_sent = task != NULL && task->id == id && task->window != NULL;
    return is_sent && task->window->worker == worker ? task : NULL;
}

void task_link_inputs(struct scheduler_core *core, struct task *task)
{
    for (size_t i = 0; i < task->n_inputs; i++) {
        struct object *input = task->inputs[i].object;
        list_append(&input->readers, &task->inputs[i].link);
        input->n_unsent_readers++;
        if (input->state == OBJECT_FAILED) {
            core_defer(core, WORKLIST_FAILING, task->id);
        }
    }
}

void task_free(struct scheduler_core *core, struct task *task)
{
    assert(task->state == TASK_ENDED && !task->is_in_heap);
    mpool_put(&core->tasks.records, task, task_size(task));
}

bool task_has_worker_left(const struct scheduler_core *core, const struct task *task)
{
    bool has_worker = !task_is_pinned(task);
    for (size_t i = 0; i < task->n_workers; i++) {
        has_worker |= node_find_worker(core, task_workers(task)[i]) != NULL;
    }
    return has_worker;
}
