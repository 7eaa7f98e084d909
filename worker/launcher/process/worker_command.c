/* Finds the worker's program, and gives its environment the defaults that workers need. */
#include "worker/launcher/process/worker_command.h"

#include "common/base/text.h"

#include <argz.h>
#include <envz.h>
#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_program(const char *path)
{
    struct stat info;
    if (access(path, X_OK) != 0 || stat(path, &info) != 0) {
        return false;
    }
    errno = EISDIR;
    return !S_ISDIR(info.st_mode);
}

/* The kernel's list of mappings has the file's true path, where dladdr() has the one that it was
 * opened by, which may be relative or a link. */
static cc_status find_own_file(char path[PATH_MAX])
{
    FILE *mappings = fopen("/proc/self/maps", "re");
    if (mappings == NULL) {
        return status_errno("cannot read /proc/self/maps");
    }
    uintptr_t address = (uintptr_t)find_own_file;
    char *line = NULL;
    size_t capacity = 0;
    path[0] = '\0';
    while (path[0] == '\0' && getline(&line, &capacity, mappings) > 0) {
        char *rest;
        uintmax_t start = strtoumax(line, &rest, 16);
        uintmax_t end = strtoumax(rest + 1, &rest, 16);
        const char *file = strchr(rest, '/');
        if (start <= address && address < end && file != NULL) {
            text_copy(path, PATH_MAX, file);
        }
    }
    free(line);
    fclose(mappings);
    return path[0] != '\0' ? CC_OK : status_set(CC_ERROR_SYSTEM, "cannot find the library's file");
}

static cc_status find_built_in(char path[PATH_MAX])
{
    char own_file[PATH_MAX];
    TRY(find_own_file(own_file));
    path[0] = '\0';
    text_append(path, PATH_MAX, "%s/bin/cudacluster-worker", dirname(dirname(own_file)));
    if (!is_program(path)) {
        status_format_errno("cannot run the built-in worker %s", path);
        return CC_ERROR_STARTUP;
    }
    return CC_OK;
}

/* Symbolic links are not resolved, since a virtual environment's Python is known by its link. */
static void join_absolute(const char *folder, size_t length, const char *name, char path[PATH_MAX])
{
    bool is_absolute = (length > 0 ? folder : name)[0] == '/';
    if (is_absolute || getcwd(path, PATH_MAX) == NULL) {
        path[0] = '\0';
    } else {
        text_append(path, PATH_MAX, "/");
    }
    text_append(path, PATH_MAX, "%.*s%s%s", (int)length, folder, length > 0 ? "/" : "", name);
}

static cc_status find_in_path(const char *name, char path[PATH_MAX])
{
    const char *folders = getenv("PATH");
    for (const char *folder = folders != NULL ? folders : "/usr/bin:/bin";; folder++) {
        size_t length = strcspn(folder, ":");
        join_absolute(folder, length, name, path);
        if (is_program(path)) {
            return CC_OK;
        }
        folder += length;
        if (*folder == '\0') {
            return status_set(CC_ERROR_CONFIG, "worker_command: there is no %s in PATH", name);
        }
    }
}

static cc_status find_named(const char *name, char path[PATH_MAX])
{
    if (strchr(name, '/') == NULL) {
        return find_in_path(name, path);
    }
    join_absolute("", 0, name, path);
    if (!is_program(path)) {
        status_format_errno("worker_command: cannot run %s", path);
        return CC_ERROR_CONFIG;
    }
    return CC_OK;
}

cc_status worker_command_set_variable(struct argz *environment, const char *name, const char *value)
{
    int error = envz_add(&environment->data, &environment->size, name, value);
    return error == 0 ? CC_OK : status_no_memory();
}

/* A job script leaves a variable empty when it copies one that is not set. */
static bool is_set(const char *name)
{
    const char *value = getenv(name);
    return value != NULL && value[0] != '\0';
}

/* The interpreter may stand behind a wrapper such as `env` or `conda run`. */
static bool runs_python(const struct config_list *words)
{
    for (size_t i = 0; i < words->count; i++) {
        const char *slash = strrchr(words->items[i], '/');
        if (text_starts_with(slash != NULL ? slash + 1 : words->items[i], "python")) {
            return true;
        }
    }
    return false;
}

static cc_status set_default(struct argz *environment, const char *name, const char *value)
{
    return is_set(name) ? CC_OK : worker_command_set_variable(environment, name, value);
}

static cc_status copy_environment(struct argz *environment, bool is_python)
{
    if (environ != NULL && argz_create(environ, &environment->data, &environment->size) != 0) {
        return status_no_memory();
    }
    /* Each hardware queue slows the making of a context, and two still overlap copies with kernels.
     */
    TRY(set_default(environment, "CUDA_DEVICE_MAX_CONNECTIONS", "2"));
    /* Shuffles partition by hash(), so all workers need one seed. This one is Dask's too. */
    const char *seed = getenv("PYTHONHASHSEED");
    if (seed == NULL || seed[0] == '\0' || strcmp(seed, "random") == 0) {
        TRY(worker_command_set_variable(environment, "PYTHONHASHSEED", "6640"));
    }
    /* MKL and OpenBLAS follow OMP_NUM_THREADS only while their own variables are not set. */
    if (is_python && !is_set("OMP_NUM_THREADS")) {
        TRY(set_default(environment, "OMP_NUM_THREADS", "1"));
        TRY(set_default(environment, "MKL_NUM_THREADS", "1"));
        TRY(set_default(environment, "OPENBLAS_NUM_THREADS", "1"));
    }
    return CC_OK;
}

cc_status worker_command_init(struct worker_command *command, const struct config_list *words)
{
    char *path = command->program;
    TRY(words->count > 0 ? find_named(words->items[0], path) : find_built_in(path));
    for (size_t i = 0; i < MAX(words->count, 1); i++) {
        if (argz_add(&command->arguments.data, &command->arguments.size,
                     words->count > 0 ? words->items[i] : path) != 0) {
            return status_no_memory();
        }
    }
    bool is_python = runs_python(words);
    command->has_thread_count = is_python || is_set("OMP_NUM_THREADS");
    return copy_environment(&command->environment, is_python);
}

void worker_command_clear(struct worker_command *command)
{
    free(command->arguments.data);
    free(command->environment.data);
    *command = (struct worker_command){0};
}
