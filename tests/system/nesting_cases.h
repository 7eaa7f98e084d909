/* The cases of nested tasks that hold alike for host workers, the driver's double and a real GPU.
 */
#pragma once

#include "tests/system/nesting_plugin.h"

#include <check.h>

#define ONE_WORKER "--n-workers", "1", "--workers-per-gpu", "1"

void add_nesting_cases(TCase *tests);

/* Starts the testbed with these further flags, and uploads the plugin. */
void nesting_start(size_t n_workers, const char *const *flags);

cc_future nesting_submit(struct tree_args tree);

/* Waits for a tree, which must succeed, and releases it. */
struct tree_result nesting_result(cc_future tree);
