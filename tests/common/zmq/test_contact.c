/* Addresses and the scheduler file. Nothing here is connected to. */
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/zmq/contact.h"
#include "tests/support/support.h"

#include <stdlib.h>
#include <unistd.h>

static const struct contact_source by_file = {.scheduler_file = "s.json"};

static const struct {
    const char *given;
    const char *address;
    const char *host;
} addresses[] = {
    {NULL, "tcp://127.0.0.1:8786", "127.0.0.1"},
    {"head", "tcp://head:8786", "head"},
    {"head.example:1", "tcp://head.example:1", "head.example"},
    {"tcp://192.0.2.1:65535/", "tcp://192.0.2.1:65535", "192.0.2.1"},
    {"ucx://head:99", "tcp://head:99", "head"},
    {"ucxx://head", "tcp://head:8786", "head"},
    {"[::1]", "tcp://[::1]:8786", "::1"},
    {"tcp://[2001:db8::1]:99", "tcp://[2001:db8::1]:99", "2001:db8::1"},
    {"2001:db8::1", "tcp://[2001:db8::1]:8786", "2001:db8::1"},
    {"ucx://::1", "tcp://[::1]:8786", "::1"},
    {"ipc:///a/socket", "ipc:///a/socket", ""},
    {"cudacluster:///a/socket", "ipc:///a/socket", ""},
    {"cudacluster://head", "tcp://head:8786", "head"},
    {"cudacluster://[::1]:99", "tcp://[::1]:99", "::1"},
};

static const char *const not_addresses[] = {
    "",
    "tcp://",
    ":8786",
    "head:",
    "head:0",
    "head:65536",
    "head:-1",
    "head:+80",
    "head: 80",
    "head:80x",
    "head:80/a",
    "a;b:80",
    "tls://head:80",
    "ipc://relative",
    "cudacluster://",
    "cudacluster+tls://head:80",
    "[::1",
    "[::1]80",
    "[]:99",
    "head:99999999999999999999",
};

static const struct {
    const char *text;
    cc_status status;
    const char *message;
} bad_files[] = {
    {"", CC_ERROR_CONNECTION, "empty"},
    {"address: head", CC_ERROR_CONFIG, "not a scheduler file"},
    {"[]", CC_ERROR_CONFIG, "object"},
    {"{}", CC_ERROR_CONFIG, "address"},
    {"{\"address\": 7}", CC_ERROR_CONFIG, "string"},
    {"{\"address\": \"tls://head:1\"}", CC_ERROR_CONFIG, "tls://head:1"},
    {"{\"address\": \"tcp://head:1\", \"key\": \"short\"}", CC_ERROR_CONFIG, "key"},
};

static struct contact make_contact(const char *local_address)
{
    struct contact contact = {0};
    assert_ok(key_generate(&contact.key));
    contact_set_tcp_address(&contact, "head", 99);
    text_copy(contact.local_address, sizeof contact.local_address, local_address);
    return contact;
}

START_TEST(an_address_is_completed)
{
    struct contact_source source = {.address = addresses[_i].given, .default_port = 8786};
    struct contact contact;
    assert_ok(contact_find(&source, &contact));
    ck_assert_str_eq(contact_address(&contact), addresses[_i].address);
    ck_assert_str_eq(contact.host, addresses[_i].host);
    ck_assert_uint_eq(strlen(contact.key.secret), contact.host[0] != '\0' ? KEY_LENGTH : 0);
}

START_TEST(what_is_no_address_is_refused)
{
    assert_fails(contact_check_address(not_addresses[_i]), CC_ERROR_CONFIG, "tcp://HOST:8786");
}

START_TEST(an_ipv6_address_that_may_end_in_a_port_needs_brackets)
{
    assert_fails(contact_check_address("tcp://2001:db8::1:8786"), CC_ERROR_CONFIG, "[IPV6]:PORT");
}

START_TEST(an_overlong_address_is_refused_rather_than_cut)
{
    char address[2 * CONTACT_ADDRESS_SIZE] = "";
    text_append(address, sizeof address, "%s%0*d", _i == 0 ? "" : "ipc:///", CONTACT_ADDRESS_SIZE,
                0);
    ck_assert_int_eq(contact_check_address(address), CC_ERROR_CONFIG);
}

START_TEST(the_file_holds_all_that_a_peer_needs)
{
    struct contact written = make_contact("ipc:///a/socket");
    struct contact read;
    assert_ok(contact_write_file(&written, "s.json"));
    assert_ok(contact_find(&by_file, &read));
    ck_assert_mem_eq(&read, &written, sizeof read);
    ck_assert_int_ne(access(".config", F_OK), 0);
}

START_TEST(the_file_of_a_scheduler_with_a_gateway_has_its_scheme_and_reads_the_same)
{
    struct contact plain = make_contact("ipc:///a/socket");
    if (_i == 1) {
        plain = (struct contact){.local_address = "ipc:///a/socket"};
    }
    struct contact announced = plain;
    contact_announce_gateway(&announced);
    ck_assert_str_eq(contact_address(&announced),
                     _i == 0 ? "cudacluster://head:99" : "cudacluster:///a/socket");
    ck_assert_str_eq(contact_best_address(&announced), contact_best_address(&plain));
    assert_ok(contact_write_file(&announced, "s.json"));
    struct contact read;
    assert_ok(contact_find(&by_file, &read));
    ck_assert_mem_eq(&read, &plain, sizeof read);
}

START_TEST(a_file_with_only_an_address_is_joined_with_the_key_file)
{
    struct key key;
    struct contact contact;
    assert_ok(key_load("key", true, &key));
    test_write_file("s.json",
                    "\ufeff{\"type\": \"Scheduler\", \"address\": \"ucx://head:99\"}\r\n");
    assert_ok(contact_find(&(struct contact_source){.scheduler_file = "s.json", .key_file = "key"},
                           &contact));
    ck_assert_str_eq(contact_best_address(&contact), "tcp://head:99");
    ck_assert_str_eq(contact.key.secret, key.secret);
}

START_TEST(a_bad_file_is_named_and_a_missing_one_may_be_waited_for)
{
    struct contact contact;
    assert_fails(contact_find(&by_file, &contact), CC_ERROR_CONNECTION, "s.json does not exist");
    test_write_file("s.json", bad_files[_i].text);
    assert_fails(contact_find(&by_file, &contact), bad_files[_i].status, bad_files[_i].message);
    assert_contains(cc_last_error(), "s.json");
}

START_TEST(the_error_for_a_file_that_was_cut_short_quotes_nothing_of_its_key)
{
    struct contact contact;
    test_write_file("s.json", "{\"address\": \"tcp://head:1\",\n\"key\": \"halfOfTheSecret");
    assert_fails(contact_find(&by_file, &contact), CC_ERROR_CONFIG, "line 2");
    ck_assert_ptr_null(strstr(cc_last_error(), "halfOf"));
}

START_TEST(the_local_socket_is_preferred_only_where_it_exists_and_was_made)
{
    char host[CONTACT_HOST_SIZE] = "";
    ck_assert_int_eq(gethostname(host, sizeof host - 1), 0);
    const char *name = _i == 0 ? host : "another-machine";
    char address[CONTACT_ADDRESS_SIZE] = "";
    text_append(address, sizeof address, "ipc://%s/%s", getenv("HOME"), name);
    struct contact contact = make_contact(address);
    ck_assert_str_eq(contact_best_address(&contact), contact.tcp_address);
    test_write_file(name, "");
    ck_assert_str_eq(contact_best_address(&contact), _i == 0 ? address : contact.tcp_address);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("contact");
    TCase *tests = test_case(suite, "contact");
    tcase_add_loop_test(tests, an_address_is_completed, 0, COUNT_OF(addresses));
    tcase_add_loop_test(tests, what_is_no_address_is_refused, 0, COUNT_OF(not_addresses));
    tcase_add_test(tests, an_ipv6_address_that_may_end_in_a_port_needs_brackets);
    tcase_add_loop_test(tests, an_overlong_address_is_refused_rather_than_cut, 0, 2);
    tcase_add_test(tests, the_file_holds_all_that_a_peer_needs);
    tcase_add_loop_test(
        tests, the_file_of_a_scheduler_with_a_gateway_has_its_scheme_and_reads_the_same, 0, 2);
    tcase_add_test(tests, a_file_with_only_an_address_is_joined_with_the_key_file);
    tcase_add_loop_test(tests, a_bad_file_is_named_and_a_missing_one_may_be_waited_for, 0,
                        COUNT_OF(bad_files));
    tcase_add_test(tests, the_error_for_a_file_that_was_cut_short_quotes_nothing_of_its_key);
    tcase_add_loop_test(tests, the_local_socket_is_preferred_only_where_it_exists_and_was_made, 0,
                        2);
    return suite;
}
