/* The calls of collective.h that the function of a gang's member makes. */
#include "common/base/sized.h"
#include "worker/collectives/participant.h"
#include "worker/executor/services.h"

static cc_status find_participant(const cc_call *call, const char *name,
                                  struct participant **participant)
{
    const struct job *job = services_running_call(call)->job;
    if (job == NULL || job->member == NULL) {
        return status_set(CC_ERROR_ARGUMENT, "%s: it is for a member of a gang", name);
    }
    *participant = job->member->participant;
    return CC_OK;
}

static cc_status describe(const cc_call *call, cc_gang_info *info)
{
    struct participant *participant = NULL;
    TRY(find_participant(call, "cc_gang_describe", &participant));
    const cc_gang_info known = {.rank = participant->run.rank,
                                .size = participant->run.size,
                                .is_aborted = atomic_load(&participant->run.is_aborted),
                                .interface = participant->site->interface.name,
                                .address = participant->site->interface.address};
    return sized_write(info, &known, sizeof known, "cc_gang_info");
}

cc_status cc_gang_describe(cc_call *call, cc_gang_info *info)
{
    REQUIRE(call);
    REQUIRE(info);
    return services_forward_error(call, describe(call, info));
}

cc_status cc_gang_on_abort(cc_call *call, void (*handler)(void *state), void *state)
{
    REQUIRE(call);
    struct participant *participant = NULL;
    TRY(services_forward_error(call, find_participant(call, __func__, &participant)));
    gang_run_set_handler(&participant->run, handler, state);
    return CC_OK;
}

static cc_status take_part(const cc_call *call, const cc_collective *given)
{
    struct participant *participant = NULL;
    cc_collective collective;
    TRY(find_participant(call, "cc_gang_collective", &participant));
    TRY(sized_read(&collective, sizeof collective, given, "cc_collective"));
    return participant_run(participant, &collective, call->stream);
}

cc_status cc_gang_collective(cc_call *call, const cc_collective *collective)
{
    REQUIRE(call);
    REQUIRE(collective);
    return services_forward_error(call, take_part(call, collective));
}

cc_status cc_gang_nccl(cc_call *call, void **communicator)
{
    REQUIRE(call);
    REQUIRE(communicator);
    struct participant *participant = NULL;
    TRY(services_forward_error(call, find_participant(call, __func__, &participant)));
    return services_forward_error(call,
                                  participant_lend_nccl(participant, call->stream, communicator));
}
