/* Hands out named resources. Tasks that wait for one get it in order, so that small needs cannot
 * starve a large one. Jobs that rejoin come first. The scheduler sends only tasks for which the
 * worker has enough in all. */
#include "worker/core/state/local_resources.h"

#include "common/base/array.h"
#include "common/protocol/resources.h"
#include "worker/core/state/task_state.h"

cc_status local_resources_create(struct worker_core *core, struct bytes resources)
{
    size_t capacity = 0;
    for (struct resource resource; resources_next(&resources, &resource);) {
        TRY(array_reserve(&core->resources.table, &capacity, core->resources.count + 1));
        core->resources.table[core->resources.count++] =
            (struct local_resource){resource.name, resource.amount, resource.amount};
    }
    return CC_OK;
}

uint64_t local_resources_amount(const struct local_resource *resource, struct bytes needs)
{
    for (struct resource need; resources_next(&needs, &need);) {
        if (bytes_equal(need.name, resource->name)) {
            return need.amount;
        }
    }
    return 0;
}

bool local_resources_take(struct worker_core *core, struct local_task *task)
{
    if (task->resources.size == 0 || task->has_resources) {
        return true;
    }
    task->has_resources = true;
    for (size_t i = 0; i < core->resources.count; i++) {
        const struct local_resource *resource = &core->resources.table[i];
        task->has_resources &= local_resources_amount(resource, task->resources) <=
                               (resource->is_awaited ? 0 : resource->free);
    }
    for (size_t i = 0; i < core->resources.count; i++) {
        struct local_resource *resource = &core->resources.table[i];
        uint64_t amount = local_resources_amount(resource, task->resources);
        if (task->has_resources) {
            resource->free -= amount;
        } else {
            resource->is_awaited |= amount != 0;
        }
    }
    return task->has_resources;
}

void local_resources_release(struct worker_core *core, struct local_task *task)
{
    if (task->resources.size == 0) {
        return;
    }
    for (size_t i = 0; i < core->resources.count; i++) {
        struct local_resource *resource = &core->resources.table[i];
        resource->free +=
            task->has_resources ? local_resources_amount(resource, task->resources) : 0;
        resource->is_awaited = false;
    }
    task->has_resources = false;
    for (size_t i = 0; core->executors.n_rejoining != 0 && i < core->executors.n_known; i++) {
        const struct job_thread *thread = &core->executors.threads[i];
        if (thread->is_rejoining && thread->task != task) {
            local_resources_take(core, thread->task);
        }
    }
    LIST_FOR_EACH (link, &core->queues.constrained) {
        struct local_task *constrained = local_task_of(link);
        if (local_resources_take(core, constrained)) {
            task_state_set(core, constrained, LOCAL_TASK_READY);
        }
    }
}
