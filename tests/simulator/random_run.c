/* Builds a random cluster from a seed, and then alternates between its clients' calls, the passing
 * of time and the injection of faults. */
#include "tests/simulator/random_run.h"

static size_t random_size(struct timeline *timeline, size_t most)
{
    return align_up(1 + random_below(timeline, most), POOL_ALIGNMENT);
}

static void limit_memory(struct random_run *run, struct sim_worker_options *options)
{
    static const int64_t mebibyte_times[] = {20 * MICROSECOND, MILLISECOND, 50 * MILLISECOND};
    struct timeline *timeline = run->timeline;
    size_t need = run->largest_need;
    options->memory_size =
        need + (random_chance(timeline, 50) ? random_size(timeline, 4 * need) : 0);
    if (sometimes(run, TRAIT_OVERSIZED_TASKS, 70)) {
        options->memory_size = random_size(timeline, need);
    }
    size_t maximum = options->memory_size;
    options->memory_limit = random_chance(timeline, 60) ? random_size(timeline, maximum) : 0;
    options->slab_size = random_chance(timeline, 50) ? random_size(timeline, maximum) : 0;
    options->host_limit = random_chance(timeline, 60) ? random_size(timeline, 6 * need) : 0;
    options->disk_limit =
        sometimes(run, TRAIT_FULL_DISKS, 50) ? random_size(timeline, 6 * need) : 0;
    options->mebibyte_time = RANDOM_ELEMENT(timeline, mebibyte_times);
    options->is_just_in_time = random_chance(timeline, 30);
}

static void add_worker(struct random_run *run)
{
    struct timeline *timeline = run->timeline;
    struct sim_worker_options options = {
        .device = sometimes(run, TRAIT_DEVICES, 50) ? CC_DEVICE_HOST : CC_DEVICE_CUDA,
        .n_threads = 1 + random_below(timeline, 3),
        .n_licences = run->has[TRAIT_RESOURCES] ? random_below(timeline, 4) : 0,
        .failed_allocation_percent = sometimes(run, TRAIT_FAILED_ALLOCATIONS, 70) ? 10 : 0,
        .is_pipelined = random_chance(timeline, 60),
        .is_remote = random_chance(timeline, 25),
        .blocks_once = run->has_gangs,
    };
    if (run->has[TRAIT_SPILLING]) {
        limit_memory(run, &options);
    }
    if (run->n_workers < RUN_MAX_WORKERS) {
        run->workers[run->n_workers++] = sim_add_worker(run->sim, options);
    }
}

static void choose_losses(struct random_run *run, struct timeline *generator)
{
    static const struct {
        enum trait trait;
        unsigned percent;
    } odds[] = {
        {TRAIT_WORKERS_END, 80},   {TRAIT_BROKEN_CONNECTIONS, 30}, {TRAIT_DAMAGED_DISKS, 30},
        {TRAIT_SAFE_PUTS, 80},     {TRAIT_UNREPEATABLE, 20},       {TRAIT_DEADLY_TASKS, 25},
        {TRAIT_PARTITIONS, 30},    {TRAIT_RETIREMENTS, 30},        {TRAIT_RESTARTS, 5},
        {TRAIT_SHORT_LINEAGE, 20}, {TRAIT_CHOSEN_WORKERS, 20},     {TRAIT_ACTORS, 30}};
    for (size_t i = 0; i < COUNT_OF(odds); i++) {
        run->has[odds[i].trait] = random_chance(generator, odds[i].percent);
    }
    run->has_churn = true;
}

static void choose_traits(struct random_run *run, struct timeline *generator, enum run_kind kind)
{
    static const unsigned fault_percents[] = {
        [RUN_ANY] = 15, [RUN_SPILLING_FAULTS] = 30, [RUN_LOSSES] = 10, [RUN_UNMANAGED] = 0};
    for (size_t i = 0; i < TRAIT_FIRST_LOSS; i++) {
        run->has[i] = random_chance(generator, i < TRAIT_FIRST_FAULT ? 50 : fault_percents[kind]);
    }
    run->has_unmanaged_memory = kind == RUN_UNMANAGED;
    run->has[TRAIT_SPILLING] |= kind != RUN_ANY && kind != RUN_LOSSES;
    if (kind == RUN_LOSSES) {
        choose_losses(run, generator);
    }
    size_t object = run->has[TRAIT_LARGE_OBJECTS] ? MAX_INLINE_SIZE + POOL_ALIGNMENT : KIB;
    run->largest_need =
        run->has[TRAIT_SPILLING] ? object + random_size(generator, 6 * object) : SIZE_MAX;
}

/* Random graphs are shallow, so a few tasks make a chain long. */
static struct checkpoint_policy choose_checkpoints(uint64_t seed)
{
    struct timeline generator = {.random = seed};
    if (random_chance(&generator, 50)) {
        return (struct checkpoint_policy){0};
    }
    struct checkpoint_policy policy = checkpoint_policy_default(UINT64_MAX, UINT64_MAX);
    policy.limit = random_chance(&generator, 20) ? random_size(&generator, 200 * KIB) : UINT64_MAX;
    policy.ram_limit = random_size(&generator, 200 * KIB);
    policy.short_chain = (uint16_t)random_below(&generator, 2);
    policy.long_chain = (uint16_t)(1 + random_below(&generator, 3));
    policy.ignores_cost = random_chance(&generator, 80);
    return policy;
}

static void start(struct random_run *run, uint64_t seed, enum run_kind kind)
{
    static const int64_t latencies[] = {5 * MICROSECOND, 30 * MICROSECOND, 300 * MICROSECOND};
    static const int64_t lengths[] = {3 * MICROSECOND, 100 * MICROSECOND, MILLISECOND,
                                      20 * MILLISECOND};
    struct timeline generator = {.random = ~seed};
    choose_traits(run, &generator, kind);
    run->task_length = RANDOM_ELEMENT(&generator, lengths);
    run->sim = sim_create((struct sim_options){
        .seed = seed,
        .latency = RANDOM_ELEMENT(&generator, latencies),
        .stall_percent = run->has[TRAIT_STALLS] ? 10 : 0,
        .lineage_limit = run->has[TRAIT_SHORT_LINEAGE] ? 1 + random_below(&generator, 100 * KIB) /
                                                                 (1 + random_below(&generator, 20))
                                                       : 0,
        .checkpoints = choose_checkpoints(seed),
        .failed_write_percent = run->has[TRAIT_FULL_DISKS] ? 30 : 0,
        .allowed_failures = run->has[TRAIT_DEADLY_TASKS] ? 3 : 0,
        .is_validated = true});
    run->timeline = sim_timeline(run->sim);
    for (uint64_t n = 1 + run->has_gangs + random_below(&generator, 4); n > 0; n--) {
        add_worker(run);
    }
    run->n_programs = 1 + random_below(&generator, RUN_MAX_CLIENTS);
    for (size_t i = 0; i < run->n_programs; i++) {
        run->programs[i].client = sim_add_client(run->sim);
    }
    random_sharing_start(run);
    sim_run(run->sim);
}

static void inject_memory_faults(struct random_run *run)
{
    struct timeline *timeline = run->timeline;
    struct sim_worker *worker = run->workers[random_below(timeline, run->n_workers)];
    int64_t span = (int64_t)random_below(timeline, 30 * (uint64_t)run->task_length);
    if (run->has_unmanaged_memory) {
        sim_leave_room(worker, random_chance(timeline, 70) ? TIER_DEVICE : TIER_HOST,
                       random_size(timeline, 2 * run->largest_need));
        sim_borrow_for_cache(worker, 1 + random_size(timeline, run->largest_need));
    }
    if (sometimes(run, TRAIT_OCCUPIED_DEVICES, 30)) {
        sim_occupy_device(worker, random_size(timeline, 2 * run->largest_need), span);
    }
    if (sometimes(run, TRAIT_FULL_DISKS, 20)) {
        sim_fill_disk(worker, span);
    }
    if (sometimes(run, TRAIT_DAMAGED_DISKS, 60)) {
        sim_damage_disk(worker, (unsigned)random_below(timeline, 100));
    }
}

static void inject_cluster_faults(struct random_run *run, const struct program *program)
{
    struct timeline *timeline = run->timeline;
    struct sim_worker *worker = run->workers[random_below(timeline, run->n_workers)];
    bool is_connected = sim_client_is_connected(program->client);
    if (sometimes(run, TRAIT_PARTITIONS, 25)) {
        sim_partition(worker, (int64_t)random_below(timeline, 20 * MILLISECOND));
    }
    if (sometimes(run, TRAIT_STALLS, 40)) {
        sim_delay_worker(worker, random_chance(timeline, 50),
                         (int64_t)random_below(timeline, 50 * MILLISECOND));
    }
    if (sometimes(run, TRAIT_RETIREMENTS, 20) && sim_client_knows(program->client, worker)) {
        sim_retire(worker, random_chance(timeline, 50) ? program->client : NULL);
    }
    if (sometimes(run, TRAIT_RESTARTS, 10) && is_connected) {
        if (sim_client_knows(program->client, worker) && random_chance(timeline, 30)) {
            sim_restart_worker(worker, program->client);
        } else {
            sim_restart(program->client);
        }
    }
}

static void inject_faults(struct random_run *run, struct program *program)
{
    struct timeline *timeline = run->timeline;
    enum sim_exit exit = (enum sim_exit)random_below(timeline, SIM_FREEZE + 1);
    if (sometimes(run, TRAIT_CLIENTS_END, run->has[TRAIT_SHARING] ? 15 : 5)) {
        sim_end_client(program->client, exit);
        *program = (struct program){.client = sim_add_client(run->sim)};
    }
    if (sometimes(run, TRAIT_WORKERS_END, run->has_churn ? 30 : 10)) {
        sim_end_worker(run->workers[random_below(timeline, run->n_workers)], exit);
    }
    if (sometimes(run, TRAIT_BROKEN_CONNECTIONS, 50)) {
        sim_break_connection(run->sim);
    }
    if (run->has[TRAIT_SPILLING]) {
        inject_memory_faults(run);
    }
    if (run->has_churn) {
        inject_cluster_faults(run, program);
    }
    if (random_chance(timeline, run->has_churn ? 35 : 5)) {
        add_worker(run);
    }
}

static void let_time_pass(struct random_run *run)
{
    static const enum message_type races[] = {MESSAGE_STEAL,  MESSAGE_STEAL,    MESSAGE_STEAL,
                                              MESSAGE_STOLEN, MESSAGE_WITHDRAW, MESSAGE_OBJECT};
    const int64_t spans[] = {10 * MICROSECOND, 200 * MICROSECOND, run->task_length,
                             10 * run->task_length};
    struct timeline *timeline = run->timeline;
    int64_t span = RANDOM_ELEMENT(timeline, spans);
    if (sometimes(run, TRAIT_RACE_WINDOWS, 60)) {
        sim_run_until_sent(run->sim, RANDOM_ELEMENT(timeline, races), 20 * span);
    } else {
        sim_run_for(run->sim, (int64_t)random_below(timeline, (uint64_t)span));
    }
}

/* Calls come in bursts, so that both long queues and idle workers occur. */
static void play(struct random_run *run)
{
    struct timeline *timeline = run->timeline;
    for (uint64_t n_bursts = 1 + random_below(timeline, 30); n_bursts > 0; n_bursts--) {
        struct program *program = &run->programs[random_below(timeline, run->n_programs)];
        uint64_t n_calls = 1 + random_below(timeline, random_chance(timeline, 25) ? 30 : 4);
        for (; n_calls > 0 && sim_client_is_connected(program->client); n_calls--) {
            random_program_step(run, program);
        }
        let_time_pass(run);
        inject_faults(run, program);
    }
}

/* Otherwise no worker is added at the end, since that might resolve a deadlock. */
static bool may_lack_workers(const struct random_run *run)
{
    return run->has_churn || run->has[TRAIT_WORKERS_END] || run->has[TRAIT_DEVICES] ||
           run->has[TRAIT_RESOURCES];
}

static void make_room_for_any_gang(struct random_run *run)
{
    sim_run_for(run->sim, SECOND);
    for (size_t i = 0; i < (size_t)RUN_MAX_GANG_SIZE * (1U + run->has[TRAIT_DEVICES]); i++) {
        sim_add_worker(run->sim,
                       (struct sim_worker_options){.device = i < RUN_MAX_GANG_SIZE ? CC_DEVICE_CUDA
                                                                                   : CC_DEVICE_HOST,
                                                   .n_licences = 2,
                                                   .blocks_once = true});
    }
}

struct sim_totals random_run(uint64_t seed, enum run_kind kind)
{
    struct random_run run = {.has_graphs = seed % 4 == 0};
    if (kind == RUN_GANGS) {
        static const enum run_kind kinds[] = {RUN_ANY,     RUN_LOSSES, RUN_SPILLING,
                                              RUN_NESTING, RUN_LOSSES, RUN_SPILLING_FAULTS,
                                              RUN_VALUES,  RUN_LOSSES, RUN_UNMANAGED};
        run.has_gangs = true;
        kind = kinds[seed / 3 % COUNT_OF(kinds)];
    }
    run.has_nesting = kind == RUN_NESTING || (kind == RUN_VALUES && seed % 11 == 0);
    if (kind == RUN_VALUES) {
        run.live_percent = seed % 3 == 0 ? 95 : 50;
        run.immovable_percent = seed % 5 < 2 ? 15 : 0;
        kind = seed % 7 == 0 ? RUN_UNMANAGED : RUN_NESTING;
    }
    start(&run, seed, kind == RUN_NESTING ? (enum run_kind)(seed / 4 % RUN_NESTING) : kind);
    play(&run);
    if (run.has[TRAIT_SUDDEN_END]) {
        sim_destroy(run.sim);
        return (struct sim_totals){0};
    }
    /* Tasks wait for as long as the cluster has no worker at all. */
    if (run.has_gangs && may_lack_workers(&run)) {
        make_room_for_any_gang(&run);
    } else if (run.has[TRAIT_WORKERS_END] || run.has_churn) {
        sim_run_for(run.sim, 10 * MILLISECOND);
        sim_add_worker(run.sim, (struct sim_worker_options){0});
    }
    if (run.has[TRAIT_SHARING]) {
        random_sharing_finish(&run);
    }
    sim_run(run.sim);
    struct sim_totals totals = *sim_totals(run.sim);
    sim_finish(run.sim);
    return totals;
}
