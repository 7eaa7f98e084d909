/* The calls that ask the scheduler about one future: where its object lies, and what makes it. */
#include "client/api/client.h"
#include "client/api/task_spec.h"
#include "client/state/future_table.h"
#include "client/state/requests.h"
#include "client/state/watcher.h"
#include "common/base/sized.h"

#include <stdlib.h>

static cc_status ask(cc_client *client, enum message_type type, cc_future future,
                     struct blob **answer)
{
    client_lock(client);
    cc_status status =
        future_table_find(client, future, RECORD_OBJECT | RECORD_ACTOR, &(struct record *){NULL});
    if (status == CC_OK) {
        struct message question = {type, .question.object = future};
        status = requests_ask_locked(client, question, CLOCK_NEVER, answer);
    }
    return client_unlock(client, status);
}

cc_status cc_who_has(cc_client *client, cc_future future, cc_worker_id *workers, size_t capacity,
                     size_t *count)
{
    REQUIRE(client);
    REQUIRE_ARRAY(workers, capacity);
    REQUIRE(count);
    struct blob *answer = NULL;
    TRY(ask(client, MESSAGE_WHO_HAS, future, &answer));
    *count = blob_bytes(answer).size / sizeof *workers;
    bytes_copy(workers,
               (struct bytes){blob_bytes(answer).data, MIN(capacity, *count) * sizeof *workers});
    blob_release(answer);
    return CC_OK;
}

cc_status cc_inquire(cc_client *client, cc_future future, size_t *size, cc_worker_id *worker)
{
    REQUIRE(client);
    REQUIRE(size);
    REQUIRE(worker);
    struct blob *answer = NULL;
    TRY(ask(client, MESSAGE_INQUIRE, future, &answer));
    struct inquiry_reply reply = {0};
    struct bytes text = blob_bytes(answer);
    bytes_copy(&reply, (struct bytes){text.data, MIN(text.size, sizeof reply)});
    blob_release(answer);
    *size = reply.size;
    *worker = reply.worker;
    return CC_OK;
}

/* Reads the start of a reply to RECALL, and checks that all its other parts follow. */
static cc_status read_head(struct bytes reply, struct recall_reply *head)
{
    size_t n_texts = 0;
    if (reply.size >= sizeof *head) {
        memcpy(head, reply.data, sizeof *head);
        bool is_in_limits = MAX(head->n_inputs, head->n_references) <= CC_MAX_INPUTS &&
                            head->n_workers <= UINT16_MAX && head->args_size <= CC_MAX_ARGS_SIZE &&
                            head->n_outputs <= CC_MAX_OUTPUTS && head->output < head->n_outputs;
        size_t start = sizeof *head + head->n_workers * sizeof(cc_worker_id) + head->args_size;
        for (size_t i = start; is_in_limits && i < reply.size; i++) {
            n_texts += ((const char *)reply.data)[i] == '\0';
        }
    }
    return n_texts == 3 ? CC_OK
                        : status_set(CC_ERROR_PROTOCOL, "the scheduler's reply is malformed");
}

/* A recalled task is one block, in which the sizes of several outputs and then the rest of the
 * reply follow the futures. */
struct recalled {
    cc_task task;
    cc_future needs[];
};

static cc_status unpack(cc_client *client, cc_future future, struct bytes reply, cc_task **task,
                        size_t *output)
{
    struct recall_reply head = {0};
    TRY(read_head(reply, &head));
    size_t n_sizes = head.n_outputs > 1 ? head.n_outputs : 0;
    if (n_sizes != 0 && output == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "the task has several outputs, and `output` is NULL");
    }
    size_t n_needs = head.n_inputs + head.n_references;
    struct bytes rest = {(const char *)reply.data + sizeof head, reply.size - sizeof head};
    struct recalled *block =
        malloc(sizeof *block + n_needs * sizeof(cc_future) + n_sizes * sizeof(size_t) + rest.size);
    if (block == NULL) {
        return status_no_memory();
    }
    cc_status status =
        n_needs != 0 ? client_take_needs(client, future, block->needs, n_needs) : CC_OK;
    if (status != CC_OK) {
        free(block);
        return status;
    }
    size_t *sizes = (size_t *)(block->needs + n_needs);
    for (size_t i = 0; i < n_sizes; i++) {
        sizes[i] = CC_SIZE_LATER;
    }
    cc_worker_id *workers = (cc_worker_id *)(sizes + n_sizes);
    bytes_copy(workers, rest);
    const char *args = (const char *)(workers + head.n_workers);
    const char *function = args + head.args_size;
    const char *label = function + strlen(function) + 1;
    block->task = (cc_task){CC_TASK_INIT,
                            .function = function,
                            .args = args,
                            .args_size = head.args_size,
                            .inputs = block->needs,
                            .n_inputs = head.n_inputs,
                            .output_size = n_sizes == 0 ? head.output_size : 0,
                            .output_sizes = n_sizes != 0 ? sizes : NULL,
                            .n_outputs = n_sizes,
                            .workers = workers,
                            .n_workers = head.n_workers,
                            .resources = label + strlen(label) + 1,
                            .label = strcmp(label, function) != 0 ? label : NULL,
                            .references = block->needs + head.n_inputs,
                            .n_references = head.n_references};
    task_spec_restore_options(&block->task, &head.extras);
    *task = &block->task;
    if (output != NULL) {
        *output = head.output;
    }
    return CC_OK;
}

cc_status cc_recall(cc_client *client, cc_future future, cc_task **task, size_t *output)
{
    REQUIRE(client);
    REQUIRE(task);
    *task = NULL;
    struct blob *answer = NULL;
    TRY(ask(client, MESSAGE_RECALL, future, &answer));
    cc_status status = unpack(client, future, blob_bytes(answer), task, output);
    blob_release(answer);
    return status;
}
