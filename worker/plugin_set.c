#include "plugin_set.h"

#include "file.h"
#include "kernel_launch.h"
#include "macros.h"
#include "text.h"

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <link.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHORTEST_FUNCTION offsetof(cc_function, set_up)

struct loaded_plugin {
    struct loaded_plugin *older;
    const cc_plugin *plugin;
    size_t n_set_up;
    void *states[];
};

/* A plugin built with another release's header has records of another length. */
static cc_function function_at(const cc_plugin *plugin, size_t index)
{
    cc_function function = {0};
    memcpy(&function, (const char *)plugin->functions + index * plugin->stride,
           MIN(plugin->stride, sizeof function));
    return function;
}

static cc_status check(const cc_plugin *plugin)
{
    if (plugin->n_functions != 0 && plugin->functions == NULL) {
        return status_set(CC_ERROR_PLUGIN, "it is NULL, but has length %zu", plugin->n_functions);
    }
    if (plugin->n_functions != 0 && plugin->stride < SHORTEST_FUNCTION) {
        return status_set(CC_ERROR_PLUGIN, "its stride is %zu, not sizeof(cc_function)",
                          plugin->stride);
    }
    for (size_t i = 0; i < plugin->n_functions; i++) {
        cc_function function = function_at(plugin, i);
        if (function.name == NULL || function.name[0] == '\0' ||
            strlen(function.name) > CC_MAX_FUNCTION_NAME) {
            return status_set(CC_ERROR_PLUGIN, "its function %zu needs a name of 1 to %d bytes", i,
                              CC_MAX_FUNCTION_NAME);
        }
        if (function.host == NULL && function.cuda == NULL) {
            return status_set(CC_ERROR_PLUGIN, "'%s' has neither a host nor a CUDA form",
                              function.name);
        }
        if ((function.flags & ~(uint64_t)(CC_FUNCTION_BLOCKING | CC_FUNCTION_NOT_REPEATABLE)) !=
            0) {
            return status_set(CC_ERROR_PLUGIN, "'%s' has flags that cudacluster %s lacks",
                              function.name, cc_version());
        }
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcmp(function_at(plugin, earlier).name, function.name) == 0) {
                return status_set(CC_ERROR_PLUGIN, "it has two functions '%s'", function.name);
            }
        }
    }
    return CC_OK;
}

static cc_form *form_of(const struct plugin_set *set, const cc_function *function)
{
    return set->device == CC_DEVICE_CUDA ? function->cuda : function->host;
}

static void tear_down(const struct plugin_set *set, struct loaded_plugin *loaded)
{
    while (loaded->n_set_up-- > 0) {
        cc_function function = function_at(loaded->plugin, loaded->n_set_up);
        if (function.tear_down != NULL && form_of(set, &function) != NULL) {
            function.tear_down(loaded->states[loaded->n_set_up]);
        }
    }
    free(loaded);
}

static cc_status set_up(struct plugin_set *set, const cc_plugin *plugin)
{
    TRY(check(plugin));
    struct loaded_plugin *loaded = calloc(1, sizeof *loaded + plugin->n_functions * sizeof(void *));
    if (loaded == NULL) {
        return status_no_memory();
    }
    loaded->plugin = plugin;
    for (; loaded->n_set_up < plugin->n_functions; loaded->n_set_up++) {
        cc_function function = function_at(plugin, loaded->n_set_up);
        if (function.set_up != NULL && form_of(set, &function) != NULL &&
            set->set_up(set->context, &function, &loaded->states[loaded->n_set_up]) != CC_OK) {
            tear_down(set, loaded);
            return status_wrap(CC_ERROR_PLUGIN, "the set-up of '%s' failed", function.name);
        }
    }
    loaded->older = set->newest;
    set->newest = loaded;
    return CC_OK;
}

cc_status plugin_set_add(struct plugin_set *set, const cc_plugin *plugin)
{
    const struct loaded_plugin *loaded = set->newest;
    while (loaded != NULL && loaded->plugin != plugin) {
        loaded = loaded->older;
    }
    if (loaded == NULL) {
        TRY(set_up(set, plugin));
        loaded = set->newest;
    }
    for (size_t i = 0; i < plugin->n_functions; i++) {
        cc_function function = function_at(plugin, i);
        cc_form *form = form_of(set, &function);
        TRY(form != NULL ? set->define(set->context, &function, form, loaded->states[i]) : CC_OK);
    }
    return CC_OK;
}

static cc_status open_plugin(const char *path, const cc_plugin **plugin)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        const char *error = dlerror();
        size_t length = strlen(path);
        bool repeats_path = strncmp(error, path, length) == 0 && error[length] == ':';
        return status_set(CC_ERROR_PLUGIN, "%s", repeats_path ? error + length + 2 : error);
    }
    const cc_plugin *(*entry)(void);
    *(void **)&entry = dlsym(library, "cc_plugin_entry");
    if (entry == NULL) {
        return status_set(CC_ERROR_PLUGIN, "it has no CC_PLUGIN()");
    }
    *plugin = entry();
    return CC_OK;
}

cc_status plugin_set_load_file(struct plugin_set *set, const char *path)
{
    /* The loader looks for a bare name everywhere but in the working folder. */
    char found[PATH_MAX] = "";
    text_append(found, sizeof found, "%s%s",
                strchr(path, '/') == NULL && access(path, F_OK) == 0 ? "./" : "", path);
    const cc_plugin *plugin;
    if (open_plugin(found, &plugin) != CC_OK || plugin_set_add(set, plugin) != CC_OK) {
        return status_wrap(CC_ERROR_PLUGIN, "cannot load the plugin %s", path);
    }
    return CC_OK;
}

/* The loader maps a file without checking its length, and a cut-off one would crash the worker.
 * Linkers put the section table last. */
static bool is_cut_off(struct bytes image)
{
    ElfW(Ehdr) header;
    if (image.size < sizeof header || memcmp(image.data, ELFMAG, SELFMAG) != 0) {
        return false;
    }
    memcpy(&header, image.data, sizeof header);
    return header.e_shoff + (size_t)header.e_shnum * header.e_shentsize > image.size;
}

static cc_status open_image(struct bytes image, const cc_plugin **plugin)
{
    if (is_cut_off(image)) {
        return status_set(CC_ERROR_PLUGIN, "the file is cut off");
    }
    int fd = memfd_create("cudacluster-plugin", MFD_CLOEXEC);
    if (fd < 0) {
        return status_errno("memfd_create");
    }
    char path[32] = "";
    text_append(path, sizeof path, "/proc/self/fd/%d", fd);
    cc_status status = file_write(fd, image.data, image.size);
    if (status == CC_OK) {
        status = open_plugin(path, plugin);
    }
    /* The loader knows a library by its path, so the number stays taken while that is loaded. */
    if (dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL) {
        close(fd);
    }
    return status;
}

static cc_status load_image(struct plugin_set *set, struct bytes image)
{
    uint64_t hash = id_of_bytes(image.data, image.size);
    const cc_plugin *plugin = id_map_get(&set->images, hash);
    if (plugin == NULL) {
        TRY(open_image(image, &plugin));
        TRY(id_map_put(&set->images, hash, (void *)plugin));
    }
    return plugin_set_add(set, plugin);
}

static cc_status load_kernel(struct plugin_set *set, struct bytes image)
{
    struct kernel_package package;
    struct loaded_kernel *kernel;
    TRY(kernel_package_read(image, &package));
    TRY(set->enter_device(set->context));
    TRY(kernel_set_load(&set->kernels, id_of_bytes(image.data, image.size), &package, &kernel));
    return set->define(set->context, &(cc_function){.name = package.source.name}, kernel_launch,
                       kernel);
}

cc_status plugin_set_load_image(struct plugin_set *set, struct bytes name, struct bytes image)
{
    if (kernel_package_is(image)) {
        return set->device == CC_DEVICE_CUDA ? load_kernel(set, image) : CC_OK;
    }
    if (load_image(set, image) != CC_OK) {
        return status_wrap(CC_ERROR_PLUGIN, "cannot load the plugin %.*s", BYTES_FORMAT(name));
    }
    return CC_OK;
}

void plugin_set_clear(struct plugin_set *set)
{
    while (set->newest != NULL) {
        struct loaded_plugin *loaded = set->newest;
        set->newest = loaded->older;
        tear_down(set, loaded);
    }
    id_map_clear(&set->images);
    kernel_set_clear(&set->kernels);
}
