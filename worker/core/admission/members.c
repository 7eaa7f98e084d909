/* A member is launched like any blocking task, but its job goes to its thread only once the whole
 * gang is ready. It is never held back, stolen, or run again by the worker alone. */
#include "worker/core/admission/members.h"

#include "worker/core/admission/secession.h"
#include "worker/core/state/task_state.h"
#include "worker/core/tasks/jobs.h"

/* A member may have no output that the store knows. */
static struct local_member *find(const struct worker_core *core, uint64_t id)
{
    LIST_FOR_EACH (link, &core->tasks.members) {
        struct local_member *member = CONTAINER_OF(link, struct local_member, link);
        if (member->task->id == id) {
            return member;
        }
    }
    return NULL;
}

bool members_abort(struct worker_core *core, uint64_t id)
{
    struct local_member *member = find(core, id);
    if (member == NULL) {
        return false;
    }
    if (member->task->state != LOCAL_TASK_LAUNCHED) {
        task_state_set(core, member->task, LOCAL_TASK_FAILING);
    } else if (!member->has_started) {
        jobs_call_off(core, member->task);
    } else if (!atomic_exchange(&member->shown.is_aborted, true)) {
        core->actions->abort_member(core->context, &member->task->job);
    }
    return true;
}

static void start(struct worker_core *core, struct local_member *member)
{
    if (member == NULL || member->task->state != LOCAL_TASK_LAUNCHED || member->has_started) {
        core_check(core, status_set(CC_ERROR_PROTOCOL, "a member is to start, but is not ready"));
        return;
    }
    member->has_started = true;
    core->actions->launch(core->context, member->task->executor, &member->task->job);
}

void members_handle(struct worker_core *core, const struct message *message)
{
    uint64_t id = message->subject.id;
    struct local_member *member = find(core, id);
    if (message->type == MESSAGE_START) {
        start(core, member);
    } else if (message->type == MESSAGE_ABORT) {
        core_send(core, message_subject(MESSAGE_ABORT, id));
        members_abort(core, id);
    } else if (member != NULL && member->has_started) {
        secession_release_member(core, member->task);
    }
}
