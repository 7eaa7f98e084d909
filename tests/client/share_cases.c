/* Cases of objects that several clients share: by handle, by name and by key. */
#include "tests/client/client_fixture.h"

#include <stdlib.h>

static cc_handle export_one(cc_client *from, cc_future future)
{
    cc_handle handle;
    assert_ok(cc_export(from, &future, 1, &handle));
    return handle;
}

static cc_future hand_over(cc_client *from, cc_future future, cc_client *to)
{
    cc_handle handle = export_one(from, future);
    cc_future imported;
    assert_ok(cc_import(to, &handle, 1, &imported));
    return imported;
}

static size_t count_names(cc_client *asker)
{
    char **names;
    size_t count;
    assert_ok(cc_list_names(asker, &names, &count));
    free((void *)names);
    return count;
}

/* Returns when the scheduler has read all that the client has sent. */
static void sync_with_scheduler(cc_client *sender)
{
    count_names(sender);
}

static cc_future find_key(const char *key)
{
    cc_future future;
    assert_ok(cc_find_keys(client, &key, 1, &future));
    return future;
}

static cc_future submit_gate(cc_client *submitter, const struct gate_args *gate, size_t size)
{
    return fixture_submit(submitter, TASK("blocking_gate", ARGS(gate), .output_size = size));
}

static void await_nothing_left(void)
{
    WAIT_UNTIL(count_objects() == 0 && count_unended_tasks() == 0);
}

START_TEST(an_imported_future_outlives_the_client_that_made_it)
{
    size_t size = both_sizes[_i];
    cc_client *maker = fixture_other_client();
    struct gate_args *gate = new_gate(1);
    cc_future first = submit_gate(maker, gate, size);
    cc_future second =
        fixture_submit(maker, TASK("mix", SEED(2), INPUT(first), .output_size = size));
    fixture_submit(maker, TASK("mix", INPUT(second), NUMBER));
    cc_future mine = hand_over(maker, second, client);
    cc_future third = SUBMIT("mix", SEED(3), INPUT(mine), .output_size = size);
    cc_disconnect(maker);
    WAIT_UNTIL(count_unended_tasks() == 3);

    gate_open(gate->path);
    uint64_t *expected = mixed(2, size, mixed(1, size, NULL));
    expect_object(mine, expected, size);
    expect_object(third, mixed(3, size, expected), size);
    assert_ok(cc_release_many(client, (cc_future[]){mine, third}, 2));
    await_nothing_left();
}

START_TEST(a_handle_that_is_stale_or_foreign_imports_nothing)
{
    cc_future kept = put("kept", 4);
    cc_future gone = put("gone", 4);
    cc_handle handles[] = {export_one(client, kept), export_one(client, gone)};
    cc_handle again = export_one(client, hand_over(client, kept, client));
    ck_assert_mem_eq(&again, &handles[0], sizeof again);
    assert_ok(cc_release(client, gone));
    cc_future futures[2] = {0};
    assert_fails(cc_import(client, handles, 2, futures), CC_ERROR_FUTURE, "handle 1 is stale");
    handles[1] = (cc_handle){{0}};
    assert_fails(cc_import(client, handles, 2, futures), CC_ERROR_FUTURE,
                 "handle 1 is not one of this cluster's");
    ck_assert_uint_eq(futures[0], 0);
    assert_fails(cc_export(client, &gone, 1, handles), CC_ERROR_FUTURE, "was released");
    assert_fails(cc_detach(client, &gone, 1), CC_ERROR_FUTURE, "was released");
}

START_TEST(a_cancel_fails_only_its_own_clients_futures)
{
    cc_client *other = fixture_other_client();
    struct gate_args *gate = new_gate(1);
    cc_future root = submit_gate(client, gate, sizeof(uint64_t));
    cc_future middle = SUBMIT("mix", SEED(2), INPUT(root), NUMBER);
    cc_future leaf = SUBMIT("mix", SEED(3), INPUT(middle), NUMBER);
    cc_future theirs = hand_over(client, middle, other);
    assert_ok(cc_cancel(client, root));
    cc_future later = SUBMIT("mix", INPUT(middle), NUMBER);
    const cc_future cancelled[] = {root, middle, leaf, later};
    for (size_t i = 0; i < COUNT_OF(cancelled); i++) {
        assert_fails(cc_wait(client, cancelled[i], CC_FOREVER), CC_ERROR_CANCELLED,
                     "'blocking_gate' was cancelled");
    }
    gate_open(gate->path);
    ck_assert_uint_eq(get_number(other, theirs), *mixed(2, 8, mixed(1, 8, NULL)));
    cc_disconnect(other);
}

START_TEST(consuming_a_shared_input_leaves_it_as_it_was)
{
    cc_client *other = fixture_other_client();
    uint64_t *before = mixed(1, LARGE, NULL);
    cc_future original = fixture_submit(other, TASK("mix", SEED(1), .output_size = LARGE));
    cc_future mine = hand_over(other, original, client);
    cc_future updated = SUBMIT("update", SEED(2), INPUT(mine), .flags = CC_TASK_CONSUME);
    expect_object(updated, mixed(2, LARGE, before), LARGE);
    expect_object(hand_over(other, original, client), before, LARGE);
    cc_disconnect(other);
}

START_TEST(a_shared_actor_keeps_the_calls_of_a_client_that_has_left)
{
    cc_client *maker = fixture_other_client();
    struct gate_args *end = new_gate(5);
    struct gate_args *gate = new_gate(1);
    cc_future actor;
    assert_ok(cc_create_actor(maker, TASK("new_tally", ARGS(end)), &actor));
    cc_future delay = submit_gate(maker, gate, 0);
    fixture_submit(maker, TASK("tally", SEED(6), INPUT(delay), .actor = actor, NUMBER));
    cc_future mine = hand_over(maker, actor, client);
    fixture_submit(maker, TASK("noop", INPUT(delay)));
    sync_with_scheduler(maker);
    cc_disconnect(maker);
    WAIT_UNTIL(count_unended_tasks() == 2);

    gate_open(gate->path);
    ck_assert_uint_eq(get_number(client, SUBMIT("tally", SEED(7), .actor = mine, NUMBER)),
                      mix_step(mix_step(5, 6), 7));
    assert_fails(cc_get(client, mine, HOST_BUFFER(NULL, 0), 0), CC_ERROR_ARGUMENT, "an actor");
}

START_TEST(a_name_keeps_its_objects_until_it_is_unpublished)
{
    cc_client *maker = fixture_other_client();
    const cc_future made[] = {fixture_submit(maker, TASK("mix", SEED(1), .output_size = LARGE)),
                              fixture_submit(maker, TASK("fail", TEXT("no luck")))};
    assert_ok(cc_publish(maker, "pair", made, 2, 0));
    assert_ok(cc_publish(maker, "other", made, 2, 0));
    assert_fails(cc_publish(maker, "other", NULL, 0, 0), CC_ERROR_NAME, "'other' is taken");
    assert_ok(cc_publish(maker, "other", NULL, 0, CC_PUBLISH_REPLACE));
    cc_disconnect(maker);

    char **names;
    size_t count;
    assert_ok(cc_list_names(client, &names, &count));
    ck_assert_uint_eq(count, 2);
    ck_assert_str_eq(names[0], "pair");
    ck_assert_str_eq(names[1], "other");
    free((void *)names);
    cc_future found[3];
    assert_ok(cc_lookup(client, "other", found, 3, &count));
    ck_assert_uint_eq(count, 0);
    assert_fails(cc_lookup(client, "pair", found, 1, &count), CC_ERROR_BUFFER, "has 2 objects");
    ck_assert_uint_eq(count, 2);
    assert_ok(cc_lookup(client, "pair", found, 3, &count));
    assert_ok(cc_unpublish(client, "pair"));
    assert_ok(cc_unpublish(client, "other"));
    expect_object(found[0], mixed(1, LARGE, NULL), LARGE);
    assert_fails(cc_wait(client, found[1], CC_FOREVER), CC_ERROR_TASK, "no luck");

    assert_fails(cc_lookup(client, "pair", NULL, 0, &count), CC_ERROR_NAME, "the name 'pair'");
    assert_fails(cc_unpublish(client, "pair"), CC_ERROR_NAME, "the name 'pair'");
    assert_ok(cc_release_many(client, found, 2));
    await_nothing_left();
}

START_TEST(detached_work_ends_without_its_client_and_leaves_nothing)
{
    cc_client *maker = fixture_other_client();
    struct gate_args *first = new_gate(1);
    struct gate_args *last = new_gate(2);
    cc_future input = submit_gate(maker, first, 0);
    cc_future end = fixture_submit(
        maker, TASK("blocking_gate", ARGS(last), INPUT(input), .flags = CC_TASK_CANCEL_IF_UNUSED));
    fixture_submit(maker, TASK("noop", INPUT(input)));
    assert_ok(cc_detach(maker, &end, 1));
    cc_disconnect(maker);
    WAIT_UNTIL(count_unended_tasks() == 2);

    gate_open(first->path);
    gate_await_arrival(last->path, 1);
    gate_open(last->path);
    await_nothing_left();
}

START_TEST(a_task_keeps_its_references_importable_until_it_ends)
{
    struct gate_args *gate = new_gate(1);
    struct gate_args *never = new_gate(2);
    cc_future references[] = {put("text", 4), submit_gate(client, never, 0)};
    cc_handle handle = export_one(client, references[0]);
    cc_future task =
        SUBMIT("blocking_gate", ARGS(gate), .references = references, .n_references = 2);
    assert_ok(cc_release_many(client, references, 2));
    cc_future imported;
    assert_ok(cc_import(client, &handle, 1, &imported));
    expect_object(imported, "text", 4);
    assert_ok(cc_release(client, imported));

    gate_open(gate->path);
    assert_ok(cc_wait(client, task, CC_FOREVER));
    assert_fails(cc_import(client, &handle, 1, &imported), CC_ERROR_FUTURE, "stale");
    gate_open(never->path);
}

/* Each run of `ticket` on one worker gives another number. */
#define TICKET(...) TASK("ticket", ON(0), NUMBER, __VA_ARGS__)

START_TEST(a_known_key_runs_nothing_unless_the_call_differs)
{
    cc_client *other = fixture_other_client();
    cc_future first = fixture_submit(client, TICKET(.key = "k"));
    uint64_t ticket = get_number(client, first);
    ck_assert_uint_eq(get_number(other, fixture_submit(other, TICKET(.key = "k"))), ticket);
    ck_assert_uint_eq(get_number(client, find_key("k")), ticket);

    cc_future input = put("x", 1);
    const cc_task *different[] = {TICKET(.key = "k", TEXT("a")), TICKET(.key = "k", TEXT("b")),
                                  TICKET(.key = "k", TEXT("b"), INPUT(input))};
    for (size_t i = 0; i < COUNT_OF(different); i++) {
        ck_assert_uint_eq(get_number(client, fixture_submit(client, different[i])), ticket + 1 + i);
    }
    cc_future alias = hand_over(client, input, other);
    cc_future same = fixture_submit(other, TICKET(.key = "k", TEXT("b"), INPUT(alias)));
    ck_assert_uint_eq(get_number(other, same), ticket + 3);
    ck_assert_uint_eq(get_number(client, first), ticket);
    cc_disconnect(other);
}

START_TEST(a_trusted_key_stands_for_its_object_whatever_the_call)
{
    SUBMIT("mix", SEED(1), .output_size = LARGE, .key = "token");
    cc_future same = SUBMIT("fail", NUMBER, .key = "token", .flags = CC_TASK_TRUST_KEY);
    expect_object(same, mixed(1, LARGE, NULL), LARGE);
}

START_TEST(a_key_is_forgotten_with_its_object_and_after_a_failure)
{
    struct gate_args *gate = new_gate(1);
    cc_future delay = submit_gate(client, gate, 0);
    cc_future keyed = SUBMIT("mix", NUMBER, .key = "needed");
    cc_future reader = SUBMIT("mix", NUMBER, .inputs = (cc_future[]){keyed, delay}, .n_inputs = 2);
    cc_future cancelled = SUBMIT("mix", INPUT(delay), .key = "cancelled");
    assert_ok(cc_release(client, keyed));
    assert_ok(cc_cancel(client, cancelled));
    ck_assert_int_eq(cc_wait(client, SUBMIT("fail", .key = "failed"), CC_FOREVER), CC_ERROR_TASK);
    cc_future found[4];
    assert_ok(cc_find_keys(client, STRINGS("failed", "needed", "cancelled", "unknown"), 4, found));
    ck_assert(found[0] == 0 && found[2] == 0 && found[3] == 0);
    expect_object(found[1], mixed(0, 8, NULL), 8);

    assert_ok(cc_release(client, found[1]));
    gate_open(gate->path);
    assert_ok(cc_wait(client, reader, CC_FOREVER));
    ck_assert_uint_eq(find_key("needed"), 0);
}

START_TEST(a_put_with_a_known_key_names_the_earlier_object)
{
    size_t size = both_sizes[_i];
    uint64_t *data = mixed(1, size, NULL);
    cc_put_options options = {CC_PUT_OPTIONS_INIT, .key = "bytes"};
    cc_future futures[3];
    cc_handle handles[3];
    for (size_t i = 0; i < COUNT_OF(futures); i++) {
        assert_ok(cc_put(client, HOST_BUFFER(data, size - i / 2), &options, &futures[i]));
    }
    assert_ok(cc_export(client, futures, 3, handles));
    ck_assert_mem_eq(&handles[0], &handles[1], sizeof *handles);
    ck_assert_mem_ne(&handles[0], &handles[2], sizeof *handles);
    assert_ok(cc_release(client, futures[0]));
    expect_object(futures[1], data, size);
}

START_TEST(a_key_or_a_name_that_makes_no_sense_is_refused)
{
    char *overlong = memset(temporary(CC_MAX_KEY_SIZE + 2), 'k', CC_MAX_KEY_SIZE + 1);
    cc_future future = put("x", 1);
    cc_future output;
    const char *length = "from 1 to 4096 bytes";
    assert_fails(cc_submit(client, TASK("noop", .key = ""), &output), CC_ERROR_ARGUMENT, length);
    assert_fails(cc_publish(client, overlong, &future, 1, 0), CC_ERROR_ARGUMENT, length);
    assert_fails(cc_find_keys(client, STRINGS(overlong), 1, &output), CC_ERROR_ARGUMENT, length);
    assert_fails(cc_publish(client, "name", &future, 1, 2), CC_ERROR_ARGUMENT, "unknown bits");
    assert_fails(cc_submit(client, TASK("noop", .flags = CC_TASK_TRUST_KEY), &output),
                 CC_ERROR_ARGUMENT, "needs a 'key'");
    assert_fails(cc_map(client, TASK("noop", .key = "k"), &future, 1, &output), CC_ERROR_ARGUMENT,
                 "names one task");
    assert_fails(cc_create_actor(client, TASK("new_tally", .key = "k"), &output), CC_ERROR_ARGUMENT,
                 "no 'key'");
    assert_fails(
        cc_submit(client, TASK("noop", .references = &(cc_future){7}, .n_references = 1), &output),
        CC_ERROR_FUTURE, "reference 0 of 'noop'");
    assert_ok(cc_wait(client, SUBMIT("noop", .key = overlong + 1), CC_FOREVER));
}

void add_share_cases(TCase *tests)
{
    tcase_add_loop_test(tests, an_imported_future_outlives_the_client_that_made_it, 0, 2);
    tcase_add_test(tests, a_handle_that_is_stale_or_foreign_imports_nothing);
    tcase_add_test(tests, a_cancel_fails_only_its_own_clients_futures);
    tcase_add_test(tests, consuming_a_shared_input_leaves_it_as_it_was);
    tcase_add_test(tests, a_shared_actor_keeps_the_calls_of_a_client_that_has_left);
    tcase_add_test(tests, a_name_keeps_its_objects_until_it_is_unpublished);
    tcase_add_test(tests, detached_work_ends_without_its_client_and_leaves_nothing);
    tcase_add_test(tests, a_task_keeps_its_references_importable_until_it_ends);
    tcase_add_test(tests, a_known_key_runs_nothing_unless_the_call_differs);
    tcase_add_test(tests, a_trusted_key_stands_for_its_object_whatever_the_call);
    tcase_add_test(tests, a_key_is_forgotten_with_its_object_and_after_a_failure);
    tcase_add_loop_test(tests, a_put_with_a_known_key_names_the_earlier_object, 0, 2);
    tcase_add_test(tests, a_key_or_a_name_that_makes_no_sense_is_refused);
}
