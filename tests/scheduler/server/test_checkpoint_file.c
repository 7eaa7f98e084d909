/* Tests the file in which the scheduler keeps large checkpoints. */
#include "common/protocol/message.h"
#include "scheduler/server/checkpoint_file.h"
#include "tests/support/support.h"

#include <sys/stat.h>
#include <unistd.h>

static struct checkpoint_file file;
static struct checkpoint_disk disk;
static char chunk[MAX_CHUNK_SIZE];

struct stored {
    void *extent;
    uint64_t size;
    uint64_t mark;
};

static struct bytes chunk_of(struct stored stored, uint64_t offset)
{
    size_t size = MIN(stored.size - offset, MAX_CHUNK_SIZE);
    memset(chunk, (int)(1 + 2 * stored.mark + offset / MAX_CHUNK_SIZE), size);
    return (struct bytes){chunk, size};
}

static struct stored store(uint64_t size, uint64_t mark)
{
    struct stored stored = {disk.reserve(disk.context, size), size, mark};
    ck_assert_ptr_nonnull(stored.extent);
    for (uint64_t offset = 0; offset < size; offset += MAX_CHUNK_SIZE) {
        ck_assert(disk.write(disk.context, stored.extent, offset, chunk_of(stored, offset)));
    }
    return stored;
}

static void check_and_free(struct stored stored)
{
    for (uint64_t offset = 0; offset < stored.size; offset += MAX_CHUNK_SIZE) {
        struct bytes expected = chunk_of(stored, offset);
        ck_assert(
            bytes_equal(disk.read(disk.context, stored.extent, offset, expected.size), expected));
    }
    disk.free(disk.context, stored.extent);
}

START_TEST(the_file_reuses_its_room_around_an_extent_that_stays)
{
    disk = checkpoint_file_init(&file, "checkpoints");
    struct stored latest = store(MIB + 1, 0);
    struct stored constant = store(MIB + 77, 100);
    for (uint64_t i = 1; i < 30; i++) {
        struct stored next = store(100 * KIB + i * 7919 % 13 * 99991, i);
        check_and_free(latest);
        latest = next;
        struct stat facts;
        ck_assert(fstat(file.fd, &facts) == 0 && facts.st_size < (off_t)(7 * MIB) &&
                  facts.st_nlink == 0);
    }
    check_and_free(constant);
    check_and_free(latest);
    ck_assert_int_eq(file.fd, -1);
    checkpoint_file_clear(&file);
}

START_TEST(a_damaged_or_short_chunk_is_not_returned)
{
    disk = checkpoint_file_init(&file, ".");
    struct stored stored = store(100 * KIB, 0);
    ck_assert(_i == 0 ? pwrite(file.fd, "x", 1, 5000) == 1 : ftruncate(file.fd, 5000) == 0);
    ck_assert_uint_eq(disk.read(disk.context, stored.extent, 0, stored.size).size, 0);
    disk.free(disk.context, stored.extent);
    checkpoint_file_clear(&file);
}

START_TEST(there_is_no_room_past_the_disk_or_without_a_folder)
{
    disk = checkpoint_file_init(&file, _i == 0 ? "." : "/dev/null/folder");
    ck_assert_ptr_null(disk.reserve(disk.context, _i == 0 ? UINT64_MAX / 2 : MIB));
    checkpoint_file_clear(&file);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("checkpoint file");
    TCase *tests = test_case(suite, "checkpoint file");
    tcase_add_test(tests, the_file_reuses_its_room_around_an_extent_that_stays);
    tcase_add_loop_test(tests, a_damaged_or_short_chunk_is_not_returned, 0, 2);
    tcase_add_loop_test(tests, there_is_no_room_past_the_disk_or_without_a_folder, 0, 2);
    return suite;
}
