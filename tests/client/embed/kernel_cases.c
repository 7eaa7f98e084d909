/* Kernels from source. NVRTC is the real one, also where the driver is the double. */
#include "tests/client/embed/hosted_fixture.h"

#include "common/base/macros.h"
#include "common/base/text.h"

#include <stdalign.h>
#include <stdlib.h>

static const char scale_source[] =
    "__global__ void scale(const float *__restrict__ x, float *__restrict__ y, float a, size_t n)\n"
    "{\n"
    "    size_t step = (size_t)gridDim.x * blockDim.x;\n"
    "    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += step)\n"
    "        y[i] = a * x[i];\n"
    "}\n";

struct scale_args {
    float a;
    size_t n;
};

static const char weigh_source[] =
    "template <class T> __global__ void weigh(const T *a, const T *b, const T *c, T *first,\n"
    "                                         T *second, char small, int4 wide, short last)\n"
    "{\n"
    "    *first = *a * small + *b * wide.x;\n"
    "    *second = *c * wide.w + last;\n"
    "}\n";

static const char shape_source[] =
    "extern \"C\" __global__ void shape(unsigned *out)\n"
    "{\n"
    "    extern __shared__ volatile char room[];\n"
    "    unsigned size;\n"
    "    asm(\"mov.u32 %0, %%dynamic_smem_size;\" : \"=r\"(size));\n"
    "    if (size != 0) room[size - 1] = 1;\n"
    "    out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;\n"
    "    out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;\n"
    "    out[6] = size;\n"
    "}\n";

static const char halve_source[] = "#include <cuda_fp16.h>\n"
                                   "__global__ void halve(float *out, float value)\n"
                                   "{\n"
                                   "    *out = __hmul(__float2half(value), __float2half(HALF));\n"
                                   "}\n";

static cc_cluster *cluster;

static cc_client *start(void)
{
    cluster = hosted_cluster(STRINGS("n_workers", "1"));
    return cc_cluster_client(cluster);
}

static cc_status try_source(cc_client *client, const char *name, const char *source, char **log)
{
    cc_kernel kernel = {CC_KERNEL_INIT, .name = name, .source = source};
    return cc_register_kernel(client, &kernel, log);
}

static cc_status run(cc_client *client, cc_task task, void *result)
{
    cc_future output;
    cc_buffer buffer = cc_host_buffer(result, task.output_size);
    assert_ok(cc_submit(client, &task, &output));
    return result != NULL ? cc_get(client, output, &buffer, CC_FOREVER)
                          : cc_wait(client, output, CC_FOREVER);
}

cc_status register_scale(cc_client *client)
{
    return try_source(client, "scale", scale_source, NULL);
}

/* There are more elements than the default shape has threads. */
void check_scale(cc_client *client, cc_worker_id worker)
{
    static float values[300000];
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        values[i] = (float)i;
    }
    cc_future x = hosted_put(client, values, sizeof values);
    struct scale_args args = {3, COUNT_OF(values)};
    cc_task task = {CC_TASK_INIT,
                    .function = "scale",
                    .args = &args,
                    .args_size = sizeof args,
                    .inputs = &x,
                    .n_inputs = 1,
                    .workers = &worker,
                    .n_workers = worker != 0,
                    .output_size = sizeof values};
    assert_ok(run(client, task, values));
    size_t n_right = 0;
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        n_right += values[i] == 3 * (float)i;
    }
    ck_assert_uint_eq(n_right, COUNT_OF(values));
}

START_TEST(a_kernel_runs_on_present_and_later_workers)
{
    cc_client *client = start();
    assert_ok(register_scale(client));
    check_scale(client, 0);
    struct process later;
    const char *const *without_compiler = STRINGS("CUDACLUSTER_NVRTC_LIBRARY=./absent.so");
    check_scale(client, hosted_join(cluster, without_compiler, &later));
    cc_cluster_stop(cluster);
    process_free(&later);
}

/* The other client's kernel of the same name takes other parameters. */
START_TEST(a_kernel_serves_only_the_client_that_registered_it)
{
    cc_client *client = start();
    cc_client *other;
    assert_ok(cc_connect(cc_cluster_address(cluster), NULL, &other));
    assert_ok(register_scale(client));
    cc_task task = {CC_TASK_INIT, .function = "scale", .output_size = sizeof(float)};
    assert_fails(run(other, task, NULL), CC_ERROR_FUNCTION, "'scale'");
    assert_ok(try_source(other, "scale", "__global__ void scale(float *, float *) {}", NULL));
    check_scale(client, 0);
    cc_disconnect(other);
    check_scale(client, 0);
    cc_cluster_stop(cluster);
}

/* Five pointers leave the kernel's own parameters aligned otherwise than the struct's. */
START_TEST(inputs_outputs_and_args_reach_their_parameters)
{
    cc_client *client = start();
    assert_ok(try_source(client, "weigh<int>", weigh_source, NULL));
    struct {
        char small;
        alignas(16) int wide[4];
        short last;
    } args = {10, {100, -1, -1, 1000}, 7};
    cc_future inputs[3];
    for (int i = 0; i < 3; i++) {
        inputs[i] = hosted_put(client, &(int){i + 1}, sizeof(int));
    }
    size_t sizes[] = {sizeof(int), sizeof(int)};
    cc_task task = {CC_TASK_INIT,          .function = "weigh<int>",
                    .args = &args,         .args_size = sizeof args,
                    .inputs = inputs,      .n_inputs = 3,
                    .output_sizes = sizes, .n_outputs = 2};
    cc_future outputs[2];
    int results[2];
    assert_ok(cc_submit(client, &task, outputs));
    hosted_get(client, outputs[0], &results[0], sizeof(int));
    hosted_get(client, outputs[1], &results[1], sizeof(int));
    ck_assert_int_eq(results[0], 210);
    ck_assert_int_eq(results[1], 3007);
    cc_cluster_stop(cluster);
}

START_TEST(a_task_that_does_not_match_fails_and_harms_nothing)
{
    cc_client *client = start();
    assert_ok(register_scale(client));
    cc_future x = hosted_put(client, &(float){1}, sizeof(float));
    struct scale_args args = {3, 1};
    cc_task task = {CC_TASK_INIT,  .function = "scale",      .inputs = (cc_future[]){x, x},
                    .args = &args, .args_size = sizeof args, .output_size = sizeof(float)};
    assert_fails(run(client, task, NULL), CC_ERROR_TASK, "takes 2 pointers");
    task.n_inputs = 2;
    task.args_size = sizeof args - sizeof(void *);
    assert_fails(run(client, task, NULL), CC_ERROR_TASK, "inputs (2) and outputs (1)");
    task.n_inputs = 1;
    assert_fails(run(client, task, NULL), CC_ERROR_TASK, "16 bytes of args, but the task has 8");
    task.args_size = sizeof args;
    task.output_size = CC_SIZE_LATER;
    assert_fails(run(client, task, NULL), CC_ERROR_TASK, "CC_SIZE_LATER");

    float result;
    task.output_size = 0;
    task.flags = CC_TASK_CONSUME;
    assert_ok(cc_submit(client, &task, &x));
    hosted_get(client, x, &result, sizeof result);
    ck_assert_float_eq(result, 3);
    cc_cluster_stop(cluster);
}

START_TEST(a_task_sets_the_shape_of_its_launch)
{
    cc_client *client = start();
    assert_ok(try_source(client, "shape", shape_source, NULL));
    unsigned seen[7] = {0};
    cc_task task = {CC_TASK_INIT, .function = "shape", .output_size = sizeof seen};
    assert_ok(run(client, task, seen));
    ck_assert(seen[0] > 1 && seen[0] % 4 == 0);
    ck_assert(memcmp(seen, (unsigned[]){seen[0], 1, 1, 256, 1, 1, 0}, sizeof seen) == 0);

    task.block[0] = 2048;
    assert_fails(run(client, task, NULL), CC_ERROR_TASK, "blocks of 2048x1x1 threads");
    task.block[0] = 32;
    task.shared_memory_size = 4 * GIB;
    assert_fails(run(client, task, NULL), CC_ERROR_TASK, "shared_memory_size is 4294967296");

    task.grid[1] = 5;
    task.block[2] = 2;
    task.shared_memory_size = 60 * KIB;
    assert_ok(run(client, task, seen));
    ck_assert(memcmp(seen, (unsigned[]){1, 5, 1, 32, 1, 2, 60 * KIB}, sizeof seen) == 0);
    cc_cluster_stop(cluster);
}

START_TEST(source_has_its_options_and_the_toolkits_headers)
{
    cc_client *client = start();
    cc_kernel kernel = {CC_KERNEL_INIT, .name = "halve", .source = halve_source,
                        .options = STRINGS("--std=c++17", "-DHALF=0.5f"), .n_options = 2};
    assert_ok(cc_register_kernel(client, &kernel, NULL));
    float result;
    cc_task task = {CC_TASK_INIT, .function = "halve", .args = &(float){5},
                    .args_size = sizeof(float), .output_size = sizeof result};
    assert_ok(run(client, task, &result));
    ck_assert_float_eq(result, 2.5F);
    cc_cluster_stop(cluster);
}

START_TEST(bad_source_gets_the_compilers_whole_log)
{
    cc_client *client = start();
    assert_ok(register_scale(client));
    char source[4096] = "__global__ void scale(float *y) {\n";
    for (int i = 0; i < 40; i++) {
        text_append(source, sizeof source, "    *y = missing_%d;\n", i);
    }
    text_append(source, sizeof source, "}\n");
    char *log;
    assert_fails(try_source(client, "scale", source, &log), CC_ERROR_PLUGIN,
                 "'scale': kernel.cu(2): error: identifier \"missing_0\"");
    assert_contains(log, "missing_39");
    free(log);

    assert_fails(try_source(client, "scael", scale_source, NULL), CC_ERROR_PLUGIN,
                 "\"scael\" is undefined");
    assert_fails(try_source(client, "shape", "__global__ void shape(int, int *) {}", NULL),
                 CC_ERROR_PLUGIN, "parameter 2 is a pointer");
    cc_kernel kernel = {CC_KERNEL_INIT, "scale", scale_source, STRINGS("--nonsense"), 1};
    assert_fails(cc_register_kernel(client, &kernel, NULL), CC_ERROR_PLUGIN, "--nonsense");
    check_scale(client, 0);
    cc_cluster_stop(cluster);
}

static cc_future record_scale(cc_recording *recording, cc_future input)
{
    const struct scale_args args = {2, 1};
    const cc_task task = {CC_TASK_INIT,
                          .function = "scale",
                          .args = &args,
                          .args_size = sizeof args,
                          .inputs = &input,
                          .n_inputs = 1,
                          .output_size = sizeof(float)};
    assert_ok(cc_record_step(recording, &task, &input));
    return input;
}

/* Later launches replay a graph, by which time the name means another kernel. */
START_TEST(a_recording_keeps_the_kernel_that_it_was_made_with)
{
    cc_client *client = start();
    assert_ok(register_scale(client));
    cc_recording *recording;
    cc_future last;
    assert_ok(cc_recording_create(client, &recording));
    assert_ok(cc_record_input(recording, sizeof(float), &last));
    last = record_scale(recording, record_scale(recording, last));
    assert_ok(cc_recording_finish(recording, &last, 1));
    assert_ok(try_source(client, "scale", "__global__ void scale(int *) {}", NULL));

    float value = 1;
    cc_buffer buffer = cc_host_buffer(&value, sizeof value);
    assert_ok(cc_put(client, &buffer, NULL, &last));
    for (int i = 1; i <= 8; i++) {
        const cc_launch_options options = {CC_LAUNCH_OPTIONS_INIT, .inputs = &last, .n_inputs = 1};
        assert_ok(cc_launch(recording, &options, &last));
        assert_ok(cc_get(client, last, &buffer, CC_FOREVER));
        ck_assert_float_eq(value, (float)(1 << (2 * i)));
    }
    cc_recording_destroy(recording);
    cc_cluster_stop(cluster);
}

void add_kernel_cases(TCase *tests)
{
    tcase_add_test(tests, a_kernel_runs_on_present_and_later_workers);
    tcase_add_test(tests, a_kernel_serves_only_the_client_that_registered_it);
    tcase_add_test(tests, inputs_outputs_and_args_reach_their_parameters);
    tcase_add_test(tests, a_task_that_does_not_match_fails_and_harms_nothing);
    tcase_add_test(tests, a_task_sets_the_shape_of_its_launch);
    tcase_add_test(tests, a_recording_keeps_the_kernel_that_it_was_made_with);
    tcase_add_test(tests, source_has_its_options_and_the_toolkits_headers);
    tcase_add_test(tests, bad_source_gets_the_compilers_whole_log);
}
