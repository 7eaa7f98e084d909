/* Creates, settles and frees the records of futures, and charges them to the client's credit. */
#include "client/state/future_table.h"

#include "client/state/outbox.h"
#include "client/state/watcher.h"
#include "common/base/array.h"

#include <inttypes.h>

/* A client's unsettled tasks and objects may cost the scheduler this many bytes. A client that
 * reaches the limit waits until there is room for many more, not just for one. */
#define CREDIT (64 * MIB)
#define CREDIT_TO_RESUME (CREDIT - CREDIT / 8)
enum { COST_OF_AN_OBJECT = 256 };

/* A task that waits for credit must not wait for its siblings, which may have to submit in their
 * turn. So each level of nesting has a credit of its own. */
static uint16_t calling_level(const cc_client *client)
{
    const struct job *job = client_calling_job(client);
    return job != NULL ? (uint16_t)MIN(job->extras->level + 1, UINT16_MAX) : 0;
}

static cc_status add_credits(cc_client *client, size_t level)
{
    while (client->n_credits <= level) {
        TRY(array_reserve(&client->credits, &client->credits_capacity, client->n_credits + 1));
        client->credits[client->n_credits++] = (struct credit){0};
    }
    return CC_OK;
}

cc_status future_table_await_credit(cc_client *client, double timeout)
{
    size_t level = calling_level(client);
    TRY(add_credits(client, level));
    int64_t deadline = client->credits[level].is_throttled ? deadline_after(timeout) : CLOCK_NEVER;
    while (client->credits[level].is_throttled && client_await_change(client, deadline)) {
    }
    TRY(failure_raise(&client->failure));
    if (client->credits[level].is_throttled) {
        return status_set(CC_ERROR_TIMEOUT,
                          "the client is still too far ahead of the cluster after %g s", timeout);
    }
    return CC_OK;
}

static void destroy(cc_client *client, struct record *record)
{
    blob_release(record->content);
    mpool_put(&client->memory, record, sizeof *record);
}

static cc_status create(cc_client *client, const struct record *model, struct record **record)
{
    *record = mpool_get(&client->memory, sizeof **record);
    if (*record == NULL) {
        return status_no_memory();
    }
    **record = *model;
    list_init(&(*record)->watchers);
    cc_status status = id_table_put(&client->records, model->id, *record);
    if (status != CC_OK) {
        destroy(client, *record);
    }
    return status;
}

static void charge(cc_client *client, struct record *payer, size_t cost)
{
    uint32_t charged = (uint32_t)MIN(cost, UINT32_MAX - payer->cost);
    payer->cost += charged;
    struct credit *credit = &client->credits[payer->level];
    credit->used += charged;
    credit->is_throttled |= credit->used >= CREDIT;
}

void future_table_pay_for_inputs(cc_client *client, struct record *task, struct numbers inputs)
{
    for (size_t i = 0; i < inputs.count; i++) {
        struct record *input = id_table_get(&client->records, numbers_get(inputs, i));
        if (input->is_unpaid) {
            input->is_unpaid = false;
            charge(client, task, input->size);
        }
    }
}

cc_status future_table_add(cc_client *client, enum record_kind kind, struct numbers sizes,
                           const struct message *message, struct record **first)
{
    TRY(failure_raise(&client->failure));
    uint16_t level = calling_level(client);
    TRY(add_credits(client, level));
    uint64_t end = client->next_id + sizes.count;
    if (!node_has_ids(client->info.node, client->next_id, sizes.count)) {
        return status_set(CC_ERROR_CONNECTION, "this client has used up its ids: connect anew");
    }
    size_t index = sizes.count;
    cc_status status;
    do {
        struct record model = {.id = client->next_id + index - 1,
                               .size = sizes.data != NULL ? numbers_get(sizes, index - 1)
                                                          : SIZE_UNKNOWN,
                               .level = level,
                               .kind = (uint8_t)kind};
        status = create(client, &model, first);
    } while (status == CC_OK && --index != 0);
    if (status == CC_OK && message != NULL) {
        size_t size_before = client->outbox.size;
        status = outbox_post(client, message);
        if (status == CC_OK) {
            charge(client, *first,
                   sizes.count * COST_OF_AN_OBJECT + client->outbox.size - size_before);
        }
    }
    if (status == CC_OK) {
        client->next_id = end;
        return CC_OK;
    }
    for (uint64_t id = client->next_id + index; id < end; id++) {
        future_discard(client, id_table_get(&client->records, id));
    }
    return status;
}

static const char *name_of(unsigned kinds)
{
    if ((kinds & RECORD_OBJECT) != 0) {
        return "an object";
    }
    return kinds == RECORD_ACTOR ? "an actor" : "the end of a get";
}

cc_status future_table_find(cc_client *client, cc_future future, unsigned kinds,
                            struct record **record)
{
    *record = id_table_get(&client->records, future);
    if (*record == NULL || (*record)->is_released || (*record)->kind == RECORD_RESERVED) {
        bool was_ours = future >= client->first_id && future < client->next_id;
        return status_set(CC_ERROR_FUTURE, "the future %" PRIu64 " %s", future,
                          was_ours ? "was released" : "is not one of this client's");
    }
    if (((*record)->kind & kinds) == 0) {
        return status_set(CC_ERROR_ARGUMENT, "the future %" PRIu64 " names %s, not %s", future,
                          name_of((*record)->kind), name_of(kinds));
    }
    return CC_OK;
}

void future_fail(struct record *record, cc_status status, struct bytes why)
{
    if (record->status == CC_OK) {
        blob_release(record->content);
        record->content = blob_create(why);
        record->status = status;
    }
}

cc_status future_outcome(const struct record *record)
{
    return record->status == CC_OK ? CC_OK
                                   : status_set(record->status, "%s", blob_text(record->content));
}

cc_status future_outcome_of_bytes(const struct record *record)
{
    TRY(future_outcome(record));
    return record->is_immovable ? status_set(CC_ERROR_TASK, "%s", blob_text(record->content))
                                : CC_OK;
}

cc_status future_timeout(const struct record *record, double timeout)
{
    return status_set(CC_ERROR_TIMEOUT, "the future %" PRIu64 " is not ready after %g s",
                      record->id, timeout);
}

/* Notifies the record's watchers, and then frees it if it is unused. Nothing is freed once the
 * connection has ended, so that future_table_fail_all() can walk the map. */
static void notify_watchers(cc_client *client, struct record *record, const struct bytes *value)
{
    if (!list_is_empty(&record->watchers)) {
        record->n_holds++;
        watchers_notify(client, &record->watchers, value);
        record->n_holds--;
    }
    if (!record->is_released || record->n_holds != 0 || client->failure.status != CC_OK) {
        return;
    }
    if (record->is_release_due) {
        /* Without memory for the message, the object stays until the client goes. */
        outbox_post(client, &(struct message){MESSAGE_RELEASE, .subject = {record->id}});
        record->is_release_due = false;
    }
    if (record->is_settled) {
        future_discard(client, record);
    }
}

void future_settle(cc_client *client, struct record *record)
{
    struct credit *credit = &client->credits[record->level];
    credit->used -= record->cost;
    record->cost = 0;
    record->is_settled = true;
    if (credit->is_throttled && credit->used <= CREDIT_TO_RESUME) {
        credit->is_throttled = false;
        watchers_notify(client, &client->changes, NULL);
    }
    notify_watchers(client, record, NULL);
}

void future_drop_hold(cc_client *client, struct record *record)
{
    if (--record->n_holds == 0) {
        notify_watchers(client, record, NULL);
    }
}

void future_release(cc_client *client, struct record *record, bool should_tell_scheduler)
{
    record->is_released = true;
    record->is_release_due = should_tell_scheduler;
    notify_watchers(client, record, NULL);
}

void future_discard(cc_client *client, struct record *record)
{
    id_table_remove(&client->records, record->id);
    destroy(client, record);
}

static cc_status replace_content(struct record *record, struct bytes content)
{
    if (record->status != CC_OK || (content.size == 0 && record->content == NULL)) {
        return CC_OK;
    }
    blob_release(record->content);
    record->content = blob_create(content);
    return record->content != NULL ? CC_OK : status_no_memory();
}

static cc_status describe(struct record *record, const struct message_object *object)
{
    if (object->metadata.size > CC_MAX_METADATA_SIZE) {
        return status_set(CC_ERROR_PROTOCOL, "an object's metadata is too long");
    }
    record->size = object->size;
    record->is_size_asked = record->is_immovable = false;
    return replace_content(record, object->metadata);
}

/* A finished object may still fail later, when it is lost. A live value finishes with no size, and
 * again when it has been serialized. */
cc_status future_table_handle(cc_client *client, const struct message *message)
{
    struct record *record = id_table_get(&client->records, message->subject.id);
    if (record == NULL) {
        return CC_OK;
    }
    if (message->type == MESSAGE_VALUE) {
        record->is_value_asked = false;
        notify_watchers(client, record, &message->content.bytes);
        return CC_OK;
    }
    if (message->type == MESSAGE_FAILED) {
        future_fail(record, (cc_status)message->outcome.status, message->outcome.text);
    } else if (message->type == MESSAGE_IMMOVABLE) {
        record->is_immovable = true;
        record->is_value_asked = false;
        TRY(replace_content(record, message->outcome.text));
    } else {
        TRY(describe(record, &message->object));
    }
    if (record->transfer == NULL) {
        future_settle(client, record);
    }
    return CC_OK;
}

void future_table_fail_all(cc_client *client)
{
    struct blob *why = blob_create(bytes_of_text(client->failure.message));
    struct record *record;
    ID_TABLE_FOR_EACH (record, &client->records) {
        if (!record->is_settled && record->status == CC_OK) {
            blob_release(record->content);
            record->content = blob_retain(why);
            record->status = client->failure.status;
        }
        future_settle(client, record);
    }
    blob_release(why);
}

void future_table_clear(cc_client *client)
{
    struct record *record;
    ID_TABLE_FOR_EACH (record, &client->records) {
        destroy(client, record);
    }
    id_table_clear(&client->records);
}
