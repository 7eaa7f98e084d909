/* Named resources. A task holds its amounts from its launch to its end. The scheduler sends only
 * tasks for which the worker has enough in all. */
#include "worker_state.h"

#include "array.h"

cc_status supplies_create(struct worker_core *core, struct bytes resources)
{
    size_t capacity = 0;
    for (struct resource resource; resources_next(&resources, &resource);) {
        TRY(array_reserve(&core->supplies, &capacity, core->n_supplies + 1));
        core->supplies[core->n_supplies++] = (struct supply){resource.name, resource.amount};
    }
    return CC_OK;
}

static uint64_t amount_of(const struct supply *supply, struct bytes needs)
{
    for (struct resource need; resources_next(&needs, &need);) {
        if (bytes_equal(need.name, supply->name)) {
            return need.amount;
        }
    }
    return 0;
}

bool supplies_suffice(const struct worker_core *core, struct bytes needs)
{
    for (size_t i = 0; needs.size != 0 && i < core->n_supplies; i++) {
        if (core->supplies[i].free < amount_of(&core->supplies[i], needs)) {
            return false;
        }
    }
    return true;
}

void supplies_take(struct worker_core *core, struct bytes needs)
{
    for (size_t i = 0; needs.size != 0 && i < core->n_supplies; i++) {
        core->supplies[i].free -= amount_of(&core->supplies[i], needs);
    }
}

void supplies_give_back(struct worker_core *core, struct bytes needs)
{
    if (needs.size == 0) {
        return;
    }
    for (size_t i = 0; i < core->n_supplies; i++) {
        core->supplies[i].free += amount_of(&core->supplies[i], needs);
    }
    LIST_FOR_EACH (link, &core->held) {
        local_task_set_state(core, CONTAINER_OF(link, struct local_task, link), LOCAL_READY);
    }
}
