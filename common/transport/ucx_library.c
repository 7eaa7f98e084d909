/* Finds and loads UCX, and takes back the signal handlers that its constructors install. */
#include "ucx_library.h"

#include "log.h"
#include "macros.h"
#include "text.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY_NAME "libucp.so.0"
#define LIBRARY_VARIABLE "CUDACLUSTER_UCX_LIBRARY"

struct ucx_symbols ucx;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char *loaded_path;

/* Leaves `path` empty if the file that holds this code cannot be found. */
static void find_bundled(char path[PATH_MAX])
{
    Dl_info info;
    struct link_map *holder = NULL;
    if (dladdr1(&ucx, &info, (void **)&holder, RTLD_DL_LINKMAP) == 0 ||
        realpath(holder->l_name[0] != '\0' ? holder->l_name : "/proc/self/exe", path) == NULL) {
        path[0] = '\0';
        return;
    }
    *strrchr(path, '/') = '\0';
    text_append(path, PATH_MAX, "/../lib/" LIBRARY_NAME);
}

static cc_status search(void **library)
{
    const char *chosen = getenv(LIBRARY_VARIABLE);
    if (chosen != NULL && chosen[0] != '\0') {
        *library = dlopen(chosen, RTLD_NOW);
        return *library != NULL ? CC_OK
                                : status_set(CC_ERROR_TRANSPORT, "cannot load UCX from %s: %s",
                                             LIBRARY_VARIABLE, dlerror());
    }
    char bundled[PATH_MAX];
    find_bundled(bundled);
    const char *paths[] = {bundled, UCX_BUILD_DIRECTORY "/" LIBRARY_NAME, LIBRARY_NAME};
    char reasons[STATUS_MESSAGE_SIZE] = "";
    for (size_t i = bundled[0] != '\0' ? 0 : 1; i < COUNT_OF(paths); i++) {
        *library = dlopen(paths[i], RTLD_NOW);
        if (*library != NULL) {
            return CC_OK;
        }
        text_append(reasons, sizeof reasons, "; %s", dlerror());
    }
    return status_set(CC_ERROR_TRANSPORT, "cannot load UCX: install it, or set %s to its %s%s",
                      LIBRARY_VARIABLE, LIBRARY_NAME, reasons);
}

static cc_status resolve(void *library)
{
#define ENTRY(name) {#name, &ucx.name},
    static const struct {
        const char *name;
        void *slot;
    } entries[] = {UCX_SYMBOLS(ENTRY) ENTRY(ucs_debug_disable_signals)};
#undef ENTRY
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        void *address = dlsym(library, entries[i].name);
        if (address == NULL) {
            return status_set(CC_ERROR_TRANSPORT, "UCX 1.13 or later is needed: %s", dlerror());
        }
        memcpy(entries[i].slot, &address, sizeof address);
    }
    return CC_OK;
}

static cc_status load_our_own(void **library)
{
    stack_t signal_stack;
    sigaltstack(NULL, &signal_stack);
    TRY(search(library));
    sigaltstack(&signal_stack, NULL);
    cc_status status = resolve(*library);
    if (status != CC_OK) {
        dlclose(*library);
        return status;
    }
    ucx.ucs_debug_disable_signals();
    ucx_disable_hooks();
    return CC_OK;
}

static cc_status load(void)
{
    void *library = dlopen(LIBRARY_NAME, RTLD_NOW | RTLD_NOLOAD);
    bool is_borrowed = library != NULL;
    TRY(is_borrowed ? resolve(library) : load_our_own(&library));
    ucx_log_install(is_borrowed);
    struct link_map *file = NULL;
    loaded_path = dlinfo(library, RTLD_DI_LINKMAP, &file) == 0 ? file->l_name : LIBRARY_NAME;
    log_debug("using UCX %s from %s", ucx.ucp_get_version_string(), loaded_path);
    return CC_OK;
}

cc_status ucx_load(void)
{
    pthread_mutex_lock(&lock);
    cc_status status = loaded_path != NULL ? CC_OK : load();
    pthread_mutex_unlock(&lock);
    return status;
}

const char *ucx_path(void)
{
    return loaded_path;
}
