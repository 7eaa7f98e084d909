/* The codec, against a description of the messages that does not come from its own table. */
#include "common/protocol/batch.h"
#include "tests/support/support.h"

#include <stdlib.h>

/* Each message's fields, in the order of its struct: a number, bytes, or a list of numbers. */
static const char *const shapes[MESSAGE_TYPE_COUNT] = {
    [MESSAGE_HELLO] = "nn",
    [MESSAGE_GOODBYE] = "nnb",
    [MESSAGE_WELCOME] = "nnnbnnnbn",
    [MESSAGE_HEARTBEAT] = "",
    [MESSAGE_ADDRESS] = "nb",
    [MESSAGE_FUNCTION] = "nnbn",
    [MESSAGE_REGISTER] = "bbnnnnbbnnb",
    [MESSAGE_PEER] = "nnbbbb",
    [MESSAGE_PEER_GONE] = "nnbn",
    [MESSAGE_UNREACHABLE] = "nnbn",
    [MESSAGE_ROUTE] = "nb",
    [MESSAGE_RELAY] = "nbb",
    [MESSAGE_COLLECTIVE] = "nnb",
    [MESSAGE_DESCRIBE] = "n",
    [MESSAGE_SHUTDOWN] = "n",
    [MESSAGE_PLUGIN] = "nbbl",
    [MESSAGE_FIND_FUNCTIONS] = "nb",
    [MESSAGE_DROP_PLUGIN] = "nb",
    [MESSAGE_UNLOAD] = "n",
    [MESSAGE_WHO_HAS] = "nn",
    [MESSAGE_INQUIRE] = "nn",
    [MESSAGE_RECALL] = "nn",
    [MESSAGE_RETIRE] = "nn",
    [MESSAGE_RESTART] = "nn",
    [MESSAGE_SCALE] = "nn",
    [MESSAGE_PROPERTY] = "nbb",
    [MESSAGE_REPLY] = "nnbn",
    [MESSAGE_EXPORT] = "nlbnn",
    [MESSAGE_DETACH] = "nlbnn",
    [MESSAGE_PUBLISH] = "nlbnn",
    [MESSAGE_UNPUBLISH] = "nlbnn",
    [MESSAGE_LIST_NAMES] = "n",
    [MESSAGE_IMPORT] = "nnnb",
    [MESSAGE_LOOKUP] = "nnnb",
    [MESSAGE_FIND_KEYS] = "nnnb",
    [MESSAGE_TAKE_NEEDS] = "nnnb",
    [MESSAGE_SECEDED] = "n",
    [MESSAGE_REJOINED] = "n",
    [MESSAGE_STALLED] = "",
    [MESSAGE_SUBMIT] = "nbblllbbbbnlnnnn",
    [MESSAGE_RUN] = "nnbllbblnnnlnn",
    [MESSAGE_READY] = "n",
    [MESSAGE_START] = "n",
    [MESSAGE_ABORT] = "n",
    [MESSAGE_SECEDE] = "n",
    [MESSAGE_OUTPUT] = "nnbnnn",
    [MESSAGE_DONE] = "nnn",
    [MESSAGE_FINISHED] = "nnbnnn",
    [MESSAGE_FAILED] = "nnbn",
    [MESSAGE_FAULTED] = "nnbn",
    [MESSAGE_CANCEL] = "nn",
    [MESSAGE_STEAL] = "n",
    [MESSAGE_STOLEN] = "nl",
    [MESSAGE_IDLE] = "n",
    [MESSAGE_PUT] = "nnblbnnbn",
    [MESSAGE_FETCH] = "nnnnnnn",
    [MESSAGE_STORE] = "nnblbnnbn",
    [MESSAGE_PULL] = "nnb",
    [MESSAGE_CHUNK] = "nnb",
    [MESSAGE_FETCHED] = "nnbn",
    [MESSAGE_READ] = "n",
    [MESSAGE_VALUE] = "nb",
    [MESSAGE_LOCATE] = "n",
    [MESSAGE_LOCATION] = "nnnnnnn",
    [MESSAGE_RELEASE] = "n",
    [MESSAGE_LAST_USE] = "nn",
    [MESSAGE_LOST] = "nnbn",
    [MESSAGE_SURPLUS] = "nn",
    [MESSAGE_KEEP] = "n",
    [MESSAGE_MEMORY] = "nnnnnnnnn",
    [MESSAGE_TRACE] = "n",
    [MESSAGE_RAN] = "nnn",
    [MESSAGE_MOVED] = "nb",
    [MESSAGE_CONSTRAINED] = "nnnn",
    [MESSAGE_GPU_USE] = "nnn",
    [MESSAGE_SERIALIZE] = "n",
    [MESSAGE_SERIALIZED] = "nnbnnn",
    [MESSAGE_IMMOVABLE] = "nnbn",
    [MESSAGE_REQUEST] = "nnn",
    [MESSAGE_WITHDRAW] = "nn",
    [MESSAGE_OBJECT] = "nnbnnn",
};

static uint64_t seed = 1;
static uint64_t material[10000];
static struct batch batch;

static void set_up(void)
{
    for (size_t i = 0; i < COUNT_OF(material); i++) {
        material[i] = test_random(&seed);
    }
}

static void tear_down(void)
{
    batch_clear(&batch);
}

static size_t width_of(char kind)
{
    return kind == 'n' ? sizeof(uint64_t) : sizeof(struct bytes);
}

/* The bytes that a field stands for. */
static struct bytes contents_of(const char *field, char kind)
{
    struct bytes bytes = {field, sizeof(uint64_t)};
    if (kind != 'n') {
        memcpy(&bytes, field, sizeof bytes);
        bytes.size *= kind == 'l' ? sizeof(uint64_t) : 1;
    }
    return bytes;
}

/* Numbers and lengths are of every magnitude, since the encoding differs with that. */
static struct message invent(int type, size_t longest)
{
    struct message message = {.type = (enum message_type)type};
    ck_assert_msg(shapes[type] != NULL, "message %d is missing from this test's table", type);
    char *field = (char *)&message.subject;
    for (const char *kind = shapes[type]; *kind != '\0'; field += width_of(*kind++)) {
        unsigned shift = test_random(&seed) % 64;
        uint64_t number = test_random(&seed) >> shift;
        size_t size = (number % longest) >> (shift % 12);
        struct bytes bytes = {(char *)material + shift, *kind == 'l' ? size / 8 : size};
        memcpy(field, *kind == 'n' ? (void *)&number : &bytes, width_of(*kind));
    }
    return message;
}

static void expect_equal(const struct message *sent, const struct message *read)
{
    ck_assert_int_eq(sent->type, read->type);
    size_t offset = 0;
    for (const char *kind = shapes[sent->type]; *kind != '\0'; offset += width_of(*kind++)) {
        ck_assert_msg(bytes_equal(contents_of((const char *)&sent->subject + offset, *kind),
                                  contents_of((const char *)&read->subject + offset, *kind)),
                      "message %d differs at offset %zu", sent->type, offset);
    }
}

/* Reads a copy with no room to spare, so that a sanitizer sees any overrun. */
static cc_status read_first(struct bytes bytes)
{
    char *copy = malloc(bytes.size);
    bytes_copy(copy, bytes);
    struct bytes rest = {copy, bytes.size};
    struct message message;
    cc_status status = batch_read(&rest, &message);
    if (status == CC_OK) {
        const char *field = (const char *)&message.subject;
        for (const char *kind = shapes[message.type]; *kind != '\0'; field += width_of(*kind++)) {
            struct bytes contents = contents_of(field, *kind);
            const char *start = contents.data;
            ck_assert(*kind == 'n' || contents.size == 0 ||
                      (start > copy && start + contents.size <= (const char *)rest.data));
        }
        ck_assert_uint_lt(rest.size, bytes.size);
    }
    free(copy);
    return status;
}

START_TEST(every_message_comes_back_as_it_was_sent)
{
    static struct message sent[20 * MESSAGE_TYPE_COUNT];
    for (size_t i = 0; i < COUNT_OF(sent); i++) {
        sent[i] = invent((int)(i % MESSAGE_TYPE_COUNT), sizeof material - 64);
        assert_ok(batch_add(&batch, &sent[i]));
    }
    struct bytes rest = batch_bytes(&batch);
    for (size_t i = 0; i < COUNT_OF(sent); i++) {
        struct message read = {0};
        assert_ok(batch_read(&rest, &read));
        expect_equal(&sent[i], &read);
    }
    ck_assert_uint_eq(rest.size, 0);
}

START_TEST(a_message_that_is_cut_off_anywhere_is_an_error)
{
    for (int type = 0; type < MESSAGE_TYPE_COUNT; type++) {
        struct message message = invent(type, 300);
        batch_reset(&batch);
        assert_ok(batch_add(&batch, &message));
        for (size_t size = 1; size < batch.size; size++) {
            ck_assert_int_eq(read_first((struct bytes){batch.data, size}), CC_ERROR_PROTOCOL);
        }
    }
}

START_TEST(a_garbled_message_is_an_error_or_stays_within_its_bytes)
{
    size_t n_refused = 0;
    for (int round = 0; round < 100 * MESSAGE_TYPE_COUNT; round++) {
        struct message message = invent(round % MESSAGE_TYPE_COUNT, 24);
        batch_reset(&batch);
        assert_ok(batch_add(&batch, &message));
        size_t place = test_random(&seed) % batch.size;
        batch.data[place] = (char)test_random(&seed);
        cc_status status = read_first(batch_bytes(&batch));
        ck_assert(status == CC_OK || status == CC_ERROR_PROTOCOL);
        n_refused += status != CC_OK;
    }
    ck_assert_uint_gt(n_refused, 0);
}

#define WIRE(...) \
    { \
        (const uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]) \
        { \
            __VA_ARGS__ \
        } \
    }

static const struct bytes malformed[] = {
    WIRE(MESSAGE_HEARTBEAT),                                    /* no array */
    WIRE(0x90),                                                 /* no type */
    WIRE(0x91, MESSAGE_TYPE_COUNT),                             /* an unknown type */
    WIRE(0x93, MESSAGE_RELEASE, 1),                             /* fewer fields than it says */
    WIRE(0x92, MESSAGE_HEARTBEAT, 0x91, 1),                     /* an array as an unknown field */
    WIRE(0x92, MESSAGE_RELEASE, 0xff),                          /* a negative number */
    WIRE(0x92, MESSAGE_RELEASE, 0x91, 1),                       /* an array for a number */
    WIRE(0x93, MESSAGE_VALUE, 1, 0xa1, 'x'),                    /* a string for bytes */
    WIRE(0x93, MESSAGE_STOLEN, 1, 0xc4, 3, 1, 2, 3),            /* part of a number in a list */
    WIRE(0x93, MESSAGE_VALUE, 1, 0xc6, 0xff, 0xff, 0xff, 0xff), /* 4 GiB that are not there */
    WIRE(0xdd, 0xff, 0xff, 0xff, 0xff), /* an array that would take 100 GB to decode */
    WIRE(0x92, MESSAGE_RELEASE, 0xdf, 0xff, 0xff, 0xff, 0xff), /* and a map */
};

START_TEST(a_message_of_the_wrong_form_is_an_error)
{
    assert_fails(read_first(malformed[_i]), CC_ERROR_PROTOCOL, "malformed");
}

START_TEST(zero_fields_at_the_end_are_not_sent_and_read_as_zero)
{
    struct message sent = {MESSAGE_PUT, .put = {.size = 5}};
    assert_ok(batch_add(&batch, &sent));
    const struct bytes expected = WIRE(0x93, MESSAGE_PUT, 0, 5);
    ck_assert(bytes_equal(batch_bytes(&batch), expected));

    struct bytes rest = expected;
    struct message read = invent(MESSAGE_PUT, 300);
    assert_ok(batch_read(&rest, &read));
    expect_equal(&sent, &read);
}

static const struct bytes extended[] = {
    WIRE(0x94, MESSAGE_KEEP, 7, 9, 0xc4, 2, 'h', 'i'),
    WIRE(0xdc, 0, 17, MESSAGE_KEEP, 7, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15),
};

START_TEST(fields_that_a_later_release_has_added_are_skipped)
{
    struct bytes rest = extended[_i];
    struct message sent = message_subject(MESSAGE_KEEP, 7);
    struct message read;
    assert_ok(batch_read(&rest, &read));
    expect_equal(&sent, &read);
    ck_assert_uint_eq(rest.size, 0);
}

/* Other releases must be able to read these two. */
START_TEST(hello_and_goodbye_keep_their_form)
{
    struct message goodbye =
        message_outcome(MESSAGE_GOODBYE, 0, CC_ERROR_PROTOCOL, bytes_of_text("no"));
    assert_ok(batch_add(&batch, &(struct message){MESSAGE_HELLO, .hello = {7, ROLE_WORKER}}));
    assert_ok(batch_add(&batch, &goodbye));
    const struct bytes expected = WIRE(0x93, 0, 7, 2, 0x94, 1, 0, 8, 0xc4, 2, 'n', 'o');
    ck_assert(bytes_equal(batch_bytes(&batch), expected));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("batch");
    TCase *tests = test_case(suite, "batch");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, every_message_comes_back_as_it_was_sent);
    tcase_add_test(tests, a_message_that_is_cut_off_anywhere_is_an_error);
    tcase_add_test(tests, a_garbled_message_is_an_error_or_stays_within_its_bytes);
    tcase_add_loop_test(tests, a_message_of_the_wrong_form_is_an_error, 0, COUNT_OF(malformed));
    tcase_add_test(tests, zero_fields_at_the_end_are_not_sent_and_read_as_zero);
    tcase_add_loop_test(tests, fields_that_a_later_release_has_added_are_skipped, 0,
                        COUNT_OF(extended));
    tcase_add_test(tests, hello_and_goodbye_keep_their_form);
    return suite;
}
