/* Getting objects to where they are needed. Whoever needs one fetches it from a holder that we
 * name. Only small values pass through the scheduler: those that a client puts stay here, and go
 * to each worker together with the first task that reads them. */
#include "scheduler_state.h"

#include <inttypes.h>

/* A replica that exists or is being computed, if possible on the machine of `near`. */
static struct worker *find_holder(const struct object *object, const struct worker *near)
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

static bool is_kept_here(const struct object *object)
{
    return object->content != NULL && object->state != OBJECT_FAILED;
}

static void send_fetch(struct scheduler_core *core, const struct object *object,
                       struct worker *worker, const struct node *source)
{
    nodes_introduce(core, worker, source);
    core_send(
        core, &worker->node,
        (struct message){MESSAGE_FETCH, .placed = {object->id, object->size, source->number}});
}

static void set_fetching(struct replica *replica, bool is_fetching)
{
    replica->object->n_fetching += (uint32_t)is_fetching - replica->is_fetching;
    replica->is_fetching = is_fetching;
}

/* `source` is NULL for a value that we keep. */
static void fill(struct scheduler_core *core, struct replica *replica, const struct node *source)
{
    const struct object *object = replica->object;
    set_fetching(replica, true);
    if (source != NULL) {
        send_fetch(core, object, replica->worker, source);
        return;
    }
    struct message_put store = {object->id, object->size, blob_bytes(object->content),
                                .metadata = blob_bytes(object->metadata)};
    core_send(core, &replica->worker->node, (struct message){MESSAGE_STORE, .put = store});
}

static void start_fetch(struct scheduler_core *core, struct object *object, struct worker *worker,
                        const struct node *source)
{
    struct replica *replica = object_add_replica(core, object, worker);
    if (replica != NULL) {
        replica->is_chosen = object_is_being_put(object);
        fill(core, replica, source);
    }
}

static const struct node *find_source(const struct object *object, const struct worker *worker)
{
    return is_kept_here(object) ? NULL : &find_holder(object, worker)->node;
}

/* The object has not failed, and its producer has been sent. */
void movement_deliver(struct scheduler_core *core, struct object *object, struct worker *worker)
{
    if (object_replica(object, worker) == NULL) {
        start_fetch(core, object, worker, find_source(object, worker));
    }
}

static bool has_reader_at(const struct object *object, const struct worker *worker)
{
    LIST_FOR_EACH (link, &object->readers) {
        const struct window *window = CONTAINER_OF(link, struct edge, link)->task->window;
        if (window != NULL && window->worker == worker) {
            return true;
        }
    }
    return false;
}

/* The object's task has moved before it started. Those who were to fetch the object from its old
 * worker, and that one if it still has readers, now fetch from the new one. */
void movement_redirect(struct scheduler_core *core, struct object *object, struct worker *from,
                       struct worker *to)
{
    if (from == to) {
        return;
    }
    struct replica *old = object_replica(object, from);
    if (has_reader_at(object, from)) {
        set_fetching(old, true);
    } else {
        core_send(core, &from->node, message_subject(MESSAGE_RELEASE, object->id));
        object_remove_replica(core, old);
    }
    for (struct replica *replica = object->replicas; replica; replica = replica->next) {
        if (replica->worker == to) {
            set_fetching(replica, false);
        } else {
            send_fetch(core, object, replica->worker, &to->node);
        }
    }
}

static struct worker *find_emptiest_worker(struct scheduler_core *core)
{
    struct worker *emptiest = NULL;
    LIST_FOR_EACH (link, &core->workers) {
        struct worker *worker = CONTAINER_OF(link, struct worker, node.link);
        if (worker->state == WORKER_RUNNING &&
            (emptiest == NULL || worker->replica_bytes < emptiest->replica_bytes)) {
            emptiest = worker;
        }
    }
    return emptiest;
}

static cc_status start_put(struct scheduler_core *core, struct object *object,
                           struct numbers workers, const struct node *source)
{
    if (workers.count == 0 && source != NULL) {
        struct worker *worker = find_emptiest_worker(core);
        if (worker != NULL) {
            start_fetch(core, object, worker, source);
        }
        core->has_homeless_puts |= worker == NULL;
    }
    for (size_t i = 0; i < workers.count; i++) {
        struct worker *worker = nodes_find_worker(core, numbers_get(workers, i));
        if (worker == NULL) {
            return status_set(CC_ERROR_LOST, "worker %" PRIu64 " is not in the cluster",
                              numbers_get(workers, i));
        }
        if (object_replica(object, worker) == NULL) {
            start_fetch(core, object, worker, source);
        }
    }
    return CC_OK;
}

cc_status movement_put(struct scheduler_core *core, struct client *client,
                       const struct message_put *put)
{
    bool is_inline = put->value.size == put->size;
    if (put->value.size > MAX_INLINE_SIZE || put->metadata.size > CC_MAX_METADATA_SIZE ||
        (!is_inline && client->node.address == NULL)) {
        return status_set(CC_ERROR_PROTOCOL, "an object cannot be put that way");
    }
    TRY(objects_claim_ids(client, put->id, 1));
    struct object *object = object_create(core, client, put->id, put->size);
    if (object == NULL) {
        return CC_OK;
    }
    if (put->metadata.size != 0) {
        object->metadata = blob_create(put->metadata);
        core_check(core, object->metadata != NULL);
    }
    if (is_inline) {
        object->content = blob_create(put->value);
        core_check(core, object->content != NULL);
    }
    cc_status status = start_put(core, object, put->workers, is_inline ? NULL : &client->node);
    if (status != CC_OK) {
        struct blob *why = blob_create(bytes_of_text(cc_last_error()));
        object_fail(core, object, status, why);
        blob_release(why);
    } else if (is_inline) {
        object_finish(core, object);
    }
    return CC_OK;
}

void movement_resume_puts(struct scheduler_core *core)
{
    if (!core->has_homeless_puts) {
        return;
    }
    core->has_homeless_puts = false;
    LIST_FOR_EACH (client_link, &core->clients) {
        struct client *client = CONTAINER_OF(client_link, struct client, node.link);
        LIST_FOR_EACH (link, &client->objects) {
            struct object *object = CONTAINER_OF(link, struct object, link);
            if (object_is_being_put(object) && object->replicas == NULL) {
                start_put(core, object, (struct numbers){0}, &client->node);
            }
        }
    }
}

cc_status movement_fetched(struct scheduler_core *core, struct worker *worker,
                           const struct message_outcome *outcome)
{
    struct object *object = id_map_get(&core->objects, outcome->id);
    struct replica *replica = object != NULL ? object_replica(object, worker) : NULL;
    /* A fetch may fail just as the object's task moves to that very worker. */
    if (replica != NULL && !replica->is_fetching && outcome->status != CC_OK) {
        return CC_OK;
    }
    if (replica == NULL || !replica->is_fetching) {
        return status_set(CC_ERROR_PROTOCOL, "the worker was not fetching %" PRIu64, outcome->id);
    }
    if (outcome->status == CC_OK) {
        set_fetching(replica, false);
        if (object_is_being_put(object) && object->n_fetching == 0) {
            object_finish(core, object);
            tasks_note_placed(core, object);
            movement_read(core, object);
        }
    } else {
        /* The worker fails the readers that it has. For later ones it may try again. */
        core_send(core, &worker->node, message_subject(MESSAGE_RELEASE, object->id));
        object_remove_replica(core, replica);
        if (object_is_being_put(object)) {
            struct blob *why = blob_create(outcome->text);
            object_fail(core, object, (cc_status)outcome->status, why);
            blob_release(why);
        }
    }
    object_tidy(core, object);
    return CC_OK;
}

/* Asks for the value if the client waits for it. Until the producer is sent, there is nobody to
 * ask; the request then goes along with it, so that the answer needs no second round trip. */
void movement_read(struct scheduler_core *core, struct object *object)
{
    if (!object->is_being_read || object->state == OBJECT_FAILED) {
        return;
    }
    const struct worker *holder = find_holder(object, NULL);
    if (is_kept_here(object)) {
        movement_pass_value(core,
                            &(struct message_content){object->id, blob_bytes(object->content)});
    } else if (holder != NULL) {
        core_send(core, &holder->node, message_subject(MESSAGE_READ, object->id));
    }
}

void movement_pass_value(struct scheduler_core *core, const struct message_content *value)
{
    struct object *object = id_map_get(&core->objects, value->id);
    const struct client *client = nodes_find_client(core, id_owner(value->id));
    if (object != NULL && object->is_being_read && client != NULL) {
        object->is_being_read = false;
        core_send(core, &client->node, (struct message){MESSAGE_VALUE, .content = *value});
    }
}

cc_status movement_locate(struct scheduler_core *core, struct client *client, struct object *object)
{
    const struct worker *holder = find_holder(object, NULL);
    if (object->state == OBJECT_FAILED) {
        core_send(core, &client->node,
                  message_outcome(MESSAGE_FAILED, object->id, object->status,
                                  blob_bytes(object->content)));
    } else if (holder != NULL) {
        object_replica(object, holder)->is_located = true;
        core_send(core, &client->node,
                  (struct message){MESSAGE_LOCATION,
                                   .placed = {object->id, object->size, holder->node.number}});
    } else {
        return status_set(CC_ERROR_PROTOCOL, "no worker has the object %" PRIu64, object->id);
    }
    return CC_OK;
}

static bool has_other_source(const struct replica *replica)
{
    const struct object *object = replica->object;
    const struct replica *other = object->replicas;
    while (other != NULL && (other == replica || other->is_fetching)) {
        other = other->next;
    }
    return object->state != OBJECT_FAILED && (other != NULL || is_kept_here(object));
}

/* NULL if the worker's message has crossed a RELEASE, and perhaps the next FETCH. */
static struct replica *find_reported(const struct scheduler_core *core, const struct worker *worker,
                                     uint64_t id)
{
    const struct object *object = id_map_get(&core->objects, id);
    struct replica *replica = object != NULL ? object_replica(object, worker) : NULL;
    return replica != NULL && !replica->is_fetching ? replica : NULL;
}

/* Tasks and peers may be waiting for the replica, so the worker either gets the object again, or
 * remembers that it failed. */
void movement_lose_replica(struct scheduler_core *core, struct worker *worker,
                           const struct message_outcome *outcome)
{
    struct replica *replica = find_reported(core, worker, outcome->id);
    if (replica == NULL) {
        return;
    }
    struct object *object = replica->object;
    if (has_other_source(replica)) {
        set_fetching(replica, true);
        fill(core, replica, find_source(object, worker));
        return;
    }
    struct blob *why = blob_create(outcome->text);
    object_fail(core, object, CC_ERROR_LOST, why);
    blob_release(why);
    core_send(core, &worker->node,
              message_outcome(MESSAGE_FAILED, object->id, CC_ERROR_LOST, outcome->text));
}

/* A replica stays while anyone may have been sent to it. */
void movement_weigh_surplus(struct scheduler_core *core, struct worker *worker, uint64_t id)
{
    struct replica *replica = find_reported(core, worker, id);
    if (replica == NULL) {
        return;
    }
    struct object *object = replica->object;
    bool may_go = has_other_source(replica) && object->state == OBJECT_FINISHED &&
                  object->n_fetching == 0 && !object->is_being_read && !replica->is_located &&
                  !replica->is_chosen && !has_reader_at(object, worker);
    core_send(core, &worker->node, message_subject(may_go ? MESSAGE_RELEASE : MESSAGE_KEEP, id));
    if (may_go) {
        object_remove_replica(core, replica);
        object_tidy(core, object);
    }
}

void movement_lose_worker(struct scheduler_core *core, struct worker *worker, struct blob *why)
{
    while (!list_is_empty(&worker->replicas)) {
        struct replica *replica = CONTAINER_OF(worker->replicas.next, struct replica, link);
        struct object *object = replica->object;
        object_remove_replica(core, replica);
        if (object_is_being_put(object) ||
            (!is_kept_here(object) && find_holder(object, NULL) == NULL)) {
            object_fail(core, object, CC_ERROR_LOST, why);
        }
        movement_read(core, object);
        object_tidy(core, object);
    }
}
