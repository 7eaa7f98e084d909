/* Every operation begins with each rank sending its declaration to all others. So all ranks reach
 * the same verdict on a mismatch and the same choice of route, and NCCL, which would hang on a
 * mismatch, sees only calls that agree. */
#include "worker/collectives/participant.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/base/log.h"
#include "common/base/text.h"

#include <stdlib.h>

cc_status participant_create(struct participant_site *site, struct participant **participant)
{
    struct participant *self = calloc(1, sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    self->site = site;
    cc_status status = gang_run_init(&self->run, site->spin_span);
    if (status != CC_OK) {
        participant_destroy(self);
        return status;
    }
    *participant = self;
    return CC_OK;
}

void participant_destroy(struct participant *participant)
{
    if (participant != NULL) {
        gang_run_clear(&participant->run);
        mailbox_clear(&participant->mailbox);
        host_workspace_clear(&participant->workspace);
        free(participant->declarations);
        free(participant);
    }
}

/* NCCL tells machines apart by their boot, or by NCCL_HOSTID if that is set. */
static uint64_t identify_gpu(const struct device *device)
{
    char text[512] = "";
    const char *host = getenv("NCCL_HOSTID");
    if (host != NULL) {
        text_append(text, sizeof text, "%s %s", device->pci_bus_id, host);
    } else {
        text_append(text, sizeof text, "%s %llx", device->pci_bus_id,
                    (unsigned long long)clock_identity());
    }
    return id_of_bytes(text, strlen(text)) | 1;
}

/* Left to itself NCCL listens on the network, which a cluster on loopback must not. */
static cc_status offer_nccl(struct participant *self, struct nccl_offer *offer)
{
    struct participant_site *site = self->site;
    if (site->device->kind != CC_DEVICE_CUDA) {
        return status_set(CC_ERROR_DEVICE, "it runs on a host worker");
    }
    if (network_is_loopback(site->interface.address) && getenv("NCCL_SOCKET_IFNAME") == NULL) {
        return status_set(CC_ERROR_DEVICE,
                          "the cluster is on loopback, and NCCL_SOCKET_IFNAME is not set");
    }
    TRY(nccl_open(&(const struct nccl *){NULL}));
    if (atomic_load(&site->gpu) == 0) {
        atomic_store(&site->gpu, identify_gpu(site->device));
    }
    offer->gpu = atomic_load(&site->gpu);
    offer->communicator = self->nccl != NULL
                              ? self->nccl->made_in
                              : communicator_cache_peek(&site->communicators, &self->run);
    return CC_OK;
}

static cc_status check_offers(const struct participant *self)
{
    for (size_t rank = 0; rank < self->run.size; rank++) {
        uint64_t gpu = self->declarations[rank].nccl.gpu;
        if (gpu == 0) {
            return status_set(CC_ERROR_DEVICE, "rank %zu cannot use NCCL", rank);
        }
        /* Ranks that have a communicator have passed this test before. */
        for (size_t other = 0; self->declarations[rank].nccl.communicator == 0 && other < rank;
             other++) {
            if (self->declarations[other].nccl.gpu == gpu) {
                return status_set(CC_ERROR_DEVICE,
                                  "ranks %zu and %zu share a GPU, which NCCL allows only if each "
                                  "has its own NCCL_HOSTID",
                                  other, rank);
            }
        }
    }
    return CC_OK;
}

static cc_status post_declaration(struct participant *self, const struct declaration *declaration)
{
    TRY(array_reserve(&self->declarations, &self->declarations_capacity, self->run.size));
    struct declaration *own = &self->declarations[self->run.rank];
    *own = *declaration;
    for (size_t rank = 0; rank < self->run.size; rank++) {
        if (rank != self->run.rank) {
            mailbox_post_send(&self->mailbox, rank, own, sizeof *own);
            mailbox_post_receive(&self->mailbox, rank, &self->declarations[rank], sizeof *own);
        }
    }
    return CC_OK;
}

static cc_status await_agreement(struct participant *self)
{
    TRY(mailbox_exchange(&self->mailbox));
    return operation_compare(self->declarations, self->run.size);
}

static cc_status share_nccl_id(struct participant *self, const struct nccl *nccl,
                               struct nccl_id *id)
{
    if (self->run.rank != 0) {
        mailbox_post_receive(&self->mailbox, 0, id, sizeof *id);
    } else {
        TRY(communicator_make_id(nccl, id));
        for (size_t rank = 1; rank < self->run.size; rank++) {
            mailbox_post_send(&self->mailbox, rank, id, sizeof *id);
        }
    }
    return mailbox_exchange(&self->mailbox);
}

static cc_status need_communicator(struct participant *self)
{
    if (self->nccl != NULL) {
        return CC_OK;
    }
    struct participant_site *site = self->site;
    uint64_t made_in = self->declarations[0].nccl.communicator;
    for (size_t rank = 1; rank < self->run.size; rank++) {
        made_in = self->declarations[rank].nccl.communicator == made_in ? made_in : 0;
    }
    if (made_in != 0) {
        return communicator_cache_take(&site->communicators, &self->run, made_in, &self->nccl);
    }
    struct communicator_site place = {NULL, site->device, &site->last_turn, site->longest_stall};
    struct nccl_id id;
    TRY(nccl_open(&place.nccl));
    TRY(share_nccl_id(self, place.nccl, &id));
    return communicator_cache_make(&site->communicators, &place, &self->run, &id, &self->nccl);
}

static cc_status copy_and_wait(struct participant *self, void *stream, void *to, const void *from,
                               size_t size)
{
    gang_run_begin_gpu_wait(&self->run);
    cc_status status = device_copy(self->site->device, stream, to, from, size);
    status = status == CC_OK ? device_stream_wait(self->site->device, stream) : status;
    TRY(gang_run_end_gpu_wait(&self->run, status));
    return gang_run_check(&self->run);
}

static cc_status run_on_copies(struct participant *self, const cc_collective *call,
                               const cc_collective *copies)
{
    if (call->operation != CC_BROADCAST || call->root == self->run.rank) {
        TRY(copy_and_wait(self, call->stream, (void *)copies->input, call->input,
                          operation_input_size(call)));
    }
    TRY(host_algorithms_run(&self->mailbox, &self->workspace, copies, false));
    return copy_and_wait(self, call->stream, call->output, copies->output,
                         operation_output_size(call, self->run.size));
}

/* Takes buffers of the GPU through RAM. */
static cc_status run_staged(struct participant *self, const cc_collective *call)
{
    bool is_in_place = call->operation == CC_ALLREDUCE || call->operation == CC_BROADCAST;
    size_t output_offset = is_in_place ? 0 : align_up(operation_input_size(call), CACHE_LINE);
    char *staging = malloc(output_offset + operation_output_size(call, self->run.size));
    if (staging == NULL) {
        return status_no_memory();
    }
    cc_collective copies = *call;
    copies.input = staging;
    copies.output = staging + output_offset;
    cc_status status = run_on_copies(self, call, &copies);
    free(staging);
    return status;
}

static cc_status run_alone(const struct participant *self, const cc_collective *call)
{
    size_t size = operation_input_size(call);
    if (call->input == call->output) {
        return CC_OK;
    }
    if (call->device == CC_DEVICE_CUDA) {
        return device_copy(self->site->device, call->stream, call->output, call->input, size);
    }
    memcpy(call->output, call->input, size);
    return CC_OK;
}

static cc_status check_call(const struct participant *self, const cc_collective *call)
{
    if (call->device != CC_DEVICE_HOST && call->device != self->site->device->kind) {
        return status_set(CC_ERROR_ARGUMENT,
                          "a collective's 'device' is %d, which this worker does not have",
                          (int)call->device);
    }
    TRY(operation_check(call, self->run.size));
    return operation_check_buffers(call, self->run.rank, self->run.size);
}

static void report_fallback(const struct participant *self)
{
    if (!atomic_exchange(&self->site->has_reported_fallback, true)) {
        log_warning("collectives go through host memory, without NCCL: %s", cc_last_error());
    }
}

static cc_status run_checked(struct participant *self, const cc_collective *call)
{
    bool has_data = operation_input_size(call) != 0;
    if (self->run.size == 1) {
        return has_data ? run_alone(self, call) : CC_OK;
    }
    bool is_on_gpu = has_data && call->device == CC_DEVICE_CUDA;
    struct declaration declaration = operation_declare(call);
    if (is_on_gpu && communicator_can_run(call) && offer_nccl(self, &declaration.nccl) != CC_OK) {
        report_fallback(self);
    }
    TRY(post_declaration(self, &declaration));
    bool has_sent = has_data && !is_on_gpu && host_algorithms_send_early(&self->mailbox, call);
    TRY(await_agreement(self));
    if (!is_on_gpu) {
        return has_data ? host_algorithms_run(&self->mailbox, &self->workspace, call, has_sent)
                        : CC_OK;
    }
    if (check_offers(self) != CC_OK) {
        if (declaration.nccl.gpu != 0) {
            report_fallback(self);
        }
        return run_staged(self, call);
    }
    TRY(need_communicator(self));
    return communicator_enqueue(self->nccl->communicator, call);
}

/* The other members cannot go on without this one, so any failure aborts the run. Its transfers are
 * then wound up. */
static cc_status end_call(struct participant *self, cc_status status)
{
    device_leave(self->site->device);
    if (status == CC_OK) {
        return CC_OK;
    }
    gang_run_abort(&self->run, status);
    return mailbox_wait(&self->mailbox);
}

static cc_status begin_call(const struct participant *self)
{
    TRY(gang_run_check(&self->run));
    return device_enter(self->site->device);
}

cc_status participant_run(struct participant *participant, const cc_collective *collective,
                          void *stream)
{
    cc_collective call = *collective;
    call.device = call.device != 0 ? call.device : participant->site->device->kind;
    call.stream = call.stream != NULL ? call.stream : stream;
    TRY(begin_call(participant));
    cc_status status = check_call(participant, &call);
    return end_call(participant, status == CC_OK ? run_checked(participant, &call) : status);
}

/* Stores the lack of NCCL in `refusal`, since that does not abort the run. */
static cc_status lend_nccl(struct participant *self, void *stream, void **handle,
                           struct failure *refusal)
{
    struct declaration declaration = {.operation = OPERATION_GET_NCCL};
    if (offer_nccl(self, &declaration.nccl) != CC_OK) {
        failure_capture(refusal,
                        status_wrap(CC_ERROR_DEVICE, "rank %zu cannot use NCCL", self->run.rank));
    }
    TRY(post_declaration(self, &declaration));
    TRY(await_agreement(self));
    if (refusal->status == CC_OK) {
        failure_capture(refusal, check_offers(self));
    }
    if (refusal->status != CC_OK) {
        return CC_OK;
    }
    TRY(need_communicator(self));
    return communicator_lend(self->nccl->communicator, stream, handle);
}

cc_status participant_lend_nccl(struct participant *participant, void *stream, void **handle)
{
    struct failure refusal = {CC_OK};
    TRY(begin_call(participant));
    TRY(end_call(participant, lend_nccl(participant, stream, handle, &refusal)));
    return failure_raise(&refusal);
}

static bool is_from_outside(cc_status cause)
{
    return cause == CC_ERROR_LOST || cause == CC_ERROR_CANCELLED;
}

cc_status participant_finish(struct participant *participant, cc_status status)
{
    struct gang_run *run = &participant->run;
    gang_run_set_handler(run, NULL, NULL);
    struct failure own = {CC_OK};
    if (status != CC_OK && !(atomic_load(&run->is_aborted) && is_from_outside(run->cause.status))) {
        failure_capture(&own, status);
    }
    if (participant->nccl != NULL) {
        communicator_cache_give_back(&participant->site->communicators, participant->nccl,
                                     status != CC_OK);
        participant->nccl = NULL;
    }
    TRY(failure_raise(&own));
    status = gang_run_check(run);
    return status == CC_OK || is_from_outside(status) ? status : CC_ERROR_TASK;
}
