/* Results, errors and recovery that do not depend on the route. */
#include "tests/collectives/common_cases.h"

#include "tests/fake_cuda/test_gate.h"
#include "worker/collectives/reduction.h"

/* Where it may, the count is no multiple of the ranks. */
void check_operations(size_t n_ranks, size_t block_length)
{
    for (cc_operation operation = CC_ALLREDUCE; operation < CC_BARRIER; operation++) {
        bool is_divided = operation == CC_REDUCE_SCATTER || operation == CC_ALLTOALL;
        size_t n_blocks = operation == CC_ALLGATHER ? 1 : n_ranks;
        struct member_args model =
            operation_of(operation, block_length * n_blocks + (!is_divided && block_length != 0));
        struct trial trial = trial_make(n_ranks, model);
        trial_submit_on_futures(&trial);
        trial_check(&trial);
        model.collective.root = (unsigned)n_ranks / 2;
        model.is_in_place = operation != CC_ALLTOALL && block_length != 0;
        trial_run(n_ranks, model);
    }
    trial_run(n_ranks, operation_of(CC_BARRIER, 0));
}

/* Stores a whole number from -7 to 7, but for zero. */
static void encode(cc_dtype dtype, int value, unsigned char *element)
{
    static const uint16_t halves[] = {0, 0x3c00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600, 0x4700};
    union {
        int64_t integer;
        float single;
        double twice;
    } number = {value};
    if (dtype == CC_FLOAT16) {
        number.integer = halves[abs(value)] | (value < 0 ? 0x8000 : 0);
    } else if (dtype == CC_FLOAT32 || dtype == CC_BFLOAT16) {
        number.single = (float)value;
    } else if (dtype == CC_FLOAT64) {
        number.twice = value;
    }
    memcpy(element, (char *)&number + (dtype == CC_BFLOAT16 ? 2 : 0), dtype_size(dtype));
}

/* Every result is exact, and the sums of signed and of unsigned numbers are both even. */
static void check_reduction(cc_dtype dtype, cc_reduction reduction)
{
    enum { LENGTH = 3 };
    static const int values[2][LENGTH] = {{1, 6, -2}, {3, 2, 4}};
    static const int results[REDUCTION_COUNT][LENGTH] = {[CC_SUM] = {4, 0, 2},
                                                         [CC_PROD] = {3},
                                                         [CC_MIN] = {1, 2},
                                                         [CC_MAX] = {3, 6},
                                                         [CC_AVG] = {2, 4, 1}};
    size_t element = dtype_size(dtype);
    unsigned char arrays[4][LENGTH * sizeof(double)];
    cc_future futures[4];
    for (size_t rank = 0; rank < 2; rank++) {
        for (size_t i = 0; i < LENGTH; i++) {
            encode(dtype, values[rank][i], &arrays[rank][i * element]);
        }
        futures[rank] = fixture_put(arrays[rank], LENGTH * element);
    }
    cc_worker_id workers[] = {testbed_worker(0).id, testbed_worker(1).id};
    cc_collective_options options = {CC_COLLECTIVE_OPTIONS_INIT, dtype, reduction, workers};
    assert_ok(cc_allreduce(testbed.client, futures, 2, &options, &futures[2]));
    cc_buffer buffer = cc_host_buffer(arrays[2], LENGTH * element);
    assert_ok(cc_get(testbed.client, futures[3], &buffer, CC_FOREVER));
    reduction_apply(dtype, reduction, arrays[3], (const void *[]){arrays[0], arrays[1]}, 2,
                    LENGTH * element);
    for (size_t i = 0; i < LENGTH; i++) {
        if (results[reduction][i] != 0) {
            encode(dtype, results[reduction][i], &arrays[3][i * element]);
        }
    }
    ck_assert_msg(memcmp(arrays[2], arrays[3], LENGTH * element) == 0, "the %s of %s is wrong",
                  reduction_name(reduction), dtype_name(dtype));
    assert_ok(cc_release_many(testbed.client, futures, COUNT_OF(futures)));
}

void check_types_and_reductions(void)
{
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++) {
        for (int reduction = 0; reduction < REDUCTION_COUNT; reduction++) {
            check_reduction((cc_dtype)dtype, (cc_reduction)reduction);
        }
    }
}

static void expect_last_rank_to_fail(size_t n_ranks, struct member_args last, const char *part)
{
    struct trial trial = trial_make(n_ranks, operation_of(CC_ALLREDUCE, 6));
    trial.members[n_ranks - 1] = trial_make(n_ranks, last).members[0];
    trial_submit_members(&trial);
    trial_expect_failure(&trial, part);
}

void check_misuse(size_t n_ranks)
{
    const struct member_args usual = operation_of(CC_ALLREDUCE, 6);
    struct member_args odd = operation_of(CC_ALLREDUCE, 60000);
    expect_last_rank_to_fail(n_ranks, odd, "rank 0 calls allreduce (sum) of 6 uint32, but rank");
    odd = operation_of(CC_ALLTOALL, 6);
    expect_last_rank_to_fail(n_ranks, odd, "calls alltoall of 6 uint32");
    odd = usual;
    odd.collective.dtype = CC_FLOAT32;
    expect_last_rank_to_fail(n_ranks, odd, "calls allreduce (sum) of 6 float32");
    odd = usual;
    odd.collective.reduction = CC_MAX;
    expect_last_rank_to_fail(n_ranks, odd, "calls allreduce (max) of 6 uint32");
    odd = usual;
    text_copy(odd.layout, sizeof odd.layout, "[2,3]");
    expect_last_rank_to_fail(n_ranks, odd, "of 6 uint32 as [2,3]");
    odd = usual;
    odd.conduct = MEMBER_RETURNS_AT_ONCE;
    expect_last_rank_to_fail(n_ranks, odd, "has returned without joining this operation");
    odd.conduct = MEMBER_FAILS_AT_ONCE;
    expect_last_rank_to_fail(n_ranks, odd, "gives up");
    odd = usual;
    odd.n_more_rounds = 1;
    expect_last_rank_to_fail(n_ranks, odd, "has returned without joining this operation");
    odd = operation_of(CC_ALLTOALL, 7);
    expect_last_rank_to_fail(n_ranks, odd, "alltoall cannot divide 7 elements among");
    odd = operation_of(CC_ALLTOALL, 6);
    odd.is_in_place = true;
    expect_last_rank_to_fail(n_ranks, odd, "the 'input' and the 'output' of alltoall overlap");
    odd = operation_of(CC_BROADCAST, 6);
    odd.collective.root = MAX_RANKS;
    expect_last_rank_to_fail(n_ranks, odd, "'root' is 4");
    trial_run(n_ranks, usual);
}

static size_t count_kills(void)
{
    const char *chosen = getenv("CUDACLUSTER_TEST_KILLS");
    return chosen != NULL ? strtoul(chosen, NULL, 10) : 2;
}

void allow_for_kills(TCase *tests)
{
    tcase_set_timeout(tests, 120 + 20 * (double)count_kills());
}

static struct path gate_of(const struct member_args *model, const char *name)
{
    struct path path = {""};
    text_append(path.text, sizeof path.text, "%s%s", model->gate_prefix, name);
    return path;
}

/* No member can end before the kill, which comes at a random moment after all have begun. Each
 * round's result goes into the next, so any wrong one shows. */
void check_kills(size_t n_ranks, unsigned n_rounds)
{
    uint64_t random = 1;
    for (size_t i = 0; i < count_kills(); i++) {
        struct member_args model =
            operation_of(CC_ALLREDUCE, i % 3 == 1 ? 1000 : 400001 / TEST_THINNING);
        model.n_more_rounds = i % 3 == 1 ? 20 * n_rounds : n_rounds;
        model.synchronizes = i % 2 == 1;
        model.passes_gates = true;
        text_append(model.gate_prefix, sizeof model.gate_prefix, "%zu-", i);
        trial_run(n_ranks, operation_of(CC_ALLREDUCE, 1));
        struct trial trial = trial_make(n_ranks, model);
        trial_submit_members(&trial);
        struct path begin = gate_of(&model, BEGIN_GATE);
        gate_await_arrival(begin.text, n_ranks);
        pid_t victim = gate_await_arrival(begin.text, 1 + test_random(&random) % n_ranks);
        gate_open(begin.text);
        usleep((useconds_t)(test_random(&random) % 10000));
        ck_assert_int_eq(kill(victim, SIGKILL), 0);
        gate_open(gate_of(&model, END_GATE).text);
        trial_check(&trial);
        assert_ok(cc_wait_for_workers(testbed.client, n_ranks, CC_FOREVER));
    }
}

struct path run_with_own_nccl_call(size_t n_ranks)
{
    struct member_args model = operation_of(CC_ALLREDUCE, 3000);
    model.conduct = MEMBER_CALLS_NCCL;
    struct trial trial = trial_make(n_ranks, model);
    trial_submit_members(&trial);
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    assert_ok(cc_stat(testbed.client, trial.outputs[0], &info, CC_FOREVER));
    trial_check(&trial);
    struct path refusal = {""};
    memcpy(refusal.text, info.metadata, info.metadata_size);
    return refusal;
}
