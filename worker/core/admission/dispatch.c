/* Hands out memory and launches jobs, in rounds, until a round changes nothing. Memory goes to
 * running jobs first, then to tasks, which free some, and then to arriving objects. While one of
 * these waits for memory, those after it get none. */
#include "worker/core/admission/dispatch.h"

#include "worker/core/admission/arrivals.h"
#include "worker/core/admission/loan_requests.h"
#include "worker/core/admission/memory_queue.h"
#include "worker/core/admission/memory_requests.h"
#include "worker/core/admission/prefetch.h"
#include "worker/core/admission/reservation.h"
#include "worker/core/admission/secession.h"
#include "worker/core/spilling/eviction.h"
#include "worker/core/spilling/spill.h"
#include "worker/core/state/executor_slots.h"
#include "worker/core/state/local_resources.h"
#include "worker/core/state/ready_queue.h"
#include "worker/core/state/task_state.h"
#include "worker/core/tasks/jobs.h"
#include "worker/core/tasks/local_tasks.h"
#include "worker/core/tasks/task_end.h"
#include "worker/core/tasks/value_jobs.h"
#include "worker/core/transfers/fetch.h"

/* Launches the next ready task, or queues it for what it lacks. Returns false if there is none, or
 * no room on its executor. */
static bool launch_next(struct worker_core *core, enum job_kind kind, bool is_short)
{
    struct local_task *task = ready_queue_next(core, kind);
    if (task == NULL || !executor_slots_have_room(core, kind)) {
        return false;
    }
    if (!secession_admits(core, task)) {
        return true;
    }
    if (!local_resources_take(core, task)) {
        task_state_set(core, task, LOCAL_TASK_CONSTRAINED);
    } else if (is_short || reservation_make(core, task, FORCE_MODEST) != ROOM_MADE) {
        task_state_set(core, task, LOCAL_TASK_NEEDS_MEMORY);
    } else {
        jobs_start(core, task);
        ready_queue_end_turn(core, kind);
    }
    return true;
}

static void run_round(struct worker_core *core)
{
    core->round++;
    task_end_drain_failing(core);
    secession_serve(core);
    /* An immediate task that finds its memory at once does not wait for those that lack theirs. */
    while (launch_next(core, JOB_IMMEDIATE, false)) {
        task_state_set_front(core, NULL);
        task_end_drain_failing(core);
    }
    memory_queue_choose_front(core);
    eviction_relieve_ram(core);
    bool awaits_loan = loan_requests_serve(core);
    memory_requests_serve(core);
    bool is_sharing = core->queues.front == NULL || core->stage == STAGE_SHARING;
    bool is_short = awaits_loan || core->requests.count != 0 || core->exclusive != NULL ||
                    (is_sharing && core->arrival.is_awaiting_room && arrivals_admit(core)) ||
                    memory_queue_serve(core);
    do {
        task_end_drain_failing(core);
    } while (launch_next(core, JOB_BLOCKING, is_short) ||
             launch_next(core, JOB_ON_STREAM, is_short));
    if (!is_short && !core->needs_dispatch) {
        is_short = arrivals_admit(core);
    }
    if (!is_short && !core->needs_dispatch) {
        prefetch_run(core);
    }
}

void dispatch_run(struct worker_core *core)
{
    while (core->needs_dispatch && core->failure.status == CC_OK) {
        core_note_dispatch(core);
        fetch_send_requests(core);
        run_round(core);
    }
    fetch_decline_offers(core);
    value_jobs_start_due(core);
    spill_open_mappings(core);
    local_tasks_report_idle(core);
}
