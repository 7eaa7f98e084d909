/* Tests of tasks that wait for tasks, on a simulated cluster. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

static struct small_cluster start(int seed, size_t n_workers, struct sim_worker_options options)
{
    return small_cluster_start_with(
        (struct sim_options){.seed = (uint64_t)seed, .allowed_failures = 3}, n_workers, options);
}

static void finish(struct small_cluster cluster, struct sim_task *const *tasks, size_t count)
{
    sim_run(cluster.sim);
    for (size_t i = 0; i < count; i++) {
        ck_assert(tasks[i]->outputs->is_settled);
        ck_assert_int_eq(tasks[i]->outputs->status, CC_OK);
    }
    sim_finish(cluster.sim);
}

/* The leaves of the second run are on the stream, so they take no slot from the other roots. */
START_TEST(a_thousand_parents_need_few_threads)
{
    enum { WIDTH = 1000 };
    struct small_cluster cluster = start(1, 1, (struct sim_worker_options){0});
    struct sim_tree tree = {2, 2, .leaf = _i == 0 ? SIM_BLOCKING : SIM_MAP,
                            .leaf_duration = MILLISECOND};
    static struct sim_task *roots[WIDTH];
    for (size_t i = 0; i < WIDTH; i++) {
        roots[i] = SUBMIT(cluster.client, SIM_BLOCKING, 10 * MICROSECOND, .tree = tree);
    }
    sim_run(cluster.sim);
    ck_assert_uint_le(cluster.totals->peak_threads, _i == 0 ? 16 : 60);
    ck_assert_int_lt(roots[WIDTH - 1]->ended_at, MILLISECOND * 2 * WIDTH * 4);
    finish(cluster, roots, WIDTH);
}

START_TEST(children_spread_over_the_cluster)
{
    struct small_cluster cluster = start(_i, 4, (struct sim_worker_options){0});
    struct sim_task *root = SUBMIT(cluster.client, SIM_BLOCKING,
                                   .tree = {2, 8, .leaf = SIM_BLOCKING, .leaf_duration = SECOND});
    sim_run(cluster.sim);
    ck_assert_int_lt(root->ended_at, 64 / 4 * SECOND + 2 * SECOND);
    finish(cluster, &root, 1);
}

START_TEST(readers_of_a_parent_that_fill_the_window_do_not_keep_its_children_out)
{
    struct small_cluster cluster = start(_i, 1, (struct sim_worker_options){0});
    struct sim_task *tasks[50] = {
        SUBMIT(cluster.client, SIM_BLOCKING, .tree = {3, 2, .leaf = SIM_BLOCKING})};
    for (size_t i = 1; i < COUNT_OF(tasks); i++) {
        tasks[i] = SUBMIT(cluster.client, SIM_BLOCKING, .inputs = {tasks[0]->outputs});
    }
    finish(cluster, tasks, COUNT_OF(tasks));
}

/* Three roots at once would leave no room for any child. */
START_TEST(siblings_leave_the_memory_to_the_children)
{
    struct small_cluster cluster =
        start(_i, 1, (struct sim_worker_options){.memory_size = 100 * KIB, .n_threads = 1});
    struct sim_tree tree = {1, 2, {30 * KIB}, SIM_MAP, .leaf_duration = 10 * SECOND};
    struct sim_task *roots[10];
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        roots[i] = SUBMIT(cluster.client, SIM_BLOCKING, .outputs = {{30 * KIB}}, .tree = tree);
    }
    finish(cluster, roots, COUNT_OF(roots));
}

START_TEST(a_task_that_is_held_back_starts_when_a_seceded_one_waits_for_it)
{
    struct small_cluster cluster = start(
        _i, 1, (struct sim_worker_options){.memory_size = 100 * KIB, .memory_limit = 50 * KIB});
    struct sim_task *tasks[2] = {0};
    tasks[0] = SUBMIT(cluster.client, SIM_BLOCKING, .outputs = {{40 * KIB}}, .awaited = &tasks[1]);
    sim_run_for(cluster.sim, SECOND);
    tasks[1] = SUBMIT(cluster.client, SIM_BLOCKING, .outputs = {{40 * KIB}});
    sim_run_for(cluster.sim, SECOND);
    ck_assert_int_eq(tasks[1]->started_at, 0);
    finish(cluster, tasks, COUNT_OF(tasks));
}

START_TEST(a_parent_is_not_blamed_for_a_deadly_task_beside_it)
{
    struct small_cluster cluster = start(_i, 1, (struct sim_worker_options){0});
    struct sim_task *other = NULL;
    struct sim_task *parent = SUBMIT(cluster.client, SIM_BLOCKING, .awaited = &other);
    sim_run_for(cluster.sim, SECOND);
    struct sim_task *deadly = SUBMIT(cluster.client, SIM_BLOCKING, .crash = SIM_ABORTS);
    sim_run_for(cluster.sim, 10 * SECOND);
    ck_assert_int_eq(deadly->outputs->status, CC_ERROR_LOST);
    other = SUBMIT(cluster.client, SIM_BLOCKING);
    finish(cluster, &parent, 1);
}

/* The suspect needs a worker whose tasks all wait. The last one says so again after one has failed.
 */
START_TEST(a_suspect_runs_beside_a_parent_once_its_own_reader_has_come_back)
{
    struct small_cluster cluster = start(_i, 1, (struct sim_worker_options){0});
    struct sim_worker *last = cluster.workers[0];
    struct sim_task *suspect = NULL;
    struct sim_task *tasks[3] = {SUBMIT(cluster.client, SIM_BLOCKING, .awaited = &suspect)};
    tasks[1] = SUBMIT(cluster.client, .inputs = {tasks[0]->outputs});
    struct sim_task *busy = SUBMIT(cluster.client, .duration = SECOND);
    struct sim_worker *doomed = sim_add_worker(cluster.sim, (struct sim_worker_options){0});
    sim_run_for(cluster.sim, SECOND / 2);
    suspect = SUBMIT(cluster.client, .duration = 10 * SECOND);
    tasks[2] = SUBMIT(cluster.client, .inputs = {suspect->outputs}, .workers = {last});
    sim_delay_worker(last, false, 5 * SECOND);
    sim_run_for(cluster.sim, 2 * SECOND);
    ck_assert(busy->worker == last && suspect->worker == doomed);
    sim_end_worker(doomed, SIM_FREEZE);
    finish(cluster, tasks, COUNT_OF(tasks));
}

START_TEST(an_immediate_task_does_not_wait_for_those_before_it)
{
    struct small_cluster cluster = start(_i, 1, (struct sim_worker_options){0});
    struct sim_task *tasks[20];
    for (size_t i = 1; i < COUNT_OF(tasks); i++) {
        tasks[i] = SUBMIT(cluster.client, SIM_BLOCKING, 10 * SECOND, .priority = 1);
    }
    sim_run_for(cluster.sim, SECOND);
    tasks[0] = SUBMIT(cluster.client, SIM_BLOCKING, .is_immediate = true);
    sim_run_for(cluster.sim, SECOND);
    ck_assert(tasks[0]->outputs->is_settled);
    finish(cluster, tasks, COUNT_OF(tasks));
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("nested tasks");
    TCase *tests = test_case(suite, "nested tasks");
    tcase_add_loop_test(tests, a_thousand_parents_need_few_threads, 0, 2);
    tcase_add_loop_test(tests, children_spread_over_the_cluster, 1, 4);
    tcase_add_loop_test(
        tests, readers_of_a_parent_that_fill_the_window_do_not_keep_its_children_out, 1, 4);
    tcase_add_loop_test(tests, siblings_leave_the_memory_to_the_children, 1, 4);
    tcase_add_loop_test(tests, a_task_that_is_held_back_starts_when_a_seceded_one_waits_for_it, 1,
                        4);
    tcase_add_loop_test(tests, a_parent_is_not_blamed_for_a_deadly_task_beside_it, 1, 4);
    tcase_add_loop_test(tests, an_immediate_task_does_not_wait_for_those_before_it, 1, 4);
    tcase_add_loop_test(tests, a_suspect_runs_beside_a_parent_once_its_own_reader_has_come_back, 1,
                        4);
    return suite;
}
