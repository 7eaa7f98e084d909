/* cc_submit(). Everything that the client can know to be wrong is refused here and now. */
#include "client_state.h"

#include "sized.h"

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "sizes go on the wire as they are");

/* No memory is this large, and sums of such sizes do not overflow. */
#define MAX_OBJECT_SIZE ((size_t)1 << 47)

static cc_status check_array(const void *array, size_t count, size_t limit, const char *name)
{
    if (count > limit) {
        return status_set(CC_ERROR_ARGUMENT, "a task's '%s' has length %zu; the limit is %zu", name,
                          count, limit);
    }
    if (count != 0 && array == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "a task's '%s' is NULL, but has length %zu", name,
                          count);
    }
    return CC_OK;
}

static cc_status find_output_sizes(const cc_task *task, struct numbers *sizes)
{
    if (task->output_sizes == NULL && task->n_outputs <= 1) {
        *sizes = (struct numbers){&task->output_size, 1};
    } else if (task->output_size != 0 || task->n_outputs == 0) {
        return status_set(CC_ERROR_ARGUMENT,
                          "a task takes either output_size, or output_sizes with n_outputs");
    } else {
        TRY(check_array(task->output_sizes, task->n_outputs, CC_MAX_OUTPUTS, "output_sizes"));
        *sizes = (struct numbers){task->output_sizes, task->n_outputs};
    }
    for (size_t i = 0; i < sizes->count; i++) {
        size_t size = numbers_get(*sizes, i);
        if (size > MAX_OBJECT_SIZE) {
            return status_set(CC_ERROR_ARGUMENT, "no memory holds an output of %zu bytes", size);
        }
    }
    return CC_OK;
}

static cc_status describe(const cc_task *task, struct message_submit *submit)
{
    if (task->function == NULL || task->function[0] == '\0') {
        return status_set(CC_ERROR_ARGUMENT, "a task's 'function' is NULL or empty");
    }
    *submit = (struct message_submit){.function = bytes_of_text(task->function),
                                      .args = {task->args, task->args_size},
                                      .inputs = {task->inputs, task->n_inputs},
                                      .workers = {task->workers, task->n_workers}};
    TRY(check_array(task->function, submit->function.size, CC_MAX_FUNCTION_NAME, "function"));
    TRY(check_array(task->args, task->args_size, CC_MAX_ARGS_SIZE, "args"));
    TRY(check_array(task->inputs, task->n_inputs, CC_MAX_INPUTS, "inputs"));
    return find_output_sizes(task, &submit->output_sizes);
}

static cc_status post(cc_client *client, const cc_task *task, struct message_submit *submit)
{
    TRY(records_await_credit(client));
    TRY(roster_check(client, task->workers, task->n_workers));
    for (size_t i = 0; i < task->n_inputs; i++) {
        struct record *input;
        if (records_find(client, task->inputs[i], &input) != CC_OK) {
            return status_wrap(CC_ERROR_FUTURE, "input %zu of '%s'", i, task->function);
        }
    }
    submit->id = client->next_id;
    return records_add(client, submit->output_sizes,
                       (struct message){MESSAGE_SUBMIT, .submit = *submit});
}

cc_status cc_submit(cc_client *client, const cc_task *task, cc_future *outputs)
{
    REQUIRE(client);
    REQUIRE(task);
    REQUIRE(outputs);
    cc_task known;
    TRY(sized_read(&known, sizeof known, task, "cc_task"));
    struct message_submit submit;
    TRY(describe(&known, &submit));
    pthread_mutex_lock(&client->lock);
    TRY(client_unlock(client, post(client, &known, &submit)));
    for (size_t i = 0; i < submit.output_sizes.count; i++) {
        outputs[i] = submit.id + i;
    }
    return CC_OK;
}
