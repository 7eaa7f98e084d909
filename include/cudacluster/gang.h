/* Gangs: tasks that start together, each on a worker of its own. docs/gangs.md has examples, and
 * collective.h has the calls by which the members talk to each other. */
#ifndef CUDACLUSTER_GANG_H
#define CUDACLUSTER_GANG_H

#include <cudacluster/task.h>

#define CC_MAX_GANG_SIZE 1024

/* Submits `count` tasks as the members of a gang, or none if one is wrong, and stores all their
 * outputs in order. A member's rank is its index, and `stride` is sizeof(cc_task). Its function
 * must be blocking, and it takes no `actor`, `key` or CC_TASK_IMMEDIATE.
 *
 * The gang waits until the cluster has a worker for each member. Its outputs appear when all
 * members have succeeded. If one fails or is cancelled, the others are aborted, and all outputs
 * fail with that cause. If a worker dies, or a member that fails has `retries` left, the whole gang
 * runs again from its inputs. */
CC_API cc_status cc_submit_gang(cc_client *client, const cc_task *members, size_t stride,
                                size_t count, cc_future *outputs);

#endif
