/* A simulated client's submits and puts, which make its futures. */
#include "tests/simulator/sim_state.h"

static void add_future(struct sim_client *client, struct sim_future *future, struct sim_task *task,
                       struct sim_shape shape)
{
    struct sim *sim = client->node.sim;
    EXPECT(&sim->timeline, client->next_id != 0, "%s is not connected", client->node.name);
    *future = (struct sim_future){
        .client = client, .task = task, .id = client->next_id++, .shape = shape};
    future->value_id = future->id;
    list_append(&client->futures, &future->link);
    EXPECT_OK(&sim->timeline, id_map_put(&sim->futures, future->id, future));
}

static struct numbers number_workers(struct sim_worker *const *workers,
                                     uint64_t numbers[SIM_MAX_CHOSEN_WORKERS])
{
    size_t count = 0;
    for (; workers != NULL && count < SIM_MAX_CHOSEN_WORKERS && workers[count] != NULL; count++) {
        numbers[count] = workers[count]->node.number;
    }
    return (struct numbers){numbers, count};
}

static struct sim_future *post_put(struct sim_client *client, struct sim_shape shape,
                                   struct message_put put)
{
    struct sim_future *future = timeline_allocate(&client->node.sim->timeline, sizeof *future);
    add_future(client, future, NULL, shape);
    char value[MAX_INLINE_SIZE];
    bool is_inline = shape.size <= sizeof value;
    oracle_predict_put(future,
                       put.workers.count == 0 && (is_inline || put.flags != PUT_WITHOUT_COPY));
    oracle_fill(value, is_inline ? shape.size : 0, future->id);
    char metadata[CC_MAX_METADATA_SIZE];
    put.id = future->id;
    put.flags |= shape.is_on_host ? PUT_ON_HOST : 0;
    put.size = shape.size;
    put.value = (struct bytes){value, is_inline ? shape.size : 0};
    put.metadata = oracle_metadata(future, metadata);
    sim_node_post(&client->node, (struct message){MESSAGE_PUT, .put = put});
    return future;
}

struct sim_future *sim_put(struct sim_client *client, struct sim_shape shape,
                           struct sim_worker *const workers[SIM_MAX_CHOSEN_WORKERS])
{
    uint64_t numbers[SIM_MAX_CHOSEN_WORKERS];
    return post_put(client, shape,
                    (struct message_put){.workers = number_workers(workers, numbers),
                                         .flags = PUT_WITHOUT_COPY});
}

struct sim_future *sim_put_safely(struct sim_client *client, struct sim_shape shape,
                                  size_t n_replicas, bool has_copy)
{
    return post_put(client, shape,
                    (struct message_put){.n_replicas = n_replicas,
                                         .flags = !has_copy                  ? PUT_WITHOUT_COPY
                                                  : client->next_id % 2 != 0 ? PUT_BEHIND_STREAM
                                                                             : 0});
}

static struct task_extras extras_of(const struct sim_task_options *options)
{
    return (struct task_extras){
        .flags = (options->consumes ? TASK_CONSUMES : 0) |
                 (options->cancels_if_unused ? TASK_CANCELS_IF_UNUSED : 0) |
                 (options->makes_actor ? TASK_MAKES_ACTOR : 0) |
                 (options->is_immediate ? TASK_IS_IMMEDIATE : 0) |
                 (options->is_in_order ? TASK_IS_IN_ORDER : 0) |
                 (options->stays_with_inputs ? TASK_STAYS_WITH_INPUTS : 0) |
                 (options->actor != NULL ? TASK_IS_METHOD : 0),
        .priority = (int16_t)options->priority,
        .level = options->parent != NULL ? (uint16_t)(options->parent->extras->level + 1) : 0,
        .retries = options->retries,
        .device = options->device};
}

static struct numbers number_inputs(const struct sim_task *task, uint64_t ids[SIM_MAX_INPUTS + 1])
{
    size_t count = 0;
    for (; count < task->n_inputs; count++) {
        ids[count] = task->options.inputs[count]->id;
    }
    if (task->options.actor != NULL) {
        ids[count++] = task->options.actor->id;
    }
    return (struct numbers){ids, count};
}

static struct numbers number_sizes(const struct sim_task *task, uint64_t sizes[SIM_MAX_OUTPUTS])
{
    for (size_t i = 0; i < task->options.n_outputs; i++) {
        const struct sim_shape *shape = &task->outputs[i].shape;
        sizes[i] = shape->is_sized_later ? SIZE_UNKNOWN : shape->size;
    }
    sizes[0] = task->options.consumes ? 0 : sizes[0];
    return (struct numbers){sizes, task->options.n_outputs};
}

/* The task's arguments are its address. */
static void post(struct sim_client *client, struct sim_task *task)
{
    const struct sim_task_options *options = &task->options;
    uint64_t inputs[SIM_MAX_INPUTS + 1];
    uint64_t sizes[SIM_MAX_OUTPUTS] = {0};
    uint64_t workers[SIM_MAX_CHOSEN_WORKERS];
    struct task_extras extras = extras_of(options);
    bool is_plain = extras.flags == 0 && extras.level == 0 && extras.priority == 0 &&
                    extras.retries == 0 && extras.device == 0;
    char resources[RESOURCES_TEXT_SIZE];
    struct message_submit submit = {.id = task->outputs->id,
                                    .function = bytes_of_text(work_names[options->function]),
                                    .args = {&task, sizeof task},
                                    .inputs = number_inputs(task, inputs),
                                    .output_sizes = number_sizes(task, sizes),
                                    .workers = number_workers(options->workers, workers),
                                    .extras = {&extras, is_plain ? 0 : sizeof extras},
                                    .resources = work_licences(options->n_licences, resources)};
    submit.key = bytes_of_text(options->key != NULL ? options->key : "");
    submit.key_flags = options->trusts_key ? KEY_IS_TRUSTED : 0;
    if (options->reference != NULL) {
        submit.references = (struct numbers){&options->reference->id, 1};
    }
    if (options->parent != NULL) {
        submit.parent = options->parent->task;
        submit.owner = options->parent->owner;
    }
    if (options->gang != NULL) {
        const struct sim_task *first = options->gang->members[0];
        submit.gang_size = options->gang->size;
        submit.gang = first != NULL ? first->outputs->id : 0;
    }
    sim_node_post(&client->node, (struct message){MESSAGE_SUBMIT, .submit = submit});
}

static struct sim_shape trace_view(const struct sim_task_options *options, struct sim_shape shape)
{
    if (shape.viewed_input != 0) {
        const struct sim_future *parent = options->inputs[shape.viewed_input - 1];
        shape.original = parent->shape.original != 0 ? parent->shape.original : parent->value_id;
        shape.original_offset = parent->shape.original_offset + shape.offset;
    }
    return shape;
}

struct sim_task *sim_submit(struct sim_client *client, struct sim_task_options options)
{
    struct sim_task *task = timeline_allocate(&client->node.sim->timeline, sizeof *task);
    options.n_outputs = MAX(options.n_outputs, 1);
    if (options.consumes) {
        options.outputs->size = options.inputs[0]->shape.size;
        options.outputs->is_sized_later = options.outputs->is_on_host = false;
        options.outputs->is_live = options.outputs->is_immovable = false;
        options.inputs[0]->is_released = true;
    }
    client->node.sim->has_values |= options.function == SIM_VALUES;
    task->options = options;
    while (task->n_inputs < SIM_MAX_INPUTS && options.inputs[task->n_inputs] != NULL) {
        task->n_inputs++;
    }
    for (size_t i = 0; i < options.n_outputs; i++) {
        add_future(client, &task->outputs[i], task, trace_view(&options, options.outputs[i]));
    }
    oracle_predict_task(task);
    post(client, task);
    return task;
}

struct sim_gang *sim_submit_gang(struct sim_client *client, const struct sim_task_options *members,
                                 size_t size)
{
    struct sim_gang *gang = timeline_allocate(&client->node.sim->timeline, sizeof *gang);
    gang->size = size;
    client->node.sim->has_gangs = true;
    for (size_t rank = 0; rank < size; rank++) {
        struct sim_task_options options = members[rank];
        options.gang = gang;
        gang->members[rank] = sim_submit(client, options);
    }
    oracle_predict_gang(gang);
    return gang;
}
