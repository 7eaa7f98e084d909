/* cudacluster-bench on a real GPU. */
#include "every_case.h"

#include "gpu_list.h"

/* The tests only start programs, so it does no harm that they fork from a process in CUDA. A broken
 * driver is no reason to skip. */
Suite *test_suite(void)
{
    struct gpu_list list;
    if (gpu_list_read(&list) == CC_OK) {
        bool has_gpu = list.count > 0;
        gpu_list_clear(&list);
        if (!has_gpu) {
            test_skip("there is no GPU");
        }
    }
    bench_device = "cuda";
    Suite *suite = suite_create("bench on a GPU");
    add_every_case(test_case(suite, "gpu"));
    return suite;
}
