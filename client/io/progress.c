/* Polls the streams and copies that puts and gets wait for, and starts the next step of each. */
#include "client/io/progress.h"

#include "client/io/fetch.h"
#include "client/io/peers.h"
#include "client/io/put_source.h"
#include "client/io/stages.h"
#include "client/state/transfer.h"

void progress_init(struct progress_engine *engine)
{
    engine->next_due = CLOCK_NEVER;
    for (size_t i = 0; i < STAGE_COUNT; i++) {
        list_init(&engine->stages[i]);
    }
}

/* The device is entered only when it is needed, because the first entry may create the context. */
static cc_status enter_device(cc_client *client)
{
    if (client->device != NULL && !client->engine.has_entered_device) {
        TRY(device_enter(client->device));
        client->engine.has_entered_device = true;
    }
    return CC_OK;
}

static cc_status start_copy(cc_client *client, struct client_transfer *get)
{
    struct bytes value = blob_bytes(get->content);
    struct progress_engine *engine = &client->engine;
    TRY(engine->copier == NULL ? copier_create(client->device, &engine->copier) : CC_OK);
    TRY(copier_start(engine->copier, get->buffer.data, value.data, value.size, get));
    stages_move(engine, get, STAGE_COPYING);
    return CC_OK;
}

/* Takes a transfer's next step, once the caller's stream is done with the buffer. */
static void proceed(cc_client *client, struct client_transfer *transfer)
{
    if (transfer->object == NULL) {
        stages_move(&client->engine, transfer, STAGE_OFFERED);
        put_source_answer_waiters(client, transfer);
    } else if (!transfer->has_value) {
        client_fetch_locate(client, transfer);
    } else if (transfer->buffer.memory != CC_MEMORY_DEVICE) {
        bytes_copy(transfer->buffer.data, blob_bytes(transfer->content));
        stages_decide(client, transfer, CC_OK);
    } else {
        cc_status status = start_copy(client, transfer);
        if (status != CC_OK) {
            stages_decide(client, transfer, status);
        }
    }
}

cc_status progress_take(cc_client *client, struct list *transfers)
{
    struct progress_engine *engine = &client->engine;
    cc_status status = list_is_empty(transfers) ? CC_OK : enter_device(client);
    LIST_FOR_EACH (link, transfers) {
        struct client_transfer *transfer = transfer_of(link);
        stages_move(engine, transfer, STAGE_STREAM);
        if (status == CC_OK && transfer->object == NULL) {
            status = id_map_put(&engine->puts, transfer->id, transfer);
        }
        if (status == CC_OK && transfer->mark == NULL) {
            proceed(client, transfer);
        }
    }
    return status;
}

static bool poll_streams(cc_client *client)
{
    bool is_active = false;
    LIST_FOR_EACH (link, &client->engine.stages[STAGE_STREAM]) {
        struct client_transfer *transfer = transfer_of(link);
        bool is_reached = false;
        cc_status status = device_event_query(client->device, transfer->mark->event, &is_reached);
        if (status != CC_OK) {
            stages_decide(client, transfer, status);
        } else if (is_reached) {
            proceed(client, transfer);
        }
        is_active |= is_reached;
    }
    return is_active;
}

static bool poll_copies(cc_client *client)
{
    bool is_active = false;
    while (!list_is_empty(&client->engine.stages[STAGE_COPYING])) {
        void *get = NULL;
        cc_status status = copier_poll(client->engine.copier, &get);
        if (get == NULL) {
            break;
        }
        stages_decide(client, get, status);
        is_active = true;
    }
    return is_active;
}

cc_status progress_run(cc_client *client, int64_t now, bool *is_active)
{
    struct progress_engine *engine = &client->engine;
    if (!engine->uses_network && atomic_load(&client->has_network)) {
        engine->uses_network = true;
        TRY(enter_device(client));
    }
    *is_active |= poll_streams(client);
    *is_active |= poll_copies(client);
    if (engine->uses_network) {
        TRY(peer_network_progress(&engine->network, is_active));
        client_fetch_progress(client, now);
    } else if (engine->n_past_addresses != 0) {
        peers_fail_transfers(client);
    }
    return CC_OK;
}

bool progress_is_polling(const struct progress_engine *engine)
{
    return !list_is_empty(&engine->stages[STAGE_STREAM]) ||
           !list_is_empty(&engine->stages[STAGE_COPYING]);
}

void progress_stop(cc_client *client)
{
    struct progress_engine *engine = &client->engine;
    if (engine->uses_network) {
        peers_close_network(client);
    }
    if (engine->copier != NULL) {
        copier_destroy(engine->copier);
    }
    put_source_stop(client);
    if (engine->has_entered_device) {
        device_leave(client->device);
    }
    id_map_clear(&engine->puts);
}

static void fail_list(cc_client *client, struct list *transfers)
{
    for (struct list *link; (link = list_pop(transfers)) != NULL;) {
        client_transfer_end(client, transfer_of(link), failure_raise(&client->failure));
    }
}

void progress_fail_all(cc_client *client)
{
    fail_list(client, &client->handed_over);
    for (size_t i = 0; i < STAGE_COUNT; i++) {
        fail_list(client, &client->engine.stages[i]);
    }
}
