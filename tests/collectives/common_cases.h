/* The cases that hold by UCX and by NCCL, on any device. */
#pragma once

#include "tests/collectives/fixture.h"

/* These run on a cluster that has been started with at least `n_ranks` workers. */
void check_operations(size_t n_ranks, size_t block_length);
void check_types_and_reductions(void);
void check_misuse(size_t n_ranks);

/* Kills a worker during each of a few gangs, or of as many as CUDACLUSTER_TEST_KILLS says. */
void check_kills(size_t n_ranks, unsigned n_rounds);

/* Now and then a worker dies inside a write to a survivor's queue of UCX. That holds the survivor
 * up for heartbeat_timeout, and costs the gang a further run or two. */
#define KILL_FLAGS "--heartbeat-timeout", "8", "--allowed-failures", "10"

/* Gives a case of check_kills() the time that it may need. */
void allow_for_kills(TCase *tests);

/* Checks a sum by members that ask for NCCL's communicator. Returns why rank 0 was refused it, or
 * an empty text. */
struct path run_with_own_nccl_call(size_t n_ranks);
