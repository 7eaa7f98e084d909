/* A simulated client's or worker's connection to the scheduler, from its HELLO to its end. */
#include "tests/simulator/sim_state.h"

#include "common/base/text.h"

static void take_turn(struct event *turn)
{
    struct sim_node *node = CONTAINER_OF(turn, struct sim_node, turn);
    if (!node->has_ended) {
        if (node->handlers->take_turn != NULL) {
            node->handlers->take_turn(node);
        }
        wire_flush(&node->up);
    }
}

void sim_node_wake(struct sim_node *node)
{
    if (node->turn.handler == NULL) {
        timeline_schedule(&node->sim->timeline, &node->turn, sim_pause(node->sim), take_turn);
    }
}

void sim_node_post(struct sim_node *node, struct message message)
{
    if (!node->has_ended) {
        wire_post(&node->up, &message);
        sim_node_wake(node);
    }
}

static void handle_scheduler(struct wire *wire, const struct message *message, void *attachment)
{
    (void)attachment;
    struct sim_node *node = CONTAINER_OF(wire, struct sim_node, down);
    struct sim *sim = node->sim;
    if (node->has_ended) {
        return;
    }
    if (message->type == MESSAGE_WELCOME) {
        node->number = (uint32_t)message->welcome.node;
        timeline_trace(&sim->timeline, "%s is node %" PRIu32, node->name, node->number);
        EXPECT_OK(&sim->timeline, id_map_put(&sim->nodes_by_number, node->number, node));
        sim_node_post(node, message_content(MESSAGE_ADDRESS, 0, bytes_of_text(node->name)));
    }
    node->handlers->handle_scheduler(node, message);
    sim_node_wake(node);
}

void sim_node_start(struct sim_node *node, struct sim *sim, enum role role,
                    const struct node_handlers *handlers)
{
    *node = (struct sim_node){.sim = sim,
                              .handlers = handlers,
                              .role = role,
                              .up = {sim, node->name, "S", sim_scheduler_receive},
                              .down = {sim, "S", node->name, handle_scheduler}};
    text_append(node->name, sizeof node->name, "%c%" PRIu32, role == ROLE_CLIENT ? 'C' : 'W',
                ++sim->n_nodes);
    list_append(&sim->nodes, &node->link);
    sim_node_post(node, (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, role}});
}

void sim_node_end(struct sim_node *node, enum sim_exit exit)
{
    struct sim *sim = node->sim;
    if (node->has_ended) {
        return;
    }
    timeline_trace(&sim->timeline, "%s ends", node->name);
    if (exit == SIM_LEAVE) {
        sim_node_post(node, message_outcome(MESSAGE_GOODBYE, 0, CC_OK, (struct bytes){0}));
        wire_flush(&node->up);
    } else {
        int64_t silence = sim_latency(sim) * (exit == SIM_FREEZE ? 100 : 1);
        timeline_schedule(&sim->timeline, &node->drop, wire_drain_time(&node->up) + silence,
                          sim_scheduler_drop);
    }
    node->has_ended = true;
    node->is_frozen = exit == SIM_FREEZE;
    if (!node->is_frozen) {
        sim_transport_break_all(node);
    }
    node->handlers->destroy(node);
}

void sim_node_destroy(struct sim_node *node)
{
    sim_transport_close(node);
    wire_close(&node->up);
    wire_close(&node->down);
}
