/* Chooses the calls of a random client. The client builds mostly on its latest futures, which makes
 * deep graphs. */
#include "tests/simulator/random_run.h"

static size_t pick_index(struct random_run *run, const struct program *program)
{
    size_t reach = random_chance(run->timeline, 60) ? 4 : PROGRAM_MAX_FUTURES;
    return program->n_futures - 1 - random_below(run->timeline, MIN(reach, program->n_futures));
}

struct sim_future *random_program_pick(struct random_run *run, const struct program *program)
{
    return program->futures[pick_index(run, program)];
}

static struct sim_future *take(struct program *program, size_t index)
{
    struct sim_future *future = program->futures[index];
    memmove(&program->futures[index], &program->futures[index + 1],
            (--program->n_futures - index) * sizeof future);
    return future;
}

void random_program_keep(struct program *program, struct sim_future *future)
{
    if (program->n_futures == PROGRAM_MAX_FUTURES) {
        sim_release(take(program, 0));
    }
    program->futures[program->n_futures++] = future;
}

/* Sizes recur, so that blocks are reused, and lie on both sides of each threshold. */
static struct sim_shape random_shape(struct random_run *run)
{
    static const size_t small[] = {0, 8, 8, 100, 1000};
    static const size_t large[] = {17 * KIB, 17 * KIB, MAX_INLINE_SIZE, MAX_INLINE_SIZE + 1};
    struct timeline *timeline = run->timeline;
    return (struct sim_shape){
        .size = sometimes(run, TRAIT_LARGE_OBJECTS, 50) ? RANDOM_ELEMENT(timeline, large)
                                                        : RANDOM_ELEMENT(timeline, small),
        .metadata_size = sometimes(run, TRAIT_METADATA, 40)
                             ? 1 + random_below(timeline, CC_MAX_METADATA_SIZE)
                             : 0,
        .is_sized_later = sometimes(run, TRAIT_SIZES_LATER, 30)};
}

static void choose_workers(struct random_run *run, const struct program *program,
                           struct sim_worker *chosen[SIM_MAX_CHOSEN_WORKERS])
{
    size_t count = 0;
    for (uint64_t n = 1 + random_below(run->timeline, SIM_MAX_CHOSEN_WORKERS); n > 0; n--) {
        struct sim_worker *worker = run->workers[random_below(run->timeline, run->n_workers)];
        if (sim_client_knows(program->client, worker)) {
            chosen[count++] = worker;
        }
    }
}

static void add_nesting(struct random_run *run, struct sim_task_options *options)
{
    struct timeline *timeline = run->timeline;
    if (random_chance(timeline, 15)) {
        options->function = SIM_BLOCKING;
        options->tree = (struct sim_tree){
            .depth = 1 + (unsigned)random_below(timeline, 3),
            .width = 1 + (unsigned)random_below(timeline, 2),
            .shape = random_shape(run),
            .leaf = random_chance(timeline, 50) ? SIM_BLOCKING : SIM_MAP,
            .leaf_duration = options->duration,
            .leaf_crash = sometimes(run, TRAIT_DEADLY_TASKS, 5) ? SIM_ABORTS : SIM_NO_CRASH};
        options->tree.has_gangs = run->has_gangs && options->tree.leaf == SIM_BLOCKING;
    }
    options->is_immediate = options->function == SIM_BLOCKING && random_chance(timeline, 10);
}

static struct sim_task_options random_work(struct random_run *run, const struct program *program)
{
    struct timeline *timeline = run->timeline;
    double length = (double)run->task_length * 2 * random_fraction(timeline);
    struct sim_task_options options = {
        .function = sometimes(run, TRAIT_BLOCKING, 30) ? SIM_BLOCKING
                    : random_chance(timeline, 70)      ? SIM_MAP
                                                       : SIM_REDUCE,
        .duration = (int64_t)length * (sometimes(run, TRAIT_UNEVEN_LENGTHS, 15) ? 100 : 1),
        .scratch_size = sometimes(run, TRAIT_SCRATCH, 20) ? random_shape(run).size : 0,
        .n_failures = sometimes(run, TRAIT_FAILURES, 3),
        .priority = sometimes(run, TRAIT_PRIORITIES, 40) ? (int)random_below(timeline, 5) - 2 : 0,
    };
    if (options.function == SIM_MAP && sometimes(run, TRAIT_SCRATCH, 60)) {
        options.function = SIM_SEGMENT;
        options.scratch_size = MAX(options.scratch_size, KIB);
    }
    if (sometimes(run, TRAIT_HOST_OBJECTS, 40) || sometimes(run, TRAIT_VIEWS, 15)) {
        options.function = random_chance(timeline, 70) ? SIM_AT_HOME : SIM_BLOCKING;
    }
    if (run->live_percent != 0 && random_chance(timeline, run->live_percent)) {
        options.function = SIM_VALUES;
    }
    if (sometimes(run, TRAIT_FAILURES, 1)) {
        options.function = SIM_UNKNOWN;
    }
    if (sometimes(run, TRAIT_UNREPEATABLE, 10)) {
        options.function = SIM_UNREPEATABLE;
    }
    if (sometimes(run, TRAIT_DEADLY_TASKS, 3)) {
        options.crash = random_chance(timeline, 50) ? SIM_ABORTS : SIM_FAULTS;
    }
    if (run->has_nesting) {
        add_nesting(run, &options);
    }
    size_t n_inputs = random_below(timeline, random_chance(timeline, 10) ? SIM_MAX_INPUTS : 3);
    for (size_t i = 0; i < n_inputs && program->n_futures != 0; i++) {
        options.inputs[i] = random_program_pick(run, program);
    }
    return options;
}

static void restrict_place(struct random_run *run, const struct program *program,
                           struct sim_task_options *options)
{
    if (sometimes(run, TRAIT_CHOSEN_WORKERS, 25)) {
        choose_workers(run, program, options->workers);
    }
    if (sometimes(run, TRAIT_DEVICES, 15)) {
        options->device = random_chance(run->timeline, 50) ? CC_DEVICE_HOST : CC_DEVICE_CUDA;
    }
    if (sometimes(run, TRAIT_RESOURCES, 20)) {
        options->n_licences = 1 + random_below(run->timeline, 2);
    }
    options->stays_with_inputs = sometimes(run, TRAIT_CHOSEN_WORKERS, 15);
}

/* Takes parts off the task until it fits. Some tasks then grow to fit exactly. */
static void fit(struct random_run *run, struct sim_task_options *options)
{
    for (size_t i = SIM_MAX_INPUTS; sim_need(options) > run->largest_need;) {
        if (i > 1) {
            options->inputs[--i] = NULL;
        } else if (options->n_outputs > 1) {
            options->n_outputs--;
        } else if (options->scratch_size != 0) {
            options->scratch_size = 0;
        } else if (options->inputs[0] != NULL && !options->consumes) {
            options->inputs[0] = NULL;
        } else {
            options->outputs->is_sized_later = false;
        }
    }
    bool may_grow = !options->consumes && !options->makes_actor && options->retries == 0;
    if (may_grow && sometimes(run, TRAIT_SPILLING, 3)) {
        options->outputs->size += run->largest_need - sim_need(options);
    }
}

/* Makes an output a view or a host object, which never raises what the task needs. */
static void choose_memory(struct random_run *run, struct sim_task_options *options, size_t index)
{
    struct timeline *timeline = run->timeline;
    struct sim_shape *shape = &options->outputs[index];
    if ((index == 0 && options->consumes) || (!shape->is_sized_later && options->retries != 0)) {
        return;
    }
    if (options->function == SIM_VALUES) {
        shape->is_live = random_chance(timeline, 80);
        shape->is_on_host = shape->is_live;
        shape->is_sized_later |= shape->is_live;
        shape->is_immovable = shape->is_live && random_chance(timeline, run->immovable_percent);
        return;
    }
    size_t input = options->consumes + random_below(timeline, 2);
    if (options->inputs[input] != NULL && sometimes(run, TRAIT_VIEWS, 50)) {
        size_t whole = options->inputs[input]->shape.size;
        shape->is_sized_later = true;
        shape->viewed_input = input + 1;
        shape->size = MIN(shape->size, whole);
        shape->offset = random_below(timeline, whole - shape->size + 1);
        shape->offset -= random_chance(timeline, 50) ? shape->offset % POOL_ALIGNMENT : 0;
    } else if ((options->function == SIM_AT_HOME || options->function == SIM_BLOCKING) &&
               sometimes(run, TRAIT_HOST_OBJECTS, 70)) {
        shape->is_sized_later = shape->is_on_host = true;
    }
}

static struct sim_future *take_to_consume(struct random_run *run, struct program *program)
{
    if (program->n_futures == 0 || !sometimes(run, TRAIT_CONSUME, 25)) {
        return NULL;
    }
    size_t index = pick_index(run, program);
    struct sim_task_options bare = {.inputs = {program->futures[index]}, .consumes = true};
    return sim_need(&bare) <= run->largest_need ? take(program, index) : NULL;
}

/* Only the first member of a gang consumes an input or has retries. A plain task counts as one. */
static struct sim_task_options random_task(struct random_run *run, struct program *program,
                                           bool is_member, bool is_first)
{
    struct timeline *timeline = run->timeline;
    struct sim_future *consumed = is_first ? take_to_consume(run, program) : NULL;
    struct sim_task_options options = random_work(run, program);
    if (is_member) {
        options.function = options.function <= SIM_REDUCE ? SIM_BLOCKING : options.function;
        options.is_immediate = false;
    }
    options.n_outputs =
        sometimes(run, TRAIT_SEVERAL_OUTPUTS, 25) ? 1 + random_below(timeline, SIM_MAX_OUTPUTS) : 1;
    for (size_t i = 0; i < options.n_outputs; i++) {
        options.outputs[i] = random_shape(run);
    }
    options.cancels_if_unused = run->has_graphs && random_chance(timeline, 70);
    if (consumed != NULL) {
        options.consumes = true;
        options.inputs[0] = consumed;
    }
    options.actor = !is_member && sometimes(run, TRAIT_ACTORS, 30)
                        ? RANDOM_ELEMENT(timeline, program->actors)
                        : NULL;
    if (options.actor == NULL) {
        restrict_place(run, program, &options);
    }
    if (options.actor == NULL && consumed == NULL && is_first &&
        sometimes(run, TRAIT_RETRIES, 15)) {
        options.retries = 1 + (unsigned)random_below(timeline, 2);
        options.n_failures = (unsigned)random_below(timeline, 3);
    }
    fit(run, &options);
    for (size_t i = 0; i < options.n_outputs; i++) {
        choose_memory(run, &options, i);
    }
    return options;
}

static void keep_outputs(struct program *program, struct sim_task *task)
{
    for (size_t i = 0; i < task->options.n_outputs; i++) {
        random_program_keep(program, &task->outputs[i]);
    }
}

static void submit_gang(struct random_run *run, struct program *program)
{
    struct sim_task_options members[RUN_MAX_GANG_SIZE];
    size_t size = 1 + random_below(run->timeline, MIN(RUN_MAX_GANG_SIZE, run->n_workers));
    for (size_t rank = 0; rank < size; rank++) {
        members[rank] = random_task(run, program, true, rank == 0);
    }
    const struct sim_gang *gang = sim_submit_gang(program->client, members, size);
    for (size_t rank = 0; rank < size; rank++) {
        keep_outputs(program, gang->members[rank]);
    }
}

static void put(struct random_run *run, struct program *program)
{
    struct sim_worker *workers[SIM_MAX_CHOSEN_WORKERS] = {0};
    if (random_chance(run->timeline, 40)) {
        choose_workers(run, program, workers);
    }
    struct sim_shape shape = random_shape(run);
    shape.is_sized_later = false;
    shape.is_on_host = sometimes(run, TRAIT_HOST_OBJECTS, 50);
    random_program_keep(program,
                        sometimes(run, TRAIT_SAFE_PUTS, 95)
                            ? sim_put_safely(program->client, shape, random_below(run->timeline, 3),
                                             random_chance(run->timeline, 90))
                            : sim_put(program->client, shape, workers));
}

static void replace_actor(struct random_run *run, struct program *program)
{
    struct sim_future **actor = &RANDOM_ELEMENT(run->timeline, program->actors);
    if (*actor != NULL) {
        sim_release(*actor);
    }
    struct sim_task_options options = random_work(run, program);
    options.makes_actor = true;
    restrict_place(run, program, &options);
    fit(run, &options);
    *actor = sim_submit(program->client, options)->outputs;
}

void random_program_step(struct random_run *run, struct program *program)
{
    struct timeline *timeline = run->timeline;
    bool has_futures = program->n_futures != 0;
    if (sometimes(run, TRAIT_SWEEPING_RELEASES, 4)) {
        while (program->n_futures > 1) {
            sim_release(take(program, 0));
        }
    } else if (sometimes(run, TRAIT_SHARING, 20)) {
        random_sharing_step(run, program);
    } else if (has_futures && random_chance(timeline, 20)) {
        sim_release(take(program, pick_index(run, program)));
    } else if (has_futures && random_chance(timeline, 15)) {
        sim_get(random_program_pick(run, program));
    } else if (has_futures && run->live_percent != 0 && random_chance(timeline, 5)) {
        sim_stat(random_program_pick(run, program));
    } else if (has_futures && sometimes(run, TRAIT_CANCEL, 4)) {
        sim_cancel(random_program_pick(run, program));
    } else if (sometimes(run, TRAIT_ACTORS, 5)) {
        replace_actor(run, program);
    } else if (random_chance(timeline, 12)) {
        put(run, program);
    } else if (run->has_gangs && random_chance(timeline, 35)) {
        submit_gang(run, program);
    } else {
        keep_outputs(program,
                     random_sharing_submit(run, program, random_task(run, program, false, true)));
    }
}
