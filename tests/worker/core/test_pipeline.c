/* How far pipelined jobs run ahead of the device, in the simulator. All times are virtual. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

#define OBJECT_SIZE (16 * KIB)

enum { N_LINKS = 400, N_WARM_LINKS = 200, OBJECTS_IN_LIMIT = 64 };

static struct small_cluster start(size_t memory_size)
{
    return small_cluster_start(
        1, 1, (struct sim_worker_options){.is_pipelined = true, .memory_size = memory_size});
}

/* Runs a chain of such tasks, and returns how long the device idled once their time was known. */
static int64_t run_chain(const struct small_cluster *cluster, struct sim_task_options options)
{
    struct sim_task *links[N_LINKS];
    for (size_t i = 0; i < N_LINKS; i++) {
        links[i] = sim_submit(cluster->client, options);
        if (options.inputs[0] != NULL) {
            sim_release(options.inputs[0]);
        }
        options.inputs[0] = links[i]->outputs;
    }
    sim_get(options.inputs[0]);
    sim_run(cluster->sim);
    ck_assert_uint_eq(options.inputs[0]->n_gets_done, 1);
    int64_t idle = 0;
    for (size_t i = N_WARM_LINKS; i < N_LINKS; i++) {
        idle += links[i]->started_at - links[i - 1]->ended_at;
    }
    return idle;
}

START_TEST(the_device_does_not_idle_within_a_chain)
{
    static const int64_t durations[] = {100 * MICROSECOND, 10 * MILLISECOND};
    struct small_cluster cluster = start(0);
    struct sim_task_options link = {SIM_BLOCKING, durations[_i],
                                    .outputs = {{8, .is_sized_later = true}}};
    ck_assert_int_eq(run_chain(&cluster, link), 0);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_chain_runs_no_further_ahead_than_an_eighth_of_the_memory)
{
    struct small_cluster cluster = start(OBJECTS_IN_LIMIT * OBJECT_SIZE);
    run_chain(&cluster,
              (struct sim_task_options){SIM_BLOCKING, 100 * MICROSECOND,
                                        .outputs = {{OBJECT_SIZE, .is_sized_later = true}}});
    ck_assert_uint_le(cluster.totals->peak_bytes_held / OBJECT_SIZE, OBJECTS_IN_LIMIT / 8 + 3);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_reader_takes_a_live_value_whose_producer_is_still_in_the_pipeline)
{
    struct small_cluster cluster = start(0);
    struct sim_shape live = {8, .is_sized_later = true, .is_on_host = true, .is_live = true};
    run_chain(&cluster,
              (struct sim_task_options){SIM_VALUES, 100 * MICROSECOND, .outputs = {live}});
    ck_assert_uint_ge(cluster.totals->n_jobs_overlapped, N_LINKS - N_WARM_LINKS);
    ck_assert_uint_ge(cluster.totals->n_inputs_taken, N_LINKS / 2);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(nothing_starts_behind_a_long_task_so_the_next_can_be_cancelled)
{
    struct small_cluster cluster = start(0);
    const struct sim_task_options slow = {SIM_BLOCKING, SECOND};
    sim_submit(cluster.client, slow);
    sim_run(cluster.sim);
    const struct sim_task *running = sim_submit(cluster.client, slow);
    struct sim_task *next = sim_submit(cluster.client, slow);
    sim_run_for(cluster.sim, SECOND / 2);
    ck_assert(running->started_at != 0 && next->arrived_at != 0);
    sim_cancel(next->outputs);
    sim_run(cluster.sim);
    ck_assert_uint_eq(next->n_calls, 0);
    sim_finish(cluster.sim);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pipeline");
    TCase *tests = test_case(suite, "pipeline");
    tcase_add_loop_test(tests, the_device_does_not_idle_within_a_chain, 0, 2);
    tcase_add_test(tests, a_chain_runs_no_further_ahead_than_an_eighth_of_the_memory);
    tcase_add_test(tests, a_reader_takes_a_live_value_whose_producer_is_still_in_the_pipeline);
    tcase_add_test(tests, nothing_starts_behind_a_long_task_so_the_next_can_be_cancelled);
    return suite;
}
