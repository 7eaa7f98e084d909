/* Plugins that clients upload. They are kept for workers that join later, and such a worker gets
 * no task until it has loaded them. Ids rise, and workers answer in order. */
#include "scheduler_state.h"

#include <stdlib.h>

struct plugin {
    struct list link;
    uint64_t id;
    struct blob *name;
    struct blob *image;
    uint32_t uploader; /* zero once it has its answer */
    uint64_t request;
    cc_status status; /* of the first worker that could not load it */
    struct blob *why;
};

static void destroy(struct plugin *plugin)
{
    list_remove(&plugin->link);
    blob_release(plugin->name);
    blob_release(plugin->image);
    blob_release(plugin->why);
    free(plugin);
}

static void send_plugin(struct scheduler_core *core, const struct plugin *plugin,
                        struct worker *worker)
{
    worker->plugins_sent = plugin->id;
    core_send(core, &worker->node,
              (struct message){MESSAGE_PLUGIN, .plugin = {plugin->id, blob_bytes(plugin->name),
                                                          blob_bytes(plugin->image)}});
}

static void start_if_loaded(struct scheduler_core *core, struct worker *worker)
{
    if (worker->state == WORKER_LOADING && worker->plugins_loaded == worker->plugins_sent) {
        nodes_start_worker(core, worker);
    }
}

void plugins_upload(struct scheduler_core *core, struct client *client,
                    const struct message_plugin *upload)
{
    /* A program that uploads its plugin on every run must not make the list grow. */
    LIST_FOR_EACH (link, &core->plugins) {
        struct plugin *earlier = CONTAINER_OF(link, struct plugin, link);
        if (earlier->uploader == 0 && bytes_equal(blob_bytes(earlier->image), upload->image)) {
            destroy(earlier);
        }
    }
    struct plugin *plugin = malloc(sizeof *plugin);
    if (!core_check(core, plugin != NULL)) {
        return;
    }
    *plugin = (struct plugin){.id = ++core->last_plugin,
                              .name = blob_create(upload->name),
                              .image = blob_create(upload->image),
                              .uploader = client->node.number,
                              .request = upload->id};
    list_append(&core->plugins, &plugin->link);
    core_check(core, plugin->image != NULL);
    LIST_FOR_EACH (link, &core->workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->state != WORKER_JOINING) {
            send_plugin(core, plugin, worker);
        }
    }
    plugins_answer_uploads(core);
}

void plugins_send_all(struct scheduler_core *core, struct worker *worker)
{
    LIST_FOR_EACH (link, &core->plugins) {
        send_plugin(core, CONTAINER_OF(link, struct plugin, link), worker);
    }
    start_if_loaded(core, worker);
}

void plugins_note_reply(struct scheduler_core *core, struct worker *worker,
                        const struct message_outcome *reply)
{
    worker->plugins_loaded = reply->id;
    LIST_FOR_EACH (link, &core->plugins) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        if (plugin->id == reply->id && plugin->status == CC_OK && reply->status != CC_OK) {
            plugin->status = (cc_status)reply->status;
            plugin->why = blob_create(reply->text);
        }
    }
    start_if_loaded(core, worker);
    plugins_answer_uploads(core);
}

static bool is_awaited(struct scheduler_core *core, const struct plugin *plugin)
{
    LIST_FOR_EACH (link, &core->workers) {
        const struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->plugins_loaded < plugin->id && plugin->id <= worker->plugins_sent) {
            return true;
        }
    }
    return false;
}

void plugins_answer_uploads(struct scheduler_core *core)
{
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see that destroy() unlinks. */
    LIST_FOR_EACH (link, &core->plugins) {
        struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
        if (plugin->uploader == 0 || is_awaited(core, plugin)) {
            continue;
        }
        const struct client *client = nodes_find_client(core, plugin->uploader);
        if (client != NULL) {
            core_send(core, &client->node,
                      message_outcome(MESSAGE_REPLY, plugin->request, plugin->status,
                                      blob_bytes(plugin->why)));
        }
        plugin->uploader = 0;
        if (plugin->status != CC_OK) {
            destroy(plugin);
        }
    }
}

void plugins_clear(struct scheduler_core *core)
{
    LIST_FOR_EACH (link, &core->plugins) {
        destroy(CONTAINER_OF(link, struct plugin, link));
    }
}
