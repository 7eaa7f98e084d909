#include "http_library.h"

#include "macros.h"
#include "text.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY_NAME "libmicrohttpd.so.12"
#define LIBRARY_VARIABLE "CUDACLUSTER_MICROHTTPD_LIBRARY"

/* In the lib/ beside the folder of the file that holds this code, as in a bundle. */
static void *open_bundled(void)
{
    static const char anchor;
    char path[PATH_MAX];
    Dl_info info;
    struct link_map *holder = NULL;
    if (dladdr1(&anchor, &info, (void **)&holder, RTLD_DL_LINKMAP) == 0 ||
        realpath(holder->l_name[0] != '\0' ? holder->l_name : "/proc/self/exe", path) == NULL) {
        return NULL;
    }
    *strrchr(path, '/') = '\0';
    text_append(path, sizeof path, "/../lib/" LIBRARY_NAME);
    return dlopen(path, RTLD_NOW);
}

static void *search(void)
{
    const char *chosen = getenv(LIBRARY_VARIABLE);
    if (chosen != NULL && chosen[0] != '\0') {
        return dlopen(chosen, RTLD_NOW);
    }
    void *library = open_bundled();
    if (library == NULL) {
        library = dlopen(MICROHTTPD_BUILD_DIRECTORY "/" LIBRARY_NAME, RTLD_NOW);
    }
    return library != NULL ? library : dlopen(LIBRARY_NAME, RTLD_NOW);
}

cc_status http_library_load(struct http_library *http)
{
    void *library = search();
    if (library == NULL) {
        return status_set(CC_ERROR_SYSTEM, "cannot load libmicrohttpd (install it, or set %s): %s",
                          LIBRARY_VARIABLE, dlerror());
    }
#define ENTRY(name) {#name, &http->name},
    const struct {
        const char *name;
        void *slot;
    } entries[] = {HTTP_SYMBOLS(ENTRY)};
#undef ENTRY
    for (size_t i = 0; i < COUNT_OF(entries); i++) {
        void *address = dlsym(library, entries[i].name);
        if (address == NULL) {
            return status_set(CC_ERROR_SYSTEM, "this is no libmicrohttpd: %s", dlerror());
        }
        memcpy(entries[i].slot, &address, sizeof address);
    }
    return CC_OK;
}
