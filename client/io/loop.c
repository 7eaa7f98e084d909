/* The client's I/O thread: the turns of its loop, its sleep, and the end of the connection. */
#include "client/io/loop.h"

#include "client/io/peers.h"
#include "client/io/progress.h"
#include "client/state/future_table.h"
#include "client/state/outbox.h"
#include "client/state/requests.h"
#include "client/state/watcher.h"
#include "client/state/worker_table.h"
#include "common/os/thread.h"

/* This many messages are decoded outside the lock, and then handled together under it. */
enum { MESSAGES_AT_ONCE = 64 };

/* While it polls a caller's stream, the thread sleeps for a part of the time already waited. */
#define MIN_POLL_INTERVAL (20 * MICROSECOND)
#define MAX_POLL_INTERVAL MILLISECOND

/* At exit, the thread pauses this long before it fails transfers. process_exit.h explains why. */
#define EXIT_PAUSE SECOND

/* The progress engine takes a put before the message that announces the put is sent. */
static cc_status send_outbox(cc_client *client, int64_t now, bool *is_active)
{
    if (!atomic_load_explicit(&client->has_outgoing, memory_order_relaxed)) {
        return CC_OK;
    }
    pthread_mutex_lock(&client->send_lock);
    client_lock(client);
    outbox_take(client);
    client->last_taken = now;
    atomic_store_explicit(&client->has_outgoing, false, memory_order_relaxed);
    struct list transfers;
    list_move_all(&transfers, &client->handed_over);
    client_unlock(client, CC_OK);
    *is_active = true;
    cc_status status = progress_take(client, &transfers);
    if (status == CC_OK) {
        status = connection_send(client->connection, &client->sending);
    }
    pthread_mutex_unlock(&client->send_lock);
    return status;
}

static cc_status handle_message(cc_client *client, const struct message *message)
{
    switch (message->type) {
    case MESSAGE_FINISHED:
    case MESSAGE_FAILED:
    case MESSAGE_IMMOVABLE:
    case MESSAGE_VALUE:
        return future_table_handle(client, message);
    case MESSAGE_PEER:
        return worker_table_add(client, &message->peer);
    case MESSAGE_PEER_GONE:
        worker_table_remove(client, message->outcome.id);
        return CC_OK;
    case MESSAGE_PROPERTY:
        watchers_notify(client, &client->changes, NULL);
        return property_table_set(&client->properties, &message->property);
    case MESSAGE_REPLY:
        requests_handle_reply(client, &message->outcome);
        return CC_OK;
    case MESSAGE_GOODBYE:
        return status_set(CC_ERROR_CONNECTION, "the scheduler ended the connection: %.*s",
                          BYTES_FORMAT(message->outcome.text));
    case MESSAGE_PULL:
    case MESSAGE_RELAY:
    case MESSAGE_HEARTBEAT:
    case MESSAGE_LOCATION:
    case MESSAGE_UNREACHABLE:
        return CC_OK;
    default:
        return status_set(CC_ERROR_PROTOCOL, "a message of type %d is out of place", message->type);
    }
}

static cc_status handle_batch_part(cc_client *client, struct bytes *batch)
{
    struct message messages[MESSAGES_AT_ONCE];
    size_t count = 0;
    while (batch->size != 0 && count < MESSAGES_AT_ONCE) {
        TRY(batch_read(batch, &messages[count++]));
    }
    cc_status status = CC_OK;
    struct property_watch due = {0};
    client_lock(client);
    for (size_t i = 0; status == CC_OK && i < count; i++) {
        status = handle_message(client, &messages[i]);
        if (messages[i].type == MESSAGE_PROPERTY) {
            due = client->property_watch;
        }
    }
    TRY(client_unlock(client, status));
    if (due.callback != NULL) {
        due.callback(due.user);
    }
    for (size_t i = 0; client->engine.uses_network && i < count; i++) {
        TRY(peers_handle(client, &messages[i]));
    }
    return CC_OK;
}

static cc_status receive(cc_client *client, int64_t now, bool *is_active)
{
    if (client->unread.size != 0) {
        atomic_store(&client->has_unread, false);
    } else {
        TRY(connection_receive(client->connection, now, &client->unread));
    }
    *is_active |= client->unread.size != 0;
    while (client->unread.size != 0) {
        TRY(handle_batch_part(client, &client->unread));
    }
    return CC_OK;
}

/* After a failure `has_unread` stays set, so that no caller reads past it. */
static cc_status run_turn(cc_client *client, int64_t now, bool *is_active)
{
    TRY(send_outbox(client, now, is_active));
    TRY(progress_run(client, now, is_active));
    if (connection_is_polled(client->connection, now) && !atomic_load(&client->has_unread)) {
        return CC_OK;
    }
    if (pthread_mutex_trylock(&client->receive_lock) != 0) {
        return CC_OK;
    }
    cc_status status = receive(client, now, is_active);
    if (status != CC_OK) {
        atomic_store(&client->has_unread, true);
    }
    pthread_mutex_unlock(&client->receive_lock);
    return status;
}

/* While a put or get is with the I/O thread, any outcome may concern that. */
static bool take_result(cc_client *client)
{
    struct bytes rest = client->unread;
    struct message message;
    if (client->failure.status != CC_OK || client->n_handed_over != 0 ||
        batch_read(&rest, &message) != CC_OK) {
        return false;
    }
    enum message_type type = message.type;
    bool is_result = type == MESSAGE_FINISHED || type == MESSAGE_VALUE || type == MESSAGE_REPLY ||
                     type == MESSAGE_HEARTBEAT;
    if (!is_result || handle_message(client, &message) != CC_OK) {
        return false;
    }
    client->unread = rest;
    return true;
}

static bool take_results(cc_client *client, int64_t now)
{
    if (atomic_load(&client->has_unread) ||
        connection_receive(client->connection, now, &client->unread) != CC_OK) {
        return false;
    }
    client_lock(client);
    for (size_t i = 0; client->unread.size != 0 && i < MESSAGES_AT_ONCE && take_result(client);) {
        i++;
    }
    client_unlock_in_wait(client);
    if (client->unread.size != 0) {
        atomic_store(&client->has_unread, true);
    }
    return client->unread.size == 0;
}

/* A failure is the I/O thread's to report, which meets it again. The caller keeps its last error,
 * though a result may fail the get of another thread. */
bool io_loop_take_results(cc_client *client, int64_t now)
{
    if (pthread_mutex_trylock(&client->receive_lock) != 0) {
        thread_relax();
        return true;
    }
    struct failure earlier;
    failure_capture(&earlier, CC_ERROR_SYSTEM);
    bool is_done = take_results(client, now);
    pthread_mutex_unlock(&client->receive_lock);
    if (strcmp(earlier.message, cc_last_error()) != 0) {
        failure_raise(&earlier);
    }
    return is_done;
}

static void sleep_until_event(cc_client *client, int64_t now, int64_t idle_since, int64_t deadline)
{
    const struct progress_engine *engine = &client->engine;
    int fds[CONNECTION_FD_COUNT + 1] = {[CONNECTION_FD_COUNT] = -1};
    int64_t longest = MIN(deadline, engine->next_due) - now;
    doorbell_arm(&client->bell);
    if (engine->uses_network) {
        int64_t allowed = transport_arm(engine->network.transport);
        longest = MIN(longest, allowed);
        fds[CONNECTION_FD_COUNT] = transport_fd(engine->network.transport);
    }
    if (progress_is_polling(engine)) {
        int64_t interval = MIN(MIN_POLL_INTERVAL + (now - idle_since) / 8, MAX_POLL_INTERVAL);
        longest = MIN(longest, interval);
    }
    bool has_work = atomic_load(&client->has_outgoing) || atomic_load(&client->is_closing) ||
                    atomic_load(&client->has_unread) || atomic_load(&client->is_process_exiting);
    if (longest > 0 && !has_work && connection_may_sleep(client->connection, fds)) {
        doorbell_sleep(&client->bell, fds, COUNT_OF(fds), now + longest);
    }
    doorbell_disarm(&client->bell);
}

static cc_status pause_for_exit(cc_client *client)
{
    peers_give_up_network(client);
    int64_t deadline = clock_now() + EXIT_PAUSE;
    while (clock_now() < deadline) {
        doorbell_arm(&client->bell);
        if (atomic_load(&client->is_closing)) {
            return status_set(CC_ERROR_CONNECTION, "the process is exiting");
        }
        doorbell_sleep(&client->bell, NULL, 0, deadline);
    }
    atomic_store(&client->is_process_exiting, false);
    peers_fail_transfers(client);
    return CC_OK;
}

static cc_status serve(cc_client *client)
{
    int64_t idle_since = 0;
    bool is_active = false;
    while (!atomic_load(&client->is_closing)) {
        TRY(atomic_load(&client->is_process_exiting) ? pause_for_exit(client) : CC_OK);
        int64_t now = clock_now();
        is_active = false;
        TRY(run_turn(client, now, &is_active));
        int64_t next_beat = connection_keep_alive(client->connection, now);
        if (is_active) {
            idle_since = now;
        } else if (now - idle_since >= client->spin_span) {
            sleep_until_event(client, now, idle_since, next_beat);
        } else {
            thread_relax();
        }
    }
    return send_outbox(client, clock_now(), &is_active);
}

/* When the connection ends, no future settles until the callers' buffers are no longer in use. */
void *io_loop_run(void *argument)
{
    cc_client *client = argument;
    cc_status status = serve(client);
    struct failure failure = {CC_ERROR_CONNECTION, "the client was disconnected"};
    if (status != CC_OK) {
        failure_capture(&failure, status);
    }
    connection_end(client->connection, status);
    progress_stop(client);

    client_lock(client);
    client->failure = failure;
    progress_fail_all(client);
    future_table_fail_all(client);
    watchers_notify(client, &client->changes, NULL);
    client_unlock(client, CC_OK);
    /* A caller may have opened the network since this thread's last turn. */
    pthread_mutex_lock(&client->network_lock);
    peers_close_network(client);
    pthread_mutex_unlock(&client->network_lock);
    return NULL;
}
