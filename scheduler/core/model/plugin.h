/* The record of one upload, which is a shared object, a compiled kernel or a recording.
 *
 * References keep a plugin. Its client has one until it leaves or replaces all of the plugin's
 * functions. Each task that runs one of those functions has one for as long as lineage keeps the
 * task, and so has each actor that such a task has made or used. A recording has one to
 * each plugin whose functions its steps call. */
#pragma once

#include "scheduler/core/model/state.h"

#include <assert.h>

/* The workers that have died one after the other while they loaded a plugin. A death counts as a
 * crash, unless the replacement says that it was none. */
struct load_deaths {
    unsigned n_crashes;
    unsigned n_kills;
    int64_t first_at;
    int64_t last_at;
    uint64_t vacant_slot; /* The last one's slot, until its replacement registers. Else zero. */
};

/* One worker of each device loads a new plugin before the others, so that a crash spares them. */
struct trial {
    uint32_t worker; /* The number is zero while no worker is chosen. */
    bool has_passed;
    struct load_deaths deaths;
};

struct plugin {
    struct list link;        /* This links the plugin table's `all`. */
    struct list client_link; /* This links the client's `plugins`, while new tasks may use it. */
    uint64_t id;
    size_t n_references;
    struct blob *name;
    struct blob *image;
    struct id_map definitions; /* The plugin's definitions, by the id of their function. */
    struct id_map needs;       /* This plugin holds a reference to each of these, by their ids. */
    struct id_map actors;      /* The ids of the actors that hold a reference. */
    bool has_any_name;         /* A worker has named one of its functions. */
    bool has_names;            /* A worker has opened the plugin and named all its functions. */

    /* When the client leaves before the names of all its plugins are known, each keeps the one
     * before it, to which its tasks may yet be bound. This is that plugin's id, or zero. */
    uint64_t older;

    uint32_t uploader;
    uint64_t request;
    bool is_pending; /* The uploader waits for the answer. */

    cc_status status; /* The status is a failure once a worker has to go without the plugin. */
    struct blob *why; /* The last failure, or the last death of a worker that was loading it. */
    struct trial trials[CC_DEVICE_CUDA + 1];
    struct id_map deaths; /* The load_deaths after the trial, by slot. */
};

/* Has plugins_review() called by the time `due`. */
static inline void plugin_request_review(struct scheduler_core *core, int64_t due)
{
    core->next_plugin_review = MIN(core->next_plugin_review, due);
}

static inline void plugin_note_review(struct scheduler_core *core)
{
    core->next_plugin_review = CLOCK_NEVER;
}

/* The plugin may be NULL, which stands for the functions that all clients share. */
static inline void plugin_retain(struct plugin *plugin)
{
    if (plugin != NULL) {
        plugin->n_references++;
    }
}

/* The plugin may be NULL. A plugin and its definitions last until the next plugins_review(). */
static inline void plugin_release(struct scheduler_core *core, struct plugin *plugin)
{
    assert(plugin == NULL || plugin->n_references != 0);
    if (plugin != NULL && --plugin->n_references == 0) {
        plugin_request_review(core, 0);
    }
}

/* Returns NULL if the plugin has been freed. */
static inline struct plugin *plugin_find(const struct scheduler_core *core, uint64_t id)
{
    return id_map_get(&core->plugins.by_id, id);
}
