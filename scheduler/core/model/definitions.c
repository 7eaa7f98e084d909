/* Binds tasks to code. A task is bound when it is submitted: to the definition in its client's
 * newest plugin with that name, or else to the one that all clients share. Only a worker can
 * tell which names a plugin has. If it was uploaded to a cluster without workers, every name is
 * presumed to be the plugin's, and the tasks are bound again once a worker has opened it. A
 * plugin leaves its client's list when newer ones have replaced all of its functions. */
#include "scheduler/core/model/definitions.h"

#include "scheduler/core/model/functions.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/node.h"

#include <stdlib.h>

/* Returns NULL without memory. */
static struct definition *intern(struct scheduler_core *core, struct plugin *plugin,
                                 const struct function *function)
{
    struct id_map *table = plugin != NULL ? &plugin->definitions : &core->shared_definitions;
    struct definition *definition = id_map_get(table, function->id);
    if (definition == NULL &&
        (definition = core_add_record(core, table, function->id, sizeof *definition)) != NULL) {
        *definition = (struct definition){
            .function = function, .plugin = plugin, .number = ++core->last_definition};
    }
    return definition;
}

/* Returns the client's plugin at this link of its list, or NULL at the list's head. */
static struct plugin *plugin_at(const struct client *client, struct list *link)
{
    return link != &client->plugins ? CONTAINER_OF(link, struct plugin, client_link) : NULL;
}

/* Returns the client's plugin before this one, or NULL. The client is NULL if it has left. */
static struct plugin *older_than(const struct scheduler_core *core, const struct client *client,
                                 const struct plugin *plugin)
{
    return client != NULL ? plugin_at(client, plugin->client_link.previous)
                          : plugin_find(core, plugin->older);
}

/* A plugin that no worker can open may be meant to replace any function whose name is among its
 * strings, except those of the worker program itself. */
static bool may_replace(const struct plugin *plugin, const struct definition *shared)
{
    struct bytes image = blob_bytes(plugin->image);
    const struct function *function = shared->function;
    return !shared->is_built_in &&
           memmem(image.data, image.size, function->name, function->name_size + 1) != NULL;
}

/* Looks through the client's plugins from `newest` back. */
static struct definition *resolve(struct scheduler_core *core, const struct client *client,
                                  struct plugin *newest, const struct function *function)
{
    struct definition *shared = intern(core, NULL, function);
    for (struct plugin *plugin = newest; shared != NULL && plugin != NULL;
         plugin = older_than(core, client, plugin)) {
        const struct definition *own = id_map_get(&plugin->definitions, function->id);
        if (plugin->has_names ? own != NULL && own->is_declared
                              : plugin->status == CC_OK || may_replace(plugin, shared)) {
            return intern(core, plugin, function);
        }
    }
    return shared;
}

struct definition *definitions_bind(struct scheduler_core *core, struct client *client,
                                    const struct function *function)
{
    struct definition *definition = id_map_get(&client->definitions, function->id);
    if (definition == NULL) {
        definition = resolve(core, client, plugin_at(client, client->plugins.previous), function);
        if (definition == NULL || !core_check(core, id_map_put(&client->definitions, function->id,
                                                               definition) == CC_OK)) {
            return NULL;
        }
    }
    plugin_retain(definition->plugin);
    return definition;
}

void definitions_drop_plugin(struct scheduler_core *core, struct plugin *plugin)
{
    list_remove(&plugin->client_link);
    plugin_release(core, plugin);
}

void definitions_drop_named(struct scheduler_core *core, struct client *client, struct bytes name)
{
    id_map_clear(&client->definitions);
    LIST_FOR_EACH (link, &client->plugins) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, client_link);
        if (plugin->has_names && bytes_equal(blob_bytes(plugin->name), name)) {
            definitions_drop_plugin(core, plugin);
        }
    }
}

/* Adds the plugin's names to the set, and returns whether any of them was new. */
static bool add_names(struct scheduler_core *core, struct id_map *names,
                      const struct plugin *plugin)
{
    size_t n_before = names->count;
    struct definition *definition;
    ID_MAP_FOR_EACH (definition, &plugin->definitions) {
        if (definition->is_declared) {
            core_check(core, id_map_put(names, definition->function->id, definition) == CC_OK);
        }
    }
    return names->count != n_before;
}

/* The client lets go of each plugin whose functions have all been replaced. Tasks that are bound to
 * a plugin with unknown names may still need any older one. */
static void drop_replaced(struct scheduler_core *core, struct client *client)
{
    id_map_clear(&client->definitions);
    struct id_map names = {0};
    for (struct list *link = client->plugins.previous; link != &client->plugins;) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, client_link);
        link = link->previous;
        if (!plugin->has_names) {
            break;
        }
        if (!add_names(core, &names, plugin)) {
            definitions_drop_plugin(core, plugin);
        }
    }
    id_map_clear(&names);
}

void definitions_accept_plugin(struct scheduler_core *core, struct client *client,
                               struct plugin *plugin)
{
    list_remove(&plugin->client_link);
    LIST_FOR_EACH (link, &client->plugins) {
        struct plugin *earlier = CONTAINER_OF(link, struct plugin, client_link);
        if (!earlier->has_names && earlier->status != CC_OK) {
            definitions_drop_plugin(core, earlier);
        }
    }
    list_append(&client->plugins, &plugin->client_link);
    drop_replaced(core, client);
}

/* No worker has a presumed definition, so the tasks that change have never been sent. */
static void rebind(struct scheduler_core *core, const struct client *client, struct plugin *plugin)
{
    const struct list *objects = client != NULL ? &client->objects : &core->orphans->objects;
    LIST_FOR_EACH (link, objects) {
        struct task *task = CONTAINER_OF(link, struct object, link)->producer;
        if (task == NULL || task->definition->plugin != plugin) {
            continue;
        }
        struct definition *definition = resolve(core, client, plugin, task->definition->function);
        if (definition != NULL) {
            plugin_retain(definition->plugin);
            plugin_release(core, plugin);
            task->definition = definition;
        }
    }
}

void definitions_note_load(struct scheduler_core *core, struct plugin *plugin, bool is_loaded)
{
    if (plugin->has_names) {
        return;
    }
    plugin->has_names = is_loaded || plugin->has_any_name;
    struct client *client = node_find_client(core, plugin->uploader);
    if (client == NULL) {
        rebind(core, NULL, plugin);
    } else if (!list_is_empty(&plugin->client_link)) {
        rebind(core, client, plugin);
        drop_replaced(core, client);
    }
}

void definitions_remove_client(struct scheduler_core *core, struct client *client)
{
    bool lacks_names = false;
    for (struct plugin *plugin = plugin_at(client, client->plugins.previous); plugin != NULL;) {
        struct plugin *older = older_than(core, client, plugin);
        lacks_names |= !plugin->has_names;
        if (lacks_names && older != NULL) {
            plugin->older = older->id;
            plugin_retain(older);
        }
        plugin = older;
    }
    id_map_clear(&client->definitions);
}

void definitions_add(struct scheduler_core *core, struct worker *worker,
                     const struct message_function *offer)
{
    struct plugin *plugin = plugin_find(core, offer->plugin);
    if (offer->plugin != 0 && plugin == NULL) {
        return;
    }
    const struct function *function = functions_intern(core, offer->name);
    struct definition *definition = function != NULL ? intern(core, plugin, function) : NULL;
    if (definition == NULL) {
        return;
    }
    definition->is_declared = true;
    if (plugin != NULL) {
        plugin->has_any_name = true;
    }
    if (offer->id == FUNCTION_NAME_ONLY) {
        return;
    }
    definition->executor =
        (offer->flags & CC_FUNCTION_BLOCKING) != 0 ? EXECUTOR_THREADS : EXECUTOR_STREAM;
    definition->is_unrepeatable = (offer->flags & CC_FUNCTION_NOT_REPEATABLE) != 0;
    definition->is_at_home = (offer->flags & CC_FUNCTION_AT_HOME) != 0;
    definition->has_values = (offer->flags & FUNCTION_HAS_VALUES) != 0;
    definition->is_built_in = (offer->flags & FUNCTION_BUILT_IN) != 0;
    void *number_plus_one = (void *)((uintptr_t)(uint32_t)offer->id + 1);
    core_check(core, id_map_put(&worker->functions, definition->number, number_plus_one) == CC_OK);
    gang_note_cluster_change(core);
}

void definitions_clear(struct scheduler_core *core, struct id_map *table)
{
    struct definition *definition;
    ID_MAP_FOR_EACH (definition, table) {
        LIST_FOR_EACH (link, &core->cluster.workers) {
            struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
            id_map_remove(&worker->functions, definition->number);
        }
        free(definition);
    }
    id_map_clear(table);
}
