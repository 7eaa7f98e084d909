/* Two machines, each a network namespace with a host name of its own, joined by a virtual cable.
 * They have no other link, and go when the test ends. A program runs on the machine that the test
 * was on when it started it. */
#include "inspection.h"
#include "values.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#define HEAD_ADDRESS "192.0.2.1"
#define NODE_ADDRESS "192.0.2.2"

static struct host {
    const char *name; /* of its interface too */
    const char *network_address;
    int network;
    int identity;
    int mounts; /* UCX looks for interfaces in /sys, which shows those of whoever mounted it */
} head = {"head", HEAD_ADDRESS "/24"}, node = {"node", NODE_ADDRESS "/24"};

static const char *const bindings[][2] = {
    {"--interface", "head"}, {"--host", HEAD_ADDRESS}, {"--host", "0.0.0.0"}};

static void go_to(const struct host *host)
{
    ck_assert_int_eq(setns(host->network, CLONE_NEWNET), 0);
    ck_assert_int_eq(setns(host->identity, CLONE_NEWUTS), 0);
    struct path folder;
    ck_assert_ptr_nonnull(getcwd(folder.text, sizeof folder.text));
    ck_assert_int_eq(unshare(CLONE_FS), 0);
    ck_assert_int_eq(setns(host->mounts, CLONE_NEWNS), 0);
    ck_assert_int_eq(chdir(folder.text), 0);
}

static bool enter_new_namespaces(void)
{
    return unshare(CLONE_NEWNET | CLONE_NEWUTS | CLONE_NEWNS) == 0 &&
           mount("none", "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("sysfs", "/sys", "sysfs", MS_RDONLY, NULL) == 0;
}

static void create(struct host *host)
{
    ck_assert(enter_new_namespaces());
    ck_assert_int_eq(sethostname(host->name, strlen(host->name)), 0);
    host->network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    host->identity = open("/proc/self/ns/uts", O_RDONLY | O_CLOEXEC);
    host->mounts = open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC);
}

static void bring_up(const struct host *host)
{
    go_to(host);
    expect_run(STRINGS("ip", "address", "add", host->network_address, "dev", host->name), 0, "");
    expect_run(STRINGS("ip", "link", "set", host->name, "up"), 0, "");
    expect_run(STRINGS("ip", "link", "set", "lo", "up"), 0, "");
}

static void await_carrier(const struct host *host)
{
    go_to(host);
    for (bool is_up = false; !is_up;) {
        struct process link = process_run(STRINGS("ip", "link", "show", host->name), NULL);
        is_up = strstr(link.out.text, "state UP") != NULL;
        process_free(&link);
    }
}

static void use_two_hosts(void)
{
    testbed_use_host();
    setenv("CUDACLUSTER_N_WORKERS", "1", 1);
    setenv("CUDACLUSTER_PROTOCOL", "tcp", 1);
    create(&head);
    create(&node);
    char far_end[64] = "";
    text_append(far_end, sizeof far_end, "/proc/%d/fd/%d", (int)getpid(), head.network);
    expect_run(STRINGS("ip", "link", "add", node.name, "type", "veth", "peer", "name", head.name,
                       "netns", far_end),
               0, "");
    bring_up(&node);
    bring_up(&head);
    await_carrier(&node);
    await_carrier(&head);
}

START_TEST(objects_cross_between_machines_on_the_chosen_interface)
{
    testbed_start(1, STRINGS(bindings[_i][0], bindings[_i][1]));
    struct path address = testbed_contact("address");
    assert_contains(address.text, "tcp://" HEAD_ADDRESS ":");
    go_to(&node);
    struct process joined =
        process_start(_i == 0 ? STRINGS(WORKER, BY_FILE) : STRINGS(WORKER, address.text), NULL);
    cc_disconnect(testbed.client);
    testbed.client = testbed_connect(NULL);
    assert_ok(cc_wait_for_workers(testbed.client, TESTBED_WORKERS, CC_FOREVER));

    const struct value *put = value_put(LARGE_SIZE);
    value_check(value_submit(
        (struct recipe){.size = LARGE_SIZE, .inputs = {put}, .worker = testbed_worker(0).id}));
    ck_assert_str_eq(values_exchange_for_route(), "tcp/head");
    ck_assert_str_eq(text_at(testbed_worker_status(1), "host"), node.name);
    ck_assert_uint_gt(inspect_listeners(testbed_worker_pid(0), HEAD_ADDRESS), 0);
    ck_assert_uint_gt(inspect_listeners(testbed_worker_pid(1), NODE_ADDRESS), 0);
    testbed_stop();
    expect_end(&joined, 0, "worker node-");
}

/* The default port is free here. */
START_TEST(with_no_options_a_cluster_is_found_on_its_own_machine_only)
{
    unsetenv("CUDACLUSTER_SCHEDULER_PORT");
    testbed_start(1, NULL);
    expect_run(STRINGS(CLI, "status", "--connect-timeout", "60"), 0, "tcp://127.0.0.1:8786");
    ck_assert_uint_gt(inspect_listeners(testbed.scheduler.pid, "127.0.0.1"), 0);
    ck_assert_uint_gt(inspect_listeners(testbed_worker_pid(0), "127.0.0.1"), 0);
    go_to(&node);
    expect_run(STRINGS(CLI, "status", HEAD_ADDRESS, "--connect-timeout", "0.3"), 1,
               "no scheduler answered");
}

START_TEST(a_worker_that_is_cut_off_is_dropped_and_returns_afterwards)
{
    testbed_start(1, STRINGS("--interface", "head", "--heartbeat-timeout", "2"));
    go_to(&node);
    struct process joined = process_start(STRINGS(WORKER, BY_FILE), NULL);
    go_to(&head);
    assert_ok(cc_wait_for_workers(testbed.client, TESTBED_WORKERS, CC_FOREVER));
    process_wait_for_line(&joined, "started in");
    cc_worker_id far = testbed_worker(1).id;
    expect_run(STRINGS("ip", "link", "set", "head", "down"), 0, "");
    assert_fails(value_wait(value_submit((struct recipe){.worker = far})), CC_ERROR_LOST, "2 s");
    process_wait_for_line(&joined, "replacing it");
    expect_run(STRINGS("ip", "link", "set", "head", "up"), 0, "");
    testbed_await_replacement(far);
    values_exchange();
    testbed_stop();
    expect_end(&joined, 0, "replacing it");
}

static bool can_make_hosts(void)
{
    pid_t child = fork();
    if (child == 0) {
        if (enter_new_namespaces()) {
            execlp("ip", "ip", "link", "add", "type", "veth", (char *)NULL);
        }
        _Exit(EXIT_FAILURE);
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status == 0;
}

Suite *test_suite(void)
{
    if (!can_make_hosts()) {
        test_skip("network namespaces need root and iproute2");
    }
    Suite *suite = suite_create("namespaces");
    TCase *tests = testbed_case(suite, "namespaces", use_two_hosts);
    tcase_add_loop_test(tests, objects_cross_between_machines_on_the_chosen_interface, 0,
                        COUNT_OF(bindings));
    tcase_add_test(tests, with_no_options_a_cluster_is_found_on_its_own_machine_only);
    tcase_add_test(tests, a_worker_that_is_cut_off_is_dropped_and_returns_afterwards);
    return suite;
}
