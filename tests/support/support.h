/* The assertions, paths and fixtures that every suite shares. This library also supplies main(),
 * which runs test_suite(). Each test has a process and an empty scratch folder of its own, which is
 * also its HOME and TMPDIR. */
#pragma once

#include "common/base/status.h"

#include <check.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* Sanitizers are slow, so tests divide their number of seeds by TEST_THINNING. Where it is not 1,
 * they also take smaller buffers, unless the size is the point. */
#if defined(__SANITIZE_THREAD__)
enum { TEST_UNDER_TSAN = 1, TEST_THINNING = 30 };
#elif defined(__SANITIZE_ADDRESS__)
enum { TEST_UNDER_TSAN = 0, TEST_THINNING = 8 };
#else
enum { TEST_UNDER_TSAN = 0, TEST_THINNING = 1 };
#endif

/* Whether CUDACLUSTER_TEST_LIST is 1: see selection.c. */
bool test_is_listing(void);

/* Whether memcheck.sh runs this suite. */
bool test_is_under_memcheck(void);

/* The driver's error after a kernel's wild write, which memcheck stops before the GPU sees it. */
static inline const char *test_fault_name(void)
{
    return test_is_under_memcheck() ? "CUDA_ERROR_LAUNCH_FAILED" : "CUDA_ERROR_ILLEGAL_ADDRESS";
}

/* Each test program defines this. */
Suite *test_suite(void);

/* Adds a case with the scratch folder and a time limit that only a hang reaches. */
TCase *test_case(Suite *suite, const char *name);

/* Ends the program so that CTest reports it as skipped. Call this from test_suite(). */
_Noreturn void test_skip(const char *reason);

#define assert_ok(call) \
    do { \
        cc_status assert_status = (call); \
        ck_assert_msg(assert_status == CC_OK, "%s: %s", #call, cc_last_error()); \
    } while (0)

#define assert_contains(text, part) \
    ck_assert_msg(strstr(text, part) != NULL, "'%s' is not in '%.2000s'", part, text)

/* Asserts that the call returns `expected`, with `part` in its message. */
#define assert_fails(call, expected, part) \
    do { \
        cc_status assert_status = (call); \
        ck_assert_msg(assert_status == (expected), "%s gave '%s': %s", #call, \
                      cc_status_name(assert_status), cc_last_error()); \
        assert_contains(cc_last_error(), part); \
    } while (0)

struct path {
    char text[PATH_MAX];
};

/* Returns a path in the build tree or bundle that this program runs from:
 * test_build_path("bin/cudacluster"). */
struct path test_build_path(const char *relative);

/* These return a path in the source tree, or in the `shared` folder beside it.
 * CUDACLUSTER_TEST_SOURCE and CUDACLUSTER_TEST_SHARED name other places for those. */
struct path test_source_path(const char *relative);
struct path test_shared_path(const char *relative);

/* Counts what a folder holds, with "." and "..". */
size_t test_count_entries(const char *folder);

/* Puts `folder` first in a list such as PATH. */
void test_search_first(const char *variable, const char *folder);

void test_write_file(const char *path, const char *text);

/* The next number of a seeded sequence. */
uint64_t test_random(uint64_t *state);
