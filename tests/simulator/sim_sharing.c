/* A simulated client's requests to share objects. Each runs the simulation until it is answered, as
 * the real call waits, so the oracle knows from when on a reference is protected. */
#include "tests/simulator/sim_state.h"

/* Other requests of the simulator have lower numbers. */
enum { SHARING_REQUEST = 1000 };

void sim_sharing_handle_reply(struct sim_client *client, const struct message_outcome *reply)
{
    if (reply->id == SHARING_REQUEST) {
        client->reply = (struct sim_reply){.has_come = true, .status = (cc_status)reply->status};
        bytes_copy(&client->reply.start,
                   (struct bytes){reply->text.data, MIN(reply->text.size, sizeof(uint64_t))});
    }
}

static struct sim_reply ask(struct sim_client *client, struct message request)
{
    struct timeline *timeline = &client->node.sim->timeline;
    request.subject.id = SHARING_REQUEST;
    client->reply.has_come = false;
    client->has_shared = true;
    sim_node_post(&client->node, request);
    while (!client->reply.has_come) {
        EXPECT(timeline, timeline_step(timeline, CLOCK_NEVER), "%s gets no reply",
               client->node.name);
    }
    return client->reply;
}

static struct sim_reply give(struct sim_future *future, enum message_type type, const char *name)
{
    struct message_share share = {
        .references = {&future->id, 1}, .name = bytes_of_text(name), .flags = PUBLISH_REPLACES};
    struct sim_reply reply = ask(future->client, (struct message){type, .share = share});
    EXPECT(&future->client->node.sim->timeline, reply.status == CC_OK,
           "a request about " ID_FORMAT " is refused", ID_PARTS(future->id));
    return reply;
}

/* Returns NULL if the scheduler grants nothing. */
static struct sim_future *take(struct sim_client *client, enum message_type type,
                               struct bytes wanted, const struct sim_future *model)
{
    struct sim *sim = client->node.sim;
    struct sim_future *future = timeline_allocate(&sim->timeline, sizeof *future);
    *future = (struct sim_future){.client = client,
                                  .task = model->task,
                                  .id = client->next_id++,
                                  .value_id = model->value_id,
                                  .shape = model->shape,
                                  .must_fail = model->must_fail,
                                  .may_be_older = model->may_be_older,
                                  .is_alias = true};
    oracle_share_errors(future, model);
    list_append(&client->futures, &future->link);
    EXPECT_OK(&sim->timeline, id_map_put(&sim->futures, future->id, future));
    struct sim_reply reply =
        ask(client, (struct message){type, .acquire = {0, future->id, 1, wanted}});
    if (reply.status != CC_OK || reply.start == ACQUIRED_NOTHING) {
        list_remove(&future->link);
        id_map_remove(&sim->futures, future->id);
        return NULL;
    }
    sim->totals.n_aliases++;
    return future;
}

struct sim_future *sim_hand_over(struct sim_future *future, struct sim_client *client)
{
    uint64_t id = give(future, MESSAGE_EXPORT, "").start;
    struct sim_future *alias = take(client, MESSAGE_IMPORT, (struct bytes){&id, sizeof id}, future);
    EXPECT(&client->node.sim->timeline, alias != NULL, ID_FORMAT " cannot be imported",
           ID_PARTS(future->id));
    return alias;
}

/* The input may have been cancelled for lack of use, or may have to be made again. */
struct sim_future *sim_recall_input(struct sim_future *future)
{
    const struct sim_task *task = future->task;
    if (task == NULL || task->n_inputs != 1 || task->options.reference != NULL ||
        future->may_be_older || future->is_alias) {
        return NULL;
    }
    struct sim_future model = *task->options.inputs[0];
    model.allowed_errors |= error_bit(CC_ERROR_CANCELLED);
    future->client->node.sim->has_losses = true;
    return take(future->client, MESSAGE_TAKE_NEEDS, (struct bytes){&future->id, sizeof future->id},
                &model);
}

void sim_detach(struct sim_future *future)
{
    struct sim *sim = future->client->node.sim;
    give(future, MESSAGE_DETACH, "");
    struct sim_future *promise = timeline_allocate(&sim->timeline, sizeof *promise);
    *promise = *future;
    oracle_share_errors(promise, future);
    list_append(&sim->detached, &promise->link);
}

void sim_add_reference(struct sim_future *holder, struct sim_future *future)
{
    struct message_share share = {.references = {&future->id, 1}, .holder = holder->id};
    EXPECT_OK(&future->client->node.sim->timeline,
              ask(future->client, (struct message){MESSAGE_DETACH, .share = share}).status);
}

void sim_publish(struct sim_future *future, struct sim_name *name)
{
    give(future, MESSAGE_PUBLISH, name->text);
    name->model = *future;
}

/* A restart removes all names, and is the only cause for which any future may be cancelled. */
static void expect_name(const struct sim_client *client, const struct sim_name *name, bool is_there)
{
    struct sim *sim = client->node.sim;
    bool may_be_gone = (sim->allowed_errors & error_bit(CC_ERROR_CANCELLED)) != 0;
    EXPECT(&sim->timeline, is_there ? name->model.id != 0 : name->model.id == 0 || may_be_gone,
           "the name %s is %s", name->text, is_there ? "still there" : "gone");
}

struct sim_future *sim_lookup(struct sim_client *client, const struct sim_name *name)
{
    struct sim_future *found =
        take(client, MESSAGE_LOOKUP, bytes_of_text(name->text), &name->model);
    expect_name(client, name, found != NULL);
    return found;
}

void sim_unpublish(struct sim_client *client, struct sim_name *name)
{
    struct message request = {MESSAGE_UNPUBLISH, .share.name = bytes_of_text(name->text)};
    expect_name(client, name, ask(client, request).status == CC_OK);
    name->model.id = 0;
}

/* Returns whether the key must still be known, since its last task's outputs are held and sound. */
static bool is_surely_known(const struct sim_key *key)
{
    const struct sim_client *client = key->last->outputs->client;
    const struct sim *sim = client->node.sim;
    bool is_known = !client->node.has_ended && !sim->has_losses && sim->allowed_errors == 0;
    for (size_t i = 0; i < key->last->options.n_outputs; i++) {
        const struct sim_future *output = &key->last->outputs[i];
        is_known &= !output->is_released && output->allowed_errors == 0;
    }
    return is_known;
}

struct sim_task *sim_submit_with_key(struct sim_client *client, struct sim_task_options options,
                                     struct sim_key *key)
{
    options.key = key->text;
    struct sim_task *task = sim_submit(client, options);
    for (size_t i = 0; i < task->options.n_outputs; i++) {
        struct sim_future *output = &task->outputs[i];
        if (options.trusts_key) {
            output->value_id = key->models[i].value_id;
            output->must_fail = false;
            output->may_be_older = true;
            oracle_share_errors(output, &key->models[i]);
        }
        key->models[i] = *output;
    }
    ask(client, message_subject(MESSAGE_LIST_NAMES, 0));
    if (options.trusts_key && is_surely_known(key)) {
        task->must_not_run = true;
        client->node.sim->totals.n_known_keys++;
    }
    key->last = task;
    return task;
}

struct sim_task_options sim_key_options(const struct sim_key *key)
{
    const struct sim_task_options *last = &key->last->options;
    struct sim_task_options options = {.function = last->function,
                                       .duration = last->duration,
                                       .n_outputs = last->n_outputs,
                                       .trusts_key = true};
    for (size_t i = 0; i < options.n_outputs; i++) {
        options.outputs[i] = key->models[i].shape;
    }
    return options;
}

struct sim_future *sim_find_key(struct sim_client *client, const struct sim_key *key)
{
    struct bytes text = {key->text, strlen(key->text) + 1};
    struct sim_future *found = take(client, MESSAGE_FIND_KEYS, text, key->models);
    bool has_one_output = key->last->options.n_outputs == 1;
    EXPECT(&client->node.sim->timeline,
           found != NULL ? has_one_output : !has_one_output || !is_surely_known(key),
           "the key %s is wrongly %s", key->text, found != NULL ? "found" : "unknown");
    return found;
}
