/* Loads and unloads uploaded plugins, on the control thread. A failure that one of these functions
 * returns ends the worker. */
#pragma once

#include "worker/runtime/state.h"

/* Returns an empty plugin set that defines its functions in the worker's core. */
struct plugin_set plugin_loader_make_set(struct worker_runtime *worker);

cc_status plugin_loader_load_upload(struct worker_runtime *worker,
                                    const struct message_plugin *upload);
cc_status plugin_loader_unload_upload(struct worker_runtime *worker, uint64_t id);

/* Unloads the uploads that were waiting for their live values to go, if those have gone. */
cc_status plugin_loader_resume_unloading(struct worker_runtime *worker);
