/* Random runs. CUDACLUSTER_TEST_SEEDS=FIRST-LAST, or one seed, replaces the usual seeds, and
 * CUDACLUSTER_TEST_TRACE=1 shows what happens. */
#include "random_run.h"
#include "support.h"

#include <stdlib.h>

/* Each block is a test, and so has its own process and time limit. */
enum { USUAL_SEEDS = 3000 / TEST_THINNING, BLOCK_SIZE = 1000 };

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

START_TEST(every_future_ends_rightly_and_nothing_is_left)
{
    struct seeds seeds = chosen_seeds();
    uint64_t first = seeds.first + (uint64_t)_i * BLOCK_SIZE;
    for (uint64_t seed = first; seed <= MIN(seeds.last, first + BLOCK_SIZE - 1); seed++) {
        random_run(seed);
    }
}
END_TEST

/* A change of policy must not leave the races untested. */
START_TEST(runs_reach_every_kind_of_message_about_work)
{
    struct sim_totals sum = {0};
    for (uint64_t seed = 1; seed <= 500; seed++) {
        struct sim_totals totals = random_run(seed);
        for (size_t type = 0; type < MESSAGE_TYPE_COUNT; type++) {
            sum.n_messages[type] += totals.n_messages[type];
        }
        sum.n_tasks_returned += totals.n_tasks_returned;
    }
    for (size_t type = MESSAGE_SUBMIT; type < MESSAGE_TYPE_COUNT; type++) {
        ck_assert_msg(sum.n_messages[type] >= 20, "only %zu messages have type %zu",
                      sum.n_messages[type], type);
    }
    ck_assert_uint_ge(sum.n_tasks_returned, 200);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("random runs");
    struct seeds seeds = chosen_seeds();
    int n_blocks = (int)((seeds.last - seeds.first) / BLOCK_SIZE) + 1;
    tcase_add_loop_test(test_case(suite, "seeds"), every_future_ends_rightly_and_nothing_is_left, 0,
                        n_blocks);
    if (getenv("CUDACLUSTER_TEST_SEEDS") == NULL) {
        tcase_add_test(test_case(suite, "reach"), runs_reach_every_kind_of_message_about_work);
    }
    return suite;
}
