/* Keeps clients and workers by number, and tells them of each other. */
#pragma once

#include "scheduler/core/model/state.h"

/* Gives the node its number. It must have its connection and its role. */
void node_add(struct scheduler_core *core, struct node *node);

void node_remove(struct scheduler_core *core, struct node *node);
void node_set_state(struct scheduler_core *core, struct worker *worker, enum worker_state state);

/* A lost worker's replacement is awaited until it runs tasks, or for core_retry_timeout(). */
bool node_is_replacement_awaited(const struct scheduler_core *core);
void node_await_replacement(struct scheduler_core *core, const struct worker *lost);

struct client *node_find_client(const struct scheduler_core *core, uint64_t number);

/* Returns NULL unless the worker is running or retiring. */
struct worker *node_find_worker(const struct scheduler_core *core, uint64_t number);

/* Returns the PEER message that tells others how to reach the node. */
struct message node_describe(const struct node *node);

void node_send_to_clients(struct scheduler_core *core, struct message message);

/* Keeps the node's UCX address, and sends it to all who were given an earlier one. */
void node_set_address(struct scheduler_core *core, struct node *node, struct bytes address);

/* Records whether the worker has the node's address, and returns whether that has changed. */
bool node_set_introduced(struct scheduler_core *core, struct worker *worker, uint32_t node,
                         bool is_introduced);

/* Sends the worker the other node's address, unless it has it. */
void node_introduce(struct scheduler_core *core, struct worker *worker, const struct node *other);
