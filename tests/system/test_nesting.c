/* Tests of tasks that are clients, and of the code that runs on a worker's spare threads. */
#include "tests/fake_cuda/test_gate.h"
#include "tests/system/nesting_plugin.h"
#include "tests/system/values.h"

static void upload(cc_client *client)
{
    assert_ok(cc_upload_plugin(client, test_build_path(NESTING_PLUGIN).text));
}

START_TEST(a_worker_goes_on_while_a_destructor_runs_and_unloads_its_plugin_after_it)
{
    testbed_start(1, STRINGS("--n-workers", "1"));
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

Suite *test_suite(void)
{
    Suite *suite = suite_create("nesting");
    TCase *tests = testbed_case(suite, "host", testbed_use_host);
    tcase_add_test(tests, a_worker_goes_on_while_a_destructor_runs_and_unloads_its_plugin_after_it);
    return suite;
}
