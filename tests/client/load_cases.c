/* Tests a client under load: many threads, many tasks, and clients that disconnect or die. */
#include "tests/client/client_fixture.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

struct caller {
    pthread_t thread;
    uint64_t seed;
    struct failure failure;
};

static void run_callers(struct caller *callers, size_t count, void *(*run)(void *))
{
    for (size_t i = 0; i < count; i++) {
        callers[i].seed = i;
        ck_assert_int_eq(pthread_create(&callers[i].thread, NULL, run, &callers[i]), 0);
    }
}

static void join_callers(struct caller *callers, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        pthread_join(callers[i].thread, NULL);
        assert_ok(failure_raise(&callers[i].failure));
    }
}

/* Short timeouts come first, so that they race with the answer. */
static cc_status make_request(uint64_t seed, uint64_t *data, size_t length)
{
    const cc_buffer *buffer = HOST_BUFFER(data, length * sizeof *data);
    for (size_t i = 0; i < length; i++) {
        data[i] = seed + i;
    }
    cc_future futures[2];
    TRY(cc_put(client, buffer, NULL, &futures[0]));
    TRY(cc_submit(client, TASK(.function = "mix", INPUT(futures[0]), .output_size = buffer->size),
                  &futures[1]));
    cc_status status = cc_get(client, futures[1], buffer, (double)(seed % 32) * 1e-4);
    TRY(status == CC_ERROR_TIMEOUT ? cc_get(client, futures[1], buffer, CC_FOREVER) : status);
    for (size_t i = 0; i < length; i++) {
        if (data[i] != mix_step(mix_start(0, 0, i), seed + i)) {
            return status_set(CC_ERROR_TASK, "element %zu is wrong", i);
        }
    }
    return cc_release_many(client, futures, 2);
}

static void *make_requests(void *argument)
{
    struct caller *caller = argument;
    size_t length = (caller->seed % 8 == 0 ? 80 * KIB : 4 * KIB) / sizeof(uint64_t);
    uint64_t *data = calloc(length, sizeof *data);
    cc_status status = data != NULL ? CC_OK : status_no_memory();
    for (size_t i = 0; status == CC_OK && i < 30; i++) {
        status = make_request(test_random(&caller->seed), data, length);
    }
    failure_capture(&caller->failure, status);
    free(data);
    return NULL;
}

START_TEST(many_threads_on_one_client_each_get_their_own_answers)
{
    static struct caller callers[64];
    run_callers(callers, COUNT_OF(callers), make_requests);
    join_callers(callers, COUNT_OF(callers));
    WAIT_UNTIL(count_objects() == 0);
}
END_TEST

enum { N_QUEUED = 2000 };
static cc_queue *shared_queue;
static atomic_int times_taken[N_QUEUED];

static void *take_a_quarter(void *argument)
{
    cc_status status = CC_OK;
    for (size_t i = 0; status == CC_OK && i < N_QUEUED / 4; i++) {
        cc_future future;
        void *times;
        status = cc_queue_next(shared_queue, CC_FOREVER, &future, &times);
        if (status == CC_OK) {
            atomic_fetch_add((atomic_int *)times, 1);
            status = cc_wait(client, future, 0);
        }
    }
    failure_capture(&((struct caller *)argument)->failure, status);
    return NULL;
}

START_TEST(threads_that_share_a_queue_take_each_future_once)
{
    static struct caller callers[4];
    assert_ok(cc_queue_create(client, &shared_queue));
    run_callers(callers, COUNT_OF(callers), take_a_quarter);
    for (size_t i = 0; i < N_QUEUED; i++) {
        assert_ok(cc_queue_add(shared_queue, SUBMIT(.function = "noop"), &times_taken[i]));
    }
    join_callers(callers, COUNT_OF(callers));
    for (size_t i = 0; i < N_QUEUED; i++) {
        ck_assert_int_eq(atomic_load(&times_taken[i]), 1);
    }
    cc_queue_destroy(shared_queue);
}
END_TEST

/* A client may be 64 MiB ahead, which is a few less than 1024 of these. */
enum { HEAVY_TASKS_THAT_FIT = 1024, HEAVY_TASKS_EACH = 600 };
static atomic_size_t n_submitted;

static bool is_weight_in_inputs;

/* The scheduler keeps a small object that was put until its readers have ended. */
static cc_status submit_heavy(cc_future *future)
{
    static const char weight[CC_MAX_ARGS_SIZE];
    if (!is_weight_in_inputs) {
        return cc_submit(client, TASK(.function = "noop", ARGS(&weight), ON(0)), future);
    }
    cc_buffer buffer = cc_host_buffer(weight, sizeof weight);
    cc_future input;
    TRY(cc_put(client, &buffer, NULL, &input));
    TRY(cc_submit(client, TASK(.function = "noop", INPUT(input), ON(0)), future));
    return cc_release(client, input);
}

static void *flood(void *argument)
{
    cc_status status = CC_OK;
    cc_future future = 0;
    for (size_t i = 0; status == CC_OK && i < HEAVY_TASKS_EACH; i++) {
        /* This must neither return the task's credit early nor lose it. */
        cc_release(client, future);
        status = submit_heavy(&future);
        atomic_fetch_add(&n_submitted, 1);
    }
    failure_capture(&((struct caller *)argument)->failure,
                    status == CC_OK ? cc_wait(client, future, CC_FOREVER) : status);
    return NULL;
}

START_TEST(a_client_that_outruns_the_cluster_waits_but_can_still_get_and_release)
{
    static struct caller callers[3];
    const struct gate_args *gate = new_gate(0);
    cc_future earlier = SUBMIT(.function = "mix", .output_size = LARGE, ON(1));
    stall(0, gate, 0);
    run_callers(callers, COUNT_OF(callers), flood);
    WAIT_UNTIL(count_unended_tasks() > HEAVY_TASKS_THAT_FIT - 16);
    expect_object(earlier, mixed(0, LARGE, NULL), LARGE);
    assert_ok(cc_release(client, earlier));
    WAIT_UNTIL(count_objects() == atomic_load(&n_submitted) + 1);
    ck_assert_uint_le(atomic_load(&n_submitted), HEAVY_TASKS_THAT_FIT);
    gate_open(gate->path);
    join_callers(callers, COUNT_OF(callers));
}
END_TEST

START_TEST(a_submit_or_put_that_waits_past_its_timeout_has_no_effect)
{
    const struct gate_args *gate = new_gate(0);
    stall(0, gate, 0);
    assert_ok(cc_set_submit_timeout(client, 0.001));
    cc_future last = 0;
    size_t n_accepted = 0;
    cc_status status;
    while ((status = submit_heavy(&last)) == CC_OK) {
        ck_assert_uint_lt(n_accepted++, HEAVY_TASKS_THAT_FIT);
    }
    assert_fails(status, CC_ERROR_TIMEOUT, "too far ahead");
    cc_buffer buffer = cc_host_buffer(temporary(LARGE), LARGE);
    cc_future input;
    assert_fails(cc_put_async(client, &buffer, NULL, &input), CC_ERROR_TIMEOUT, "too far ahead");
    ck_assert_uint_eq(count_objects(), n_accepted + 1);
    assert_ok(cc_set_submit_timeout(client, CC_FOREVER));
    assert_fails(
        cc_submit(client, TASK(.function = "noop", .flags = CC_TASK_SUBMIT_NO_WAIT), &input),
        CC_ERROR_TIMEOUT, "too far ahead");
    gate_open(gate->path);
    assert_ok(submit_heavy(&last));
    assert_ok(cc_wait(client, last, CC_FOREVER));
}
END_TEST

/* Each turn of the wait is a round trip, in which a client without credit would get further. */
START_TEST(the_inputs_that_the_scheduler_keeps_for_a_client_slow_it_too)
{
    static struct caller callers[3];
    const struct gate_args *gate = new_gate(0);
    is_weight_in_inputs = true;
    atomic_store(&n_submitted, 0);
    stall(0, gate, 0);
    run_callers(callers, COUNT_OF(callers), flood);
    size_t before = 0;
    WAIT_UNTIL(count_unended_tasks() > HEAVY_TASKS_THAT_FIT / 2);
    while (before != atomic_load(&n_submitted)) {
        before = atomic_load(&n_submitted);
        WAIT_UNTIL(count_unended_tasks() > before);
    }
    ck_assert_uint_le(before, HEAVY_TASKS_THAT_FIT);
    gate_open(gate->path);
    join_callers(callers, COUNT_OF(callers));
    is_weight_in_inputs = false;
}
END_TEST

/* Leaves objects on workers and at the scheduler, an actor, and a task that cannot start. */
static void leave_things_behind(const struct gate_args *gate, const struct gate_args *actors_end)
{
    cc_future actor;
    put(temporary(SMALL), SMALL);
    cc_future large = put(temporary(LARGE), LARGE);
    assert_ok(cc_create_actor(client, TASK(.function = "new_tally", ARGS(actors_end)), &actor));
    assert_ok(cc_wait(client, actor, CC_FOREVER));
    cc_future held = SUBMIT(.function = "stall", ARGS(gate), INPUT(large), NUMBER, ON(0));
    SUBMIT(.function = "mix", INPUT(held), NUMBER, ON(1));
    ck_assert_uint_ge(count_objects(), 5);
    gate_await_arrival(gate->path, 1);
}

START_TEST(a_clients_objects_and_actors_go_when_it_disconnects_or_is_killed)
{
    const struct gate_args *gate = new_gate(0);
    const struct gate_args *actors_end = new_gate(0);
    if (_i == 0) {
        leave_things_behind(gate, actors_end);
        fixture_disconnect();
    } else {
        fixture_disconnect(); /* A process with threads cannot go on after a fork. */
        pid_t child = fork();
        if (child == 0) {
            fixture_connect();
            leave_things_behind(gate, actors_end);
            raise(SIGKILL);
        }
        int status = 0;
        ck_assert_int_eq(waitpid(child, &status, 0), child);
        ck_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
    }
    gate_open(gate->path);
    fixture_connect();
    WAIT_UNTIL(count_objects() == 0);
    gate_pass(actors_end->path);
}
END_TEST

void add_load_cases(TCase *tests)
{
    tcase_add_test(tests, many_threads_on_one_client_each_get_their_own_answers);
    tcase_add_test(tests, threads_that_share_a_queue_take_each_future_once);
    tcase_add_test(tests, a_client_that_outruns_the_cluster_waits_but_can_still_get_and_release);
    tcase_add_test(tests, a_submit_or_put_that_waits_past_its_timeout_has_no_effect);
    tcase_add_test(tests, the_inputs_that_the_scheduler_keeps_for_a_client_slow_it_too);
    tcase_add_loop_test(tests, a_clients_objects_and_actors_go_when_it_disconnects_or_is_killed, 0,
                        2);
}
