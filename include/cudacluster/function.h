/* Writing the functions that tasks run. A plugin is a shared object that needs only this header:
 *
 *     static cc_status twice(cc_call *call) { ... }
 *     static const cc_function functions[] = {{.name = "twice", .host = twice}};
 *     CC_PLUGIN(functions)
 */
#ifndef CUDACLUSTER_FUNCTION_H
#define CUDACLUSTER_FUNCTION_H

#include <cudacluster/status.h>

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

typedef enum cc_device { CC_DEVICE_HOST = 1, CC_DEVICE_CUDA = 2 } cc_device;

/* An object in the worker's memory, aligned to 256 bytes. `data` is NULL if it is empty. */
typedef struct cc_object {
    void *data;
    size_t size;
} cc_object;

/* One run of a function. The worker owns it and all that it points to, until the function returns;
 * the objects' memory stays valid for the work enqueued on `stream`. */
typedef struct cc_call {
    size_t struct_size;
    const void *args; /* in host memory, aligned for any type */
    size_t args_size;
    const cc_object *const *inputs; /* shared with other tasks: never write to them */
    size_t n_inputs;
    const cc_object *const *outputs; /* not cleared: the function fills them */
    size_t n_outputs;
    void *stream; /* a cudaStream_t or CUstream; NULL on a host worker */
    char *error;  /* for cc_fail() */
    size_t error_size;
} cc_call;

/* Returns CC_OK, or what cc_fail() returns. */
typedef cc_status cc_form(cc_call *call);

/* A function needs at least one form. Workers get only the tasks that they have a form for. */
typedef struct cc_function {
    const char *name;
    cc_form *host; /* does the work, on host memory */
    cc_form *cuda; /* enqueues the work on `call->stream`, and returns without waiting */
} cc_function;

#define CC_MAX_FUNCTION_NAME 255

/* Fails the task, and its dependents, with a message: `return cc_fail(call, "k is %d", k);` */
__attribute__((format(printf, 2, 3))) static inline cc_status cc_fail(cc_call *call,
                                                                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->error, call->error_size, format, arguments);
    va_end(arguments);
    return CC_ERROR_TASK;
}

typedef struct cc_plugin {
    size_t struct_size;
    const cc_function *functions;
    size_t stride;
    size_t n_functions;
} cc_plugin;

/* Makes the shared object a plugin with the functions in this array. Use it once. */
#define CC_PLUGIN(array) \
    CC_API const cc_plugin *cc_plugin_entry(void); \
    const cc_plugin *cc_plugin_entry(void) \
    { \
        static const cc_plugin plugin = {sizeof(cc_plugin), array, sizeof(cc_function), \
                                         sizeof(array) / sizeof(cc_function)}; \
        return &plugin; \
    }

#endif
