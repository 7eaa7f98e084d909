/* fuzz_seeds writes the first inputs of the targets that take messages, into the folders `messages`
 * and `scheduler` of the working folder. They are made anew, so they follow the protocol. */
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/protocol/batch.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scheduler_input.h"

#define ID(count) (((uint64_t)CLIENT << ID_COUNT_BITS) + (count))
#define NUMBERS(...) \
    ((struct numbers){(const uint64_t[]){__VA_ARGS__}, COUNT_OF(((const uint64_t[]){__VA_ARGS__}))})

static const struct numbers none;
static struct batch seed;

static void save(const char *folder)
{
    static unsigned count;
    char path[64] = "";
    text_append(path, sizeof path, "%s/seed-%u", folder, count++);
    require(file_make_folder(folder) == CC_OK &&
            file_publish(path, seed.data, seed.size, FILE_REPLACE) == CC_OK);
    batch_clear(&seed);
}

/* To make room for the turn's byte, this adds the shortest message, which has two bytes, and
 * overwrites it. */
static void send_from(unsigned turn, struct message message)
{
    require(batch_add(&seed, &(struct message){.type = MESSAGE_HEARTBEAT}) == CC_OK);
    seed.data[--seed.size - 1] = (char)turn;
    require(batch_add(&seed, &message) == CC_OK);
}

static void submit(uint64_t count, struct numbers inputs, struct numbers workers, unsigned flags)
{
    struct task_extras extras = {.flags = flags};
    const char *function = flags > TASK_CONSUMES ? BLOCKING_FUNCTION : STREAM_FUNCTION;
    send_from(CLIENT,
              (struct message){MESSAGE_SUBMIT,
                               .submit = {ID(count), bytes_of_text(function), .inputs = inputs,
                                          .output_sizes = NUMBERS(MIB), .workers = workers,
                                          .extras = {&extras, flags != 0 ? sizeof extras : 0}}});
}

static void report(unsigned turn, enum message_type type, uint64_t count, cc_status status)
{
    send_from(turn, message_outcome(type, ID(count), status, bytes_of_text("why")));
}

static void tell(unsigned turn, enum message_type type, uint64_t count)
{
    send_from(turn, message_subject(type, ID(count)));
}

/* Leaves object 0 on two workers, and task 1 on the second of them. */
static void begin_chain(void)
{
    submit(0, none, none, 0);
    submit(1, NUMBERS(ID(0)), NUMBERS(SECOND_WORKER), 0);
    tell(WORKER, MESSAGE_DONE, 0);
    report(SECOND_WORKER, MESSAGE_FETCHED, 0, CC_OK);
}

static void write_losses(void)
{
    begin_chain();
    tell(CLIENT, MESSAGE_RELEASE, 0);
    tell(SECOND_WORKER, MESSAGE_DONE, 1);
    submit(2, NUMBERS(ID(1), ID(1)), none, TASK_CONSUMES);
    tell(CLIENT, MESSAGE_READ, 2);
    report(SECOND_WORKER | TURN_DROPS_CONNECTION, MESSAGE_FAULTED, 2, CC_ERROR_DEVICE);
    save("scheduler");

    begin_chain();
    tell(WORKER, MESSAGE_SURPLUS, 0);
    report(SECOND_WORKER, MESSAGE_LOST, 0, CC_ERROR_LOST);
    report(SECOND_WORKER, MESSAGE_FAILED, 1, CC_ERROR_LOST);
    tell(CLIENT | TURN_IS_VERY_LATE, MESSAGE_LOCATE, 0);
    tell(CLIENT, MESSAGE_CANCEL, 1);
    save("scheduler");
}

static void write_gangs(void)
{
    for (int fails = 0; fails <= 1; fails++) {
        for (uint64_t rank = 0; rank < 2; rank++) {
            send_from(CLIENT,
                      (struct message){MESSAGE_SUBMIT,
                                       .submit = {ID(rank), bytes_of_text(BLOCKING_FUNCTION),
                                                  .output_sizes = NUMBERS(MIB), .gang_size = 2,
                                                  .gang = rank != 0 ? ID(0) : 0}});
        }
        tell(WORKER, MESSAGE_READY, 0);
        tell(SECOND_WORKER, MESSAGE_READY, 1);
        tell(WORKER, MESSAGE_SECEDED, 0);
        tell(WORKER, MESSAGE_DONE, 0);
        if (fails) {
            report(SECOND_WORKER, MESSAGE_FAILED, 1, CC_ERROR_TASK);
            tell(WORKER, MESSAGE_ABORT, 0);
        } else {
            tell(SECOND_WORKER, MESSAGE_DONE, 1);
        }
        tell(SECOND_WORKER | TURN_DROPS_CONNECTION, MESSAGE_ABORT, 1);
        save("scheduler");
    }
}

static void write_retirement(void)
{
    submit(0, none, none, 0);
    submit(1, NUMBERS(ID(0)), none, 0);
    send_from(CLIENT, (struct message){MESSAGE_RETIRE, .question = {1, WORKER}});
    send_from(WORKER, (struct message){MESSAGE_STOLEN, .stolen = {ID(0), NUMBERS(ID(0), ID(1))}});
    send_from(WORKER | TURN_IS_LATE, (struct message){MESSAGE_STOLEN, .stolen = {ID(1)}});
    send_from(SECOND_WORKER,
              (struct message){MESSAGE_OUTPUT, .object = {ID(0), 8, bytes_of_text("m")}});
    send_from(SECOND_WORKER, message_subject(MESSAGE_IDLE, 2));
    save("scheduler");
}

static void write_puts_and_actors(void)
{
    send_from(CLIENT, (struct message){MESSAGE_PUT, .put = {ID(0), 3, bytes_of_text("put")}});
    send_from(CLIENT,
              (struct message){MESSAGE_PUT, .put = {ID(1), 2 * MAX_INLINE_SIZE, .n_replicas = 2}});
    report(WORKER, MESSAGE_FETCHED, 1, CC_OK);
    send_from(CLIENT, (struct message){MESSAGE_CHUNK, .chunk = {ID(1)}});
    send_from(WORKER, (struct message){MESSAGE_PULL, .chunk = {ID(1)}});
    submit(2, NUMBERS(ID(0)), NUMBERS(WORKER), TASK_MAKES_ACTOR);
    submit(3, NUMBERS(ID(1), ID(2)), none, TASK_IS_METHOD);
    submit(4, NUMBERS(ID(2)), none, TASK_IS_METHOD);
    tell(WORKER, MESSAGE_DONE, 2);
    report(WORKER, MESSAGE_FAILED, 3, CC_ERROR_LOST);
    save("scheduler");
}

/* Task 1 fails, and its input has been released, so only the lineage has both. */
static void write_inquiries(void)
{
    begin_chain();
    send_from(CLIENT, (struct message){MESSAGE_WHO_HAS, .question = {1, ID(0)}});
    send_from(CLIENT, (struct message){MESSAGE_INQUIRE, .question = {2, ID(1)}});
    tell(CLIENT, MESSAGE_RELEASE, 0);
    report(SECOND_WORKER, MESSAGE_FAILED, 1, CC_ERROR_TASK);
    send_from(CLIENT, (struct message){MESSAGE_RECALL, .question = {3, ID(1)}});
    const uint64_t failed = ID(1);
    send_from(CLIENT, (struct message){MESSAGE_TAKE_NEEDS,
                                       .acquire = {4, ID(2), 1, {&failed, sizeof failed}}});
    send_from(CLIENT, (struct message){MESSAGE_RESTART, .question = {5, WORKER}});
    send_from(CLIENT, (struct message){MESSAGE_CANCEL, .cancel = {ID(1), true}});
    save("scheduler");
}

/* The node that joins afterwards gets the property with its welcome. */
static void write_properties(void)
{
    const struct bytes name = bytes_of_text("name");
    send_from(CLIENT, (struct message){MESSAGE_PROPERTY, .property = {1, name, name}});
    send_from(OTHER_CLIENT | TURN_DROPS_CONNECTION,
              (struct message){MESSAGE_PROPERTY, .property = {1, name}});
    send_from(OTHER_CLIENT,
              (struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, ROLE_WORKER}});
    save("scheduler");
}

int main(void)
{
    for (enum message_type type = 0; type < MESSAGE_TYPE_COUNT; type++) {
        struct message message;
        memset(&message, 0, sizeof message);
        message.type = type;
        require(batch_add(&seed, &message) == CC_OK);
        save("messages");
        begin_chain();
        send_from(CLIENT, message);
        send_from(SECOND_WORKER, message);
        save("scheduler");
    }
    write_losses();
    write_gangs();
    write_retirement();
    write_puts_and_actors();
    write_inquiries();
    write_properties();
    return 0;
}
