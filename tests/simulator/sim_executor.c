/* A simulated worker's executors. Each runs its jobs in order. On a GPU's stream the functions are
 * called ahead of their work; elsewhere each is called when the job before it has ended. A function
 * that requests memory stops until it has the answer, while the work before it goes on. A
 * pipelined job leaves its thread when it returns, and its work joins one queue for all threads. */
#include "tests/simulator/sim_state.h"

#include "tests/simulator/fiber.h"
#include "worker/executor/call.h"

/* This is enough for a task that requests all that it can on every try. */
enum { MAX_HOLDS = SIM_MAX_INPUTS + 4 * (SIM_MAX_INPUTS + SIM_MAX_OUTPUTS + 1) };

struct run {
    struct list link;        /* in its executor's `runs`, then the worker's `ended_runs` */
    struct list return_link; /* in the worker's `returned_runs` */
    struct job *job;
    struct sim_executor *executor;
    enum { RUN_QUEUED, RUN_IN_CALL, RUN_CALLED } stage;
    struct work work;
    struct hold {
        struct sim_block *block;
        enum block_use use;
    } holds[MAX_HOLDS];
    size_t n_holds;
};

static struct timeline *timeline_of(const struct sim_executor *executor)
{
    return &executor->worker->node.sim->timeline;
}

static struct run *run_of(struct list *link)
{
    return CONTAINER_OF(link, struct run, link);
}

static void hold(struct run *run, const void *data, enum block_use use)
{
    if (data != NULL) {
        struct sim_block *block = sim_block_at(run->executor->worker, data);
        EXPECT(timeline_of(run->executor),
               (block->tier == TIER_DEVICE ||
                (block->kind == BLOCK_HOST_OBJECT && run->job->is_blocking)) &&
                   run->n_holds < MAX_HOLDS,
               "a job on %s has too many blocks, or one off the device", block->worker->node.name);
        sim_block_acquire(block, use);
        run->holds[run->n_holds++] = (struct hold){block, use};
    }
}

static void leave_executor(struct run *run)
{
    for (size_t i = 0; i < run->n_holds; i++) {
        sim_block_release(run->holds[i].block, run->holds[i].use);
    }
    sim_values_end_reading(&run->work);
    list_remove(&run->link);
}

static void ask_core(void *context, struct memory_request *request)
{
    struct run *run = context;
    struct sim_executor *executor = run->executor;
    if (executor->worker->node.has_ended) {
        failure_capture(&request->failure, status_set(CC_ERROR_CANCELLED, "the worker stops"));
        return;
    }
    executor->request = request;
    executor->is_request_new = true;
    sim_node_wake(&executor->worker->node);
    fiber_yield(executor->fiber);
    if (request->must_abort && run->work.n_tries != 0) {
        work_note_abort(request->job);
    }
}

/* A real thread does not always get the worker's lock. */
static bool try_core(void *context, struct memory_request *request)
{
    struct run *run = context;
    struct sim_worker *worker = run->executor->worker;
    if (!run->job->is_blocking || worker->node.has_ended ||
        random_chance(timeline_of(run->executor), 25) ||
        !worker_core_try_request(worker->core, request)) {
        return false;
    }
    hold(run, request->data, USE_JOB_WRITES);
    sim_node_wake(&worker->node);
    return true;
}

static cc_status enqueue_copy(void *context, void *to, const void *from, size_t size)
{
    struct run *run = context;
    run->work.copies[run->work.n_copies].source = (struct bytes){from, size};
    run->work.copies[run->work.n_copies++].target = to;
    return CC_OK;
}

static void call_function(void *context)
{
    struct sim_executor *executor = context;
    struct run *run = executor->caller;
    call_job(run->job, &(struct job_site){.device = executor->worker->options.device,
                                          .stream = &run->work,
                                          .ask_core = ask_core,
                                          .try_core = try_core,
                                          .copy = enqueue_copy,
                                          .context = run});
    run->stage = RUN_CALLED;
    executor->caller = NULL;
}

/* A change of stack costs a system call, so only a function that may wait gets a fiber. */
static void call(struct sim_executor *executor, struct run *run)
{
    executor->caller = run;
    run->stage = RUN_IN_CALL;
    /* Until this call, the producer of such an input could still give it other memory. */
    for (size_t i = 0; i < run->job->n_inputs; i++) {
        if (job_object(run->job, i)->is_sized_by_job) {
            hold(run, job_inputs(run->job)[i]->data, USE_JOB_READS);
        }
    }
    if (!work_may_request(run->job)) {
        call_function(executor);
        return;
    }
    executor->fiber =
        executor->fiber != NULL ? executor->fiber : fiber_create(call_function, executor);
    fiber_resume(executor->fiber);
}

static void call_ahead(struct sim_executor *executor)
{
    struct list *link = executor->runs.previous;
    while (link != &executor->runs && run_of(link)->stage == RUN_QUEUED) {
        link = link->previous;
    }
    for (link = link->next; link != &executor->runs && executor->caller == NULL;
         link = link->next) {
        call(executor, run_of(link));
    }
}

static void end_work(struct event *event);

static void begin_work(struct sim_executor *executor)
{
    struct run *run = run_of(executor->runs.next);
    executor->is_busy = true;
    run->job->start = timeline_of(executor)->now;
    run->job->duration = work_begin(&run->work);
    timeline_schedule(timeline_of(executor), &executor->work_end, run->job->duration, end_work);
}

static void enter_pipeline(struct sim_worker *worker, struct run *run)
{
    list_remove(&run->link);
    list_append(&worker->pipeline.runs, &run->link);
    list_append(&worker->returned_runs, &run->return_link);
    sim_node_wake(&worker->node);
    if (worker->pipeline.is_busy) {
        worker->node.sim->totals.n_jobs_overlapped++;
    } else {
        begin_work(&worker->pipeline);
    }
}

static void advance(struct sim_executor *executor)
{
    struct sim_worker *worker = executor->worker;
    if (executor == worker->executors[0] && worker->options.device == CC_DEVICE_CUDA) {
        call_ahead(executor);
    }
    if (executor->is_busy || list_is_empty(&executor->runs)) {
        return;
    }
    struct run *run = run_of(executor->runs.next);
    if (run->stage == RUN_QUEUED) {
        call(executor, run);
    }
    if (run->stage == RUN_CALLED && run->job->is_pipelined && executor != &worker->pipeline) {
        enter_pipeline(worker, run);
    } else if (run->stage == RUN_CALLED) {
        begin_work(executor);
    }
}

static void end_work(struct event *event)
{
    struct sim_executor *executor = CONTAINER_OF(event, struct sim_executor, work_end);
    if (!executor->worker->node.has_ended) {
        struct run *run = run_of(executor->runs.next);
        work_end(&run->work);
        leave_executor(run);
        list_append(&executor->worker->ended_runs, &run->link);
        sim_node_wake(&executor->worker->node);
        executor->is_busy = false;
        advance(executor);
    }
}

static void take_turn(struct event *event)
{
    struct sim_executor *executor = CONTAINER_OF(event, struct sim_executor, turn);
    if (!executor->worker->node.has_ended) {
        if (executor->caller != NULL && executor->request == NULL) {
            fiber_resume(executor->fiber);
        }
        advance(executor);
    }
}

static void wake(struct sim_executor *executor)
{
    timeline_schedule(timeline_of(executor), &executor->turn, sim_pause(executor->worker->node.sim),
                      take_turn);
}

static void end_poll(struct event *poll)
{
    wake(CONTAINER_OF(poll, struct sim_executor, poll));
}

void sim_executor_park(struct work *work, int64_t span)
{
    struct sim_executor *executor = CONTAINER_OF(work, struct run, work)->executor;
    if (span != CLOCK_NEVER) {
        timeline_schedule(timeline_of(executor), &executor->poll, span, end_poll);
    }
    executor->is_parked = true;
    fiber_yield(executor->fiber);
    executor->is_parked = false;
}

void sim_executors_wake_parked(struct sim_worker *worker)
{
    for (size_t i = 0; i < worker->n_executors; i++) {
        if (worker->executors[i]->is_parked) {
            wake(worker->executors[i]);
        }
    }
}

cc_status sim_executor_add(struct sim_worker *worker, size_t index)
{
    struct timeline *timeline = &worker->node.sim->timeline;
    EXPECT(timeline, index < SIM_MAX_EXECUTORS, "%s wants too many threads", worker->node.name);
    while (worker->n_executors <= index) {
        struct sim_executor *executor = timeline_allocate(timeline, sizeof *executor);
        executor->worker = worker;
        list_init(&executor->runs);
        worker->executors[worker->n_executors++] = executor;
    }
    return CC_OK;
}

void sim_executors_start(struct sim_worker *worker)
{
    sim_executor_add(worker, worker->options.n_threads);
    worker->pipeline.worker = worker;
    list_init(&worker->pipeline.runs);
    list_init(&worker->returned_runs);
    list_init(&worker->ended_runs);
}

void sim_executors_stop(struct sim_worker *worker)
{
    for (size_t i = 0; i < worker->n_executors; i++) {
        struct sim_executor *executor = worker->executors[i];
        if (executor->request != NULL) {
            ask_core(executor->caller, executor->request);
        }
        if (executor->caller != NULL) {
            fiber_resume(executor->fiber);
        }
        fiber_destroy(executor->fiber);
    }
}

void sim_executor_launch(struct sim_worker *worker, size_t index, struct job *job)
{
    struct sim *sim = worker->node.sim;
    struct sim_executor *executor = worker->executors[index];
    EXPECT(&sim->timeline,
           index == 0 || (index < worker->n_executors && list_is_empty(&executor->runs)),
           "%s has no free thread %zu", worker->node.name, index);
    struct run *run = timeline_allocate(&sim->timeline, sizeof *run);
    sim->totals.peak_threads = MAX(sim->totals.peak_threads, index);
    *run = (struct run){.job = job, .executor = executor, .work = {.worker = worker}};
    for (size_t i = 0; i < job->n_inputs + job->n_outputs; i++) {
        if (i >= job->n_inputs || !job_object(job, i)->is_sized_by_job) {
            const cc_object *object = i < job->n_inputs ? job_inputs(job)[i] : job->objects[i];
            hold(run, object->data, i < job->n_inputs ? USE_JOB_READS : USE_JOB_WRITES);
        }
    }
    hold(run, job->scratch, USE_JOB_WRITES);
    if (job->scratch != NULL && strcmp(job->name, work_names[SIM_SEGMENT]) == 0) {
        sim->totals.n_arenas_kept += job->scratch == worker->last_arena;
        sim->totals.n_arenas_moved +=
            job->scratch != worker->last_arena && worker->last_arena != NULL;
        worker->last_arena = job->scratch;
    }
    list_append(&executor->runs, &run->link);
    wake(executor);
}

void sim_executor_answer(struct sim_worker *worker, size_t index)
{
    struct sim_executor *executor = worker->executors[index];
    const struct memory_request *request = executor->request;
    EXPECT(timeline_of(executor), request != NULL && !executor->is_request_new,
           "%s answers executor %zu, which has not asked", worker->node.name, index);
    timeline_trace(timeline_of(executor), "%s answers executor %zu: %s%s", worker->node.name, index,
                   cc_status_name(request->failure.status), request->must_abort ? ", abort" : "");
    if (request->failure.status == CC_OK) {
        hold(executor->caller, request->data, USE_JOB_WRITES);
    } else if (!request->must_abort && !work_can_abort(request->job)) {
        worker->node.sim->allowed_errors |= error_bit(CC_ERROR_MEMORY);
    }
    worker->node.sim->totals.n_jobs_aborted += request->must_abort;
    executor->request = NULL;
    wake(executor);
}

void sim_executor_roll_back(struct sim_worker *worker)
{
    struct sim_executor *executor = worker->executors[0];
    EXPECT(timeline_of(executor), executor->request != NULL && !executor->is_request_new,
           "%s rolls jobs back on a stream that does not wait", worker->node.name);
    while (run_of(executor->runs.previous) != executor->caller) {
        struct run *run = run_of(executor->runs.previous);
        timeline_trace(timeline_of(executor), "%s rolls a job back", worker->node.name);
        leave_executor(run);
        timeline_free(run);
        worker->node.sim->totals.n_jobs_rolled_back++;
    }
}

void sim_executors_report(struct sim_worker *worker)
{
    for (struct list *link; (link = list_pop(&worker->returned_runs)) != NULL;) {
        struct job *job = CONTAINER_OF(link, struct run, return_link)->job;
        sim_worker_check(worker, worker_core_return_job(worker->core, job));
    }
    for (struct list *link; (link = list_pop(&worker->ended_runs)) != NULL;) {
        struct job *job = run_of(link)->job;
        timeline_free(run_of(link));
        sim_worker_check(worker, worker_core_end_job(worker->core, job));
    }
    for (size_t i = 0; i < worker->n_executors; i++) {
        struct sim_executor *executor = worker->executors[i];
        if (executor->is_request_new) {
            executor->is_request_new = false;
            timeline_trace(timeline_of(executor), "%s is asked for %zu bytes by executor %zu",
                           worker->node.name, executor->request->size, i);
            worker_core_request_memory(worker->core, executor->request);
        }
    }
}
