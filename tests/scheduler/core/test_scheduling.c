/* Tests when and where tasks run, on a simulated cluster. All times are virtual. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

static struct small_cluster start(size_t n_workers)
{
    return small_cluster_start(1, n_workers, (struct sim_worker_options){0});
}

static int64_t now(const struct small_cluster *cluster)
{
    return sim_timeline(cluster->sim)->now;
}

START_TEST(a_consumer_is_sent_before_its_producer_finishes)
{
    struct small_cluster cluster = start(2);
    struct sim_task *producer = SUBMIT(cluster.client, .duration = SECOND, .outputs = {{8}},
                                       .workers = {cluster.workers[0]});
    struct sim_task *near = SUBMIT(cluster.client, .inputs = {producer->outputs});
    struct sim_task *far =
        SUBMIT(cluster.client, .inputs = {producer->outputs}, .workers = {cluster.workers[1]});
    sim_run(cluster.sim);
    ck_assert_int_lt(near->arrived_at, producer->ended_at);
    ck_assert_int_lt(far->arrived_at, producer->ended_at);
    ck_assert_int_lt(near->started_at - producer->ended_at, 10 * MICROSECOND);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(chains_stay_on_their_workers)
{
    enum { N_CHAINS = 4, LENGTH = 200 };
    static const int64_t durations[] = {5 * MICROSECOND, 200 * MICROSECOND, 50 * MILLISECOND};
    struct small_cluster cluster = start(N_CHAINS);
    struct sim_future *ends[N_CHAINS] = {NULL};
    for (size_t i = 0; i < (size_t)N_CHAINS * LENGTH; i++) {
        struct sim_future *input = ends[i % N_CHAINS];
        ends[i % N_CHAINS] = SUBMIT(cluster.client, .duration = durations[_i], .inputs = {input},
                                    .outputs = {{20 * KIB}})
                                 ->outputs;
        if (input != NULL) {
            sim_release(input);
        }
    }
    sim_run(cluster.sim);
    ck_assert_uint_eq(cluster.totals->bytes_moved, 0);
    for (size_t i = 0; i < N_CHAINS; i++) {
        for (size_t j = 0; j < i; j++) {
            ck_assert_ptr_ne(ends[i]->task->worker, ends[j]->task->worker);
        }
    }
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(tasks_that_run_one_by_one_stay_on_a_worker_only_if_they_are_brief_and_small)
{
    enum { N_WORKERS = 4, N_TO_LEARN = 20, N_TASKS = 20 };
    static const struct sim_task_options kinds[] = {
        {.duration = 5 * MICROSECOND, .outputs = {{8}}},
        {.duration = MILLISECOND, .outputs = {{8}}},
        {.duration = 5 * MICROSECOND, .outputs = {{2 * MIB}}}};
    struct small_cluster cluster = start(N_WORKERS);
    const struct sim_worker *last = NULL;
    size_t n_moves = 0;
    for (size_t i = 0; i < N_TO_LEARN + N_TASKS; i++) {
        const struct sim_task *task = sim_submit(cluster.client, kinds[_i]);
        sim_run(cluster.sim);
        n_moves += i >= N_TO_LEARN && task->worker != last;
        last = task->worker;
    }
    ck_assert(_i == 0 ? n_moves == 0 : n_moves >= N_TASKS / 2);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_task_goes_to_its_largest_input)
{
    struct small_cluster cluster = start(4);
    struct sim_future *inputs[4];
    for (int i = 0; i < 4; i++) {
        inputs[i] = sim_put(cluster.client, (struct sim_shape){i == _i ? 8 * MIB : 100 * KIB},
                            (struct sim_worker *[SIM_MAX_CHOSEN_WORKERS]){cluster.workers[i]});
    }
    struct sim_task *task =
        SUBMIT(cluster.client, .inputs = {inputs[0], inputs[1], inputs[2], inputs[3]});
    sim_run(cluster.sim);
    ck_assert_ptr_eq(task->worker, cluster.workers[_i]);
    sim_finish(cluster.sim);
}
END_TEST

/* Each task pairs a large object of one worker with a small one of the other. */
START_TEST(tasks_that_stay_with_their_inputs_move_only_the_small_ones)
{
    enum { N_PAIRS = 8 };
    struct small_cluster cluster = start(2);
    struct sim_task *pairs[N_PAIRS];
    for (size_t i = 0; i < N_PAIRS; i++) {
        struct sim_task *small = SUBMIT(cluster.client, .workers = {cluster.workers[1]},
                                        .outputs = {{100 * KIB, .is_sized_later = true}});
        struct sim_task *large =
            SUBMIT(cluster.client, .duration = MILLISECOND, .workers = {cluster.workers[0]},
                   .outputs = {{2 * MIB, .is_sized_later = true}});
        pairs[i] = SUBMIT(cluster.client, .function = SIM_REDUCE, .duration = 5 * MILLISECOND,
                          .inputs = {small->outputs, large->outputs}, .stays_with_inputs = true);
    }
    sim_run(cluster.sim);
    for (size_t i = 0; i < N_PAIRS; i++) {
        ck_assert_ptr_eq(pairs[i]->worker, cluster.workers[0]);
    }
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_task_that_stays_with_a_small_input_does_not_wait_out_a_long_task)
{
    struct small_cluster cluster = start(2);
    struct sim_task *input =
        SUBMIT(cluster.client, .outputs = {{100 * KIB}}, .workers = {cluster.workers[0]});
    sim_run(cluster.sim);
    struct sim_task *long_task =
        SUBMIT(cluster.client, .duration = 10 * SECOND, .workers = {cluster.workers[0]});
    struct sim_task *task =
        SUBMIT(cluster.client, .inputs = {input->outputs}, .stays_with_inputs = true);
    sim_run(cluster.sim);
    ck_assert_int_lt(task->ended_at, long_task->ended_at);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_task_follows_the_producer_that_ends_last)
{
    struct small_cluster cluster = start(2);
    struct sim_task *early =
        SUBMIT(cluster.client, .outputs = {{8}}, .workers = {cluster.workers[0]});
    sim_run(cluster.sim);
    struct sim_task *late = SUBMIT(cluster.client, .function = SIM_REDUCE, .duration = MILLISECOND,
                                   .outputs = {{8}}, .workers = {cluster.workers[1]});
    struct sim_task *task = SUBMIT(cluster.client, .inputs = {early->outputs, late->outputs});
    sim_run(cluster.sim);
    ck_assert_ptr_eq(task->worker, late->worker);
    sim_finish(cluster.sim);
}
END_TEST

/* All producers are submitted before any reducer, which is the worst order for memory. Workers that
 * are there meanwhile may get a window of producers before the scheduler has read a reducer. */
static size_t peak_of_chains(uint64_t seed, size_t n_chains, int64_t duration,
                             bool do_workers_join_late)
{
    static struct sim_task *producers[4000];
    struct small_cluster cluster =
        small_cluster_start(seed, do_workers_join_late ? 0 : 4, (struct sim_worker_options){0});
    for (size_t i = 0; i < n_chains; i++) {
        producers[i] = SUBMIT(cluster.client, .duration = duration, .outputs = {{64 * KIB}});
    }
    for (size_t i = 0; i < n_chains; i++) {
        SUBMIT(cluster.client, .function = SIM_REDUCE, .duration = duration,
               .inputs = {producers[i]->outputs});
        sim_release(producers[i]->outputs);
    }
    sim_run(cluster.sim);
    for (size_t i = 0; do_workers_join_late && i < 4; i++) {
        sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    }
    sim_run(cluster.sim);
    size_t n_objects = cluster.totals->peak_bytes_held / (64 * KIB);
    sim_finish(cluster.sim);
    return n_objects;
}

/* A peak depends on the messages' random delays, so both sizes get as many chains in all. */
START_TEST(graphs_run_depth_first_so_memory_does_not_grow_with_them)
{
    static const int64_t durations[] = {100 * MICROSECOND, 10 * MILLISECOND};
    size_t peak = 0;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        size_t of_seed = peak_of_chains(seed, 1000, durations[_i], true);
        peak = MAX(peak, of_seed);
    }
    ck_assert_uint_le(peak, 40);
    ck_assert_uint_le(peak_of_chains(1, 4000, durations[_i], true), peak + peak / 4);
    ck_assert_uint_le(peak_of_chains(1, 4000, durations[_i], false), 40);
}
END_TEST

START_TEST(tasks_in_order_run_as_they_were_submitted_whatever_their_depth)
{
    bool is_in_order = _i == 1;
    struct small_cluster cluster = start(0);
    struct sim_task *root = SUBMIT(cluster.client, .duration = SECOND, .is_in_order = is_in_order);
    struct sim_task *other_root =
        SUBMIT(cluster.client, .duration = SECOND, .is_in_order = is_in_order);
    struct sim_task *reader = SUBMIT(cluster.client, .inputs = {root->outputs}, .duration = SECOND,
                                     .is_in_order = is_in_order);
    sim_run(cluster.sim);
    sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    sim_run(cluster.sim);
    ck_assert((other_root->started_at < reader->started_at) == is_in_order);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(the_window_of_a_lone_worker_stays_wide_to_the_end)
{
    struct small_cluster cluster = start(1);
    struct sim_task *tasks[40];
    for (size_t round = 0; round < 2; round++) {
        for (size_t i = 0; i < COUNT_OF(tasks); i++) {
            tasks[i] = SUBMIT(cluster.client, .duration = 100 * MICROSECOND);
        }
        sim_run(cluster.sim);
    }
    ck_assert_int_lt(tasks[COUNT_OF(tasks) - 1]->arrived_at, tasks[0]->ended_at);
    sim_finish(cluster.sim);
}
END_TEST

static size_t peak_window(size_t n_tasks, int64_t duration, size_t output_size, bool keeps)
{
    struct small_cluster cluster =
        small_cluster_start(1, 2, (struct sim_worker_options){.memory_size = 8 * MIB});
    for (size_t i = 0; i < n_tasks; i++) {
        struct sim_task *task =
            SUBMIT(cluster.client, .duration = duration, .outputs = {{output_size}});
        if (!keeps) {
            sim_release(task->outputs);
        }
    }
    sim_run(cluster.sim);
    size_t peak = cluster.totals->peak_window;
    sim_finish(cluster.sim);
    return peak;
}

START_TEST(windows_are_bounded_in_time_bytes_and_tasks)
{
    ck_assert_uint_le(peak_window(100, SECOND, 0, false), 5);
    ck_assert_uint_le(peak_window(1000, 100 * MICROSECOND, 0, false), 51);
    ck_assert_uint_le(peak_window(1000, MICROSECOND, 64 * KIB, true), MIB / (64 * KIB));
    ck_assert_uint_le(peak_window(1000, MICROSECOND, 64 * KIB, false), 4 * MIB / (64 * KIB));
    size_t widest = peak_window(40000, 100, 0, false);
    ck_assert_uint_le(widest, 8192);
    ck_assert_uint_ge(widest, 1000);
}
END_TEST

/* Each task lasts a twentieth of a round trip to the scheduler. The tasks are independent, or
 * form one chain. */
START_TEST(windows_are_wide_enough_to_keep_a_device_busy_with_short_tasks)
{
    enum { N_TASKS = 10000 };
    const int64_t duration = 3 * MICROSECOND;
    struct small_cluster cluster = start(1);
    int64_t submitted_at = now(&cluster);
    struct sim_future *last = NULL;
    for (size_t i = 0; i < N_TASKS; i++) {
        last = SUBMIT(cluster.client, .duration = duration, .inputs = {_i != 0 ? last : NULL})
                   ->outputs;
    }
    sim_run(cluster.sim);
    ck_assert_int_lt(last->task->ended_at - submitted_at, N_TASKS * duration + 500 * MICROSECOND);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(higher_priorities_go_first)
{
    enum { N_TASKS = 60, N_PRIORITIES = 3 };
    struct small_cluster cluster = start(1);
    struct sim_task *tasks[N_TASKS];
    for (int i = 0; i < N_TASKS; i++) {
        tasks[i] =
            SUBMIT(cluster.client, .duration = MILLISECOND, .priority = i % N_PRIORITIES - 1);
    }
    sim_run(cluster.sim);
    for (size_t i = 0; i < N_TASKS; i++) {
        for (size_t j = 0; j < N_TASKS; j++) {
            int lead = tasks[i]->options.priority - tasks[j]->options.priority;
            if (lead > 0 || (lead == 0 && i < j)) {
                ck_assert_int_lt(tasks[i]->started_at, tasks[j]->started_at);
            }
        }
    }
    sim_finish(cluster.sim);
}
END_TEST

/* The first client has a second of urgent work. Either client's tasks may be bound to one
 * worker. */
START_TEST(a_busy_client_does_not_starve_another)
{
    struct small_cluster cluster = start(2);
    struct sim_client *other = sim_add_client(cluster.sim);
    for (size_t i = 0; i < 2000; i++) {
        SUBMIT(cluster.client, .duration = MILLISECOND, .priority = 100,
               .workers = {(_i & 1) != 0 ? cluster.workers[0] : NULL});
    }
    sim_run_for(cluster.sim, 50 * MILLISECOND);
    int64_t submitted_at = now(&cluster);
    struct sim_task *last = NULL;
    for (size_t i = 0; i < 10; i++) {
        last = SUBMIT(other, .duration = MILLISECOND,
                      .workers = {(_i & 2) != 0 ? cluster.workers[0] : NULL});
    }
    sim_run(cluster.sim);
    ck_assert_int_lt(last->ended_at - submitted_at, 40 * MILLISECOND);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(a_worker_whose_window_only_waits_still_gets_a_root)
{
    struct small_cluster cluster = start(2);
    struct sim_task *slow =
        SUBMIT(cluster.client, .duration = SECOND, .workers = {cluster.workers[0]});
    for (size_t i = 0; i < 2000; i++) {
        SUBMIT(cluster.client, .function = SIM_REDUCE, .duration = MILLISECOND,
               .inputs = {slow->outputs}, .workers = {cluster.workers[1]});
    }
    sim_run_for(cluster.sim, 10 * MILLISECOND);
    struct sim_task *root = SUBMIT(cluster.client, .duration = MILLISECOND,
                                   .workers = {_i != 0 ? cluster.workers[1] : NULL});
    sim_run_for(cluster.sim, 10 * MILLISECOND);
    ck_assert_int_ne(root->ended_at, 0);
    sim_run(cluster.sim);
    ck_assert_uint_le(cluster.totals->peak_window, 30);
    sim_finish(cluster.sim);
}
END_TEST

START_TEST(tasks_behind_a_long_one_move_with_their_dependents)
{
    struct small_cluster cluster = start(1);
    struct sim_task *slow = SUBMIT(cluster.client, .duration = SECOND);
    struct sim_task *first = SUBMIT(cluster.client, .duration = MILLISECOND, .outputs = {{8}});
    struct sim_task *second =
        SUBMIT(cluster.client, .duration = MILLISECOND, .inputs = {first->outputs});
    for (size_t i = 0; i < 10; i++) {
        SUBMIT(cluster.client, .duration = MILLISECOND);
    }
    sim_run_for(cluster.sim, 10 * MILLISECOND);
    ck_assert_int_ne(second->arrived_at, 0);
    struct sim_worker *late = sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    sim_run(cluster.sim);
    ck_assert_ptr_eq(second->worker, late);
    ck_assert_int_lt(second->ended_at, slow->ended_at);
    sim_finish(cluster.sim);
}
END_TEST

enum graph_ending { ENDING_CANCEL, ENDING_RELEASE, ENDING_FAILURE, N_ENDINGS };

/* Chains of two tasks lead to a sum. One root has a second reader, and one task has no flag. */
START_TEST(a_graph_stops_when_its_result_is_given_up)
{
    enum { N_CHAINS = SIM_MAX_INPUTS - 1 };
    struct small_cluster cluster = start(2);
    struct sim_task *gate = SUBMIT(cluster.client, .duration = 100 * MILLISECOND);
    struct sim_task *failing =
        SUBMIT(cluster.client, .function = SIM_BLOCKING, .n_failures = _i == ENDING_FAILURE);
    struct sim_task_options sum = {.inputs = {failing->outputs}, .cancels_if_unused = true};
    struct sim_task *roots[N_CHAINS];
    for (size_t i = 0; i < N_CHAINS; i++) {
        roots[i] =
            SUBMIT(cluster.client, .inputs = {gate->outputs}, .workers = {cluster.workers[1]},
                   .function = SIM_BLOCKING, .cancels_if_unused = i != 1);
        sum.inputs[i + 1] =
            SUBMIT(cluster.client, .inputs = {roots[i]->outputs}, .cancels_if_unused = true)
                ->outputs;
    }
    struct sim_task *other = SUBMIT(cluster.client, .inputs = {roots[0]->outputs});
    struct sim_task *end = sim_submit(cluster.client, sum);
    for (size_t i = 0; i < N_CHAINS; i++) {
        sim_release(roots[i]->outputs);
        sim_release(sum.inputs[i + 1]);
    }
    sim_run_for(cluster.sim, 10 * MILLISECOND);
    if (_i == ENDING_CANCEL) {
        sim_cancel(end->outputs);
    } else if (_i == ENDING_RELEASE) {
        sim_release(end->outputs);
    }
    sim_run(cluster.sim);
    for (size_t i = 0; i < N_CHAINS; i++) {
        ck_assert_int_eq(roots[i]->ended_at != 0, i < 2);
        ck_assert_int_eq(sum.inputs[i + 1]->task->ended_at, 0);
    }
    ck_assert_int_ne(other->ended_at, 0);
    sim_finish(cluster.sim);
}
END_TEST

/* The scheduler gives the metadata to later clients, and with the bytes of a checkpoint. */
START_TEST(an_object_that_is_made_again_is_described_as_it_is_now)
{
    struct small_cluster cluster = small_cluster_start(1, 1, (struct sim_worker_options){0});
    struct sim_client *other = sim_add_client(cluster.sim);
    struct sim_future *future =
        SUBMIT(cluster.client, .outputs = {{100, 8, .is_sized_later = true}})->outputs;
    sim_run(cluster.sim);
    future->shape.metadata_size = _i == 0 ? 16 : 0;
    sim_end_worker(cluster.workers[0], SIM_DIE);
    sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    sim_get(future);
    sim_run(cluster.sim);
    ck_assert_uint_eq(cluster.totals->n_reruns, 1);
    struct sim_future *imported = sim_hand_over(future, other);
    sim_get(imported);
    sim_run(cluster.sim);
    ck_assert_uint_eq(imported->n_gets_done, 1);
    sim_finish(cluster.sim);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("scheduling");
    TCase *tests = test_case(suite, "scheduling");
    tcase_add_test(tests, a_consumer_is_sent_before_its_producer_finishes);
    tcase_add_loop_test(tests, chains_stay_on_their_workers, 0, 3);
    tcase_add_loop_test(
        tests, tasks_that_run_one_by_one_stay_on_a_worker_only_if_they_are_brief_and_small, 0, 3);
    tcase_add_loop_test(tests, a_task_goes_to_its_largest_input, 0, 4);
    tcase_add_test(tests, tasks_that_stay_with_their_inputs_move_only_the_small_ones);
    tcase_add_test(tests, a_task_that_stays_with_a_small_input_does_not_wait_out_a_long_task);
    tcase_add_test(tests, a_task_follows_the_producer_that_ends_last);
    tcase_add_loop_test(tests, tasks_in_order_run_as_they_were_submitted_whatever_their_depth, 0,
                        2);
    tcase_add_test(tests, the_window_of_a_lone_worker_stays_wide_to_the_end);
    tcase_add_loop_test(tests, graphs_run_depth_first_so_memory_does_not_grow_with_them, 0, 2);
    tcase_add_test(tests, windows_are_bounded_in_time_bytes_and_tasks);
    tcase_add_loop_test(tests, windows_are_wide_enough_to_keep_a_device_busy_with_short_tasks, 0,
                        2);
    tcase_add_test(tests, higher_priorities_go_first);
    tcase_add_loop_test(tests, a_busy_client_does_not_starve_another, 0, 4);
    tcase_add_loop_test(tests, a_worker_whose_window_only_waits_still_gets_a_root, 0, 2);
    tcase_add_test(tests, tasks_behind_a_long_one_move_with_their_dependents);
    tcase_add_loop_test(tests, a_graph_stops_when_its_result_is_given_up, 0, N_ENDINGS);
    tcase_add_loop_test(tests, an_object_that_is_made_again_is_described_as_it_is_now, 0, 2);
    return suite;
}
