/* Submitting one task and waiting for its value, against one ZeroMQ round trip between two
 * processes over a Unix socket. A second cluster has no shared memory, and a client over TCP. */
#include "tests/bench/bench.h"
#include "tests/bench/child.h"
#include "tests/bench/require.h"
#include "tests/bench/session.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zmq.h>

enum { WARM_UP_TRIPS = 100, PATIENCE_MS = 60000 };

#define require_zmq(condition) require(condition, "ZeroMQ: %s", zmq_strerror(zmq_errno()))

struct trips {
    const struct session *session;
    void *socket;
    uint64_t count;
};

static double median_of_trips(size_t count, trial *run, struct trips *trips)
{
    median_of_trials(WARM_UP_TRIPS, run, trips);
    return median_of_trials(count, run, trips);
}

static double time_task(void *context)
{
    struct trips *trips = context;
    uint64_t value = 0;
    struct step step = {KERNEL_OFFSET, .args = {++trips->count}, .output_size = sizeof value};
    int64_t start = clock_now();
    session_take(trips->session, session_submit(trips->session, &step, NULL), &value, sizeof value);
    double seconds = seconds_since(start);
    require(value == trips->count, "a task's value is wrong");
    return seconds;
}

double time_round_trips(const struct session *session, size_t count)
{
    return median_of_trips(count, time_task, &(struct trips){.session = session});
}

static double time_message(void *context)
{
    struct trips *trips = context;
    uint64_t value = ++trips->count;
    uint64_t answer = 0;
    int64_t start = clock_now();
    require_zmq(zmq_send(trips->socket, &value, sizeof value, 0) >= 0);
    require_zmq(zmq_recv(trips->socket, &answer, sizeof answer, 0) >= 0);
    double seconds = seconds_since(start);
    require(answer == value, "an echo is wrong");
    return seconds;
}

static _Noreturn void echo(const char *address)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    void *socket = zmq_socket(zmq_ctx_new(), ZMQ_ROUTER);
    require_zmq(socket != NULL && zmq_bind(socket, address) == 0);
    zmq_msg_t frame;
    zmq_msg_init(&frame);
    for (;;) {
        require_zmq(zmq_msg_recv(&frame, socket, 0) >= 0);
        require_zmq(zmq_msg_send(&frame, socket, zmq_msg_more(&frame) ? ZMQ_SNDMORE : 0) >= 0);
    }
}

/* This forks, so the process must have no other thread yet. */
static double time_zeromq(size_t count)
{
    char address[64];
    snprintf(address, sizeof address, "ipc://@cudacluster-bench-%d", (int)getpid());
    pid_t peer = fork();
    require_system(peer >= 0, "start a process");
    if (peer == 0) {
        echo(address);
    }
    void *context = zmq_ctx_new();
    struct trips trips = {.socket = zmq_socket(context, ZMQ_DEALER)};
    require_zmq(trips.socket != NULL);
    require_zmq(zmq_setsockopt(trips.socket, ZMQ_RCVTIMEO, &(int){PATIENCE_MS}, sizeof(int)) == 0);
    require_zmq(zmq_connect(trips.socket, address) == 0);
    double seconds = median_of_trips(count, time_message, &trips);

    zmq_close(trips.socket);
    zmq_ctx_term(context);
    kill(peer, SIGKILL);
    waitpid(peer, NULL, 0);
    return seconds;
}

/* The worker stays on the scheduler's Unix socket. The key is made for this cluster alone. */
static double time_over_tcp(const struct bench *bench, size_t count)
{
    char folder[] = "/tmp/cudacluster-bench-XXXXXX";
    require_system(mkdtemp(folder) != NULL, "make a folder for a key");
    char key_file[sizeof folder + sizeof "/key"];
    snprintf(key_file, sizeof key_file, "%s/key", folder);
    struct session session = session_start(
        bench->device, 1,
        WORDS("shared_memory_messages", "false", "scheduler_port", "0", "key_file", key_file));
    cc_config *config = NULL;
    require_ok(cc_config_create(&config));
    require_ok(cc_config_set(config, "key_file", key_file));
    require_ok(cc_connect(cc_cluster_address(session.cluster), config, &session.client));
    cc_config_destroy(config);
    unlink(key_file);
    rmdir(folder);
    require_ok(cc_upload_plugin(session.client, own_file("bench_plugin.so").path));
    double seconds = time_round_trips(&session, count);
    cc_disconnect(session.client);
    session_stop(&session);
    return seconds;
}

void case_round_trip(const struct bench *bench)
{
    size_t count = chosen_or(bench->size, 5000);
    struct measurement line = {
        .size = count, .baseline = "ZeroMQ round trip", .baseline_seconds = time_zeromq(count)};
    struct session session = session_start(bench->device, 1, NULL);
    line.seconds = time_round_trips(&session, count);
    session_stop(&session);
    report(bench, &line);
    line.variant = "over TCP";
    line.seconds = time_over_tcp(bench, count);
    report(bench, &line);
}
