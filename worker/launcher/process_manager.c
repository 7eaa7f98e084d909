/* Polls the workers' control sockets, steps the supervisor, and carries out its orders. */
#include "worker/launcher/process_manager.h"

#include "common/base/array.h"
#include "common/os/descriptors.h"
#include "worker/launcher/process/assignment.h"
#include "worker/launcher/process/child_process.h"

#include <poll.h>
#include <stdlib.h>

static cc_status make_room(struct process_manager *manager, size_t count)
{
    TRY(array_reserve(&manager->supervisor.slots, &manager->slots_capacity, count));
    TRY(array_reserve(&manager->children, &manager->children_capacity, count));
    TRY(array_reserve(&manager->polled, &manager->polled_capacity, count + 1));
    for (; manager->n_children < count; manager->n_children++) {
        manager->children[manager->n_children] = calloc(1, sizeof(struct child));
        if (manager->children[manager->n_children] == NULL) {
            return status_no_memory();
        }
    }
    return CC_OK;
}

/* Each new worker needs a descriptor for its control socket, and another for its connection if the
 * scheduler is in this process. */
static cc_status require_descriptors(const struct process_manager *manager, size_t count)
{
    size_t n_new = count - MIN(count, manager->supervisor.count);
    size_t each = manager->target.is_own ? 2 : 1;
    /* Both ends of a control socket are open while its worker is spawned. */
    return descriptors_require(n_new * each + 1 + SCHEDULER_SPARE_DESCRIPTORS,
                               "starting the workers");
}

cc_status process_manager_swap_plan(struct process_manager *manager, struct plan *plan)
{
    struct supervisor *supervisor = &manager->supervisor;
    TRY(plan->count != 0 ? require_descriptors(manager, plan->count) : CC_OK);
    TRY(make_room(manager, plan->count));
    if (plan->count != 0 && supervisor->count == 0) {
        worker_command_clear(&manager->command);
        TRY(worker_command_init(&manager->command, &manager->config->worker_command));
    }
    for (size_t i = 0; i < plan->count; i++) {
        if (i >= supervisor->count) {
            supervisor->slots[i] = (struct slot){.state = SLOT_GONE, .is_retired = true};
        }
        supervisor->slots[i].name = plan->workers[i].name;
    }
    supervisor->count = plan->count;
    supervisor->is_scheduler_remote = !manager->target.is_own;
    struct plan last = manager->plan;
    manager->plan = *plan;
    *plan = last;
    return CC_OK;
}

cc_status process_manager_init(struct process_manager *manager, const cc_config *config,
                               bool shows_progress)
{
    manager->config = config;
    manager->supervisor.startup_timeout = config->startup_timeout;
    manager->supervisor.retire_timeout = config->retire_timeout;
    int64_t shortest_timeout = MIN(clock_span(config->startup_timeout), EXIT_TIMEOUT);
    manager->stopwatch = stopwatch_start(shortest_timeout, clock_now());
    manager->shows_progress = shows_progress;
    pthread_mutex_init(&manager->lock, NULL);
    return doorbell_open(&manager->bell);
}

void process_manager_clear(struct process_manager *manager)
{
    worker_plan_clear(&manager->plan);
    for (size_t i = 0; i < manager->n_children; i++) {
        free(manager->children[i]);
    }
    doorbell_close(&manager->bell);
    worker_command_clear(&manager->command);
    pthread_mutex_destroy(&manager->lock);
    free(manager->requests);
    free(manager->supervisor.slots);
    free(manager->children);
    free(manager->polled);
}

static cc_status spawn(struct process_manager *manager, size_t slot)
{
    char *assignment;
    TRY(assignment_format(manager->config, &manager->target, &manager->plan, slot,
                          manager->supervisor.slots[slot].has_crashed, &assignment));
    struct child_options options = {.command = &manager->command,
                                    .role = LAUNCH_ROLE_WORKER,
                                    .visible_devices = manager->plan.workers[slot].visible_devices,
                                    .openmp_threads = manager->plan.workers[slot].openmp_threads,
                                    .first_message = assignment,
                                    .bell = &manager->bell};
    cc_status status = child_process_spawn(manager->children[slot], &options);
    free(assignment);
    return status;
}

static void read_flags(struct process_manager *manager)
{
    manager->supervisor.expects_exits = manager->expects_exits;
    manager->supervisor.is_stopping = manager->is_stopping;
}

static enum order_kind run_supervisor(struct process_manager *manager,
                                      const struct supervisor_event *event)
{
    struct supervisor_order order;
    read_flags(manager);
    int64_t now = clock_now();
    int64_t pause = stopwatch_advance(&manager->stopwatch, now);
    if (pause != 0) {
        supervisor_postpone(&manager->supervisor, pause, now);
    }
    supervisor_step(&manager->supervisor, event, now, &order);
    if (order.line[0] != '\0') {
        startup_progress_erase(&manager->progress);
        log_write(order.level, "%s", order.line);
    }
    return order.kind;
}

static void step(struct process_manager *manager, const struct supervisor_event *event)
{
    struct child *child = manager->children[event->slot];
    switch (run_supervisor(manager, event)) {
    case ORDER_SPAWN:
        if (spawn(manager, event->slot) != CC_OK) {
            run_supervisor(manager, &(struct supervisor_event){SUPERVISOR_SPAWN_FAILED, event->slot,
                                                               .text = cc_last_error()});
        }
        break;
    case ORDER_RETIRE:
        child_process_retire(child);
        break;
    case ORDER_DISMISS:
        child_process_dismiss(child);
        break;
    case ORDER_KILL:
        child_process_kill(child);
        break;
    case ORDER_ABANDON:
        child_process_reap(child, 0);
        break;
    case ORDER_NONE:
        break;
    }
}

static void poll_child(struct process_manager *manager, size_t slot)
{
    struct child *child = manager->children[slot];
    /* The flag is read first, so that a process's last reports are handled before its exit. */
    bool has_ended = child->pid != 0 && child->has_ended;
    for (struct control_report report; child_process_take_report(child, &report);) {
        if (report.kind == CONTROL_DEPARTURE) {
            child_process_dismiss(child);
        }
        step(manager, &(struct supervisor_event){SUPERVISOR_REPORT, slot, .report = &report});
    }
    if (has_ended) {
        struct child_end end = child_process_reap(child, 0);
        step(manager, &(struct supervisor_event){SUPERVISOR_REAPED, slot, .text = end.text,
                                                 .was_killed = end.was_killed});
    }
}

static void handle_request(struct process_manager *manager, const struct process_request *request)
{
    if (request->node == 0) {
        supervisor_scale(&manager->supervisor, request->count);
        return;
    }
    for (size_t slot = 0; slot < manager->supervisor.count; slot++) {
        if (manager->supervisor.slots[slot].node == request->node) {
            step(manager, &(struct supervisor_event){SUPERVISOR_GOODBYE, slot,
                                                     .departure = request->departure});
        }
    }
}

static void handle_requests(struct process_manager *manager)
{
    pthread_mutex_lock(&manager->lock);
    struct process_request *requests = manager->requests;
    size_t count = manager->n_requests;
    manager->requests = NULL;
    manager->n_requests = manager->requests_capacity = 0;
    pthread_mutex_unlock(&manager->lock);
    for (size_t i = 0; i < count; i++) {
        handle_request(manager, &requests[i]);
    }
    free(requests);
}

/* All reports are read before any deadline is checked, since this process itself may have been
 * stopped. */
void process_manager_progress(struct process_manager *manager)
{
    doorbell_arm(&manager->bell);
    read_flags(manager);
    for (size_t slot = 0; slot < manager->supervisor.count; slot++) {
        poll_child(manager, slot);
    }
    handle_requests(manager);
    for (size_t slot = 0; slot < manager->supervisor.count; slot++) {
        step(manager, &(struct supervisor_event){.kind = SUPERVISOR_DUE, .slot = slot});
    }
    if (manager->shows_progress) {
        startup_progress_update(&manager->progress, &manager->supervisor);
    }
}

/* The sockets are too many for doorbell_sleep(), which here only takes the bell's rings. */
void process_manager_sleep(struct process_manager *manager)
{
    int64_t deadline = CLOCK_NEVER;
    size_t n_polled = 0;
    manager->polled[n_polled++] = (struct pollfd){manager->bell.fd, POLLIN};
    for (size_t slot = 0; slot < manager->supervisor.count; slot++) {
        int64_t due = supervisor_deadline(&manager->supervisor, slot);
        deadline = MIN(deadline, due);
        if (manager->children[slot]->may_report) {
            manager->polled[n_polled++] =
                (struct pollfd){manager->children[slot]->socket_fd, POLLIN};
        }
    }
    int64_t remaining = MIN(deadline, stopwatch_due(&manager->stopwatch)) - clock_now();
    struct timespec timeout = clock_timespec(MAX(remaining, 0));
    ppoll(manager->polled, n_polled, deadline != CLOCK_NEVER ? &timeout : NULL, NULL);
    doorbell_sleep(&manager->bell, NULL, 0, 0);
}

cc_status process_manager_request(struct process_manager *manager, struct process_request request)
{
    pthread_mutex_lock(&manager->lock);
    cc_status status =
        array_reserve(&manager->requests, &manager->requests_capacity, manager->n_requests + 1);
    if (status == CC_OK) {
        manager->requests[manager->n_requests++] = request;
    }
    pthread_mutex_unlock(&manager->lock);
    doorbell_ring(&manager->bell);
    return status;
}
