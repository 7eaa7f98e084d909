/* A job on three machines, with two workers on each, through random kills and stops of all workers
 * but one. HOSTS_FAULTS gives their number, and HOSTS_SEED the seed. It prints what the processes
 * that live throughout hold after each stage. */
#include "tests/fake_cuda/test_gate.h"
#include "tests/hosts/fault_injector.h"
#include "tests/hosts/footprint.h"
#include "tests/hosts/hosts.h"
#include "tests/hosts/job.h"
#include "tests/plugin/test_plugin.h"

#include <inttypes.h>

#define LINEAGE_LIMIT (8 * MIB)
#define POOL_SIZE (32 * MIB)

enum { N_WORKERS = 2 * HOST_COUNT, N_STAGES = 4, DEFAULT_FAULTS = 12, HEARTBEAT_TIMEOUT_MS = 2000 };

/* The spared worker runs so many tasks in each round. Their arguments soon fill the lineage. */
enum { LINKS_PER_ROUND = 16, LINK_ARGS_SIZE = 32 * KIB };

enum watched { SCHEDULER_PROCESS, EAST_LAUNCHER, WEST_LAUNCHER, CLIENT, SPARED, WATCHED_COUNT };

static const char *const watched_names[] = {"scheduler", "east's launcher", "west's launcher",
                                            "client", "spared worker"};

/* Resources spread the tasks, since the scheduler would keep so small a job on a worker or two. */
static const char *const host_resources[HOST_COUNT] = {"head=9", "east=9", "west=9"};
static const char *const needs[HOST_COUNT] = {"head=1", "east=1", "west=1"};

static struct job job;
static struct fault_injector injector;
static struct process launchers[HOST_COUNT];
static pid_t watched[WATCHED_COUNT];

/* The end of a chain that is never put again, and so has a history without end. */
static cc_future chain;

static size_t number_from(const char *variable, size_t fallback)
{
    const char *text = getenv(variable);
    return text != NULL ? strtoul(text, NULL, 10) : fallback;
}

static void submit_links(size_t n_links)
{
    static const char args[LINK_ARGS_SIZE];
    for (size_t i = 0; i < n_links; i++) {
        cc_future last = chain;
        cc_task task = {CC_TASK_INIT,
                        .function = "noop",
                        .args = args,
                        .args_size = sizeof args,
                        .inputs = &last,
                        .n_inputs = last != 0,
                        .workers = &injector.spared,
                        .n_workers = 1};
        assert_ok(cc_submit(testbed.client, &task, &chain));
        assert_ok(cc_release_many(testbed.client, &last, task.n_inputs));
    }
}

static void lengthen_chain(size_t n_links)
{
    submit_links(n_links);
    assert_ok(cc_wait(testbed.client, chain, CC_FOREVER));
}

/* How much lineage the scheduler holds at once depends on when checkpoints cut it. So it first
 * holds as much as its limit allows, in links that wait behind a gate. Returns its KiB then. */
static size_t fill_scheduler(void)
{
    const struct gate_args gate = {.path = "gate"};
    cc_task task = {CC_TASK_INIT,
                    .function = "blocking_gate",
                    .args = &gate,
                    .args_size = sizeof gate,
                    .output_size = sizeof(uint64_t),
                    .workers = &injector.spared,
                    .n_workers = 1};
    assert_ok(cc_submit(testbed.client, &task, &chain));
    submit_links(LINEAGE_LIMIT / LINK_ARGS_SIZE);
    AWAIT(number_at(testbed_status(), "objects") > (long long)(LINEAGE_LIMIT / LINK_ARGS_SIZE));
    size_t kib = footprint_measure(testbed.scheduler.pid).memory_kib;
    gate_open(gate.path);
    lengthen_chain(LINKS_PER_ROUND);
    return kib;
}

/* How much of its pool a worker has touched depends on the most objects that it has held at once,
 * and so on the faults' timing. So the spared worker touches all of it first, and the pool is left
 * out of its footprint. */
static void fill_spared_pool(void)
{
    cc_task task = {CC_TASK_INIT, .function = "mix", .output_size = POOL_SIZE,
                    .workers = &injector.spared, .n_workers = 1};
    cc_future filler;
    assert_ok(cc_submit(testbed.client, &task, &filler));
    assert_ok(cc_wait(testbed.client, filler, CC_FOREVER));
    assert_ok(cc_release(testbed.client, filler));
}

static long long spared_object_bytes(void)
{
    size_t index = 0;
    while (testbed_worker(index).id != injector.spared) {
        index++;
    }
    return number_at(json_object_get(testbed_worker_status(index), "memory"), "device_bytes");
}

static void start(void)
{
    char lineage_limit[32] = "";
    char heartbeat_timeout[32] = "";
    char pool_size[32] = "";
    text_append(lineage_limit, sizeof lineage_limit, "%zuB", LINEAGE_LIMIT);
    text_append(heartbeat_timeout, sizeof heartbeat_timeout, "%dms", HEARTBEAT_TIMEOUT_MS);
    text_append(pool_size, sizeof pool_size, "%zuB", POOL_SIZE);
    setenv("CUDACLUSTER_N_WORKERS", "2", 1);
    setenv("CUDACLUSTER_POOL_SIZE", pool_size, 1);
    testbed_start(2, STRINGS(ON_THE_WIRE, "--resources", host_resources[HEAD], "--lineage-limit",
                             lineage_limit, "--heartbeat-timeout", heartbeat_timeout));
    for (enum host host = EAST; host < HOST_COUNT; host++) {
        launchers[host] =
            host_start(host, STRINGS(WORKER, BY_FILE, "--resources", host_resources[host]));
    }
    assert_ok(cc_wait_for_workers(testbed.client, N_WORKERS, CC_FOREVER));
    for (size_t column = 0; column + 1 < JOB_WIDTH; column++) {
        job.resources[column] = needs[column % HOST_COUNT];
    }
    injector.tasks_per_round = JOB_WIDTH * JOB_DEPTH + LINKS_PER_ROUND;
    injector.n_workers = N_WORKERS;
    injector.heartbeat_timeout_ms = HEARTBEAT_TIMEOUT_MS;
    injector.spared = testbed_worker(N_WORKERS - 1).id;
    watched[SCHEDULER_PROCESS] = testbed.scheduler.pid;
    watched[EAST_LAUNCHER] = launchers[EAST].pid;
    watched[WEST_LAUNCHER] = launchers[WEST].pid;
    watched[CLIENT] = getpid();
    watched[SPARED] = testbed_worker_pid(N_WORKERS - 1);
    fill_spared_pool();
}

/* Connections are made on demand, so this opens all that the watched processes can have before they
 * are measured. */
static void use_every_path(void)
{
    static uint64_t data[JOB_MAX_LENGTH];
    cc_buffer buffer = cc_host_buffer(data, sizeof data);
    for (size_t i = 0; i < N_WORKERS; i++) {
        const cc_worker_id stops[] = {testbed_worker(i).id, injector.spared, testbed_worker(i).id};
        cc_future futures[COUNT_OF(stops)];
        cc_put_options options = {CC_PUT_OPTIONS_INIT, .workers = stops, .n_workers = 1};
        assert_ok(cc_put(testbed.client, &buffer, &options, &futures[0]));
        for (size_t stop = 1; stop < COUNT_OF(stops); stop++) {
            cc_task task = {CC_TASK_INIT,  .function = "mix",          .inputs = &futures[stop - 1],
                            .n_inputs = 1, .output_size = sizeof data, .workers = &stops[stop],
                            .n_workers = 1};
            assert_ok(cc_submit(testbed.client, &task, &futures[stop]));
        }
        assert_ok(cc_get(testbed.client, futures[COUNT_OF(stops) - 1], &buffer, CC_FOREVER));
        assert_ok(cc_release_many(testbed.client, futures, COUNT_OF(futures)));
    }
}

static void run_stage(size_t n_faults, struct footprint footprints[WATCHED_COUNT])
{
    fault_injector_start(&injector, n_faults);
    while (!atomic_load(&injector.is_done)) {
        job_run_round(&job);
        lengthen_chain(LINKS_PER_ROUND);
        atomic_fetch_add(&injector.n_rounds, 1);
    }
    fault_injector_join(&injector);
    use_every_path();
    const json_t *status = testbed_status();
    const json_t *tasks = json_object_get(status, "tasks");
    printf("%zu kills, %zu short and %zu long stops; %" PRIu64 " rounds, %lld tasks, %lld sent "
           "again, %lld recomputed; lineage %lld KiB\n",
           injector.n_faults[FAULT_KILL], injector.n_faults[FAULT_SHORT_STOP],
           injector.n_faults[FAULT_LONG_STOP], job.n_rounds, number_at(tasks, "done"),
           number_at(tasks, "resent"), number_at(tasks, "recomputed"),
           number_at(status, "lineage_bytes") / 1024);
    ck_assert_int_le(number_at(status, "lineage_bytes"), LINEAGE_LIMIT);
    ck_assert_int_eq(number_at(tasks, "failed"), 0);
    for (size_t i = 0; i < WATCHED_COUNT; i++) {
        footprints[i] = footprint_measure(watched[i]);
        if (i == SPARED) {
            ck_assert_uint_gt(footprints[i].memory_kib, POOL_SIZE / KIB);
            footprints[i].memory_kib -= POOL_SIZE / KIB;
        }
        printf("  %-16s %7zu KiB %4zu descriptors %3zu threads\n", watched_names[i],
               footprints[i].memory_kib, footprints[i].n_descriptors, footprints[i].n_threads);
    }
    fflush(stdout);
}

/* The slack is for connections that are still closing, and for heaps and pools that have met a new
 * peak. A worker's UCX grows its buffers by huge pages. Sanitizers hold on to freed memory. */
static void expect_flat(enum watched process, struct footprint first, struct footprint last)
{
    enum { SPARE_DESCRIPTORS = 3, SPARE_KIB = 1024, HUGE_PAGE_KIB = 2048 };
    const char *name = watched_names[process];
    size_t spare_kib = SPARE_KIB + (process == SPARED ? HUGE_PAGE_KIB : 0);
    ck_assert_msg(last.n_descriptors <= first.n_descriptors + SPARE_DESCRIPTORS,
                  "the %s gains descriptors", name);
    ck_assert_msg(last.n_threads <= first.n_threads, "the %s gains threads", name);
    ck_assert_msg(TEST_THINNING != 1 || last.memory_kib <= first.memory_kib * 3 / 2 + spare_kib,
                  "the %s gains memory", name);
}

START_TEST(a_job_is_right_through_kills_and_stops_and_nothing_grows)
{
    size_t n_faults = number_from("HOSTS_FAULTS", DEFAULT_FAULTS);
    injector.random = number_from("HOSTS_SEED", 1);
    printf("HOSTS_SEED=%" PRIu64 "\n", injector.random);
    fflush(stdout);
    start();
    size_t full_kib = fill_scheduler();
    printf("the full scheduler has %zu KiB\n", full_kib);
    struct footprint footprints[N_STAGES][WATCHED_COUNT];
    for (size_t stage = 0; stage < N_STAGES; stage++) {
        run_stage((n_faults + stage) / N_STAGES, footprints[stage]);
    }
    struct footprint *scheduler = &footprints[0][SCHEDULER_PROCESS];
    scheduler->memory_kib = MAX(scheduler->memory_kib, full_kib);
    for (enum watched i = 0; i < WATCHED_COUNT; i++) {
        expect_flat(i, footprints[0][i], footprints[N_STAGES - 1][i]);
    }
    AWAIT(spared_object_bytes() == 0);
    ck_assert_int_ge(
        number_at(testbed_status(), "workers_lost"),
        (long long)(injector.n_faults[FAULT_KILL] + injector.n_faults[FAULT_LONG_STOP]));
    const json_t *tasks = json_object_get(testbed_status(), "tasks");
    ck_assert_int_gt(number_at(tasks, "resent") + number_at(tasks, "recomputed"), 0);
    testbed_stop();
    for (enum host host = EAST; host < HOST_COUNT; host++) {
        expect_end(&launchers[host], 0, "");
    }
}

Suite *test_suite(void)
{
    enum { HANG_SECONDS_PER_FAULT = 10 };
    hosts_require();
    Suite *suite = suite_create("endurance");
    TCase *tests = testbed_case(suite, "endurance", hosts_use);
    size_t n_faults = MAX(number_from("HOSTS_FAULTS", 0), DEFAULT_FAULTS);
    tcase_set_timeout(tests, (double)(n_faults * HANG_SECONDS_PER_FAULT));
    tcase_add_test(tests, a_job_is_right_through_kills_and_stops_and_nothing_grows);
    return suite;
}
