/* A testbed whose workers have little memory. Its cases hold for host workers, the driver's double
 * and a GPU alike, unless they say otherwise. Workers are named by their index, oldest first. */
#pragma once

#include "tests/fake_cuda/test_gate.h"
#include "tests/plugin/test_plugin.h"
#include "tests/system/values.h"

#include <stdbool.h>

/* Each worker's tasks have this much memory, and a CUDA worker's host tier has as much again. */
#define LIMIT (8 * MIB)
#define LIMIT_TEXT "8MiB"

/* With these flags the pool cannot find room by growing. */
#define FIXED_POOL "--pool-size", LIMIT_TEXT, "--maximum-pool-size", LIMIT_TEXT

/* The cases that fill the disk give it this size. */
#define DISK_SIZE (4 * MIB)
#define DISK_SIZE_TEXT "4MiB"

#define SPILL_FOLDER "spill-files"

/* This fixture gives the double one small GPU, which the workers share as they do a real one. */
void pressure_use_double(void);

bool has_cuda(void);

/* Returns the size of the GPU's memory, or for host workers that of the machine's. */
size_t device_size(void);

/* Starts workers that spill at LIMIT into SPILL_FOLDER, unless `flags` say otherwise. */
void pressure_start(size_t n_workers, const char *const *flags);

/* Like pressure_start(), with no room in the host tier, so that all spills go to disk. */
void pressure_start_without_host_tier(size_t n_workers, const char *const *flags);

/* Starts one more worker, with no limits but those in `flags`, and waits for it. */
struct process pressure_join(const char *const *flags);
void pressure_dismiss(struct process *joined);

/* Returns a member of `memory` in the worker's status, which may lag behind the worker. */
size_t memory_metric(size_t worker, const char *key);

/* Releases every object, and waits until the worker reports that they have left all of its tiers.
 * Its totals and its peak then cover all that came before. */
void settle(size_t worker);

/* Calls settle(), and expects that the pool never had more than `size` bytes. */
void expect_peak_within(size_t worker, size_t size);

/* Returns the bytes that the worker has spilled so far, to the host tier and to disk. */
size_t bytes_moved_out(size_t worker);

size_t count_holders(const struct value *value);

/* Makes an object on the worker, and waits for it. */
const struct value *make_on(size_t worker, size_t size);

/* Makes `count` objects on the worker, one after the other. Returns an array. */
const struct value *fill(size_t worker, size_t count, size_t size);
void check_all(const struct value *values, size_t count);

/* Submits a task on the worker whose output depends on every byte of `input`. */
const struct value *read_on(size_t worker, const struct value *input);

/* Calls read_on(), and checks and releases the output. */
void check_on(size_t worker, const struct value *input);

/* Runs a task that needs all of LIMIT, which leaves the device empty and everything spilled. */
void push_out(size_t worker);

/* Submits a task with one output. */
#define SUBMIT(...) pressure_submit(&(cc_task){CC_TASK_INIT, __VA_ARGS__})
#define ARGS(pointer) .args = (pointer), .args_size = sizeof *(pointer)
cc_future pressure_submit(const cc_task *task);

/* Expects the last error to name this size. */
void expect_size_in_error(size_t size);

/* Fills a lone worker whose disk takes DISK_SIZE until a task fails for `cause`, and makes room. */
void expect_full_disk_to_lose_nothing(const char *cause);

void add_task_cases(TCase *tests, cc_device device);
void add_pool_cases(TCase *tests, cc_device device);
void add_tier_cases(TCase *tests, cc_device device);
void add_home_cases(TCase *tests, cc_device device);
void add_value_cases(TCase *tests);
void add_disk_cases(TCase *tests);
void add_graph_cases(TCase *tests);

/* Adds the cases that do not depend on the device. */
void add_folder_cases(TCase *tests);
