/* Delivers batches of messages in order, each after a random latency, and traces them. */
#include "tests/simulator/wire.h"

#include "common/base/text.h"
#include "tests/simulator/sim_state.h"

struct packet {
    struct event arrival;
    struct wire *wire;
    uint64_t n_cuts;
    void *attachment;
    size_t size;
    char data[];
};

/* clang-format off */
#define NAME(type) [MESSAGE_##type] = #type
static const char *const names[MESSAGE_TYPE_COUNT] = {
    NAME(PEER), NAME(PEER_GONE), NAME(UNREACHABLE), NAME(READY), NAME(START), NAME(ABORT), NAME(SECEDE),
    NAME(SUBMIT), NAME(RUN), NAME(OUTPUT),
    NAME(DONE), NAME(FINISHED), NAME(FAILED), NAME(CANCEL), NAME(STEAL), NAME(STOLEN),
    NAME(IDLE), NAME(PUT), NAME(FETCH), NAME(STORE), NAME(FETCHED), NAME(READ), NAME(VALUE),
    NAME(LOCATE), NAME(LOCATION), NAME(RELEASE), NAME(LAST_USE), NAME(REQUEST), NAME(WITHDRAW),
    NAME(OBJECT), NAME(LOST), NAME(SURPLUS), NAME(KEEP), NAME(FAULTED),
    NAME(PULL), NAME(CHUNK), NAME(RETIRE), NAME(RESTART), NAME(REPLY), NAME(GOODBYE),
};
/* clang-format on */

static void describe_ids(char *text, size_t size, struct numbers ids)
{
    for (size_t i = 0; i < ids.count; i++) {
        text_append(text, size, " " ID_FORMAT, ID_PARTS(numbers_get(ids, i)));
    }
}

static void trace(const struct wire *wire, const struct message *message)
{
    char details[STATUS_MESSAGE_SIZE] = "";
    enum message_type type = message->type;
    if (type == MESSAGE_SUBMIT || type == MESSAGE_RUN) {
        describe_ids(details, sizeof details,
                     type == MESSAGE_RUN ? message->run.inputs : message->submit.inputs);
    } else if (type == MESSAGE_STOLEN) {
        describe_ids(details, sizeof details, message->stolen.tasks);
    } else if (type == MESSAGE_FETCH || type == MESSAGE_LOCATION) {
        text_append(details, sizeof details, " node %" PRIu64, message->placed.node);
    } else if (type == MESSAGE_FAILED || type == MESSAGE_FETCHED) {
        text_append(details, sizeof details, " %s %.*s",
                    cc_status_name((cc_status)message->outcome.status),
                    BYTES_FORMAT(message->outcome.text));
    }
    if (names[type] != NULL) {
        timeline_trace(&wire->sim->timeline, "%s > %s  %s " ID_FORMAT " :%s", wire->from, wire->to,
                       names[type], ID_PARTS(message->subject.id), details);
    }
}

static void arrive(struct event *event)
{
    struct packet *packet = CONTAINER_OF(event, struct packet, arrival);
    struct wire *wire = packet->wire;
    struct sim *sim = wire->sim;
    struct bytes rest = {packet->data, packet->size};
    while (rest.size != 0 && packet->n_cuts == wire->n_cuts) {
        struct message message;
        EXPECT_OK(&sim->timeline, batch_read(&rest, &message));
        if (sim->timeline.is_traced) {
            trace(wire, &message);
        }
        wire->deliver(wire, &message, packet->attachment);
    }
    timeline_free(packet);
}

int64_t wire_drain_time(const struct wire *wire)
{
    return MAX(wire->last_arrival + 1 - wire->sim->timeline.now, 0);
}

static void flush_with(struct wire *wire, void *attachment)
{
    struct timeline *timeline = &wire->sim->timeline;
    struct packet *packet = timeline_allocate(timeline, sizeof *packet + wire->unsent.size);
    *packet = (struct packet){
        .wire = wire, .n_cuts = wire->n_cuts, .attachment = attachment, .size = wire->unsent.size};
    bytes_copy(packet->data, batch_bytes(&wire->unsent));
    batch_reset(&wire->unsent);
    int64_t latency = sim_latency(wire->sim);
    latency = MAX(latency, wire_drain_time(wire));
    wire->last_arrival = timeline->now + latency;
    timeline_schedule(timeline, &packet->arrival, latency, arrive);
}

void wire_flush(struct wire *wire)
{
    if (wire->unsent.size != 0) {
        flush_with(wire, NULL);
    }
}

static void add(struct wire *wire, const struct message *message)
{
    EXPECT_OK(&wire->sim->timeline, batch_add(&wire->unsent, message));
    wire->sim->totals.n_messages[message->type]++;
}

void wire_post(struct wire *wire, const struct message *message)
{
    struct sim *sim = wire->sim;
    add(wire, message);
    if (wire->unsent.size >= BATCH_FULL_SIZE ||
        random_chance(&sim->timeline, sim->options.stall_percent)) {
        wire_flush(wire);
    }
}

void wire_send(struct wire *wire, const struct message *message, void *attachment)
{
    add(wire, message);
    flush_with(wire, attachment);
}

void wire_cut(struct wire *wire)
{
    wire->n_cuts++;
}

void wire_close(struct wire *wire)
{
    batch_clear(&wire->unsent);
}
