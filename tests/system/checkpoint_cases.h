/* Loops whose workers are killed after checkpoints have been taken. */
#pragma once

#include <check.h>

/* These hold alike for host workers, the driver's double and a real GPU. */
void add_checkpoint_cases(TCase *tests);

void add_long_loop_cases(TCase *tests);
