/* Keeps each loan as a pinned object. A job only notes what it gives back or makes an output of,
 * and the core applies those notes when the job next asks for memory, or ends. */
#include "worker/core/tasks/loans.h"

#include "worker/core/state/copies.h"
#include "worker/core/state/shared_blocks.h"
#include "worker/core/state/store.h"

static bool lend(struct worker_core *core, const struct local_task *task,
                 struct local_object *object)
{
    const struct pool_block *block = object->copies[loans_tier_of(object)];
    if (!core_check(core, id_map_put(&core->loans.by_address, (uintptr_t)block->data, object))) {
        return false;
    }
    uint64_t plugin = task != NULL ? core->functions.table[task->function].plugin : 0;
    object->lent_to = object->n_loans == 0 || object->lent_to == plugin ? plugin : 0;
    core->loans.bytes += object->n_loans++ == 0 ? loans_device_bytes(core, object) : 0;
    object->n_pins++;
    return true;
}

bool loans_add_block(struct worker_core *core, const struct local_task *task,
                     struct pool_block *block)
{
    struct local_object *object = store_add_nameless(core, &(struct local_object *){NULL});
    if (object == NULL) {
        copies_free_block(core, TIER_DEVICE, block);
        return false;
    }
    object->state = LOCAL_OBJECT_PRESENT;
    object->copies[TIER_DEVICE] = block;
    core->loans.n_lent++;
    core->loans.n_lent_outside += task == NULL;
    bool is_lent = lend(core, task, object);
    store_reclaim(core, object);
    return is_lent;
}

static void end_loan(struct worker_core *core, struct local_object *object)
{
    const struct pool_block *block = object->copies[loans_tier_of(object)];
    object->n_pins--;
    if (--object->n_loans == 0) {
        core->loans.bytes -= loans_device_bytes(core, object);
        id_map_remove(&core->loans.by_address, (uintptr_t)block->data);
    }
}

static bool can_adopt(const struct local_object *output, const struct local_object *loan)
{
    return loan->id == 0 && !loan->is_shared[TIER_DEVICE] && !loan->is_shared[TIER_HOST] &&
           output->content.view.size <= loan->copies[loans_tier_of(loan)]->size;
}

/* Makes a loan the output's memory, unless a later try of the function has given the output other
 * memory. Returns false if the loan cannot be adopted. */
static bool adopt(struct worker_core *core, struct local_object *output, struct local_object *loan)
{
    const struct pool_block *block = loan->copies[loans_tier_of(loan)];
    if (output->content.view.data != block->data) {
        return true;
    }
    if (loan->n_pins != 0 || !can_adopt(output, loan)) {
        return false;
    }
    copies_drop_all(core, output);
    copies_move_block(output, loan, TIER_DEVICE);
    return true;
}

static bool lies_in(const struct pool_block *block, const void *data)
{
    return block != NULL && (uintptr_t)data - (uintptr_t)block->data < block->size;
}

/* Lends a nameless view, which keeps the block but lets `holder` go its own way. */
static bool lend_view(struct worker_core *core, const struct local_task *task,
                      struct local_object *holder, enum tier tier, struct bytes part)
{
    struct local_object *view = store_add_nameless(core, &(struct local_object *){NULL});
    if (view == NULL) {
        return false;
    }
    view->state = LOCAL_OBJECT_PRESENT;
    bool is_lent = shared_blocks_add_view(core, view, holder, tier, part) && lend(core, task, view);
    store_reclaim(core, view);
    return is_lent;
}

/* Objects at one address lie in one block, so a loan of any of them keeps the others' bytes too.
 * The job may also have been shown an aligned copy of the input, in its scratch memory. */
static bool keep_input(struct worker_core *core, const struct local_task *task,
                       const struct loan_note *note)
{
    struct local_object *lent = id_map_get(&core->loans.by_address, (uintptr_t)note->data);
    struct local_object *input = local_task_input(task, note->index);
    struct bytes part = {note->data, input->content.view.size};
    if (lent != NULL) {
        return lend(core, task, lent);
    }
    if (local_task_read_tier(task, input) == TIER_HOST) {
        return lend_view(core, task, input, TIER_HOST, part);
    }
    if (note->data == input->copies[TIER_DEVICE]->data) {
        return lend(core, task, input);
    }
    struct local_object *scratch = task->owned;
    while (scratch != NULL && !lies_in(scratch->copies[TIER_DEVICE], note->data)) {
        scratch = scratch->next_owned;
    }
    return scratch != NULL && lend_view(core, task, scratch, TIER_DEVICE, part);
}

static bool apply_note(struct worker_core *core, const struct local_task *task,
                       const struct loan_note *note)
{
    if (note->change == LOAN_KEEP_INPUT) {
        return keep_input(core, task, note);
    }
    struct local_object *object = id_map_get(&core->loans.by_address, (uintptr_t)note->data);
    if (object == NULL) {
        return false;
    }
    end_loan(core, object);
    bool is_valid =
        note->change != LOAN_ADOPT || adopt(core, local_task_output(task, note->index), object);
    store_reclaim(core, object);
    return is_valid;
}

void loans_give_back(struct worker_core *core, void *data)
{
    struct local_object *object = id_map_get(&core->loans.by_address, (uintptr_t)data);
    if (object != NULL) {
        end_loan(core, object);
        store_reclaim(core, object);
    }
}

void loans_apply_notes(struct worker_core *core, struct local_task *task, unsigned changes)
{
    struct job *job = &task->job;
    size_t n_left = 0;
    for (size_t i = 0; i < job->n_loan_notes; i++) {
        if ((job->loan_notes[i].change & changes) == 0) {
            job->loan_notes[n_left++] = job->loan_notes[i];
        } else {
            task->has_misused_loan |= !apply_note(core, task, &job->loan_notes[i]);
        }
    }
    job->n_loan_notes = n_left;
}

bool loans_adoptions_free_nothing(const struct worker_core *core, const struct local_task *task)
{
    for (size_t i = 0; i < task->job.n_loan_notes; i++) {
        const struct loan_note *note = &task->job.loan_notes[i];
        if (note->change != LOAN_ADOPT) {
            continue;
        }
        const struct local_object *output = local_task_output(task, note->index);
        const struct local_object *loan =
            id_map_get(&core->loans.by_address, (uintptr_t)note->data);
        if (loan == NULL || output->content.view.data != note->data || !can_adopt(output, loan)) {
            return false;
        }
    }
    return true;
}

void loans_end_for_plugin(struct worker_core *core, uint64_t plugin)
{
    /* The table cannot change while it is walked, so the objects are found first. */
    struct id_map ending = {0};
    struct local_object *object;
    ID_MAP_FOR_EACH (object, &core->loans.by_address) {
        if (object->lent_to == plugin) {
            core_check(core, id_map_put(&ending, (uintptr_t)object, object));
        }
    }
    ID_MAP_FOR_EACH (object, &ending) {
        while (object->n_loans != 0) {
            end_loan(core, object);
        }
        store_reclaim(core, object);
    }
    id_map_clear(&ending);
}

void loans_clear(struct worker_core *core)
{
    struct local_object *object;
    ID_MAP_FOR_EACH (object, &core->loans.by_address) {
        object->n_pins -= object->n_loans;
        object->n_loans = 0;
        store_reclaim(core, object);
    }
    id_map_clear(&core->loans.by_address);
}
