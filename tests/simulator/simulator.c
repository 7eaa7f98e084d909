/* Creates a simulation, runs it, and checks at its end that nothing is left. */
#include "tests/simulator/sim_state.h"

#include <limits.h>
#include <stdlib.h>

/* A run with this many events is in a livelock: no test needs nearly as many. */
enum { MAX_EVENTS = 20 * 1000 * 1000 };

struct sim *sim_create(struct sim_options options)
{
    struct sim *sim = calloc(1, sizeof *sim);
    if (sim == NULL) {
        abort();
    }
    sim->options = options;
    sim->options.latency = options.latency != 0 ? options.latency : 30 * MICROSECOND;
    sim->options.lineage_limit = options.lineage_limit != 0 ? options.lineage_limit : UINT64_MAX;
    sim->options.allowed_failures =
        options.allowed_failures != 0 ? options.allowed_failures : UINT_MAX;
    sim->errors_after_loss = options.lineage_limit != 0 ? error_bit(CC_ERROR_LOST) : 0;
    sim->smallest_maximum = SIZE_MAX;
    timeline_open(&sim->timeline, options.seed);
    list_init(&sim->nodes);
    list_init(&sim->payloads);
    list_init(&sim->detached);
    sim_scheduler_start(sim);
    return sim;
}

void sim_destroy(struct sim *sim)
{
    LIST_FOR_EACH (link, &sim->nodes) {
        sim_node_end(CONTAINER_OF(link, struct sim_node, link), SIM_FREEZE);
    }
    scheduler_core_destroy(sim->scheduler, CC_OK);
    EXPECT(&sim->timeline, sim->n_extents == 0, "%zu extents are never freed", sim->n_extents);
    LIST_FOR_EACH (link, &sim->nodes) {
        sim_node_destroy(CONTAINER_OF(link, struct sim_node, link));
    }
    id_map_clear(&sim->nodes_by_number);
    id_map_clear(&sim->futures);
    timeline_close(&sim->timeline);
    free(sim);
}

struct timeline *sim_timeline(struct sim *sim)
{
    return &sim->timeline;
}

const struct sim_totals *sim_totals(const struct sim *sim)
{
    return &sim->totals;
}

struct scheduler_counts sim_counts(const struct sim *sim)
{
    return scheduler_core_counts(sim->scheduler);
}

static int64_t vary(struct sim *sim, int64_t mean)
{
    struct timeline *timeline = &sim->timeline;
    double factor = 0.5 + random_fraction(timeline);
    if (random_chance(timeline, sim->options.stall_percent)) {
        factor *= (double)(1 + random_below(timeline, 100));
    }
    return (int64_t)((double)mean * factor);
}

int64_t sim_latency(struct sim *sim)
{
    return vary(sim, sim->options.latency);
}

int64_t sim_pause(struct sim *sim)
{
    return vary(sim, MICROSECOND);
}

static void run_until(struct sim *sim, int64_t deadline)
{
    for (size_t n_events = 0; timeline_step(&sim->timeline, deadline); n_events++) {
        EXPECT(&sim->timeline, n_events < MAX_EVENTS, "the cluster never comes to rest");
    }
}

void sim_run(struct sim *sim)
{
    run_until(sim, CLOCK_NEVER);
}

void sim_run_for(struct sim *sim, int64_t span)
{
    int64_t deadline = sim->timeline.now + span;
    run_until(sim, deadline);
    sim->timeline.now = deadline;
}

void sim_run_until_sent(struct sim *sim, enum message_type type, int64_t span)
{
    int64_t deadline = sim->timeline.now + span;
    size_t n_sent = sim->totals.n_messages[type];
    while (n_sent == sim->totals.n_messages[type] && timeline_step(&sim->timeline, deadline)) {
    }
}

void sim_finish(struct sim *sim)
{
    sim_run(sim);
    LIST_FOR_EACH (link, &sim->detached) {
        oracle_check_detached(CONTAINER_OF(link, struct sim_future, link));
    }
    LIST_FOR_EACH (link, &sim->nodes) {
        struct sim_node *node = CONTAINER_OF(link, struct sim_node, link);
        if (!node->has_ended && node->handlers->wind_down != NULL) {
            node->handlers->wind_down(node);
        }
    }
    sim_run(sim);
    struct scheduler_counts counts = scheduler_core_counts(sim->scheduler);
    EXPECT(&sim->timeline, counts.n_objects + counts.n_tasks + counts.lineage_bytes == 0,
           "the scheduler is left with %zu objects, %zu tasks and %" PRIu64 " bytes of lineage",
           counts.n_objects, counts.n_tasks, counts.lineage_bytes);
    EXPECT(&sim->timeline, counts.checkpoint_bytes == 0,
           "%" PRIu64 " bytes of checkpoints are left", counts.checkpoint_bytes);
    LIST_FOR_EACH (link, &sim->nodes) {
        struct sim_node *node = CONTAINER_OF(link, struct sim_node, link);
        if (!node->has_ended && node->handlers->check_empty != NULL) {
            node->handlers->check_empty(node);
        }
    }
    sim_destroy(sim);
}
