/* Where host objects and views are placed, and when they spill, in the simulator. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

#define UNIT (128 * KIB)

static struct small_cluster cluster;

static void finish(void)
{
    sim_finish(cluster.sim);
}

static struct sim_future *make_host_object(size_t size)
{
    struct sim_shape shape = {size, .is_sized_later = true, .is_on_host = true};
    struct sim_task *task = SUBMIT(cluster.client, .function = SIM_AT_HOME, .outputs = {shape});
    sim_run(cluster.sim);
    return task->outputs;
}

static void expect_success(const struct sim_future *future)
{
    sim_run(cluster.sim);
    ck_assert(future->is_settled);
    ck_assert_int_eq(future->status, CC_OK);
}

/* The host worker has more memory than the GPU, and still too little. */
START_TEST(a_host_object_that_is_larger_than_every_device_goes_to_a_cuda_worker)
{
    cluster = small_cluster_start(
        1, 1, (struct sim_worker_options){.device = CC_DEVICE_HOST, .memory_size = 2 * UNIT});
    struct sim_worker *with_gpu = sim_add_worker(
        cluster.sim, (struct sim_worker_options){.memory_size = UNIT, .host_limit = 8 * UNIT});
    sim_run(cluster.sim);
    struct sim_future *put =
        sim_put(cluster.client, (struct sim_shape){4 * UNIT, .is_on_host = true}, NULL);
    struct sim_task *reader = SUBMIT(cluster.client, .function = SIM_AT_HOME, .inputs = {put});
    expect_success(reader->outputs);
    ck_assert_ptr_eq(reader->worker, with_gpu);
    ck_assert_uint_eq(cluster.totals->peak_bytes_held, 0);
}
END_TEST

START_TEST(tasks_whose_host_inputs_do_not_fit_together_take_turns)
{
    cluster = small_cluster_start(
        1, 1, (struct sim_worker_options){.host_limit = 3 * UNIT, .n_threads = 4});
    struct sim_future *inputs[4];
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        inputs[i] = make_host_object(2 * UNIT);
    }
    struct sim_task *readers[COUNT_OF(inputs)];
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        readers[i] = SUBMIT(cluster.client, .function = SIM_AT_HOME, .inputs = {inputs[i]},
                            .duration = SECOND);
    }
    for (size_t i = 0; i < COUNT_OF(inputs); i++) {
        expect_success(readers[i]->outputs);
    }
    ck_assert_uint_eq(cluster.totals->n_host_blocks_past_limit, 0);

    struct sim_task *both =
        SUBMIT(cluster.client, .function = SIM_AT_HOME, .inputs = {inputs[0], inputs[1]});
    expect_success(both->outputs);
    ck_assert_uint_eq(cluster.totals->n_host_blocks_past_limit, 1);
}
END_TEST

/* The object is on the disk and cached on the device. Its last reader is launched before the
 * mapping for the get is opened. */
START_TEST(a_block_is_not_reused_while_its_object_is_pinned)
{
    cluster = small_cluster_start_with((struct sim_options){.seed = 1, .is_validated = true}, 1,
                                       (struct sim_worker_options){.host_limit = UNIT});
    struct sim_future *object = make_host_object(UNIT / 4);
    expect_success(SUBMIT(cluster.client, .inputs = {object})->outputs);
    make_host_object(UNIT);
    make_host_object(UNIT);
    ck_assert_uint_ne(cluster.totals->bytes_into[TIER_DISK], 0);
    sim_get(object);
    struct sim_task *last = SUBMIT(cluster.client, .inputs = {object}, .duration = SECOND);
    sim_release(object);
    expect_success(last->outputs);
}
END_TEST

START_TEST(a_view_is_made_again_from_a_parent_that_was_released)
{
    cluster = small_cluster_start(1, 1, (struct sim_worker_options){.host_limit = 8 * UNIT});
    struct sim_future *parent = make_host_object(4 * UNIT);
    struct sim_shape part = {UNIT, .is_sized_later = true, .viewed_input = 1, .offset = 1000};
    struct sim_future *view =
        SUBMIT(cluster.client, .function = SIM_AT_HOME, .inputs = {parent}, .outputs = {part})
            ->outputs;
    sim_release(parent);
    expect_success(view);
    sim_add_worker(cluster.sim, (struct sim_worker_options){.host_limit = 8 * UNIT});
    sim_end_worker(cluster.workers[0], SIM_DIE);
    sim_run(cluster.sim);
    sim_get(view);
    sim_run(cluster.sim);
    ck_assert_uint_eq(view->n_gets_done, 1);
    ck_assert_uint_eq(cluster.totals->n_views_shared, 2);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("homes");
    TCase *tests = test_case(suite, "homes");
    tcase_add_checked_fixture(tests, NULL, finish);
    tcase_add_test(tests, a_host_object_that_is_larger_than_every_device_goes_to_a_cuda_worker);
    tcase_add_test(tests, tasks_whose_host_inputs_do_not_fit_together_take_turns);
    tcase_add_test(tests, a_block_is_not_reused_while_its_object_is_pinned);
    tcase_add_test(tests, a_view_is_made_again_from_a_parent_that_was_released);
    return suite;
}
