/* Follows a run of a gang from its members' reports to its end. */
#pragma once

#include "scheduler/core/model/gang.h"

/* These three take a report on a member that has been sent. */
cc_status gang_runs_note_ready(struct scheduler_core *core, const struct task *task);
cc_status gang_runs_note_done(struct scheduler_core *core, struct task *task);
void gang_runs_note_failure(struct scheduler_core *core, struct task *task, cc_status status,
                            struct blob *why);

/* Call it after the member has been marked as seceded. */
void gang_runs_note_secession(struct scheduler_core *core, const struct task *task);

/* Takes a worker's answer to the abort of the member with this id. */
void gang_runs_note_answer(struct scheduler_core *core, const struct worker *worker, uint64_t id);

/* Aborts the runs that a departing worker takes part in. A member that may have killed it stays in
 * its window, to be judged. */
void gang_runs_remove_worker(struct scheduler_core *core, struct worker *worker, struct blob *why);

/* Decides what becomes of each aborted run whose members have all returned. Returns whether there
 * was one. */
bool gang_runs_settle(struct scheduler_core *core);

/* Returns a worker whose member has ignored its abort for too long, or NULL. The caller removes
 * that worker, and its departure does not count as a death. */
struct worker *gang_runs_take_straggler(struct scheduler_core *core);

/* Gives up what is left of the outputs of an earlier run, so that the next run makes all that are
 * needed. Returns whether there were any. */
bool gang_runs_drop_survivors(struct scheduler_core *core, struct gang *gang);
