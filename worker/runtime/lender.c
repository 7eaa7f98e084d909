/* Other threads leave their requests and their returned loans here, and ring the control thread.
 * The state is static, since a thread may still call in after the worker has gone. */
#include "worker/runtime/lender.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "worker/runtime/outside_memory.h"
#include "worker/runtime/spare_work.h"

#include <stdlib.h>

/* The cache is emptied once the worker has had no task for this long. */
#define IDLE_DELAY (100 * MILLISECOND)

struct borrower {
    struct loan_request request;
    bool is_answered;
};

static struct {
    pthread_mutex_t lock; /* It is taken after any lock on the core. */
    pthread_cond_t has_answered;
    struct worker_runtime *_Atomic worker; /* It is set under `lock`. */
    struct list requests;
    void **returned;
    size_t n_returned;
    size_t capacity;
    atomic_bool has_events;
    _Atomic size_t outside_bytes;
    cc_cache cache; /* It is written before `has_cache`. */
    atomic_bool has_cache;

    pthread_mutex_t set_up_lock; /* During a set-up, its holder has the core. */
    bool is_in_set_up;

    /* The rest belongs to the thread that has the core. */
    struct spare_work work;
    cc_reclaim reason;
    int64_t busy_at;
} lender = {.lock = PTHREAD_MUTEX_INITIALIZER,
            .has_answered = PTHREAD_COND_INITIALIZER,
            .set_up_lock = PTHREAD_MUTEX_INITIALIZER,
            .requests = {&lender.requests, &lender.requests}};

static bool is_open_for(const struct worker_runtime *worker)
{
    return atomic_load_explicit(&lender.worker, memory_order_relaxed) == worker;
}

/* The caller holds the lock. */
static void ring(void)
{
    if (lender.worker != NULL) {
        atomic_store(&lender.has_events, true);
        doorbell_ring(&lender.worker->bell);
    }
}

static cc_status refuse(void)
{
    return status_set(CC_ERROR_CANCELLED, "no launcher's worker is running in this process");
}

/* Loans go back first, since the requests may need their memory. */
static void pass_to_core(struct worker_runtime *worker)
{
    struct list requests;
    pthread_mutex_lock(&lender.lock);
    void **returned = lender.returned;
    size_t n_returned = lender.n_returned;
    lender.returned = NULL;
    lender.n_returned = lender.capacity = 0;
    list_move_all(&requests, &lender.requests);
    bool is_in_set_up = lender.is_in_set_up;
    pthread_mutex_unlock(&lender.lock);

    for (size_t i = 0; i < n_returned; i++) {
        worker_core_give_back(worker->core, returned[i]);
    }
    free(returned);
    while (!list_is_empty(&requests)) {
        struct loan_request *request = CONTAINER_OF(list_pop(&requests), struct loan_request, link);
        request->is_immediate |= is_in_set_up;
        if (worker->tiers != NULL) {
            worker_core_request_loan(worker->core, request);
        } else {
            failure_capture(&request->failure,
                            status_set(CC_ERROR_CANCELLED, "the worker has no pool yet"));
            lender_answer(worker, request);
        }
    }
}

void lender_open(struct worker_runtime *worker)
{
    pthread_mutex_lock(&lender.lock);
    lender.worker = worker;
    pthread_mutex_unlock(&lender.lock);
}

void lender_close(struct worker_runtime *worker)
{
    if (is_open_for(worker)) {
        lender_open(NULL);
        pass_to_core(worker);
        worker_core_cancel_loan_requests(worker->core);
    }
}

static void reclaim_if_idle(struct worker_runtime *worker, int64_t now)
{
    if (worker_core_counts(worker->core).n_tasks != 0 || lender_cached_bytes(worker) == 0) {
        lender.busy_at = now;
    } else if (now - lender.busy_at >= IDLE_DELAY) {
        lender.busy_at = now;
        worker_core_reclaim(worker->core, CC_RECLAIM_UNUSED);
    }
}

bool lender_poll(struct worker_runtime *worker, int64_t now)
{
    if (!is_open_for(worker)) {
        return false;
    }
    bool has_events = lender_has_events(worker) && atomic_exchange(&lender.has_events, false);
    if (has_events) {
        pass_to_core(worker);
    }
    outside_memory_update(worker,
                          atomic_load_explicit(&lender.outside_bytes, memory_order_relaxed));
    reclaim_if_idle(worker, now);
    return has_events;
}

bool lender_has_events(const struct worker_runtime *worker)
{
    return is_open_for(worker) && atomic_load(&lender.has_events);
}

static uint64_t size_of_cache(const struct worker_runtime *worker)
{
    return is_open_for(worker) && atomic_load(&lender.has_cache)
               ? lender.cache.size(lender.cache.state)
               : 0;
}

int64_t lender_longest_sleep(const struct worker_runtime *worker)
{
    return size_of_cache(worker) != 0 ? IDLE_DELAY : CLOCK_NEVER;
}

static void note_set_up(const struct worker_runtime *worker, bool is_in_set_up)
{
    if (is_open_for(worker)) {
        pthread_mutex_lock(&lender.set_up_lock);
        pthread_mutex_lock(&lender.lock);
        lender.is_in_set_up = is_in_set_up;
        pthread_mutex_unlock(&lender.lock);
        pthread_mutex_unlock(&lender.set_up_lock);
    }
}

void lender_begin_set_up(struct worker_runtime *worker)
{
    note_set_up(worker, true);
}

void lender_end_set_up(struct worker_runtime *worker)
{
    note_set_up(worker, false);
}

void lender_answer(void *context, struct loan_request *request)
{
    (void)context;
    pthread_mutex_lock(&lender.lock);
    CONTAINER_OF(request, struct borrower, request)->is_answered = true;
    pthread_cond_broadcast(&lender.has_answered);
    pthread_mutex_unlock(&lender.lock);
}

uint64_t lender_cached_bytes(void *context)
{
    return size_of_cache(context);
}

static cc_status run_reclaim(struct spare_work *work)
{
    (void)work;
    lender.cache.reclaim(lender.cache.state, lender.reason);
    return CC_OK;
}

static void end_reclaim(struct worker_runtime *worker, struct spare_work *work, cc_status status)
{
    (void)work;
    runtime_check(worker, status != CC_ERROR_CANCELLED ? status : CC_OK);
    pass_to_core(worker);
    worker_core_end_reclaim(worker->core);
}

bool lender_reclaim(void *context, cc_reclaim reason)
{
    if (!is_open_for(context) || !atomic_load(&lender.has_cache)) {
        return false;
    }
    lender.reason = reason;
    lender.work = (struct spare_work){.run = run_reclaim, .end = end_reclaim};
    return spare_work_add(context, SPARE_RECLAIMS, &lender.work) == CC_OK;
}

/* A request that cannot be served here stays for the control thread. */
static void serve_during_set_up(void)
{
    pthread_mutex_lock(&lender.set_up_lock);
    struct worker_runtime *worker = lender.worker;
    if (lender.is_in_set_up) {
        bool has_entered = device_enter(worker->device) == CC_OK;
        pass_to_core(worker);
        if (has_entered) {
            device_leave(worker->device);
        }
    }
    pthread_mutex_unlock(&lender.set_up_lock);
}

cc_status lender_borrow(size_t size, bool may_wait, void **data)
{
    struct borrower borrower = {
        .request = {.size = size, .is_immediate = !may_wait || spare_work_is_running()}};
    pthread_mutex_lock(&lender.lock);
    bool is_open = lender.worker != NULL;
    if (is_open) {
        list_append(&lender.requests, &borrower.request.link);
        ring();
    }
    pthread_mutex_unlock(&lender.lock);
    TRY(is_open ? CC_OK : refuse());

    serve_during_set_up();
    pthread_mutex_lock(&lender.lock);
    while (!borrower.is_answered) {
        pthread_cond_wait(&lender.has_answered, &lender.lock);
    }
    pthread_mutex_unlock(&lender.lock);
    *data = borrower.request.data;
    return failure_raise(&borrower.request.failure);
}

cc_status lender_give_back(void *data)
{
    pthread_mutex_lock(&lender.lock);
    cc_status status = lender.worker != NULL ? array_reserve(&lender.returned, &lender.capacity,
                                                             lender.n_returned + 1)
                                             : refuse();
    if (status == CC_OK) {
        lender.returned[lender.n_returned++] = data;
        ring();
    }
    pthread_mutex_unlock(&lender.lock);
    return status;
}

cc_status lender_set_cache(const cc_cache *cache)
{
    pthread_mutex_lock(&lender.lock);
    cc_status status = CC_OK;
    if (lender.worker == NULL) {
        status = refuse();
    } else if (atomic_load(&lender.has_cache)) {
        status = status_set(CC_ERROR_ARGUMENT, "this process has set a cache already");
    } else {
        lender.cache = *cache;
        atomic_store(&lender.has_cache, true);
    }
    pthread_mutex_unlock(&lender.lock);
    return status;
}

void lender_set_outside(size_t size)
{
    if (atomic_exchange(&lender.outside_bytes, size) != size) {
        pthread_mutex_lock(&lender.lock);
        ring();
        pthread_mutex_unlock(&lender.lock);
    }
}
