/* The tests that run each case of cudacluster-bench, which the host's suite and the GPU's share. */
#include "tests/bench/every_case.h"

#include "common/base/macros.h"
#include "tests/support/process.h"

#include <jansson.h>

const char *bench_device;
const char *bench_hardware;

static const struct tiny_case {
    const char *name;
    const char *size;
    size_t n_lines;
} tiny_cases[] = {
    {"startup", "2", 1},     {"tasks", "300", 2},   {"chain", "300", 1},
    {"round-trip", "10", 2}, {"stencil", "3", 2},   {"transpose-sum", "180", 1},
    {"transfer", "3", 2},    {"serving", "3", 4},   {"spill", "360", 1},
    {"scale", "5000", 1},    {"allreduce", "3", 2}, {"replay", "12", 1},
};

static void check_line(const char *text, const struct tiny_case *tiny, const char *log)
{
    json_t *line = json_loads(text, 0, NULL);
    const char *name = NULL;
    const char *device = NULL;
    const char *hardware = NULL;
    double seconds = 0;
    int size = 0;
    json_t *baseline = NULL;
    json_t *baseline_seconds = NULL;
    json_t *ratio = NULL;
    ck_assert_msg(json_unpack(line, "{ss ss ss si sf so so so}", "case", &name, "device", &device,
                              "hardware", &hardware, "size", &size, "seconds", &seconds, "baseline",
                              &baseline, "baseline_seconds", &baseline_seconds, "ratio",
                              &ratio) == 0,
                  "not a measurement: %s", text);
    ck_assert_str_eq(name, tiny->name);
    ck_assert_str_eq(device, bench_device);
    ck_assert_int_eq(size, strtol(tiny->size, NULL, 10));
    if (bench_hardware != NULL) {
        ck_assert_str_eq(hardware, bench_hardware);
    }
    if (json_is_null(baseline)) {
        assert_contains(log, "no baseline");
    } else {
        double expected = seconds / json_real_value(baseline_seconds);
        ck_assert_double_eq_tol(json_real_value(ratio), expected, expected * 1e-4);
    }
    json_decref(line);
}

/* The tile's side is no multiple of a block's, and the objects are too large for a message. */
START_TEST(a_case_finds_its_result_right_and_reports_it)
{
    const struct tiny_case *tiny = &tiny_cases[_i];
    struct process bench = process_start(
        STRINGS(BENCH, tiny->name, "--device", bench_device, "--json", "--size", tiny->size,
                "--repeats", "1", "--tile", "45", "--bytes", "300000", "--dashboard"),
        NULL);
    process_expect_exit(&bench, 0);
    size_t n_lines = 0;
    for (char *line = strtok(bench.out.text, "\n"); line != NULL; line = strtok(NULL, "\n")) {
        check_line(line, tiny, bench.err.text);
        n_lines++;
    }
    ck_assert_uint_eq(n_lines, tiny->n_lines);
    process_free(&bench);
}
END_TEST

START_TEST(spill_keeps_to_its_limit_and_reloads_what_does_not_fit)
{
    const double matrix_bytes = sizeof(double) * 720 * 720;
    struct process bench = process_start(
        STRINGS(BENCH, "spill", "--device", bench_device, "--json", "--size", "720"), NULL);
    process_expect_exit(&bench, 0);
    json_t *line = json_loads(bench.out.text, 0, NULL);
    double limit = 0;
    double peak = 0;
    double reloaded = 0;
    ck_assert_msg(json_unpack(line, "{sf sf sf}", "limit_bytes", &limit, "peak_device_bytes", &peak,
                              "reloaded_bytes", &reloaded) == 0,
                  "a figure is missing: %s", bench.out.text);
    ck_assert_double_eq(limit, matrix_bytes * 5 / 18);
    ck_assert_double_gt(peak, limit / 2);
    ck_assert_double_le(peak, limit);
    ck_assert_double_ge(reloaded, matrix_bytes - limit);
    json_decref(line);
    process_free(&bench);
}
END_TEST

void add_every_case(TCase *tests)
{
    tcase_add_test(tests, spill_keeps_to_its_limit_and_reloads_what_does_not_fit);
    tcase_add_loop_test(tests, a_case_finds_its_result_right_and_reports_it, 0,
                        COUNT_OF(tiny_cases));
}
