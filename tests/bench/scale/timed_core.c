/* Feeds the messages of the simulated client and workers to the scheduler's core, and times the
 * core. */
#include "tests/bench/scale/timed_core.h"

#include "common/base/text.h"
#include "config/config.h"
#include "config/derived.h"
#include "scheduler/core/report_batch.h"

#include <cudacluster/function.h>

#include <stdlib.h>

enum { WORKERS_ON_A_HOST = 8 };
#define WORKER_MEMORY (64 * GIB)
#define OBJECT_SIZE MIB

static void on_send(void *context, uint64_t connection, const struct message *message)
{
    struct timed_core *timed = context;
    struct compact_message compact = {message->type, (uint32_t)connection, message->subject.id};
    if (message->type == MESSAGE_RUN) {
        compact.count = message->run.inputs.count;
        for (size_t i = 0; i < compact.count; i++) {
            compact.numbers[i] = numbers_get(message->run.inputs, i);
        }
    } else if (message->type == MESSAGE_FETCH) {
        compact.numbers[0] = message->placed.node;
    } else if (message->type == MESSAGE_VALUE) {
        bytes_copy(compact.numbers, message->content.bytes);
    } else if (message->type == MESSAGE_FAILED || message->type == MESSAGE_GOODBYE) {
        require(message->outcome.status == CC_OK, "%.*s", BYTES_FORMAT(message->outcome.text));
    }
    message_queue_add(&timed->outbox, compact);
}

static void on_hang_up(void *context, uint64_t connection)
{
    (void)context, (void)connection;
}

static void join_worker(struct scheduler_core *core, size_t index)
{
    char name[32] = "";
    char host[32] = "";
    text_append(name, sizeof name, "%zu", index);
    text_append(host, sizeof host, "host-%zu", index / WORKERS_ON_A_HOST);
    const struct message messages[] = {
        {MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_WORKER}},
        {MESSAGE_FUNCTION, .function = {.name = bytes_of_text(FUNCTION_NAME)}},
        {MESSAGE_REGISTER,
         .registration = {bytes_of_text(name), bytes_of_text(host), CC_DEVICE_CUDA, WORKER_MEMORY,
                          WORKER_MEMORY, .n_threads = 1, .details = bytes_of_text("{}")}},
    };
    for (size_t i = 0; i < COUNT_OF(messages); i++) {
        scheduler_core_receive(core, FIRST_WORKER_CONNECTION + index, &messages[i], 0);
    }
}

void timed_core_start(struct timed_core *timed, size_t n_workers)
{
    cc_config *defaults;
    require_ok(cc_config_create(&defaults));
    struct scheduler_core_options options = {
        .address = "simulated",
        .host = "head",
        .heartbeat_timeout = clock_span(defaults->heartbeat_timeout),
        .lineage_limit = config_size_bytes(defaults->lineage_limit, 0),
        /* Checkpoints are weighed, but none fits: the objects here have no bytes to copy. */
        .checkpoints = checkpoint_policy_default(OBJECT_SIZE - 1, UINT64_MAX),
        .allowed_failures = (unsigned)defaults->allowed_failures,
        .send = on_send,
        .hang_up = on_hang_up,
        .context = timed,
    };
    cc_config_destroy(defaults);
    *timed = (struct timed_core){0};
    require_ok(scheduler_core_create(&options, &timed->core));
    const struct message hello = {MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_CLIENT}};
    scheduler_core_receive(timed->core, CLIENT_CONNECTION, &hello, 0);
    for (size_t i = 0; i < n_workers; i++) {
        join_worker(timed->core, i);
    }
    require(scheduler_core_counts(timed->core).n_workers == n_workers, "not all workers joined");
}

void timed_core_stop(struct timed_core *timed)
{
    scheduler_core_destroy(timed->core, CC_OK);
    free(timed->inbox.items);
    free(timed->outbox.items);
}

static struct message expand(const struct compact_message *compact)
{
    static const uint64_t output_size = OBJECT_SIZE;
    switch (compact->type) {
    case MESSAGE_SUBMIT:
        return (struct message){MESSAGE_SUBMIT,
                                .submit = {compact->id, bytes_of_text(FUNCTION_NAME),
                                           .inputs = {compact->numbers, compact->count},
                                           .output_sizes = {&output_size, 1}}};
    case MESSAGE_DONE:
        return (struct message){MESSAGE_DONE, .done = {compact->id, compact->numbers[0]}};
    case MESSAGE_FETCHED:
        return message_outcome(MESSAGE_FETCHED, compact->id, CC_OK, (struct bytes){0});
    case MESSAGE_STOLEN:
        return (struct message){MESSAGE_STOLEN,
                                .stolen = {compact->id, {compact->returned, compact->count}}};
    case MESSAGE_VALUE:
        return message_content(MESSAGE_VALUE, compact->id,
                               (struct bytes){compact->numbers, sizeof *compact->numbers});
    default:
        return message_subject(compact->type, compact->id);
    }
}

static int64_t cpu_time(void)
{
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return used.tv_sec * SECOND + used.tv_nsec;
}

void timed_core_step(struct timed_core *timed)
{
    timed->now += TICK;
    struct report_batch reports = {.core = timed->core};
    int64_t start = cpu_time();
    for (size_t i = 0; i < timed->inbox.count; i++) {
        const struct compact_message *compact = &timed->inbox.items[i];
        struct message message = expand(compact);
        report_batch_receive(&reports, compact->connection, &message, timed->now);
        free(compact->returned);
    }
    report_batch_flush(&reports, timed->now);
    while (scheduler_core_dispatch(timed->core, timed->now) <= timed->now) {
    }
    timed->cpu_time += cpu_time() - start;
    timed->inbox.count = 0;
    require(!scheduler_core_counts(timed->core).is_out_of_memory, "the core is out of memory");
}
