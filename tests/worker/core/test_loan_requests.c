/* Loans to threads that run no job, and the reclaiming of a cache. Each test plays the scheduler,
 * the pool and the cache to a bare core. */
#include "tests/support/support.h"
#include "worker/core/validate.h"
#include "worker/core/worker_core.h"

#include <stdlib.h>

enum { LIMIT = 4096, MAXIMUM = 2 * LIMIT };

static struct worker_core *core;
static struct job *launched;
static size_t n_answers;
static size_t allocated_bytes;
static uint64_t cache_size;
static cc_reclaim reclaim_reason; /* It is zero unless a reclaim is running. */

static cc_status do_nothing(cc_call *call)
{
    (void)call;
    return CC_OK;
}

static void send_to_scheduler(void *context, const struct message *message)
{
    (void)context, (void)message;
}

static cc_status allocate(void *context, enum tier tier, size_t size, enum block_kind kind,
                          struct pool_block **block)
{
    (void)context, (void)tier, (void)kind;
    if (allocated_bytes + size > MAXIMUM) {
        return status_set(CC_ERROR_MEMORY, "the pool is full");
    }
    *block = malloc(sizeof **block);
    ck_assert_ptr_nonnull(*block);
    **block = (struct pool_block){.data = *block, .size = size};
    allocated_bytes += size;
    return CC_OK;
}

static void free_block(void *context, enum tier tier, struct pool_block *block)
{
    (void)context, (void)tier;
    allocated_bytes -= block->size;
    free(block);
}

static void trim(void *context)
{
    (void)context;
}

static void launch(void *context, size_t executor, struct job *job)
{
    (void)context, (void)executor;
    launched = job;
}

static void answer_loan(void *context, struct loan_request *request)
{
    (void)context, (void)request;
    n_answers++;
}

static void answer(void *context, size_t executor)
{
    (void)context, (void)executor;
}

static uint64_t cached_bytes(void *context)
{
    (void)context;
    return cache_size;
}

static bool reclaim(void *context, cc_reclaim reason)
{
    (void)context;
    ck_assert_int_eq(reclaim_reason, 0);
    reclaim_reason = reason;
    return true;
}

static void dispatch(void)
{
    assert_ok(worker_core_dispatch(core));
    assert_ok(worker_core_validate(core));
}

static void ask(struct loan_request *request)
{
    n_answers = 0;
    worker_core_request_loan(core, request);
    dispatch();
}

static void *borrow(size_t size)
{
    struct loan_request request = {.size = size};
    ask(&request);
    ck_assert_uint_eq(n_answers, 1);
    assert_ok(failure_raise(&request.failure));
    return request.data;
}

static void end_reclaim(cc_reclaim expected, void *given_back)
{
    ck_assert_int_eq(reclaim_reason, expected);
    reclaim_reason = 0;
    cache_size = 0;
    worker_core_give_back(core, given_back);
    worker_core_end_reclaim(core);
    dispatch();
}

static void send_task(uint64_t output_size)
{
    const struct message run = {MESSAGE_RUN, .run = {.id = 1, .output_sizes = {&output_size, 1}}};
    assert_ok(worker_core_handle_scheduler(core, &run));
    dispatch();
}

static void set_up(void)
{
    static const struct worker_actions actions = {.send_to_scheduler = send_to_scheduler,
                                                  .allocate = allocate,
                                                  .free = free_block,
                                                  .trim = trim,
                                                  .launch = launch,
                                                  .answer = answer,
                                                  .answer_loan = answer_loan,
                                                  .cached_bytes = cached_bytes,
                                                  .reclaim = reclaim};
    struct worker_core_options options = {.name = "worker", .n_threads = 1, .actions = &actions};
    assert_ok(worker_core_create(&options, &core));
    worker_core_set_limits(core,
                           &(struct memory_limits){{LIMIT}, MAXIMUM, "the GPU", CC_DEVICE_CUDA});
    assert_ok(worker_core_define(core, 0, "nothing", do_nothing, NULL, 0, NULL));
}

static void tear_down(void)
{
    worker_core_destroy(core);
    ck_assert_uint_eq(allocated_bytes, 0);
}

START_TEST(a_cache_is_left_alone_while_there_is_room)
{
    borrow(LIMIT / 2);
    cache_size = LIMIT / 2;
    borrow(LIMIT / 2);
    ck_assert_int_eq(reclaim_reason, 0);
    ck_assert_uint_eq(worker_core_memory(core).borrowed_bytes, LIMIT);
}
END_TEST

START_TEST(a_request_waits_for_the_cache_and_stays_within_the_limit)
{
    void *cached = borrow(LIMIT);
    cache_size = LIMIT;
    struct loan_request request = {.size = LIMIT};
    ask(&request);
    ck_assert_uint_eq(n_answers, 0);
    end_reclaim(CC_RECLAIM_UNUSED, cached);
    ck_assert(n_answers == 1 && request.failure.status == CC_OK && allocated_bytes == LIMIT);
}
END_TEST

START_TEST(a_task_waits_for_the_cache_and_then_for_all_that_can_be_given_up)
{
    void *cached = borrow(LIMIT / 2);
    void *plan = borrow(LIMIT / 2);
    cache_size = LIMIT / 2;
    send_task(LIMIT);
    end_reclaim(CC_RECLAIM_UNUSED, cached);
    ck_assert_ptr_null(launched);
    end_reclaim(CC_RECLAIM_ALL, plan);
    ck_assert(launched != NULL && allocated_bytes == LIMIT);
}
END_TEST

START_TEST(a_request_passes_the_limit_once_a_full_reclaim_has_brought_nothing)
{
    borrow(LIMIT);
    struct loan_request request = {.size = LIMIT};
    ask(&request);
    end_reclaim(CC_RECLAIM_ALL, NULL);
    ck_assert(n_answers == 1 && request.failure.status == CC_OK && allocated_bytes == MAXIMUM);

    request = (struct loan_request){.size = POOL_ALIGNMENT};
    ask(&request);
    end_reclaim(CC_RECLAIM_ALL, NULL);
    ck_assert(n_answers == 1 && request.failure.status == CC_ERROR_MEMORY && reclaim_reason == 0);
}
END_TEST

START_TEST(loans_that_are_past_the_limit_anyway_keep_a_small_cache)
{
    struct loan_request request = {.size = LIMIT + LIMIT / 2};
    ask(&request);
    request = (struct loan_request){.size = POOL_ALIGNMENT};
    ask(&request);
    end_reclaim(CC_RECLAIM_ALL, NULL);
    cache_size = POOL_ALIGNMENT;
    borrow(POOL_ALIGNMENT);
    ck_assert_int_eq(reclaim_reason, 0);

    void *cached = request.data;
    request = (struct loan_request){.size = MAXIMUM - allocated_bytes + POOL_ALIGNMENT};
    ask(&request);
    end_reclaim(CC_RECLAIM_UNUSED, cached);
    ck_assert(n_answers == 1 && request.failure.status == CC_OK);
}
END_TEST

START_TEST(an_immediate_request_does_not_wait_for_a_reclaim)
{
    borrow(LIMIT);
    cache_size = LIMIT;
    struct loan_request request = {.size = LIMIT, .is_immediate = true};
    worker_core_request_loan(core, &request);
    ck_assert(request.failure.status == CC_OK && allocated_bytes == MAXIMUM);
}
END_TEST

START_TEST(a_request_that_waits_fails_when_the_worker_stops)
{
    borrow(LIMIT);
    struct loan_request request = {.size = LIMIT};
    ask(&request);
    worker_core_cancel_loan_requests(core);
    ck_assert(n_answers == 1 && request.failure.status == CC_ERROR_CANCELLED);
}
END_TEST

/* Has the launched job ask for memory that the pool refuses, and ends it. Returns whether it was
 * aborted. */
static bool is_aborted_for_lack_of_memory(void)
{
    struct memory_request request = {launched, MEMORY_FOR_SCRATCH, POOL_ALIGNMENT};
    allocated_bytes += MAXIMUM;
    worker_core_request_memory(core, &request);
    dispatch();
    allocated_bytes -= MAXIMUM;
    ck_assert_int_eq(request.failure.status, CC_ERROR_MEMORY);
    launched->is_aborted = request.must_abort;
    assert_ok(worker_core_end_job(core, launched));
    dispatch();
    return request.must_abort;
}

/* The loop's index is the number of runs during which another thread borrows. */
START_TEST(a_job_that_ran_alone_gets_a_few_more_tries_if_a_thread_has_borrowed_meanwhile)
{
    send_task(POOL_ALIGNMENT);
    int n_aborts = 0;
    while (is_aborted_for_lack_of_memory()) {
        if (n_aborts++ < _i) {
            worker_core_give_back(core, borrow(POOL_ALIGNMENT));
        }
    }
    ck_assert_int_eq(n_aborts, MIN(_i + 1, 4));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("loan requests");
    TCase *tests = test_case(suite, "loan requests");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_cache_is_left_alone_while_there_is_room);
    tcase_add_test(tests, a_request_waits_for_the_cache_and_stays_within_the_limit);
    tcase_add_test(tests, a_task_waits_for_the_cache_and_then_for_all_that_can_be_given_up);
    tcase_add_test(tests, a_request_passes_the_limit_once_a_full_reclaim_has_brought_nothing);
    tcase_add_test(tests, loans_that_are_past_the_limit_anyway_keep_a_small_cache);
    tcase_add_test(tests, an_immediate_request_does_not_wait_for_a_reclaim);
    tcase_add_test(tests, a_request_that_waits_fails_when_the_worker_stops);
    tcase_add_loop_test(
        tests, a_job_that_ran_alone_gets_a_few_more_tries_if_a_thread_has_borrowed_meanwhile, 0, 5);
    return suite;
}
