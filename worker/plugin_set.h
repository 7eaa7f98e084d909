/* The plugins that a worker has loaded. None is ever unloaded: jobs, threads and exit handlers may
 * still point into it. */
#ifndef WORKER_PLUGIN_SET_H
#define WORKER_PLUGIN_SET_H

#include "bytes.h"
#include "id_map.h"
#include "kernel_set.h"
#include "status.h"

#include <cudacluster/function.h>

/* The caller fills in the first five fields and clears the rest. Only functions with a form for the
 * device are set up, and they are defined once all of a plugin's have been. */
struct plugin_set {
    cc_device device;
    cc_status (*set_up)(void *context, const cc_function *function, void **state);
    cc_status (*define)(void *context, const cc_function *function, cc_form *form, void *state);
    void *context;
    cc_status (*enter_device)(void *context); /* makes it current, if that was put off */
    struct loaded_plugin *newest;
    struct id_map images; /* the cc_plugins that came from memory, by a hash of their bytes */
    struct kernel_set kernels;
};

/* The plugin outlives the set. One that is there already is not set up again. */
cc_status plugin_set_add(struct plugin_set *set, const cc_plugin *plugin);

cc_status plugin_set_load_file(struct plugin_set *set, const char *path);

/* Loads a shared object or a kernel's package from its bytes, or uses the same one again. */
cc_status plugin_set_load_image(struct plugin_set *set, struct bytes name, struct bytes image);

/* Tears the functions down, the newest first. */
void plugin_set_clear(struct plugin_set *set);

#endif
