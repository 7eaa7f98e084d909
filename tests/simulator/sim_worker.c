/* Drives a worker's core as a real worker does, and carries out its actions. */
#include "sim_state.h"

/* Between host memory and a block. The bytes move when it ends. */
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

static void check(const struct sim_worker *worker, cc_status status)
{
    EXPECT(&worker->node.sim->timeline, status == CC_OK, "%s cannot go on: %s", worker->node.name,
           cc_last_error());
}

static void tell_scheduler(void *node, const struct message *message)
{
    sim_node_post(node, *message);
}

static cc_status allocate(void *node, size_t size, struct pool_block **block)
{
    return sim_pool_allocate(worker_of(node), size, block);
}

static void free_block(void *node, struct pool_block *block)
{
    sim_pool_free(worker_of(node), block);
}

static void launch(void *node, size_t lane, struct job *job)
{
    lanes_launch(worker_of(node), lane, job);
}

static void destroy_actor(void *node, cc_destructor *destroy, void *state)
{
    (void)node;
    destroy(state);
}

static cc_status meet_peer(void *node, uint32_t peer, struct bytes address)
{
    (void)address;
    peers_add(node, peer);
    return CC_OK;
}

static void forget_peer(void *node, uint32_t peer)
{
    peers_remove(node, peer);
}

static cc_status tell_peer(void *node, uint32_t peer, const struct message *message,
                           struct transfer *payload)
{
    struct bytes bytes = {0};
    if (payload != NULL) {
        bytes = (struct bytes){payload->block->data, payload->size};
    }
    return peers_send(node, peer, message, bytes, payload);
}

static cc_status receive(void *node, struct transport_payload *offer, struct transfer *transfer)
{
    (void)node;
    return peers_receive(offer, transfer->block->data, transfer);
}

static void decline(void *node, struct transport_payload *offer)
{
    (void)node;
    peers_decline(offer);
}

static void end_copy(struct event *end)
{
    struct copy *copy = CONTAINER_OF(end, struct copy, end);
    struct sim_worker *worker = copy->worker;
    if (!worker->node.has_ended) {
        struct transfer *transfer = copy->transfer;
        bool is_upload = transfer->kind == TRANSFER_UPLOAD;
        void *own = transfer->block->data;
        memcpy(is_upload ? own : copy->staging, is_upload ? copy->staging : own, transfer->size);
        check(worker, worker_core_end_transfer(worker->core, transfer, CC_OK, copy->staging));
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
    return CC_OK;
}

static cc_status download(void *node, struct transfer *transfer)
{
    return upload(node, (struct bytes){0}, transfer);
}

static const struct worker_actions actions = {
    .tell_scheduler = tell_scheduler,
    .allocate = allocate,
    .free = free_block,
    .launch = launch,
    .destroy_actor = destroy_actor,
    .meet_peer = meet_peer,
    .forget_peer = forget_peer,
    .tell_peer = tell_peer,
    .receive = receive,
    .decline = decline,
    .upload = upload,
    .download = download,
};

static void enrol(struct sim_worker *worker)
{
    const struct sim_worker_options *options = &worker->options;
    for (enum sim_function function = 0; function < SIM_UNKNOWN; function++) {
        check(worker, worker_core_define(worker->core, work_names[function], work_enqueue, NULL,
                                         function == SIM_BLOCKING ? CC_FUNCTION_BLOCKING : 0));
    }
    struct message_enrolment enrolment = {.name = bytes_of_text(worker->node.name),
                                          .host =
                                              bytes_of_text(options->is_remote ? "far" : "near"),
                                          .device = options->device,
                                          .memory_size = options->memory_size,
                                          .memory_limit = options->memory_size,
                                          .n_threads = options->n_threads,
                                          .resources = bytes_of_text(worker->resources)};
    sim_node_post(&worker->node, (struct message){MESSAGE_REGISTER, .enrolment = enrolment});
}

static void note_arrival(struct sim_worker *worker, uint64_t id)
{
    struct sim *sim = worker->node.sim;
    const struct sim_future *output = id_map_get(&sim->futures, id);
    if (output->task->arrived_at == 0) {
        output->task->arrived_at = sim->timeline.now;
    }
    size_t n_tasks = worker_core_census(worker->core).n_tasks;
    sim->totals.peak_window = MAX(sim->totals.peak_window, n_tasks);
}

static void hear_scheduler(struct sim_node *node, const struct message *message)
{
    struct sim_worker *worker = worker_of(node);
    if (message->type == MESSAGE_WELCOME) {
        enrol(worker);
    } else if (message->type != MESSAGE_PEER || message->peer.node != node->number) {
        check(worker, worker_core_hear_scheduler(worker->core, message));
    }
    if (message->type == MESSAGE_RUN) {
        note_arrival(worker, message->run.id);
    }
}

static void take_turn(struct sim_node *node)
{
    struct sim_worker *worker = worker_of(node);
    for (struct job *job; (job = lanes_take(worker)) != NULL;) {
        check(worker, worker_core_end_job(worker->core, job));
    }
    check(worker, worker_core_dispatch(worker->core));
}

static void hear_peer(struct sim_node *node, uint32_t peer, const struct message *message,
                      struct transport_payload *offer, size_t offer_size)
{
    struct sim_worker *worker = worker_of(node);
    check(worker, worker_core_hear_peer(worker->core, peer, message, offer, offer_size));
}

static void end_transfer(struct sim_node *node, void *token, cc_status status)
{
    struct sim_worker *worker = worker_of(node);
    check(worker, worker_core_end_transfer(worker->core, token, status, NULL));
}

static void lose_peer(struct sim_node *node, uint32_t peer)
{
    struct sim_worker *worker = worker_of(node);
    check(worker, worker_core_lose_peer(worker->core, peer));
}

static void check_empty(struct sim_node *node)
{
    const struct sim_worker *worker = worker_of(node);
    struct worker_census census = worker_core_census(worker->core);
    EXPECT(&node->sim->timeline,
           census.n_objects + census.n_tasks + worker->bytes_held + worker->n_actors +
                   node->n_offers ==
               0,
           "%s is left with %zu objects, %zu tasks, %zu bytes, %zu actors and %zu offers",
           node->name, census.n_objects, census.n_tasks, worker->bytes_held, worker->n_actors,
           node->n_offers);
}

static void destroy(struct sim_node *node)
{
    struct sim_worker *worker = worker_of(node);
    worker_core_destroy(worker->core);
    EXPECT(&node->sim->timeline, worker->bytes_held == 0, "%s never frees %zu bytes", node->name,
           worker->bytes_held);
}

struct sim_worker *sim_add_worker(struct sim *sim, struct sim_worker_options options)
{
    static const struct node_handlers handlers = {.hear_scheduler = hear_scheduler,
                                                  .take_turn = take_turn,
                                                  .hear_peer = hear_peer,
                                                  .end_transfer = end_transfer,
                                                  .lose_peer = lose_peer,
                                                  .check_empty = check_empty,
                                                  .destroy = destroy};
    struct sim_worker *worker = timeline_allocate(&sim->timeline, sizeof *worker);
    options.device = options.device != 0 ? options.device : CC_DEVICE_CUDA;
    options.memory_size = options.memory_size != 0 ? options.memory_size : GIB;
    options.n_threads = MAX(options.n_threads, 1);
    worker->options = options;
    sim_node_start(&worker->node, sim, ROLE_WORKER, &handlers);
    lanes_start(worker);
    struct worker_core_options core = {.name = worker->node.name,
                                       .n_threads = options.n_threads,
                                       .resources =
                                           work_licences(options.n_licences, worker->resources),
                                       .actions = &actions,
                                       .context = &worker->node};
    check(worker, worker_core_create(&core, &worker->core));
    return worker;
}

/* It may have been the only one that could run some task. */
void sim_end_worker(struct sim_worker *worker, enum sim_exit exit)
{
    worker->node.sim->excuses |= excuse(CC_ERROR_LOST) | excuse(CC_ERROR_FUNCTION);
    sim_node_end(&worker->node, exit);
}
