/* Tests of the cache of NCCL's communicators, with gangs of one rank on the doubles. */
#include "common/base/clock.h"
#include "tests/collectives/fixture.h"
#include "tests/fake_cuda/fake_cuda.h"
#include "worker/collectives/collectives.h"

static _Atomic int64_t last_turn;
static struct communicator_site site = {.last_turn = &last_turn, .longest_stall = 1000 * SECOND};
static struct communicator_cache cache;
static struct gang_run run;
static uint64_t node;

static void set_up(void)
{
    fake_cuda_use("1");
    setenv(NCCL_LIBRARY_VARIABLE, test_build_path("tests/fake_cuda/libnccl.so.2").text, 1);
    assert_ok(device_open_cuda(0, &site.device));
    assert_ok(device_enter(site.device));
    assert_ok(nccl_open(&site.nccl));
    last_turn = clock_now();
    communicator_cache_init(&cache);
    run = (struct gang_run){.size = 1, .nodes = &node};
    assert_ok(gang_run_init(&run, MICROSECOND));
}

static void tear_down(void)
{
    communicator_cache_clear(&cache);
    ck_assert_uint_eq(fixture_count_nccl_calls("abort"), fixture_count_nccl_calls("init"));
    gang_run_clear(&run);
    device_leave(site.device);
    device_close(site.device);
}

static struct cached_communicator *make_for(uint64_t worker)
{
    struct nccl_id id;
    struct cached_communicator *entry;
    node = worker;
    run.number++;
    assert_ok(communicator_make_id(site.nccl, &id));
    assert_ok(communicator_cache_make(&cache, &site, &run, &id, &entry));
    return entry;
}

static struct cached_communicator *make_and_lend(void **handle)
{
    struct cached_communicator *entry = make_for(1);
    assert_ok(communicator_lend(entry->communicator, NULL, handle));
    return entry;
}

static uint64_t peek_for(uint64_t worker)
{
    node = worker;
    return communicator_cache_peek(&cache, &run);
}

START_TEST(a_new_communicator_replaces_those_of_lost_workers_and_then_the_one_longest_unused)
{
    for (uint64_t worker = 1; worker <= 4; worker++) {
        communicator_cache_give_back(&cache, make_for(worker), false);
    }
    struct cached_communicator *first;
    assert_ok(communicator_cache_take(&cache, &run, peek_for(1), &first));
    communicator_cache_give_back(&cache, first, false);
    communicator_cache_lose_worker(&cache, 4);
    communicator_cache_give_back(&cache, make_for(5), false);
    ck_assert_uint_eq(peek_for(4), 0);
    ck_assert_uint_eq(peek_for(2), 2);
    communicator_cache_give_back(&cache, make_for(6), false);
    ck_assert_uint_eq(peek_for(2), 0);
    ck_assert_uint_eq(peek_for(1), 1);
    ck_assert_uint_eq(fixture_count_nccl_calls("abort"), 2);
}

START_TEST(nccl_is_aborted_when_the_control_thread_stands_still)
{
    struct cached_communicator *entry = _i == 0 ? make_for(1) : make_and_lend(&(void *){NULL});
    last_turn -= (2 + _i) * site.longest_stall;
    AWAIT(fixture_count_nccl_calls("abort") == 1);
    communicator_cache_give_back(&cache, entry, false);
    assert_fails(gang_run_check(&run), CC_ERROR_LOST, "has waited for the GPU");
    ck_assert_uint_eq(peek_for(1), 0);
}

/* The double ends the process if the handle has been freed. */
START_TEST(a_function_may_go_on_using_the_handle_after_an_abort)
{
    void *handle;
    struct cached_communicator *entry = make_and_lend(&handle);
    gang_run_abort(&run, status_set(CC_ERROR_CANCELLED, "aborted"));
    for (int64_t end = clock_now() + 400 * MILLISECOND; clock_now() < end; usleep(1000)) {
        site.nccl->state(handle, &(enum nccl_result){0});
    }
    ck_assert_uint_eq(fixture_count_nccl_calls("abort"), 0);
    communicator_cache_give_back(&cache, entry, false);
    ck_assert_uint_eq(peek_for(1), 0);
}

START_TEST(an_abort_frees_a_lent_handle_during_a_wait_of_ours_which_then_fails)
{
    struct cached_communicator *entry = make_and_lend(&(void *){NULL});
    gang_run_begin_gpu_wait(&run);
    gang_run_abort(&run, status_set(CC_ERROR_CANCELLED, "aborted"));
    AWAIT(fixture_count_nccl_calls("abort") == 1);
    assert_fails(gang_run_end_gpu_wait(&run, CC_OK), CC_ERROR_CANCELLED, "aborted");
    communicator_cache_give_back(&cache, entry, true);
}

START_TEST(a_member_is_aborted_before_its_worker_waits_for_kernels_that_may_need_a_lost_peer)
{
    static const uint64_t nodes[] = {1, 2};
    struct collectives collectives = {0};
    collectives_init(&collectives, &(struct mailbox_owner){0}, 0);
    struct member member = {.run = 1, .size = 2, .workers = nodes};
    assert_ok(collectives_add_member(&collectives, &member));
    collectives_abandon_peer(&collectives, 3);
    assert_ok(gang_run_check(&member.participant->run));
    collectives_abandon_peer(&collectives, 2);
    assert_fails(gang_run_check(&member.participant->run), CC_ERROR_LOST, "rank 1");
    collectives_clear(&collectives);
}

Suite *test_suite(void)
{
    if (!fake_cuda_is_built()) {
        test_skip("this build has no CUDA");
    }
    Suite *suite = suite_create("communicators");
    TCase *tests = test_case(suite, "cache");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(
        tests, a_new_communicator_replaces_those_of_lost_workers_and_then_the_one_longest_unused);
    tcase_add_loop_test(tests, nccl_is_aborted_when_the_control_thread_stands_still, 0, 2);
    tcase_add_test(tests, an_abort_frees_a_lent_handle_during_a_wait_of_ours_which_then_fails);
    tcase_add_test(tests, a_function_may_go_on_using_the_handle_after_an_abort);
    tcase_add_test(
        tests, a_member_is_aborted_before_its_worker_waits_for_kernels_that_may_need_a_lost_peer);
    return suite;
}
