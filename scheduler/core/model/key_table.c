/* Finds the record of a key by its text, and by its first object. */
#include "scheduler/core/model/key_table.h"

static size_t size_for(struct bytes text)
{
    return sizeof(struct key) + text.size;
}

const struct key *key_table_find(const struct scheduler_core *core, struct bytes text)
{
    struct text_entry *entry = text_map_get(&core->keys.by_text, text);
    return entry != NULL ? CONTAINER_OF(entry, struct key, entry) : NULL;
}

void key_table_remove(struct scheduler_core *core, struct object *first)
{
    struct key *key = id_table_get(&core->keys.by_object, first->id);
    first->has_key = false;
    id_table_remove(&core->keys.by_object, first->id);
    text_map_remove(&core->keys.by_text, &key->entry);
    mpool_put(&core->keys.records, key, size_for(key->entry.text));
}

void key_table_set(struct scheduler_core *core, struct bytes text, struct object *first,
                   uint32_t n_objects, uint64_t call)
{
    const struct key *earlier = key_table_find(core, text);
    if (earlier != NULL) {
        key_table_remove(core, id_table_get(&core->objects.by_id, earlier->first));
    }
    struct key *key = mpool_get(&core->keys.records, size_for(text));
    if (!core_check(core, key != NULL)) {
        return;
    }
    *key = (struct key){.entry.text = {key->text, text.size},
                        .first = first->id,
                        .call = call,
                        .n_objects = n_objects};
    bytes_copy(key->text, text);
    first->has_key = id_table_put(&core->keys.by_object, first->id, key) == CC_OK &&
                     text_map_add(&core->keys.by_text, &key->entry) == CC_OK;
    if (!core_check(core, first->has_key)) {
        id_table_remove(&core->keys.by_object, first->id);
        mpool_put(&core->keys.records, key, size_for(text));
    }
}

void key_table_clear(struct scheduler_core *core)
{
    text_map_clear(&core->keys.by_text);
    id_table_clear(&core->keys.by_object);
    mpool_clear(&core->keys.records);
}
