/* Children go before their parent's siblings, but only once they are ready and need the same kind
 * of executor. Otherwise each sibling would start in the slot that the last one gave up, and secede
 * too. So once a generation has a few parents for each slot of the cluster, one more of its tasks
 * is sent only as a parent ends, or after a pause that grows with the number of parents. The pause
 * is finite because tasks may wait for their siblings. */
#include "scheduler/core/graph/pacing.h"

#include "scheduler/core/model/task_queue.h"

/* With N parents for each slot, the pause is N * N times PAUSE_UNIT. */
enum { FREE_PARENTS_PER_SLOT = 2, MOST_COUNTED = 1 << 16 };
#define PAUSE_UNIT (200 * MICROSECOND)

/* Each task that passes brings the next one back to its queue. In case that one never gets as far,
 * another follows after this time. */
#define RELEASE_INTERVAL (10 * MILLISECOND)

static uint64_t key_of(const struct task *task)
{
    return ((uint64_t)task->function->id + 1) << 16 | task_extras(task)->level;
}

static void schedule_release(struct scheduler_core *core, struct generation *generation,
                             int64_t due)
{
    generation->next_release = due;
    core->pacing.next_due = MIN(core->pacing.next_due, due);
}

static size_t count_slots(const struct scheduler_core *core, const struct window *window)
{
    return window->width * MAX(core->cluster.n_running_workers, 1);
}

static void pause_generation(struct scheduler_core *core, struct generation *generation,
                             size_t n_per_slot)
{
    if (n_per_slot >= FREE_PARENTS_PER_SLOT) {
        int64_t n = (int64_t)MIN(n_per_slot, MOST_COUNTED);
        generation->opens_at = MAX(generation->opens_at, core->now + n * n * PAUSE_UNIT);
        schedule_release(core, generation, generation->opens_at);
    }
}

static void release_one(struct scheduler_core *core, struct generation *generation)
{
    while (generation->paced.count != 0) {
        struct task *task = task_queue_pop_heap(core, &generation->paced);
        if (task != NULL) {
            task_queue_add(core, task);
            return;
        }
    }
}

struct generation *pacing_add_parent(struct scheduler_core *core, const struct task *task)
{
    struct generation *generation = id_map_get(&core->pacing.by_key, key_of(task));
    if (generation == NULL) {
        generation = core_add_record(core, &core->pacing.by_key, key_of(task), sizeof *generation);
        if (generation == NULL) {
            return NULL;
        }
        generation->key = key_of(task);
        generation->next_release = CLOCK_NEVER;
        list_append(&core->pacing.all, &generation->link);
    }
    generation->n_parents++;
    pause_generation(core, generation, generation->n_parents / count_slots(core, task->window));
    return generation;
}

static void destroy_if_unused(struct scheduler_core *core, struct generation *generation)
{
    if (generation->n_parents == 0 && generation->paced.count == 0) {
        list_remove(&generation->link);
        id_map_remove(&core->pacing.by_key, generation->key);
        heap_clear(&generation->paced);
        free(generation);
    }
}

/* The task that takes the parent's place is queued by pacing_release(), since the caller may be in
 * the middle of removing that task's client. */
void pacing_remove_parent(struct scheduler_core *core, struct generation *generation)
{
    if (--generation->n_parents == 0) {
        generation->opens_at = 0;
    }
    if (generation->paced.count != 0) {
        generation->n_permits++;
        schedule_release(core, generation, core->now);
    }
    destroy_if_unused(core, generation);
}

/* A worker that holds tasks back for lack of memory asks for more, and that is paced too. */
bool pacing_defer(struct scheduler_core *core, struct task *task, const struct window *window)
{
    struct generation *generation = id_map_get(&core->pacing.by_key, key_of(task));
    if (generation == NULL) {
        return false;
    }
    if (core->now < generation->opens_at && generation->n_permits == 0) {
        task_queue_push_heap(core, &generation->paced, task);
        schedule_release(core, generation, MIN(generation->next_release, generation->opens_at));
        return true;
    }
    generation->n_permits -= generation->n_permits != 0;
    if (window->is_starved && generation->n_parents != 0) {
        pause_generation(core, generation, window->n_extra);
    }
    if (core->now >= generation->opens_at || generation->n_permits != 0) {
        release_one(core, generation);
    }
    destroy_if_unused(core, generation);
    return false;
}

void pacing_release(struct scheduler_core *core)
{
    core->pacing.next_due = CLOCK_NEVER;
    LIST_FOR_EACH (link, &core->pacing.all) {
        struct generation *generation = CONTAINER_OF(link, struct generation, link);
        int64_t due = generation->next_release;
        if (core->now >= due) {
            release_one(core, generation);
            due = MAX(generation->opens_at, core->now + RELEASE_INTERVAL);
        }
        schedule_release(core, generation, generation->paced.count != 0 ? due : CLOCK_NEVER);
        destroy_if_unused(core, generation);
    }
}

void pacing_clear(struct scheduler_core *core)
{
    LIST_FOR_EACH (link, &core->pacing.all) {
        struct generation *generation = CONTAINER_OF(link, struct generation, link);
        release_one(core, generation);
        destroy_if_unused(core, generation);
    }
    id_map_clear(&core->pacing.by_key);
}
