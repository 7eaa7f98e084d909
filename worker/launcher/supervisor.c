#include "supervisor.h"

#include "text.h"

/* A slot is given up after this many in a row. Each stall has cost a whole timeout. Tasks can kill
 * a worker as soon as it has registered, so early deaths are borne for much longer. */
enum { MAX_STALLED_STARTS = 3, MAX_FAILED_STARTS = 5, MAX_SETBACKS = 20 };

/* A worker that lives this long after it has registered clears its slot's record. */
#define SETTLED_SPAN SECOND

#define FIRST_BACKOFF (50 * MILLISECOND)
#define MAX_BACKOFF (2 * SECOND)

/* What one step works on. */
struct step {
    struct supervisor *supervisor;
    struct slot *slot;
    int64_t now;
    struct supervisor_order *order;
};

static bool is_winding_down(const struct supervisor *supervisor)
{
    return supervisor->is_stopping || supervisor->failure.status != CC_OK;
}

static bool wants_workers(const struct supervisor *supervisor)
{
    return !supervisor->expects_exits && !is_winding_down(supervisor);
}

/* The first failure stands, and none counts once the workers are meant to go. */
static void fail(const struct step *step, cc_status status, const char *what, const char *detail)
{
    struct failure *failure = &step->supervisor->failure;
    if (wants_workers(step->supervisor)) {
        failure->status = status;
        text_append(failure->message, sizeof failure->message, "worker %s%s%s", step->slot->name,
                    what, detail);
    }
}

static void say(const struct step *step, cc_log_level level, const char *what, const char *detail)
{
    step->order->level = level;
    text_append(step->order->line, sizeof step->order->line, "worker %s%s%s", step->slot->name,
                what, detail);
}

static void enter(const struct step *step, enum slot_state state, int64_t span)
{
    step->slot->state = state;
    step->slot->due = step->now + span;
}

static void order_spawn(const struct step *step)
{
    struct slot *slot = step->slot;
    slot->state = SLOT_STARTING;
    slot->phases = (struct phase_times){0};
    phase_begin(&slot->phases, PHASE_EXEC, step->now);
    slot->heard_at = step->now;
    slot->has_stalled = false;
    slot->cause[0] = '\0';
    step->order->kind = ORDER_SPAWN;
}

static void order_kill(const struct step *step)
{
    enter(step, SLOT_KILLED, TIE_PATIENCE);
    step->order->kind = ORDER_KILL;
}

/* A process that has not taken its assignment watches no tie, and has nothing to clear up. */
static void order_dismissal(const struct step *step)
{
    if (!step->slot->phases.of[PHASE_EXEC].has_ended) {
        order_kill(step);
        return;
    }
    enter(step, SLOT_LEAVING, TIE_GRACE);
    step->order->kind = ORDER_DISMISS;
}

static void kill_stalled(const struct step *step)
{
    struct slot *slot = step->slot;
    slot->has_stalled = true;
    text_append(slot->cause, sizeof slot->cause, "made no progress for %g s (startup_timeout) ",
                step->supervisor->startup_timeout);
    phase_append_position(&slot->phases, slot->cause, sizeof slot->cause);
    text_append(slot->cause, sizeof slot->cause, ", and was killed");
    order_kill(step);
}

static void abandon(const struct step *step)
{
    const char *what = " outlasts SIGKILL, and is probably stuck in a driver";
    if (wants_workers(step->supervisor)) {
        fail(step, CC_ERROR_STARTUP, what, "");
    } else {
        say(step, CC_LOG_WARNING, what, "");
    }
    step->slot->state = SLOT_GONE;
    step->order->kind = ORDER_ABANDON;
}

static void on_due(const struct step *step)
{
    switch (step->slot->state) {
    case SLOT_WAITING:
        if (wants_workers(step->supervisor)) {
            order_spawn(step);
        } else {
            step->slot->state = SLOT_GONE;
        }
        break;
    case SLOT_STARTING:
    case SLOT_RUNNING:
        if (is_winding_down(step->supervisor)) {
            order_dismissal(step);
        } else {
            kill_stalled(step);
        }
        break;
    case SLOT_LEAVING:
        say(step, CC_LOG_WARNING, " is slow to exit, and is killed", "");
        order_kill(step);
        break;
    case SLOT_KILLED:
        abandon(step);
        break;
    case SLOT_GONE:
        break;
    }
}

static void on_registered(const struct step *step)
{
    struct slot *slot = step->slot;
    slot->state = SLOT_RUNNING;
    slot->has_registered = true;
    slot->failed_starts = 0;
    int64_t span = slot->phases.of[PHASE_REGISTERED].ended - slot->phases.of[PHASE_EXEC].begun;
    char times[256] = "";
    text_append(times, sizeof times, "%.3f s: ", clock_seconds(span));
    phase_append_spans(&slot->phases, times, sizeof times);
    say(step, CC_LOG_INFO, " started in ", times);
}

static void on_phase(const struct step *step, const struct tie_report *report)
{
    struct slot *slot = step->slot;
    if (slot->state != SLOT_STARTING) {
        return;
    }
    if (report->kind == TIE_PHASE_BEGUN ? phase_begin(&slot->phases, report->phase, report->time)
                                        : phase_end(&slot->phases, report->phase, report->time)) {
        step->supervisor->last_progress = step->now;
    }
    if (slot->phases.of[PHASE_REGISTERED].has_ended) {
        on_registered(step);
    }
}

static void on_departure(const struct step *step, const struct tie_report *report)
{
    struct slot *slot = step->slot;
    if (slot->state != SLOT_STARTING && slot->state != SLOT_RUNNING) {
        return;
    }
    bool has_failed = report->failure.status != CC_OK;
    const char *reason = has_failed ? report->failure.message : "it gave no reason";
    if (report->departure == DEPARTURE_FATAL) {
        fail(step, has_failed ? report->failure.status : CC_ERROR_STARTUP, ": ", reason);
    }
    slot->is_retired = report->departure == DEPARTURE_ORDERLY;
    text_append(slot->cause, sizeof slot->cause, "gave up: %s", reason);
    enter(step, SLOT_LEAVING, TIE_GRACE);
}

static void on_report(const struct step *step, const struct tie_report *report)
{
    step->slot->heard_at = step->now;
    switch (report->kind) {
    case TIE_PHASE_BEGUN:
    case TIE_PHASE_ENDED:
        on_phase(step, report);
        break;
    case TIE_DEPARTURE:
        on_departure(step, report);
        break;
    case TIE_WARNING:
        say(step, CC_LOG_WARNING, ": ", report->failure.message);
        break;
    case TIE_PULSE:
        break;
    }
}

static int64_t backoff(unsigned setbacks)
{
    return setbacks < 2 ? 0 : MIN(FIRST_BACKOFF << (setbacks - 2), MAX_BACKOFF);
}

static void count_setback(struct slot *slot, int64_t now)
{
    if (!slot->phases.of[PHASE_REGISTERED].has_ended) {
        slot->failed_starts++;
    } else if (now - slot->phases.of[PHASE_REGISTERED].ended >= SETTLED_SPAN) {
        slot->setbacks = 0;
    }
    slot->setbacks++;
}

static void replace_or_give_up(const struct step *step)
{
    struct slot *slot = step->slot;
    count_setback(slot, step->now);
    char verdict[96] = "";
    if (slot->failed_starts >= (slot->has_stalled ? MAX_STALLED_STARTS : MAX_FAILED_STARTS)) {
        text_append(verdict, sizeof verdict, " failed to start %u times in a row; it last ",
                    slot->failed_starts);
    } else if (slot->setbacks >= MAX_SETBACKS) {
        text_append(verdict, sizeof verdict, " died %u times in a row as it began work; it last ",
                    slot->setbacks);
    } else {
        enter(step, SLOT_WAITING, backoff(slot->setbacks));
        say(step, slot->has_stalled ? CC_LOG_ERROR : CC_LOG_WARNING, " ", slot->cause);
        text_append(step->order->line, sizeof step->order->line, "; replacing it");
        return;
    }
    fail(step, CC_ERROR_STARTUP, verdict, slot->cause);
}

static void on_reaped(const struct step *step, const char *end)
{
    struct slot *slot = step->slot;
    if (slot->cause[0] == '\0') {
        text_append(slot->cause, sizeof slot->cause, "%s", end);
        if (slot->state == SLOT_STARTING) {
            text_append(slot->cause, sizeof slot->cause, " ");
            phase_append_position(&slot->phases, slot->cause, sizeof slot->cause);
        }
    }
    slot->state = SLOT_GONE;
    if (!slot->is_retired && wants_workers(step->supervisor)) {
        replace_or_give_up(step);
    }
}

/* A program that has run before may have met a passing shortage; another will never run. */
static void on_spawn_failed(const struct step *step, const char *reason)
{
    struct slot *slot = step->slot;
    if (!slot->has_registered) {
        fail(step, CC_ERROR_STARTUP, ": ", reason);
    }
    text_append(slot->cause, sizeof slot->cause, "was not started: %s", reason);
    on_reaped(step, "");
}

void supervisor_step(struct supervisor *supervisor, const struct supervisor_event *event,
                     int64_t now, struct supervisor_order *order)
{
    const struct step step = {supervisor, &supervisor->slots[event->slot], now, order};
    order->kind = ORDER_NONE;
    order->line[0] = '\0';
    switch (event->kind) {
    case SUPERVISOR_DUE:
        if (now >= supervisor_deadline(supervisor, event->slot)) {
            on_due(&step);
        }
        break;
    case SUPERVISOR_REPORT:
        on_report(&step, event->report);
        break;
    case SUPERVISOR_SPAWN_FAILED:
        on_spawn_failed(&step, event->text);
        break;
    case SUPERVISOR_REAPED:
        on_reaped(&step, event->text);
        break;
    }
}

/* The driver makes contexts one at a time, so any worker's progress is every worker's. One that
 * only waits for a remote scheduler may wait long, and has just to show that it is not stopped. */
static int64_t stall_deadline(const struct supervisor *supervisor, const struct slot *slot)
{
    int64_t since = MAX(supervisor->last_progress, slot->phases.of[PHASE_EXEC].begun);
    if (supervisor->is_scheduler_remote && phase_first_open(&slot->phases) == PHASE_REGISTERED) {
        since = MAX(since, slot->heard_at);
    }
    return since + clock_span(supervisor->startup_timeout);
}

int64_t supervisor_deadline(const struct supervisor *supervisor, size_t slot)
{
    const struct slot *subject = &supervisor->slots[slot];
    switch (subject->state) {
    case SLOT_WAITING:
        return wants_workers(supervisor) ? subject->due : 0;
    case SLOT_STARTING:
        return is_winding_down(supervisor) ? 0 : stall_deadline(supervisor, subject);
    case SLOT_RUNNING:
        return is_winding_down(supervisor) ? 0 : CLOCK_NEVER;
    case SLOT_LEAVING:
    case SLOT_KILLED:
        return subject->due;
    case SLOT_GONE:
        break;
    }
    return CLOCK_NEVER;
}

bool supervisor_is_done(const struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->count; i++) {
        if (supervisor->slots[i].state != SLOT_GONE) {
            return false;
        }
    }
    /* A scheduler that runs alone is not finished for want of workers. */
    return supervisor->count > 0 || supervisor->is_scheduler_remote || !wants_workers(supervisor);
}

enum launcher_state supervisor_state(const struct supervisor *supervisor)
{
    if (supervisor->failure.status != CC_OK) {
        return LAUNCHER_FAILED;
    }
    if (supervisor_is_done(supervisor)) {
        return LAUNCHER_FINISHED;
    }
    for (size_t i = 0; i < supervisor->count; i++) {
        if (!supervisor->slots[i].has_registered && supervisor->slots[i].state != SLOT_GONE) {
            return LAUNCHER_STARTING;
        }
    }
    return LAUNCHER_RUNNING;
}
