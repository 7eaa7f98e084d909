/* The common cases, with two workers on a real GPU. */
#include "job_cases.h"
#include "testbed.h"

#include "gpu_list.h"

#include <sys/socket.h>

/* The driver is of no use to the forks of a process that has started it, so a child asks. The child
 * then stays until we end, since the driver starts faster while a process holds it. A broken driver
 * is no reason to skip. */
static bool has_no_gpu(void)
{
    int ends[2];
    bool is_absent = false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        return false;
    }
    if (fork() == 0) {
        close(ends[0]);
        struct gpu_list list;
        is_absent = gpu_list_read(&list) == CC_OK && list.count == 0;
        _Exit(write(ends[1], &is_absent, 1) == 1 && read(ends[1], &is_absent, 1) == 0 ? 0 : 1);
    }
    close(ends[1]);
    return read(ends[0], &is_absent, 1) == 1 && is_absent;
}

Suite *test_suite(void)
{
    if (has_no_gpu()) {
        test_skip("there is no GPU");
    }
    Suite *suite = suite_create("system on a GPU");
    TCase *tests = testbed_case(suite, "gpu", testbed_use_gpu);
    add_job_cases(tests);
    add_cuda_job_cases(tests);
    return suite;
}
