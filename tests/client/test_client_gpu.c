/* The common cases on a real GPU, which two workers share. */
#include "client_fixture.h"

#include "gpu_list.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* In a child, since the forks of a process that has started the driver cannot use it. */
static bool has_no_gpu(void)
{
    pid_t child = fork();
    if (child == 0) {
        struct gpu_list list;
        _Exit(gpu_list_read(&list) == CC_OK && list.count == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

Suite *test_suite(void)
{
    if (has_no_gpu()) {
        test_skip("there is no GPU");
    }
    Suite *suite = suite_create("client, on a GPU");
    fixture_add_cases(suite, CC_DEVICE_CUDA, NULL);
    return suite;
}
