/* Memory that blocking functions hold beyond their call: blocks that they have borrowed, and inputs
 * that they keep. */
#pragma once

#include "worker/core/model/core.h"
#include "worker/core/state/shared_blocks.h"

static inline enum tier loans_tier_of(const struct local_object *loan)
{
    return loan->copies[TIER_DEVICE] != NULL ? TIER_DEVICE : TIER_HOST;
}

/* Returns how much of the device a loan keeps. */
static inline size_t loans_device_bytes(const struct worker_core *core,
                                        const struct local_object *loan)
{
    return loans_tier_of(loan) == TIER_DEVICE ? shared_blocks_whole_size(core, loan, TIER_DEVICE)
                                              : 0;
}

/* Lends a device block to the task's function, or with no task to the process. It takes the block
 * over even if it fails. */
bool loans_add_block(struct worker_core *core, const struct local_task *task,
                     struct pool_block *block);

/* Applies those of the job's notes that are among the loan_change flags `changes`. A running job
 * owns its outputs, so it adopts nothing, and it gives nothing back that its work may still use. */
void loans_apply_notes(struct worker_core *core, struct local_task *task, unsigned changes);

/* Returns whether each loan that the job has adopted will become the block of its output. */
bool loans_adoptions_free_nothing(const struct worker_core *core, const struct local_task *task);

void loans_end_for_plugin(struct worker_core *core, uint64_t plugin);
void loans_clear(struct worker_core *core);

/* Ends a loan outside a task, so nothing fails if `data` is not on loan. */
void loans_give_back(struct worker_core *core, void *data);
