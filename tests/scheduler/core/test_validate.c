/* Tests that scheduler_core_validate() notices records that have been corrupted. */
#include "scheduler/core/model/task.h"
#include "scheduler/core/scheduler_core.h"
#include "scheduler/core/validate.h"
#include "tests/support/support.h"

enum { CLIENT = 1 };
#define TASK ((uint64_t)CLIENT << ID_COUNT_BITS)

static struct scheduler_core *core;

static void on_send(void *context, uint64_t connection, const struct message *message)
{
    (void)context, (void)connection, (void)message;
}

static void on_hang_up(void *context, uint64_t connection)
{
    (void)context, (void)connection;
}

/* The core gets one task, which stays queued for lack of a worker. */
static void set_up(void)
{
    struct scheduler_core_options options = {"here", "", .send = on_send, .hang_up = on_hang_up};
    assert_ok(scheduler_core_create(&options, &core));
    const uint64_t size = 8;
    const struct message messages[] = {
        {MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_CLIENT}},
        {MESSAGE_SUBMIT,
         .submit = {.id = TASK, .function = bytes_of_text("f"), .output_sizes = {&size, 1}}}};
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        scheduler_core_receive(core, CLIENT, &messages[i], 0);
    }
}

static void tear_down(void)
{
    assert_ok(scheduler_core_validate(core));
    scheduler_core_destroy(core, CC_OK);
}

static void assert_invalid(const char *cause)
{
    ck_assert_int_ne(scheduler_core_validate(core), CC_OK);
    ck_assert_msg(strstr(cc_last_error(), cause) != NULL, "%s", cc_last_error());
}

START_TEST(a_wrong_count_in_a_record_is_named_with_its_id)
{
    struct task *task = task_find(core, TASK);
    task->n_awaited++;
    assert_invalid("object 0x10000000000: an invariant is broken: task->n_awaited");
    task->n_awaited--;
    task_outputs(task)[0]->n_unsent_readers++;
    assert_invalid("object 0x10000000000: an invariant is broken: object->n_unsent_readers");
    task_outputs(task)[0]->n_unsent_readers--;
}

START_TEST(a_wrong_total_is_named)
{
    core->tasks.counts[TASK_QUEUED]++;
    assert_invalid("tasks.counts");
    core->tasks.counts[TASK_QUEUED]--;
    core->cluster.n_running_workers++;
    assert_invalid("n_running_workers");
    core->cluster.n_running_workers--;
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduler_validate");
    TCase *tests = test_case(suite, "scheduler_validate");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_wrong_count_in_a_record_is_named_with_its_id);
    tcase_add_test(tests, a_wrong_total_is_named);
    return suite;
}
