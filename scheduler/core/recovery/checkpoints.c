/* Cuts long lineage. A checkpoint is taken between two tasks as they are sent, so it needs no pause
 * however far ahead the workers are fed. It saves the objects which the sent tasks make, and which
 * a reference or an unsent task still needs. None of those has had its last use, and once they are
 * saved nothing needs the tasks before them, nor the checkpoint before those.
 *
 * Each object has the length of the chain of tasks behind it, and those of short chains are left
 * out: they are quick to make again, and they include a loop's constant inputs. A saved object
 * starts at the longest short length, so that all which is made from it is saved next time.
 *
 * Half a state is of no use, so a checkpoint waits until the job has run long enough to pay for
 * the whole, and for the time that the last one really took. */
#include "scheduler/core/recovery/checkpoints.h"

#include "scheduler/core/graph/saves.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/task.h"

/* Saving may take one part in this many of the time. */
enum { TIME_SHARE = 32 };

/* An object is taken to cost this, and a nanosecond for each byte. */
#define TIME_FOR_AN_OBJECT (10 * MICROSECOND)

/* A task takes at least this long, though a burst of them is sent faster. */
#define TIME_FOR_A_TASK (2 * MICROSECOND)

/* A review that finds the price too high is repeated after so many tasks for each object seen. */
enum { TASKS_FOR_A_LOOK = 8 };

/* The list of objects is pruned once it is longer, by this much, than twice all that there are. */
enum { PRUNING_SLACK = 4096 };

struct price {
    int64_t time;
    uint64_t bytes;
};

static bool is_candidate(const struct object *object)
{
    return object != NULL && (!object->is_released || object->n_unsent_readers != 0) &&
           object->is_placed && object->state <= OBJECT_FINISHED && !object->is_being_saved &&
           !object->is_saved && object_fixed_holder(object) == NULL &&
           object_find_holder(object, NULL) != NULL;
}

static uint64_t guess_size(const struct object *object)
{
    bool is_unknown = object->state == OBJECT_PENDING && object->is_size_late && object->size == 0;
    return is_unknown ? object->producer->function->output_size : object->size;
}

static struct object *object_at(const struct scheduler_core *core, const struct growth *growth,
                                size_t index)
{
    return id_table_get(&core->objects.by_id, growth->objects.ids[index]);
}

/* Leaves only the objects that a checkpoint could save now. */
static void prune(const struct scheduler_core *core, struct growth *growth)
{
    size_t count = 0;
    growth->longest_chain = 0;
    for (size_t i = 0; i < growth->objects.count; i++) {
        const struct object *object = object_at(core, growth, i);
        if (is_candidate(object)) {
            growth->objects.ids[count++] = object->id;
            growth->longest_chain = MAX(growth->longest_chain, object->chain);
        }
    }
    growth->objects.count = count;
}

static bool is_due(const struct scheduler_core *core, const struct growth *growth)
{
    const struct checkpoint_policy *policy = &core->options.checkpoints;
    return growth->n_large_saves == 0 &&
           (growth->longest_chain >= policy->short_chain + policy->long_chain ||
            growth->work >= policy->long_work * (int64_t)core->cluster.n_running_workers ||
            core_lineage_bytes(core) - growth->least_bytes >= policy->long_bytes);
}

/* Returns how long saving may take. That is never longer than recomputing would. */
static int64_t budget_of(const struct scheduler_core *core, const struct growth *growth)
{
    int64_t overhead = (int64_t)growth->n_tasks * TIME_FOR_A_TASK;
    int64_t elapsed = core_time_since(core, growth->since);
    int64_t n_workers = (int64_t)MAX(core->cluster.n_running_workers, 1);
    int64_t least = MAX(overhead / n_workers, growth->longest_chain * TIME_FOR_A_TASK);
    return core->options.checkpoints.ignores_cost
               ? INT64_MAX / 4
               : MIN(MAX(elapsed, least) / TIME_SHARE, growth->work + overhead);
}

static bool is_affordable(const struct scheduler_core *core, struct price price, int64_t budget)
{
    return price.time <= budget &&
           price.bytes <= core->options.checkpoints.limit - core->backups.bytes;
}

static void add_to_price(struct price *price, const struct object *object)
{
    uint64_t size = MIN(guess_size(object), (uint64_t)INT64_MAX / 8);
    price->time = MIN(price->time + TIME_FOR_AN_OBJECT + (int64_t)size, INT64_MAX / 2);
    price->bytes = MIN(price->bytes + size, UINT64_MAX / 2);
}

static void take_checkpoint(struct scheduler_core *core, struct client *client, uint16_t shortest)
{
    struct growth *growth = &client->growth;
    for (size_t i = 0; i < growth->objects.count; i++) {
        struct object *object = object_at(core, growth, i);
        if (is_candidate(object) && object->chain >= shortest) {
            object->chain = core->options.checkpoints.short_chain;
            saves_begin(core, client, object, guess_size(object));
        }
    }
    growth->objects.count = 0;
    *growth = (struct growth){
        .objects = growth->objects, .since = core->now, .n_large_saves = growth->n_large_saves};
}

/* If not all is affordable, the ends of the longest chains may be: large data at the end of a
 * shorter one must not keep a loop's state from being saved. The newest objects come first, as they
 * are the likeliest to count, so a price that is too high shows soon. */
static void review(struct scheduler_core *core, struct client *client)
{
    struct growth *growth = &client->growth;
    int64_t budget = budget_of(core, growth);
    uint16_t half = growth->longest_chain / 2;
    struct price all = {0};
    struct price longest = {0};
    size_t n_seen = 0;
    bool may_pay = budget >= growth->save_time;
    while (may_pay && n_seen < growth->objects.count) {
        const struct object *object = object_at(core, growth, growth->objects.count - ++n_seen);
        if (is_candidate(object)) {
            add_to_price(&all, object);
            if (object->chain >= half) {
                add_to_price(&longest, object);
            }
            may_pay = is_affordable(core, all, budget) || is_affordable(core, longest, budget / 2);
        }
    }
    growth->next_review = growth->n_tasks + TASKS_FOR_A_LOOK * (may_pay ? 0 : MAX(n_seen, 1));
    if (!may_pay) {
        return;
    }
    if (longest.time == 0) {
        prune(core, growth);
    } else {
        take_checkpoint(core, client, is_affordable(core, all, budget) ? 0 : half);
    }
}

static void add_growth(struct scheduler_core *core, struct growth *growth, const struct task *task,
                       uint16_t chain)
{
    if (growth->n_tasks++ == 0) {
        growth->since = growth->since != 0 ? growth->since : core->now;
        growth->least_bytes = UINT64_MAX;
    }
    growth->least_bytes = MIN(growth->least_bytes, core_lineage_bytes(core));
    growth->longest_chain = MAX(growth->longest_chain, chain);
    growth->work += task->work;
    for (size_t i = 0; i < task->n_outputs; i++) {
        worklist_add(core, &growth->objects, task->id + i);
    }
}

/* Gives the outputs of the task, or of its gang, the length of the chain behind them. */
static uint16_t extend_chain(const struct scheduler_core *core, struct task *task)
{
    uint16_t chain = 0;
    GANG_FOR_EACH_TASK (each, core, task) {
        for (size_t i = 0; i < each->n_inputs; i++) {
            chain = MAX(chain, each->inputs[i].object->chain);
        }
    }
    chain = (uint16_t)MIN(chain + 1, UINT16_MAX);
    GANG_FOR_EACH_TASK (each, core, task) {
        for (size_t i = 0; i < each->n_outputs; i++) {
            struct object *output = task_outputs(each)[i];
            if (!output->is_being_saved && !output->is_saved) {
                output->chain = chain;
            }
        }
    }
    return chain;
}

void checkpoints_note_placed(struct scheduler_core *core, struct task *task)
{
    const struct checkpoint_policy *policy = &core->options.checkpoints;
    uint16_t chain = policy->limit != 0 && task_is_repeatable(task) ? extend_chain(core, task) : 0;
    if (chain <= policy->short_chain) {
        return;
    }
    struct client *client = node_find_client(core, task->owner);
    client = client != NULL ? client : core->orphans;
    struct growth *growth = &client->growth;
    GANG_FOR_EACH_TASK (each, core, task) {
        add_growth(core, growth, each, chain);
    }
    if (growth->n_tasks >= growth->next_review && is_due(core, growth)) {
        review(core, client);
    }
    if (growth->objects.count > 2 * core->objects.by_id.count + PRUNING_SLACK) {
        prune(core, growth);
    }
}
