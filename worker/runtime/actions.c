/* Maps each action of the core to the tiers, an executor, the copier or the transport. */
#include "worker/runtime/actions.h"

#include "common/base/clock.h"
#include "worker/runtime/executor_set.h"
#include "worker/runtime/lender.h"
#include "worker/runtime/metrics.h"
#include "worker/runtime/spare_work.h"
#include "worker/runtime/value_work.h"

static void send_to_scheduler(void *context, const struct message *message)
{
    runtime_send_to_scheduler(context, *message);
}

static cc_status allocate(void *context, enum tier tier, size_t size, enum block_kind kind,
                          struct pool_block **block)
{
    struct worker_runtime *worker = context;
    TRY(executor_set_need(worker, 0));
    return tiers_allocate(worker->tiers, tier, size, kind, block);
}

static bool has_free_block(void *context, enum tier tier, size_t size)
{
    const struct worker_runtime *worker = context;
    return tiers_has_free_block(worker->tiers, tier, size);
}

static void free_block(void *context, enum tier tier, struct pool_block *block)
{
    const struct worker_runtime *worker = context;
    tiers_free(worker->tiers, tier, block);
}

static void trim(void *context)
{
    const struct worker_runtime *worker = context;
    if (worker->tiers != NULL) {
        tiers_trim(worker->tiers);
    }
}

static void note_other_work(const struct worker_runtime *worker)
{
    if (worker->pipeline != NULL) {
        pipeline_note_other_work(worker->pipeline);
    }
}

static cc_status move(void *context, const struct tier_move *order, struct transfer *transfer)
{
    const struct worker_runtime *worker = context;
    transfer->start = clock_now();
    note_other_work(worker);
    return tiers_start_move(worker->tiers, order, transfer);
}

static cc_status add_member(struct worker_runtime *worker, struct member *member)
{
    if (!worker->has_had_member && worker->options.on_first_member != NULL) {
        worker->options.on_first_member(worker->options.context);
    }
    worker->has_had_member = true;
    return collectives_add_member(&worker->collectives, member);
}

static void launch(void *context, size_t index, struct job *job)
{
    struct worker_runtime *worker = context;
    runtime_note_work(worker);
    cc_status status = job->member != NULL ? add_member(worker, job->member) : CC_OK;
    runtime_check(worker, status);
    if (status == CC_OK && executor_set_need(worker, index) == CC_OK) {
        executor_add(worker->executors[index], job);
    }
    if (index == 0) {
        executor_set_note_stream_job(worker);
    }
    if (!job->is_pipelined) {
        note_other_work(worker);
    }
}

static cc_status need_thread(void *context, size_t index)
{
    return executor_set_need_spare(context, index);
}

static void answer(void *context, size_t index)
{
    const struct worker_runtime *worker = context;
    executor_answer(worker->executors[index]);
}

static void abort_member(void *context, struct job *job)
{
    (void)context;
    collectives_abort_member(job->member);
}

static void roll_back(void *context)
{
    const struct worker_runtime *worker = context;
    executor_roll_back(worker->executors[0]);
}

static void destroy_actor(void *context, cc_destructor *destroy, void *state)
{
    spare_work_destroy(context, destroy, state);
}

static cc_status start_value_job(void *context, struct live_value *value)
{
    return value_work_start(context, value);
}

static void destroy_value(void *context, struct live_value *value)
{
    value_work_destroy_now(context, value);
}

static cc_status add_peer(void *context, uint32_t peer, struct bytes address)
{
    const struct worker_runtime *worker = context;
    return transport_add_peer(worker->network.transport, peer, address.data, address.size);
}

static void remove_peer(void *context, uint32_t peer)
{
    struct worker_runtime *worker = context;
    transport_remove_peer(worker->network.transport, peer);
    collectives_remove_peer(&worker->collectives, peer);
    id_map_remove(&worker->routed_peers, peer);
}

/* A slab is registered with the transport when it first takes part in a transfer. */
static struct transport_buffer buffer_of(const struct worker_runtime *worker,
                                         const struct transfer *transfer)
{
    bool on_device = worker->device->kind == CC_DEVICE_CUDA && transfer->tier == TIER_DEVICE;
    struct pool_slab *slab = transfer->block->slab;
    if (slab == NULL) {
        return (struct transport_buffer){transfer->block->data, transfer->size};
    }
    if (on_device) {
        note_other_work(worker);
    }
    struct transport_region *region = slab->tag;
    if (region == NULL && transport_map(worker->network.transport, slab->data, slab->size,
                                        on_device, &region) == CC_OK) {
        slab->tag = region;
    }
    return (struct transport_buffer){transfer->block->data, transfer->size, on_device, slab->tag};
}

static cc_status send_to_peer(void *context, uint32_t peer, const struct message *message,
                              struct transfer *payload)
{
    struct worker_runtime *worker = context;
    if (payload == NULL) {
        return peer_network_send(&worker->network, peer, message, NULL, NULL);
    }
    payload->start = clock_now();
    struct transport_buffer buffer = buffer_of(worker, payload);
    return peer_network_send(&worker->network, peer, message, &buffer, payload);
}

static cc_status receive(void *context, struct transport_payload *offer, struct transfer *transfer)
{
    const struct worker_runtime *worker = context;
    transfer->start = clock_now();
    struct transport_buffer buffer = buffer_of(worker, transfer);
    return transport_receive(worker->network.transport, offer, &buffer, transfer);
}

static void decline(void *context, struct transport_payload *offer)
{
    const struct worker_runtime *worker = context;
    transport_decline(worker->network.transport, offer);
}

/* An upload has a value; a download has none. */
static cc_status start_copy(struct worker_runtime *worker, struct bytes value,
                            struct transfer *transfer)
{
    struct pool_block *staging;
    TRY(pool_allocate(worker->staging, transfer->size, &staging));
    transfer->staging = staging;
    bytes_copy(staging->data, value);
    bool is_upload = transfer->kind == TRANSFER_UPLOAD;
    void *own = (char *)transfer->block->data + transfer->offset;
    cc_status status = copier_start(worker->copier, is_upload ? own : staging->data,
                                    is_upload ? staging->data : own, transfer->size, transfer);
    if (status != CC_OK) {
        pool_free(worker->staging, staging);
    }
    return status;
}

static cc_status upload(void *context, struct bytes value, struct transfer *transfer)
{
    const struct worker_runtime *worker = context;
    /* Pinning so much would take longer than the copy, and would hold the memory for good. */
    return value.size > MAX_INLINE_SIZE ? copier_start(worker->copier, transfer->block->data,
                                                       value.data, value.size, transfer)
                                        : start_copy(context, value, transfer);
}

static cc_status download(void *context, struct transfer *transfer)
{
    return start_copy(context, (struct bytes){0}, transfer);
}

const struct worker_actions actions_table = {
    .send_to_scheduler = send_to_scheduler,
    .allocate = allocate,
    .has_free_block = has_free_block,
    .free = free_block,
    .trim = trim,
    .move = move,
    .launch = launch,
    .need_thread = need_thread,
    .answer = answer,
    .abort_member = abort_member,
    .roll_back = roll_back,
    .destroy_actor = destroy_actor,
    .start_value_job = start_value_job,
    .destroy_value = destroy_value,
    .answer_loan = lender_answer,
    .cached_bytes = lender_cached_bytes,
    .reclaim = lender_reclaim,
    .add_peer = add_peer,
    .remove_peer = remove_peer,
    .send_to_peer = send_to_peer,
    .receive = receive,
    .decline = decline,
    .upload = upload,
    .download = download,
};

bool actions_end_copies(struct worker_runtime *worker)
{
    bool has_ended_any = false;
    while (worker->copier != NULL && copier_is_busy(worker->copier)) {
        void *token;
        cc_status status = copier_poll(worker->copier, &token);
        struct transfer *transfer = token;
        if (transfer == NULL) {
            break;
        }
        struct pool_block *staging = transfer->staging;
        runtime_check(worker, worker_core_end_transfer(worker->core, transfer, status,
                                                       staging != NULL ? staging->data : NULL));
        if (staging != NULL) {
            pool_free(worker->staging, staging);
        }
        has_ended_any = true;
    }
    return has_ended_any;
}

bool actions_end_moves(struct worker_runtime *worker)
{
    bool has_ended_any = false;
    while (worker->tiers != NULL) {
        void *transfer;
        cc_status status = tiers_poll(worker->tiers, &transfer);
        if (transfer == NULL) {
            runtime_check(worker, status);
            break;
        }
        metrics_note_transfer(worker, transfer, status);
        runtime_check(worker, worker_core_end_transfer(worker->core, transfer, status, NULL));
        has_ended_any = true;
    }
    return has_ended_any;
}

static struct mailbox_set *mailboxes_of(struct worker_runtime *worker)
{
    return &worker->collectives.site.mailboxes;
}

static void on_message(void *context, uint32_t peer, const struct message *message,
                       struct transport_payload *offer, size_t offer_size)
{
    struct worker_runtime *worker = context;
    runtime_check(worker,
                  message->type == MESSAGE_COLLECTIVE
                      ? mailbox_set_handle_message(mailboxes_of(worker), peer, &message->chunk,
                                                   offer, offer_size)
                      : worker_core_handle_peer(worker->core, peer, message, offer, offer_size));
}

/* A route changes when CUDA IPC or a direct transfer fails. */
static void report_route(struct worker_runtime *worker, uint32_t peer)
{
    char route[128];
    if (!transport_describe_route(worker->network.transport, peer, route, sizeof route)) {
        return;
    }
    void *digest = (void *)(uintptr_t)(id_of_bytes(route, strlen(route)) | 1);
    if (id_map_get(&worker->routed_peers, peer) != digest) {
        runtime_check(worker, id_map_put(&worker->routed_peers, peer, digest));
        runtime_send_to_scheduler(worker,
                                  message_content(MESSAGE_ROUTE, peer, bytes_of_text(route)));
    }
}

static void on_done(void *context, void *token, cc_status status)
{
    struct worker_runtime *worker = context;
    if (mailbox_set_end_transfer(mailboxes_of(worker), token, status)) {
        return;
    }
    struct transfer *transfer = token;
    if (status == CC_OK) {
        report_route(worker, transfer->peer);
    }
    metrics_note_transfer(worker, transfer, status);
    runtime_check(worker, worker_core_end_transfer(worker->core, transfer, status, NULL));
}

static void on_peer_failed(void *context, uint32_t peer)
{
    struct worker_runtime *worker = context;
    runtime_check(worker, worker_core_lose_peer(worker->core, peer));
    mailbox_set_lose_peer(mailboxes_of(worker), peer);
}

static void before_unmapping(void *context, uint32_t peer)
{
    struct worker_runtime *worker = context;
    collectives_abandon_peer(&worker->collectives, peer);
}

static cc_status relay(void *context, struct message message)
{
    runtime_send_to_scheduler(context, message);
    return CC_OK;
}

struct peer_handlers actions_peer_handlers(struct worker_runtime *worker)
{
    return (struct peer_handlers){on_message, on_done, on_peer_failed,
                                  relay,      worker,  before_unmapping};
}
