/* A worker's executors. Each runs its jobs in order. On a GPU's stream the functions are called
 * ahead of their work; elsewhere each is called when the one before is over. */
#include "sim_state.h"

struct run {
    struct list link; /* in its lane's `runs`, then the worker's `ended_runs` */
    struct job *job;
    bool is_called;
    struct work work;
};

static void ask_core(void *context, struct memory_request *request)
{
    const struct work *work = context;
    worker_core_grant(work->worker->core, request);
}

static cc_status enqueue_copy(void *context, void *to, const void *from, size_t size)
{
    struct work *work = context;
    work->copy_source = (struct bytes){from, size};
    work->copy_target = to;
    return CC_OK;
}

static void call(struct run *run)
{
    if (!run->is_called) {
        run->is_called = true;
        struct work *work = &run->work;
        job_run(run->job, &(struct job_site){work->worker->options.device, work, ask_core,
                                             enqueue_copy, work});
    }
}

static struct run *first_run(const struct sim_lane *lane)
{
    return CONTAINER_OF(lane->runs.next, struct run, link);
}

static void end_run(struct sim_lane *lane)
{
    struct run *run = first_run(lane);
    work_end(&run->work);
    list_remove(&run->link);
    list_append(&lane->worker->ended_runs, &run->link);
    sim_node_wake(&lane->worker->node);
}

static void call_ahead(struct sim_lane *lane)
{
    struct list *link = lane->runs.previous;
    while (link != &lane->runs && !CONTAINER_OF(link, struct run, link)->is_called) {
        link = link->previous;
    }
    for (link = link->next; link != &lane->runs; link = link->next) {
        call(CONTAINER_OF(link, struct run, link));
    }
}

static void progress(struct event *event)
{
    struct sim_lane *lane = CONTAINER_OF(event, struct sim_lane, progress);
    struct sim_worker *worker = lane->worker;
    if (worker->node.has_ended) {
        return;
    }
    if (lane == worker->lanes && worker->options.device == CC_DEVICE_CUDA) {
        call_ahead(lane);
    }
    if (lane->is_busy) {
        end_run(lane);
    }
    lane->is_busy = !list_is_empty(&lane->runs);
    if (lane->is_busy) {
        struct run *run = first_run(lane);
        call(run);
        run->job->duration = work_begin(&run->work);
        timeline_schedule(&worker->node.sim->timeline, event, run->job->duration, progress);
    }
}

void lanes_start(struct sim_worker *worker)
{
    size_t n_lanes = 1 + worker->options.n_threads;
    worker->lanes = timeline_allocate(&worker->node.sim->timeline, n_lanes * sizeof *worker->lanes);
    for (size_t i = 0; i < n_lanes; i++) {
        worker->lanes[i].worker = worker;
        list_init(&worker->lanes[i].runs);
    }
    list_init(&worker->ended_runs);
}

void lanes_launch(struct sim_worker *worker, size_t index, struct job *job)
{
    struct sim *sim = worker->node.sim;
    struct sim_lane *lane = &worker->lanes[index];
    EXPECT(&sim->timeline,
           index == 0 || (index <= worker->options.n_threads && list_is_empty(&lane->runs)),
           "%s has no free thread %zu", worker->node.name, index);
    struct run *run = timeline_allocate(&sim->timeline, sizeof *run);
    *run = (struct run){.job = job, .work = {.worker = worker}};
    list_append(&lane->runs, &run->link);
    timeline_schedule(&sim->timeline, &lane->progress, sim_pause(sim), progress);
}

struct job *lanes_take(struct sim_worker *worker)
{
    struct list *link = list_pop(&worker->ended_runs);
    if (link == NULL) {
        return NULL;
    }
    struct run *run = CONTAINER_OF(link, struct run, link);
    struct job *job = run->job;
    timeline_free(run);
    return job;
}
