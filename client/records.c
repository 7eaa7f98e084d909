/* The futures of a client, the threads that wait for them, and the credit that keeps a client from
 * running ahead of the cluster without bound. */
#include "client_state.h"

#include "clock.h"
#include "thread.h"

#include <inttypes.h>

/* What the tasks and objects that have not settled may cost the scheduler, in bytes. */
#define CREDIT (64 * MIB)
enum { COST_OF_AN_OBJECT = 256 };

/* Each thread waits on a condition of its own, so that one result wakes one thread. */
struct waiter {
    struct list link;
    pthread_cond_t condition;
    atomic_bool is_woken;
};

cc_status records_await_credit(cc_client *client)
{
    while (client->credit_used >= CREDIT && client->failure.status == CC_OK) {
        pthread_cond_wait(&client->changed, &client->lock);
    }
    return failure_raise(&client->failure);
}

static void destroy(cc_client *client, struct record *record)
{
    blob_release(record->content);
    recycler_give(&client->record_memory, record, sizeof *record);
}

static cc_status create(cc_client *client, uint64_t id, uint64_t size, struct record **record)
{
    *record = recycler_take(&client->record_memory, sizeof **record);
    if (*record == NULL) {
        return status_no_memory();
    }
    **record = (struct record){.id = id, .size = size, .cost = COST_OF_AN_OBJECT};
    list_init(&(*record)->waiters);
    cc_status status = id_map_put(&client->records, id, *record);
    if (status != CC_OK) {
        destroy(client, *record);
    }
    return status;
}

/* Gives the next ids to objects of these sizes, and posts the message that makes them. */
cc_status records_add(cc_client *client, struct numbers sizes, struct message message)
{
    uint64_t first = client->next_id;
    if (id_owner(first + sizes.count) != id_owner(first)) {
        return status_set(CC_ERROR_CONNECTION, "this client has used up its ids: connect anew");
    }
    struct record *record = NULL;
    size_t n_created = 0;
    cc_status status = CC_OK;
    while (status == CC_OK && n_created < sizes.count) {
        status = create(client, first + n_created, numbers_get(sizes, n_created), &record);
        n_created += status == CC_OK;
    }
    size_t size_before = client->outbox.size;
    if (status == CC_OK) {
        status = client_post(client, message);
    }
    if (status != CC_OK || record == NULL) {
        while (n_created != 0) {
            destroy(client, id_map_remove(&client->records, first + --n_created));
        }
        return status;
    }
    size_t message_size = client->outbox.size - size_before;
    record->cost += message_size;
    client->credit_used += sizes.count * COST_OF_AN_OBJECT + message_size;
    client->next_id += sizes.count;
    return CC_OK;
}

cc_status records_find(cc_client *client, cc_future future, struct record **record)
{
    *record = id_map_get(&client->records, future);
    if (*record != NULL && !(*record)->is_released) {
        return CC_OK;
    }
    bool was_ours = id_owner(future) == id_owner(client->next_id) && future < client->next_id;
    return status_set(CC_ERROR_FUTURE, "the future %" PRIu64 " %s", future,
                      was_ours ? "was released" : "is not one of this client's");
}

static void wake(struct record *record)
{
    for (struct list *link; (link = list_pop(&record->waiters)) != NULL;) {
        struct waiter *waiter = CONTAINER_OF(link, struct waiter, link);
        atomic_store(&waiter->is_woken, true);
        pthread_cond_signal(&waiter->condition);
    }
}

/* One caller at a time spins, which is what the budget of threads allows for. */
static void spin(cc_client *client, const struct waiter *waiter, int64_t deadline)
{
    int64_t until = clock_now() + client->spin_span;
    client->has_spinner = true;
    client_unlock(client, CC_OK);
    while (!atomic_load(&waiter->is_woken) && clock_now() < MIN(until, deadline)) {
        thread_relax();
    }
    /* Whoever woke us holds the lock a moment longer: not worth a sleep. */
    while (pthread_mutex_trylock(&client->lock) != 0) {
        if (clock_now() >= until) {
            pthread_mutex_lock(&client->lock);
            break;
        }
    }
    client->has_spinner = false;
}

/* Waits for news of the record, which may be gone afterwards. False if the deadline came first. */
static bool await_news(cc_client *client, struct record *record, int64_t deadline)
{
    struct waiter waiter = {0};
    condition_init(&waiter.condition);
    list_append(&record->waiters, &waiter.link);
    if (client->spin_span != 0 && !client->has_spinner) {
        spin(client, &waiter, deadline);
    }
    client_flush(client);
    while (!atomic_load(&waiter.is_woken) &&
           condition_wait(&waiter.condition, &client->lock, deadline)) {
    }
    list_remove(&waiter.link);
    pthread_cond_destroy(&waiter.condition);
    return atomic_load(&waiter.is_woken);
}

static cc_status outcome_of(const struct record *record)
{
    return record->status == CC_OK ? CC_OK
                                   : status_set(record->status, "%s", blob_text(record->content));
}

cc_status records_wait(cc_client *client, cc_future future, double timeout, struct record **record)
{
    TRY(records_find(client, future, record));
    int64_t deadline = (*record)->is_settled ? 0 : clock_now() + clock_span(timeout);
    while (!(*record)->is_settled) {
        TRY(failure_raise(&client->failure));
        if (timeout == 0 || !await_news(client, *record, deadline)) {
            return status_set(CC_ERROR_TIMEOUT, "the future %" PRIu64 " is not ready after %g s",
                              future, timeout);
        }
        TRY(records_find(client, future, record));
    }
    return outcome_of(*record);
}

cc_status records_ask_value(cc_client *client, struct record *record)
{
    if (!record->is_value_asked && record->content == NULL) {
        TRY(client_post(client, message_subject(MESSAGE_READ, record->id)));
        record->is_value_asked = true;
    }
    return CC_OK;
}

/* For a small object that has settled. The value becomes the caller's, so none is kept. */
cc_status records_wait_for_value(cc_client *client, cc_future future, struct blob **value)
{
    for (;;) {
        struct record *record;
        TRY(records_find(client, future, &record));
        TRY(outcome_of(record));
        if (record->content != NULL) {
            *value = record->content;
            record->content = NULL;
            return CC_OK;
        }
        TRY(failure_raise(&client->failure));
        TRY(records_ask_value(client, record));
        await_news(client, record, CLOCK_NEVER);
    }
}

/* When the connection has ended, so has the object, and the release has its effect. */
cc_status records_release(cc_client *client, cc_future future)
{
    struct record *record;
    TRY(records_find(client, future, &record));
    if (client->failure.status == CC_OK) {
        TRY(client_post(client, message_subject(MESSAGE_RELEASE, future)));
    }
    record->is_released = true;
    wake(record);
    if (record->is_settled) {
        destroy(client, id_map_remove(&client->records, future));
    }
    return CC_OK;
}

static void settle(cc_client *client, struct record *record)
{
    if (client->credit_used >= CREDIT) {
        pthread_cond_broadcast(&client->changed);
    }
    client->credit_used -= record->cost;
    record->cost = 0;
    record->is_settled = true;
}

/* A finished object may still fail later, when it is lost. */
cc_status records_hear(cc_client *client, const struct message *message)
{
    struct record *record = id_map_get(&client->records, message->subject.id);
    if (record == NULL || record->status != CC_OK) {
        return CC_OK;
    }
    if (message->type == MESSAGE_FAILED) {
        blob_release(record->content);
        record->content = blob_create(message->outcome.text);
        record->status = (cc_status)message->outcome.status;
    } else if (message->type == MESSAGE_VALUE) {
        blob_release(record->content);
        record->content = blob_create(message->content.bytes);
        record->is_value_asked = false;
        if (record->content == NULL) {
            return status_no_memory();
        }
    }
    settle(client, record);
    wake(record);
    if (record->is_released) {
        destroy(client, id_map_remove(&client->records, record->id));
    }
    return CC_OK;
}

void records_wake_all(cc_client *client)
{
    struct record *record;
    ID_MAP_FOR_EACH (record, &client->records) {
        wake(record);
    }
}

void records_clear(cc_client *client)
{
    struct record *record;
    ID_MAP_FOR_EACH (record, &client->records) {
        destroy(client, record);
    }
    id_map_clear(&client->records);
    recycler_clear(&client->record_memory);
}
