#include "tests/client/client_fixture.h"

#include "common/base/text.h"

#include <ftw.h>
#include <glob.h>
#include <jansson.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

const size_t both_sizes[2] = {SMALL, LARGE};

cc_client *client;
cc_worker_id workers[2];
cc_device worker_device;

static void (*prepare_cluster)(void);
static char folder[] = "/tmp/cc-client-XXXXXX";
static struct process scheduler;

static struct temporary {
    struct temporary *next;
    max_align_t data[];
} * temporaries;

static struct path shared_path(const char *name)
{
    struct path path = {""};
    text_append(path.text, sizeof path.text, "%s/%s", folder, name);
    return path;
}

static void start_cluster(void)
{
    ck_assert_ptr_nonnull(mkdtemp(folder));
    ck_assert_int_eq(chdir(folder), 0);
    setenv("HOME", folder, 1);
    setenv("TMPDIR", folder, 1);
    unsetenv("XDG_CONFIG_HOME");
    unsetenv("XDG_RUNTIME_DIR");
    if (prepare_cluster != NULL) {
        prepare_cluster();
    }
    bool is_cuda = worker_device == CC_DEVICE_CUDA;
    scheduler = process_start(
        STRINGS("bin/cudacluster-scheduler", "--scheduler-file", "scheduler.json", "--port", "0",
                "--dashboard-address", "none", "--device", is_cuda ? "cuda" : "host", "--n-workers",
                is_cuda ? "1" : "2", "--workers-per-gpu", is_cuda ? "2" : "1", "--nthreads", "2",
                "--resources", "slot=1", "--preload", test_build_path(TEST_PLUGIN).text),
        NULL);
    process_wait_for_line(&scheduler, "listens at");
}

static void open_all_gates(void)
{
    glob_t reached;
    if (glob(shared_path("gate-*.arrivals").text, 0, NULL, &reached) == 0) {
        for (size_t i = 0; i < reached.gl_pathc; i++) {
            *strrchr(reached.gl_pathv[i], '.') = '\0';
            gate_open(reached.gl_pathv[i]);
        }
        globfree(&reached);
    }
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    (void)info, (void)type, (void)walk;
    return remove(path);
}

/* Check cannot report a failure from here, after the last test. */
static void stop_cluster(void)
{
    open_all_gates();
    process_signal(&scheduler, SIGTERM);
    bool is_clean = process_wait(&scheduler) == 0 && !strstr(scheduler.err.text, "Sanitizer") &&
                    !strstr(scheduler.err.text, "runtime error");
    nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (!is_clean) {
        fprintf(stderr, "the cluster did not end cleanly:\n%s", scheduler.err.text);
        _Exit(EXIT_FAILURE);
    }
    process_free(&scheduler);
}

cc_client *fixture_other_client(void)
{
    cc_config *config;
    cc_client *other;
    assert_ok(cc_config_create(&config));
    assert_ok(cc_config_set(config, "scheduler_file", shared_path("scheduler.json").text));
    assert_ok(cc_connect(NULL, config, &other));
    cc_config_destroy(config);
    return other;
}

void fixture_adopt(cc_client *connected)
{
    client = connected;
    cc_worker_info infos[COUNT_OF(workers)];
    size_t count;
    assert_ok(cc_wait_for_workers(client, COUNT_OF(workers), 60));
    assert_ok(cc_list_workers(client, infos, sizeof *infos, COUNT_OF(infos), &count));
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i] = infos[i].id;
    }
}

void fixture_connect(void)
{
    open_all_gates();
    fixture_adopt(fixture_other_client());
}

void fixture_disconnect(void)
{
    cc_disconnect(client);
    client = NULL;
}

static void end_test(void)
{
    fixture_disconnect();
    while (temporaries != NULL) {
        struct temporary *first = temporaries;
        temporaries = first->next;
        free(first);
    }
}

void fixture_add_cases(Suite *suite, cc_device device, void (*prepare)(void))
{
    worker_device = device;
    prepare_cluster = prepare;
    TCase *tests = test_case(suite, "shared cluster");
    tcase_add_unchecked_fixture(tests, start_cluster, stop_cluster);
    tcase_add_checked_fixture(tests, fixture_connect, end_test);
    add_task_cases(tests);
    add_function_cases(tests);
    add_loan_cases(tests);
    add_object_cases(tests);
    add_wait_cases(tests);
    add_scheduling_cases(tests);
    add_share_cases(tests);
    add_recall_cases(tests);
    add_gang_cases(tests);
    add_load_cases(tests);
    add_misuse_cases(tests);
    if (device == CC_DEVICE_CUDA) {
        add_stream_cases(tests);
        add_mixed_cluster_cases(tests);
    }
}

struct process fixture_join_host_worker(cc_worker_id *id)
{
    struct process worker =
        process_start(STRINGS("bin/cudacluster-worker", "--scheduler-file",
                              shared_path("scheduler.json").text, "--device", "host", "--n-workers",
                              "1", "--preload", test_build_path(TEST_PLUGIN).text),
                      NULL);
    cc_worker_info infos[3];
    size_t count;
    assert_ok(cc_wait_for_workers(client, COUNT_OF(infos), 60));
    assert_ok(cc_list_workers(client, infos, sizeof *infos, COUNT_OF(infos), &count));
    *id = infos[2].id;
    return worker;
}

void fixture_remove_worker(struct process *worker)
{
    process_signal(worker, SIGTERM);
    process_expect_exit(worker, 0);
    process_free(worker);
    WAIT_UNTIL(cc_wait_for_workers(client, 3, 0) != CC_OK);
}

cc_future fixture_submit(cc_client *submitter, const cc_task *task)
{
    cc_future future = 0;
    /* An assertion that holds still costs a system call, and some tests submit many. */
    if (cc_submit(submitter, task, &future) != CC_OK) {
        ck_abort_msg("cc_submit: %s", cc_last_error());
    }
    return future;
}

void *temporary(size_t size)
{
    struct temporary *block = calloc(1, sizeof *block + size);
    ck_assert_ptr_nonnull(block);
    block->next = temporaries;
    temporaries = block;
    return block->data;
}

uint64_t *mixed(uint64_t seed, size_t size, const uint64_t *input)
{
    uint64_t *elements = temporary(size);
    size_t length = size / sizeof *elements;
    for (size_t i = 0; i < length; i++) {
        elements[i] = mix_element(seed, 0, i, &(struct mix_input){input, length}, input != NULL);
    }
    return elements;
}

cc_future put(const void *data, size_t size)
{
    cc_future future;
    assert_ok(cc_put(client, HOST_BUFFER((void *)data, size), NULL, &future));
    return future;
}

uint64_t get_number(cc_client *owner, cc_future future)
{
    uint64_t number = 0;
    assert_ok(cc_get(owner, future, HOST_BUFFER(&number, sizeof number), CC_FOREVER));
    return number;
}

void expect_object(cc_future future, const void *expected, size_t size)
{
    void *got = temporary(size);
    assert_ok(cc_get(client, future, HOST_BUFFER(got, size), CC_FOREVER));
    ck_assert_msg(memcmp(got, expected, size) == 0, "the object has other bytes");
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    assert_ok(cc_stat(client, future, &info, 0));
    ck_assert_uint_eq(info.size, size);
}

/* It makes a round trip first, so that a result which was on its way has arrived. */
void expect_pending(cc_future future)
{
    count_objects();
    assert_fails(cc_wait(client, future, 0.01), CC_ERROR_TIMEOUT, "is not ready after 0.01 s");
}

void expect_holder(cc_future future, cc_worker_id worker)
{
    cc_worker_id holder = 0;
    size_t count = 0;
    assert_ok(cc_wait(client, future, CC_FOREVER));
    assert_ok(cc_who_has(client, future, &holder, 1, &count));
    ck_assert_uint_eq(count, 1);
    ck_assert_uint_eq(holder, worker);
}

struct gate_args *new_gate(uint64_t seed)
{
    static int n_gates;
    struct gate_args *gate = temporary(sizeof *gate);
    gate->seed = seed;
    /* Without the shared cluster, the workers run in the test's own folder. */
    text_append(gate->path, sizeof gate->path, "%s/gate-%d-%d", scheduler.pid != 0 ? folder : ".",
                getpid(), n_gates++);
    return gate;
}

cc_future stall(size_t worker, const struct gate_args *gate, size_t size)
{
    cc_future future = SUBMIT(.function = "stall", ARGS(gate), .output_size = size, ON(worker));
    gate_await_arrival(gate->path, 1);
    return future;
}

static void read_status(json_int_t *n_objects, json_int_t *n_tasks)
{
    char *text;
    assert_ok(cc_describe(client, &text));
    json_t *status = json_loads(text, 0, NULL);
    json_int_t waiting, queued, sent;
    ck_assert_int_eq(json_unpack(status, "{s:I, s:{s:I, s:I, s:I}}", "objects", n_objects, "tasks",
                                 "waiting", &waiting, "queued", &queued, "sent", &sent),
                     0);
    *n_tasks = waiting + queued + sent;
    json_decref(status);
    free(text);
}

size_t count_objects(void)
{
    json_int_t count;
    read_status(&count, &(json_int_t){0});
    return (size_t)count;
}

size_t count_unended_tasks(void)
{
    json_int_t count;
    read_status(&(json_int_t){0}, &count);
    return (size_t)count;
}

void fixture_pause(void)
{
    usleep(1000);
}
