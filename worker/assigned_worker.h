/* The life of a worker process that a launcher has started. */
#ifndef WORKER_ASSIGNED_WORKER_H
#define WORKER_ASSIGNED_WORKER_H

/* Returns the exit code. If a function is still running at the end, it ends the process itself. */
int assigned_worker_run(void);

#endif
