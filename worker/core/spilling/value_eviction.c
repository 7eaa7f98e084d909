/* Each tier lists its caches and its other values, the least recently used first. A search looks at
 * a few and moves them to the end, so that the next one goes on where this one has stopped. */
#include "worker/core/spilling/value_eviction.h"

#include "worker/core/state/live_values.h"

enum { VALUES_TRIED = 128 };

static struct live_value *value_at(struct list *link, enum tier tier)
{
    return CONTAINER_OF(link - tier, struct live_value, eviction_links);
}

void value_eviction_take_unread(struct worker_core *core, enum tier tier, bool is_live_only,
                                uint64_t leaving)
{
    const struct list *values = &core->values.eviction_lists[tier][is_live_only];
    const struct live_value *first_skipped = NULL;
    for (size_t n_skipped = 0; n_skipped < VALUES_TRIED && !list_is_empty(values) &&
                               core->memory.leaving[tier] < leaving;) {
        struct live_value *value = value_at(values->next, tier);
        if (value == first_skipped) {
            return;
        }
        if (!live_values_is_in_use(value->object) && list_is_empty(&value->object->readers)) {
            live_values_evict(core, value);
        } else {
            first_skipped = n_skipped++ == 0 ? value : first_skipped;
            live_values_relist(core, value, tier);
        }
    }
}

static uint64_t next_rank(const struct local_object *object)
{
    return list_is_empty(&object->readers) ? UINT64_MAX : local_task_next_rank(object);
}

/* With a horizon of zero, the search goes on until it has found one. */
static struct live_value *find_furthest(struct worker_core *core, const struct list *values,
                                        enum tier tier, uint64_t horizon, bool takes_claimed)
{
    struct live_value *best = NULL;
    const struct list *last = values->previous;
    for (size_t n = 0; last != values && (n < VALUES_TRIED || (best == NULL && horizon == 0));
         n++) {
        struct live_value *value = value_at(values->next, tier);
        const struct local_object *object = value->object;
        if (!live_values_is_in_use(object) && next_rank(object) >= horizon &&
            (takes_claimed || object->claimed_in != core->round) &&
            (best == NULL || next_rank(object) > next_rank(best->object))) {
            best = value;
        }
        last = &value->eviction_links[tier] != last ? last : values;
        live_values_relist(core, value, tier);
    }
    return best;
}

bool value_eviction_take_awaited(struct worker_core *core, enum tier tier, uint64_t horizon,
                                 bool takes_claimed)
{
    const struct list *lists = core->values.eviction_lists[tier];
    struct live_value *cache = find_furthest(core, &lists[false], tier, horizon, takes_claimed);
    struct live_value *value =
        cache != NULL ? cache : find_furthest(core, &lists[true], tier, horizon, takes_claimed);
    if (value != NULL) {
        live_values_evict(core, value);
    }
    return value != NULL;
}
