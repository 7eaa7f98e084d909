/* What the parts of the driver's double share.
 *
 * One lock guards all of it. An entry point holds that lock from its DRIVER_CALL() to its return,
 * except while it waits; a stream's thread drops it while work runs. */
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include "common/base/list.h"
#include "common/base/status.h"
#include "tests/fake_cuda/fake_cuda.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

/* Returns from the calling function if `call` fails. */
#define CUDA_TRY(call) \
    do { \
        CUresult try_result = (call); \
        if (try_result != CUDA_SUCCESS) { \
            return try_result; \
        } \
    } while (0)

/* machine.c */

enum { MAX_GPUS = 64 };

/* A whole GPU, or a MIG instance. */
struct fake_gpu {
    int index;    /* in FAKE_CUDA_GPUS */
    int instance; /* -1 for a whole GPU */
    int n_instances;
    char name[128];
    char pci_bus_id[16];
    struct fake_cuda_uuid uuid;
    struct fake_cuda_uuid board_uuid;
    size_t memory_size;
};

struct machine {
    struct fake_gpu gpus[MAX_GPUS];
    int count;
};

/* Finds the GPUs that the environment describes and leaves visible, and returns cuInit's result. */
CUresult machine_read(struct machine *visible);

/* gpus.c */

CUresult driver_state(void);
CUresult gpu_find(CUdevice device, const struct fake_gpu **gpu);
int gpu_first_visible_index(void); /* -1 if there is none */

/* errors.c */

CUresult error_parse(const char *name_or_number);

/* fault_injection.c */

/* Applies the rules of fake_cuda.h to a step, whose occurrences `*count` counts. It may block for
 * long. */
CUresult inject_faults(const char *step, atomic_uint *count);

/* Ends the process, when a test has set up the double wrongly or host memory runs out. */
_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1);
void *allocate_zeroed(size_t size);

/* contexts.c */

/* A place in a stream's order, in that of all the context's work, or in both. All zero is one that
 * has been reached. */
struct stream_mark {
    void *stream;
    uint64_t position;
    uint64_t n_of_context; /* So much of the context's work, the oldest first, must have ended. */
};

struct context {
    const struct fake_gpu *gpu;
    unsigned references; /* zero while the context does not exist */
    CUresult fault;
    struct list unfinished_work; /* The oldest is first. */
    uint64_t n_enqueued;
    struct stream_mark barrier; /* All work that is enqueued from now on waits for this. */
    size_t running_streams;
    CUstream default_stream; /* NULL until used */
    struct fake_cuda_holder holdings;
    int ledger_entry;
};

/* Returns NULL if this thread has no context, or if its context has been destroyed. */
struct context *context_current(void);
void context_publish(const struct context *context);
/* Call this without the lock. It copies nothing after a fault. */
void context_copy(const struct context *context, void *to, const void *from, size_t size);
void context_fail(struct context *context, CUresult fault);
CUresult context_wait_until_idle(struct context *context);

/* calls.c */

enum call_needs { NEEDS_NOTHING, NEEDS_INIT, NEEDS_CONTEXT };

/* Opens an entry point: injects its faults, takes the lock until it returns, and checks what it
 * needs. */
#define DRIVER_CALL(needs) \
    static atomic_uint call_count; \
    CUDA_TRY(inject_faults(__func__, &call_count)); \
    __attribute__((cleanup(call_end), unused)) int call_guard = call_begin(); \
    CUDA_TRY(call_check(needs))

int call_begin(void);
void call_end(const int *guard);
CUresult call_check(enum call_needs needs);

void driver_lock(void);
void driver_unlock(void);
void driver_wait(pthread_cond_t *condition);

/* This condition is broadcast when work ends, a stream ends or a context faults. */
extern pthread_cond_t driver_progress;

enum object_kind {
    OBJECT_STREAM,
    OBJECT_EVENT,
    OBJECT_MODULE,
    OBJECT_FUNCTION,
    OBJECT_GRAPH,
    OBJECT_EXECUTABLE_GRAPH
};

/* The first member of all that has a handle. Handles are never reused. */
struct object {
    enum object_kind kind;
    void *handle;
    struct context *context;
    struct list link;
    void (*clear)(struct object *object); /* Unless it is NULL, it is called before the free. */
};

/* Returns a zeroed object that belongs to the current context. */
void *object_create(enum object_kind kind, size_t size);

/* Returns NULL unless the current context has such an object. */
void *object_find(enum object_kind kind, const void *handle);
void *object_find_in(const struct context *context, enum object_kind kind, const void *handle);
void object_destroy(struct object *object);

/* Closes the context's streams, waits for them, and destroys everything else. */
void objects_destroy_all(struct context *context);

/* streams.c */

/* The first member of a malloc'ed record, which the stream frees. */
struct work {
    struct list link;
    struct list in_context;
    uint64_t number;      /* So much work was enqueued in the context before this. */
    CUgraphNodeType type; /* In a graph, the work is such a node. */
    struct stream_mark after;
    struct context *context;
    CUresult (*run)(struct work *work); /* without the lock; a failure is a fault */
    void (*clear)(struct work *work);   /* Unless it is NULL, it is called before the free. */
};

struct stream;

CUresult stream_find(CUstream handle, struct stream **stream);
bool stream_is_blocking(CUstream handle);
/* Takes the work over even if it fails, which only a stream that is being captured does. */
CUresult stream_enqueue(struct stream *stream, struct work *work);
void stream_close(struct stream *stream);
struct stream_mark stream_end(const struct stream *stream);
/* Makes the stream's later work wait for the mark. */
void stream_order_after(struct stream *stream, struct stream_mark mark);
bool stream_has_reached(struct stream_mark mark);
CUresult stream_wait_for(struct stream_mark mark);

/* captures.c */

/* Each of these fails, and invalidates the open capture, if that capture forbids the call. The
 * first is for calls that no capture allows, the second for those that depend on the modes. */
CUresult capture_check_conflict(void);
CUresult capture_check_unsafe_call(void);
/* These work like those two, for any use of the legacy default stream, and for a call that a stream
 * does not allow while it is being captured. */
CUresult capture_check_legacy_stream(void);
CUresult capture_check_stream(CUstream handle);

bool capture_is_open(CUstream handle);
CUresult capture_add(CUstream handle, struct work *work);

/* graphs.c */

/* Returns an empty graph with one reference. */
struct graph *graph_create(void);
void graph_add(struct graph *graph, struct work *work);
void graph_release(struct graph *graph);
void *graph_open_handle(struct graph *graph, enum object_kind kind);

/* memory.c */

/* Returns the CPU's address of a range that lies within one allocation, or NULL. */
void *memory_resolve(CUdeviceptr address, size_t size);
void memory_free_all(struct context *context);
/* Returns the CPU's address of the allocation of cuMemAlloc that starts at `address`, or NULL. */
void *memory_find_exportable(CUdeviceptr address, size_t *size);

/* ipc.c */

/* True for the addresses that cuIpcOpenMemHandle gives out. */
bool ipc_is_mapping(CUdeviceptr address);
bool ipc_read_mapping(void *to, CUdeviceptr from, size_t size);
/* True if another process maps our allocation that starts at this address. */
bool ipc_is_mapped_elsewhere(CUdeviceptr address);
