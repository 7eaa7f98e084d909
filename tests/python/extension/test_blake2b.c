/* The hash of a graph's nodes, against the digests that Python's hashlib gives. */
#include "python/extension/client/graph/blake2b.h"
#include "tests/support/support.h"

#include <stdio.h>

/* Byte i of each message is i % 251. */
static const struct {
    size_t size;
    const char *digest;
} cases[] = {
    {0, "cae66941d9efbd404e4d88758ea67670"},    {1, "7025e075d5e2f6cde3cc051a31f07660"},
    {127, "28b1296c7d4807883de6ee4ec04dcc0a"},  {128, "a74787004ef589e31149183900d0294a"},
    {129, "aaf1b0371f6d4ee49ee4fb5ddd9c49ef"},  {256, "1142c504dcd26338b7cbcf41424540d0"},
    {1000, "bca120dfd89cd95d82898473a5b01c90"},
};

START_TEST(messages_around_the_size_of_a_block_have_the_standard_digests)
{
    uint8_t message[1000];
    for (size_t i = 0; i < sizeof message; i++) {
        message[i] = (uint8_t)(i % 251);
    }
    uint8_t digest[BLAKE2B_DIGEST_SIZE];
    blake2b(message, cases[_i].size, digest);
    char text[2 * sizeof digest + 1];
    for (size_t i = 0; i < sizeof digest; i++) {
        snprintf(text + 2 * i, 3, "%02x", digest[i]);
    }
    ck_assert_str_eq(text, cases[_i].digest);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("graph_blake2b");
    tcase_add_loop_test(test_case(suite, "graph_blake2b"),
                        messages_around_the_size_of_a_block_have_the_standard_digests, 0,
                        sizeof cases / sizeof *cases);
    return suite;
}
