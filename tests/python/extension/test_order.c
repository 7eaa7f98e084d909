/* The order of a graph's tasks, judged by how many chunks it holds at once. */
#include "python/extension/client/graph/order.h"
#include "tests/support/support.h"

enum { MAX_TASKS = 4096, MAX_EDGES = 4 * MAX_TASKS, N_CHUNKS = 64 };
#define NONE UINT32_MAX

/* Each test adds its tasks depth first. */
static uint32_t n_tasks, starts[MAX_TASKS + 1], inputs[MAX_EDGES];
static uint8_t flags[MAX_TASKS];
static bool is_chunk[MAX_TASKS];

static void clear_graph(void)
{
    n_tasks = 0;
}

static uint32_t add(bool makes_chunk, uint32_t first, uint32_t second)
{
    uint32_t end = starts[n_tasks];
    if (first != NONE) {
        inputs[end++] = first;
    }
    if (second != NONE && second != first) {
        inputs[end++] = second;
    }
    ck_assert_uint_lt(n_tasks, MAX_TASKS);
    starts[n_tasks + 1] = end;
    flags[n_tasks] = 0;
    is_chunk[n_tasks] = makes_chunk;
    return n_tasks++;
}

/* A chunk's task is added when the chunk is first read. */
struct array {
    uint32_t file; /* Every chunk is read from this, unless it is NONE. */
    bool has_chunk[N_CHUNKS];
    uint32_t chunks[N_CHUNKS];
};

static uint32_t chunk_of(struct array *array, size_t index)
{
    if (!array->has_chunk[index]) {
        array->has_chunk[index] = true;
        array->chunks[index] = add(true, array->file, NONE);
    }
    return array->chunks[index];
}

/* Adds the tree that sums the products of two arrays' chunks. */
static void want_sum(struct array *first, struct array *second)
{
    uint32_t sums[N_CHUNKS];
    size_t n_sums = 0;
    for (size_t i = 0; i < N_CHUNKS; i++) {
        uint32_t chunk = chunk_of(first, i);
        sums[n_sums++] = add(false, chunk, chunk_of(second, i));
        for (size_t rest = i; rest % 2 == 1; rest /= 2) {
            n_sums--;
            sums[n_sums - 1] = add(false, sums[n_sums - 1], sums[n_sums]);
        }
    }
    flags[sums[0]] = ORDER_WANTED;
}

/* Checks that the order has every task once, after its inputs. */
static const uint32_t *checked_order(void)
{
    static uint32_t order[MAX_TASKS];
    bool is_done[MAX_TASKS] = {false};
    ck_assert(order_tasks(&(struct order_graph){n_tasks, starts, inputs, flags}, order));
    bool is_valid = true;
    for (uint32_t place = 0; place < n_tasks && is_valid; place++) {
        uint32_t task = order[place];
        is_valid = task < n_tasks && !is_done[task];
        for (uint32_t i = starts[task]; is_valid && i < starts[task + 1]; i++) {
            is_valid = is_done[inputs[i]];
        }
        is_done[task % MAX_TASKS] = true;
    }
    ck_assert(is_valid);
    return order;
}

static size_t most_chunks_held(void)
{
    const uint32_t *order = checked_order();
    uint32_t n_unread[MAX_TASKS] = {0};
    for (uint32_t i = 0; i < starts[n_tasks]; i++) {
        n_unread[inputs[i]]++;
    }
    size_t held = 0, most = 0;
    for (uint32_t place = 0; place < n_tasks; place++) {
        uint32_t task = order[place];
        held += is_chunk[task];
        most = held > most ? held : most;
        for (uint32_t i = starts[task]; i < starts[task + 1]; i++) {
            held -= --n_unread[inputs[i]] == 0 && is_chunk[inputs[i]];
        }
    }
    return most;
}

static bool is_depth_first(void)
{
    const uint32_t *order = checked_order();
    uint32_t place = 0;
    while (place < n_tasks && order[place] == place) {
        place++;
    }
    return place == n_tasks;
}

START_TEST(a_tree_and_an_empty_graph_stay_depth_first)
{
    ck_assert(is_depth_first());
    want_sum(&(struct array){.file = NONE}, &(struct array){.file = NONE});
    ck_assert(is_depth_first());
}
END_TEST

START_TEST(sums_over_the_same_arrays_advance_together)
{
    bool has_files = _i == 1;
    struct array u = {.file = has_files ? add(false, NONE, NONE) : NONE};
    want_sum(&u, &u);
    struct array v = {.file = has_files ? add(false, NONE, NONE) : NONE};
    want_sum(&v, &v);
    want_sum(&u, &v);
    ck_assert_uint_eq(most_chunks_held(), 2);
}
END_TEST

START_TEST(a_chunk_with_many_readers_is_freed_before_the_next_is_made)
{
    struct array u = {.file = NONE};
    for (size_t i = 0; i < 20; i++) {
        want_sum(&u, &u);
    }
    ck_assert_uint_eq(most_chunks_held(), 1);
}
END_TEST

START_TEST(results_that_cannot_be_freed_do_not_change_the_order)
{
    struct array u = {.file = NONE};
    want_sum(&u, &u);
    want_sum(&u, &u);
    ck_assert(!is_depth_first());
    for (size_t i = 0; i < N_CHUNKS; i++) {
        flags[u.chunks[i]] = _i == 0 ? ORDER_GIVEN : ORDER_WANTED;
    }
    ck_assert(is_depth_first());
}
END_TEST

START_TEST(the_products_of_two_matrices_are_summed_as_they_are_made)
{
    enum { SIDE = 8 };
    struct array a = {.file = NONE}, b = {.file = NONE};
    for (size_t cell = 0; cell < (size_t)SIDE * SIDE; cell++) {
        uint32_t sum = NONE;
        for (size_t k = 0; k < SIDE; k++) {
            uint32_t left = chunk_of(&a, cell / SIDE * SIDE + k);
            sum = add(true, sum, add(true, left, chunk_of(&b, k * SIDE + cell % SIDE)));
        }
        flags[add(false, sum, NONE)] = ORDER_WANTED;
    }
    ck_assert_uint_le(most_chunks_held(), SIDE * SIDE + SIDE + 3);
}
END_TEST

/* The paths through such a graph are too many for a float to count. */
START_TEST(a_deep_random_graph_gets_a_valid_order)
{
    uint64_t state = (uint64_t)_i;
    for (uint32_t task = 0; task < 3000; task++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        uint32_t reach = 2U << _i, first = (uint32_t)(state >> 33),
                 second = (uint32_t)(state >> 48);
        bool is_root = task < reach || first % 7 == 0;
        add(true, is_root ? NONE : task - 1 - first % reach,
            is_root ? NONE : task - 1 - second % reach);
        flags[task] = second % 23 != 0 ? 0 : is_root ? ORDER_GIVEN : ORDER_WANTED;
    }
    checked_order();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("graph_order");
    TCase *tests = test_case(suite, "graph_order");
    tcase_add_checked_fixture(tests, clear_graph, NULL);
    tcase_add_test(tests, a_tree_and_an_empty_graph_stay_depth_first);
    tcase_add_loop_test(tests, sums_over_the_same_arrays_advance_together, 0, 2);
    tcase_add_test(tests, a_chunk_with_many_readers_is_freed_before_the_next_is_made);
    tcase_add_loop_test(tests, results_that_cannot_be_freed_do_not_change_the_order, 0, 2);
    tcase_add_test(tests, the_products_of_two_matrices_are_summed_as_they_are_made);
    tcase_add_loop_test(tests, a_deep_random_graph_gets_a_valid_order, 0, 8);
    return suite;
}
