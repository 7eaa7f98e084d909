/* Tests where and when gangs run, and how they recover, on a simulated cluster. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

#define MEMBER(...) \
    { \
        .function = SIM_BLOCKING, __VA_ARGS__ \
    }
#define GANG(...) \
    sim_submit_gang(cluster.client, (struct sim_task_options[]){__VA_ARGS__}, \
                    COUNT_OF(((struct sim_task_options[]){__VA_ARGS__})))
#define LASTING(span) MEMBER(.duration = (span), .outputs = {{8}})

static struct small_cluster cluster;

static void start(size_t n_workers)
{
    cluster = small_cluster_start_with((struct sim_options){.seed = 1, .is_validated = true},
                                       n_workers, (struct sim_worker_options){.blocks_once = true});
}

static struct sim_future *output(const struct sim_gang *gang, size_t rank)
{
    return gang->members[rank]->outputs;
}

static void expect_outcome(const struct sim_gang *gang, cc_status status)
{
    for (size_t rank = 0; rank < gang->size; rank++) {
        ck_assert(output(gang, rank)->is_settled);
        ck_assert_int_eq(output(gang, rank)->status, status);
    }
}

static struct sim_future *put_on(size_t worker, size_t size)
{
    return sim_put(cluster.client, (struct sim_shape){size},
                   (struct sim_worker *[SIM_MAX_CHOSEN_WORKERS]){cluster.workers[worker]});
}

START_TEST(no_member_starts_until_the_last_has_a_thread)
{
    start(2);
    struct sim_task *long_task = SUBMIT(cluster.client, SIM_BLOCKING, .duration = SECOND);
    struct sim_task *next = SUBMIT(cluster.client, SIM_BLOCKING, .inputs = {long_task->outputs});
    sim_run_for(cluster.sim, MILLISECOND);
    struct sim_gang *gang = GANG(LASTING(MILLISECOND), LASTING(MILLISECOND));
    sim_run(cluster.sim);
    for (size_t rank = 0; rank < 2; rank++) {
        ck_assert_int_ge(gang->members[rank]->started_at, long_task->ended_at);
        ck_assert_int_lt(gang->members[rank]->started_at, next->started_at);
    }
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(no_output_appears_until_all_members_have_succeeded)
{
    start(2);
    struct sim_gang *gang = GANG(LASTING(MILLISECOND), LASTING(SECOND));
    struct sim_task *reader = SUBMIT(cluster.client, .inputs = {output(gang, 0)});
    sim_get(output(gang, 0));
    sim_run_for(cluster.sim, SECOND / 2);
    ck_assert(gang->members[0]->ended_at != 0 && reader->n_calls == 0);
    ck_assert(!output(gang, 0)->is_settled && output(gang, 0)->n_gets_done == 0);
    sim_run(cluster.sim);
    ck_assert(reader->has_succeeded && output(gang, 0)->n_gets_done == 1);
    sim_finish(cluster.sim);
}
END_TEST

enum { N = 4 };

/* Tries every choice of workers, of which each digit in base N is one member's. */
static size_t most_local_bytes(size_t sizes[N][N])
{
    size_t most = 0;
    for (unsigned choice = 0; choice < N * N * N * N; choice++) {
        unsigned taken = 0;
        size_t bytes = 0;
        for (unsigned rank = 0, rest = choice; rank < N; rank++, rest /= N) {
            taken |= 1U << rest % N;
            bytes += sizes[rank][rest % N];
        }
        most = taken == (1U << N) - 1 ? MAX(most, bytes) : most;
    }
    return most;
}

START_TEST(members_are_placed_so_that_the_fewest_bytes_move)
{
    start(N);
    uint64_t seed = (uint64_t)_i;
    size_t sizes[N][N];
    struct sim_task_options members[N];
    for (size_t rank = 0; rank < N; rank++) {
        members[rank] = (struct sim_task_options)LASTING(0);
        for (size_t worker = 0; worker < N; worker++) {
            sizes[rank][worker] = 70000 + 1000 * (test_random(&seed) % 50);
            members[rank].inputs[worker] = put_on(worker, sizes[rank][worker]);
        }
    }
    struct sim_gang *gang = sim_submit_gang(cluster.client, members, N);
    sim_run(cluster.sim);
    size_t n_local = 0;
    for (size_t rank = 0; rank < N; rank++) {
        for (size_t worker = 0; worker < N; worker++) {
            bool is_there = gang->members[rank]->worker == cluster.workers[worker];
            n_local += is_there ? sizes[rank][worker] : 0;
        }
    }
    ck_assert_uint_eq(n_local, most_local_bytes(sizes));
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_member_gives_way_to_one_that_has_no_other_worker)
{
    start(2);
    struct sim_gang *fits =
        GANG(MEMBER(.inputs = {put_on(0, MIB)}), MEMBER(.workers = {cluster.workers[0]}));
    struct sim_gang *never =
        GANG(MEMBER(.workers = {cluster.workers[1]}), MEMBER(.workers = {cluster.workers[1]}));
    sim_run(cluster.sim);
    expect_outcome(fits, CC_OK);
    expect_outcome(never, CC_ERROR_FUNCTION);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_gang_larger_than_the_cluster_waits_and_holds_up_nothing)
{
    start(2);
    struct sim_gang *large = GANG(LASTING(0), LASTING(0), LASTING(0));
    struct sim_gang *small = GANG(LASTING(0), LASTING(0));
    sim_run(cluster.sim);
    expect_outcome(small, CC_OK);
    ck_assert_uint_eq(large->n_runs, 0);
    sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    sim_run(cluster.sim);
    expect_outcome(large, CC_OK);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(small_gangs_do_not_starve_a_large_one_and_priority_goes_first)
{
    start(3);
    GANG(LASTING(10 * MILLISECOND));
    struct sim_gang *large = GANG(LASTING(0), LASTING(0), LASTING(0));
    struct sim_gang *later = GANG(LASTING(MILLISECOND));
    struct sim_gang *urgent = GANG(MEMBER(.priority = 1), MEMBER(.priority = 1));
    sim_run(cluster.sim);
    ck_assert_int_lt(urgent->members[0]->ended_at, large->members[0]->started_at);
    ck_assert_int_gt(later->members[0]->started_at, large->members[0]->ended_at);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(gangs_and_plain_tasks_take_turns)
{
    enum { N_GANGS = 20 };
    start(2);
    struct sim_task *tasks[8 * N_GANGS];
    struct sim_gang *last = NULL;
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        tasks[i] = SUBMIT(cluster.client, SIM_BLOCKING, .duration = MILLISECOND);
        last = i < N_GANGS ? GANG(LASTING(MILLISECOND), LASTING(MILLISECOND)) : last;
    }
    sim_run(cluster.sim);
    size_t n_before = 0;
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        n_before += tasks[i]->started_at < last->members[0]->started_at;
    }
    ck_assert_uint_ge(n_before, (size_t)2 * (N_GANGS - 1));
    ck_assert_uint_le(n_before, (size_t)4 * N_GANGS);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_failure_aborts_the_others_and_retries_repeat_the_whole_gang)
{
    start(2);
    struct sim_gang *failed = GANG(MEMBER(.n_failures = 2, .retries = 1), LASTING(0));
    struct sim_gang *mended = GANG(MEMBER(.n_failures = 2, .retries = 2), LASTING(0));
    sim_run(cluster.sim);
    expect_outcome(failed, CC_ERROR_TASK);
    expect_outcome(mended, CC_OK);
    ck_assert(failed->n_runs == 2 && mended->n_runs == 3);
    sim_finish(cluster.sim);
}
END_TEST

/* The member that survives has finished, and has updated an input that nothing can make again. */
START_TEST(after_a_death_a_gang_runs_again_from_its_inputs_if_it_is_repeatable)
{
    bool is_repeatable = _i == 0;
    start(3);
    struct sim_gang *gang = GANG({is_repeatable ? SIM_BLOCKING : SIM_UNREPEATABLE,
                                  .inputs = {put_on(0, MIB)}, .consumes = true},
                                 LASTING(SECOND));
    sim_run_for(cluster.sim, SECOND / 2);
    sim_end_worker(gang->members[1]->worker, SIM_DIE);
    sim_run(cluster.sim);
    expect_outcome(gang, is_repeatable ? CC_OK : CC_ERROR_LOST);
    ck_assert_uint_eq(gang->n_runs, 1 + is_repeatable);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_run_for_a_lost_output_replaces_those_that_survived)
{
    start(3);
    struct sim_gang *gang = GANG(LASTING(0), LASTING(0));
    sim_run(cluster.sim);
    /* From now on the members make other bytes, and any reader demands those. */
    output(gang, 0)->value_id++;
    output(gang, 1)->value_id++;
    sim_end_worker(gang->members[1]->worker, SIM_DIE);
    sim_run_for(cluster.sim, MICROSECOND);
    struct sim_task *reader = SUBMIT(cluster.client, .inputs = {output(gang, 0), output(gang, 1)});
    sim_run(cluster.sim);
    ck_assert(reader->has_succeeded && gang->n_runs == 2);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_gang_is_kept_while_any_of_its_outputs_is_needed)
{
    start(3);
    struct sim_task_options member = MEMBER(.cancels_if_unused = true, .duration = MILLISECOND);
    struct sim_gang *needed = GANG(member, member);
    struct sim_gang *unused = GANG(member, member);
    sim_release(output(needed, 0));
    sim_release(output(unused, 0));
    sim_release(output(unused, 1));
    sim_run(cluster.sim);
    sim_end_worker(needed->members[1]->worker, SIM_DIE);
    sim_run(cluster.sim);
    expect_outcome(needed, CC_OK);
    expect_outcome(unused, CC_ERROR_CANCELLED);
    ck_assert(needed->n_runs == 2 && unused->n_runs == 0);
    sim_finish(cluster.sim);
}
END_TEST

/* The member that does not wait for children keeps its thread until the other has them. */
START_TEST(a_member_can_wait_for_gangs_that_need_the_same_workers)
{
    start(2);
    struct sim_gang *outer =
        GANG(MEMBER(.tree = {.depth = 2, .width = 2, .leaf = SIM_BLOCKING, .has_gangs = true}),
             LASTING(0));
    struct sim_gang *next = GANG(LASTING(0), LASTING(0));
    sim_run_for(cluster.sim, SECOND);
    expect_outcome(outer, CC_OK);
    ck_assert_int_gt(next->members[0]->started_at, outer->members[0]->ended_at);
    sim_finish(cluster.sim);
}
END_TEST

/* Ahead of the children are a gang that waits for the parent, and either one that waits only for
 * that gang, or very many. */
START_TEST(gangs_that_wait_behind_a_parent_do_not_hold_up_its_children)
{
    start(3);
    struct sim_gang *outer =
        GANG(MEMBER(.workers = {cluster.workers[0]},
                    .tree = {.depth = 1, .width = 3, .leaf = SIM_BLOCKING, .has_gangs = true}));
    sim_run_until_sent(cluster.sim, MESSAGE_RUN, SECOND);
    GANG(MEMBER(.priority = 5), LASTING(0), LASTING(0));
    for (int i = 0; i < (_i == 0 ? 1 : 100); i++) {
        GANG(MEMBER(.priority = 5, .workers = {cluster.workers[_i == 0 ? 2 : 0]}));
    }
    sim_run_for(cluster.sim, SECOND);
    expect_outcome(outer, CC_OK);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(checkpoints_bound_what_a_loop_of_gangs_runs_again)
{
    enum { N_STEPS = 3000 };
    struct sim_options options = {.seed = 1,
                                  .checkpoints = checkpoint_policy_default(UINT64_MAX, UINT64_MAX)};
    cluster = small_cluster_start_with(options, 3, (struct sim_worker_options){0});
    struct sim_gang *last = GANG(LASTING(0), LASTING(0));
    for (size_t i = 0; i < N_STEPS; i++) {
        struct sim_future *state[] = {output(last, 0), output(last, 1)};
        last = GANG(MEMBER(.inputs = {state[0]}, .consumes = true),
                    MEMBER(.inputs = {state[1]}, .consumes = true));
    }
    sim_run(cluster.sim);
    size_t n_before = cluster.totals->n_messages[MESSAGE_START];
    sim_end_worker(last->members[1]->worker, SIM_DIE);
    sim_run(cluster.sim);
    size_t n_repeated = (cluster.totals->n_messages[MESSAGE_START] - n_before) / 2;
    ck_assert_uint_le(n_repeated, options.checkpoints.short_chain + options.checkpoints.long_chain);
    expect_outcome(last, CC_OK);
    sim_finish(cluster.sim);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gangs");
    TCase *tests = test_case(suite, "gangs");
    tcase_add_test(tests, no_member_starts_until_the_last_has_a_thread);
    tcase_add_test(tests, no_output_appears_until_all_members_have_succeeded);
    tcase_add_loop_test(tests, members_are_placed_so_that_the_fewest_bytes_move, 0, 20);
    tcase_add_test(tests, a_member_gives_way_to_one_that_has_no_other_worker);
    tcase_add_test(tests, a_gang_larger_than_the_cluster_waits_and_holds_up_nothing);
    tcase_add_test(tests, small_gangs_do_not_starve_a_large_one_and_priority_goes_first);
    tcase_add_test(tests, gangs_and_plain_tasks_take_turns);
    tcase_add_test(tests, a_failure_aborts_the_others_and_retries_repeat_the_whole_gang);
    tcase_add_loop_test(tests, after_a_death_a_gang_runs_again_from_its_inputs_if_it_is_repeatable,
                        0, 2);
    tcase_add_test(tests, a_run_for_a_lost_output_replaces_those_that_survived);
    tcase_add_test(tests, a_gang_is_kept_while_any_of_its_outputs_is_needed);
    tcase_add_test(tests, a_member_can_wait_for_gangs_that_need_the_same_workers);
    tcase_add_loop_test(tests, gangs_that_wait_behind_a_parent_do_not_hold_up_its_children, 0, 2);
    tcase_add_test(tests, checkpoints_bound_what_a_loop_of_gangs_runs_again);
    return suite;
}
