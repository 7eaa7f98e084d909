/* A caller sends its first few messages itself, which saves a change of thread on the way to the
 * scheduler. A longer run is left to the I/O thread, whose batches cost the cluster less. */
#include "client/state/outbox.h"

#include "client/state/watcher.h"

/* A run of messages ends when a caller waits, or nothing has been posted for a pause. */
enum { MAX_DIRECT_SENDS = 8 };
#define PAUSE (200 * MICROSECOND)

void outbox_alert(cc_client *client)
{
    if (!atomic_load_explicit(&client->has_outgoing, memory_order_relaxed)) {
        atomic_store_explicit(&client->has_outgoing, true, memory_order_relaxed);
        client->should_ring = true;
    }
}

cc_status outbox_post(cc_client *client, const struct message *message)
{
    TRY(failure_raise(&client->failure));
    TRY(batch_add(&client->outbox, message));
    client->should_send = true;
    return CC_OK;
}

cc_status outbox_lock_and_post(cc_client *client, struct message message)
{
    client_lock(client);
    return client_unlock(client, outbox_post(client, &message));
}

void outbox_take(cc_client *client)
{
    struct batch full = client->outbox;
    client->outbox = client->sending;
    client->sending = full;
}

static bool is_lone(cc_client *client)
{
    if (client->n_direct_sends >= MAX_DIRECT_SENDS && clock_now() - client->last_taken >= PAUSE) {
        client->n_direct_sends = 0;
    }
    return client->n_direct_sends < MAX_DIRECT_SENDS;
}

bool outbox_claim(cc_client *client)
{
    client->should_send = false;
    if (atomic_load_explicit(&client->has_outgoing, memory_order_relaxed) ||
        !connection_has_channel(client->connection) || !is_lone(client) ||
        pthread_mutex_trylock(&client->send_lock) != 0) {
        outbox_alert(client);
        return false;
    }
    if (++client->n_direct_sends == MAX_DIRECT_SENDS) {
        client->last_taken = clock_now();
    }
    outbox_take(client);
    return true;
}

/* Sending on a channel cannot fail: if it has ended, the I/O thread learns of that. */
void outbox_send_claimed(cc_client *client)
{
    connection_send(client->connection, &client->sending);
    pthread_mutex_unlock(&client->send_lock);
}
