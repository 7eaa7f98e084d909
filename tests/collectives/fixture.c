/* Submits the operations of the tests, and works out each element of their results by itself. */
#include "tests/collectives/fixture.h"

#include <cudacluster/gang.h>

void fixture_start(size_t n_workers, const char *const *flags)
{
    setenv("CUDACLUSTER_PRELOAD", test_build_path(MEMBER_PLUGIN).text, 1);
    testbed_start(n_workers, flags);
}

static uint32_t input_element(size_t rank, size_t index)
{
    return (uint32_t)((index + 1) * 2654435761U + rank * rank * 40503U + rank * index);
}

static uint32_t reduced_element(const struct trial *trial, size_t index)
{
    uint32_t sum = input_element(0, index);
    for (size_t rank = 1; rank < trial->n_ranks; rank++) {
        sum += (1 + trial->members[0].n_more_rounds) * input_element(rank, index);
    }
    return sum;
}

static uint32_t output_element(const struct trial *trial, size_t rank, size_t index)
{
    const cc_collective *call = &trial->members[0].collective;
    size_t block = call->count / trial->n_ranks;
    switch (call->operation) {
    case CC_ALLREDUCE:
        return reduced_element(trial, index);
    case CC_BROADCAST:
        return input_element(call->root, index);
    case CC_ALLGATHER:
        return input_element(index / call->count, index % call->count);
    case CC_REDUCE_SCATTER:
        return reduced_element(trial, rank * block + index);
    default:
        return input_element(index / block, rank * block + index % block);
    }
}

struct trial trial_make(size_t n_ranks, struct member_args model)
{
    struct trial trial = {n_ranks};
    cc_operation operation = model.collective.operation;
    model.output_size = model.collective.count * sizeof(uint32_t) *
                        (operation == CC_ALLGATHER ? n_ranks : 1) /
                        (operation == CC_REDUCE_SCATTER ? n_ranks : 1);
    for (size_t rank = 0; rank < n_ranks; rank++) {
        trial.members[rank] = model;
    }
    return trial;
}

cc_future fixture_put(const void *data, size_t size)
{
    cc_buffer buffer = cc_host_buffer(data, size);
    cc_future future;
    assert_ok(cc_put(testbed.client, &buffer, NULL, &future));
    return future;
}

static void put_inputs(struct trial *trial)
{
    for (size_t rank = 0; rank < trial->n_ranks; rank++) {
        size_t count = trial->members[rank].collective.count;
        uint32_t *elements = calloc(count + 1, sizeof *elements);
        for (size_t i = 0; i < count; i++) {
            elements[i] = input_element(rank, i);
        }
        trial->inputs[rank] = fixture_put(elements, count * sizeof *elements);
        free(elements);
    }
}

void trial_submit_members(struct trial *trial)
{
    put_inputs(trial);
    cc_task tasks[MAX_RANKS];
    cc_worker_id workers[MAX_RANKS];
    for (size_t rank = 0; rank < trial->n_ranks; rank++) {
        workers[rank] = testbed_worker(rank).id;
        tasks[rank] = (cc_task){CC_TASK_INIT,
                                .function = "member",
                                .args = &trial->members[rank],
                                .args_size = sizeof *trial->members,
                                .inputs = &trial->inputs[rank],
                                .n_inputs = 1,
                                .output_size = trial->members[rank].output_size,
                                .workers = &workers[rank],
                                .n_workers = 1,
                                .flags = CC_TASK_PREFER_WORKERS};
    }
    assert_ok(cc_submit_gang(testbed.client, tasks, sizeof *tasks, trial->n_ranks, trial->outputs));
}

void trial_submit_on_futures(struct trial *trial)
{
    static __typeof__(cc_allreduce) *const calls[] = {[CC_ALLREDUCE] = cc_allreduce,
                                                      [CC_ALLGATHER] = cc_allgather,
                                                      [CC_REDUCE_SCATTER] = cc_reduce_scatter,
                                                      [CC_ALLTOALL] = cc_alltoall};
    put_inputs(trial);
    cc_worker_id workers[MAX_RANKS];
    for (size_t rank = 0; rank < trial->n_ranks; rank++) {
        workers[rank] = testbed_worker(rank).id;
    }
    cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, CC_UINT32, .workers = workers};
    cc_operation operation = trial->members[0].collective.operation;
    assert_ok(operation == CC_BROADCAST
                  ? cc_broadcast(testbed.client, trial->inputs[0], trial->n_ranks, &options,
                                 trial->outputs)
                  : calls[operation](testbed.client, trial->inputs, trial->n_ranks, &options,
                                     trial->outputs));
}

static void release(struct trial *trial)
{
    assert_ok(cc_release_many(testbed.client, trial->inputs, trial->n_ranks));
    assert_ok(cc_release_many(testbed.client, trial->outputs, trial->n_ranks));
}

void trial_check(struct trial *trial)
{
    for (size_t rank = 0; rank < trial->n_ranks; rank++) {
        const struct member_args *member = &trial->members[rank];
        cc_object_info info = {CC_OBJECT_INFO_INIT};
        assert_ok(cc_stat(testbed.client, trial->outputs[rank], &info, CC_FOREVER));
        ck_assert_uint_eq(info.size, member->output_size);
        uint32_t *elements = calloc(info.size + 1, 1);
        cc_buffer buffer = cc_host_buffer(elements, info.size);
        assert_ok(cc_get(testbed.client, trial->outputs[rank], &buffer, CC_FOREVER));
        for (size_t i = 0; i < info.size / sizeof *elements; i++) {
            if (elements[i] != output_element(trial, rank, i)) {
                ck_abort_msg("operation %d of %zu elements: element %zu of rank %zu is wrong",
                             member->collective.operation, member->collective.count, i, rank);
            }
        }
        free(elements);
    }
    release(trial);
}

void trial_expect_failure(struct trial *trial, const char *part)
{
    for (size_t rank = 0; rank < trial->n_ranks; rank++) {
        assert_fails(cc_wait(testbed.client, trial->outputs[rank], CC_FOREVER), CC_ERROR_TASK,
                     part);
    }
    release(trial);
}

void trial_run(size_t n_ranks, struct member_args model)
{
    struct trial trial = trial_make(n_ranks, model);
    trial_submit_members(&trial);
    trial_check(&trial);
}

size_t fixture_count_nccl_calls(const char *start)
{
    FILE *log = fopen("fake-cuda/nccl.log", "r");
    size_t count = 0;
    for (char line[128]; log != NULL && fgets(line, sizeof line, log) != NULL;) {
        count += text_starts_with(line, start);
    }
    if (log != NULL) {
        fclose(log);
    }
    return count;
}
