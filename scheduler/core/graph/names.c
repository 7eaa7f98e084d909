/* Keeps the table of names. Each name has a hold on each of its objects. */
#include "scheduler/core/graph/names.h"

#include "scheduler/core/graph/references.h"

#include <stdlib.h>

static struct name *find(const struct scheduler_core *core, struct bytes text)
{
    struct text_entry *entry = text_map_get(&core->names.by_text, text);
    return entry != NULL ? CONTAINER_OF(entry, struct name, entry) : NULL;
}

static void destroy(struct scheduler_core *core, struct name *name)
{
    text_map_remove(&core->names.by_text, &name->entry);
    list_remove(&name->link);
    for (size_t i = 0; i < name->n_objects; i++) {
        references_drop(core, name->objects[i]);
    }
    free(name);
}

cc_status names_publish(struct scheduler_core *core, struct bytes text, struct numbers references,
                        bool replaces)
{
    struct name *earlier = find(core, text);
    if (earlier != NULL && !replaces) {
        return status_set(CC_ERROR_NAME, "the name '%.*s' is taken", BYTES_FORMAT(text));
    }
    struct name *name =
        malloc(sizeof *name + references.count * sizeof(struct object *) + text.size);
    if (name == NULL) {
        return status_no_memory();
    }
    if (earlier != NULL) {
        destroy(core, earlier);
    }
    char *copy = (char *)(name->objects + references.count);
    *name = (struct name){.entry.text = {copy, text.size}, .n_objects = references.count};
    bytes_copy(copy, text);
    if (text_map_add(&core->names.by_text, &name->entry) != CC_OK) {
        free(name);
        return status_no_memory();
    }
    list_append(&core->names.all, &name->link);
    for (size_t i = 0; i < references.count; i++) {
        name->objects[i] = reference_object(core, numbers_get(references, i));
        references_hold(core, name->objects[i]);
    }
    return CC_OK;
}

cc_status names_find(const struct scheduler_core *core, struct bytes text, struct name **name)
{
    *name = find(core, text);
    if (*name == NULL) {
        return status_set(CC_ERROR_NAME, "nothing is published under the name '%.*s'",
                          BYTES_FORMAT(text));
    }
    return CC_OK;
}

cc_status names_unpublish(struct scheduler_core *core, struct bytes text)
{
    struct name *name;
    TRY(names_find(core, text, &name));
    destroy(core, name);
    return CC_OK;
}

struct blob *names_list(const struct scheduler_core *core)
{
    size_t size = 0;
    LIST_FOR_EACH (link, &core->names.all) {
        size += CONTAINER_OF(link, struct name, link)->entry.text.size + 1;
    }
    struct blob *list = blob_allocate(size);
    if (list == NULL) {
        return NULL;
    }
    size_t offset = 0;
    LIST_FOR_EACH (link, &core->names.all) {
        struct bytes text = CONTAINER_OF(link, struct name, link)->entry.text;
        blob_fill(list, offset, text);
        blob_fill(list, offset + text.size, (struct bytes){"", 1});
        offset += text.size + 1;
    }
    return list;
}

void names_clear(struct scheduler_core *core)
{
    LIST_FOR_EACH (link, &core->names.all) {
        destroy(core, CONTAINER_OF(link, struct name, link));
    }
    text_map_clear(&core->names.by_text);
}
