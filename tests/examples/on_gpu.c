#include "clusters.h"

#include "gpu_list.h"
#include "support.h"

/* A driver that is there and broken is no reason to skip: the tests then fail with its error. */
struct worker_kind required_workers(void)
{
    struct gpu_list list = {0};
    if (gpu_list_read(&list) == CC_OK && list.count == 0) {
        test_skip(list.absence);
    }
    gpu_list_clear(&list);
    return GPU_WORKERS;
}
