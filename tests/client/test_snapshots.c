/* Snapshots, and their private mappings. */
#include "common/base/macros.h"
#include "common/os/ram.h"
#include "tests/support/support.h"

#include <cudacluster/snapshot.h>

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE (33 * MIB + 5)

static cc_snapshot *create(void)
{
    char *bytes = malloc(SIZE);
    ck_assert_ptr_nonnull(bytes);
    memset(bytes, 1, SIZE);
    cc_snapshot *snapshot;
    assert_ok(cc_snapshot_create(bytes, SIZE, &snapshot));
    memset(bytes, 2, SIZE);
    free(bytes);
    return snapshot;
}

static char *map(cc_snapshot *snapshot, cc_mapping **mapping)
{
    void *data;
    assert_ok(cc_snapshot_map(snapshot, mapping, &data));
    return data;
}

START_TEST(each_mapping_is_a_copy_of_its_own_that_outlasts_the_snapshot)
{
    cc_snapshot *snapshot = create();
    cc_mapping *mappings[2];
    char *first = map(snapshot, &mappings[0]);
    first[0] = first[SIZE - 1] = 7;
    const char *second = map(snapshot, &mappings[1]);
    cc_snapshot_destroy(snapshot);
    ck_assert(first[0] == 7 && first[1] == 1 && first[SIZE - 1] == 7);
    cc_mapping_destroy(mappings[0]);
    ck_assert(second[0] == 1 && memcmp(second, second + 1, SIZE - 1) == 0);
    cc_mapping_destroy(mappings[1]);
}
END_TEST

START_TEST(a_narrowed_mapping_keeps_its_bytes_and_lets_the_rest_go)
{
    cc_snapshot *snapshot = create();
    cc_mapping *mapping;
    char *part = map(snapshot, &mapping) + 9 * MIB;
    part[0] = 7;
    uint64_t with_all = ram_of_process();
    assert_ok(cc_mapping_narrow(mapping, part, 2 * MIB));
    assert_fails(cc_mapping_narrow(mapping, part, 4 * MIB), CC_ERROR_ARGUMENT, "do not lie in");
    cc_snapshot_destroy(snapshot);
    ck_assert_uint_le(ram_of_process() + 24 * MIB, with_all);
    ck_assert(part[0] == 7 && part[1] == 1 && part[2 * MIB - 1] == 1);
    cc_mapping_destroy(mapping);
}
END_TEST

START_TEST(a_forked_child_cannot_take_the_parents_bytes_away)
{
    cc_snapshot *snapshot = create();
    pid_t child = fork();
    if (child == 0) {
        cc_snapshot_destroy(snapshot);
        _exit(cc_snapshot_create("a", 1, &snapshot) == CC_ERROR_ARGUMENT ? 0 : 1);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    cc_mapping *mapping;
    ck_assert_int_eq(map(snapshot, &mapping)[MIB], 1);
    cc_mapping_destroy(mapping);
    cc_snapshot_destroy(snapshot);
    assert_fails(cc_snapshot_create("", 0, &snapshot), CC_ERROR_ARGUMENT, "0 bytes");
}
END_TEST

static int keep_reading(const char *bytes, int gate)
{
    return read(gate, &(char){0}, 1) == 0 && bytes[0] == 1 &&
                   memcmp(bytes, bytes + 1, SIZE - 1) == 0
               ? 0
               : 1;
}

START_TEST(a_forked_child_keeps_the_bytes_that_it_inherited_and_no_others)
{
    cc_snapshot *snapshot = create();
    cc_mapping *mapping;
    const char *bytes = map(snapshot, &mapping);
    int gate[2];
    ck_assert_int_eq(pipe(gate), 0);
    pid_t child = fork();
    if (child == 0) {
        close(gate[1]);
        _exit(keep_reading(bytes, gate[0]));
    }
    cc_snapshot_destroy(snapshot);
    cc_mapping_destroy(mapping);
    snapshot = create();
    uint64_t with_both = ram_of_process();
    cc_snapshot_destroy(snapshot);
    ck_assert_uint_le(ram_of_process() + 24 * MIB, with_both);

    close(gate[1]);
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    uint64_t with_first = ram_of_process();
    assert_ok(cc_snapshot_create("a", 1, &snapshot));
    ck_assert_uint_le(ram_of_process() + 24 * MIB, with_first);
    cc_snapshot_destroy(snapshot);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("snapshots");
    TCase *tests = test_case(suite, "snapshots");
    tcase_add_test(tests, each_mapping_is_a_copy_of_its_own_that_outlasts_the_snapshot);
    tcase_add_test(tests, a_narrowed_mapping_keeps_its_bytes_and_lets_the_rest_go);
    tcase_add_test(tests, a_forked_child_cannot_take_the_parents_bytes_away);
    tcase_add_test(tests, a_forked_child_keeps_the_bytes_that_it_inherited_and_no_others);
    return suite;
}
