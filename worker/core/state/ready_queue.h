/* Which of the ready tasks runs next. Clients take turns, and one client's tasks go by rank. */
#pragma once

#include "worker/core/model/core.h"

void ready_queue_add(struct worker_core *core, struct local_task *task);

/* Returns the task whose turn it is, which stays in the queue, or NULL. */
struct local_task *ready_queue_next(struct worker_core *core, enum job_kind kind);

/* Gives the next client its turn, after the task from ready_queue_next() has been launched. */
void ready_queue_end_turn(struct worker_core *core, enum job_kind kind);

/* Frees the queues. No task may be ready. */
void ready_queue_clear(struct worker_core *core);
