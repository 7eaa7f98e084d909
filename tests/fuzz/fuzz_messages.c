/* Fuzzes the decoder with a batch of messages. What decodes must lie inside the batch, must not
 * decode when cut short, and must encode to no more bytes, which decode to the same message. */
#include "common/protocol/batch.h"
#include "tests/fuzz/fuzz.h"

/* Bytes that were not sent are empty, and all have one address outside the wire. */
static bool is_part_of(struct bytes wire, uint64_t address, uint64_t length)
{
    static const unsigned char bare[] = {0x91, MESSAGE_ADDRESS};
    struct message unsent;
    require(batch_read(&(struct bytes){bare, sizeof bare}, &unsent) == CC_OK);
    return (length == 0 && address == (uintptr_t)unsent.content.bytes.data) ||
           (length <= wire.size && address - (uintptr_t)wire.data <= wire.size - length);
}

/* A message's fields are 64-bit words. Two decodings may differ only in pointers, each into its own
 * wire and followed by a length. */
static void require_same(const struct message *first, struct bytes first_wire,
                         const struct message *second, struct bytes second_wire)
{
    enum { START = offsetof(struct message, subject), COUNT = (sizeof *first - START) / 8 };
    struct numbers words[] = {{(const char *)first + START, COUNT},
                              {(const char *)second + START, COUNT}};
    require(first->type == second->type);
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t one = numbers_get(words[0], i);
        uint64_t other = numbers_get(words[1], i);
        if (one != other) {
            require(i + 1 < COUNT);
            uint64_t length = numbers_get(words[0], i + 1);
            require(is_part_of(first_wire, one, length) && is_part_of(second_wire, other, length));
            require(memcmp((void *)(uintptr_t)one, (void *)(uintptr_t)other, length) == 0);
        }
    }
}

static cc_status decode(struct bytes *rest, struct message *message)
{
    memset(message, 0, sizeof *message);
    return batch_read(rest, message);
}

static void check(const struct message *message, struct bytes wire)
{
    struct message again;
    struct bytes rest = {wire.data, wire.size - 1};
    require(decode(&rest, &again) == CC_ERROR_PROTOCOL);

    struct batch batch = {0};
    bool goes_whole = message->type == MESSAGE_HELLO || message->type == MESSAGE_GOODBYE;
    require(batch_add(&batch, message) == CC_OK && (goes_whole || batch.size <= wire.size));
    rest = batch_bytes(&batch);
    require(decode(&rest, &again) == CC_OK && rest.size == 0);
    require_same(message, wire, &again, batch_bytes(&batch));
    batch_clear(&batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (struct bytes rest = {data, size}; rest.size != 0;) {
        struct bytes before = rest;
        struct message message;
        cc_status status = decode(&rest, &message);
        if (status != CC_OK) {
            require(status == CC_ERROR_PROTOCOL && rest.size == before.size);
            break;
        }
        require(rest.size < before.size && (const uint8_t *)rest.data + rest.size == data + size);
        check(&message, (struct bytes){before.data, before.size - rest.size});
    }
    return 0;
}
