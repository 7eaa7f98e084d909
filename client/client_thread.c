/* The client's own thread, and how callers hand it messages. */
#include "client_state.h"

#include "clock.h"

cc_status client_post(cc_client *client, struct message message)
{
    TRY(failure_raise(&client->failure));
    TRY(batch_add(&client->outbox, &message));
    if (!atomic_load_explicit(&client->has_outgoing, memory_order_relaxed)) {
        atomic_store_explicit(&client->has_outgoing, true, memory_order_relaxed);
        client->should_ring = true;
    }
    return CC_OK;
}

void client_flush(cc_client *client)
{
    if (client->should_ring) {
        client->should_ring = false;
        doorbell_ring(&client->bell);
    }
}

cc_status client_unlock(cc_client *client, cc_status status)
{
    bool should_ring = client->should_ring;
    client->should_ring = false;
    pthread_mutex_unlock(&client->lock);
    if (should_ring) {
        doorbell_ring(&client->bell);
    }
    return status;
}

/* A direct transfer becomes ours together with the message that begins it. */
static cc_status send_outbox(cc_client *client, bool *is_active)
{
    if (!atomic_load_explicit(&client->has_outgoing, memory_order_relaxed)) {
        return CC_OK;
    }
    pthread_mutex_lock(&client->lock);
    struct batch full = client->outbox;
    client->outbox = client->sending;
    client->sending = full;
    atomic_store_explicit(&client->has_outgoing, false, memory_order_relaxed);
    for (struct list *link; (link = list_pop(&client->new_directs)) != NULL;) {
        list_append(&client->directs, link);
    }
    pthread_mutex_unlock(&client->lock);
    *is_active = true;
    return connection_send(client->connection, &client->sending);
}

static cc_status hear(cc_client *client, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_FINISHED:
    case MESSAGE_FAILED:
    case MESSAGE_VALUE:
        return records_hear(client, message);
    case MESSAGE_PEER:
        return roster_add(client, &message->peer);
    case MESSAGE_PEER_GONE:
        roster_remove(client, message->outcome.id);
        return CC_OK;
    case MESSAGE_REPLY:
        requests_hear(client, &message->outcome);
        return CC_OK;
    case MESSAGE_GOODBYE:
        return status_set(CC_ERROR_CONNECTION, "the scheduler ended the connection: %.*s",
                          BYTES_FORMAT(message->outcome.text));
    case MESSAGE_HEARTBEAT:
    case MESSAGE_LOCATION:
    case MESSAGE_UNREACHABLE:
        return CC_OK;
    default:
        return status_set(CC_ERROR_PROTOCOL, "a message of type %d is out of place", message->type);
    }
}

/* With the lock held, which UCX is never called under. */
static cc_status hear_all(cc_client *client, struct bytes batch)
{
    while (batch.size != 0) {
        struct message message;
        TRY(batch_read(client->reader, &batch, &message));
        TRY(hear(client, &message));
        if (!list_is_empty(&client->directs) || message.type == MESSAGE_PEER_GONE) {
            pthread_mutex_unlock(&client->lock);
            direct_hear(client, &message);
            pthread_mutex_lock(&client->lock);
        }
    }
    return CC_OK;
}

static cc_status read_scheduler(cc_client *client, int64_t now, bool *is_active)
{
    struct bytes batch;
    TRY(connection_receive(client->connection, now, &batch));
    if (batch.size == 0) {
        return CC_OK;
    }
    *is_active = true;
    pthread_mutex_lock(&client->lock);
    cc_status status = hear_all(client, batch);
    pthread_mutex_unlock(&client->lock);
    return status;
}

static cc_status take_turn(cc_client *client, int64_t now, bool *is_active)
{
    TRY(send_outbox(client, is_active));
    if (!client->uses_network && atomic_load(&client->has_network)) {
        TRY(client->device != NULL ? device_enter(client->device) : CC_OK);
        client->uses_network = true;
    }
    TRY(read_scheduler(client, now, is_active));
    if (client->uses_network) {
        *is_active |= transport_progress(client->network.transport);
    }
    return CC_OK;
}

static void rest(cc_client *client, int64_t now, int64_t deadline)
{
    int fds[CONNECTION_FD_COUNT + 1] = {[CONNECTION_FD_COUNT] = -1};
    doorbell_arm(&client->bell);
    if (client->uses_network) {
        int64_t longest = transport_arm(client->network.transport);
        deadline = longest < deadline - now ? now + longest : deadline;
        fds[CONNECTION_FD_COUNT] = transport_fd(client->network.transport);
    }
    if (deadline > now && !atomic_load(&client->has_outgoing) &&
        !atomic_load(&client->is_closing) && connection_may_sleep(client->connection, fds)) {
        doorbell_sleep(&client->bell, fds, COUNT_OF(fds), deadline);
    }
    doorbell_disarm(&client->bell);
}

static cc_status serve(cc_client *client)
{
    int64_t spin_until = 0;
    bool is_active = false;
    while (!atomic_load(&client->is_closing)) {
        int64_t now = clock_now();
        is_active = false;
        TRY(take_turn(client, now, &is_active));
        int64_t next_beat = connection_keep_alive(client->connection, now);
        if (is_active) {
            spin_until = now + client->spin_span;
        } else if (now >= spin_until) {
            rest(client, now, next_beat);
        }
    }
    return send_outbox(client, &is_active);
}

void *client_thread_run(void *argument)
{
    cc_client *client = argument;
    cc_status status = serve(client);
    if (client->uses_network) {
        struct failure failure;
        failure_capture(&failure, status);
        peer_network_close(&client->network);
        if (client->device != NULL) {
            device_leave(client->device);
        }
        failure_raise(&failure);
    }
    pthread_mutex_lock(&client->lock);
    failure_capture(&client->failure, status);
    records_wake_all(client);
    pthread_cond_broadcast(&client->changed);
    pthread_mutex_unlock(&client->lock);
    return NULL;
}
