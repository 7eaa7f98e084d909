#include "clusters.h"

#include "real_gpu.h"

struct worker_kind required_workers(void)
{
    test_skip_without_gpu();
    return GPU_WORKERS;
}
