/* Takes a get through its attempts: it locates a holder, asks it and receives, or backs off. */
#include "client/io/fetch.h"

#include "client/io/stages.h"
#include "client/state/outbox.h"
#include "client/state/worker_table.h"

#define MIN_BACKOFF (2 * MILLISECOND)
#define MAX_BACKOFF SECOND

/* A get in one of these stages has nothing in flight. */
static const enum transfer_stage waiting_stages[] = {STAGE_LOCATING, STAGE_ASKING, STAGE_BACKOFF};

static void end_cancelled(cc_client *client, struct client_transfer *get)
{
    stages_decide(client, get, status_set(CC_ERROR_TIMEOUT, "the get was called off"));
}

void client_fetch_locate(cc_client *client, struct client_transfer *get)
{
    if (atomic_load(&get->is_cancelled)) {
        end_cancelled(client, get);
        return;
    }
    stages_move(&client->engine, get, STAGE_LOCATING);
    cc_status status = outbox_lock_and_post(client, message_subject(MESSAGE_LOCATE, get->id));
    if (status != CC_OK) {
        stages_decide(client, get, status);
    }
}

static void back_off(cc_client *client, struct client_transfer *get)
{
    struct progress_engine *engine = &client->engine;
    int64_t now = clock_now();
    int64_t spent = stopwatch_read(&client->stopwatch, now) - get->since;
    int64_t limit = 2 * client->info.heartbeat_timeout;
    /* A stalled receive is cut off within the limit, so one that took longer has made progress. */
    bool has_moved = get->stage == STAGE_RECEIVING && spent > limit;
    get->retry_time = has_moved ? 0 : get->retry_time + spent;
    if (get->retry_time > limit) {
        stages_decide(client, get, status_wrap(CC_ERROR_LOST, "cannot get the object"));
        return;
    }
    atomic_store(&get->is_retrying, true);
    bool is_first = get->due == 0;
    int64_t span = is_first ? 0 : MIN(get->retry_time, MIN(limit / 8, MAX_BACKOFF));
    get->due = now + MAX(span, MIN_BACKOFF);
    get->retry_time += get->due - now;
    engine->next_due = MIN(engine->next_due, get->due);
    stages_move(engine, get, STAGE_BACKOFF);
}

void client_fetch_end_attempt(cc_client *client, struct client_transfer *get, cc_status status)
{
    if (status == CC_ERROR_LOST || status == CC_ERROR_TRANSPORT) {
        back_off(client, get);
    } else {
        stages_decide(client, get, status);
    }
}

static cc_status ask_holder(cc_client *client, struct client_transfer *get,
                            const struct message_placed *location)
{
    uint32_t holder = (uint32_t)location->node;
    stages_move(&client->engine, get, STAGE_ASKING);
    get->holder = holder;
    get->id_at_holder = location->object;
    get->since = stopwatch_read(&client->stopwatch, clock_now());
    const struct known_worker *worker = worker_table_find(client, holder);
    if (worker == NULL) {
        return status_set(CC_ERROR_LOST, "worker %u has left with the object", holder);
    }
    struct peer_network *network = &client->engine.network;
    struct bytes address = blob_bytes(worker->address);
    TRY(transport_add_peer(network->transport, holder, address.data, address.size));
    struct message want = {MESSAGE_REQUEST, .request = {location->object, .is_client = true}};
    return peer_network_send(network, holder, &want, NULL, NULL);
}

void client_fetch_handle_location(cc_client *client, const struct message_placed *location)
{
    LIST_FOR_EACH (link, &client->engine.stages[STAGE_LOCATING]) {
        struct client_transfer *get = transfer_of(link);
        cc_status status = get->id == location->id ? ask_holder(client, get, location) : CC_OK;
        if (status != CC_OK) {
            client_fetch_end_attempt(client, get, status);
        }
    }
}

void client_fetch_handle_failure(cc_client *client, const struct message_outcome *failure)
{
    for (size_t i = 0; i < COUNT_OF(waiting_stages); i++) {
        LIST_FOR_EACH (link, &client->engine.stages[waiting_stages[i]]) {
            if (transfer_of(link)->id == failure->id) {
                stages_fail(client, transfer_of(link), failure);
            }
        }
    }
}

static struct client_transfer *find_asking_get(cc_client *client, uint64_t id, uint32_t holder)
{
    LIST_FOR_EACH (link, &client->engine.stages[STAGE_ASKING]) {
        struct client_transfer *get = transfer_of(link);
        if (get->id_at_holder == id && get->holder == holder) {
            return get;
        }
    }
    return NULL;
}

/* A refusal is always retried: another worker may have the object, or the scheduler knows more. */
bool client_fetch_handle_answer(cc_client *client, uint32_t peer, const struct message *answer,
                                struct transport_payload *offer, size_t offer_size)
{
    struct client_transfer *get = find_asking_get(client, answer->subject.id, peer);
    if (get == NULL) {
        return false;
    }
    if (answer->type == MESSAGE_FAILED) {
        status_format("worker %u refuses: %.*s", peer, BYTES_FORMAT(answer->outcome.text));
        back_off(client, get);
        return false;
    }
    if (offer == NULL || offer_size != get->buffer.size) {
        stages_decide(client, get,
                      status_set(CC_ERROR_PROTOCOL, "the object came with another size"));
        return false;
    }
    stages_move(&client->engine, get, STAGE_RECEIVING);
    atomic_store(&get->is_retrying, false);
    struct transport_buffer memory = transfer_memory(get);
    cc_status status = transport_receive(client->engine.network.transport, offer, &memory, get);
    if (status == CC_OK) {
        get->n_in_flight++;
    } else {
        client_fetch_end_attempt(client, get, status);
    }
    return true;
}

void client_fetch_retry(cc_client *client, uint32_t holder)
{
    struct failure why;
    failure_capture(&why, CC_ERROR_LOST);
    LIST_FOR_EACH (link, &client->engine.stages[STAGE_ASKING]) {
        struct client_transfer *get = transfer_of(link);
        if (get->holder == holder) {
            client_fetch_end_attempt(client, get, failure_raise(&why));
        }
    }
    (void)failure_raise(&why);
}

static void end_all_cancelled(cc_client *client)
{
    for (size_t i = 0; i < COUNT_OF(waiting_stages); i++) {
        LIST_FOR_EACH (link, &client->engine.stages[waiting_stages[i]]) {
            if (atomic_load(&transfer_of(link)->is_cancelled)) {
                end_cancelled(client, transfer_of(link));
            }
        }
    }
}

void client_fetch_progress(cc_client *client, int64_t now)
{
    struct progress_engine *engine = &client->engine;
    stopwatch_advance(&client->stopwatch, now);
    if (atomic_load(&client->has_cancelled_gets) &&
        atomic_exchange(&client->has_cancelled_gets, false)) {
        end_all_cancelled(client);
    }
    if (now < engine->next_due) {
        return;
    }
    engine->next_due = CLOCK_NEVER;
    LIST_FOR_EACH (link, &engine->stages[STAGE_BACKOFF]) {
        struct client_transfer *get = transfer_of(link);
        if (get->due > now) {
            engine->next_due = MIN(engine->next_due, get->due);
        } else {
            client_fetch_locate(client, get);
        }
    }
}
