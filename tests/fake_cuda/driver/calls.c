/* The double's lock, the checks that open each driver call, and the table of handles. */
#include "tests/fake_cuda/driver/fake_driver.h"

#include "common/base/id_map.h"

#include <stdlib.h>

/* Handles start past the small numbers that name the driver's special streams. */
enum { FIRST_HANDLE = 0x1000 };

pthread_cond_t driver_progress = PTHREAD_COND_INITIALIZER;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list objects = {&objects, &objects};
static struct id_map objects_by_handle;
static uintptr_t next_handle = FIRST_HANDLE;

void driver_lock(void)
{
    pthread_mutex_lock(&lock);
}

void driver_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void driver_wait(pthread_cond_t *condition)
{
    /* NOLINTNEXTLINE(bugprone-spuriously-wake-up-functions,cert-con36-c): callers loop. */
    pthread_cond_wait(condition, &lock);
}

int call_begin(void)
{
    driver_lock();
    return 0;
}

void call_end(const int *guard)
{
    (void)guard;
    driver_unlock();
}

CUresult call_check(enum call_needs needs)
{
    if (needs == NEEDS_NOTHING) {
        return CUDA_SUCCESS;
    }
    CUDA_TRY(driver_state());
    if (needs == NEEDS_INIT) {
        return CUDA_SUCCESS;
    }
    const struct context *context = context_current();
    return context != NULL ? context->fault : CUDA_ERROR_INVALID_CONTEXT;
}

void *object_create(enum object_kind kind, size_t size)
{
    struct object *object = allocate_zeroed(size);
    object->kind = kind;
    object->handle = (void *)next_handle++;
    object->context = context_current();
    list_append(&objects, &object->link);
    if (id_map_put(&objects_by_handle, (uintptr_t)object->handle, object) != CC_OK) {
        give_up("out of host memory");
    }
    return object;
}

void *object_find(enum object_kind kind, const void *handle)
{
    return object_find_in(context_current(), kind, handle);
}

void *object_find_in(const struct context *context, enum object_kind kind, const void *handle)
{
    struct object *object =
        handle != NULL ? id_map_get(&objects_by_handle, (uintptr_t)handle) : NULL;
    bool matches = object != NULL && object->kind == kind && object->context == context;
    return matches ? object : NULL;
}

void object_destroy(struct object *object)
{
    if (object->clear != NULL) {
        object->clear(object);
    }
    id_map_remove(&objects_by_handle, (uintptr_t)object->handle);
    list_remove(&object->link);
    free(object);
}

void objects_destroy_all(struct context *context)
{
    LIST_FOR_EACH (node, &objects) {
        struct object *object = CONTAINER_OF(node, struct object, link);
        if (object->context == context && object->kind == OBJECT_STREAM) {
            stream_close((struct stream *)object);
        }
    }
    while (context->running_streams > 0) {
        driver_wait(&driver_progress);
    }
    LIST_FOR_EACH (node, &objects) {
        struct object *object = CONTAINER_OF(node, struct object, link);
        if (object->context == context) {
            object_destroy(object);
        }
    }
}
