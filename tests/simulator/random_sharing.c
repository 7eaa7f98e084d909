/* Chooses the calls by which random clients share futures and actors. */
#include "tests/simulator/random_run.h"

#include "common/base/text.h"

void random_sharing_start(struct random_run *run)
{
    for (size_t i = 0; i < RUN_MAX_NAMES; i++) {
        text_append(run->names[i].text, sizeof run->names[i].text, "name%zu", i);
        text_append(run->keys[i].text, sizeof run->keys[i].text, "key%zu", i);
    }
}

static void keep_found(struct program *program, struct sim_future *future)
{
    if (future != NULL) {
        random_program_keep(program, future);
    }
}

static void hand_over_actor(struct random_run *run, const struct program *from, struct program *to)
{
    struct sim_future *actor = RANDOM_ELEMENT(run->timeline, from->actors);
    if (actor == NULL) {
        return;
    }
    struct sim_future *alias = sim_hand_over(actor, to->client);
    struct sim_future **slot = &RANDOM_ELEMENT(run->timeline, to->actors);
    if (*slot != NULL) {
        sim_release(*slot);
    }
    *slot = alias;
}

static void give(struct random_run *run, struct program *program)
{
    struct timeline *timeline = run->timeline;
    struct sim_future *future = random_program_pick(run, program);
    struct program *other = &run->programs[random_below(timeline, run->n_programs)];
    if (random_chance(timeline, 20)) {
        sim_publish(future, &RANDOM_ELEMENT(timeline, run->names));
    } else if (random_chance(timeline, 15)) {
        sim_detach(future);
    } else if (sometimes(run, TRAIT_CANCEL, 10)) {
        sim_revoke(future);
    } else if (sometimes(run, TRAIT_CANCEL, 30)) {
        keep_found(program, sim_recall_input(future));
    } else if (sim_client_is_connected(other->client) && sometimes(run, TRAIT_ACTORS, 25)) {
        hand_over_actor(run, program, other);
    } else if (sim_client_is_connected(other->client)) {
        random_program_keep(other, sim_hand_over(future, other->client));
    }
}

/* The task may read something, which it does not need if the key is known. */
static void submit_again(struct random_run *run, struct program *program, struct sim_key *key)
{
    struct sim_task_options options = sim_key_options(key);
    options.cancels_if_unused = random_chance(run->timeline, 40);
    if (program->n_futures != 0 && random_chance(run->timeline, 50)) {
        options.inputs[0] = random_program_pick(run, program);
    }
    if (sim_need(&options) > run->largest_need) {
        options.inputs[0] = NULL;
    }
    struct sim_task *task = sim_submit_with_key(program->client, options, key);
    for (size_t i = 0; i < options.n_outputs; i++) {
        random_program_keep(program, &task->outputs[i]);
    }
}

void random_sharing_step(struct random_run *run, struct program *program)
{
    struct timeline *timeline = run->timeline;
    struct sim_name *name = &RANDOM_ELEMENT(timeline, run->names);
    struct sim_key *key = &RANDOM_ELEMENT(timeline, run->keys);
    if (program->n_futures != 0 && random_chance(timeline, 50)) {
        give(run, program);
    } else if (key->last != NULL && random_chance(timeline, 50)) {
        submit_again(run, program, key);
    } else if (key->last != NULL && random_chance(timeline, 40)) {
        keep_found(program, sim_find_key(program->client, key));
    } else if (random_chance(timeline, 75)) {
        keep_found(program, sim_lookup(program->client, name));
    } else {
        sim_unpublish(program->client, name);
    }
}

/* Another task can stand in for this one only if it needs no input to make the same bytes. */
static bool may_have_key(const struct sim_task_options *options)
{
    bool may = options->actor == NULL && options->function != SIM_UNKNOWN;
    for (size_t i = 0; i < options->n_outputs; i++) {
        may &= options->outputs[i].viewed_input == 0;
    }
    return may;
}

struct sim_task *random_sharing_submit(struct random_run *run, struct program *program,
                                       struct sim_task_options options)
{
    if (program->n_futures != 0 && sometimes(run, TRAIT_SHARING, 10)) {
        options.reference = random_program_pick(run, program);
    }
    return may_have_key(&options) && sometimes(run, TRAIT_SHARING, 10)
               ? sim_submit_with_key(program->client, options,
                                     &RANDOM_ELEMENT(run->timeline, run->keys))
               : sim_submit(program->client, options);
}

void random_sharing_finish(struct random_run *run)
{
    struct sim_client *client = sim_add_client(run->sim);
    sim_run(run->sim);
    for (size_t i = 0; i < RUN_MAX_NAMES; i++) {
        sim_lookup(client, &run->names[i]);
        sim_unpublish(client, &run->names[i]);
    }
}
