/* Cancels for one client. Its references go first, and its tasks become optional. Those that
 * nothing needs then are cancelled at once, each after its readers. The others run on, and are
 * cancelled like any optional task if the need for them ends. */
#include "scheduler/core/graph/cancellation.h"

#include "scheduler/core/graph/lineage.h"
#include "scheduler/core/graph/objects.h"
#include "scheduler/core/graph/references.h"
#include "scheduler/core/graph/tasks.h"
#include "scheduler/core/model/gang.h"
#include "scheduler/core/model/task.h"

#include <stdlib.h>

static struct task *reader_of(const struct list *edge)
{
    return CONTAINER_OF(edge, struct edge, link)->task;
}

static bool is_to_be_made(const struct object *object)
{
    return object->is_being_made && object->state == OBJECT_PENDING;
}

/* A cancelled task keeps its edges until its worker has answered, but needs nothing. */
static bool is_needed(const struct object *object)
{
    if (!object->is_released) {
        return true;
    }
    size_t n_cancelled = 0;
    LIST_FOR_EACH (link, &object->readers) {
        n_cancelled += reader_of(link)->is_cancelled;
    }
    return object->n_edges > n_cancelled;
}

static void make_optional(struct scheduler_core *core, struct task *task)
{
    task->is_optional = true;
    for (size_t i = 0; i < task->n_outputs; i++) {
        lineage_review(core, task_outputs(task)[i]);
    }
}

/* The task or a member of its gang may be freed. So may others, but none that has yet to end. */
static void cancel_unless_needed(struct scheduler_core *core, struct task *task)
{
    struct object *pending = NULL;
    GANG_FOR_EACH_TASK (each, core, task) {
        for (size_t i = 0; i < each->n_outputs; i++) {
            struct object *output = task_outputs(each)[i];
            if (!each->is_optional || is_needed(output)) {
                return;
            }
            pending = is_to_be_made(output) ? output : pending;
        }
    }
    if (pending != NULL) {
        tasks_cancel_object(core, pending);
        lineage_prune(core);
    }
}

static void push(struct scheduler_core *core, struct heap *unvisited, struct task *task)
{
    if (core_check(core, heap_reserve(unvisited, unvisited->count + 1) == CC_OK)) {
        heap_push(unvisited, task->order, task);
    }
}

/* A gang is entered by its first member, which leads to the others. */
static void visit(struct scheduler_core *core, struct heap *unvisited, struct task *task)
{
    const struct gang *gang = gang_of(core, task);
    push(core, unvisited, gang != NULL && !gang->is_dissolved ? gang->members->task : task);
}

static void visit_other_members(struct scheduler_core *core, struct heap *unvisited,
                                const struct task *task)
{
    const struct gang *gang = gang_of(core, task);
    if (gang != NULL && gang->id == task->id && !gang->is_dissolved) {
        for (size_t rank = 1; rank < gang->n_joined; rank++) {
            push(core, unvisited, gang->members[rank].task);
        }
    }
}

static void visit_readers(struct scheduler_core *core, struct heap *unvisited,
                          const struct object *object)
{
    LIST_FOR_EACH (link, &object->readers) {
        visit(core, unvisited, reader_of(link));
    }
}

static void forget_survivors(struct scheduler_core *core)
{
    id_map_clear(&core->cancellation.survivors);
    core->cancellation.next_id = 0;
}

/* Until the client gets a new reference, it has none to what comes from a task that has survived
 * its cancel. Leaving such tasks out keeps a series of cancels linear. */
static bool is_survivor(const struct scheduler_core *core, const struct task *task)
{
    return id_map_get(&core->cancellation.survivors, task->id) != NULL;
}

/* Lists the object's task and all tasks that depend on it, producers first. Returns whether any of
 * their outputs is shared. */
static bool list_dependents(struct scheduler_core *core, const struct client *client,
                            const struct object *object, struct worklist *tasks)
{
    if (core->cancellation.next_id != client->next_id) {
        forget_survivors(core);
        core->cancellation.next_id = client->next_id;
    }
    struct heap unvisited = {0};
    if (object->producer != NULL) {
        visit(core, &unvisited, object->producer);
    } else {
        visit_readers(core, &unvisited, object);
    }
    bool is_shared = object->sharing != NULL;
    for (struct task *task, *last = NULL; (task = heap_pop(&unvisited)) != NULL; last = task) {
        if (task == last || is_survivor(core, task)) {
            is_shared |= task != last;
            continue;
        }
        worklist_add(core, tasks, task->id);
        visit_other_members(core, &unvisited, task);
        for (size_t i = 0; i < task->n_outputs; i++) {
            const struct object *output = task_outputs(task)[i];
            is_shared |= output->sharing != NULL;
            if (is_to_be_made(output)) {
                visit_readers(core, &unvisited, output);
            }
        }
    }
    heap_clear(&unvisited);
    return is_shared;
}

static void cancel_references(struct scheduler_core *core, const struct client *client,
                              struct object *object, struct blob *why)
{
    bool may_have_one = object->sharing != NULL || object->owner == client->node.number;
    if (!may_have_one || object_has_settled(object) || reference_share(core, object) == NULL) {
        return;
    }
    LIST_FOR_EACH (link, &object->sharing->references) {
        struct reference *reference = CONTAINER_OF(link, struct reference, link);
        if (reference->client == client) {
            references_cancel(core, reference, why);
        }
    }
}

static void cancel_shared(struct scheduler_core *core, const struct client *client,
                          const struct worklist *tasks, struct blob *why)
{
    for (size_t i = tasks->count; i-- != 0;) {
        struct task *task = task_find(core, tasks->ids[i]);
        if (task == NULL) {
            continue; /* It has gone with another member of its gang. */
        }
        for (size_t j = 0; j < task->n_outputs; j++) {
            cancel_references(core, client, task_outputs(task)[j], why);
        }
        if (task_outputs(task)[0]->owner == client->node.number) {
            make_optional(core, task);
        }
        cancel_unless_needed(core, task);
        task = task_find(core, tasks->ids[i]);
        if (task != NULL && task->state < TASK_KEPT) {
            core_check(core, id_map_put(&core->cancellation.survivors, task->id, core) == CC_OK);
        }
    }
}

static bool is_sibling(const struct reference *reference, const struct list *link)
{
    if (link == &reference->object->sharing->references) {
        return false;
    }
    const struct reference *other = CONTAINER_OF(link, struct reference, link);
    return other->client == reference->client && !other->is_released;
}

/* Returns whether the client has another reference to the object. Its references tend to lie side
 * by side, so the search goes outward from this one. */
static bool has_sibling(const struct reference *reference)
{
    const struct list *start = &reference->link;
    for (const struct list *before = start->previous, *after = start->next; after != start;
         before = before->previous, after = after->next) {
        if (is_sibling(reference, before) || is_sibling(reference, after)) {
            return true;
        }
    }
    return false;
}

/* A put that is under way reads its client's buffer, so that client cancels it for everybody. A
 * client with a second reference still wants the object, so its dependents stay. An object that is
 * being made again has finished for its clients, and other clients' lineage may rest on it. */
void cancellation_cancel(struct scheduler_core *core, struct client *client, uint64_t id,
                         struct object *object)
{
    struct reference *reference = reference_find(core, id);
    if (object_has_settled(object)) {
        return;
    }
    bool is_own_put = object->origin == ORIGIN_PUT && id == object->id;
    bool keeps_dependents = reference != NULL && has_sibling(reference);
    struct worklist tasks = {0};
    if (core->references.n_shared == 0 || is_own_put ||
        !(keeps_dependents || list_dependents(core, client, object, &tasks))) {
        tasks_cancel_object(core, object);
    } else {
        struct blob *why = tasks_explain_cancel(object);
        if (reference != NULL) {
            references_cancel(core, reference, why);
        }
        cancel_shared(core, client, &tasks, why);
        blob_release(why);
    }
    free(tasks.ids);
}

void cancellation_revoke(struct scheduler_core *core, struct client *client, uint64_t id,
                         struct object *object)
{
    if (!object_has_settled(object)) {
        cancellation_cancel(core, client, id, object);
        return;
    }
    bool is_cancelled = object->state == OBJECT_FAILED && object->status == CC_ERROR_CANCELLED;
    struct reference *reference =
        !is_cancelled && reference_share(core, object) != NULL ? reference_find(core, id) : NULL;
    if (reference != NULL) {
        struct blob *why = tasks_explain_cancel(object);
        references_cancel(core, reference, why);
        blob_release(why);
    }
}

static void cancel_one_reference(struct scheduler_core *core, uint64_t id)
{
    struct reference *reference = reference_find(core, id);
    if (reference != NULL && !reference->is_settled) {
        struct blob *why = tasks_explain_cancel(reference->object);
        references_cancel(core, reference, why);
        blob_release(why);
    }
}

void cancellation_drop_child(struct scheduler_core *core, uint64_t id)
{
    struct task *task = task_find(core, id);
    if (task == NULL) {
        cancel_one_reference(core, id);
    } else if (task->state < TASK_KEPT && !task->has_finished) {
        for (size_t i = 0; i < task->n_outputs; i++) {
            if (reference_share(core, task_outputs(task)[i]) != NULL) {
                cancel_one_reference(core, id + i);
            }
        }
        make_optional(core, task);
        cancel_unless_needed(core, task);
    }
}

/* A method has changed the state that the actor's other users see, so it stays while they do. */
static bool is_part_of_actor(const struct task *task)
{
    const struct edge *edge = task_actor(task);
    if (edge == NULL || task->state >= TASK_KEPT) {
        return false;
    }
    const struct list *later = edge->link.next;
    while (later != &edge->object->readers && reader_of(later)->is_cancelled) {
        later = later->next;
    }
    return !edge->object->is_released || later != &edge->object->readers;
}

static void release_all(struct scheduler_core *core, struct client *client)
{
    LIST_FOR_EACH (link, &client->references) {
        references_remove(core, CONTAINER_OF(link, struct reference, client_link));
    }
    LIST_FOR_EACH (link, &client->objects) {
        struct object *object = CONTAINER_OF(link, struct object, link);
        bool is_held = object->sharing == NULL && !object->is_released;
        if (object_is_being_put(object)) {
            tasks_cancel_object(core, object);
        }
        if (is_held) {
            objects_release(core, object);
        } else if (object->state == OBJECT_FAILED) {
            objects_review(core, object);
        }
    }
    lineage_prune(core);
}

/* A client's objects are listed in the order of their making, so readers come after producers. */
void cancellation_remove_client(struct scheduler_core *core, struct client *client)
{
    forget_survivors(core);
    release_all(core, client);
    while (!list_is_empty(&client->objects)) {
        struct object *object = CONTAINER_OF(client->objects.previous, struct object, link);
        list_remove(&object->link);
        list_insert_before(core->orphans->objects.next, &object->link);
        object->owner = 0;
        struct task *task = object->producer;
        if (task != NULL && task->id == object->id && !is_part_of_actor(task)) {
            make_optional(core, task);
            cancel_unless_needed(core, task);
        }
    }
}

/* No other object is freed before the next lineage_prune(), so the list is safe to walk. */
void cancellation_fail_all(struct scheduler_core *core, const struct client *client,
                           struct blob *why)
{
    LIST_FOR_EACH (link, &client->objects) {
        struct object *object = CONTAINER_OF(link, struct object, link);
        if (object->is_being_made) {
            tasks_cancel(core, object->producer, CC_ERROR_CANCELLED, why);
        }
        objects_fail(core, object, CC_ERROR_CANCELLED, why);
        objects_review(core, object);
    }
}
