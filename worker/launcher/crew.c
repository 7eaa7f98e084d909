#include "crew.h"

#include "assignment_text.h"
#include "child_process.h"
#include "log.h"
#include "startup_progress.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

struct member {
    struct child child;
    bool is_heard; /* its tie is open, and in the epoll set */
    char *assignment;
    const char *visible_devices;
};

struct crew {
    struct supervisor supervisor;
    struct member *members; /* one for each slot */
    struct worker_command command;
    int ties; /* an epoll set */
    struct doorbell bell;
    bool shows_progress;
    struct startup_progress progress;
    atomic_bool expects_exits;
    atomic_bool is_stopping;
};

static cc_status enlist(struct crew *crew, const cc_config *config,
                        const struct launcher_target *target, const struct plan *plan)
{
    crew->members = calloc(plan->count + 1, sizeof *crew->members);
    crew->supervisor.slots = calloc(plan->count + 1, sizeof *crew->supervisor.slots);
    if (crew->members == NULL || crew->supervisor.slots == NULL) {
        return status_no_memory();
    }
    crew->supervisor.count = plan->count;
    for (size_t i = 0; i < plan->count; i++) {
        crew->supervisor.slots[i].name = plan->workers[i].name;
        crew->members[i].visible_devices = plan->workers[i].visible_devices;
        TRY(assignment_format(config, target, plan, i, &crew->members[i].assignment));
    }
    return plan->count > 0 ? worker_command_init(&crew->command, &config->worker_command) : CC_OK;
}

cc_status crew_create(const struct launcher_options *options, const struct launcher_target *target,
                      const struct plan *plan, struct crew **crew)
{
    struct crew *created = calloc(1, sizeof *created);
    if (created == NULL) {
        return status_no_memory();
    }
    created->supervisor.startup_timeout = options->config->startup_timeout;
    created->supervisor.is_scheduler_remote = !target->is_own;
    created->shows_progress = options->show_progress;
    created->ties = epoll_create1(EPOLL_CLOEXEC);
    cc_status status = created->ties >= 0 ? doorbell_open(&created->bell)
                                          : status_errno("cannot create an epoll set");
    if (status == CC_OK) {
        status = enlist(created, options->config, target, plan);
    }
    if (status != CC_OK) {
        crew_destroy(created);
        return status;
    }
    *crew = created;
    return CC_OK;
}

void crew_destroy(struct crew *crew)
{
    if (crew == NULL) {
        return;
    }
    for (size_t i = 0; i < crew->supervisor.count; i++) {
        free(crew->members[i].assignment);
    }
    if (crew->ties >= 0) {
        close(crew->ties);
    }
    doorbell_close(&crew->bell);
    worker_command_clear(&crew->command);
    free(crew->supervisor.slots);
    free(crew->members);
    free(crew);
}

/* Closing the tie would not do: a fork of the application keeps it open, and so in the set. */
static void stop_hearing(struct crew *crew, struct member *member)
{
    if (member->is_heard) {
        epoll_ctl(crew->ties, EPOLL_CTL_DEL, member->child.tie, NULL);
        member->is_heard = false;
    }
}

static struct child_end reap(struct crew *crew, struct member *member, int64_t patience)
{
    stop_hearing(crew, member);
    return child_reap(&member->child, patience);
}

static cc_status spawn(struct crew *crew, struct member *member)
{
    struct child_options options = {.command = &crew->command,
                                    .role = LAUNCH_ROLE_WORKER,
                                    .visible_devices = member->visible_devices,
                                    .first_message = member->assignment,
                                    .bell = &crew->bell};
    TRY(child_spawn(&member->child, &options));
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(crew->ties, EPOLL_CTL_ADD, member->child.tie, &readable) != 0) {
        status_format_errno("cannot watch a socket");
        reap(crew, member, TIE_PATIENCE);
        return CC_ERROR_SYSTEM;
    }
    member->is_heard = true;
    return CC_OK;
}

static void take_requests(struct crew *crew)
{
    crew->supervisor.expects_exits = crew->expects_exits;
    crew->supervisor.is_stopping = crew->is_stopping;
}

/* Only SUPERVISOR_DUE leads to an order beyond a line for the log. */
static enum order_kind step(struct crew *crew, const struct supervisor_event *event)
{
    struct supervisor_order order;
    take_requests(crew);
    supervisor_step(&crew->supervisor, event, clock_now(), &order);
    if (order.line[0] != '\0') {
        startup_progress_erase(&crew->progress);
        log_write(order.level, "%s", order.line);
    }
    return order.kind;
}

static void read_reports(struct crew *crew, size_t slot)
{
    struct member *member = &crew->members[slot];
    while (member->is_heard) {
        struct tie_report report;
        enum tie_outcome outcome = tie_receive_report(member->child.tie, &report);
        if (outcome == TIE_EMPTY) {
            return;
        }
        if (outcome == TIE_CLOSED) {
            stop_hearing(crew, member);
            return;
        }
        if (report.kind == TIE_DEPARTURE) {
            child_dismiss(&member->child);
        }
        step(crew, &(struct supervisor_event){SUPERVISOR_REPORT, slot, .report = &report});
    }
}

static void listen_to(struct crew *crew, size_t slot)
{
    struct member *member = &crew->members[slot];
    /* Read first, so that a process's last words are heard before its end is handled. */
    bool has_ended = member->child.pid != 0 && member->child.has_ended;
    read_reports(crew, slot);
    if (has_ended) {
        struct child_end end = reap(crew, member, 0);
        step(crew, &(struct supervisor_event){SUPERVISOR_REAPED, slot, .text = end.text});
    }
}

static void act_if_due(struct crew *crew, size_t slot)
{
    struct member *member = &crew->members[slot];
    switch (step(crew, &(struct supervisor_event){.kind = SUPERVISOR_DUE, .slot = slot})) {
    case ORDER_SPAWN:
        if (spawn(crew, member) != CC_OK) {
            step(crew, &(struct supervisor_event){SUPERVISOR_SPAWN_FAILED, slot,
                                                  .text = cc_last_error()});
        }
        break;
    case ORDER_DISMISS:
        child_dismiss(&member->child);
        break;
    case ORDER_KILL:
        child_kill(&member->child);
        break;
    case ORDER_ABANDON:
        reap(crew, member, 0);
        break;
    case ORDER_NONE:
        break;
    }
}

/* All reports come before any deadline: this process may have been the one that was stopped. */
const struct supervisor *crew_work(struct crew *crew)
{
    doorbell_arm(&crew->bell);
    take_requests(crew);
    for (size_t slot = 0; slot < crew->supervisor.count; slot++) {
        listen_to(crew, slot);
    }
    for (size_t slot = 0; slot < crew->supervisor.count; slot++) {
        act_if_due(crew, slot);
    }
    if (crew->shows_progress) {
        startup_progress_update(&crew->progress, &crew->supervisor);
    }
    return &crew->supervisor;
}

void crew_sleep(struct crew *crew)
{
    int64_t deadline = CLOCK_NEVER;
    for (size_t slot = 0; slot < crew->supervisor.count; slot++) {
        int64_t due = supervisor_deadline(&crew->supervisor, slot);
        deadline = MIN(deadline, due);
    }
    doorbell_sleep(&crew->bell, &crew->ties, 1, deadline);
}

void crew_expect_exits(struct crew *crew)
{
    crew->expects_exits = true;
    doorbell_ring(&crew->bell);
}

void crew_stop(struct crew *crew)
{
    crew->is_stopping = true;
    doorbell_ring(&crew->bell);
}
