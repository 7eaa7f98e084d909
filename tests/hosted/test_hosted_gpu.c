#include "hosted_rig.h"

#include "gpu_list.h"

#include <sys/wait.h>
#include <unistd.h>

/* A process that has started the driver cannot pass it on to the forks that run the tests. A driver
 * that is there and broken is no reason to skip. */
static bool lacks_gpu(void)
{
    pid_t child = fork();
    if (child == 0) {
        struct gpu_list list;
        _exit(gpu_list_read(&list) == CC_OK && list.count == 0);
    }
    int status = 0;
    return child > 0 && waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 1;
}

Suite *test_suite(void)
{
    if (lacks_gpu()) {
        test_skip("there is no GPU");
    }
    Suite *suite = suite_create("hosted_gpu");
    TCase *tests = test_case(suite, "gpu");
    tcase_add_checked_fixture(tests, use_cuda, NULL);
    add_kernel_cases(tests);
    add_worker_cases(tests);
    return suite;
}
