/* A job puts its values straight into the objects. The core looks at them when the job has ended,
 * and takes none away while a job uses its object. Jobs that run side by side may attach a value to
 * one input, and the first of them wins. */
#include "worker/executor/value_services.h"

#include "common/base/sized.h"
#include "worker/executor/services.h"
#include "worker/interface/live_value.h"

#include <stdlib.h>

/* Returns NULL unless the call is a task of a function with a type of value. */
static struct job *job_of(const cc_call *call)
{
    struct job *job = services_running_call(call)->job;
    return job != NULL && job->value_type != NULL ? job : NULL;
}

static cc_status create(cc_call *call, const char *service, const cc_value *given,
                        struct live_value **value)
{
    const struct job *job = job_of(call);
    cc_value known;
    if (given == NULL || sized_read(&known, sizeof known, given, "cc_value") != CC_OK ||
        known.data == NULL) {
        cc_fail(call, "%s: the value lacks its 'struct_size' or its 'data'", service);
        return CC_ERROR_TASK;
    }
    *value = calloc(1, sizeof **value);
    if (*value == NULL) {
        cc_fail(call, "out of host memory");
        return CC_ERROR_MEMORY;
    }
    **value = (struct live_value){.type = job->value_type, .state = job->state, .value = known};
    return CC_OK;
}

static void give_up(struct job *job, struct live_value *value)
{
    value->next = job->dropped_values;
    job->dropped_values = value;
}

void value_services_unset(struct job *job, struct job_object *output)
{
    struct live_value *value = atomic_exchange(&output->live, NULL);
    if (value != NULL) {
        give_up(job, value);
    }
}

static cc_status refuse_function(cc_call *call, const char *service)
{
    return cc_fail(call, "%s: it is for the task of a function with a 'value_type'", service);
}

cc_status value_services_set(cc_call *call, size_t output, const cc_value *value)
{
    struct job *job = job_of(call);
    if (job == NULL) {
        return refuse_function(call, "cc_set_value");
    }
    if (output >= job->n_outputs || !job_object(job, job->n_inputs + output)->is_sized_by_job) {
        return cc_fail(call, "cc_set_value: output %zu is absent, or is not CC_SIZE_LATER", output);
    }
    struct live_value *live = NULL;
    TRY(create(call, "cc_set_value", value, &live));
    value_services_unset(job, job_object(job, job->n_inputs + output));
    atomic_store(&job_object(job, job->n_inputs + output)->live, live);
    return CC_OK;
}

cc_status value_services_attach(cc_call *call, size_t input, const cc_value *value)
{
    struct job *job = job_of(call);
    if (job == NULL) {
        return refuse_function(call, "cc_attach_value");
    }
    if (input >= call->n_inputs || (input == 0 && (job->extras->flags & TASK_CONSUMES) != 0)) {
        return cc_fail(call, "cc_attach_value: input %zu is absent or consumed", input);
    }
    struct live_value *live = NULL;
    struct live_value *none = NULL;
    TRY(create(call, "cc_attach_value", value, &live));
    if (!atomic_compare_exchange_strong(&job_object(job, input)->live, &none, live)) {
        give_up(job, live);
    }
    return CC_OK;
}

static struct live_value *find(const cc_call *call, size_t input)
{
    const struct job *job = job_of(call);
    struct live_value *value =
        job != NULL && input < call->n_inputs ? atomic_load(&job_object(job, input)->live) : NULL;
    return value != NULL && value->type == job->value_type && !value->is_taken ? value : NULL;
}

void *value_services_find(cc_call *call, size_t input)
{
    const struct live_value *value = find(call, input);
    return value != NULL ? value->value.data : NULL;
}

/* A job that has been told to abort will read the input again. */
bool value_services_take(cc_call *call, size_t input)
{
    struct job *job = job_of(call);
    if (job == NULL || job->is_aborted || input >= call->n_inputs ||
        !job_object(job, input)->may_be_taken) {
        return false;
    }
    struct live_value *value = find(call, input);
    if (value != NULL) {
        value->is_taken = true;
    }
    job->has_taken_input = true;
    return true;
}

bool value_services_is_wanted(cc_call *call, size_t output)
{
    const struct job *job = job_of(call);
    return job != NULL && output < job->n_outputs &&
           atomic_load(&job_object(job, job->n_inputs + output)->is_wanted);
}

bool value_services_has_reader(cc_call *call, size_t output)
{
    const struct job *job = job_of(call);
    return job != NULL && output < job->n_outputs &&
           atomic_load(&job_object(job, job->n_inputs + output)->has_reader);
}
