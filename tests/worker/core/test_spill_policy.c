/* What a worker spills and reloads, and when, in the simulator. All times are virtual. */
#include "tests/simulator/small_cluster.h"
#include "tests/support/support.h"

#define OBJECT_SIZE (64 * KIB)
#define COPY_TIME MILLISECOND
#define N_FITTING ((size_t)32)
#define N_OBJECTS ((size_t)48)
#define N_PASSES ((size_t)5)

static struct small_cluster cluster;
static struct sim_future *objects[N_OBJECTS];

static void start(size_t n_workers, bool is_just_in_time)
{
    cluster = small_cluster_start(
        1, n_workers,
        (struct sim_worker_options){.memory_size = N_FITTING * OBJECT_SIZE,
                                    .host_limit = 4 * N_OBJECTS * OBJECT_SIZE,
                                    .mebibyte_time = COPY_TIME * (int64_t)(MIB / OBJECT_SIZE),
                                    .is_just_in_time = is_just_in_time});
}

/* Makes more objects than the device holds, so that the first ones end up on the host. */
static void make_objects(void)
{
    for (size_t i = 0; i < N_OBJECTS; i++) {
        objects[i] = SUBMIT(cluster.client, .outputs = {{OBJECT_SIZE}})->outputs;
        sim_run(cluster.sim);
    }
}

static size_t n_moved_into(enum tier tier)
{
    return cluster.totals->bytes_into[tier] / OBJECT_SIZE;
}

static int64_t now(void)
{
    return sim_timeline(cluster.sim)->now;
}

static void finish(void)
{
    sim_finish(cluster.sim);
}

/* The client waits after each task, after each pass, or only at the end. */
START_TEST(a_cyclic_scan_reloads_about_what_does_not_fit)
{
    start(1, false);
    make_objects();
    for (size_t i = 0; i < N_PASSES * N_OBJECTS; i++) {
        SUBMIT(cluster.client, .duration = COPY_TIME / 10, .inputs = {objects[i % N_OBJECTS]});
        if (_i == 0 || (_i == 1 && (i + 1) % N_OBJECTS == 0)) {
            sim_run(cluster.sim);
        }
    }
    sim_run(cluster.sim);
    ck_assert_uint_le(n_moved_into(TIER_DEVICE), N_PASSES * (N_OBJECTS - N_FITTING + 4));
    ck_assert_uint_le(n_moved_into(TIER_HOST), N_OBJECTS);
}
END_TEST

/* Each task needs the one before it, so that they cannot be reordered. With the longer tasks the
 * device has more to do than the bus. */
START_TEST(a_scan_takes_the_time_of_the_bus_or_of_the_device_and_not_their_sum)
{
    int64_t duration = _i == 0 ? COPY_TIME / 10 : COPY_TIME;
    start(1, false);
    make_objects();
    int64_t started_at = now();
    struct sim_future *sum = NULL;
    for (size_t i = 0; i < N_PASSES * N_OBJECTS; i++) {
        sum = SUBMIT(cluster.client, .duration = duration, .inputs = {objects[i % N_OBJECTS], sum})
                  ->outputs;
    }
    sim_run(cluster.sim);
    int64_t bus_time = (int64_t)n_moved_into(TIER_DEVICE) * COPY_TIME;
    int64_t device_time = (int64_t)(N_PASSES * N_OBJECTS) * duration;
    ck_assert_uint_le(n_moved_into(TIER_DEVICE), N_PASSES * (N_OBJECTS - N_FITTING) * 3 / 2);
    ck_assert_int_le(now() - started_at, MAX(bus_time, device_time) * 5 / 4);
}
END_TEST

START_TEST(a_few_objects_in_steady_use_displace_those_that_are_never_read)
{
    size_t n_in_use = 4;
    start(1, false);
    make_objects();
    for (size_t i = 0; i < 20 * n_in_use; i++) {
        SUBMIT(cluster.client, .inputs = {objects[i % n_in_use]});
        sim_run(cluster.sim);
    }
    ck_assert_uint_le(n_moved_into(TIER_DEVICE), 3 * n_in_use);
}
END_TEST

/* Every third step of the chain needs the whole device. */
START_TEST(inputs_of_a_distant_task_do_not_go_back_and_forth)
{
    start(1, false);
    make_objects();
    struct sim_future *gate =
        SUBMIT(cluster.client, .function = SIM_BLOCKING, .duration = SECOND)->outputs;
    SUBMIT(cluster.client, .inputs = {objects[0], objects[1], objects[2], objects[3], gate});
    sim_run_for(cluster.sim, 20 * COPY_TIME);
    struct sim_future *end = NULL;
    for (size_t i = 0; i < 60; i++) {
        struct sim_future *input = end;
        end = SUBMIT(cluster.client, .function = SIM_REDUCE, .duration = 10 * COPY_TIME,
                     .inputs = {input}, .outputs = {{i % 3 == 0 ? N_FITTING * OBJECT_SIZE : 0}})
                  ->outputs;
        if (input != NULL) {
            sim_release(input);
        }
    }
    sim_run(cluster.sim);
    ck_assert_uint_le(n_moved_into(TIER_DEVICE), 8);
}
END_TEST

/* The arrival and the second task both wait for the running job to end. */
START_TEST(nothing_is_loaded_early_into_room_that_an_arrival_is_waiting_for)
{
    start(1, false);
    make_objects();
    SUBMIT(cluster.client, .function = SIM_BLOCKING, .duration = SECOND,
           .outputs = {{N_FITTING / 2 * OBJECT_SIZE}});
    sim_run_for(cluster.sim, SECOND / 10);
    SUBMIT(cluster.client, .function = SIM_BLOCKING, .inputs = {objects[0], objects[1]});
    sim_run_for(cluster.sim, SECOND / 10);
    struct sim_worker *holders[SIM_MAX_CHOSEN_WORKERS] = {cluster.workers[0]};
    sim_put(cluster.client, (struct sim_shape){N_FITTING * 3 / 4 * OBJECT_SIZE}, holders);
    sim_run(cluster.sim);
    ck_assert_uint_le(n_moved_into(TIER_DEVICE), 4);
}
END_TEST

START_TEST(surplus_replicas_are_dropped_and_not_written)
{
    start(3, false);
    for (size_t i = 0; i < N_OBJECTS; i++) {
        objects[i] =
            SUBMIT(cluster.client, .outputs = {{OBJECT_SIZE}}, .workers = {cluster.workers[i % 2]})
                ->outputs;
        SUBMIT(cluster.client, .inputs = {objects[i]}, .workers = {cluster.workers[2]});
        sim_run(cluster.sim);
    }
    ck_assert_uint_eq(cluster.totals->bytes_moved, N_OBJECTS * OBJECT_SIZE);
    ck_assert_uint_eq(n_moved_into(TIER_HOST) + n_moved_into(TIER_DISK), 0);
}
END_TEST

START_TEST(an_input_comes_back_early_unless_unspilling_is_just_in_time)
{
    bool is_just_in_time = _i != 0;
    start(1, is_just_in_time);
    make_objects();
    struct sim_task *gate = SUBMIT(cluster.client, .function = SIM_BLOCKING, .duration = SECOND);
    SUBMIT(cluster.client, .inputs = {objects[0], gate->outputs});
    sim_run_for(cluster.sim, SECOND / 2);
    ck_assert_uint_eq(n_moved_into(TIER_DEVICE), is_just_in_time ? 0 : 1);
    sim_run(cluster.sim);
    ck_assert_uint_eq(n_moved_into(TIER_DEVICE), 1);
}
END_TEST

START_TEST(a_task_that_can_never_fit_displaces_nothing)
{
    start(1, false);
    make_objects();
    SUBMIT(cluster.client, .inputs = {objects[0]});
    sim_run(cluster.sim);
    size_t held = cluster.totals->bytes_held;
    struct sim_task *task = SUBMIT(cluster.client, .outputs = {{N_OBJECTS * OBJECT_SIZE}});
    sim_run(cluster.sim);
    ck_assert_int_eq(task->outputs->status, CC_ERROR_MEMORY);
    ck_assert_uint_eq(cluster.totals->bytes_held, held);
}
END_TEST

START_TEST(a_disk_that_was_full_is_tried_with_one_write_at_a_time)
{
    enum { N_SMALL = 2048, N_REFUSED = 20 };
    cluster = small_cluster_start(1, 1, (struct sim_worker_options){.memory_size = N_SMALL * KIB});
    sim_fill_disk(cluster.workers[0], 60 * SECOND);
    for (size_t i = 0; i <= N_SMALL; i++) {
        SUBMIT(cluster.client, .outputs = {{KIB}});
    }
    sim_run(cluster.sim);
    size_t n_before = cluster.totals->n_writes_failed;
    for (size_t i = 0; i < N_REFUSED; i++) {
        struct sim_task *task = SUBMIT(cluster.client, .outputs = {{KIB}});
        sim_run(cluster.sim);
        ck_assert_int_eq(task->outputs->status, CC_ERROR_MEMORY);
    }
    ck_assert_uint_le(cluster.totals->n_writes_failed - n_before, (size_t)4 * N_REFUSED);

    sim_fill_disk(cluster.workers[0], 0);
    struct sim_task *task = SUBMIT(cluster.client, .outputs = {{N_SMALL * KIB}});
    sim_run(cluster.sim);
    ck_assert_int_eq(task->outputs->status, CC_OK);
}
END_TEST

/* Each output would fit where the scratch memory lay, if that were freed between the launches. */
START_TEST(an_arena_stays_in_its_place_until_an_object_needs_the_room)
{
    enum { N_LAUNCHES = 8 };
    start(1, false);
    for (size_t i = 0; i < N_FITTING; i++) {
        SUBMIT(cluster.client, .function = i < N_LAUNCHES ? SIM_SEGMENT : SIM_MAP,
               .scratch_size = i < N_LAUNCHES ? OBJECT_SIZE : 0, .outputs = {{OBJECT_SIZE}});
        sim_run(cluster.sim);
    }
    ck_assert_uint_eq(cluster.totals->n_arenas_kept, N_LAUNCHES - 2);
    ck_assert_uint_eq(cluster.totals->n_arenas_moved, 0);
    ck_assert_uint_eq(n_moved_into(TIER_HOST), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("spill policy");
    TCase *tests = test_case(suite, "spill policy");
    tcase_add_checked_fixture(tests, NULL, finish);
    tcase_add_loop_test(tests, a_cyclic_scan_reloads_about_what_does_not_fit, 0, 3);
    tcase_add_loop_test(tests, a_scan_takes_the_time_of_the_bus_or_of_the_device_and_not_their_sum,
                        0, 2);
    tcase_add_test(tests, a_few_objects_in_steady_use_displace_those_that_are_never_read);
    tcase_add_test(tests, inputs_of_a_distant_task_do_not_go_back_and_forth);
    tcase_add_test(tests, nothing_is_loaded_early_into_room_that_an_arrival_is_waiting_for);
    tcase_add_test(tests, surplus_replicas_are_dropped_and_not_written);
    tcase_add_loop_test(tests, an_input_comes_back_early_unless_unspilling_is_just_in_time, 0, 2);
    tcase_add_test(tests, a_task_that_can_never_fit_displaces_nothing);
    tcase_add_test(tests, a_disk_that_was_full_is_tried_with_one_write_at_a_time);
    tcase_add_test(tests, an_arena_stays_in_its_place_until_an_object_needs_the_room);
    return suite;
}
