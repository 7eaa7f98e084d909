/* Runs the simulator on many seeds. CUDACLUSTER_TEST_SEEDS=FIRST-LAST, or one seed, replaces the
 * usual seeds, and CUDACLUSTER_TEST_TRACE=1 shows what happens. */
#include "tests/simulator/random_run.h"
#include "tests/support/support.h"

#include <stdlib.h>

/* Each block of seeds is a test, and so has its own process and time limit. */
enum { USUAL_SEEDS = 1000 / TEST_THINNING, BLOCK_SIZE = 1000 };

struct seeds {
    uint64_t first;
    uint64_t last;
};

static struct seeds chosen_seeds(void)
{
    const char *text = getenv("CUDACLUSTER_TEST_SEEDS");
    if (text == NULL) {
        return (struct seeds){1, USUAL_SEEDS};
    }
    char *end;
    uint64_t first = strtoull(text, &end, 10);
    return (struct seeds){first, *end == '-' ? strtoull(end + 1, NULL, 10) : first};
}

static void run_block(int block, enum run_kind kind)
{
    struct seeds seeds = chosen_seeds();
    uint64_t first = seeds.first + (uint64_t)block * BLOCK_SIZE;
    for (uint64_t seed = first; seed <= MIN(seeds.last, first + BLOCK_SIZE - 1); seed++) {
        random_run(seed, kind);
    }
}

START_TEST(every_future_ends_rightly_and_nothing_is_left)
{
    run_block(_i, RUN_ANY);
}
END_TEST

START_TEST(under_any_limits_that_each_task_fits_the_results_are_those_of_ample_memory)
{
    run_block(_i, RUN_SPILLING);
}
END_TEST

START_TEST(unmanaged_memory_makes_no_task_fail_or_wait_for_ever)
{
    run_block(_i, RUN_UNMANAGED);
}
END_TEST

START_TEST(faults_while_spilling_give_the_right_bytes_or_a_true_error)
{
    run_block(_i, RUN_SPILLING_FAULTS);
}
END_TEST

START_TEST(what_is_lost_is_made_again_unless_that_cannot_be)
{
    run_block(_i, RUN_LOSSES);
}
END_TEST

START_TEST(tasks_that_wait_for_their_children_never_deadlock)
{
    run_block(_i, RUN_NESTING);
}
END_TEST

START_TEST(live_values_reach_their_readers_and_are_destroyed_once)
{
    run_block(_i, RUN_VALUES);
}
END_TEST

START_TEST(gangs_run_whole_or_not_at_all_and_never_deadlock)
{
    run_block(_i, RUN_GANGS);
}
END_TEST

/* A change of policy must not leave the races untested. */
START_TEST(runs_reach_every_message_about_work_and_every_way_to_find_room)
{
    struct sim_totals sum = {0};
    for (uint64_t seed = 1; seed <= 1850; seed++) {
        struct sim_totals totals = random_run(seed, seed > 1750     ? RUN_GANGS
                                                    : seed > 1320   ? RUN_SPILLING_FAULTS
                                                    : seed > 1220   ? RUN_VALUES
                                                    : seed > 1200   ? RUN_NESTING
                                                    : seed % 2 == 0 ? RUN_LOSSES
                                                                    : RUN_SPILLING_FAULTS);
        for (size_t type = 0; type < MESSAGE_TYPE_COUNT; type++) {
            sum.n_messages[type] += totals.n_messages[type];
        }
        sum.n_tasks_stolen += totals.n_tasks_stolen;
        sum.n_jobs_rolled_back += totals.n_jobs_rolled_back;
        sum.n_arenas_kept += totals.n_arenas_kept;
        sum.n_arenas_moved += totals.n_arenas_moved;
        sum.n_jobs_overlapped += totals.n_jobs_overlapped;
        sum.n_aliases += totals.n_aliases;
        sum.n_known_keys += totals.n_known_keys;
        sum.n_chunks_saved += totals.n_chunks_saved;
        sum.n_chunks_restored += totals.n_chunks_restored;
        sum.n_reruns += totals.n_reruns;
        sum.n_jobs_aborted += totals.n_jobs_aborted;
        sum.n_blocks_past_limit += totals.n_blocks_past_limit;
        sum.n_host_blocks_past_limit += totals.n_host_blocks_past_limit;
        sum.n_inputs_read_on_host += totals.n_inputs_read_on_host;
        sum.n_views_shared += totals.n_views_shared;
        sum.n_values_read += totals.n_values_read;
        sum.n_inputs_taken += totals.n_inputs_taken;
        for (enum tier tier = 0; tier <= TIER_MAPPING; tier++) {
            sum.bytes_into[tier] += totals.bytes_into[tier];
        }
    }
    for (size_t type = MESSAGE_EXPORT; type < MESSAGE_TYPE_COUNT; type++) {
        ck_assert_msg(sum.n_messages[type] >= 20, "only %zu messages have type %zu",
                      sum.n_messages[type], type);
    }
    ck_assert_uint_ge(sum.n_tasks_stolen, 200);
    ck_assert_uint_ge(sum.n_jobs_rolled_back, 20);
    ck_assert_uint_ge(sum.n_arenas_kept, 200);
    ck_assert_uint_ge(sum.n_arenas_moved, 20);
    ck_assert_uint_ge(sum.n_jobs_aborted, 20);
    ck_assert_uint_ge(sum.n_jobs_overlapped, 200);
    ck_assert_uint_ge(sum.n_aliases, 200);
    ck_assert_uint_ge(sum.n_known_keys, 20);
    ck_assert_uint_ge(sum.n_chunks_saved, 50);
    ck_assert_uint_ge(sum.n_chunks_restored, 5);
    ck_assert_uint_ge(sum.n_reruns, 200);
    ck_assert_uint_ge(sum.n_blocks_past_limit, 20);
    ck_assert_uint_ge(sum.n_host_blocks_past_limit, 20);
    ck_assert_uint_ge(sum.n_inputs_read_on_host, 200);
    ck_assert_uint_ge(sum.n_views_shared, 200);
    ck_assert_uint_ge(sum.n_values_read, 200);
    ck_assert_uint_ge(sum.n_inputs_taken, 20);
    for (enum tier tier = 0; tier <= TIER_MAPPING; tier++) {
        ck_assert_uint_ge(sum.bytes_into[tier], MIB);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("random runs");
    struct seeds seeds = chosen_seeds();
    int n_blocks = (int)((seeds.last - seeds.first) / BLOCK_SIZE) + 1;
    tcase_add_loop_test(test_case(suite, "seeds"), every_future_ends_rightly_and_nothing_is_left, 0,
                        n_blocks);
    tcase_add_loop_test(test_case(suite, "spilling"),
                        under_any_limits_that_each_task_fits_the_results_are_those_of_ample_memory,
                        0, n_blocks);
    tcase_add_loop_test(test_case(suite, "unmanaged"),
                        unmanaged_memory_makes_no_task_fail_or_wait_for_ever, 0,
                        (n_blocks + 1) / 2);
    tcase_add_loop_test(test_case(suite, "faults"),
                        faults_while_spilling_give_the_right_bytes_or_a_true_error, 0, n_blocks);
    tcase_add_loop_test(test_case(suite, "losses"),
                        what_is_lost_is_made_again_unless_that_cannot_be, 0, n_blocks);
    tcase_add_loop_test(test_case(suite, "nesting"),
                        tasks_that_wait_for_their_children_never_deadlock, 0, (n_blocks + 1) / 2);
    tcase_add_loop_test(test_case(suite, "values"),
                        live_values_reach_their_readers_and_are_destroyed_once, 0,
                        (n_blocks + 1) / 2);
    tcase_add_loop_test(test_case(suite, "gangs"), gangs_run_whole_or_not_at_all_and_never_deadlock,
                        0, n_blocks);
    if (getenv("CUDACLUSTER_TEST_SEEDS") == NULL) {
        tcase_add_test(test_case(suite, "reach"),
                       runs_reach_every_message_about_work_and_every_way_to_find_room);
    }
    return suite;
}
