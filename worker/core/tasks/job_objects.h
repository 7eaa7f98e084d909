/* What only a blocking job may do with its objects: read inputs at their homes, make outputs on the
 * host, and make outputs that are views of its inputs. */
#pragma once

#include "worker/core/model/core.h"

/* Describes each input as it lies at its home. Call it when a job that reads them there starts. */
void job_objects_show_homes(const struct local_task *task);

/* Gives the outputs of a job that has succeeded their homes, and its views their bytes. */
void job_objects_settle_outputs(struct worker_core *core, struct local_task *task);

/* Returns false if the job has put an output elsewhere after giving it a block. Settling the
 * outputs then frees that block. */
bool job_objects_keep_their_blocks(const struct local_task *task);
