/* Takes each plugin through its life: check, set-up, definition of its functions, and tear-down. */
#include "worker/functions/plugin_set.h"

#include "common/base/id_map.h"
#include "common/base/macros.h"
#include "common/base/text.h"
#include "common/protocol/recording_image.h"
#include "worker/core/worker_core.h"
#include "worker/functions/loaded_kernel.h"
#include "worker/functions/plugin_image.h"
#include "worker/replay/replay.h"
#include "worker/replay/segment.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define SHORTEST_FUNCTION offsetof(cc_function, set_up)

struct loaded_plugin {
    struct loaded_plugin *older;
    uint64_t id;
    const cc_plugin *plugin;
    void **states;
    size_t n_set_up;

    /* An upload has one of these three. */
    struct segment *segments;
    struct loaded_kernel *kernel;
    struct plugin_image image;
    uint64_t image_hash;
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
        uint64_t known = CC_FUNCTION_BLOCKING | CC_FUNCTION_NOT_REPEATABLE | CC_FUNCTION_AT_HOME |
                         CC_FUNCTION_PIPELINED | CC_FUNCTION_CAPTURABLE;
        if ((function.flags & ~known) != 0) {
            return status_set(CC_ERROR_PLUGIN, "'%s' has flags that cudacluster %s lacks",
                              function.name, cc_version());
        }
        if ((function.flags & (CC_FUNCTION_AT_HOME | CC_FUNCTION_PIPELINED)) != 0 &&
            (function.flags & CC_FUNCTION_BLOCKING) == 0) {
            bool is_at_home = (function.flags & CC_FUNCTION_AT_HOME) != 0;
            return status_set(CC_ERROR_PLUGIN, "'%s' has CC_FUNCTION_%s, but is not blocking",
                              function.name, is_at_home ? "AT_HOME" : "PIPELINED");
        }
        if ((function.flags & CC_FUNCTION_CAPTURABLE) != 0 &&
            (function.flags & (CC_FUNCTION_BLOCKING | CC_FUNCTION_NOT_REPEATABLE)) != 0) {
            return status_set(CC_ERROR_PLUGIN,
                              "'%s' has CC_FUNCTION_CAPTURABLE, but is blocking or not repeatable",
                              function.name);
        }
        if (function.value_type != NULL && (function.flags & CC_FUNCTION_AT_HOME) == 0) {
            return status_set(CC_ERROR_PLUGIN, "'%s' has a value_type, but not CC_FUNCTION_AT_HOME",
                              function.name);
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

static void destroy(struct plugin_set *set, struct loaded_plugin *loaded)
{
    while (loaded->n_set_up != 0) {
        cc_function function = function_at(loaded->plugin, --loaded->n_set_up);
        if (function.tear_down != NULL && form_of(set, &function) != NULL) {
            function.tear_down(loaded->states[loaded->n_set_up]);
            set->restore_device(set->context);
        }
    }
    free(loaded->states);
    segments_destroy(loaded->segments);
    loaded_kernel_destroy(loaded->kernel);
    if (loaded->image.library != NULL && !plugin_image_close(&loaded->image)) {
        loaded->older = set->residents;
        set->residents = loaded;
    } else {
        free(loaded);
    }
    set->restore_device(set->context);
}

/* Takes ownership of the plugin, whose loading has ended with `status`. */
static cc_status keep_or_destroy(struct plugin_set *set, struct loaded_plugin *loaded,
                                 cc_status status)
{
    if (status == CC_OK) {
        loaded->older = set->newest;
        set->newest = loaded;
    } else {
        destroy(set, loaded);
    }
    return status;
}

static cc_status define_all(const struct plugin_set *set, const struct loaded_plugin *loaded,
                            uint64_t flags)
{
    for (size_t i = 0; i < loaded->plugin->n_functions; i++) {
        cc_function function = function_at(loaded->plugin, i);
        cc_form *form = form_of(set, &function);
        if (form != NULL) {
            TRY(worker_core_define(set->core, loaded->id, function.name, form, loaded->states[i],
                                   function.flags | flags, function.value_type));
        }
    }
    return CC_OK;
}

static cc_status set_up(const struct plugin_set *set, struct loaded_plugin *loaded)
{
    const cc_plugin *plugin = loaded->plugin;
    set->restore_device(set->context);
    TRY(check(plugin));
    for (size_t i = 0; loaded->id != 0 && i < plugin->n_functions; i++) {
        cc_function function = function_at(plugin, i);
        TRY(worker_core_define(set->core, loaded->id, function.name, NULL, NULL, function.flags,
                               function.value_type));
    }
    loaded->states = calloc(plugin->n_functions + 1, sizeof(void *));
    if (loaded->states == NULL) {
        return status_no_memory();
    }
    for (; loaded->n_set_up < plugin->n_functions; loaded->n_set_up++) {
        cc_function function = function_at(plugin, loaded->n_set_up);
        if (function.set_up != NULL && form_of(set, &function) != NULL &&
            set->set_up(set->context, &function, &loaded->states[loaded->n_set_up]) != CC_OK) {
            return status_wrap(CC_ERROR_PLUGIN, "the set-up of '%s' failed", function.name);
        }
    }
    return CC_OK;
}

cc_status plugin_set_add(struct plugin_set *set, const cc_plugin *plugin, uint64_t flags)
{
    struct loaded_plugin *loaded = set->newest;
    while (loaded != NULL && loaded->plugin != plugin) {
        loaded = loaded->older;
    }
    if (loaded == NULL) {
        loaded = calloc(1, sizeof *loaded);
        if (loaded == NULL) {
            return status_no_memory();
        }
        loaded->plugin = plugin;
        TRY(keep_or_destroy(set, loaded, set_up(set, loaded)));
    }
    return define_all(set, loaded, flags);
}

static cc_status find_plugin(void *library, const cc_plugin **plugin)
{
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
    void *library;
    const cc_plugin *plugin;
    if (plugin_image_dlopen(found, &library) != CC_OK || find_plugin(library, &plugin) != CC_OK ||
        plugin_set_add(set, plugin, 0) != CC_OK) {
        return status_wrap(CC_ERROR_PLUGIN, "cannot load the plugin %s", path);
    }
    return CC_OK;
}

static cc_status open_image(struct plugin_set *set, struct loaded_plugin *loaded,
                            struct bytes image)
{
    loaded->image_hash = id_of_bytes(image.data, image.size);
    for (struct loaded_plugin **place = &set->residents; *place != NULL; place = &(*place)->older) {
        struct loaded_plugin *resident = *place;
        if (resident->image_hash == loaded->image_hash) {
            loaded->image = resident->image;
            *place = resident->older;
            free(resident);
            return CC_OK;
        }
    }
    return plugin_image_open(image, &loaded->image);
}

static cc_status load_image(struct plugin_set *set, struct loaded_plugin *loaded, struct bytes name,
                            struct bytes image)
{
    if (open_image(set, loaded, image) != CC_OK ||
        find_plugin(loaded->image.library, &loaded->plugin) != CC_OK ||
        set_up(set, loaded) != CC_OK || define_all(set, loaded, 0) != CC_OK) {
        return status_wrap(CC_ERROR_PLUGIN, "cannot load the plugin %.*s", BYTES_FORMAT(name));
    }
    return CC_OK;
}

static cc_status load_kernel(const struct plugin_set *set, struct loaded_plugin *loaded,
                             struct bytes image)
{
    struct kernel_package package;
    TRY(kernel_package_read(image, &package));
    const char *name = package.source.name;
    TRY(worker_core_define(set->core, loaded->id, name, NULL, NULL, 0, NULL));
    if (set->device != CC_DEVICE_CUDA) {
        return CC_OK;
    }
    TRY(set->enter_device(set->context));
    TRY(loaded_kernel_create(&package, &loaded->kernel));
    return worker_core_define(set->core, loaded->id, name, loaded_kernel_launch, loaded->kernel, 0,
                              NULL);
}

/* Of the worker's own plugins, the newest one with a form replaces the others. */
static bool find_function(const void *context, uint64_t id, const char *name, cc_function *function,
                          void **state)
{
    const struct plugin_set *set = context;
    for (const struct loaded_plugin *loaded = set->newest; loaded != NULL; loaded = loaded->older) {
        if (loaded->id == id && loaded->kernel != NULL) {
            *function =
                (cc_function){name, .cuda = loaded_kernel_launch, .flags = CC_FUNCTION_CAPTURABLE};
            *state = loaded->kernel;
            return true;
        }
        for (size_t i = 0; loaded->id == id && i < loaded->n_set_up; i++) {
            *function = function_at(loaded->plugin, i);
            if (strcmp(function->name, name) == 0 && form_of(set, function) != NULL) {
                *state = loaded->states[i];
                return true;
            }
        }
    }
    return false;
}

static cc_status load_recording(const struct plugin_set *set, struct loaded_plugin *loaded,
                                struct bytes image)
{
    const struct function_finder finder = {set->device, find_function, set};
    uint64_t flags = set->device == CC_DEVICE_CUDA ? FUNCTION_KEEPS_SCRATCH : 0;
    TRY(segments_load(image, &finder, &loaded->segments));
    for (struct segment *segment = loaded->segments; segment != NULL; segment = segment->next) {
        TRY(worker_core_define(set->core, loaded->id, segment->name,
                               segment->is_runnable ? replay_segment : NULL, segment, flags, NULL));
    }
    return CC_OK;
}

cc_status plugin_set_load_upload(struct plugin_set *set, uint64_t id, struct bytes name,
                                 struct bytes image)
{
    struct loaded_plugin *loaded = calloc(1, sizeof *loaded);
    if (loaded == NULL) {
        return status_no_memory();
    }
    loaded->id = id;
    return keep_or_destroy(set, loaded,
                           kernel_package_is(image)    ? load_kernel(set, loaded, image)
                           : recording_image_is(image) ? load_recording(set, loaded, image)
                                                       : load_image(set, loaded, name, image));
}

void plugin_set_unload(struct plugin_set *set, uint64_t id)
{
    for (struct loaded_plugin **place = &set->newest; *place != NULL; place = &(*place)->older) {
        struct loaded_plugin *loaded = *place;
        if (loaded->id == id) {
            *place = loaded->older;
            destroy(set, loaded);
            return;
        }
    }
}

void plugin_set_clear(struct plugin_set *set)
{
    while (set->newest != NULL) {
        plugin_set_unload(set, set->newest->id);
    }
    while (set->residents != NULL) {
        struct loaded_plugin *resident = set->residents;
        set->residents = resident->older;
        free(resident);
    }
}
