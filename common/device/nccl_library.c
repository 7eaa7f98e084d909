/* Finds NCCL. A copy that the process has loaded, as PyTorch does, is shared. */
#include "common/device/nccl_library.h"

#include "common/base/text.h"
#include "common/os/library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY_NAME "libnccl.so.2"

/* This is the oldest release that is taken, as NCCL numbers them. */
enum { OLDEST_VERSION = 21800 };

static struct nccl loaded;
static struct failure outcome;

static void *search(void)
{
    char bundled[PATH_MAX];
    char toolkit[PATH_MAX] = "";
    const char *home = getenv("CUDA_HOME");
    library_find_bundled(LIBRARY_NAME, bundled);
    text_append(toolkit, sizeof toolkit, "%s/lib64/" LIBRARY_NAME,
                home != NULL ? home : "/usr/local/cuda");
    const char *places[] = {bundled, LIBRARY_NAME, toolkit};
    void *library = NULL;
    for (size_t i = 0; i < COUNT_OF(places) && library == NULL; i++) {
        library = places[i][0] != '\0' ? dlopen(places[i], RTLD_NOW | RTLD_LOCAL) : NULL;
    }
    return library;
}

static cc_status open_library(void **library)
{
    const char *chosen = getenv(NCCL_LIBRARY_VARIABLE);
    bool is_chosen = chosen != NULL && chosen[0] != '\0';
    if (is_chosen && strcmp(chosen, "none") == 0) {
        return status_set(CC_ERROR_DEVICE, NCCL_LIBRARY_VARIABLE " is 'none'");
    }
    *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NOLOAD);
    if (*library == NULL) {
        *library = is_chosen ? dlopen(chosen, RTLD_NOW | RTLD_LOCAL) : search();
    }
    if (*library != NULL) {
        return CC_OK;
    }
    return is_chosen ? status_set(CC_ERROR_DEVICE, "cannot load NCCL from %s: %s",
                                  NCCL_LIBRARY_VARIABLE, dlerror())
                     : status_set(CC_ERROR_DEVICE,
                                  "cannot find NCCL (" LIBRARY_NAME "): install it on the worker's "
                                  "machine, or set " NCCL_LIBRARY_VARIABLE);
}

static cc_status load(void)
{
    const struct library_entry entries[] = {
        {"ncclGetVersion", &loaded.version},
        {"ncclGetErrorString", &loaded.error_text},
        {"ncclGetLastError", &loaded.last_error},
        {"ncclGetUniqueId", &loaded.make_id},
        {"ncclCommInitRankConfig", &loaded.init},
        {"ncclCommGetAsyncError", &loaded.state},
        {"ncclCommAbort", &loaded.abort},
        {"ncclGroupStart", &loaded.group_start},
        {"ncclGroupEnd", &loaded.group_end},
        {"ncclAllReduce", &loaded.allreduce},
        {"ncclReduceScatter", &loaded.reduce_scatter},
        {"ncclBroadcast", &loaded.broadcast},
        {"ncclAllGather", &loaded.allgather},
        {"ncclSend", &loaded.send},
        {"ncclRecv", &loaded.receive},
    };
    void *library;
    TRY(open_library(&library));
    int version = 0;
    if (!library_bind(library, entries, COUNT_OF(entries)) ||
        loaded.version(&version) != NCCL_SUCCESS || version < OLDEST_VERSION) {
        return status_set(CC_ERROR_DEVICE, "NCCL 2.18 or later is needed");
    }
    return CC_OK;
}

static void load_once(void)
{
    failure_capture(&outcome, load());
}

cc_status nccl_open(const struct nccl **nccl)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_once);
    *nccl = &loaded;
    return failure_raise(&outcome);
}
