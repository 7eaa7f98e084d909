/* The functions that workers have, and how long each takes. */
#include "scheduler_state.h"

#include "clock.h"

#include <stdlib.h>

/* A function that has not run is taken to be slow, so that few of its tasks go to each worker. */
#define UNKNOWN_ESTIMATE MILLISECOND

/* Labels are never forgotten. Past this many, tasks go by their function's name. */
enum { MAX_LABELS = 4096 };

static struct function *find(const struct scheduler_core *core, const struct function *base,
                             struct bytes name)
{
    struct function *function = id_map_get(&core->functions, id_of_bytes(name.data, name.size));
    while (function != NULL &&
           (function->base != base ||
            !bytes_equal(name, (struct bytes){function->name, function->name_size}))) {
        function = function->next;
    }
    return function;
}

static struct function *create(struct scheduler_core *core, struct bytes name)
{
    uint64_t hash = id_of_bytes(name.data, name.size);
    struct function *first = id_map_get(&core->functions, hash);
    struct function *function = calloc(1, sizeof *function + name.size + 1);
    if (!core_check(core, function != NULL &&
                              array_reserve(&core->functions_by_id, &core->functions_capacity,
                                            core->n_functions + 1) == CC_OK &&
                              id_map_put(&core->functions, hash, function) == CC_OK)) {
        free(function);
        return NULL;
    }
    function->next = first;
    function->id = (uint32_t)core->n_functions;
    core->functions_by_id[core->n_functions++] = function;
    function->name_size = name.size;
    bytes_copy(function->name, name);
    return function;
}

struct function *functions_intern(struct scheduler_core *core, struct bytes name)
{
    struct function *function = find(core, NULL, name);
    if (function == NULL && (function = create(core, name)) != NULL) {
        function->number = core->n_functions - core->n_labels;
    }
    return function;
}

struct function *functions_label(struct scheduler_core *core, struct function *base,
                                 struct bytes label)
{
    struct function *function = base != NULL && label.size != 0 ? find(core, base, label) : base;
    if (function != NULL || base == NULL) {
        return function;
    }
    if (core->n_labels == MAX_LABELS || (function = create(core, label)) == NULL) {
        return base;
    }
    core->n_labels++;
    function->base = base;
    function->next_label = base->next_label;
    base->next_label = function;
    function->number = base->number;
    function->lane = base->lane;
    function->is_unrepeatable = base->is_unrepeatable;
    function->awaited_until = base->awaited_until;
    return function;
}

void functions_add(struct scheduler_core *core, struct worker *worker,
                   const struct message_function *function)
{
    struct function *known = functions_intern(core, function->name);
    for (struct function *each = known; each != NULL; each = each->next_label) {
        each->lane = (function->flags & CC_FUNCTION_BLOCKING) != 0 ? LANE_THREADS : LANE_STREAM;
        each->is_unrepeatable = (function->flags & CC_FUNCTION_NOT_REPEATABLE) != 0;
    }
    if (known != NULL) {
        void *number_plus_one = (void *)((uintptr_t)(uint32_t)function->id + 1);
        core_check(core, id_map_put(&worker->functions, known->number, number_plus_one) == CC_OK);
    }
}

int64_t function_estimate(const struct function *function, const struct worker *worker)
{
    return estimate_or(&function->estimates[worker->device], UNKNOWN_ESTIMATE);
}

/* Tasks that only this worker could run wait for its replacement, for a while. */
void functions_await(struct scheduler_core *core, const struct worker *lost)
{
    for (size_t i = 0; i < core->n_functions; i++) {
        struct function *function = core->functions_by_id[i];
        if (id_map_get(&lost->functions, function->number) != NULL) {
            function->awaited_until = core->now + core_patience(core);
        }
    }
}

void functions_clear(struct scheduler_core *core)
{
    for (size_t i = 0; i < core->n_functions; i++) {
        free(core->functions_by_id[i]);
    }
    free(core->functions_by_id);
    id_map_clear(&core->functions);
}
