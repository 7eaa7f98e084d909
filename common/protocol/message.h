/* What clients, workers and the scheduler say to each other.
 *
 * Every client and worker is a node, with a number that the scheduler never gives out twice. A
 * client makes its own object ids: its number, then a count. A task with N outputs takes N ids in
 * a row, and goes by the first. A message only borrows its bytes. */
#ifndef PROTOCOL_MESSAGE_H
#define PROTOCOL_MESSAGE_H

#include "bytes.h"
#include "macros.h"

#include <cudacluster/status.h>

#include <stdint.h>

/* HELLO and GOODBYE keep their form in every version, so that a mismatch can be explained. */
enum { PROTOCOL_VERSION = 1 };

enum { ID_COUNT_BITS = 40, MAX_NODE = (1 << 24) - 1 };

/* Objects up to this size travel inside messages; larger ones go by UCX. */
#define MAX_INLINE_SIZE (64 * KIB)
#define MAX_PLUGIN_SIZE (256 * MIB)
#define MAX_FRAME_SIZE (512 * MIB)

static inline uint32_t id_owner(uint64_t id)
{
    return (uint32_t)(id >> ID_COUNT_BITS);
}

/* 64-bit numbers in a row, in the byte order of the machines that run CUDA, and not aligned. */
struct numbers {
    const void *data;
    size_t count;
};

static inline uint64_t numbers_get(struct numbers numbers, size_t index)
{
    uint64_t number;
    memcpy(&number, (const char *)numbers.data + index * sizeof number, sizeof number);
    return number;
}

enum role { ROLE_CLIENT = 1, ROLE_WORKER = 2 };

/* Each comment gives the direction, between Client, Scheduler and Worker, and the member. */
enum message_type {
    MESSAGE_HELLO,     /* CW>S  hello */
    MESSAGE_GOODBYE,   /* CW<>S outcome: the last message, with the reason */
    MESSAGE_WELCOME,   /* S>CW  welcome */
    MESSAGE_HEARTBEAT, /* CW<>S */

    MESSAGE_ADDRESS,     /* CW>S  content: the sender's UCX address */
    MESSAGE_FUNCTION,    /* W>S   content: the worker's number for a function, and its name */
    MESSAGE_REGISTER,    /* W>S   enrolment: answered by a PEER for the worker itself */
    MESSAGE_PEER,        /* S>CW  peer: clients hear of all workers, workers of those they need */
    MESSAGE_PEER_GONE,   /* S>CW  outcome: a node has left */
    MESSAGE_UNREACHABLE, /* CW<>S outcome: UCX cannot reach this node; passed on to it */
    MESSAGE_ROUTE,       /* W>S   content: a node, and the transport that reaches it */

    MESSAGE_DESCRIBE, /* C>S   subject: a request's number */
    MESSAGE_SHUTDOWN, /* C>S   subject */
    MESSAGE_PLUGIN,   /* C>S>W plugin */
    MESSAGE_REPLY,    /* W>S>C outcome: answers one of these three */

    MESSAGE_SUBMIT,   /* C>S   submit */
    MESSAGE_RUN,      /* S>W   run: answered by DONE or FAILED */
    MESSAGE_DONE,     /* W>S   done */
    MESSAGE_FINISHED, /* S>C   placed: the object exists */
    MESSAGE_FAILED,   /* any   outcome: of a task W>S, else of an object */

    MESSAGE_PUT,      /* C>S   put */
    MESSAGE_FETCH,    /* S>W   placed: get the object from that node; answered by FETCHED */
    MESSAGE_FETCHED,  /* W>S   outcome */
    MESSAGE_READ,     /* C>S>W subject: send this small object as a VALUE, once it exists */
    MESSAGE_VALUE,    /* any   content: S>W it is answered by FETCHED */
    MESSAGE_LOCATE,   /* C>S   subject: answered by LOCATION or FAILED */
    MESSAGE_LOCATION, /* S>C   placed */
    MESSAGE_RELEASE,  /* C>S>W subject: forget the object */
    MESSAGE_LAST_USE, /* S>W   subject: nothing but the tasks already sent will read the object */

    MESSAGE_WANT,   /* by UCX subject: answered by OBJECT or FAILED, once it exists */
    MESSAGE_OBJECT, /* by UCX subject, with the bytes as the payload unless there are none */

    MESSAGE_TYPE_COUNT
};

/* Each member that has an `id` starts with it, so `subject.id` reads it whatever the type. */
struct message {
    enum message_type type;
    union {
        struct {
            uint64_t id;
        } subject;
        struct message_content {
            uint64_t id;
            struct bytes bytes;
        } content;
        struct message_outcome {
            uint64_t id;
            uint64_t status; /* a cc_status */
            struct bytes text;
        } outcome;
        struct message_placed {
            uint64_t id;
            uint64_t size;
            uint64_t node;
        } placed;
        struct message_hello {
            uint64_t version;
            uint64_t role;
        } hello;
        struct message_welcome {
            uint64_t node;
            uint64_t cluster_token;
            uint64_t heartbeat_timeout; /* nanoseconds */
            struct bytes host;          /* the scheduler's IP address */
            uint64_t n_peers;           /* PEER messages that follow at once */
        } welcome;
        struct message_enrolment {
            struct bytes name;
            struct bytes host;
            uint64_t device; /* a cc_device */
            uint64_t memory_size;
            struct bytes details; /* a JSON object, for the status */
        } enrolment;
        struct message_peer {
            uint64_t node;
            uint64_t device;
            struct bytes name;
            struct bytes host;
            struct bytes address;
        } peer;
        struct message_plugin {
            uint64_t id;
            struct bytes name;
            struct bytes image;
        } plugin;
        struct message_submit {
            uint64_t id;
            struct bytes function;
            struct bytes args;
            struct numbers inputs;
            struct numbers output_sizes;
            struct numbers workers;
        } submit;
        struct message_run {
            uint64_t id;
            uint64_t function;
            struct bytes args;
            struct numbers inputs;
            struct numbers output_sizes;
        } run;
        struct message_done {
            uint64_t id;
            uint64_t duration; /* nanoseconds */
        } done;
        struct message_put {
            uint64_t id;
            uint64_t size;
            struct bytes value; /* all of the object, or none: then workers fetch it */
            struct numbers workers;
        } put;
    };
};

static inline struct message message_subject(enum message_type type, uint64_t id)
{
    return (struct message){type, .subject = {id}};
}

static inline struct message message_content(enum message_type type, uint64_t id,
                                             struct bytes bytes)
{
    return (struct message){type, .content = {id, bytes}};
}

static inline struct message message_outcome(enum message_type type, uint64_t id, cc_status status,
                                             struct bytes text)
{
    return (struct message){type, .outcome = {id, status, text}};
}

#endif
