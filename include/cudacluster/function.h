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
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef enum cc_device { CC_DEVICE_HOST = 1, CC_DEVICE_CUDA = 2 } cc_device;

#define CC_MAX_FUNCTION_NAME 255
#define CC_MAX_METADATA_SIZE 256
#define CC_MAX_ERROR_DETAIL 65536

/* An object whose metadata begins with these four bytes is in a form that only functions with a
 * `value_type` understand, such as a compressed one. A task of any other function fails on it. */
#define CC_ENCODED_METADATA "\223cc!"

/* An object's data is in the worker's memory, aligned to 256 bytes, or is NULL if it is empty. Only
 * a function with CC_FUNCTION_AT_HOME sees a view that is less aligned. */
typedef struct cc_object {
    void *data;
    size_t size;
    const void *metadata; /* This is in host memory, aligned for any type. */
    size_t metadata_size;
    cc_device device; /* `data` is in this device's memory. */
} cc_object;

/* A call is one run of a function. The worker owns it and all that it points to, until the function
 * returns. The objects' memory stays valid for the work enqueued on `stream`. */
typedef struct cc_call {
    size_t struct_size;
    const void *args; /* This is in host memory, aligned for any type. */
    size_t args_size;
    const cc_object *const *inputs; /* Other tasks share the inputs: never write to them. */
    size_t n_inputs;
    const cc_object *const *outputs; /* The outputs are not cleared: the function fills them. */
    size_t n_outputs;
    void *stream; /* This is a cudaStream_t or CUstream, or NULL on a host worker. */
    char *error;  /* cc_fail() writes its message here. */
    size_t error_size;
    const struct cc_services *services; /* cc_allocate() and the like call these. */
    cc_device device;
    void *state; /* The function's `set_up` stored this, on this worker. */
    void *actor; /* In an actor's task, this is the state given to cc_set_actor(). */
    /* This tells the task from all others. It equals the first future that its submitter got. */
    uint64_t task_id;
} cc_call;

/* A form is a function's code for one kind of device. It returns CC_OK, or the failure of a call
 * such as cc_fail() or cc_allocate(). */
typedef cc_status cc_form(cc_call *call);

typedef void cc_destructor(void *state);

/* A live value stands for an object in a form of the program's own, such as a parsed model. It gets
 * its bytes only when it has to leave its worker. docs/values.md has an example.
 *
 * Both callbacks run on a thread that is no task's, with the `state` of the function that made the
 * value. They may copy, synchronize and give back loans. */
typedef struct cc_value_type {
    /* This allocates and fills output 0, which is in RAM, and may set its metadata. Tasks may be
     * reading the value meanwhile. If it fails, or is NULL, the object stays on its worker. */
    cc_status (*serialize)(cc_call *call, void *data);
    void (*destroy)(cc_call *call, void *data); /* It may be NULL. */
} cc_value_type;

/* The sizes are estimates of what destroying the value frees. They count against the limits. */
typedef struct cc_value {
    size_t struct_size;
    void *data; /* It is not NULL. */
    size_t host_size;
    size_t device_size;        /* This is memory of the GPU that is not the worker's. */
    size_t borrowed_size;      /* This is memory on loan, which has been counted already. */
    size_t borrowed_host_size; /* These are kept inputs in RAM, which `borrowed_size` leaves out. */
} cc_value;

#define CC_VALUE_INIT .struct_size = sizeof(cc_value)

enum cc_function_flags {
    /* The function may wait: for its stream, a file or a lock. It runs on one of the worker's
     * `threads_per_worker` threads, with a stream of its own, beside the worker's other tasks. */
    CC_FUNCTION_BLOCKING = 1,
    /* The function has effects that must not happen twice, or gives another result each time. A
     * task that may have started is never run again, so its results are lost with their worker. */
    CC_FUNCTION_NOT_REPEATABLE = 2,
    /* The function, which must be blocking, reads each input at its home: a host object in RAM, and
     * any other on the device. Without this, a CUDA form gets all its inputs on the GPU. */
    CC_FUNCTION_AT_HOME = 4,
    /* The CUDA form, which must be blocking, may return while its work is still running. Its stream
     * is CUDA's legacy default stream. Its thread goes on to the next task, and readers with this
     * flag start at once, so only work on the stream may read an input on the GPU. For all others
     * the task ends when its work has. What it leaves in RAM must be complete when it returns. */
    CC_FUNCTION_PIPELINED = 8,
    /* A recording may capture the CUDA form once, and replay its work without calling it. The form,
     * which must not be blocking, only enqueues work on the call's stream and sets metadata. Both
     * depend on nothing but the arguments, the objects' addresses, sizes and metadata, and state
     * that never changes. The work touches no host memory that the call made or changed. */
    CC_FUNCTION_CAPTURABLE = 16
};

/* A function needs at least one form. Workers get only the tasks that they have a form for. */
typedef struct cc_function {
    const char *name;
    cc_form *host; /* This form does the work, on host memory. */
    cc_form *cuda; /* This form enqueues the work on `call->stream`, and does not wait. */
    /* The set-up runs once on each worker, when it loads the function, with a call that has no
     * objects. It may store a plan or a handle in `call->state`. If it fails, so does the
     * loading. */
    cc_form *set_up;
    /* The tear-down gets the state when the plugin is unloaded, or the worker ends with no task
     * running. */
    cc_destructor *tear_down;
    uint64_t flags; /* These are cc_function_flags. */
    /* Functions with the same pointer here see each other's live values. They need the flags
     * CC_FUNCTION_BLOCKING and CC_FUNCTION_AT_HOME. */
    const cc_value_type *value_type;
} cc_function;

struct cc_services {
    cc_status (*allocate)(cc_call *call, size_t output, size_t size);
    cc_status (*scratch)(cc_call *call, size_t size, void **data);
    cc_status (*set_metadata)(cc_call *call, size_t output, const void *metadata, size_t size);
    cc_status (*set_actor)(cc_call *call, void *state, cc_destructor *destroy);
    cc_status (*set_error_detail)(cc_call *call, const void *detail, size_t size);
    cc_status (*borrow)(cc_call *call, size_t size, void **data);
    cc_status (*keep_input)(cc_call *call, size_t input);
    cc_status (*give_back)(cc_call *call, void *data);
    cc_status (*adopt)(cc_call *call, size_t output, void *data, size_t size);
    cc_status (*copy)(cc_call *call, void *to, const void *from, size_t size);
    cc_status (*synchronize)(cc_call *call);
    cc_status (*synchronize_all)(cc_call *call);
    cc_status (*allocate_on_host)(cc_call *call, size_t output, size_t size);
    cc_status (*view)(cc_call *call, size_t output, size_t input, size_t offset, size_t size);
    cc_status (*set_value)(cc_call *call, size_t output, const cc_value *value);
    cc_status (*attach_value)(cc_call *call, size_t input, const cc_value *value);
    void *(*input_value)(cc_call *call, size_t input);
    bool (*take_input)(cc_call *call, size_t input);
    bool (*output_is_wanted)(cc_call *call, size_t output);
    bool (*output_has_reader)(cc_call *call, size_t output);
    cc_status (*fork_streams)(cc_call *call);
    cc_status (*join_streams)(cc_call *call);
    cc_status (*mark_end)(cc_call *call);
};

/* Gives an output that was submitted as CC_SIZE_LATER its memory. Without this it is empty. */
static inline cc_status cc_allocate(cc_call *call, size_t output, size_t size)
{
    return call->services->allocate(call, output, size);
}

/* In a blocking function: works like cc_allocate(), but makes the output a host object. Its memory
 * is ordinary RAM, on this worker and on any other that it goes to. */
static inline cc_status cc_allocate_on_host(cc_call *call, size_t output, size_t size)
{
    return call->services->allocate_on_host(call, output, size);
}

/* Makes an output that was submitted as CC_SIZE_LATER the `size` bytes at `offset` in an input that
 * the task does not consume. Never write to that output. In a blocking function it shares the
 * input's memory. In any other, a copy is enqueued. */
static inline cc_status cc_view(cc_call *call, size_t output, size_t input, size_t offset,
                                size_t size)
{
    return call->services->view(call, output, input, offset, size);
}

/* Allocates memory of the worker's device for this call's work alone. The worker frees it. */
static inline cc_status cc_scratch(cc_call *call, size_t size, void **data)
{
    return call->services->scratch(call, size, data);
}

/* Copies a few bytes, such as a type and a shape, that go with an output wherever it goes. */
static inline cc_status cc_set_metadata(cc_call *call, size_t output, const void *metadata,
                                        size_t size)
{
    return call->services->set_metadata(call, output, metadata, size);
}

/* In the task of cc_create_actor(): makes `state` the actor. `destroy` may be NULL. */
static inline cc_status cc_set_actor(cc_call *call, void *state, cc_destructor *destroy)
{
    return call->services->set_actor(call, state, destroy);
}

/* Enqueues a copy on the call's stream. Each side may be in host or in device memory. */
static inline cc_status cc_copy(cc_call *call, void *to, const void *from, size_t size)
{
    return call->services->copy(call, to, from, size);
}

/* In a blocking function: waits for the work on the call's stream. */
static inline cc_status cc_synchronize(cc_call *call)
{
    return call->services->synchronize(call);
}

/* In a blocking function that calls libraries with streams of their own: waits for the work on all
 * streams of the process, on any of its GPUs and in the thread's current context. */
static inline cc_status cc_synchronize_all(cc_call *call)
{
    return call->services->synchronize_all(call);
}

/* cc_fork_streams() and cc_join_streams() go around the part of a pipelined function that calls
 * libraries with streams of their own. They wait for the GPU only where the driver cannot order
 * the streams: before CUDA 12.5, and in a process that uses another GPU or context too. As
 * cc_synchronize_all() does, they invalidate any stream capture that is open. */

/* Makes later work on any stream wait for the call's own copies, and in a pipelined task for the
 * work that earlier tasks have left running. */
static inline cc_status cc_fork_streams(cc_call *call)
{
    return call->services->fork_streams(call);
}

/* Makes the call's stream, and the task's end, wait for the work that is now on any stream. After
 * this, the function may enqueue work only by cc_copy(), unless it joins the streams again. */
static inline cc_status cc_join_streams(cc_call *call)
{
    return call->services->join_streams(call);
}

/* Says that a pipelined function has enqueued its last work but for cc_copy(), all of it on the
 * call's stream. Without this or a join, the worker records an event there after the function has
 * returned, which may invalidate another thread's stream capture. */
static inline cc_status cc_mark_end(cc_call *call)
{
    return call->services->mark_end(call);
}

/* cc_borrow(), cc_keep_input(), cc_give_back() and cc_adopt() are for a blocking function that puts
 * the pool behind another library's allocator. Memory on loan outlasts the call, counts against the
 * limits and is never spilled. */

/* Takes memory of the worker's device on loan. `size` is not zero. */
static inline cc_status cc_borrow(cc_call *call, size_t size, void **data)
{
    return call->services->borrow(call, size, data);
}

/* Takes an input's `data` on loan, still only to be read. The input is not empty. */
static inline cc_status cc_keep_input(cc_call *call, size_t input)
{
    return call->services->keep_input(call, input);
}

/* Ends a loan, of this call or an earlier one on this worker, after the work that is on the stream.
 * The task fails if `data` is not on loan. */
static inline cc_status cc_give_back(cc_call *call, void *data)
{
    return call->services->give_back(call, data);
}

/* Ends a loan from cc_borrow() by making its first `size` bytes, without a copy, an output that was
 * submitted as CC_SIZE_LATER. */
static inline cc_status cc_adopt(cc_call *call, size_t output, void *data, size_t size)
{
    return call->services->adopt(call, output, data, size);
}

/* The next six calls are for the task of a function with a `value_type`. */

/* Leaves a live value as an output that was submitted as CC_SIZE_LATER. If the output is given
 * bytes too, the value is a cache of them. Once this succeeds, the worker destroys the value in any
 * case, but not before the function has returned. */
static inline cc_status cc_set_value(cc_call *call, size_t output, const cc_value *value)
{
    return call->services->set_value(call, output, value);
}

/* Keeps a value that was made from an input, for the input's later readers on this worker. It is
 * destroyed as one from cc_set_value() is, and soon if the input has one already. */
static inline cc_status cc_attach_value(cc_call *call, size_t input, const cc_value *value)
{
    return call->services->attach_value(call, input, value);
}

/* Returns the `data` of an input's value, which other tasks share, or NULL if it has none. Ask
 * before reading the bytes, since an input that has a value may look empty. */
static inline void *cc_input_value(cc_call *call, size_t input)
{
    return call->services->input_value(call, input);
}

/* Returns whether the worker knows the task to be the input's last reader. If so, the function may
 * write to the bytes, and the value that cc_input_value() gave is now its own to change or free.
 * The task then cannot be run again for lack of memory. */
static inline bool cc_take_input(cc_call *call, size_t input)
{
    return call->services->take_input(call, input);
}

/* Returns whether something already waits for an output's bytes. Writing them at once is then
 * quicker than leaving a value. */
static inline bool cc_output_is_wanted(cc_call *call, size_t output)
{
    return call->services->output_is_wanted(call, output);
}

/* Returns whether a task that can read an output's value has come to this worker already. If none
 * has, the value is probably kept for later, and for several readers. */
static inline bool cc_output_has_reader(cc_call *call, size_t output)
{
    return call->services->output_has_reader(call, output);
}

/* Copies up to CC_MAX_ERROR_DETAIL bytes, such as an exception, that go with the failure if the
 * function then fails. cc_error_detail() gets them, also for the task's dependents. */
static inline cc_status cc_set_error_detail(cc_call *call, const void *detail, size_t size)
{
    return call->services->set_error_detail(call, detail, size);
}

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
