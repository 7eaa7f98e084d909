/* Tests of recordings that hold on any device, and those that hold on a GPU or its double. */
#pragma once

#include "tests/recording/script.h"

#define ONE_WORKER_FLAGS "--n-workers", "1", "--workers-per-gpu", "1"

void add_recording_cases(TCase *tests);
void add_cuda_recording_cases(TCase *tests);

/* Runs the script until a launch calls captured_mix at most this often. The worker must be the only
 * one. */
void run_until_replayed(const struct script *script, const struct value *const *inputs,
                        uint64_t n_calls);
