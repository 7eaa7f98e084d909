/* Decides whether a key is known. It is while its objects exist or are still to be made, and have
 * not failed. Once a worker has been told of an object's last use, the bytes may be gone or
 * overwritten, so its key is no longer known. */
#include "scheduler/core/graph/keys.h"

#include "scheduler/core/graph/parents.h"
#include "scheduler/core/graph/references.h"
#include "scheduler/core/model/key_table.h"

/* The finalizer of SplitMix64, after which each bit depends on all the bits before. */
static uint64_t add_number(uint64_t digest, uint64_t number)
{
    digest = (digest ^ number) + UINT64_C(0x9e3779b97f4a7c15);
    digest = (digest ^ (digest >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    digest = (digest ^ (digest >> 27)) * UINT64_C(0x94d049bb133111eb);
    return digest ^ (digest >> 31);
}

static uint64_t add_bytes(uint64_t digest, struct bytes bytes)
{
    struct numbers words = {bytes.data, bytes.size / sizeof digest};
    for (size_t i = 0; i < words.count; i++) {
        digest = add_number(digest, numbers_get(words, i));
    }
    uint64_t rest = 0;
    for (size_t i = words.count * sizeof digest; i < bytes.size; i++) {
        rest = rest << 8 | ((const unsigned char *)bytes.data)[i];
    }
    return add_number(add_number(digest, rest), bytes.size);
}

static uint64_t add_numbers(uint64_t digest, struct numbers numbers)
{
    return add_bytes(digest, (struct bytes){numbers.data, numbers.count * sizeof digest});
}

/* Two references to one object are the same input. */
static uint64_t add_objects(const struct scheduler_core *core, uint64_t digest, struct numbers ids)
{
    for (size_t i = 0; i < ids.count; i++) {
        digest = add_number(digest, reference_object(core, numbers_get(ids, i))->id);
    }
    return add_number(digest, ids.count);
}

uint64_t keys_digest_call(const struct scheduler_core *core, const struct message_submit *submit,
                          const struct definition *definition)
{
    struct task_extras extras = task_extras_of(submit->extras);
    uint64_t digest = add_number(0, definition->number);
    digest = add_bytes(digest, submit->args);
    digest = add_objects(core, digest, submit->inputs);
    digest = add_objects(core, digest, submit->references);
    digest = add_numbers(digest, submit->output_sizes);
    digest = add_numbers(digest, submit->workers);
    digest = add_number(digest, extras.flags & TASK_CONSUMES);
    digest = add_number(digest, extras.device);
    digest = add_bytes(digest, (struct bytes){extras.grid, sizeof extras.grid});
    digest = add_bytes(digest, (struct bytes){extras.block, sizeof extras.block});
    return add_number(digest, extras.shared_memory_size);
}

static struct object *object_of(const struct scheduler_core *core, const struct key *key,
                                size_t index)
{
    return id_table_get(&core->objects.by_id, key->first + index);
}

/* Returns NULL unless the key is known, and stands for this many objects. */
static const struct key *find_known(const struct scheduler_core *core, struct bytes text,
                                    size_t n_objects)
{
    const struct key *key = key_table_find(core, text);
    if (key == NULL || key->n_objects != n_objects) {
        return NULL;
    }
    for (size_t i = 0; i < n_objects; i++) {
        const struct object *object = object_of(core, key, i);
        if (object == NULL || object->state == OBJECT_FAILED || object->is_lineage_only ||
            object->is_last_use_sent) {
            return NULL;
        }
    }
    return key;
}

struct object *keys_find(const struct scheduler_core *core, struct bytes text)
{
    const struct key *key = find_known(core, text, 1);
    return key != NULL ? object_of(core, key, 0) : NULL;
}

static const struct key *find_for_task(const struct scheduler_core *core,
                                       const struct message_submit *submit, uint64_t call)
{
    const struct key *key = find_known(core, submit->key, submit->output_sizes.count);
    bool is_same = key != NULL && (key->call == call || (submit->key_flags & KEY_IS_TRUSTED) != 0);
    return is_same ? key : NULL;
}

bool keys_is_of_ancestor(struct scheduler_core *core, const struct message_submit *submit,
                         uint64_t call)
{
    const struct key *key = submit->parent != 0 ? find_for_task(core, submit, call) : NULL;
    const struct object *object = key != NULL ? object_of(core, key, 0) : NULL;
    return object != NULL && object->is_being_made &&
           parents_descends_from(core, submit->parent, object->producer);
}

bool keys_answer_task(struct scheduler_core *core, struct client *client,
                      const struct message_submit *submit, uint64_t call)
{
    const struct key *key = find_for_task(core, submit, call);
    if (key == NULL) {
        return false;
    }
    bool is_insistent = (task_extras_of(submit->extras).flags & TASK_CANCELS_IF_UNUSED) == 0;
    for (size_t i = 0; i < key->n_objects; i++) {
        references_add(core, client, submit->id + i, object_of(core, key, i), is_insistent);
        if (submit->parent != 0) {
            parents_add_child(core, submit->parent, submit->id + i);
        }
    }
    return true;
}

/* A put that is under way may yet fail with its client, and one that names workers must reach
 * them. */
bool keys_answer_put(struct scheduler_core *core, struct client *client,
                     const struct message_put *put)
{
    struct object *object = keys_find(core, put->key);
    if (object == NULL || object->origin != ORIGIN_PUT || object->state != OBJECT_FINISHED ||
        object->size != put->size || !bytes_equal(blob_bytes(object->metadata), put->metadata) ||
        put->workers.count != 0 || put->n_replicas > MAX(object->n_wanted_replicas, 1U)) {
        return false;
    }
    references_add(core, client, put->id, object, false);
    return true;
}
