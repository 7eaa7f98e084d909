/* The calls that submit tasks. A task that the client can tell is wrong is refused at once. */
#include "client/api/submit.h"

#include "client/api/task_spec.h"
#include "client/state/future_table.h"
#include "client/state/watcher.h"
#include "client/state/worker_table.h"
#include "common/base/array.h"
#include "common/base/sized.h"

#include <cudacluster/gang.h>

#include <stdlib.h>

static cc_status check_names(cc_client *client, const struct task_spec *spec)
{
    const cc_task *task = &spec->task;
    struct record *record;
    for (size_t i = 0; i < task_spec_n_inputs(spec); i++) {
        cc_future input = task_spec_input(spec, i);
        cc_status status = future_table_find(client, input, RECORD_OBJECT, &record);
        if (status != CC_OK) {
            return status_wrap(status, "input %zu of '%s'", i, task->function);
        }
    }
    if (task->actor != 0) {
        cc_status status = future_table_find(client, task->actor, RECORD_ACTOR, &record);
        if (status != CC_OK) {
            return status_wrap(status, "the actor of '%s'", task->function);
        }
    }
    for (size_t i = 0; i < task->n_references; i++) {
        cc_status status =
            future_table_find(client, task->references[i], RECORD_OBJECT | RECORD_ACTOR, &record);
        if (status != CC_OK) {
            return status_wrap(status, "reference %zu of '%s'", i, task->function);
        }
    }
    return worker_table_check(client, task->workers, task->n_workers);
}

/* Waits for credit, and for the puts and gets of a consumed input, since the scheduler releases
 * that input as soon as it reads the task. Stores the consumed input's record, or NULL. */
static cc_status await_submittable(cc_client *client, const struct task_spec *spec,
                                   struct record **consumed)
{
    bool may_wait = (spec->task.flags & CC_TASK_SUBMIT_NO_WAIT) == 0;
    for (;;) {
        if (!spec->passes_credit) {
            TRY(future_table_await_credit(client, may_wait ? client->submit_timeout : 0));
        }
        TRY(check_names(client, spec));
        struct record *input = task_spec_consumes(spec)
                                   ? id_table_get(&client->records, task_spec_input(spec, 0))
                                   : NULL;
        if (input == NULL || (input->transfer == NULL && input->n_holds == 0)) {
            *consumed = input;
            return CC_OK;
        }
        if (!may_wait) {
            return status_set(CC_ERROR_TIMEOUT, "a put or get still uses the consumed input");
        }
        watchers_wait(client, &input->watchers, CLOCK_NEVER);
    }
}

static cc_status list_inputs(cc_client *client, const struct task_spec *spec,
                             struct numbers *inputs)
{
    const cc_task *task = &spec->task;
    if (spec->item == NULL && task->actor == 0) {
        *inputs = (struct numbers){task->inputs, task->n_inputs};
        return CC_OK;
    }
    size_t count = task_spec_n_inputs(spec);
    TRY(array_reserve(&client->scratch, &client->scratch_capacity, count + 1));
    for (size_t i = 0; i < count; i++) {
        client->scratch[i] = task_spec_input(spec, i);
    }
    client->scratch[count] = task->actor;
    *inputs = (struct numbers){client->scratch, count + (task->actor != 0)};
    return CC_OK;
}

static cc_status post(cc_client *client, struct task_spec *spec)
{
    struct message_submit *submit = &spec->message.submit;
    struct record *consumed;
    TRY(await_submittable(client, spec, &consumed));
    TRY(list_inputs(client, spec, &submit->inputs));
    submit->id = client->next_id;
    bool makes_actor = (spec->extras.flags & TASK_MAKES_ACTOR) != 0;
    /* A trusted key may stand for objects of other sizes than this task's. */
    bool knows_sizes = (submit->key_flags & KEY_IS_TRUSTED) == 0;
    struct numbers sizes = {knows_sizes ? submit->output_sizes.data : NULL,
                            submit->output_sizes.count};
    struct record *first;
    TRY(future_table_add(client, makes_actor ? RECORD_ACTOR : RECORD_OBJECT, sizes, &spec->message,
                         &first));
    future_table_pay_for_inputs(client, first, submit->inputs);
    if (consumed != NULL) {
        first->size = knows_sizes ? consumed->size : SIZE_UNKNOWN;
        future_release(client, consumed, false);
    }
    return CC_OK;
}

/* Stores the futures from `outputs[*n_outputs]` on, and counts them. */
static cc_status submit_one(cc_client *client, const cc_task *task, struct task_additions additions,
                            cc_future *outputs, size_t *n_outputs)
{
    struct task_spec spec;
    TRY(task_spec_read(&spec, task, additions));
    const struct job *parent = client_calling_job(client);
    if (parent != NULL) {
        task_spec_set_parent(&spec, parent);
    }
    client_lock(client);
    TRY(client_unlock(client, post(client, &spec)));
    const struct message_submit *submit = &spec.message.submit;
    for (size_t i = 0; i < submit->output_sizes.count; i++) {
        outputs[(*n_outputs)++] = submit->id + i;
    }
    return CC_OK;
}

cc_status cc_submit(cc_client *client, const cc_task *task, cc_future *outputs)
{
    REQUIRE(client);
    REQUIRE(task);
    REQUIRE(outputs);
    return submit_one(client, task, (struct task_additions){0}, outputs, &(size_t){0});
}

cc_status submit_past_credit(cc_client *client, const cc_task *task, cc_future *outputs)
{
    return submit_one(client, task, (struct task_additions){.passes_credit = true}, outputs,
                      &(size_t){0});
}

cc_status cc_set_submit_timeout(cc_client *client, double timeout)
{
    REQUIRE(client);
    client_lock(client);
    client->submit_timeout = timeout;
    return client_unlock(client, CC_OK);
}

cc_status cc_create_actor(cc_client *client, const cc_task *task, cc_future *actor)
{
    REQUIRE(client);
    REQUIRE(task);
    REQUIRE(actor);
    return submit_one(client, task, (struct task_additions){.makes_actor = true}, actor,
                      &(size_t){0});
}

/* A series is the tasks of one call. With a stride of zero, only their item or worker differs. */
struct series {
    const cc_task *tasks;
    size_t stride;
    size_t count;
    const cc_future *items;
    const cc_worker_id *workers;
    bool is_gang;
};

static const cc_task *task_at(const struct series *series, size_t index)
{
    return (const void *)((const char *)series->tasks + index * series->stride);
}

static struct task_additions additions_at(const struct series *series, size_t index)
{
    return (struct task_additions){series->items != NULL ? &series->items[index] : NULL,
                                   series->workers != NULL ? &series->workers[index] : NULL,
                                   .gang_size = series->is_gang ? series->count : 0};
}

/* Checks one task of a series. `consumed` has the inputs that the earlier tasks will consume. */
static cc_status check_member(cc_client *client, const struct series *series, size_t index,
                              struct id_map *consumed, size_t *n_outputs)
{
    struct task_spec spec;
    TRY(task_spec_read(&spec, task_at(series, index), additions_at(series, index)));
    *n_outputs += spec.message.submit.output_sizes.count;
    for (size_t i = 0; consumed->count != 0 && i < task_spec_n_inputs(&spec); i++) {
        if (id_map_get(consumed, task_spec_input(&spec, i)) != NULL) {
            return status_set(CC_ERROR_FUTURE, "input %zu is consumed by an earlier task", i);
        }
    }
    for (size_t i = 0; consumed->count != 0 && i < spec.task.n_references; i++) {
        if (id_map_get(consumed, spec.task.references[i]) != NULL) {
            return status_set(CC_ERROR_FUTURE, "reference %zu is consumed by an earlier task", i);
        }
    }
    client_lock(client);
    TRY(client_unlock(client, check_names(client, &spec)));
    return task_spec_consumes(&spec) ? id_map_put(consumed, task_spec_input(&spec, 0), consumed)
                                     : CC_OK;
}

static cc_status check_series(cc_client *client, const struct series *series, size_t *n_outputs)
{
    struct id_map consumed = {0};
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < series->count; i++) {
        status = check_member(client, series, i, &consumed, n_outputs);
        if (status != CC_OK) {
            status_prepend("task %zu", i);
        }
    }
    id_map_clear(&consumed);
    return status;
}

/* Submits the tasks one by one, so that the first ones run meanwhile and the credit applies. They
 * have been checked, so only an outside event such as a lost connection can fail one. The outputs
 * are stored last, since the caller may have them replace inputs. */
static cc_status submit_series(cc_client *client, const struct series *series, cc_future *outputs)
{
    size_t n_outputs = 0;
    TRY(check_series(client, series, &n_outputs));
    cc_future *made = calloc(n_outputs + 1, sizeof *made);
    cc_status status = made != NULL ? CC_OK : status_no_memory();
    size_t n_made = 0;
    for (size_t i = 0; status == CC_OK && i < series->count; i++) {
        struct task_additions additions = additions_at(series, i);
        additions.gang = made[0];
        /* The first member of a gang could not give its credit back without the others. */
        additions.passes_credit = series->is_gang && i != 0;
        status = submit_one(client, task_at(series, i), additions, made, &n_made);
    }
    for (size_t i = 0; i < n_made; i++) {
        if (status == CC_OK) {
            outputs[i] = made[i];
        } else {
            cc_cancel(client, made[i]);
            cc_release(client, made[i]);
        }
    }
    free(made);
    return status;
}

cc_status cc_submit_many(cc_client *client, const cc_task *tasks, size_t stride, size_t count,
                         cc_future *outputs)
{
    REQUIRE(client);
    REQUIRE_ARRAY(tasks, count);
    REQUIRE_ARRAY(outputs, count);
    if (count != 0 && stride < tasks->struct_size) {
        return status_set(CC_ERROR_ARGUMENT, "cc_submit_many: 'stride' is not sizeof(cc_task)");
    }
    return submit_series(client, &(struct series){tasks, stride, count}, outputs);
}

cc_status cc_submit_gang(cc_client *client, const cc_task *members, size_t stride, size_t count,
                         cc_future *outputs)
{
    REQUIRE(client);
    REQUIRE(members);
    REQUIRE(outputs);
    if (count == 0 || count > CC_MAX_GANG_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "a gang has from 1 to %d members, not %zu",
                          CC_MAX_GANG_SIZE, count);
    }
    if (stride < members->struct_size) {
        return status_set(CC_ERROR_ARGUMENT, "cc_submit_gang: 'stride' is not sizeof(cc_task)");
    }
    return submit_series(client, &(struct series){members, stride, count, .is_gang = true},
                         outputs);
}

cc_status cc_map(cc_client *client, const cc_task *task, const cc_future *items, size_t count,
                 cc_future *outputs)
{
    REQUIRE(client);
    REQUIRE(task);
    REQUIRE_ARRAY(items, count);
    REQUIRE_ARRAY(outputs, count);
    return submit_series(client, &(struct series){task, .count = count, .items = items}, outputs);
}

/* The caller releases `*workers`. */
static cc_status choose_workers(cc_client *client, cc_device device, size_t capacity,
                                struct blob **workers, size_t *count)
{
    struct numbers chosen;
    TRY(failure_raise(&client->failure));
    TRY(worker_table_select(client, device, &chosen));
    *count = chosen.count;
    if (*count > capacity) {
        return status_set(CC_ERROR_BUFFER, "there are %zu workers, but room for only %zu", *count,
                          capacity);
    }
    *workers = blob_create((struct bytes){chosen.data, *count * sizeof(cc_worker_id)});
    return *workers != NULL ? CC_OK : status_no_memory();
}

cc_status cc_run_everywhere(cc_client *client, const cc_task *task, cc_future *outputs,
                            cc_worker_id *workers, size_t capacity, size_t *count)
{
    REQUIRE(client);
    REQUIRE(task);
    REQUIRE_ARRAY(outputs, capacity);
    REQUIRE(count);
    struct task_spec model;
    TRY(task_spec_read(&model, task, (struct task_additions){0}));
    if (model.task.n_outputs > 1 || model.task.n_workers != 0 || model.task.actor != 0) {
        return status_set(
            CC_ERROR_ARGUMENT,
            "cc_run_everywhere: the task has one output, and no 'workers' or 'actor'");
    }
    struct blob *chosen = NULL;
    client_lock(client);
    TRY(client_unlock(client, choose_workers(client, model.task.device, capacity, &chosen, count)));
    struct series series = {task, .count = *count, .workers = blob_bytes(chosen).data};
    cc_status status = submit_series(client, &series, outputs);
    if (status == CC_OK && workers != NULL) {
        bytes_copy(workers, blob_bytes(chosen));
    }
    blob_release(chosen);
    return status;
}
