/* The plugins that a worker has loaded. None is ever unloaded: jobs, threads and exit handlers may
 * still point into it. */
#ifndef WORKER_PLUGIN_SET_H
#define WORKER_PLUGIN_SET_H

#include "bytes.h"
#include "id_map.h"
#include "status.h"

#include <cudacluster/function.h>

struct plugin_set {
    cc_device device;
    /* Gets each function that has a form for the device, once the whole plugin has proved sound. */
    cc_status (*define)(void *context, const char *name, cc_form *form);
    void *context;
    struct id_map images; /* the plugins loaded from memory, by a hash of their bytes */
};

cc_status plugin_set_load_file(struct plugin_set *set, const char *path);

/* Loads a shared object from its bytes, or uses the same one again. */
cc_status plugin_set_load_image(struct plugin_set *set, struct bytes name, struct bytes image);

void plugin_set_clear(struct plugin_set *set);

#endif
