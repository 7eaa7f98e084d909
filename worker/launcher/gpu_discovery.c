/* Divides the selected GPUs among helper processes, and merges their answers in order. */
#include "worker/launcher/gpu_discovery.h"

#include "common/base/stopwatch.h"
#include "common/base/text.h"
#include "worker/launcher/process/child_process.h"

#include <stdlib.h>

/* The driver takes a list of indices or one of UUIDs, but no mixture. With no list, BY_INDEX sees
 * all. Entry i, if it is a MIG instance, has helper FIRST_INSTANCE + i. */
enum { BY_INDEX, BY_UUID, FIRST_INSTANCE, MAX_HELPERS = FIRST_INSTANCE + INVENTORY_MAX_GPUS };

#define CANCEL_CHECK_INTERVAL (20 * MILLISECOND)

struct gpu_discovery {
    struct gpu_selection selection;
    double timeout;
    bool (*is_cancelled)(void *context);
    void *context;
    struct doorbell bell;
    struct child helpers[MAX_HELPERS];
    /* The MIG instances share the last answer. */
    struct gpu_discovery_answer answers[FIRST_INSTANCE + 1];
};

static size_t helper_of(const struct gpu_selection *selection, size_t entry)
{
    const char *text = selection->entries[entry];
    if (gpu_entry_is_mig(text)) {
        return FIRST_INSTANCE + entry;
    }
    return gpu_entry_is_uuid(text) ? BY_UUID : BY_INDEX;
}

static cc_status spawn_helpers(struct gpu_discovery *discovery, struct worker_command *command)
{
    TRY(worker_command_init(command, &(struct config_list){0}));
    struct child_options options = {command, LAUNCH_ROLE_GPU_HELPER, .bell = &discovery->bell};
    const struct gpu_selection *selection = &discovery->selection;
    if (selection->origin == NULL) {
        return child_process_spawn(&discovery->helpers[BY_INDEX], &options);
    }
    for (size_t helper = 0; helper < FIRST_INSTANCE + selection->count; helper++) {
        char list[sizeof selection->entries] = "";
        for (size_t i = 0; i < selection->count; i++) {
            if (helper_of(selection, i) == helper) {
                text_append_item(list, sizeof list, ",", selection->entries[i]);
            }
        }
        if (list[0] != '\0') {
            options.visible_devices = list;
            TRY(child_process_spawn(&discovery->helpers[helper], &options));
        }
    }
    return CC_OK;
}

static cc_status begin(struct gpu_discovery *discovery, const cc_config *config)
{
    TRY(gpu_selection_read(config, &discovery->selection));
    if (discovery->selection.absence[0] != '\0') {
        return CC_OK;
    }
    TRY(doorbell_open(&discovery->bell));
    struct worker_command built_in = {0};
    cc_status status = spawn_helpers(discovery, &built_in);
    worker_command_clear(&built_in);
    return status == CC_OK ? CC_OK : status_wrap(status, "cannot list the GPUs");
}

cc_status gpu_discovery_begin(const cc_config *config, bool (*is_cancelled)(void *context),
                              void *context, struct gpu_discovery **discovery)
{
    struct gpu_discovery *created = calloc(1, sizeof *created);
    if (created == NULL) {
        return status_no_memory();
    }
    created->timeout = config->startup_timeout;
    created->is_cancelled = is_cancelled;
    created->context = context;
    cc_status status = begin(created, config);
    if (status != CC_OK) {
        gpu_discovery_destroy(created);
        return status;
    }
    *discovery = created;
    return CC_OK;
}

static cc_status await_answer(struct gpu_discovery *discovery, struct child *helper,
                              struct gpu_discovery_answer *answer)
{
    int64_t timeout = clock_span(discovery->timeout);
    struct stopwatch wait = stopwatch_start(timeout, clock_now());
    for (;;) {
        doorbell_arm(&discovery->bell);
        bool has_ended = helper->has_ended;
        ssize_t size = control_socket_receive(helper->socket_fd, answer, sizeof *answer);
        if (size > 0) {
            return size == sizeof *answer
                       ? failure_raise(&answer->failure)
                       : status_set(CC_ERROR_PROTOCOL, "the built-in worker has another version");
        }
        if (size == CONTROL_CLOSED || has_ended) {
            struct child_end end = child_process_reap(helper, KILL_TIMEOUT);
            return status_set(CC_ERROR_DEVICE, "the process that lists the GPUs %s", end.text);
        }
        if (stopwatch_read(&wait, clock_now()) >= timeout) {
            return status_set(CC_ERROR_DEVICE,
                              "the CUDA driver did not start within %g s (startup_timeout)",
                              discovery->timeout);
        }
        if (discovery->is_cancelled != NULL && discovery->is_cancelled(discovery->context)) {
            return status_set(CC_ERROR_CANCELLED, "the wait for the CUDA driver was given up");
        }
        int64_t next_check = clock_now() + CANCEL_CHECK_INTERVAL;
        doorbell_sleep(&discovery->bell, &helper->socket_fd, 1,
                       MIN(stopwatch_due(&wait), next_check));
    }
}

/* The driver shows the GPUs in the order of its list, and stops at an entry that matches none. */
cc_status gpu_discovery_wait(struct gpu_discovery *discovery, struct gpu_inventory *inventory)
{
    const struct gpu_selection *selection = &discovery->selection;
    *inventory = (struct gpu_inventory){0};
    if (selection->origin == NULL) {
        TRY(await_answer(discovery, &discovery->helpers[BY_INDEX], &discovery->answers[BY_INDEX]));
        *inventory = discovery->answers[BY_INDEX].inventory;
        return CC_OK;
    }
    size_t n_taken[MAX_HELPERS] = {0};
    text_copy(inventory->absence, sizeof inventory->absence, selection->absence);
    for (size_t i = 0; i < selection->count; i++) {
        size_t helper = helper_of(selection, i);
        struct gpu_discovery_answer *answer = &discovery->answers[MIN(helper, FIRST_INSTANCE)];
        const struct gpu_inventory *shown = &answer->inventory;
        if (n_taken[helper] == 0) {
            TRY(await_answer(discovery, &discovery->helpers[helper], answer));
            inventory->driver_version = shown->driver_version;
            inventory->span = MAX(inventory->span, shown->span);
        }
        if (n_taken[helper] >= shown->count) {
            return gpu_selection_end_at(selection, i, shown->absence);
        }
        TRY(gpu_inventory_add(inventory, selection, &shown->gpus[n_taken[helper]++]));
    }
    return CC_OK;
}

void gpu_discovery_cancel(struct gpu_discovery *discovery)
{
    for (size_t i = 0; discovery != NULL && i < MAX_HELPERS; i++) {
        child_process_kill(&discovery->helpers[i]);
    }
}

void gpu_discovery_destroy(struct gpu_discovery *discovery)
{
    if (discovery == NULL) {
        return;
    }
    gpu_discovery_cancel(discovery);
    for (size_t i = 0; i < MAX_HELPERS; i++) {
        child_process_reap(&discovery->helpers[i], KILL_TIMEOUT);
    }
    doorbell_close(&discovery->bell);
    free(discovery);
}
