/* Creates and frees gangs, and keeps their lists in step with the states of their members. A gang
 * is ready while all its members are queued. */
#include "scheduler/core/model/gang.h"

#include <cudacluster/gang.h>

struct task *gang_next_task(const struct scheduler_core *core, const struct task *task,
                            const struct task *first)
{
    const struct gang_member *member = gang_member_of(core, task);
    const struct gang *gang = member->gang;
    do {
        member = member + 1 != gang->members + gang->size ? member + 1 : gang->members;
    } while (member->task == NULL);
    return member->task != first ? member->task : NULL;
}

/* The threads of a client may each be submitting a gang. */
static struct gang *find_open(const struct client *client, uint64_t id)
{
    LIST_FOR_EACH (link, &client->open_gangs) {
        struct gang *gang = CONTAINER_OF(link, struct gang, link);
        if (gang->id == id) {
            return gang;
        }
    }
    return NULL;
}

/* A member that needed what is made after its gang has begun might wait for that gang. */
static bool are_older(struct numbers references, uint64_t gang)
{
    for (size_t i = 0; i < references.count; i++) {
        if (numbers_get(references, i) >= gang) {
            return false;
        }
    }
    return true;
}

static bool continues_gang(const struct client *client, const struct message_submit *submit)
{
    return find_open(client, submit->gang) != NULL && are_older(submit->inputs, submit->gang) &&
           are_older(submit->references, submit->gang);
}

cc_status gang_check_submit(const struct client *client, const struct message_submit *submit,
                            unsigned flags)
{
    if (submit->gang_size > CC_MAX_GANG_SIZE || submit->key.size != 0 ||
        (flags & (TASK_MAKES_ACTOR | TASK_IS_METHOD | TASK_IS_IMMEDIATE)) != 0 ||
        (submit->gang != 0 && !continues_gang(client, submit))) {
        return status_set(CC_ERROR_PROTOCOL, "a task does not fit in its gang");
    }
    return CC_OK;
}

static struct gang *create(struct scheduler_core *core, struct client *client,
                           const struct task *first, uint32_t size)
{
    struct gang *gang = calloc(1, sizeof *gang + size * sizeof(struct gang_member));
    if (!core_check(core, gang != NULL)) {
        return NULL;
    }
    *gang = (struct gang){.id = first->id, .size = size, .level = task_extras(first)->level};
    list_append(&client->open_gangs, &gang->link);
    list_init(&gang->run_link);
    GANG_FOR_EACH (member, gang) {
        member->gang = gang;
        list_init(&member->link);
    }
    return gang;
}

static void free_if_empty(struct gang *gang)
{
    bool is_empty = gang->n_joined == gang->size;
    for (size_t state = 0; state < TASK_ENDED; state++) {
        is_empty &= gang->n_tasks[state] == 0;
    }
    if (is_empty) {
        blob_release(gang->why);
        free(gang);
    }
}

void gang_join(struct scheduler_core *core, struct client *client, struct task *task,
               const struct message_submit *submit)
{
    struct gang *gang = submit->gang != 0 ? find_open(client, submit->gang)
                                          : create(core, client, task, (uint32_t)submit->gang_size);
    struct gang_member *member = gang != NULL ? &gang->members[gang->n_joined] : NULL;
    if (member == NULL ||
        !core_check(core, id_map_put(&core->gangs.members, task->id, member) == CC_OK)) {
        return;
    }
    member->task = task;
    task->is_member = true;
    gang->n_tasks[task->state]++;
    if (++gang->n_joined == gang->size) {
        list_remove(&gang->link);
    }
    if (gang->is_dissolved) {
        core_defer(core, WORKLIST_FAILING, task->id);
    }
}

void gang_remove_client(struct scheduler_core *core, struct client *client)
{
    for (struct list *link; (link = list_pop(&client->open_gangs)) != NULL;) {
        struct gang *gang = CONTAINER_OF(link, struct gang, link);
        gang->n_joined = gang->size;
        gang_fail(core, gang, CC_ERROR_CANCELLED, NULL);
        free_if_empty(gang);
    }
}

/* A gang passes only those of its own client that have a lower priority. */
static void add_ready(struct scheduler_core *core, struct gang *gang)
{
    const struct task *task = gang->members->task;
    struct list *successor = &core->gangs.ready;
    while (successor->previous != &core->gangs.ready) {
        const struct task *last =
            CONTAINER_OF(successor->previous, struct gang, link)->members->task;
        if (last->owner != task->owner ||
            task_extras(last)->priority >= task_extras(task)->priority) {
            break;
        }
        successor = successor->previous;
    }
    list_insert_before(successor, &gang->link);
    core->gangs.is_review_due = true;
}

void gang_note_state(struct scheduler_core *core, const struct task *task, enum task_state state)
{
    struct gang_member *member = gang_member_of(core, task);
    struct gang *gang = member->gang;
    if (gang->n_tasks[TASK_QUEUED] == gang->size) {
        list_remove(&gang->link);
        core->gangs.is_review_due = true;
    }
    gang->n_tasks[task->state]--;
    core->gangs.n_queued += (size_t)((state == TASK_QUEUED) - (task->state == TASK_QUEUED));
    if (state == TASK_ENDED) {
        id_map_remove(&core->gangs.members, task->id);
        member->task = NULL;
        gang->is_dissolved = true;
        free_if_empty(gang);
        return;
    }
    gang->n_tasks[state]++;
    if (gang->n_tasks[TASK_QUEUED] == gang->size) {
        add_ready(core, gang);
    }
    if (gang->is_dissolved && gang->phase != GANG_IDLE && gang->n_tasks[TASK_SENT] == 0) {
        gang_end_run(core, gang);
    }
}

void gang_set_cause(struct gang *gang, cc_status status, struct blob *why)
{
    blob_retain(why);
    blob_release(gang->why);
    gang->why = why;
    gang->status = status;
}

void gang_fail(struct scheduler_core *core, struct gang *gang, cc_status status, struct blob *why)
{
    if (gang->is_dissolved) {
        return;
    }
    gang->is_dissolved = true;
    gang_set_cause(gang, status, why);
    GANG_FOR_EACH (member, gang) {
        if (member->task != NULL) {
            core_defer(core, WORKLIST_FAILING, member->task->id);
        }
    }
    if (gang->phase == GANG_GATHERING || gang->phase == GANG_RUNNING) {
        gang->phase = GANG_ABORTING;
        gang->run.aborted_at = core->now;
    } else if (gang->phase == GANG_ABORTING && gang->n_tasks[TASK_SENT] == 0) {
        gang_end_run(core, gang);
    }
}

void gang_begin_run(struct scheduler_core *core, struct gang *gang)
{
    gang->phase = GANG_GATHERING;
    gang->run = (struct gang_run){.number = ++core->gangs.n_runs};
    gang_set_cause(gang, CC_OK, NULL);
    list_append(&core->gangs.running, &gang->run_link);
    GANG_FOR_EACH (member, gang) {
        list_append(&member->worker->members, &member->link);
    }
}

void gang_end_run(struct scheduler_core *core, struct gang *gang)
{
    gang->phase = GANG_IDLE;
    list_remove(&gang->run_link);
    GANG_FOR_EACH (member, gang) {
        list_remove(&member->link);
        blob_release(member->why);
        *member = (struct gang_member){gang, member->task, .link = member->link};
    }
    core->gangs.is_review_due = true;
}

void gang_set_review_due(struct scheduler_core *core, bool is_due)
{
    core->gangs.is_review_due = is_due;
}

void gang_note_cluster_change(struct scheduler_core *core)
{
    core->gangs.cluster_version++;
    core->gangs.is_review_due = true;
}
