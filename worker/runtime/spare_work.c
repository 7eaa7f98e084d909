/* Passes work to the spare queues and back, and runs destructors through one of them. */
#include "worker/runtime/spare_work.h"

#include "common/device/graph.h"
#include "worker/runtime/device_setup.h"

#include <stdlib.h>

static _Thread_local bool is_spare_thread;

void spare_work_start(struct worker_runtime *worker)
{
    static const char *const names[SPARE_QUEUE_COUNT] = {[SPARE_DESTRUCTORS] = "cc-destructors",
                                                         [SPARE_SERIALIZERS] = "cc-serializers",
                                                         [SPARE_RECLAIMS] = "cc-reclaims"};
    for (size_t i = 0; i < SPARE_QUEUE_COUNT; i++) {
        work_queue_init(&worker->spare.queues[i], names[i], worker->device, &worker->bell,
                        worker->device);
        worker->spare.queues[i].is_for_user = true;
    }
    worker->spare.is_open = true;
}

/* A user's code may leave another context current. */
static cc_status run_item(void *device, struct work_item *item)
{
    struct spare_work *work = CONTAINER_OF(item, struct spare_work, item);
    struct failure result;
    is_spare_thread = true;
    graph_forbid_captures();
    failure_capture(&result, work->run != NULL ? work->run(work) : CC_OK);
    graph_allow_captures();
    TRY(device_reenter(device));
    return failure_raise(&result);
}

bool spare_work_is_running(void)
{
    return is_spare_thread;
}

cc_status spare_work_add(struct worker_runtime *worker, enum spare_queue queue,
                         struct spare_work *work)
{
    if (!worker->spare.is_open) {
        return status_set(CC_ERROR_CANCELLED, "the worker is stopping");
    }
    work->item = (struct work_item){.run = run_item};
    TRY(work_queue_add(&worker->spare.queues[queue], &work->item));
    worker->spare.n_pending[queue]++;
    return CC_OK;
}

struct destruction {
    struct spare_work work;
    cc_destructor *destroy; /* It is NULL once it has been called. */
    void *state;
};

static void destroy_here(struct worker_runtime *worker, cc_destructor *destroy, void *state)
{
    destroy(state);
    device_setup_restore(worker);
}

static cc_status run_destruction(struct spare_work *work)
{
    struct destruction *destruction = CONTAINER_OF(work, struct destruction, work);
    destruction->destroy(destruction->state);
    destruction->destroy = NULL;
    return CC_OK;
}

static void end_destruction(struct worker_runtime *worker, struct spare_work *work,
                            cc_status status)
{
    struct destruction *destruction = CONTAINER_OF(work, struct destruction, work);
    runtime_check(worker, status != CC_ERROR_CANCELLED ? status : CC_OK);
    if (destruction->destroy != NULL) {
        destroy_here(worker, destruction->destroy, destruction->state);
    }
    free(destruction);
}

/* A destructor must run in any case, so without memory or a thread it runs here. */
void spare_work_destroy(struct worker_runtime *worker, cc_destructor *destroy, void *state)
{
    struct destruction *destruction = malloc(sizeof *destruction);
    if (destruction != NULL) {
        *destruction =
            (struct destruction){{.run = run_destruction, .end = end_destruction}, destroy, state};
    }
    if (destruction == NULL ||
        spare_work_add(worker, SPARE_DESTRUCTORS, &destruction->work) != CC_OK) {
        free(destruction);
        destroy_here(worker, destroy, state);
    }
}

bool spare_work_poll(struct worker_runtime *worker)
{
    bool has_ended_any = false;
    for (size_t i = 0; i < SPARE_QUEUE_COUNT; i++) {
        struct work_item *item;
        while (worker->spare.n_pending[i] != 0 &&
               (item = work_queue_take(&worker->spare.queues[i])) != NULL) {
            struct spare_work *work = CONTAINER_OF(item, struct spare_work, item);
            worker->spare.n_pending[i]--;
            work->end(worker, work, work_item_result(item));
            has_ended_any = true;
        }
    }
    return has_ended_any;
}

bool spare_work_has_events(const struct worker_runtime *worker)
{
    bool has_events = false;
    for (size_t i = 0; i < SPARE_QUEUE_COUNT; i++) {
        has_events |= work_queue_has_ended(&worker->spare.queues[i]);
    }
    return has_events;
}

void spare_work_stop(struct worker_runtime *worker)
{
    if (!worker->spare.is_open) {
        return;
    }
    worker->spare.is_open = false;
    for (size_t i = 0; i < SPARE_QUEUE_COUNT; i++) {
        work_queue_stop(&worker->spare.queues[i]);
    }
    spare_work_poll(worker);
    for (size_t i = 0; i < SPARE_QUEUE_COUNT; i++) {
        work_queue_clear(&worker->spare.queues[i]);
    }
}
