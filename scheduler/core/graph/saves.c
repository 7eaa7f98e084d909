/* Pulls an object from one holder, a chunk at a time. The request for a small object goes along
 * with its task, so its bytes follow the task's report at once. Large ones take turns once they
 * exist, so that the workers' other messages get through. A save that meets any trouble is given
 * up, which costs nothing but time: the lineage stays until the last chunk is here. */
#include "scheduler/core/graph/saves.h"

#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/readiness.h"
#include "scheduler/core/model/backups.h"
#include "scheduler/core/model/node.h"
#include "scheduler/core/model/object.h"
#include "scheduler/core/model/reference.h"

#include <stdlib.h>

enum { MAX_TURNS = 8 };

/* A task that consumes an object which is being saved needs room for a copy. It waits for the save
 * instead if that takes more than one part in this many of its worker's memory. */
enum { COPY_SHARE = 32 };

struct save {
    struct list link; /* This links the `queue`. */
    struct object *object;
    struct backup *backup; /* This is NULL until the first chunk has come. */
    uint64_t n_received;
    int64_t asked_at;
    uint32_t client; /* The checkpoint is this client's. */
    uint32_t holder; /* This worker has been asked for the next chunk, unless it is zero. */
    bool is_large;
    bool has_turn;
};

/* Returns NULL if the client has left. */
static struct growth *growth_of(const struct scheduler_core *core, const struct save *save)
{
    struct client *client =
        save->client != 0 ? node_find_client(core, save->client) : core->orphans;
    return client != NULL ? &client->growth : NULL;
}

static void mark_large(struct scheduler_core *core, struct save *save)
{
    struct growth *growth = growth_of(core, save);
    if (!save->is_large && growth != NULL) {
        growth->n_large_saves++;
    }
    save->is_large = true;
}

static void pull(struct scheduler_core *core, const struct worker *worker, uint64_t id,
                 uint64_t offset)
{
    core_send(core, &worker->node, (struct message){MESSAGE_PULL, .chunk = {id, offset}});
}

static void ask(struct scheduler_core *core, struct save *save, const struct worker *holder)
{
    if (object_may_be_live(save->object)) {
        core_send(core, &holder->node, message_subject(MESSAGE_SERIALIZE, save->object->id));
    }
    pull(core, holder, save->object->id, save->n_received);
    save->holder = holder->node.number;
    save->asked_at = core->now;
}

/* A save is in the queue only while its object has finished, and its holder is there. */
static void give_turns(struct scheduler_core *core)
{
    while (core->saves.n_turns < MAX_TURNS && !list_is_empty(&core->saves.queue)) {
        struct save *save = CONTAINER_OF(list_pop(&core->saves.queue), struct save, link);
        const struct worker *holder = save->holder != 0 ? node_find_worker(core, save->holder)
                                                        : object_find_holder(save->object, NULL);
        save->has_turn = true;
        core->saves.n_turns++;
        if (holder != NULL && object_replica(save->object, holder) != NULL) {
            ask(core, save, holder);
        }
    }
}

static void wait_for_turn(struct scheduler_core *core, struct save *save)
{
    list_append(&core->saves.queue, &save->link);
    give_turns(core);
}

/* The holder may keep a spilled object open for the next chunk. */
static void stop_pulling(struct scheduler_core *core, const struct object *object,
                         const struct worker *worker)
{
    if (object != NULL && worker != NULL && object_replica(object, worker) != NULL) {
        pull(core, worker, object->id, PULL_NO_MORE);
    }
}

static void end(struct scheduler_core *core, struct save *save)
{
    struct object *object = save->object;
    struct growth *growth = save->is_large ? growth_of(core, save) : NULL;
    if (growth != NULL) {
        growth->n_large_saves--;
    }
    core->saves.n_turns -= save->has_turn;
    list_remove(&save->link);
    backups_free(core, save->backup);
    free(id_map_remove(&core->saves.by_id, object->id));
    object->is_being_saved = object->is_too_large_to_copy = false;
    readiness_review(core, object);
    give_turns(core);
}

static void give_up(struct scheduler_core *core, struct save *save)
{
    stop_pulling(core, save->object, node_find_worker(core, save->holder));
    end(core, save);
}

void saves_begin(struct scheduler_core *core, struct client *client, struct object *object,
                 uint64_t size)
{
    struct save *save = core_add_record(core, &core->saves.by_id, object->id, sizeof *save);
    if (save == NULL) {
        return;
    }
    *save = (struct save){.object = object, .client = client->node.number};
    list_init(&save->link);
    if (size > MAX_INLINE_SIZE) {
        mark_large(core, save);
    }
    object->is_being_saved = true;
    object->is_too_large_to_copy =
        size > object_find_holder(object, NULL)->memory_size / COPY_SHARE;
    readiness_review(core, object);
    saves_review(core, object);
}

static bool is_pointless(const struct object *object)
{
    return object->state >= OBJECT_MISSING || object_fixed_holder(object) != NULL ||
           (object->is_released && object->n_edges == 0);
}

void saves_review(struct scheduler_core *core, struct object *object)
{
    struct save *save = id_map_get(&core->saves.by_id, object->id);
    const struct worker *asked = node_find_worker(core, save->holder);
    const struct replica *replica = asked != NULL ? object_replica(object, asked) : NULL;
    bool is_asked = replica != NULL && !replica->is_fetching;
    if (is_pointless(object) || (!is_asked && save->n_received != 0)) {
        give_up(core, save);
        return;
    }
    if (is_asked) {
        return;
    }
    save->holder = 0;
    const struct worker *holder = object_find_holder(object, NULL);
    bool may_ask = object->state == OBJECT_FINISHED ||
                   (!save->is_large && object->producer->state == TASK_SENT);
    if (holder == NULL || !may_ask || !list_is_empty(&save->link)) {
        return;
    }
    if (save->is_large && !save->has_turn) {
        wait_for_turn(core, save);
    } else {
        ask(core, save, holder);
    }
}

/* A chunk may be of an object that has changed since, or be empty since the worker has failed. */
static bool write_chunk(struct scheduler_core *core, struct save *save, struct bytes chunk)
{
    const struct object *object = save->object;
    if (object->state != OBJECT_FINISHED || object->is_live ||
        chunk.size != backups_chunk_size(object, save->n_received)) {
        return false;
    }
    if (save->backup == NULL) {
        save->backup = backups_reserve(core, object->size);
    }
    return save->backup != NULL && backups_write(core, save->backup, save->n_received, chunk);
}

/* The saves that have a turn share the time. */
static void count_time(struct scheduler_core *core, const struct save *save)
{
    struct growth *growth = save->has_turn ? growth_of(core, save) : NULL;
    if (growth != NULL) {
        growth->save_time += core_time_since(core, save->asked_at) / (int64_t)core->saves.n_turns;
    }
}

struct object *saves_add_chunk(struct scheduler_core *core, struct worker *worker,
                               const struct message_chunk *chunk)
{
    struct save *save = id_map_get(&core->saves.by_id, chunk->id);
    if (save == NULL || save->holder != worker->node.number) {
        stop_pulling(core, id_table_get(&core->objects.by_id, chunk->id), worker);
        return NULL;
    }
    struct object *object = save->object;
    if (chunk->offset != save->n_received) {
        return NULL;
    }
    count_time(core, save);
    /* Bytes that name other objects would outlast those. */
    if (is_pointless(object) || reference_contents(core, object->id) != NULL ||
        !write_chunk(core, save, chunk->bytes)) {
        give_up(core, save);
        return object;
    }
    save->n_received += chunk->bytes.size;
    if (save->n_received < object->size) {
        mark_large(core, save);
        if (save->has_turn) {
            ask(core, save, worker);
        } else if (list_is_empty(&save->link)) {
            wait_for_turn(core, save);
        }
        return NULL;
    }
    if (backups_keep(core, object, save->backup)) {
        save->backup = NULL;
        core_count(core, COUNTER_SAVED);
        lineage_note_saved(core, object);
    }
    end(core, save);
    return object;
}
