/* The plugins and kernels that a worker has loaded. Each upload is loaded and set up by itself, and
 * goes by the scheduler's id for it. The worker's own plugins have the id zero, and stay to its
 * end. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/status.h"

#include <cudacluster/function.h>

/* The caller fills in the first six fields and clears the rest. Only functions with a form for the
 * device are set up, and they are defined once all of a plugin's have been. Before that, every
 * function of an upload is defined with no form, which only makes its name known. */
struct plugin_set {
    cc_device device;
    struct worker_core *core; /* The functions are defined here. */
    cc_status (*set_up)(void *context, const cc_function *function, void **state);
    /* This makes the device current, if that was put off. */
    cc_status (*enter_device)(void *context);
    /* This is called after a plugin's constructor or destructor has run. */
    void (*restore_device)(void *context);
    void *context;
    struct loaded_plugin *newest;
    /* Images that the loader would not unload. Each serves the next upload of its bytes. */
    struct loaded_plugin *residents;
};

/* The plugin outlives the set. A plugin that is in the set already is not set up again. `flags` are
 * added to those of each function. */
cc_status plugin_set_add(struct plugin_set *set, const cc_plugin *plugin, uint64_t flags);

cc_status plugin_set_load_file(struct plugin_set *set, const char *path);

/* Loads a shared object, a kernel's package or a recording from its bytes. */
cc_status plugin_set_load_upload(struct plugin_set *set, uint64_t id, struct bytes name,
                                 struct bytes image);

/* Tears an upload down and unloads it, if it is there. Nothing may still use its functions. */
void plugin_set_unload(struct plugin_set *set, uint64_t id);

/* Tears down every plugin, the newest first. */
void plugin_set_clear(struct plugin_set *set);
