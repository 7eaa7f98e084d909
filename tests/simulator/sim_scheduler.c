/* Drives the scheduler's core as the server does. There are no heartbeats, so that a cluster with
 * nothing to do comes to rest. */
#include "tests/simulator/sim_state.h"

#include "scheduler/core/validate.h"

#include <stdlib.h>

struct alarm {
    struct event event;
    struct sim *sim;
};

static void take_turn(struct event *turn);

static void wake(struct sim *sim)
{
    timeline_schedule(&sim->timeline, &sim->scheduler_turn, sim_pause(sim), take_turn);
}

static void ring(struct event *event)
{
    struct alarm *alarm = CONTAINER_OF(event, struct alarm, event);
    struct sim *sim = alarm->sim;
    if (sim->timeline.now >= sim->scheduler_alarm) {
        sim->scheduler_alarm = CLOCK_NEVER;
        wake(sim);
    }
    timeline_free(alarm);
}

static void set_alarm(struct sim *sim, int64_t time)
{
    if (time < sim->scheduler_alarm) {
        struct timeline *timeline = &sim->timeline;
        struct alarm *alarm = timeline_allocate(timeline, sizeof *alarm);
        alarm->sim = sim;
        sim->scheduler_alarm = time;
        timeline_schedule(timeline, &alarm->event, MAX(time - timeline->now, 0), ring);
    }
}

static void validate(struct sim *sim)
{
    if (sim->options.is_validated) {
        EXPECT_OK(&sim->timeline, scheduler_core_validate(sim->scheduler));
    }
}

static void take_turn(struct event *turn)
{
    struct sim *sim = CONTAINER_OF(turn, struct sim, scheduler_turn);
    set_alarm(sim, scheduler_core_dispatch(sim->scheduler, sim->timeline.now));
    validate(sim);
    LIST_FOR_EACH (link, &sim->nodes) {
        wire_flush(&CONTAINER_OF(link, struct sim_node, link)->down);
    }
}

static void on_send(void *context, uint64_t connection, const struct message *message)
{
    struct sim *sim = context;
    struct sim_node *node = (struct sim_node *)(uintptr_t)connection;
    EXPECT(&sim->timeline, !node->is_hung_up, "a message to %s follows the hang-up", node->name);
    EXPECT(&sim->timeline, message->type != MESSAGE_GOODBYE || message->outcome.status == CC_OK,
           "the scheduler drops %s: %.*s", node->name, BYTES_FORMAT(message->outcome.text));
    node->is_dismissed |= message->type == MESSAGE_GOODBYE;
    wire_post(&node->down, message);
}

static void on_hang_up(void *context, uint64_t connection)
{
    struct sim *sim = context;
    struct sim_node *node = (struct sim_node *)(uintptr_t)connection;
    EXPECT(&sim->timeline, node->has_ended || node->is_dismissed, "the scheduler hangs up on %s",
           node->name);
    node->is_hung_up = true;
}

static void *reserve_extent(void *context, uint64_t size)
{
    struct sim *sim = context;
    void *extent = malloc(size);
    sim->n_extents += extent != NULL;
    return extent;
}

static bool write_extent(void *context, void *extent, uint64_t offset, struct bytes chunk)
{
    struct sim *sim = context;
    if (random_chance(&sim->timeline, sim->options.failed_write_percent)) {
        return false;
    }
    sim->totals.n_chunks_saved++;
    bytes_copy((char *)extent + offset, chunk);
    return true;
}

static struct bytes read_extent(void *context, void *extent, uint64_t offset, size_t size)
{
    struct sim *sim = context;
    sim->totals.n_chunks_restored++;
    return (struct bytes){(const char *)extent + offset, size};
}

static void free_extent(void *context, void *extent)
{
    struct sim *sim = context;
    sim->n_extents--;
    free(extent);
}

void sim_scheduler_start(struct sim *sim)
{
    struct scheduler_core_options options = {
        .address = "simulated",
        .host = "",
        .heartbeat_timeout = SIM_HEARTBEAT_TIMEOUT,
        .lineage_limit = sim->options.lineage_limit,
        .checkpoints = sim->options.checkpoints,
        .disk = {reserve_extent, write_extent, read_extent, free_extent, sim},
        .allowed_failures = sim->options.allowed_failures,
        .send = on_send,
        .hang_up = on_hang_up,
        .context = sim};
    sim->scheduler_alarm = CLOCK_NEVER;
    EXPECT_OK(&sim->timeline, scheduler_core_create(&options, &sim->scheduler));
}

void sim_scheduler_receive(struct wire *wire, const struct message *message, void *attachment)
{
    (void)attachment;
    struct sim *sim = wire->sim;
    if (message->type == MESSAGE_STOLEN) {
        sim->totals.n_tasks_stolen += message->stolen.tasks.count;
    }
    struct sim_node *node = CONTAINER_OF(wire, struct sim_node, up);
    if (!node->is_hung_up) {
        scheduler_core_receive(sim->scheduler, (uintptr_t)node, message, sim->timeline.now);
        validate(sim);
        wake(sim);
    }
}

void sim_scheduler_drop(struct event *drop)
{
    struct sim_node *node = CONTAINER_OF(drop, struct sim_node, drop);
    timeline_trace(&node->sim->timeline, "the scheduler misses %s", node->name);
    scheduler_core_drop(node->sim->scheduler, (uintptr_t)node, "has died");
    validate(node->sim);
    wake(node->sim);
}
