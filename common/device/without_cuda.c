/* What takes the place of the CUDA form in a build without the toolkit. */
#include "device.h"
#include "gpu_list.h"

#include <stdlib.h>

#define REASON "cudacluster was built without the CUDA Toolkit"

cc_status device_open_cuda(int index, struct device **device)
{
    *device = NULL;
    return status_set(CC_ERROR_DEVICE, "cannot open GPU %d: " REASON, index);
}

cc_status gpu_list_read(struct gpu_list *list)
{
    *list = (struct gpu_list){.absence = REASON};
    return CC_OK;
}

void gpu_list_clear(struct gpu_list *list)
{
    free(list->gpus);
    *list = (struct gpu_list){0};
}
