/* The functions that the worker offers, by the numbers that tasks carry. */
#pragma once

#include "worker/core/model/core.h"

/* Learns from a successful job how long its function takes, and how much scratch it needs. */
static inline void known_functions_learn(struct worker_core *core, const struct local_task *task)
{
    struct known_function *function = &core->functions.table[task->function];
    estimate_learn(&function->estimate, task->job.duration);
    function->scratch_size = task->job.scratch_used;
}

cc_status known_functions_add(struct worker_core *core, uint64_t plugin, const char *name,
                              cc_form *form, void *state, uint64_t flags,
                              const cc_value_type *value_type);

void known_functions_remove(struct worker_core *core, uint64_t plugin);
