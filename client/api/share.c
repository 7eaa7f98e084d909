/* The calls that share objects between clients. A call that may bring futures makes their records
 * before it asks, since outcomes come ahead of the reply, and discards those that stay unused. */
#include "client/api/client.h"
#include "client/api/task_spec.h"
#include "client/state/future_table.h"
#include "client/state/requests.h"
#include "client/state/watcher.h"
#include "common/base/sized.h"

#include <stdlib.h>

/* So many futures, and their keys, fit in one message. */
#define MAX_FUTURES ((size_t)1 << 24)
#define MAX_KEYS_SIZE (MAX_FRAME_SIZE / 2)

struct handle {
    uint64_t cluster;
    uint64_t object;
};

_Static_assert(sizeof(struct handle) == sizeof(cc_handle), "a handle is copied as bytes");

static cc_status check_count(size_t count)
{
    if (count > MAX_FUTURES) {
        return status_set(CC_ERROR_ARGUMENT, "one call takes %zu futures at most, not %zu",
                          MAX_FUTURES, count);
    }
    return CC_OK;
}

static cc_status give_locked(cc_client *client, struct message message, struct blob **answer)
{
    struct numbers futures = message.share.references;
    for (size_t i = 0; i < futures.count; i++) {
        TRY(future_table_find(client, numbers_get(futures, i), RECORD_OBJECT | RECORD_ACTOR,
                              &(struct record *){NULL}));
    }
    return requests_ask_locked(client, message, CLOCK_NEVER, answer);
}

/* Sends a request about futures that the client has. */
static cc_status give(cc_client *client, enum message_type type, struct message_share share,
                      struct blob **answer)
{
    TRY(check_count(share.references.count));
    client_lock(client);
    return client_unlock(client,
                         give_locked(client, (struct message){type, .share = share}, answer));
}

/* Stores the futures that the reply grants, and discards the other records. */
static void keep_granted(cc_client *client, const struct message_acquire *acquire,
                         struct bytes kinds, cc_future *futures)
{
    for (size_t i = 0; i < acquire->count; i++) {
        struct record *record = id_table_get(&client->records, acquire->first + i);
        int kind = i < kinds.size ? ((const unsigned char *)kinds.data)[i] : ACQUIRED_NOTHING;
        if (i < kinds.size) {
            futures[i] = kind != ACQUIRED_NOTHING ? acquire->first + i : 0;
        }
        if (kind == ACQUIRED_NOTHING) {
            future_discard(client, record);
        } else {
            record->kind = kind == ACQUIRED_ACTOR ? RECORD_ACTOR : RECORD_OBJECT;
        }
    }
}

static cc_status take_locked(cc_client *client, struct message message, cc_future *futures,
                             size_t *n_objects)
{
    struct message_acquire *acquire = &message.acquire;
    acquire->first = client->next_id;
    if (acquire->count != 0) {
        TRY(future_table_add(client, RECORD_RESERVED, (struct numbers){NULL, acquire->count}, NULL,
                             &(struct record *){NULL}));
    }
    struct blob *answer = NULL;
    cc_status status = requests_ask_locked(client, message, CLOCK_NEVER, &answer);
    struct bytes kinds = blob_bytes(answer);
    *n_objects = kinds.size;
    keep_granted(client, acquire, kinds.size <= acquire->count ? kinds : (struct bytes){0},
                 futures);
    blob_release(answer);
    return status;
}

/* Sends a request for up to `capacity` new futures. Stores none if there are more objects. */
static cc_status take(cc_client *client, enum message_type type, struct bytes wanted,
                      cc_future *futures, size_t capacity, size_t *n_objects)
{
    struct message message = {type, .acquire = {.count = capacity, .wanted = wanted}};
    client_lock(client);
    return client_unlock(client, take_locked(client, message, futures, n_objects));
}

cc_status cc_export(cc_client *client, const cc_future *futures, size_t count, cc_handle *handles)
{
    REQUIRE(client);
    REQUIRE_ARRAY(futures, count);
    REQUIRE_ARRAY(handles, count);
    struct blob *answer = NULL;
    TRY(give(client, MESSAGE_EXPORT, (struct message_share){.references = {futures, count}},
             &answer));
    bool is_whole = blob_bytes(answer).size == count * sizeof(uint64_t);
    for (size_t i = 0; is_whole && i < count; i++) {
        struct handle handle = {client->cluster_tag,
                                numbers_get((struct numbers){blob_bytes(answer).data, count}, i)};
        memcpy(&handles[i], &handle, sizeof handle);
    }
    blob_release(answer);
    return is_whole ? CC_OK : status_set(CC_ERROR_PROTOCOL, "the scheduler's reply is malformed");
}

static cc_status read_handles(const cc_client *client, const cc_handle *handles, size_t count,
                              uint64_t *ids)
{
    for (size_t i = 0; i < count; i++) {
        struct handle handle;
        memcpy(&handle, &handles[i], sizeof handle);
        if (handle.cluster != client->cluster_tag) {
            return status_set(CC_ERROR_FUTURE, "handle %zu is not one of this cluster's", i);
        }
        ids[i] = handle.object;
    }
    return CC_OK;
}

cc_status cc_import(cc_client *client, const cc_handle *handles, size_t count, cc_future *futures)
{
    REQUIRE(client);
    if (count == 0) {
        return CC_OK;
    }
    REQUIRE(handles);
    REQUIRE(futures);
    TRY(check_count(count));
    uint64_t *ids = calloc(count, sizeof *ids);
    cc_status status = ids != NULL ? read_handles(client, handles, count, ids) : status_no_memory();
    if (status == CC_OK) {
        status = take(client, MESSAGE_IMPORT, (struct bytes){ids, count * sizeof *ids}, futures,
                      count, &(size_t){0});
    }
    free(ids);
    return status;
}

cc_status cc_detach(cc_client *client, const cc_future *futures, size_t count)
{
    REQUIRE(client);
    REQUIRE_ARRAY(futures, count);
    return give(client, MESSAGE_DETACH, (struct message_share){.references = {futures, count}},
                NULL);
}

cc_status client_give_to_object(cc_client *client, uint64_t holder, const cc_future *futures,
                                size_t count)
{
    return give(client, MESSAGE_DETACH,
                (struct message_share){.references = {futures, count}, .holder = holder}, NULL);
}

cc_status client_take_needs(cc_client *client, cc_future future, cc_future *needs, size_t count)
{
    struct message message = {MESSAGE_TAKE_NEEDS,
                              .acquire = {.count = count, .wanted = {&future, sizeof future}}};
    client_lock(client);
    cc_status status = future_table_find(client, future, RECORD_OBJECT, &(struct record *){NULL});
    if (status == CC_OK) {
        status = take_locked(client, message, needs, &(size_t){0});
    }
    return client_unlock(client, status);
}

cc_status cc_publish(cc_client *client, const char *name, const cc_future *futures, size_t count,
                     unsigned flags)
{
    REQUIRE(client);
    REQUIRE(name);
    REQUIRE_ARRAY(futures, count);
    if ((flags & ~(unsigned)CC_PUBLISH_REPLACE) != 0) {
        return status_set(CC_ERROR_ARGUMENT, "'flags' has unknown bits: %#x", flags);
    }
    struct message_share share = {.references = {futures, count},
                                  .flags = flags != 0 ? PUBLISH_REPLACES : 0};
    TRY(task_spec_read_key(name, "name", &share.name));
    return give(client, MESSAGE_PUBLISH, share, NULL);
}

cc_status cc_lookup(cc_client *client, const char *name, cc_future *futures, size_t capacity,
                    size_t *count)
{
    REQUIRE(client);
    REQUIRE(name);
    REQUIRE_ARRAY(futures, capacity);
    REQUIRE(count);
    struct bytes text;
    TRY(task_spec_read_key(name, "name", &text));
    *count = 0;
    TRY(take(client, MESSAGE_LOOKUP, text, futures, MIN(capacity, MAX_FUTURES), count));
    if (*count > capacity) {
        return status_set(CC_ERROR_BUFFER, "'%s' has %zu objects, but there is room for only %zu",
                          name, *count, capacity);
    }
    return CC_OK;
}

cc_status cc_unpublish(cc_client *client, const char *name)
{
    REQUIRE(client);
    REQUIRE(name);
    struct message_share share = {0};
    TRY(task_spec_read_key(name, "name", &share.name));
    return give(client, MESSAGE_UNPUBLISH, share, NULL);
}

/* Returns an array of pointers with the strings behind it, or NULL without memory. */
static char **split_names(struct bytes text, size_t *count)
{
    *count = 0;
    for (size_t i = 0; i < text.size; i++) {
        *count += ((const char *)text.data)[i] == '\0';
    }
    char **names = (char **)malloc(*count * sizeof *names + text.size + 1);
    if (names == NULL) {
        return NULL;
    }
    char *next = (char *)(names + *count);
    bytes_copy(next, text);
    for (size_t i = 0; i < *count; i++) {
        names[i] = next;
        next += strlen(next) + 1;
    }
    return names;
}

cc_status cc_list_names(cc_client *client, char ***names, size_t *count)
{
    REQUIRE(client);
    REQUIRE(names);
    REQUIRE(count);
    *names = NULL;
    struct blob *answer;
    TRY(requests_ask(client, message_subject(MESSAGE_LIST_NAMES, 0), CLOCK_NEVER, &answer));
    *names = split_names(blob_bytes(answer), count);
    blob_release(answer);
    return *names != NULL ? CC_OK : status_no_memory();
}

static cc_status measure_keys(const char *const *keys, size_t count, size_t *size)
{
    for (size_t i = 0; i < count; i++) {
        struct bytes key;
        cc_status status = task_spec_read_key(keys[i] != NULL ? keys[i] : "", "key", &key);
        if (status != CC_OK) {
            return status_wrap(status, "key %zu", i);
        }
        *size += key.size + 1;
    }
    if (*size > MAX_KEYS_SIZE) {
        return status_set(CC_ERROR_ARGUMENT, "the keys have %zu bytes; one call takes %zu", *size,
                          (size_t)MAX_KEYS_SIZE);
    }
    return CC_OK;
}

cc_status cc_find_keys(cc_client *client, const char *const *keys, size_t count, cc_future *futures)
{
    REQUIRE(client);
    if (count == 0) {
        return CC_OK;
    }
    REQUIRE(keys);
    REQUIRE(futures);
    size_t size = 0;
    TRY(check_count(count));
    TRY(measure_keys(keys, count, &size));
    char *text = malloc(size);
    if (text == NULL) {
        return status_no_memory();
    }
    char *end = text;
    for (size_t i = 0; i < count; i++) {
        end = stpcpy(end, keys[i]) + 1;
    }
    cc_status status =
        take(client, MESSAGE_FIND_KEYS, (struct bytes){text, size}, futures, count, &(size_t){0});
    free(text);
    return status;
}
