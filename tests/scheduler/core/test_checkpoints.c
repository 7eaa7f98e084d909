/* Tests how checkpoints cut long lineage, on a simulated cluster with the default policy. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

#define INTERVAL ((size_t)500)
#define WIDTH ((size_t)8)

struct loop {
    struct small_cluster cluster;
    size_t n_workers;
    struct sim_worker_options worker;
    struct sim_task_options step;
    struct sim_future *state;
};

static struct checkpoint_policy usual_policy(void)
{
    return checkpoint_policy_default(UINT64_MAX, UINT64_MAX);
}

static void start(struct loop *loop, struct sim_options options)
{
    options.seed = 1;
    loop->n_workers = MAX(loop->n_workers, 1);
    loop->cluster = small_cluster_start_with(options, loop->n_workers, loop->worker);
}

static void submit_steps(struct loop *loop, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct sim_task_options step = loop->step;
        struct sim_future *last = step.inputs[0] = loop->state;
        step.consumes &= last != NULL;
        loop->state = sim_submit(loop->cluster.client, step)->outputs;
        if (last != NULL && !step.consumes) {
            sim_release(last);
        }
    }
}

static void run_steps(struct loop *loop, size_t count)
{
    submit_steps(loop, count);
    sim_run(loop->cluster.sim);
}

static void replace_workers(struct loop *loop)
{
    for (size_t i = 0; i < loop->n_workers; i++) {
        sim_end_worker(loop->cluster.workers[i], SIM_DIE);
        loop->cluster.workers[i] = sim_add_worker(loop->cluster.sim, loop->worker);
    }
}

static void expect_value(struct loop *loop, struct sim_future *future)
{
    size_t before = future->n_gets_done;
    sim_get(future);
    sim_run(loop->cluster.sim);
    ck_assert_int_eq(future->status, CC_OK);
    ck_assert_uint_eq(future->n_gets_done, before + 1);
}

/* Kills all workers, and returns how many tasks run again until the state is back. */
static size_t count_recovery(struct loop *loop)
{
    size_t before = loop->cluster.totals->n_reruns;
    replace_workers(loop);
    sim_run(loop->cluster.sim);
    expect_value(loop, loop->state);
    return loop->cluster.totals->n_reruns - before;
}

static struct scheduler_counts counts_of(const struct loop *loop)
{
    return sim_counts(loop->cluster.sim);
}

START_TEST(a_chain_that_is_submitted_at_once_recovers_from_its_last_checkpoint)
{
    static const struct sim_task_options steps[] = {
        {.duration = 5 * MICROSECOND, .outputs = {{100}}},
        {.duration = 5 * MICROSECOND, .outputs = {{100}}, .consumes = true},
        {.duration = 50 * MICROSECOND, .outputs = {{32 * KIB}}},
        {SIM_VALUES,
         .outputs = {{100, 8, .is_sized_later = true, .is_on_host = true, .is_live = true}}},
    };
    struct loop loop = {.n_workers = 1 + (size_t)_i % 2, .step = steps[_i / 2]};
    start(&loop, (struct sim_options){.checkpoints = usual_policy()});
    run_steps(&loop, 10 * INTERVAL + 100);
    ck_assert_uint_eq(counts_of(&loop).checkpoint_bytes, loop.state->shape.size);
    ck_assert_uint_le(counts_of(&loop).lineage_bytes, INTERVAL * 400);
    ck_assert_uint_le(counts_of(&loop).n_saved, 10);
    for (size_t death = 0; death < 2; death++) {
        ck_assert_uint_le(count_recovery(&loop), INTERVAL);
    }
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(a_stencil_is_cut_across_and_its_large_constant_input_is_left_out)
{
    struct loop loop = {.n_workers = 3};
    start(&loop, (struct sim_options){.checkpoints = usual_policy()});
    struct sim_future *constant = NULL;
    for (size_t i = 0; i < (_i == 0 ? 2 : 20); i++) {
        struct sim_future *last = constant;
        constant = SUBMIT(loop.cluster.client, .inputs = {last}, .outputs = {{4 * MIB}})->outputs;
        if (last != NULL) {
            sim_release(last);
        }
    }
    sim_run(loop.cluster.sim);
    struct sim_future *rows[2][WIDTH] = {0};
    for (size_t step = 0; step < 3 * INTERVAL + 100; step++) {
        struct sim_future **old = rows[step % 2];
        for (size_t i = 0; i < WIDTH; i++) {
            rows[1 - step % 2][i] =
                SUBMIT(loop.cluster.client, .duration = 20 * MICROSECOND, .outputs = {{64}},
                       .inputs = {old[i], old[(i + 1) % WIDTH], step % 100 == 1 ? constant : NULL})
                    ->outputs;
        }
        for (size_t i = 0; step != 0 && i < WIDTH; i++) {
            sim_release(old[i]);
        }
        loop.state = rows[1 - step % 2][0];
    }
    sim_run(loop.cluster.sim);
    ck_assert_uint_le(counts_of(&loop).checkpoint_bytes, 4 * WIDTH * 64);
    ck_assert_uint_le(counts_of(&loop).lineage_bytes, WIDTH * INTERVAL * 400);
    ck_assert_uint_le(count_recovery(&loop), WIDTH * INTERVAL);
    sim_finish(loop.cluster.sim);
}
END_TEST

/* The second worker keeps its state on disk, and the third has no room for a second copy. */
START_TEST(a_large_state_goes_to_the_disk_in_a_small_share_of_the_time)
{
    enum { SIZE = 2 * MIB + 5, N_STEPS = 60 };
    const struct sim_worker_options workers[] = {
        {0}, {.memory_limit = MIB}, {.memory_size = 3 * MIB}};
    struct loop loop = {.worker = workers[_i],
                        .step = {.duration = SECOND, .outputs = {{SIZE}}, .consumes = _i == 2}};
    struct checkpoint_policy policy = usual_policy();
    policy.ram_limit = MIB;
    start(&loop, (struct sim_options){.checkpoints = policy});
    run_steps(&loop, N_STEPS);
    ck_assert_int_eq(loop.state->status, CC_OK);
    ck_assert_uint_eq(counts_of(&loop).checkpoint_bytes, SIZE);
    ck_assert_uint_le(counts_of(&loop).n_saved, N_STEPS / 9);
    ck_assert_uint_le(count_recovery(&loop), 12);
    ck_assert_uint_eq(loop.cluster.totals->n_chunks_restored, 3);
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(a_state_that_is_slower_to_copy_than_to_make_is_not_saved)
{
    struct loop loop = {
        .step = {.duration = MICROSECOND, .outputs = {{4 * MIB}}, .consumes = true}};
    start(&loop, (struct sim_options){.checkpoints = usual_policy()});
    run_steps(&loop, INTERVAL + 50);
    ck_assert_uint_eq(loop.cluster.totals->n_messages[MESSAGE_PULL], 0);
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(the_puts_that_a_loop_has_read_do_not_pile_up)
{
    struct loop loop = {.step = {.duration = MILLISECOND, .outputs = {{80}}}};
    start(&loop,
          (struct sim_options){.checkpoints = checkpoint_policy_default(UINT64_MAX, 16 * MIB)});
    run_steps(&loop, 1);
    for (size_t step = 0; step < 50; step++) {
        loop.step.inputs[1] = sim_put_safely(loop.cluster.client, (struct sim_shape){MIB}, 1, true);
        run_steps(&loop, 1);
        sim_release(loop.step.inputs[1]);
        ck_assert_uint_le(counts_of(&loop).lineage_bytes, 10 * MIB);
    }
    ck_assert_uint_le(count_recovery(&loop), 10);
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(results_that_are_kept_along_the_way_hold_no_old_checkpoint)
{
    struct loop loop = {.step = {.duration = MILLISECOND, .outputs = {{KIB}}}};
    start(&loop, (struct sim_options){.checkpoints = usual_policy()});
    struct sim_future *results[200];
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        submit_steps(&loop, 13);
        results[i] = SUBMIT(loop.cluster.client, .inputs = {loop.state}, .outputs = {{1}})->outputs;
    }
    sim_run(loop.cluster.sim);
    ck_assert_uint_le(counts_of(&loop).checkpoint_bytes, 2 * KIB + COUNT_OF(results));
    ck_assert_uint_le(count_recovery(&loop), 2 * INTERVAL);
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        expect_value(&loop, results[i]);
    }
    sim_finish(loop.cluster.sim);
}
END_TEST

/* The state cannot be serialized, the disk fails, or the limit is too low. */
START_TEST(a_state_that_cannot_be_saved_keeps_its_lineage)
{
    enum { N_STEPS = 40 };
    struct loop loop = {.step = {SIM_VALUES, SECOND,
                                 .outputs = {{100 * KIB, .is_sized_later = true, .is_on_host = true,
                                              .is_live = true, .is_immovable = _i == 0}}}};
    struct checkpoint_policy policy = usual_policy();
    policy.ram_limit = 0;
    policy.limit = _i == 2 ? 99 * KIB : UINT64_MAX;
    start(&loop,
          (struct sim_options){.checkpoints = policy, .failed_write_percent = _i == 1 ? 100 : 0});
    run_steps(&loop, N_STEPS);
    ck_assert_uint_eq(counts_of(&loop).checkpoint_bytes, 0);
    replace_workers(&loop);
    run_steps(&loop, 1);
    ck_assert_int_eq(loop.state->status, CC_OK);
    ck_assert_uint_eq(loop.cluster.totals->n_reruns, N_STEPS);
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(a_death_at_any_point_of_a_save_loses_nothing)
{
    struct loop loop = {.step = {.duration = SECOND, .outputs = {{3 * MIB}}}};
    start(&loop, (struct sim_options){.checkpoints = usual_policy(), .is_validated = true});
    submit_steps(&loop, 30);
    while (loop.cluster.totals->n_messages[MESSAGE_CHUNK] < (size_t)_i) {
        sim_run_until_sent(loop.cluster.sim, MESSAGE_CHUNK, 100 * SECOND);
    }
    replace_workers(&loop);
    expect_value(&loop, loop.state);
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(a_saved_object_waits_for_a_worker_and_outlives_its_client)
{
    struct loop loop = {.step = {.duration = 20 * SECOND, .outputs = {{MIB}}}};
    start(&loop, (struct sim_options){.checkpoints = usual_policy()});
    while (counts_of(&loop).n_saved == 0) {
        run_steps(&loop, 1);
    }
    struct sim_client *other = sim_add_client(loop.cluster.sim);
    sim_run(loop.cluster.sim);
    struct sim_future *state = sim_hand_over(loop.state, other);
    sim_end_client(loop.cluster.client, SIM_DIE);
    sim_end_worker(loop.cluster.workers[0], SIM_DIE);
    sim_run(loop.cluster.sim);
    sim_get(state);
    sim_run(loop.cluster.sim);
    sim_add_worker(loop.cluster.sim, loop.worker);
    sim_run(loop.cluster.sim);
    ck_assert_uint_eq(state->n_gets_done, 1);
    ck_assert_uint_eq(loop.cluster.totals->n_reruns, 0);
    sim_finish(loop.cluster.sim);
}
END_TEST

START_TEST(a_state_that_names_other_objects_is_not_saved)
{
    struct loop loop = {.step = {.duration = 10 * MILLISECOND, .outputs = {{100}}}};
    start(&loop, (struct sim_options){.checkpoints = usual_policy()});
    for (size_t i = 0; i < INTERVAL + 100; i++) {
        struct sim_future *named = SUBMIT(loop.cluster.client, .outputs = {{8}})->outputs;
        submit_steps(&loop, 1);
        sim_add_reference(loop.state, named);
        sim_release(named);
    }
    sim_run(loop.cluster.sim);
    ck_assert_uint_eq(counts_of(&loop).n_saved, 0);
    expect_value(&loop, loop.state);
    sim_finish(loop.cluster.sim);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("checkpoints");
    TCase *tests = test_case(suite, "checkpoints");
    tcase_add_loop_test(tests, a_chain_that_is_submitted_at_once_recovers_from_its_last_checkpoint,
                        0, 8);
    tcase_add_loop_test(tests, a_stencil_is_cut_across_and_its_large_constant_input_is_left_out, 0,
                        2);
    tcase_add_loop_test(tests, a_large_state_goes_to_the_disk_in_a_small_share_of_the_time, 0, 3);
    tcase_add_test(tests, a_state_that_is_slower_to_copy_than_to_make_is_not_saved);
    tcase_add_test(tests, a_state_that_names_other_objects_is_not_saved);
    tcase_add_test(tests, the_puts_that_a_loop_has_read_do_not_pile_up);
    tcase_add_test(tests, results_that_are_kept_along_the_way_hold_no_old_checkpoint);
    tcase_add_loop_test(tests, a_state_that_cannot_be_saved_keeps_its_lineage, 0, 3);
    tcase_add_loop_test(tests, a_death_at_any_point_of_a_save_loses_nothing, 1, 6);
    tcase_add_test(tests, a_saved_object_waits_for_a_worker_and_outlives_its_client);
    return suite;
}
