/* Flow control: how many tasks each worker may be sent. */
#pragma once

#include "scheduler/core/model/state.h"

/* Shorter waits are the ordinary gaps of a busy cluster, and no task is stolen for them. */
#define SHORTEST_STEAL_WAIT (50 * MICROSECOND)

void windows_init(struct worker *worker);

/* Puts the window on the lists that it belongs on. Call it after any change to the window. */
void windows_review(struct scheduler_core *core, struct window *window);

void windows_review_worker(struct scheduler_core *core, struct worker *worker);

/* Reviews a window that was just sent a task, so that placement looks at others first. */
void windows_move_back(struct scheduler_core *core, struct window *window);

/* Returns the first window of a list that has one, and makes it the last. */
struct window *windows_take_turn(struct scheduler_core *core, enum executor_kind executor,
                                 enum window_list list);

/* Handles a worker's report that all its tasks wait. Unless a task is on its way to it, the
 * worker gets one beyond its window. */
void windows_note_idle(struct scheduler_core *core, struct worker *worker, uint64_t n_runs);

void windows_note_memory(struct scheduler_core *core, struct worker *worker,
                         const struct message_memory *memory);

void windows_end_steal_request(struct scheduler_core *core, struct task *task);

/* Opens the worker to other tasks, if this sent one is a suspect that has had it to itself. */
void windows_end_isolation(struct scheduler_core *core, const struct task *task);

/* Takes a running task out of its window's load, or puts it back. */
void windows_set_seceded(struct scheduler_core *core, struct task *task, bool is_seceded);

/* Takes out a task that has ended or was handed back. Its inputs count it as unsent again. */
void windows_remove_task(struct scheduler_core *core, struct task *task);

/* Returns whether one window is idle while another is crowded. */
bool windows_are_uneven(const struct scheduler_core *core, enum executor_kind executor);

/* These set the time of the next pass of stealing: soon, or else as a pass begins. */
void windows_schedule_stealing(struct scheduler_core *core);
void windows_note_steal_pass(struct scheduler_core *core);
