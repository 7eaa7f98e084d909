/* Tells workers and clients where to fetch objects. Whoever needs an object fetches it from a
 * holder that the scheduler names. A small put stays in the scheduler, and goes to each worker
 * together with the first task that reads it. The backup of a large object is used only if no
 * worker has the object any more. */
#include "scheduler/core/graph/replicas.h"

#include "scheduler/core/model/backups.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/reference.h"

void replicas_drop_all(struct scheduler_core *core, struct object *object)
{
    while (object->replicas != NULL) {
        core_send(core, &object->replicas->worker->node,
                  message_subject(MESSAGE_RELEASE, object->id));
        object_remove_replica(core, object->replicas);
    }
    object->is_last_use_sent = false;
}

static bool has_replica_on_host(const struct object *object, uint64_t host_id)
{
    const struct replica *replica = object->replicas;
    while (replica != NULL &&
           (replica->worker->host_id != host_id || !worker_takes_work(replica->worker))) {
        replica = replica->next;
    }
    return replica != NULL;
}

struct worker *replicas_choose_worker(const struct scheduler_core *core,
                                      const struct object *object)
{
    struct worker *best = NULL;
    unsigned best_drawbacks = 0;
    LIST_FOR_EACH (link, &core->cluster.workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (!worker_takes_work(worker) || object_replica(object, worker) != NULL) {
            continue;
        }
        unsigned drawbacks = 2U * (worker->memory_size < object_device_bytes(object, worker)) +
                             has_replica_on_host(object, worker->host_id);
        if (best == NULL || drawbacks < best_drawbacks ||
            (drawbacks == best_drawbacks && worker->replica_bytes < best->replica_bytes)) {
            best = worker;
            best_drawbacks = drawbacks;
        }
    }
    return best;
}

static void send_fetch(struct scheduler_core *core, const struct object *object,
                       struct worker *worker, const struct node *source)
{
    node_introduce(core, worker, source);
    struct message_placed fetch = {object->id, object->size, source->number,
                                   .is_client = source->role == ROLE_CLIENT,
                                   .attempt = object->attempt};
    fetch.exists = !fetch.is_client && object->state == OBJECT_FINISHED;
    core_send(core, &worker->node, (struct message){MESSAGE_FETCH, .placed = fetch});
}

/* Returns NULL if the object is to come from the scheduler. */
static const struct node *find_source(const struct scheduler_core *core,
                                      const struct object *object, const struct worker *worker)
{
    if (object_is_inline(object)) {
        return NULL;
    }
    if (object_is_being_put(object)) {
        return &node_find_client(core, object->owner)->node;
    }
    const struct worker *holder = object_find_holder(object, worker);
    return holder != NULL ? &holder->node : NULL;
}

struct replica *replicas_fetch(struct scheduler_core *core, struct object *object,
                               struct worker *worker)
{
    const struct node *source = find_source(core, object, worker);
    struct replica *replica = object_add_replica(core, object, worker);
    if (replica == NULL) {
        return NULL;
    }
    object_set_replica_fetching(replica, true);
    if (source != NULL) {
        send_fetch(core, object, worker, source);
        return replica;
    }
    struct message_put store = {object->id, object->size, .metadata = blob_bytes(object->metadata),
                                .flags = object->is_on_host ? PUT_ON_HOST : 0,
                                .attempt = object->attempt};
    store.value = object_is_inline(object) ? backups_read(core, object, 0) : store.value;
    core_send(core, &worker->node, (struct message){MESSAGE_STORE, .put = store});
    return replica;
}

void replicas_redirect(struct scheduler_core *core, struct object *object, struct worker *from,
                       struct worker *to)
{
    if (from == to) {
        return;
    }
    struct replica *old = object_replica(object, from);
    if (object_has_reader_at(object, from)) {
        object_set_replica_fetching(old, true);
    } else {
        core_send(core, &from->node, message_subject(MESSAGE_RELEASE, object->id));
        object_remove_replica(core, old);
    }
    for (struct replica *replica = object->replicas; replica; replica = replica->next) {
        if (replica->worker == to) {
            object_set_replica_fetching(replica, false);
        } else {
            send_fetch(core, object, replica->worker, &to->node);
        }
    }
}

void replicas_rotate(struct object *object)
{
    struct replica *first = object->replicas;
    if (first == NULL || first->next == NULL) {
        return;
    }
    struct replica *last = first;
    while (last->next != NULL) {
        last = last->next;
    }
    object->replicas = first->next;
    last->next = first;
    first->next = NULL;
}

void replicas_answer_client(struct scheduler_core *core, struct object *object)
{
    if (!object->is_placed ||
        !(object->is_being_read || object->is_being_located || object->is_size_wanted)) {
        return;
    }
    const struct worker *holder = object_find_holder(object, NULL);
    if (holder != NULL && object_may_be_live(object)) {
        core_send(core, &holder->node, message_subject(MESSAGE_SERIALIZE, object->id));
    }
    if (object->is_being_read && object_is_inline(object)) {
        replicas_pass_value(core,
                            &(struct message_content){object->id, backups_read(core, object, 0)});
    } else if (object->is_being_read && holder != NULL) {
        core_send(core, &holder->node, message_subject(MESSAGE_READ, object->id));
    }
    if (object->is_being_located && object->state == OBJECT_FINISHED && !object->is_live &&
        holder != NULL) {
        object->is_being_located = false;
        object_replica(object, holder)->is_located = true;
        struct message_placed location = {object->id, object->size, holder->node.number,
                                          .object = object->id};
        reference_answer(core, object, (struct message){MESSAGE_LOCATION, .placed = location});
        replicas_rotate(object);
    }
}

void replicas_pass_value(struct scheduler_core *core, const struct message_content *value)
{
    struct object *object = id_table_get(&core->objects.by_id, value->id);
    if (object != NULL && object->is_being_read) {
        object->is_being_read = false;
        reference_answer(core, object, (struct message){MESSAGE_VALUE, .content = *value});
    }
}
