/* The cases of pipelined functions that hold alike for the driver's double and a real GPU. */
#pragma once

#include <check.h>

void add_pipeline_cases(TCase *tests);

/* Starts the testbed with one worker, which the flags must ask for, and opens LAUNCH_LOG. */
void pipeline_start(const char *const *flags);
