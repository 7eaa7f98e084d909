/* Faults of simulated workers: deaths, retirements, restarts and partitions. This file also stands
 * in for the launcher, which replaces a worker that has crashed or restarts. */
#include "tests/simulator/sim_state.h"

static void die(struct sim_worker *worker, enum sim_exit exit)
{
    struct sim *sim = worker->node.sim;
    sim->has_losses = true;
    sim->totals.n_deaths += !worker->node.has_ended;
    sim_node_end(&worker->node, exit);
    sim_gangs_wake(sim);
}

void sim_end_worker(struct sim_worker *worker, enum sim_exit exit)
{
    worker->node.sim->has_random_deaths |= exit != SIM_LEAVE;
    die(worker, exit);
}

bool sim_worker_has_ended(const struct sim_worker *worker)
{
    return worker->node.has_ended;
}

static void crash_now(struct event *death)
{
    struct sim_worker *worker = CONTAINER_OF(death, struct sim_worker, death);
    if (worker->node.has_ended) {
        return;
    }
    if (worker->crash == SIM_FAULTS) {
        status_format("an illegal address");
        worker_core_abandon_jobs(worker->core, CC_ERROR_DEVICE);
        sim_node_post(&worker->node, message_outcome(MESSAGE_GOODBYE, 0, CC_ERROR_DEVICE,
                                                     bytes_of_text("it failed")));
        wire_flush(&worker->node.up);
    }
    die(worker, SIM_DIE);
    sim_add_worker(worker->node.sim, worker->options);
}

void sim_worker_crash(struct sim_worker *worker, enum sim_crash crash)
{
    if (worker->crash == SIM_NO_CRASH) {
        worker->crash = crash;
        timeline_schedule(&worker->node.sim->timeline, &worker->death, sim_pause(worker->node.sim),
                          crash_now);
    }
}

/* A retirement counts as a loss: the worker's actors go with it, as do the tasks that name it. */
void sim_retire(struct sim_worker *worker, struct sim_client *client)
{
    worker->node.sim->has_losses = true;
    sim_node_post(client != NULL ? &client->node : &worker->node,
                  (struct message){MESSAGE_RETIRE, .question = {1, worker->node.number}});
}

void sim_restart(struct sim_client *client)
{
    client->node.sim->has_losses = true;
    client->node.sim->allowed_errors |= error_bit(CC_ERROR_CANCELLED);
    sim_node_post(&client->node, message_subject(MESSAGE_RESTART, 1));
}

void sim_restart_worker(struct sim_worker *worker, struct sim_client *client)
{
    worker->node.sim->has_losses = true;
    sim_node_post(&client->node,
                  (struct message){MESSAGE_RESTART, .question = {1, worker->node.number}});
}

void sim_worker_handle_goodbye(struct sim_worker *worker, const struct message_outcome *goodbye)
{
    sim_node_end(&worker->node, SIM_DIE);
    if (goodbye->id == GOODBYE_RESTART) {
        sim_add_worker(worker->node.sim, worker->options);
    }
}

void sim_partition(struct sim_worker *worker, int64_t span)
{
    struct sim *sim = worker->node.sim;
    sim->has_losses = true;
    sim->allowed_errors |= span > 2 * SIM_HEARTBEAT_TIMEOUT - SECOND ? error_bit(CC_ERROR_LOST) : 0;
    worker->node.cut_off_until = sim->timeline.now + span;
    sim_transport_break_all(&worker->node);
}

void sim_delay_worker(struct sim_worker *worker, bool is_to_worker, int64_t span)
{
    struct wire *wire = is_to_worker ? &worker->node.down : &worker->node.up;
    wire->last_arrival = MAX(wire->last_arrival, worker->node.sim->timeline.now + span);
}
