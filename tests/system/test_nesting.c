/* Tests of tasks that are clients, and of the code that runs on a worker's spare threads. */
#include "tests/fake_cuda/test_gate.h"
#include "tests/system/nesting_cases.h"
#include "tests/system/values.h"

static void upload(cc_client *client)
{
    assert_ok(cc_upload_plugin(client, test_build_path(NESTING_PLUGIN).text));
}

START_TEST(a_worker_goes_on_while_a_destructor_runs_and_unloads_its_plugin_after_it)
{
    testbed_start(1, STRINGS(ONE_WORKER));
    cc_worker_id worker = testbed_worker(0).id;
    cc_client *owner = testbed_connect(NULL);
    upload(owner);
    cc_future actor;
    assert_ok(cc_create_actor(owner, &(cc_task){CC_TASK_INIT, .function = "slow_to_end"}, &actor));
    assert_ok(cc_wait(owner, actor, CC_FOREVER));
    cc_disconnect(owner);
    gate_await_arrival(DESTRUCTOR_GATE, 1);
    value_check(value_submit((struct recipe){.size = SMALL_SIZE}));
    gate_open(DESTRUCTOR_GATE);
    gate_pass(TEAR_DOWN_GATE);
    value_check(value_submit((struct recipe){.size = SMALL_SIZE, .worker = worker}));
}

static size_t count_threads(pid_t pid)
{
    char path[64] = "";
    text_append(path, sizeof path, "/proc/%d/task", (int)pid);
    return test_count_entries(path);
}

static void await_no_tasks(void)
{
    AWAIT(testbed_task_count("waiting") + testbed_task_count("queued") +
              testbed_task_count("sent") ==
          0);
}

START_TEST(threads_grow_with_depth_and_not_with_width_and_spare_ones_end)
{
    enum { WIDTH = 500 };
    nesting_start(1, STRINGS(ONE_WORKER));
    nesting_result(nesting_submit((struct tree_args){1, 1}));
    size_t n_threads = count_threads(testbed_worker_pid(0));
    for (int is_on_stream = 0; is_on_stream < 2; is_on_stream++) {
        cc_future roots[WIDTH];
        for (size_t i = 0; i < WIDTH; i++) {
            roots[i] =
                nesting_submit((struct tree_args){1, 2, .has_leaves_on_stream = is_on_stream});
        }
        for (size_t i = 0; i < WIDTH; i++) {
            ck_assert_uint_lt(nesting_result(roots[i]).most_begun, WIDTH / 4);
        }
    }
    nesting_result(nesting_submit((struct tree_args){50, 1}));
    AWAIT(count_threads(testbed_worker_pid(0)) <= n_threads);
    ck_assert_uint_eq(nesting_result(nesting_submit((struct tree_args){50, 1})).n_tasks, 51);
}

/* The root's children alone use up a client's credit, and each of them submits too. */
START_TEST(a_parent_that_is_far_ahead_does_not_keep_its_children_from_submitting)
{
    nesting_start(1, STRINGS(ONE_WORKER));
    struct tree_args tree = {2, 1100, .n_padding = 65000, .n_grandchildren = 1};
    ck_assert_uint_eq(nesting_result(nesting_submit(tree)).n_tasks, 1 + 2 * 1100);
}

START_TEST(tasks_that_secede_by_hand_wait_side_by_side_and_rejoin_in_turn)
{
    struct tree_args args = {.width = 12};
    nesting_start(1, STRINGS(ONE_WORKER));
    cc_task task = TREE_TASK(&args);
    task.function = "barrier";
    cc_future futures[12];
    for (size_t i = 0; i < COUNT_OF(futures); i++) {
        assert_ok(cc_submit(testbed.client, &task, &futures[i]));
    }
    for (size_t i = 0; i < COUNT_OF(futures); i++) {
        ck_assert_uint_eq(nesting_result(futures[i]).most_running, 1);
    }
}

static cc_status run(cc_task task)
{
    cc_future future;
    assert_ok(cc_submit(testbed.client, &task, &future));
    return cc_wait(testbed.client, future, CC_FOREVER);
}

START_TEST(wrong_uses_and_failed_children_give_clear_errors)
{
    nesting_start(1, STRINGS(ONE_WORKER));
    assert_fails(run((cc_task){CC_TASK_INIT, .function = "not_blocking"}), CC_ERROR_TASK,
                 "cc_task_client: it is for the task of a function with CC_FUNCTION_BLOCKING");
    assert_fails(run((cc_task){CC_TASK_INIT, .function = "noop", .flags = CC_TASK_IMMEDIATE}),
                 CC_ERROR_ARGUMENT, "is for a blocking function");
    assert_fails(run(TREE_TASK(&((struct tree_args){3, 2, .leaf = LEAF_FAILS}))), CC_ERROR_TASK,
                 "a leaf has failed");
    assert_fails(cc_secede(&(cc_call){0}), CC_ERROR_ARGUMENT, "on the thread that runs it");
    assert_fails(cc_rejoin(NULL), CC_ERROR_ARGUMENT, "call");
}

/* In the second round the worker is lost, and both the output and its child are made again. */
START_TEST(an_output_keeps_the_objects_that_it_names_until_it_is_released)
{
    nesting_start(1, STRINGS(ONE_WORKER));
    cc_handle handle;
    cc_buffer buffer = {CC_BUFFER_INIT, &handle, sizeof handle};
    cc_task task = {CC_TASK_INIT, .function = "hand_on", .output_size = sizeof handle};
    cc_future holder, child;
    assert_ok(cc_submit(testbed.client, &task, &holder));
    assert_ok(cc_wait(testbed.client, holder, CC_FOREVER));
    if (_i == 1) {
        kill(testbed_worker_pid(0), SIGKILL);
    }
    assert_ok(cc_get(testbed.client, holder, &buffer, CC_FOREVER));
    assert_ok(cc_import(testbed.client, &handle, 1, &child));
    ck_assert_uint_eq(nesting_result(child).n_tasks, 1);
    assert_ok(cc_import(testbed.client, &handle, 1, &child));
    assert_ok(cc_release(testbed.client, child));
    assert_ok(cc_release(testbed.client, holder));
    await_no_tasks();
    ck_assert_int_eq(cc_import(testbed.client, &handle, 1, &child), CC_ERROR_FUTURE);
}

START_TEST(an_immediate_task_passes_a_full_window_and_a_busy_thread)
{
    nesting_start(1, STRINGS(ONE_WORKER));
    cc_future busy[20];
    for (size_t i = 0; i < COUNT_OF(busy); i++) {
        busy[i] = nesting_submit((struct tree_args){.leaf = LEAF_WAITS});
    }
    gate_await_arrival(LEAF_GATE, 1);
    struct tree_args tree = {0};
    cc_task task = TREE_TASK(&tree);
    task.flags = CC_TASK_IMMEDIATE;
    assert_ok(run(task));
    ck_assert_int_eq(cc_wait(testbed.client, busy[0], 0), CC_ERROR_TIMEOUT);
    gate_open(LEAF_GATE);
    tree = (struct tree_args){2, 2};
    assert_ok(run(task));
    assert_ok(cc_wait_all(testbed.client, busy, COUNT_OF(busy), CC_FOREVER));
}

/* The tree has 156 tasks. The few that the worker has may run before their cancellation comes. */
START_TEST(the_descendants_of_a_task_go_when_it_is_cancelled_or_its_client_goes)
{
    testbed_start(1, STRINGS(ONE_WORKER));
    cc_client *owner = testbed_connect(NULL);
    upload(owner);
    cc_future root;
    assert_ok(cc_submit(owner, &TREE_TASK(&((struct tree_args){3, 5, .leaf = LEAF_WAITS})), &root));
    gate_await_arrival(LEAF_GATE, 1);
    if (_i == 0) {
        assert_ok(cc_cancel(owner, root));
    } else {
        cc_disconnect(owner);
    }
    AWAIT(testbed_task_count("queued") == 0 && testbed_task_count("failed") != 0);
    gate_open(LEAF_GATE);
    await_no_tasks();
    ck_assert_int_lt(testbed_task_count("done"), 25);
    if (_i == 0) {
        cc_disconnect(owner);
    }
}

/* The parents run on one worker, and so submit through the same client. */
static void start_two_keyed_pairs(cc_future parents[2])
{
    nesting_start(1, STRINGS(ONE_WORKER, "--threads-per-worker", "2"));
    gate_open(SUBMITTED_GATE);
    for (size_t i = 0; i < 2; i++) {
        cc_task task = {CC_TASK_INIT, .function = "keyed_pair"};
        assert_ok(cc_submit(testbed.client, &task, &parents[i]));
        gate_await_arrival(SUBMITTED_GATE, i + 1);
        gate_await_arrival(LEAF_GATE, 1);
    }
}

START_TEST(a_cancelled_parent_leaves_the_children_that_another_has_by_their_keys)
{
    cc_future parents[2];
    start_two_keyed_pairs(parents);
    assert_ok(cc_cancel(testbed.client, parents[_i]));
    ck_assert_int_eq(cc_wait(testbed.client, parents[_i], CC_FOREVER), CC_ERROR_CANCELLED);
    gate_open(LEAF_GATE);
    assert_ok(cc_wait(testbed.client, parents[1 - _i], CC_FOREVER));
}

START_TEST(children_with_keys_go_with_the_last_of_their_parents)
{
    cc_future parents[2];
    start_two_keyed_pairs(parents);
    assert_ok(cc_cancel(testbed.client, parents[_i]));
    assert_ok(cc_cancel(testbed.client, parents[1 - _i]));
    AWAIT(testbed_task_count("waiting") + testbed_task_count("sent") == 1);
    gate_open(LEAF_GATE);
    await_no_tasks();
    ck_assert_uint_eq(nesting_result(nesting_submit((struct tree_args){0})).n_tasks, 1);
}

START_TEST(a_tree_is_run_again_when_a_worker_is_killed)
{
    size_t n_workers = (size_t)_i;
    nesting_start(n_workers, STRINGS("--n-workers", n_workers == 1 ? "1" : "2"));
    cc_future root = nesting_submit((struct tree_args){4, 3, .leaf = LEAF_WAITS});
    kill(gate_await_arrival(LEAF_GATE, 1), SIGKILL);
    gate_open(LEAF_GATE);
    ck_assert_uint_eq(nesting_result(root).n_tasks, 121);
    await_no_tasks();
}

START_TEST(a_parent_whose_child_keeps_killing_their_worker_fails)
{
    nesting_start(1, STRINGS(ONE_WORKER, "--allowed-failures", "2"));
    cc_future root = nesting_submit((struct tree_args){2, 1, .leaf = LEAF_CRASHES});
    assert_fails(cc_wait(testbed.client, root, CC_FOREVER), CC_ERROR_LOST, "has killed 2 workers");
}

START_TEST(a_deadline_counts_the_time_that_a_parent_waits)
{
    nesting_start(1, STRINGS(ONE_WORKER));
    struct tree_args tree = {1, 1, .leaf = LEAF_WAITS};
    cc_task task = TREE_TASK(&tree);
    task.deadline = 0.2;
    assert_fails(run(task), CC_ERROR_TIMEOUT, "ran past its deadline");
    await_no_tasks();
}

START_TEST(the_last_worker_stays_for_the_children_of_its_tasks)
{
    nesting_start(1, STRINGS(ONE_WORKER));
    cc_future root = nesting_submit((struct tree_args){2, 20, .leaf = LEAF_WAITS});
    gate_await_arrival(LEAF_GATE, 1);
    assert_fails(cc_retire(testbed.client, testbed_worker(0).id, CC_FOREVER), CC_ERROR_LOST,
                 "no other can take the tasks that its own wait for");
    gate_open(LEAF_GATE);
    ck_assert_uint_eq(nesting_result(root).n_tasks, 421);
}

static cc_status wait_for_ever(cc_call *call)
{
    cc_client *client;
    TRY(cc_task_client(call, &client));
    cc_disconnect(client);
    gate_open(LEAF_GATE);
    return cc_wait_for_workers(client, 100, CC_FOREVER);
}

START_TEST(a_worker_inside_an_application_stops_while_its_task_waits)
{
    static const cc_function functions[] = {{"wait", wait_for_ever, .flags = CC_FUNCTION_BLOCKING}};
    testbed_start(0, STRINGS("--n-workers", "0"));
    cc_config *config;
    assert_ok(cc_config_create(&config));
    assert_ok(cc_config_set(config, "scheduler_file", SCHEDULER_FILE));
    assert_ok(cc_config_set(config, "retire_timeout", "0.01"));
    cc_worker *worker;
    assert_ok(cc_worker_start(NULL, config, functions, sizeof *functions, 1, &worker));
    cc_config_destroy(config);
    cc_future future;
    assert_ok(cc_submit(testbed.client, &(cc_task){CC_TASK_INIT, .function = "wait"}, &future));
    gate_pass(LEAF_GATE);
    cc_worker_stop(worker);
    AWAIT(testbed_worker_count() == 0);
    ck_assert_int_eq(cc_wait(testbed.client, future, 0), CC_ERROR_TIMEOUT);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("nesting");
    TCase *tests = testbed_case(suite, "host", testbed_use_host);
    add_nesting_cases(tests);
    tcase_add_test(tests, a_worker_goes_on_while_a_destructor_runs_and_unloads_its_plugin_after_it);
    tcase_add_test(tests, threads_grow_with_depth_and_not_with_width_and_spare_ones_end);
    tcase_add_test(tests, a_parent_that_is_far_ahead_does_not_keep_its_children_from_submitting);
    tcase_add_test(tests, tasks_that_secede_by_hand_wait_side_by_side_and_rejoin_in_turn);
    tcase_add_test(tests, wrong_uses_and_failed_children_give_clear_errors);
    tcase_add_loop_test(tests, an_output_keeps_the_objects_that_it_names_until_it_is_released, 0,
                        2);
    tcase_add_test(tests, an_immediate_task_passes_a_full_window_and_a_busy_thread);
    tcase_add_loop_test(tests, the_descendants_of_a_task_go_when_it_is_cancelled_or_its_client_goes,
                        0, 2);
    tcase_add_loop_test(
        tests, a_cancelled_parent_leaves_the_children_that_another_has_by_their_keys, 0, 2);
    tcase_add_loop_test(tests, children_with_keys_go_with_the_last_of_their_parents, 0, 2);
    tcase_add_loop_test(tests, a_tree_is_run_again_when_a_worker_is_killed, 1, 3);
    tcase_add_test(tests, a_parent_whose_child_keeps_killing_their_worker_fails);
    tcase_add_test(tests, a_deadline_counts_the_time_that_a_parent_waits);
    tcase_add_test(tests, the_last_worker_stays_for_the_children_of_its_tasks);
    tcase_add_test(tests, a_worker_inside_an_application_stops_while_its_task_waits);
    return suite;
}
