/* A simulated client: its gets, cancellations and releases, and its handling of the scheduler's
 * messages about its futures. */
#include "tests/simulator/sim_state.h"

static bool is_small(const struct sim_future *future)
{
    return future->shape.size <= MAX_INLINE_SIZE;
}

static void post_about(struct sim_future *future, enum message_type type)
{
    sim_node_post(&future->client->node, message_subject(type, future->id));
}

/* Like cc_get(), a get asks for a small value without waiting for the task. */
static void advance_get(struct sim_future *future)
{
    bool is_reading = future->get == GET_READING;
    if (future->status != CC_OK && (future->get == GET_WAITING || is_reading)) {
        future->get = GET_NONE;
    } else if (future->get != GET_WAITING || future->is_released) {
        return;
    } else if (is_small(future)) {
        future->get = GET_READING;
        post_about(future, MESSAGE_READ);
    } else if (future->is_settled) {
        future->get = GET_LOCATING;
        post_about(future, MESSAGE_LOCATE);
    }
}

void sim_get(struct sim_future *future)
{
    if (future->get == GET_NONE) {
        future->get = GET_WAITING;
        /* A real client cannot know yet that the value will be too large for a READ. */
        if (future->shape.is_sized_later && !is_small(future) && !future->is_settled) {
            post_about(future, MESSAGE_READ);
        }
        advance_get(future);
    }
}

void sim_stat(struct sim_future *future)
{
    future->is_size_awaited = !future->is_size_known && future->status == CC_OK;
    if (future->is_size_awaited && !future->is_released) {
        post_about(future, MESSAGE_SERIALIZE);
    }
}

void sim_cancel(struct sim_future *future)
{
    oracle_note_cancel(future);
    post_about(future, MESSAGE_CANCEL);
}

void sim_revoke(struct sim_future *future)
{
    oracle_note_cancel(future);
    sim_node_post(&future->client->node,
                  (struct message){MESSAGE_CANCEL, .cancel = {future->id, true}});
}

void sim_release(struct sim_future *future)
{
    future->is_released = true;
    future->is_release_deferred =
        future->task == NULL && !future->is_alias && !is_small(future) && !future->is_settled;
    if (!future->is_release_deferred) {
        post_about(future, MESSAGE_RELEASE);
    }
}

/* Only the outputs of SIM_VALUES finish without a size, or more than once. */
static void handle_finished(struct sim_future *future, const struct message_object *object)
{
    struct timeline *timeline = &future->client->node.sim->timeline;
    bool has_values = future->task != NULL && future->task->options.function == SIM_VALUES;
    future->is_size_known = object->size != SIZE_UNKNOWN;
    EXPECT(timeline,
           (!future->is_settled || has_values) &&
               (future->is_size_known ? object->size == future->shape.size : future->shape.is_live),
           ID_FORMAT " finishes after its end, or with the wrong size", ID_PARTS(future->id));
    oracle_check_outcome(future, CC_OK, (struct bytes){0});
    if (future->is_size_known) {
        oracle_check_metadata(future, object->metadata);
    }
    if (future->is_size_awaited) {
        sim_stat(future);
    }
}

static void handle_outcome(struct sim_client *client, const struct message *message)
{
    struct timeline *timeline = &client->node.sim->timeline;
    struct sim_future *future = id_map_get(&client->node.sim->futures, message->subject.id);
    EXPECT(timeline, future != NULL && future->client == client, "%s hears of " ID_FORMAT,
           client->node.name, ID_PARTS(message->subject.id));
    if (message->type == MESSAGE_VALUE) {
        oracle_check_value(future, message->content.bytes, client->node.name);
        future->n_gets_done += future->get == GET_READING;
        future->get = GET_NONE;
        return;
    }
    if (message->type == MESSAGE_IMMOVABLE) {
        EXPECT(timeline, future->is_settled && future->shape.is_immovable,
               ID_FORMAT " is said to be immovable", ID_PARTS(future->id));
        future->get = GET_NONE;
        future->is_size_awaited = false;
        return;
    }
    if (message->type == MESSAGE_FAILED) {
        future->status = (cc_status)message->outcome.status;
        future->is_size_awaited = false;
        EXPECT(timeline, future->status != CC_OK, "a failure has no status");
        oracle_check_outcome(future, future->status, message->outcome.text);
    } else {
        handle_finished(future, &message->object);
    }
    future->is_settled = true;
    advance_get(future);
    if (future->is_release_deferred) {
        sim_release(future);
    }
}

static void handle_scheduler(struct sim_node *node, const struct message *message)
{
    struct sim_client *client = CONTAINER_OF(node, struct sim_client, node);
    struct sim *sim = node->sim;
    switch (message->type) {
    case MESSAGE_WELCOME:
        client->next_id = node_first_id(node->number);
        break;
    case MESSAGE_PEER:
        EXPECT_OK(&sim->timeline,
                  id_map_put(&client->workers, message->peer.node,
                             CONTAINER_OF(id_map_get(&sim->nodes_by_number, message->peer.node),
                                          struct sim_worker, node)));
        break;
    case MESSAGE_PEER_GONE:
        id_map_remove(&client->workers, message->outcome.id);
        break;
    case MESSAGE_FINISHED:
    case MESSAGE_FAILED:
    case MESSAGE_IMMOVABLE:
    case MESSAGE_VALUE:
        handle_outcome(client, message);
        break;
    case MESSAGE_REPLY:
        sim_sharing_handle_reply(client, &message->outcome);
        break;
    case MESSAGE_PULL:
    case MESSAGE_LOCATION:
    case MESSAGE_UNREACHABLE:
        break;
    default:
        timeline_fail(&sim->timeline, "%s gets a message of type %d", node->name, message->type);
    }
    sim_client_transfers_handle_scheduler(client, message);
    if (client->worker != NULL) {
        sim_executors_wake_parked(client->worker);
    }
}

/* Even a released future must settle: until then it holds the client's credit. */
static void wind_down(struct sim_node *node)
{
    LIST_FOR_EACH (link, &CONTAINER_OF(node, struct sim_client, node)->futures) {
        struct sim_future *future = CONTAINER_OF(link, struct sim_future, link);
        EXPECT(&node->sim->timeline, future->is_settled, ID_FORMAT " never ends",
               ID_PARTS(future->id));
        EXPECT(&node->sim->timeline,
               future->get == GET_NONE || (future->is_released && future->get <= GET_LOCATING),
               "the get of " ID_FORMAT " is stuck at stage %d", ID_PARTS(future->id), future->get);
        EXPECT(&node->sim->timeline, !future->is_size_awaited || future->is_released,
               "the size of " ID_FORMAT " never comes", ID_PARTS(future->id));
        if (!future->is_released) {
            sim_release(future);
        }
    }
}

static void destroy(struct sim_node *node)
{
    id_map_clear(&CONTAINER_OF(node, struct sim_client, node)->workers);
}

struct sim_client *sim_add_client(struct sim *sim)
{
    static const struct node_handlers handlers = {.handle_scheduler = handle_scheduler,
                                                  .handle_peer = sim_client_transfers_handle_peer,
                                                  .end_transfer = sim_client_transfers_end_transfer,
                                                  .lose_peer = sim_client_transfers_lose_peer,
                                                  .wind_down = wind_down,
                                                  .destroy = destroy};
    struct sim_client *client = timeline_allocate(&sim->timeline, sizeof *client);
    list_init(&client->futures);
    sim_node_start(&client->node, sim, ROLE_CLIENT, &handlers);
    return client;
}

bool sim_client_is_connected(const struct sim_client *client)
{
    return client->next_id != 0 && !client->node.has_ended;
}

bool sim_client_knows(const struct sim_client *client, const struct sim_worker *worker)
{
    return id_map_get(&client->workers, worker->node.number) != NULL;
}

void sim_end_client(struct sim_client *client, enum sim_exit exit)
{
    sim_node_end(&client->node, exit);
}
