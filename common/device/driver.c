/* Opens libcuda, and tells why it did not start. */
#include "common/device/driver.h"

#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/os/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#define LIBRARY "libcuda.so.1"

struct driver cuda_driver;

static struct failure open_failure;
static bool library_is_absent;

static cc_status bind_entry_points(void *library)
{
    struct driver bound;
#define ENTRY(member, symbol, type) {#symbol, &bound.member},
    const struct library_entry entries[] = {DRIVER_ENTRY_POINTS(ENTRY)};
    if (!library_bind(library, entries, COUNT_OF(entries))) {
        return status_set(CC_ERROR_DEVICE, "an NVIDIA driver for CUDA 12.0 or later is needed: %s",
                          dlerror());
    }
    const struct library_entry newer[] = {{"cuCtxRecordEvent", &bound.context_record_event},
                                          {"cuCtxWaitEvent", &bound.context_wait_event}};
    if (!library_bind(library, newer, COUNT_OF(newer))) {
        bound.context_record_event = bound.context_wait_event = NULL;
    }
    cuda_driver = bound;
    return CC_OK;
}

static cc_status open_library(void)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    if (library != NULL) {
        return bind_entry_points(library);
    }
    /* dlerror() names a file by its path if the file was found, and otherwise by its bare name. */
    const char *reason = dlerror();
    library_is_absent = text_starts_with(reason, LIBRARY ":");
    if (library_is_absent) {
        return status_set(CC_ERROR_DEVICE, "no NVIDIA driver is installed (%s)", reason);
    }
    return status_set(CC_ERROR_DEVICE, "cannot load the NVIDIA driver: %s", reason);
}

static void open_library_once(void)
{
    failure_capture(&open_failure, open_library());
}

static cc_status explain_no_device(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (visible == NULL) {
        return status_set(CC_ERROR_DEVICE, "the NVIDIA driver shows no GPU");
    }
    return status_set(CC_ERROR_DEVICE,
                      "the NVIDIA driver shows no GPU with CUDA_VISIBLE_DEVICES='%s'", visible);
}

cc_status driver_start(bool *absent)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library_once);
    *absent = library_is_absent;
    TRY(failure_raise(&open_failure));

    CUresult result = cuda_driver.init(0);
    *absent = result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY;
    switch (result) {
    case CUDA_SUCCESS:
        return CC_OK;
    case CUDA_ERROR_NO_DEVICE:
        return explain_no_device();
    case CUDA_ERROR_STUB_LIBRARY:
        return status_set(CC_ERROR_DEVICE,
                          "the " LIBRARY " that was found is the CUDA Toolkit's stub, no driver");
    default:
        (void)driver_failure(result, "cuInit");
        return status_wrap(CC_ERROR_DEVICE, "the NVIDIA driver does not start");
    }
}

cc_status driver_failure(CUresult result, const char *call)
{
    cc_status status = result == CUDA_ERROR_OUT_OF_MEMORY ? CC_ERROR_MEMORY : CC_ERROR_DEVICE;
    const char *name = NULL;
    const char *text = NULL;
    if (cuda_driver.error_name(result, &name) != CUDA_SUCCESS ||
        cuda_driver.error_text(result, &text) != CUDA_SUCCESS) {
        return status_set(status, "%s: CUDA error %d", call, (int)result);
    }
    return status_set(status, "%s: %s (%s)", call, name, text);
}
