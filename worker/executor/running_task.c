/* Keeps each thread's task, and passes its secessions and rejoins to the core. */
#include "worker/executor/running_task.h"

static _Thread_local struct running_call *current;

void running_task_set(struct running_call *running)
{
    current = running;
}

struct running_call *running_task_get(void)
{
    return current;
}

static cc_status ask(struct running_call *running, enum request_kind kind)
{
    bool secedes = kind == REQUEST_SECEDE;
    if (running->is_seceded == secedes) {
        return CC_OK;
    }
    struct memory_request request = {.job = running->job, .kind = kind};
    running->is_seceded = secedes;
    running->site->ask_core(running->site->context, &request);
    return request.failure.status;
}

cc_status running_task_secede(struct running_call *running)
{
    return ask(running, REQUEST_SECEDE);
}

cc_status running_task_rejoin(struct running_call *running)
{
    return ask(running, REQUEST_REJOIN);
}

bool running_task_has_slot(void)
{
    return current != NULL && !current->is_seceded;
}

void running_task_begin_wait(void)
{
    current->is_in_wait = true;
    running_task_secede(current);
}

void running_task_end_wait(void)
{
    current->is_in_wait = false;
    running_task_rejoin(current);
}

bool running_task_is_in_wait(void)
{
    return current != NULL && current->is_in_wait;
}
