/* The paths, settings and seeded random numbers that suites share. */
#include "tests/support/support.h"

#include "common/base/file.h"
#include "common/base/text.h"

#include <dirent.h>
#include <libgen.h>
#include <stdlib.h>

static struct path join(const char *folder, const char *relative)
{
    struct path path = {""};
    text_append(path.text, sizeof path.text, "%s/%s", folder, relative);
    return path;
}

struct path test_build_path(const char *relative)
{
    char program[PATH_MAX];
    if (realpath("/proc/self/exe", program) == NULL) {
        abort();
    }
    return join(dirname(dirname(program)), relative);
}

struct path test_source_path(const char *relative)
{
    const char *folder = getenv("CUDACLUSTER_TEST_SOURCE");
    return join(folder != NULL ? folder : SOURCE_DIR, relative);
}

struct path test_shared_path(const char *relative)
{
    const char *folder = getenv("CUDACLUSTER_TEST_SHARED");
    return join(folder != NULL ? folder : test_source_path("../shared").text, relative);
}

size_t test_count_entries(const char *folder)
{
    DIR *entries = opendir(folder);
    ck_assert_ptr_nonnull(entries);
    size_t count = 0;
    while (readdir(entries) != NULL) {
        count++;
    }
    closedir(entries);
    return count;
}

bool test_is_listing(void)
{
    const char *value = getenv("CUDACLUSTER_TEST_LIST");
    return value != NULL && strcmp(value, "1") == 0;
}

bool test_is_under_memcheck(void)
{
    return getenv("CUDACLUSTER_TEST_MEMCHECK") != NULL;
}

void test_search_first(const char *variable, const char *folder)
{
    const char *others = getenv(variable);
    bool has_others = others != NULL && others[0] != '\0';
    char *folders = text_format("%s%s%s", folder, has_others ? ":" : "", has_others ? others : "");
    ck_assert_ptr_nonnull(folders);
    setenv(variable, folders, 1);
    free(folders);
}

void test_write_file(const char *path, const char *text)
{
    assert_ok(file_publish(path, text, strlen(text), FILE_REPLACE));
}

uint64_t test_random(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15); /* SplitMix64 */
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}
