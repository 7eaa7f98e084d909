/* Takes plugins from their upload to their unloading. An upload is pending until the workers have
 * loaded it. It then serves its client's tasks, and is freed in the scheduler and on the workers
 * with its last reference.
 *
 * A worker loads one plugin at a time, so that its death points to one. A worker that joins gets no
 * task until it has tried every plugin that tasks may need. If it cannot load one, it lacks that
 * plugin's functions and runs all others.
 *
 * The scheduler cannot see why a worker has died. The launcher can, and the replacement passes that
 * on. A few crashes in a row are blamed on the plugin. A SIGKILL is not, unless it ends every load
 * for a long time, as it does if the set-up takes all of the machine's memory. */
#include "scheduler/core/cluster/plugins.h"

#include "common/base/log.h"
#include "common/base/pages.h"
#include "scheduler/core/cluster/join.h"
#include "scheduler/core/model/definitions.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/plugin.h"
#include "scheduler/core/model/task.h"

#include <stdlib.h>

/* After this many crashes in its trial, an upload fails. One may have been a task's doing, so the
 * replacement, which has nothing to lose, tries once more. */
enum { MAX_TRIAL_CRASHES = 2 };

/* After this many crashes in a row, a slot's workers go without an accepted plugin. */
enum { MAX_LATER_CRASHES = 3 };

/* This many kills in a row are blamed on the plugin, if they have lasted core_retry_timeout(). */
enum { MAX_KILLS = 10 };

static bool are_too_many(const struct scheduler_core *core, const struct load_deaths *deaths,
                         unsigned max_crashes)
{
    return deaths->n_crashes >= max_crashes ||
           (deaths->n_kills >= MAX_KILLS &&
            deaths->last_at - deaths->first_at >= core_retry_timeout(core));
}

static bool is_in_trial(const struct plugin *plugin, cc_device device)
{
    return plugin->is_pending && !plugin->trials[device].has_passed;
}

/* Returns NULL if the worker's slot has had no deaths. */
static struct load_deaths *find_deaths(struct plugin *plugin, const struct worker *worker)
{
    return is_in_trial(plugin, worker->device) ? &plugin->trials[worker->device].deaths
                                               : id_map_get(&plugin->deaths, worker->slot);
}

static bool was_tried(const struct plugin *plugin, const struct worker *worker)
{
    return id_map_get(&worker->plugins, plugin->id) != NULL;
}

/* Returns whether the worker has an object that could not be made again elsewhere. */
static bool holds_irreplaceable(const struct worker *worker)
{
    LIST_FOR_EACH (link, &worker->replicas) {
        const struct object *object = CONTAINER_OF(link, struct replica, link)->object;
        const struct task *producer = object->producer;
        if (object->state != OBJECT_FAILED && object->replicas->next == NULL &&
            !object_has_backup(object) &&
            (producer == NULL || !task_is_repeatable(producer) || task_is_pinned(producer))) {
            return true;
        }
    }
    return false;
}

static bool awaits_replacement(struct scheduler_core *core, const struct load_deaths *deaths)
{
    int64_t time_left = core_retry_timeout(core) - core_time_since(core, deaths->last_at);
    if (deaths->vacant_slot == 0 || time_left <= 0) {
        return false;
    }
    plugin_request_review(core, core->now + time_left);
    return true;
}

/* Returns the worker whose death would cost least, or zero if there is none. */
static uint32_t choose_for_trial(const struct scheduler_core *core, cc_device device)
{
    const struct worker *best = NULL;
    bool is_best_safe = false;
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->state == WORKER_JOINING || worker->device != device) {
            continue;
        }
        bool holds_less = best == NULL || worker->replica_bytes < best->replica_bytes;
        bool is_safe = (holds_less || !is_best_safe) && !holds_irreplaceable(worker);
        if (is_safe || (holds_less && !is_best_safe)) {
            best = worker;
            is_best_safe = is_safe;
        }
    }
    return best != NULL ? best->node.number : 0;
}

static bool may_load(struct scheduler_core *core, struct plugin *plugin,
                     const struct worker *worker)
{
    struct trial *trial = &plugin->trials[worker->device];
    if (plugin->n_references == 0 || (plugin->is_pending && plugin->status != CC_OK)) {
        return false;
    }
    if (!is_in_trial(plugin, worker->device)) {
        return true;
    }
    if (awaits_replacement(core, &trial->deaths) ||
        are_too_many(core, &trial->deaths, MAX_TRIAL_CRASHES)) {
        return false;
    }
    if (trial->worker == 0) {
        trial->worker = choose_for_trial(core, worker->device);
        plugin_request_review(core, 0);
    }
    return trial->worker == worker->node.number;
}

static void set_why(struct plugin *plugin, struct bytes why)
{
    blob_release(plugin->why);
    plugin->why = blob_create(why);
}

static void go_without(struct scheduler_core *core, struct plugin *plugin, cc_status status)
{
    plugin->status = status;
    definitions_note_load(core, plugin, false);
    plugin_request_review(core, 0);
}

/* Sends the worker its next plugin. A worker that is joining starts if none is left. */
static void load_next(struct scheduler_core *core, struct worker *worker)
{
    if (worker->state == WORKER_JOINING || worker->loading != 0) {
        return;
    }
    LIST_FOR_EACH (link, &core->plugins.all) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        if (was_tried(plugin, worker) || !may_load(core, plugin, worker) ||
            !core_check(core, id_map_put(&worker->plugins, plugin->id, plugin) == CC_OK)) {
            continue;
        }
        struct load_deaths *deaths = find_deaths(plugin, worker);
        if (deaths == NULL || !are_too_many(core, deaths, MAX_LATER_CRASHES)) {
            worker->loading = plugin->id;
            struct message_plugin load = {plugin->id, blob_bytes(plugin->name),
                                          blob_bytes(plugin->image)};
            core_send(core, &worker->node, (struct message){MESSAGE_PLUGIN, .plugin = load});
            return;
        }
        log_warning("worker %s goes without a plugin: %s", blob_text(worker->name),
                    blob_text(plugin->why));
        go_without(core, plugin, CC_ERROR_PLUGIN);
        /* Kills prove nothing, so the slot's next worker tries again. */
        deaths->n_kills = 0;
    }
    if (worker->state == WORKER_LOADING) {
        join_start_worker(core, worker);
    }
}

void plugins_add_worker(struct scheduler_core *core, struct worker *worker)
{
    LIST_FOR_EACH (link, &core->plugins.all) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        struct load_deaths *deaths = find_deaths(plugin, worker);
        if (deaths == NULL || deaths->vacant_slot != worker->slot) {
            continue;
        }
        deaths->vacant_slot = 0;
        deaths->n_crashes -= worker->predecessor == PREDECESSOR_SOUND;
        deaths->n_kills += worker->predecessor == PREDECESSOR_SOUND;
        struct trial *trial = &plugin->trials[worker->device];
        trial->worker = trial->worker != 0 ? trial->worker : worker->node.number;
        plugin_request_review(core, 0);
    }
    load_next(core, worker);
}

cc_status plugins_note_reply(struct scheduler_core *core, struct worker *worker,
                             const struct message_outcome *reply)
{
    if (worker->loading == 0 || reply->id != worker->loading) {
        return status_set(CC_ERROR_PROTOCOL, "a reply is out of place");
    }
    worker->loading = 0;
    plugin_request_review(core, 0);
    struct plugin *plugin = plugin_find(core, reply->id);
    if (plugin == NULL) {
        return CC_OK;
    }
    plugin->trials[worker->device].has_passed = true;
    free(id_map_remove(&plugin->deaths, worker->slot));
    if (reply->status == CC_OK) {
        definitions_note_load(core, plugin, true);
    } else {
        set_why(plugin, reply->text);
        go_without(core, plugin, (cc_status)reply->status);
    }
    return CC_OK;
}

static void note_death(struct scheduler_core *core, struct plugin *plugin,
                       const struct worker *worker, const char *how)
{
    if (plugin->status == CC_OK) {
        status_format("the plugin %s ends the workers that load it: %s", blob_text(plugin->name),
                      how);
        set_why(plugin, bytes_of_text(cc_last_error()));
    }
    struct load_deaths *deaths = find_deaths(plugin, worker);
    if (deaths == NULL &&
        (deaths = core_add_record(core, &plugin->deaths, worker->slot, sizeof *deaths)) == NULL) {
        return;
    }
    /* Workers that share a slot and die together count as one. */
    deaths->n_crashes += !awaits_replacement(core, deaths);
    deaths->first_at = deaths->n_kills == 0 ? core->now : deaths->first_at;
    deaths->last_at = core->now;
    deaths->vacant_slot = worker->slot;
}

void plugins_remove_worker(struct scheduler_core *core, struct worker *worker,
                           enum leave_reason leave_reason, const char *how)
{
    LIST_FOR_EACH (link, &core->plugins.all) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        if (leave_reason != LEAVE_PLANNED && plugin->id == worker->loading) {
            note_death(core, plugin, worker, how);
        }
        struct trial *trial = &plugin->trials[worker->device];
        trial->worker = trial->worker != worker->node.number ? trial->worker : 0;
        plugin_request_review(core, 0);
    }
    id_map_clear(&worker->plugins);
}

/* Returns whether the upload can be answered now. The answer is the plugin's status. */
static bool conclude(struct scheduler_core *core, struct plugin *plugin)
{
    for (cc_device device = CC_DEVICE_HOST; device <= CC_DEVICE_CUDA; device++) {
        const struct load_deaths *deaths = &plugin->trials[device].deaths;
        if (plugin->status != CC_OK || plugin->trials[device].has_passed) {
            continue;
        }
        if (awaits_replacement(core, deaths)) {
            return false;
        }
        if (are_too_many(core, deaths, MAX_TRIAL_CRASHES) ||
            (deaths->vacant_slot != 0 && choose_for_trial(core, device) == 0)) {
            plugin->status = CC_ERROR_PLUGIN;
        }
    }
    LIST_FOR_EACH (link, &core->cluster.workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (plugin->status == CC_OK && worker->state != WORKER_JOINING &&
            (!was_tried(plugin, worker) || worker->loading == plugin->id)) {
            return false;
        }
    }
    return true;
}

/* The client may have replaced a plugin since it learnt its id. */
static void retain_needs(struct scheduler_core *core, struct plugin *plugin, struct numbers needs)
{
    for (size_t i = 0; i < needs.count; i++) {
        struct plugin *need = plugin_find(core, numbers_get(needs, i));
        if (need == NULL || need->uploader != plugin->uploader || need->is_pending ||
            need->n_references == 0) {
            plugin->status = CC_ERROR_PLUGIN;
            set_why(plugin, bytes_of_text("a plugin that it needs has just been replaced"));
        } else if (id_map_get(&plugin->needs, need->id) == NULL &&
                   core_check(core, id_map_put(&plugin->needs, need->id, need) == CC_OK)) {
            plugin_retain(need);
        }
    }
}

void plugins_upload(struct scheduler_core *core, struct client *client,
                    const struct message_plugin *upload)
{
    /* The same bytes are loaded afresh only where that may help a worker that has failed. */
    LIST_FOR_EACH (link, &client->plugins) {
        struct plugin *earlier = CONTAINER_OF(link, struct plugin, client_link);
        if (earlier->has_names && earlier->status == CC_OK &&
            bytes_equal(blob_bytes(earlier->image), upload->image)) {
            definitions_accept_plugin(core, client, earlier);
            core_reply(core, client, upload->id, CC_OK, (struct bytes){0});
            return;
        }
    }
    uint64_t id = ++core->plugins.last_id;
    struct plugin *plugin = core_add_record(core, &core->plugins.by_id, id, sizeof *plugin);
    if (plugin == NULL) {
        return;
    }
    *plugin = (struct plugin){.id = id,
                              .n_references = 1,
                              .name = blob_create(upload->name),
                              .image = blob_create(upload->image),
                              .uploader = client->node.number,
                              .request = upload->id,
                              .is_pending = true};
    list_init(&plugin->client_link);
    list_append(&core->plugins.all, &plugin->link);
    core_check(core, plugin->image != NULL);
    retain_needs(core, plugin, upload->needs);
    plugin_request_review(core, 0);
}

static void answer(struct scheduler_core *core, struct plugin *plugin)
{
    struct client *client = node_find_client(core, plugin->uploader);
    plugin->is_pending = false;
    if (plugin->status == CC_OK) {
        definitions_accept_plugin(core, client, plugin);
        core_reply(core, client, plugin->request, CC_OK, (struct bytes){0});
    } else {
        core_reply(core, client, plugin->request, plugin->status, blob_bytes(plugin->why));
        plugin_release(core, plugin);
    }
}

static void destroy(struct scheduler_core *core, struct plugin *plugin)
{
    struct load_deaths *deaths;
    ID_MAP_FOR_EACH (deaths, &plugin->deaths) {
        free(deaths);
    }
    id_map_clear(&plugin->deaths);
    LIST_FOR_EACH (link, &core->cluster.workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (id_map_remove(&worker->plugins, plugin->id) != NULL) {
            core_send(core, &worker->node, message_subject(MESSAGE_UNLOAD, plugin->id));
        }
    }
    definitions_clear(core, &plugin->definitions);
    plugin_release(core, plugin_find(core, plugin->older));
    struct plugin *need;
    ID_MAP_FOR_EACH (need, &plugin->needs) {
        plugin_release(core, need);
    }
    id_map_clear(&plugin->needs);
    list_remove(&plugin->link);
    id_map_remove(&core->plugins.by_id, plugin->id);
    id_map_clear(&plugin->actors);
    blob_release(plugin->name);
    pages_discard(blob_bytes(plugin->image).data, blob_bytes(plugin->image).size);
    blob_release(plugin->image);
    blob_release(plugin->why);
    free(plugin);
}

void plugins_review(struct scheduler_core *core)
{
    plugin_note_review(core);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that destroy() unlinks. */
    LIST_FOR_EACH (link, &core->plugins.all) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        if (plugin->is_pending && conclude(core, plugin)) {
            answer(core, plugin);
        }
        if (plugin->n_references == 0) {
            destroy(core, plugin);
        }
    }
    LIST_FOR_EACH (link, &core->cluster.workers) {
        load_next(core, CONTAINER_OF(link, struct worker, node.link));
    }
}

void plugins_remove_client(struct scheduler_core *core, struct client *client)
{
    definitions_remove_client(core, client);
    LIST_FOR_EACH (link, &core->plugins.all) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        if (plugin->uploader == client->node.number &&
            (plugin->is_pending || !list_is_empty(&plugin->client_link))) {
            plugin->is_pending = false;
            definitions_drop_plugin(core, plugin);
        }
    }
}

void plugins_clear(struct scheduler_core *core)
{
    /* The newest goes first, since a plugin needs only older ones. */
    while (!list_is_empty(&core->plugins.all)) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that destroy() unlinks. */
        destroy(core, CONTAINER_OF(core->plugins.all.previous, struct plugin, link));
    }
    id_map_clear(&core->plugins.by_id);
}
