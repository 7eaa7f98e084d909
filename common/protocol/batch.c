/* Encodes and decodes messages. One table gives the fields of each, and drives both directions. */
#include "common/protocol/batch.h"

#include "common/base/array.h"
#include "common/base/pages.h"

#include <endian.h>
#include <limits.h>
#include <msgpack.h>
#include <stdlib.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "struct numbers is little-endian");

enum field_kind { FIELD_END, FIELD_NUMBER, FIELD_BYTES, FIELD_NUMBERS };

/* MessagePack's first bytes. */
enum { FIXMAP = 0x80, FIXARRAY = 0x90, FIXSTR = 0xa0, ARRAY_16 = 0xdc, MAP_32 = 0xdf };
enum { BIN_8 = 0xc4, BIN_32 = 0xc6, UINT_8 = 0xcc, UINT_64 = 0xcf };

struct field {
    enum field_kind kind;
    size_t offset;
};

/* clang-format off */
#define FIELD(member) \
    {_Generic(((struct message *)NULL)->member, uint64_t: FIELD_NUMBER, \
              struct bytes: FIELD_BYTES, struct numbers: FIELD_NUMBERS), \
     offsetof(struct message, member)}
#define FIELDS(...) {__VA_ARGS__, {FIELD_END, 0}}

static const struct field nothing[] = {{FIELD_END, 0}};
static const struct field subject[] = FIELDS(FIELD(subject.id));
static const struct field cancel[] = FIELDS(FIELD(cancel.id), FIELD(cancel.revokes));
static const struct field content[] = FIELDS(FIELD(content.id), FIELD(content.bytes));
static const struct field outcome[] = FIELDS(
    FIELD(outcome.id), FIELD(outcome.status), FIELD(outcome.text), FIELD(outcome.attempt));
static const struct field goodbye[] = FIELDS(
    FIELD(outcome.id), FIELD(outcome.status), FIELD(outcome.text));
static const struct field placed[] = FIELDS(
    FIELD(placed.id), FIELD(placed.size), FIELD(placed.node), FIELD(placed.object),
    FIELD(placed.is_client), FIELD(placed.attempt), FIELD(placed.exists));
static const struct field request[] = FIELDS(
    FIELD(request.id), FIELD(request.is_client), FIELD(request.attempt));
static const struct field attempt[] = FIELDS(FIELD(attempt.id), FIELD(attempt.attempt));
static const struct field share[] = FIELDS(
    FIELD(share.id), FIELD(share.references), FIELD(share.name), FIELD(share.flags),
    FIELD(share.holder));
static const struct field acquire[] = FIELDS(
    FIELD(acquire.id), FIELD(acquire.first), FIELD(acquire.count), FIELD(acquire.wanted));
static const struct field object[] = FIELDS(
    FIELD(object.id), FIELD(object.size), FIELD(object.metadata), FIELD(object.is_on_host),
    FIELD(object.is_live), FIELD(object.attempt));
static const struct field question[] = FIELDS(FIELD(question.id), FIELD(question.object));
static const struct field last_use[] = FIELDS(FIELD(last_use.id), FIELD(last_use.n_reschedules));
static const struct field chunk[] = FIELDS(
    FIELD(chunk.id), FIELD(chunk.offset), FIELD(chunk.bytes));
static const struct field relay[] = FIELDS(FIELD(relay.id), FIELD(relay.head), FIELD(relay.data));
static const struct field function[] = FIELDS(
    FIELD(function.id), FIELD(function.flags), FIELD(function.name), FIELD(function.plugin));
static const struct field stolen[] = FIELDS(FIELD(stolen.id), FIELD(stolen.tasks));
static const struct field hello[] = FIELDS(FIELD(hello.version), FIELD(hello.role));
static const struct field welcome[] = FIELDS(
    FIELD(welcome.node), FIELD(welcome.cluster_token), FIELD(welcome.heartbeat_timeout),
    FIELD(welcome.host), FIELD(welcome.n_peers), FIELD(welcome.uses_tcp),
    FIELD(welcome.n_properties), FIELD(welcome.local_address), FIELD(welcome.ticket));
static const struct field registration[] = FIELDS(
    FIELD(registration.name), FIELD(registration.host), FIELD(registration.device),
    FIELD(registration.memory_size), FIELD(registration.memory_limit), FIELD(registration.n_threads),
    FIELD(registration.resources), FIELD(registration.details), FIELD(registration.clock),
    FIELD(registration.predecessor), FIELD(registration.public_address));
static const struct field peer[] = FIELDS(
    FIELD(peer.node), FIELD(peer.device), FIELD(peer.name), FIELD(peer.host), FIELD(peer.address),
    FIELD(peer.public_address));
static const struct field property[] = FIELDS(
    FIELD(property.id), FIELD(property.name), FIELD(property.value));
static const struct field plugin[] = FIELDS(
    FIELD(plugin.id), FIELD(plugin.name), FIELD(plugin.image), FIELD(plugin.needs));
static const struct field submit[] = FIELDS(
    FIELD(submit.id), FIELD(submit.function), FIELD(submit.args), FIELD(submit.inputs),
    FIELD(submit.output_sizes), FIELD(submit.workers), FIELD(submit.extras),
    FIELD(submit.resources), FIELD(submit.label), FIELD(submit.key), FIELD(submit.key_flags),
    FIELD(submit.references), FIELD(submit.parent), FIELD(submit.owner), FIELD(submit.gang_size),
    FIELD(submit.gang));
static const struct field run[] = FIELDS(
    FIELD(run.id), FIELD(run.function), FIELD(run.args), FIELD(run.inputs), FIELD(run.output_sizes),
    FIELD(run.extras), FIELD(run.resources), FIELD(run.unwanted), FIELD(run.owner),
    FIELD(run.attempt), FIELD(run.actor_attempt), FIELD(run.gang), FIELD(run.rank),
    FIELD(run.gang_run));
static const struct field done[] = FIELDS(FIELD(done.id), FIELD(done.duration), FIELD(done.start));
static const struct field constrained[] = FIELDS(
    FIELD(constrained.n_for_resource), FIELD(constrained.first_for_resource), FIELD(constrained.n_for_memory),
    FIELD(constrained.first_for_memory));
static const struct field gpu_use[] = FIELDS(
    FIELD(gpu_use.percent), FIELD(gpu_use.used_bytes), FIELD(gpu_use.total_bytes));
static const struct field memory[] = FIELDS(
    FIELD(memory.device_bytes), FIELD(memory.host_bytes), FIELD(memory.disk_bytes),
    FIELD(memory.spilled_bytes), FIELD(memory.pool_bytes), FIELD(memory.peak_pool_bytes),
    FIELD(memory.bytes_to_host), FIELD(memory.bytes_to_disk), FIELD(memory.bytes_reloaded),
    FIELD(memory.borrowed_bytes), FIELD(memory.outside_bytes));
static const struct field put[] = FIELDS(
    FIELD(put.id), FIELD(put.size), FIELD(put.value), FIELD(put.workers), FIELD(put.metadata),
    FIELD(put.n_replicas), FIELD(put.flags), FIELD(put.key), FIELD(put.attempt));

static const struct layout {
    const struct field *fields;
    size_t n_fields;
} layouts[MESSAGE_TYPE_COUNT] = {
#define LAYOUT(type, fields) [MESSAGE_##type] = {fields, COUNT_OF(fields) - 1}
    LAYOUT(HELLO, hello), LAYOUT(GOODBYE, goodbye), LAYOUT(WELCOME, welcome),
    LAYOUT(HEARTBEAT, nothing),

    LAYOUT(ADDRESS, content), LAYOUT(FUNCTION, function), LAYOUT(REGISTER, registration),
    LAYOUT(PEER, peer), LAYOUT(PEER_GONE, outcome), LAYOUT(UNREACHABLE, outcome),
    LAYOUT(ROUTE, content), LAYOUT(RELAY, relay), LAYOUT(COLLECTIVE, chunk),

    LAYOUT(DESCRIBE, subject), LAYOUT(SHUTDOWN, subject), LAYOUT(PLUGIN, plugin),
    LAYOUT(WHO_HAS, question), LAYOUT(RETIRE, question), LAYOUT(RESTART, question),
    LAYOUT(SCALE, question), LAYOUT(UNLOAD, subject), LAYOUT(PROPERTY, property),
    LAYOUT(INQUIRE, question), LAYOUT(RECALL, question), LAYOUT(REPLY, outcome),

    LAYOUT(EXPORT, share), LAYOUT(DETACH, share), LAYOUT(PUBLISH, share), LAYOUT(UNPUBLISH, share),
    LAYOUT(LIST_NAMES, subject), LAYOUT(IMPORT, acquire), LAYOUT(LOOKUP, acquire),
    LAYOUT(FIND_KEYS, acquire), LAYOUT(TAKE_NEEDS, acquire),

    LAYOUT(READY, subject), LAYOUT(START, subject), LAYOUT(ABORT, subject), LAYOUT(SECEDE, subject),

    LAYOUT(SUBMIT, submit), LAYOUT(RUN, run), LAYOUT(OUTPUT, object), LAYOUT(DONE, done),
    LAYOUT(FINISHED, object), LAYOUT(FAILED, outcome), LAYOUT(CANCEL, cancel),
    LAYOUT(STEAL, subject), LAYOUT(STOLEN, stolen), LAYOUT(IDLE, subject),
    LAYOUT(FAULTED, outcome),
    LAYOUT(SECEDED, subject), LAYOUT(REJOINED, subject), LAYOUT(STALLED, nothing),

    LAYOUT(PUT, put), LAYOUT(FETCH, placed), LAYOUT(STORE, put), LAYOUT(FETCHED, outcome),
    LAYOUT(READ, subject), LAYOUT(VALUE, content), LAYOUT(LOCATE, subject),
    LAYOUT(LOCATION, placed), LAYOUT(RELEASE, subject), LAYOUT(LAST_USE, last_use),
    LAYOUT(LOST, outcome), LAYOUT(SURPLUS, attempt), LAYOUT(KEEP, subject),
    LAYOUT(MEMORY, memory), LAYOUT(PULL, chunk), LAYOUT(CHUNK, chunk),

    LAYOUT(FIND_FUNCTIONS, content), LAYOUT(DROP_PLUGIN, content),
    LAYOUT(TRACE, subject), LAYOUT(RAN, done), LAYOUT(MOVED, content), LAYOUT(CONSTRAINED, constrained),
    LAYOUT(GPU_USE, gpu_use),

    LAYOUT(SERIALIZE, subject), LAYOUT(SERIALIZED, object), LAYOUT(IMMOVABLE, outcome),
    LAYOUT(REQUEST, request), LAYOUT(WITHDRAW, attempt), LAYOUT(OBJECT, object),
};
/* clang-format on */

static struct bytes bytes_of_field(const struct message *message, const struct field *field)
{
    const void *member = (const char *)message + field->offset;
    if (field->kind == FIELD_NUMBERS) {
        const struct numbers *numbers = member;
        return (struct bytes){numbers->data, numbers->count * sizeof(uint64_t)};
    }
    return field->kind == FIELD_BYTES ? *(const struct bytes *)member : (struct bytes){0};
}

/* `context` points to the end of what has been packed. The caller must have reserved the room. */
static int append(void *context, const char *data, size_t size)
{
    char **end = context;
    bytes_copy(*end, (struct bytes){data, size});
    *end += size;
    return 0;
}

static bool is_zero(const struct message *message, const struct field *field)
{
    const void *member = (const char *)message + field->offset;
    return field->kind == FIELD_NUMBER ? *(const uint64_t *)member == 0
                                       : bytes_of_field(message, field).size == 0;
}

/* HELLO and GOODBYE go whole, because earlier releases read only whole messages. */
static size_t n_fields_to_send(const struct message *message)
{
    const struct layout *layout = &layouts[message->type];
    size_t count = layout->n_fields;
    while (message->type > MESSAGE_GOODBYE && count > 0 &&
           is_zero(message, &layout->fields[count - 1])) {
        count--;
    }
    return count;
}

cc_status batch_add(struct batch *batch, const struct message *message)
{
    enum { LONGEST_HEADER = 9 };
    const struct field *fields = layouts[message->type].fields;
    size_t n_fields = n_fields_to_send(message);
    size_t longest = (n_fields + 2) * LONGEST_HEADER;
    for (size_t i = 0; i < n_fields; i++) {
        longest += bytes_of_field(message, &fields[i]).size;
    }
    TRY(array_reserve(&batch->data, &batch->capacity, batch->size + longest));

    char *end = batch->data + batch->size;
    msgpack_packer packer = {&end, append};
    msgpack_pack_array(&packer, n_fields + 1);
    msgpack_pack_uint32(&packer, message->type);
    for (const struct field *field = fields; field < fields + n_fields; field++) {
        if (field->kind == FIELD_NUMBER) {
            const void *member = (const char *)message + field->offset;
            msgpack_pack_uint64(&packer, *(const uint64_t *)member);
        } else {
            struct bytes bytes = bytes_of_field(message, field);
            msgpack_pack_bin(&packer, bytes.size);
            append(&end, bytes.data, bytes.size);
        }
    }
    batch->size = (size_t)(end - batch->data);
    return CC_OK;
}

void batch_reset(struct batch *batch)
{
    batch->size = 0;
    if (batch->capacity > LARGE_BATCH_SIZE) {
        pages_discard(batch->data, batch->capacity);
        batch_clear(batch);
    }
}

void batch_clear(struct batch *batch)
{
    free(batch->data);
    *batch = (struct batch){0};
}

/* Reads a number that follows a tag, where the tags from `first_tag` on stand for 1, 2, 4 and up to
 * 8 bytes. Fields are read here, since msgpack-c's general parser takes several times as long. */
static bool read_tagged(struct bytes *rest, unsigned first_tag, unsigned n_tags, uint64_t *number)
{
    const unsigned char *start = rest->data;
    unsigned index = start[0] - first_tag;
    if (index >= n_tags || rest->size <= (size_t)1 << index) {
        return false;
    }
    size_t width = (size_t)1 << index;
    uint64_t big_endian = 0;
    if (rest->size > sizeof big_endian) {
        memcpy(&big_endian, start + 1, sizeof big_endian);
    } else {
        memcpy(&big_endian, start + 1, width);
    }
    *number = be64toh(big_endian) >> (sizeof big_endian - width) * CHAR_BIT;
    *rest = (struct bytes){start + 1 + width, rest->size - 1 - width};
    return true;
}

static bool read_number(struct bytes *rest, uint64_t *number)
{
    const unsigned char *start = rest->data;
    if (start[0] >= FIXMAP) {
        return read_tagged(rest, UINT_8, UINT_64 - UINT_8 + 1, number);
    }
    *number = start[0];
    *rest = (struct bytes){start + 1, rest->size - 1};
    return true;
}

static bool read_field(struct bytes *rest, const struct field *field, struct message *message)
{
    void *member = (char *)message + field->offset;
    if (field->kind == FIELD_NUMBER) {
        return read_number(rest, member);
    }
    uint64_t size;
    if (!read_tagged(rest, BIN_8, BIN_32 - BIN_8 + 1, &size) || size > rest->size) {
        return false;
    }
    const char *data = rest->data;
    *rest = (struct bytes){data + size, rest->size - size};
    if (field->kind == FIELD_BYTES) {
        *(struct bytes *)member = (struct bytes){data, size};
        return true;
    }
    *(struct numbers *)member = (struct numbers){data, size / sizeof(uint64_t)};
    return size % sizeof(uint64_t) == 0;
}

/* msgpack-c allocates for whatever length an array or a map claims, so it is given only scalars.
 * Those take nothing from its zone. */
static bool skip_scalar(struct bytes *rest)
{
    const unsigned char *first = rest->data;
    size_t used = 0;
    if ((*first >= FIXMAP && *first < FIXSTR) || (*first >= ARRAY_16 && *first <= MAP_32) ||
        msgpack_unpack(rest->data, rest->size, &used, &(msgpack_zone){0}, &(msgpack_object){0}) <=
            0) {
        return false;
    }
    *rest = (struct bytes){first + used, rest->size - used};
    return true;
}

/* Empty bytes get an address all the same, as those that were sent do. */
static void clear_field(const struct field *field, struct message *message)
{
    void *member = (char *)message + field->offset;
    if (field->kind == FIELD_NUMBER) {
        *(uint64_t *)member = 0;
    } else if (field->kind == FIELD_BYTES) {
        *(struct bytes *)member = (struct bytes){"", 0};
    } else {
        *(struct numbers *)member = (struct numbers){"", 0};
    }
}

/* Reads the array's header and the type, which is one byte. */
static bool read_header(struct bytes *rest, struct message *message, size_t *n_fields)
{
    const unsigned char *start = rest->data;
    bool is_long = start[0] == ARRAY_16;
    size_t size = is_long ? 4 : 2;
    if (rest->size < size || (!is_long && (start[0] < FIXARRAY || start[0] >= FIXSTR))) {
        return false;
    }
    size_t length = is_long ? ((size_t)start[1] << 8) | start[2] : (size_t)start[0] - FIXARRAY;
    if (length == 0 || start[size - 1] >= MESSAGE_TYPE_COUNT) {
        return false;
    }
    message->type = (enum message_type)start[size - 1];
    *n_fields = length - 1;
    *rest = (struct bytes){start + size, rest->size - size};
    return true;
}

static bool read_message(struct bytes *rest, struct message *message)
{
    size_t n_sent = 0;
    if (!read_header(rest, message, &n_sent)) {
        return false;
    }
    const struct layout *layout = &layouts[message->type];
    for (size_t i = 0; i < n_sent; i++) {
        bool is_known = i < layout->n_fields;
        if (rest->size == 0 ||
            !(is_known ? read_field(rest, &layout->fields[i], message) : skip_scalar(rest))) {
            return false;
        }
    }
    for (size_t i = n_sent; i < layout->n_fields; i++) {
        clear_field(&layout->fields[i], message);
    }
    return true;
}

cc_status batch_read(struct bytes *rest, struct message *message)
{
    struct bytes unread = *rest;
    if (!read_message(&unread, message)) {
        return status_set(CC_ERROR_PROTOCOL, "a message is malformed");
    }
    *rest = unread;
    return CC_OK;
}
