/* When a job may take a live value. Each test plays the scheduler and the executor to a bare core.
 */
#include "tests/support/support.h"
#include "worker/core/worker_core.h"
#include "worker/executor/call.h"
#include "worker/interface/live_value.h"

enum { MAKER_PLUGIN = 1, READER_PLUGIN, VALUE = 1000, RESULT };
enum { MAKE, TAKE, ASK_AND_TAKE }; /* The functions have these numbers. */

static struct worker_core *core;
static struct job *launched;
static struct live_value *called_back;
static bool has_taken;

static cc_status make(cc_call *call)
{
    return cc_set_value(call, 0, &(cc_value){CC_VALUE_INIT, .data = &core});
}

static cc_status take(cc_call *call)
{
    has_taken = cc_take_input(call, 0);
    return CC_OK;
}

static cc_status ask_and_take(cc_call *call)
{
    cc_status status = cc_allocate(call, 0, 1);
    has_taken = cc_take_input(call, 0);
    return status;
}

static void send_to_scheduler(void *context, const struct message *message)
{
    (void)context, (void)message;
}

static void launch(void *context, size_t executor, struct job *job)
{
    (void)context, (void)executor;
    launched = job;
}

static cc_status start_value_job(void *context, struct live_value *value)
{
    (void)context;
    called_back = value;
    return CC_OK;
}

static void destroy_value(void *context, struct live_value *value)
{
    (void)context, (void)value;
}

static void have_job_abort(void *context, struct memory_request *request)
{
    (void)context;
    failure_capture(&request->failure, status_no_memory());
    request->must_abort = true;
}

static void tell(struct message message)
{
    assert_ok(worker_core_handle_scheduler(core, &message));
}

static void send_task(uint64_t id, uint64_t function)
{
    const uint64_t input = VALUE;
    const uint64_t size = SIZE_UNKNOWN;
    tell((struct message){MESSAGE_RUN, .run = {.id = id,
                                               .function = function,
                                               .inputs = {&input, function != MAKE},
                                               .output_sizes = {&size, 1}}});
}

static void call_launched(void)
{
    ck_assert_ptr_nonnull(launched);
    call_job(launched, &(struct job_site){.device = CC_DEVICE_HOST, .ask_core = have_job_abort});
}

static void end_launched(void)
{
    assert_ok(worker_core_end_job(core, launched));
    launched = NULL;
    assert_ok(worker_core_dispatch(core));
}

/* The two plugins have their type of value in common, as they would from a library. */
static void set_up(void)
{
    static const cc_value_type type;
    static const struct worker_actions actions = {.send_to_scheduler = send_to_scheduler,
                                                  .launch = launch,
                                                  .start_value_job = start_value_job,
                                                  .destroy_value = destroy_value};
    struct worker_core_options options = {.name = "worker", .n_threads = 1, .actions = &actions};
    assert_ok(worker_core_create(&options, &core));
    worker_core_set_limits(core, &(struct memory_limits){{MIB}, MIB, "RAM", CC_DEVICE_HOST});
    uint64_t flags = CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME;
    assert_ok(worker_core_define(core, MAKER_PLUGIN, "make", make, NULL, flags, &type));
    assert_ok(worker_core_define(core, READER_PLUGIN, "take", take, NULL, flags, &type));
    assert_ok(worker_core_define(core, READER_PLUGIN, "ask", ask_and_take, NULL, flags, &type));
    send_task(VALUE, MAKE);
    assert_ok(worker_core_dispatch(core));
    call_launched();
    end_launched();
}

static void tear_down(void)
{
    worker_core_destroy(core);
}

static void launch_last_reader(uint64_t function)
{
    send_task(RESULT, function);
    tell((struct message){MESSAGE_LAST_USE, .last_use = {VALUE}});
    assert_ok(worker_core_dispatch(core));
}

START_TEST(a_job_that_is_to_run_again_cannot_take_its_input)
{
    launch_last_reader(ASK_AND_TAKE);
    call_launched();
    ck_assert(launched->is_aborted && !has_taken);
}
END_TEST

START_TEST(a_value_that_its_reader_may_take_is_not_serialized_for_its_plugins_unloading)
{
    launch_last_reader(TAKE);
    call_launched();
    ck_assert(has_taken);
    worker_core_evict_values(core, MAKER_PLUGIN);
    assert_ok(worker_core_dispatch(core));
    ck_assert_ptr_null(called_back);
    ck_assert(worker_core_has_values(core, MAKER_PLUGIN));
    end_launched();
    ck_assert(called_back == NULL && !worker_core_has_values(core, MAKER_PLUGIN));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("value jobs");
    TCase *tests = test_case(suite, "value jobs");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_job_that_is_to_run_again_cannot_take_its_input);
    tcase_add_test(tests,
                   a_value_that_its_reader_may_take_is_not_serialized_for_its_plugins_unloading);
    return suite;
}
