/* Maps a function's name to the plugin that a task runs, and to the workers that have it. */
#pragma once

#include "scheduler/core/model/plugin.h"

/* Returns the code for a task that is being submitted, with a reference to its plugin. Returns
 * NULL without memory. */
struct definition *definitions_bind(struct scheduler_core *core, struct client *client,
                                    const struct function *function);

/* Takes the plugin from its client, whose new tasks then cannot use it. */
void definitions_drop_plugin(struct scheduler_core *core, struct plugin *plugin);

/* Does the same to the client's plugins of this name, if their functions are known. */
void definitions_drop_named(struct scheduler_core *core, struct client *client, struct bytes name);

/* Makes the plugin its client's newest. It also replaces those that no worker could open. */
void definitions_accept_plugin(struct scheduler_core *core, struct client *client,
                               struct plugin *plugin);

/* Call it when a worker has loaded the plugin, or has to go without it. */
void definitions_note_load(struct scheduler_core *core, struct plugin *plugin, bool is_loaded);

/* Call it when the client has left, before its plugins are dropped. */
void definitions_remove_client(struct scheduler_core *core, struct client *client);

/* Notes a function that the worker offers. The offer's plugin may have been freed while the
 * worker was loading it. */
void definitions_add(struct scheduler_core *core, struct worker *worker,
                     const struct message_function *offer);

/* Frees the table's definitions, to which no task may be bound. */
void definitions_clear(struct scheduler_core *core, struct id_map *table);
