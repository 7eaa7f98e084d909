/* Loading and setting up UCX, as a guest in the application's process. */
#include "common/base/file.h"
#include "common/base/text.h"
#include "tests/common/transport/fixture.h"

#include <cudacluster/log.h>

#include <arpa/inet.h>
#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/shm.h>
#include <unistd.h>

static const struct setup everything = {.tls = ALL_TLS};

static cc_status try_open(struct transport_options options)
{
    return transport_open(&options, &fixture.node.transport);
}

static void on_signal(int number)
{
    (void)number;
}

struct process_state {
    struct sigaction actions[NSIG];
    stack_t stack;
    sigset_t blocked;
    char **environment;
    size_t n_variables;
};

static struct process_state read_state(void)
{
    struct process_state state = {.environment = environ};
    for (int number = 1; number < NSIG; number++) {
        sigaction(number, NULL, &state.actions[number]);
    }
    sigaltstack(NULL, &state.stack);
    pthread_sigmask(SIG_BLOCK, NULL, &state.blocked);
    while (environ[state.n_variables] != NULL) {
        state.n_variables++;
    }
    return state;
}

START_TEST(signals_and_the_environment_are_as_they_were)
{
    signal(SIGHUP, on_signal);
    signal(SIGFPE, on_signal);
    struct process_state before = read_state();
    fixture_open(&everything);
    struct process_state after = read_state();
    for (int number = 1; number < NSIG; number++) {
        ck_assert_msg(after.actions[number].sa_handler == before.actions[number].sa_handler,
                      "signal %d has another handler", number);
        ck_assert_int_eq(sigismember(&after.blocked, number), sigismember(&before.blocked, number));
    }
    ck_assert_ptr_eq(after.stack.ss_sp, before.stack.ss_sp);
    ck_assert_ptr_eq(after.environment, before.environment);
    ck_assert_uint_eq(after.n_variables, before.n_variables);
}

static void note_patching(void *was_told, cc_log_level level, const char *line)
{
    (void)level;
    *(bool *)was_told |= strstr(line, "patches libc") != NULL;
}

START_TEST(the_code_of_libc_is_not_patched_unless_the_log_says_so)
{
    static bool was_told;
    cc_set_log_handler(CC_LOG_INFO, note_patching, &was_told);
    if (_i == 1) {
        transport_prepare_process();
    }
    const void *code = dlsym(dlopen("libc.so.6", RTLD_NOW), "munmap");
    unsigned char before[16];
    memcpy(before, code, sizeof before);
    assert_ok(try_open((struct transport_options){.tls = "sm"}));
    ck_assert(was_told == (memcmp(code, before, sizeof before) != 0));
    ck_assert(_i == 0 || !was_told);
}

START_TEST(ucxs_thread_takes_none_of_the_applications_signals)
{
    fixture_open(&everything);
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGUSR2);
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    /* A thread that did not block it would get it now, and end the process. */
    kill(getpid(), SIGUSR2);
    ck_assert_int_eq(sigwaitinfo(&wanted, NULL), SIGUSR2);
}

START_TEST(transports_and_devices_that_ucx_lacks_are_dropped_in_silence)
{
    fixture_open(&(struct setup){.tls = ALL_TLS ",no_such_transport"});
    const struct transport_abilities *abilities = transport_abilities(fixture.node.transport);
    assert_contains(abilities->version, "1.");
    assert_contains(abilities->transports, "tcp/lo");
    assert_contains(abilities->transports, "sysv/memory");
    node_close(&fixture.node);
    assert_ok(try_open((struct transport_options){.tls = "tcp", .net_devices = "lo,mlx5_99:1"}));
    ck_assert_str_eq(fixture.warnings, "");
}

START_TEST(having_no_network_device_left_is_a_warning)
{
    fixture_open(&everything);
    node_close(&fixture.node);
    assert_ok(try_open((struct transport_options){.tls = "tcp,sm", .net_devices = "eht0"}));
    assert_contains(fixture.warnings, "none of the network devices 'eht0'");
}

START_TEST(the_users_variables_win_and_ucxs_warnings_come_to_our_log)
{
    setenv("UCX_TLS", "posix,no_such_transport", 1);
    fixture_open(&everything);
    ck_assert_str_eq(transport_abilities(fixture.node.transport)->transports, "posix/memory");
    assert_contains(fixture.warnings, "UCX: transport 'no_such_transport' is not available");
}

/* Checks each listening socket's address, and returns how many there are. */
static int count_loopback_listeners(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++) {
        int listens = 0;
        struct sockaddr_in address = {0};
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &(socklen_t){sizeof listens}) ==
                0 &&
            listens != 0 && getsockname(fd, &address, &(socklen_t){sizeof address}) == 0) {
            ck_assert_int_eq(address.sin_family, AF_INET);
            ck_assert_uint_eq(ntohl(address.sin_addr.s_addr), INADDR_LOOPBACK);
            count++;
        }
    }
    return count;
}

START_TEST(ucx_listens_only_where_it_is_told)
{
    const struct setup setups[] = {
        {.tls = "sm"}, everything, {.tls = "tcp", .with_listener = true}};
    fixture_open(&setups[_i]);
    ck_assert_int_eq(count_loopback_listeners(), _i == 0 ? 0 : 2);
    node_close(&fixture.node);
    ck_assert_int_eq(count_loopback_listeners(), 0);
}

/* The inode of a System V mapping is its segment's id. */
static size_t count_private_segments(void)
{
    size_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "re");
    ck_assert_ptr_nonnull(maps);
    for (char line[512]; fgets(line, sizeof line, maps) != NULL;) {
        char id[16];
        struct shmid_ds segment;
        if (strstr(line, "/SYSV") != NULL && sscanf(line, "%*s %*s %*s %*s %15s", id) == 1) {
            ck_assert_int_eq(shmctl((int)strtol(id, NULL, 10), IPC_STAT, &segment), 0);
            ck_assert_uint_eq(segment.shm_perm.mode & 0777U, 0600);
            count += segment.shm_cpid == getpid();
        }
    }
    fclose(maps);
    return count;
}

/* Each offer that is not taken holds a buffer, so the queue has to grow. */
START_TEST(only_the_user_may_open_the_queue_even_after_it_has_grown)
{
    fixture_start(&everything);
    fixture_ping(REMOTE);
    size_t at_first = count_private_segments();
    ck_assert_uint_ne(at_first, 0);
    for (int i = 0; i < 600; i++) {
        fixture_ask(REMOTE, (struct request){.verb = VERB_WANT, .size = 1});
        ck_assert_ptr_nonnull(fixture_next_message()->payload);
    }
    ck_assert_uint_gt(count_private_segments(), at_first);
}

START_TEST(a_renewed_queue_is_private_and_the_old_one_is_gone)
{
    fixture_open(&everything);
    size_t at_first = count_private_segments();
    assert_ok(transport_renew(fixture.node.transport));
    ck_assert_uint_eq(count_private_segments(), at_first);
}

START_TEST(no_queue_is_named_by_a_descriptor_that_could_be_reused)
{
    fixture_open(&everything);
    ck_assert_ptr_null(strstr(transport_abilities(fixture.node.transport)->transports, "posix"));
}

START_TEST(what_cannot_be_had_is_an_error_that_names_it)
{
    assert_fails(try_open((struct transport_options){.tls = "sm", .needs_cuda_ipc = true}),
                 CC_ERROR_TRANSPORT, "CUDA IPC (NVLink) is required");
    assert_fails(try_open((struct transport_options){.tls = "sm", .needs_rdma = true}),
                 CC_ERROR_TRANSPORT, "RDMA (InfiniBand) is required");
    assert_fails(try_open((struct transport_options){.tls = "tcp", .net_devices = "eht0"}),
                 CC_ERROR_TRANSPORT, "transports 'tcp' on network devices 'eht0'");
    assert_fails(try_open((struct transport_options){.tls = "sm", .rdmacm_address = "ib0"}),
                 CC_ERROR_CONFIG, "'ib0' is not an IP address");
}

START_TEST(a_chosen_library_that_is_missing_or_is_not_ucx_is_an_error)
{
    struct transport_options options = {.tls = "sm"};
    setenv("CUDACLUSTER_UCX_LIBRARY", "./absent.so", 1);
    assert_fails(try_open(options), CC_ERROR_TRANSPORT, "CUDACLUSTER_UCX_LIBRARY: ./absent.so");
    setenv("CUDACLUSTER_UCX_LIBRARY", "libm.so.6", 1);
    assert_fails(try_open(options), CC_ERROR_TRANSPORT, "UCX 1.13 or later is needed");
}

/* Loads the file that a remote program ends up with, as an application would. */
static void load_ucx_ourselves(void)
{
    struct process asked =
        process_start(STRINGS("tests/transport_remote", "2", "sm", "host"), NULL);
    process_wait_for_line(&asked, "address ");
    char maps_path[64] = "";
    text_append(maps_path, sizeof maps_path, "/proc/%d/maps", asked.pid);
    char *maps = NULL;
    size_t size = 0;
    assert_ok(file_read(maps_path, 16 * MIB, &maps, &size));
    process_free(&asked);
    char *name = strstr(maps, "libucp");
    ck_assert_ptr_nonnull(name);
    *strchr(name, '\n') = '\0';
    ck_assert_ptr_nonnull(dlopen(strchr(strrchr(maps, '\n'), '/'), RTLD_NOW));
    free(maps);
}

START_TEST(the_applications_own_ucx_is_used)
{
    if (TEST_UNDER_TSAN) { /* which UCX's hooks enter from a thread that it has already let go */
        setenv("UCX_MEM_MMAP_HOOK_MODE", "none", 1);
    }
    load_ucx_ourselves();
    setenv("CUDACLUSTER_UCX_LIBRARY", "./absent.so", 1);
    fixture_open(&everything);
    unsetenv("CUDACLUSTER_UCX_LIBRARY");
    fixture_add_remote(REMOTE, false);
    fixture_pull(REMOTE, MIB, false, false);
}

Suite *test_suite(void)
{
    Suite *suite = suite_create("transport_open");
    TCase *tests = test_case(suite, "open");
    tcase_add_checked_fixture(tests, NULL, fixture_stop);
    tcase_add_test(tests, signals_and_the_environment_are_as_they_were);
    tcase_add_loop_test(tests, the_code_of_libc_is_not_patched_unless_the_log_says_so, 0, 2);
    tcase_add_test(tests, ucxs_thread_takes_none_of_the_applications_signals);
    tcase_add_test(tests, transports_and_devices_that_ucx_lacks_are_dropped_in_silence);
    tcase_add_test(tests, having_no_network_device_left_is_a_warning);
    tcase_add_test(tests, the_users_variables_win_and_ucxs_warnings_come_to_our_log);
    tcase_add_loop_test(tests, ucx_listens_only_where_it_is_told, 0, 3);
    tcase_add_test(tests, only_the_user_may_open_the_queue_even_after_it_has_grown);
    tcase_add_test(tests, a_renewed_queue_is_private_and_the_old_one_is_gone);
    tcase_add_test(tests, no_queue_is_named_by_a_descriptor_that_could_be_reused);
    tcase_add_test(tests, what_cannot_be_had_is_an_error_that_names_it);
    tcase_add_test(tests, a_chosen_library_that_is_missing_or_is_not_ucx_is_an_error);
    tcase_add_test(tests, the_applications_own_ucx_is_used);
    return suite;
}
