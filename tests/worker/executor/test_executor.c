/* The hand-over between an executor and its owner. Workers spin only where they have many CPUs, so
 * each test runs both without and with spinning. */
#include "worker/executor/executor.h"

#include "common/base/clock.h"
#include "tests/support/support.h"

static const int64_t spin_spans[] = {0, 50 * MICROSECOND};
static const struct task_extras no_extras;

static struct device *device;
static struct doorbell bell;
static struct executor *executor;

static void start(int64_t spin_span)
{
    assert_ok(device_open_host(&device));
    assert_ok(doorbell_open(&bell));
    assert_ok(executor_create(device, &(struct executor_owner){&bell}, spin_span, &executor));
}

static void stop(void)
{
    executor_destroy(executor);
    doorbell_close(&bell);
    device_close(device);
}

/* The wait has no deadline, so one lost wake-up hangs the test. */
static void await_news(void)
{
    for (doorbell_arm(&bell); !executor_has_events(executor); doorbell_arm(&bell)) {
        doorbell_sleep(&bell, NULL, 0, CLOCK_NEVER);
    }
    doorbell_disarm(&bell);
}

static cc_status count_in_scratch(cc_call *call)
{
    void *counter;
    TRY(cc_scratch(call, sizeof(size_t), &counter));
    ++*(size_t *)counter;
    return CC_OK;
}

static void launch(struct job *job)
{
    static cc_object *no_objects[1];
    *job = (struct job){.form = count_in_scratch,
                        .extras = &no_extras,
                        .objects = no_objects,
                        .estimate = MICROSECOND};
    executor_add(executor, job);
    executor_flush(executor);
}

static struct job *serve_until_a_job_ends(size_t *counter)
{
    struct job *job = NULL;
    while (job == NULL) {
        await_news();
        struct memory_request *request = executor_take_request(executor);
        if (request != NULL) {
            request->data = counter;
            executor_answer(executor);
        }
        assert_ok(executor_take(executor, &job));
    }
    return job;
}

START_TEST(jobs_get_their_memory_and_come_back_in_order)
{
    start(spin_spans[_i]);
    struct job jobs[3];
    size_t counter = 0;
    for (size_t round = 0; counter <= MAX_JOBS_IN_FLIGHT; round++) {
        size_t n_jobs = 1 + round % COUNT_OF(jobs);
        size_t expected = counter + n_jobs;
        for (size_t i = 0; i < n_jobs; i++) {
            launch(&jobs[i]);
        }
        for (size_t i = 0; i < n_jobs; i++) {
            ck_assert_ptr_eq(serve_until_a_job_ends(&counter), &jobs[i]);
        }
        ck_assert_uint_eq(counter, expected);
    }
    stop();
}
END_TEST

START_TEST(stopping_fails_a_job_that_waits_for_memory)
{
    start(spin_spans[_i]);
    struct job job;
    launch(&job);
    await_news();
    ck_assert_ptr_nonnull(executor_take_request(executor));
    stop();
    ck_assert_int_eq(job.status, CC_ERROR_TASK);
    assert_contains(blob_text(job.why), "the worker stops");
    blob_release(job.why);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("executor");
    TCase *tests = test_case(suite, "executor");
    tcase_add_loop_test(tests, jobs_get_their_memory_and_come_back_in_order, 0,
                        COUNT_OF(spin_spans));
    tcase_add_loop_test(tests, stopping_fails_a_job_that_waits_for_memory, 0, COUNT_OF(spin_spans));
    return suite;
}
