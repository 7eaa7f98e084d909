/* Keeps the table of functions. The scheduler has a plugin unloaded only when none of its tasks is
 * here, so its numbers are then free for others. */
#include "worker/core/state/known_functions.h"

#include "common/base/array.h"
#include "worker/core/state/arenas.h"

#include <stdlib.h>
#include <string.h>

/* Returns the function's own number if it has one, else a free one, else the next. */
static size_t find_number(const struct worker_core *core, uint64_t plugin, const char *name)
{
    size_t unused = core->functions.count;
    for (size_t number = 0; number < core->functions.count; number++) {
        const struct known_function *function = &core->functions.table[number];
        if (function->name == NULL) {
            unused = number;
        } else if (function->plugin == plugin && strcmp(function->name, name) == 0) {
            return number;
        }
    }
    return unused;
}

cc_status known_functions_add(struct worker_core *core, uint64_t plugin, const char *name,
                              cc_form *form, void *state, uint64_t flags,
                              const cc_value_type *value_type)
{
    flags |= value_type != NULL ? FUNCTION_HAS_VALUES : 0;
    struct message offer = {MESSAGE_FUNCTION,
                            .function = {FUNCTION_NAME_ONLY, flags, bytes_of_text(name), plugin}};
    if (form != NULL) {
        size_t number = find_number(core, plugin, name);
        TRY(array_reserve(&core->functions.table, &core->functions.capacity, number + 1));
        /* Jobs point at the name, so a function that is replaced keeps it. */
        struct known_function *function = &core->functions.table[number];
        char *own_name = function->name != NULL ? function->name : strdup(name);
        if (own_name == NULL) {
            return status_no_memory();
        }
        *function = (struct known_function){own_name, plugin, form, state, flags, value_type};
        core->functions.count = MAX(core->functions.count, number + 1);
        offer.function.id = number;
    }
    core_send(core, offer);
    return CC_OK;
}

void known_functions_remove(struct worker_core *core, uint64_t plugin)
{
    for (size_t number = 0; number < core->functions.count; number++) {
        if (core->functions.table[number].plugin == plugin) {
            arenas_remove(core, number);
            free(core->functions.table[number].name);
            core->functions.table[number] = (struct known_function){0};
        }
    }
}
