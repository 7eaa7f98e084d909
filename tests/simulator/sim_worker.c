/* Drives a worker's core as a real worker does, and carries out its actions. */
#include "tests/simulator/sim_state.h"

#include "worker/core/state/arenas.h"
#include "worker/core/validate.h"

/* An upload or a download, between host memory and a block. The bytes move when it ends. */
struct copy {
    struct event end;
    struct sim_worker *worker;
    struct transfer *transfer;
    char staging[];
};

static struct sim_worker *worker_of(struct sim_node *node)
{
    return CONTAINER_OF(node, struct sim_worker, node);
}

void sim_worker_check(const struct sim_worker *worker, cc_status status)
{
    EXPECT(&worker->node.sim->timeline, status == CC_OK, "%s cannot go on: %s", worker->node.name,
           cc_last_error());
}

static void send_to_scheduler(void *node, const struct message *message)
{
    if (message->type == MESSAGE_READY) {
        worker_of(node)->last_ready_run = worker_of(node)->last_run;
    }
    sim_node_post(node, *message);
}

static cc_status allocate(void *node, enum tier tier, size_t size, enum block_kind kind,
                          struct pool_block **block)
{
    return sim_memory_allocate(worker_of(node), tier, size, kind, block);
}

static bool has_free_block(void *node, enum tier tier, size_t size)
{
    return sim_memory_has_free_block(worker_of(node), tier, size);
}

static void free_block(void *node, enum tier tier, struct pool_block *block)
{
    sim_memory_free(worker_of(node), tier, block);
}

static void trim(void *node)
{
    arena_trim(&worker_of(node)->memory.arenas[TIER_DEVICE], 0);
}

static cc_status move(void *node, const struct tier_move *order, struct transfer *transfer)
{
    return sim_spill_start_move(worker_of(node), order, transfer);
}

static void launch(void *node, size_t executor, struct job *job)
{
    sim_executor_launch(worker_of(node), executor, job);
}

static cc_status need_thread(void *node, size_t executor)
{
    return sim_executor_add(worker_of(node), executor);
}

static void answer(void *node, size_t executor)
{
    sim_executor_answer(worker_of(node), executor);
}

static void abort_member(void *node, struct job *job)
{
    (void)job;
    sim_executors_wake_parked(worker_of(node));
}

static void roll_back(void *node)
{
    sim_executor_roll_back(worker_of(node));
}

static void destroy_actor(void *node, cc_destructor *destroy, void *state)
{
    (void)node;
    destroy(state);
}

static cc_status add_peer(void *node, uint32_t peer, struct bytes address)
{
    (void)address;
    sim_transport_add_peer(node, peer);
    return CC_OK;
}

static void remove_peer(void *node, uint32_t peer)
{
    sim_transport_remove_peer(node, peer);
}

static enum block_use use_of(const struct transfer *transfer)
{
    bool is_inbound = transfer->kind == TRANSFER_RECEIVE || transfer->kind == TRANSFER_UPLOAD;
    return is_inbound ? USE_COPY_TO : USE_COPY_FROM;
}

/* A transfer holds its block if it has started. */
static cc_status note_start(struct sim_worker *worker, struct transfer *transfer, cc_status status)
{
    if (transfer != NULL && status == CC_OK) {
        struct sim_block *block = sim_block_of(worker, transfer->tier, transfer->block);
        EXPECT(&worker->node.sim->timeline,
               block->block.data != NULL && transfer->offset + transfer->size <= block->block.size,
               "%s transfers bytes that are not there", worker->node.name);
        sim_block_acquire(block, use_of(transfer));
    }
    return status;
}

static void note_end(struct sim_worker *worker, struct transfer *transfer, cc_status status,
                     const void *value)
{
    sim_block_release(sim_block_of(worker, transfer->tier, transfer->block), use_of(transfer));
    sim_worker_check(worker, worker_core_end_transfer(worker->core, transfer, status, value));
}

static cc_status send_to_peer(void *node, uint32_t peer, const struct message *message,
                              struct transfer *payload)
{
    struct bytes bytes = {0};
    if (payload != NULL) {
        bytes = (struct bytes){payload->block->data, payload->size};
    }
    return note_start(worker_of(node), payload,
                      sim_transport_send(node, peer, message, bytes, payload));
}

static cc_status receive(void *node, struct transport_payload *offer, struct transfer *transfer)
{
    return note_start(worker_of(node), transfer,
                      sim_transport_receive(offer, transfer->block->data, transfer));
}

static void decline(void *node, struct transport_payload *offer)
{
    (void)node;
    sim_transport_decline(offer);
}

static void end_copy(struct event *end)
{
    struct copy *copy = CONTAINER_OF(end, struct copy, end);
    struct sim_worker *worker = copy->worker;
    if (!worker->node.has_ended) {
        struct transfer *transfer = copy->transfer;
        bool is_upload = transfer->kind == TRANSFER_UPLOAD;
        void *own = (char *)transfer->block->data + transfer->offset;
        memcpy(is_upload ? own : copy->staging, is_upload ? copy->staging : own, transfer->size);
        note_end(worker, transfer, CC_OK, copy->staging);
        sim_node_wake(&worker->node);
    }
    timeline_free(copy);
}

static cc_status upload(void *node, struct bytes value, struct transfer *transfer)
{
    struct sim *sim = worker_of(node)->node.sim;
    struct copy *copy = timeline_allocate(&sim->timeline, sizeof *copy + transfer->size);
    *copy = (struct copy){.worker = worker_of(node), .transfer = transfer};
    bytes_copy(copy->staging, value);
    timeline_schedule(&sim->timeline, &copy->end, 5 * sim_pause(sim), end_copy);
    return note_start(copy->worker, transfer, CC_OK);
}

static cc_status download(void *node, struct transfer *transfer)
{
    return upload(node, (struct bytes){0}, transfer);
}

static const struct worker_actions actions = {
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
    .start_value_job = sim_values_start_job,
    .destroy_value = sim_values_destroy_now,
    .answer_loan = sim_cache_take_answer,
    .cached_bytes = sim_cache_size,
    .reclaim = sim_cache_reclaim,
    .add_peer = add_peer,
    .remove_peer = remove_peer,
    .send_to_peer = send_to_peer,
    .receive = receive,
    .decline = decline,
    .upload = upload,
    .download = download,
};

static void send_registration(struct sim_worker *worker)
{
    const uint64_t flags[SIM_UNKNOWN] = {
        [SIM_BLOCKING] = CC_FUNCTION_BLOCKING,
        [SIM_UNREPEATABLE] =
            CC_FUNCTION_NOT_REPEATABLE | (worker->options.blocks_once ? CC_FUNCTION_BLOCKING : 0),
        [SIM_SEGMENT] = FUNCTION_KEEPS_SCRATCH,
        [SIM_AT_HOME] = CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME,
        [SIM_VALUES] = CC_FUNCTION_BLOCKING | CC_FUNCTION_AT_HOME};
    const struct sim_worker_options *options = &worker->options;
    for (enum sim_function function = 0; function < SIM_UNKNOWN; function++) {
        bool is_pipelined = options->is_pipelined && (flags[function] & CC_FUNCTION_BLOCKING) != 0;
        sim_worker_check(
            worker, worker_core_define(worker->core, 0, work_names[function], work_enqueue, NULL,
                                       flags[function] | (is_pipelined ? CC_FUNCTION_PIPELINED : 0),
                                       function == SIM_VALUES ? &sim_value_type : NULL));
    }
    struct message_registration registration = {
        .name = bytes_of_text(worker->node.name),
        .host = bytes_of_text(options->is_remote ? "far" : "near"),
        .device = options->device,
        .memory_size = options->memory_size,
        .memory_limit = options->memory_limit,
        .n_threads = options->n_threads,
        .resources = bytes_of_text(worker->resources)};
    sim_node_post(&worker->node, (struct message){MESSAGE_REGISTER, .registration = registration});
}

static void note_arrival(struct sim_worker *worker, uint64_t id)
{
    struct sim *sim = worker->node.sim;
    const struct sim_future *output = id_map_get(&sim->futures, id);
    if (output->task->arrived_at == 0) {
        output->task->arrived_at = sim->timeline.now;
    }
    size_t n_tasks = worker_core_counts(worker->core).n_tasks;
    sim->totals.peak_window = MAX(sim->totals.peak_window, n_tasks);
}

static void handle_scheduler(struct sim_node *node, const struct message *message)
{
    struct sim_worker *worker = worker_of(node);
    if (message->type == MESSAGE_WELCOME) {
        send_registration(worker);
    } else if (message->type == MESSAGE_GOODBYE) {
        sim_worker_handle_goodbye(worker, &message->outcome);
    } else if (message->type != MESSAGE_PEER || message->peer.node != node->number) {
        sim_worker_check(worker, worker_core_handle_scheduler(worker->core, message));
    }
    if (message->type == MESSAGE_RUN) {
        note_arrival(worker, message->run.id);
        worker->last_run = MAX(worker->last_run, message->run.gang_run);
    }
}

static void take_turn(struct sim_node *node)
{
    struct sim_worker *worker = worker_of(node);
    sim_executors_report(worker);
    sim_worker_check(worker, worker_core_dispatch(worker->core));
    if (node->sim->options.is_validated) {
        sim_worker_check(worker, worker_core_validate(worker->core));
    }
    sim_memory_report(worker);
}

static void handle_peer(struct sim_node *node, uint32_t peer, const struct message *message,
                        struct transport_payload *offer, size_t offer_size)
{
    struct sim_worker *worker = worker_of(node);
    sim_worker_check(worker,
                     worker_core_handle_peer(worker->core, peer, message, offer, offer_size));
}

static void end_transfer(struct sim_node *node, void *token, cc_status status)
{
    note_end(worker_of(node), token, status, NULL);
}

static void lose_peer(struct sim_node *node, uint32_t peer)
{
    struct sim_worker *worker = worker_of(node);
    sim_worker_check(worker, worker_core_lose_peer(worker->core, peer));
}

/* Host objects may pass the limit only while they are in use, or the disk does not take them. */
static void check_host_limit(struct sim_node *node)
{
    const struct sim_memory *memory = &worker_of(node)->memory;
    EXPECT(&node->sim->timeline,
           memory->used[TIER_HOST] <= memory->limits.tiers[TIER_HOST] ||
               (node->sim->allowed_errors & error_bit(CC_ERROR_MEMORY)) != 0,
           "%s is idle with %zu bytes on its host", node->name, memory->used[TIER_HOST]);
}

static void check_empty(struct sim_node *node)
{
    const struct sim_worker *worker = worker_of(node);
    sim_worker_check(worker, worker_core_validate(worker->core));
    arenas_clear(worker->core);
    EXPECT(&node->sim->timeline, worker->n_values == 0, "%s is left with %zu values", node->name,
           worker->n_values);
    struct worker_counts counts = worker_core_counts(worker->core);
    EXPECT(&node->sim->timeline,
           counts.n_objects + counts.n_tasks + sim_memory_held(worker) + worker->n_actors +
                   node->n_offers ==
               0,
           "%s is left with %zu objects, %zu tasks, %zu bytes, %zu actors and %zu offers",
           node->name, counts.n_objects, counts.n_tasks, sim_memory_held(worker), worker->n_actors,
           node->n_offers);
}

static void destroy(struct sim_node *node)
{
    struct sim_worker *worker = worker_of(node);
    if (worker->client != NULL) {
        sim_end_client(worker->client, node->is_frozen ? SIM_FREEZE : SIM_DIE);
    }
    sim_executors_stop(worker);
    worker_core_cancel_loan_requests(worker->core);
    worker_core_destroy(worker->core);
    EXPECT(&node->sim->timeline, sim_memory_held(worker) == 0, "%s never frees %zu bytes",
           node->name, sim_memory_held(worker));
    EXPECT(&node->sim->timeline, worker->n_values == 0, "%s never destroys %zu values", node->name,
           worker->n_values);
    id_map_clear(&worker->memory.blocks);
}

struct sim_worker *sim_add_worker(struct sim *sim, struct sim_worker_options options)
{
    static const struct node_handlers handlers = {.handle_scheduler = handle_scheduler,
                                                  .take_turn = take_turn,
                                                  .handle_peer = handle_peer,
                                                  .end_transfer = end_transfer,
                                                  .lose_peer = lose_peer,
                                                  .wind_down = check_host_limit,
                                                  .check_empty = check_empty,
                                                  .destroy = destroy};
    struct sim_worker *worker = timeline_allocate(&sim->timeline, sizeof *worker);
    options.device = options.device != 0 ? options.device : CC_DEVICE_CUDA;
    options.memory_size = options.memory_size != 0 ? options.memory_size : GIB;
    options.memory_limit = options.memory_limit != 0 ? options.memory_limit : options.memory_size;
    options.slab_size = options.slab_size != 0 ? options.slab_size : SIZE_MAX;
    options.mebibyte_time = options.mebibyte_time != 0 ? options.mebibyte_time : 20 * MICROSECOND;
    options.n_threads = MAX(options.n_threads, 1);
    worker->options = options;
    sim_node_start(&worker->node, sim, ROLE_WORKER, &handlers);
    sim_executors_start(worker);
    sim_memory_start(worker);
    oracle_note_worker(worker);
    struct worker_core_options core = {.name = worker->node.name,
                                       .n_threads = options.n_threads,
                                       .resources =
                                           work_licences(options.n_licences, worker->resources),
                                       .is_just_in_time = options.is_just_in_time,
                                       .actions = &actions,
                                       .context = &worker->node};
    sim_worker_check(worker, worker_core_create(&core, &worker->core));
    worker_core_set_limits(worker->core, &worker->memory.limits);
    return worker;
}
