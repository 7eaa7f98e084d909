/* Creates and updates the records of objects, and keeps the byte counts of workers, of lineage and
 * of backups in step with them. */
#include "scheduler/core/model/object.h"

#include "scheduler/core/model/backups.h"
#include "scheduler/core/model/plugin.h"
#include "scheduler/core/model/reference.h"

#include <assert.h>
#include <inttypes.h>

/* An object's share of the id table is this large when only every third id is left. */
enum { TABLE_BYTES = 48 };

/* Adds the object to the counts of lineage or of backups, or with a `sign` of -1 takes it off. */
static void count_cost(struct scheduler_core *core, const struct object *object, int sign)
{
    uint64_t content = blob_bytes(object->content).size;
    if (object->is_lineage_only) {
        uint64_t bytes = sizeof *object + TABLE_BYTES + content + blob_bytes(object->metadata).size;
        core->objects.lineage_bytes += (uint64_t)sign * bytes;
        core->objects.n_lineage_only += (size_t)sign;
    } else if (content > MAX_INLINE_SIZE) {
        core->objects.backup_bytes += (uint64_t)sign * content;
    }
}

cc_status object_claim_ids(struct client *client, uint64_t first, size_t count)
{
    if (count == 0 || first < client->next_id || !node_has_ids(client->node.number, first, count)) {
        return status_set(CC_ERROR_PROTOCOL, "the id %" PRIu64 " is not the client's to use",
                          first);
    }
    client->next_id = first + count;
    return CC_OK;
}

struct object *object_create(struct scheduler_core *core, struct client *client, uint64_t id,
                             uint64_t size)
{
    struct object *object = mpool_get(&core->objects.records, sizeof *object);
    if (!core_check(core, object != NULL)) {
        return NULL;
    }
    bool is_unknown = size == SIZE_UNKNOWN;
    *object = (struct object){.id = id,
                              .size = is_unknown ? 0 : size,
                              .is_size_late = is_unknown,
                              .owner = client->node.number & MAX_NODE};
    list_init(&object->readers);
    list_append(&client->objects, &object->link);
    core_check(core, id_table_put(&core->objects.by_id, id, object) == CC_OK);
    return object;
}

struct object *object_create_unowned(struct scheduler_core *core)
{
    struct object *object = object_create(core, core->orphans, ++core->objects.last_id, 0);
    if (object != NULL) {
        object->is_released = true;
    }
    return object;
}

void object_set_content(struct scheduler_core *core, struct object *object, struct blob *content)
{
    count_cost(core, object, -1);
    blob_retain(content);
    blob_release(object->content);
    object->content = content;
    count_cost(core, object, +1);
}

void object_set_metadata(struct scheduler_core *core, struct object *object, struct bytes metadata)
{
    count_cost(core, object, -1);
    blob_release(object->metadata);
    object->metadata = metadata.size != 0 ? blob_create(metadata) : NULL;
    core_check(core, metadata.size == 0 || object->metadata != NULL);
    count_cost(core, object, +1);
}

void object_set_lineage_only(struct scheduler_core *core, struct object *object,
                             bool is_lineage_only)
{
    count_cost(core, object, -1);
    object->is_lineage_only = is_lineage_only;
    count_cost(core, object, +1);
}

void object_set_size(struct object *object, uint64_t size)
{
    for (const struct replica *replica = object->replicas; replica; replica = replica->next) {
        replica->worker->replica_bytes += size - object->size;
        replica->worker->expiring_bytes += replica->is_expiring ? size - object->size : 0;
    }
    object->size = size;
}

void object_set_replica_expiring(struct replica *replica, bool is_expiring)
{
    replica->worker->expiring_bytes +=
        replica->object->size * ((uint64_t)is_expiring - replica->is_expiring);
    replica->is_expiring = is_expiring;
}

void object_set_replica_fetching(struct replica *replica, bool is_fetching)
{
    if (is_fetching && !replica->is_fetching) {
        replica->object->n_fetching++;
    } else if (!is_fetching && replica->is_fetching) {
        replica->object->n_fetching--;
    }
    replica->is_fetching = is_fetching;
}

void object_free(struct scheduler_core *core, struct object *object)
{
    assert(object->is_lineage_only && object->producer == NULL && object->n_edges == 0);
    count_cost(core, object, -1);
    if (object->is_actor) {
        LIST_FOR_EACH (link, &core->plugins.all) {
            struct plugin *plugin = CONTAINER_OF(link, struct plugin, link);
            plugin_release(core, id_map_remove(&plugin->actors, object->id));
        }
    }
    if (object->sharing != NULL) {
        reference_end_sharing(core, object);
    }
    if (object->is_saved) {
        backups_drop(core, object);
    }
    id_table_remove(&core->objects.by_id, object->id);
    list_remove(&object->link);
    blob_release(object->content);
    blob_release(object->metadata);
    mpool_put(&core->objects.records, object, sizeof *object);
}

struct replica *object_replica(const struct object *object, const struct worker *worker)
{
    struct replica *replica = object->replicas;
    while (replica != NULL && replica->worker != worker) {
        replica = replica->next;
    }
    return replica;
}

struct replica *object_add_replica(struct scheduler_core *core, struct object *object,
                                   struct worker *worker)
{
    assert(object_replica(object, worker) == NULL);
    struct replica *replica = mpool_get(&core->objects.records, sizeof *replica);
    if (!core_check(core, replica != NULL)) {
        return NULL;
    }
    *replica = (struct replica){.next = object->replicas, .object = object, .worker = worker};
    object->replicas = replica;
    list_append(&worker->replicas, &replica->link);
    worker->replica_bytes += object->size;
    return replica;
}

void object_remove_replica(struct scheduler_core *core, struct replica *replica)
{
    struct object *object = replica->object;
    struct replica **place = &object->replicas;
    while (*place != replica) {
        place = &(*place)->next;
    }
    *place = replica->next;
    object_set_replica_fetching(replica, false);
    object_set_replica_expiring(replica, false);
    list_remove(&replica->link);
    replica->worker->replica_bytes -= object->size;
    mpool_put(&core->objects.records, replica, sizeof *replica);
}

struct worker *object_find_holder(const struct object *object, const struct worker *near)
{
    struct worker *holder = NULL;
    for (const struct replica *replica = object->replicas; replica; replica = replica->next) {
        if (!replica->is_fetching) {
            holder = replica->worker;
            if (near == NULL || holder->host_id == near->host_id) {
                break;
            }
        }
    }
    return holder;
}

bool object_has_reader_at(const struct object *object, const struct worker *worker)
{
    LIST_FOR_EACH (link, &object->readers) {
        const struct window *window = CONTAINER_OF(link, struct edge, link)->task->window;
        if (window != NULL && window->worker == worker) {
            return true;
        }
    }
    return false;
}

bool object_has_other_source(const struct replica *replica)
{
    const struct replica *other = replica->object->replicas;
    while (other != NULL &&
           (other == replica || other->is_fetching || !worker_takes_work(other->worker))) {
        other = other->next;
    }
    return other != NULL;
}
