/* The tests of a case share a cluster of two workers in processes of their own, and each test gets
 * a fresh client. The cases hold for host workers, the driver's double and a GPU alike. */
#pragma once

#include "common/base/macros.h"
#include "tests/fake_cuda/test_gate.h"
#include "tests/plugin/test_plugin.h"
#include "tests/support/process.h"
#include "tests/support/support.h"

#include <cudacluster/cudacluster.h>

#include <stdbool.h>

/* An object of size SMALL travels inside a message, and a LARGE one goes by UCX. */
#define SMALL ((size_t)4000)
#define LARGE ((size_t)1000000)
extern const size_t both_sizes[2];

extern cc_client *client;
extern cc_worker_id workers[2];
extern cc_device worker_device;

/* Adds every case, and their cluster, whose workers have two threads and the resource `slot=1`.
 * `prepare`, unless NULL, runs before it starts, in a folder that lasts as long as it does. */
void fixture_add_cases(Suite *suite, cc_device device, void (*prepare)(void));

/* Sets `client` and `workers`. */
void fixture_adopt(cc_client *connected);
void fixture_connect(void);
void fixture_disconnect(void);
cc_client *fixture_other_client(void);

/* Starts a worker that joins the shared cluster, and waits for it. */
struct process fixture_join_host_worker(cc_worker_id *id);
void fixture_remove_worker(struct process *worker);

/* These macros build a cc_task and its fields. */
#define TASK(...) (&(cc_task){CC_TASK_INIT, __VA_ARGS__})
#define ON(index) .workers = &workers[index], .n_workers = 1
#define ARGS(pointer) .args = (pointer), .args_size = sizeof *(pointer)
#define SEED(seed) ARGS(&(struct mix_args){seed})
#define TEXT(text) .args = (text), .args_size = sizeof(text) - 1
#define INPUT(future) .inputs = &(cc_future){future}, .n_inputs = 1
#define NUMBER .output_size = sizeof(uint64_t)

#define SUBMIT(...) fixture_submit(client, TASK(__VA_ARGS__))
cc_future fixture_submit(cc_client *submitter, const cc_task *task);

/* Returns zeroed memory that is freed when the test ends. */
void *temporary(size_t size);

/* Returns what `mix` makes, from no input or from one of the same size, in temporary memory. */
uint64_t *mixed(uint64_t seed, size_t size, const uint64_t *input);

#define HOST_BUFFER(pointer, n_bytes) (&(cc_buffer){CC_BUFFER_INIT, pointer, n_bytes})
cc_future put(const void *data, size_t size);
uint64_t get_number(cc_client *owner, cc_future future);
void expect_object(cc_future future, const void *expected, size_t size);
void expect_pending(cc_future future);
void expect_holder(cc_future future, cc_worker_id worker);

/* Returns a shut gate in temporary memory. If a failed test leaves it shut, the next opens it. */
struct gate_args *new_gate(uint64_t seed);

/* Submits a task with an output of this size that keeps the worker from starting any other until
 * the gate opens, and waits until it runs. */
cc_future stall(size_t worker, const struct gate_args *gate, size_t size);

/* These count the objects, and the tasks that have not ended, in the cluster's status. */
size_t count_objects(void);
size_t count_unended_tasks(void);

/* Polls for a condition that no message announces. */
#define WAIT_UNTIL(condition) \
    while (!(condition)) { \
        fixture_pause(); \
    }
void fixture_pause(void);

void add_task_cases(TCase *tests);
void add_function_cases(TCase *tests);
void add_loan_cases(TCase *tests);
void add_object_cases(TCase *tests);
void add_wait_cases(TCase *tests);
void add_scheduling_cases(TCase *tests);
void add_share_cases(TCase *tests);
void add_recall_cases(TCase *tests);
void add_gang_cases(TCase *tests);
void add_load_cases(TCase *tests);
void add_misuse_cases(TCase *tests);

/* These cases are only for CUDA workers. */
void add_stream_cases(TCase *tests);
void add_mixed_cluster_cases(TCase *tests);
