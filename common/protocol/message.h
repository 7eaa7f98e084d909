/* The messages between clients, workers and the scheduler.
 *
 * Every client and worker is a node, with a number that the scheduler never gives out twice. A
 * client takes ids from a range of its own, which makes them unique, and nothing else follows from
 * an id. A task with N outputs takes N ids in a row, and goes by the first. Between a client and
 * the scheduler an id names a reference to an object, and everywhere else the object itself. A
 * message only borrows its bytes. */
#pragma once

#include "common/base/bytes.h"
#include "common/base/macros.h"

#include <cudacluster/status.h>

#include <stdbool.h>
#include <stdint.h>

/* HELLO and GOODBYE keep their form in every version, so that a mismatch can be explained. */
enum { PROTOCOL_VERSION = 5 };

enum { ID_COUNT_BITS = 40, MAX_NODE = (1 << 24) - 1 };

/* Objects up to this size travel inside messages; larger ones go by UCX. */
#define MAX_INLINE_SIZE (64 * KIB)
#define MAX_CHUNK_SIZE MIB
#define MAX_PLUGIN_SIZE (256 * MIB)
#define MAX_FRAME_SIZE (512 * MIB)

/* A FUNCTION message with this id only says that an uploaded plugin has a function of that name,
 * whether or not the worker is going to offer it. */
#define FUNCTION_NAME_ONLY UINT64_MAX

/* This flag says that a function is part of the worker's program, and comes from no plugin. */
#define FUNCTION_BUILT_IN (UINT64_C(1) << 32)

/* This flag says that a function has a type of live value. */
#define FUNCTION_HAS_VALUES (UINT64_C(1) << 33)

/* This flag says that a function is faster if its scratch memory keeps its address. */
#define FUNCTION_KEEPS_SCRATCH (UINT64_C(1) << 40)

/* A node's ids lie from here up to the first id of the next node. The scheduler is node zero. */
static inline uint64_t node_first_id(uint32_t node)
{
    return (uint64_t)node << ID_COUNT_BITS;
}

/* Returns whether a node's range has `count` ids from `first` on. */
static inline bool node_has_ids(uint32_t node, uint64_t first, uint64_t count)
{
    uint64_t end = node_first_id(node) + ((UINT64_C(1) << ID_COUNT_BITS) - 1);
    return first >= node_first_id(node) && first <= end && count <= end - first;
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

/* An output has this size until its task has set one. */
#define SIZE_UNKNOWN UINT64_MAX

/* An object has a new attempt number, from zero on, each time that it is to be made again. Whoever
 * gets a message about an earlier attempt drops it. The numbers have 16 bits, and wrap around. */
static inline bool attempt_is_before(uint64_t attempt, uint64_t other)
{
    return (uint16_t)(attempt - other) > INT16_MAX;
}

/* A PULL with this offset tells a worker that the scheduler wants no more of the object. */
#define PULL_NO_MORE UINT64_MAX

/* The options that few tasks have. Plain tasks, of which there may be millions, carry none of
 * them. */
struct task_extras {
    enum {
        TASK_CONSUMES = 1,    /* The first output is the first input, which the submit releases. */
        TASK_MAKES_ACTOR = 2, /* The only output, which is empty, stands for an actor. */
        TASK_IS_METHOD = 4,   /* The last input is the actor, which the function does not see. */
        TASK_CANCELS_IF_UNUSED = 8,
        TASK_IS_IMMEDIATE = 256,    /* The task goes past the windows, and needs no slot. */
        TASK_PREFERS_WORKERS = 512, /* Others may run the task when none of its workers can. */
        TASK_STAYS_WITH_INPUTS = 1024,
        TASK_IS_IN_ORDER = 2048
    } flags;
    int16_t priority;
    uint16_t level; /* A task that another task has submitted is one level deeper than that. */
    uint32_t retries;
    uint32_t device; /* a cc_device, or zero for any */
    uint32_t grid[3];
    uint32_t block[3];
    uint64_t shared_memory_size;
    uint64_t deadline; /* the nanoseconds for which the task may run, or zero */
};

enum role { ROLE_CLIENT = 1, ROLE_WORKER = 2 };

/* What a worker's launcher knows of the process that had the worker's name before it. */
enum predecessor {
    PREDECESSOR_UNKNOWN, /* The worker has no launcher. */
    PREDECESSOR_CRASHED,
    PREDECESSOR_SOUND /* There was none, or it left in good order, or somebody sent it SIGKILL. */
};

/* A GOODBYE with this `id` tells a worker to restart at once. */
enum { GOODBYE_RESTART = 1 };

enum put_flags {
    PUT_WITHOUT_COPY = 1,
    /* The put's bytes wait for a stream, so no PULL comes until a worker has them. */
    PUT_BEHIND_STREAM = 2,
    PUT_ON_HOST = 4 /* The object is a host object. A STORE has this flag too. */
};

enum key_flags { KEY_IS_TRUSTED = 1 /* The key alone identifies the result. */ };

enum publish_flags { PUBLISH_REPLACES = 1 };

/* The reply to an `acquire` request has one of these, as a byte, for each object. */
enum acquired { ACQUIRED_NOTHING, ACQUIRED_OBJECT, ACQUIRED_ACTOR };

/* This is the reply to an INQUIRE. */
struct inquiry_reply {
    uint64_t size;
    uint64_t worker;
};

/* The reply to FIND_FUNCTIONS is the least `memory_limit` of any worker, as a number, and then one
 * of these for each name. */
struct found_function {
    uint64_t plugin; /* the upload in which the client's tasks find the function, or zero */
    /* This is equal for functions that the same workers have. It is zero if no worker has the
     * function, or if that is blocking or not repeatable. */
    uint64_t workers;
};

/* The reply to a RECALL starts with this. The task's workers and its arguments follow, and then its
 * function, its label and its resources, each with a NUL after it. */
struct recall_reply {
    struct task_extras extras;
    uint64_t output_size;
    uint64_t n_inputs;
    uint64_t n_references;
    uint64_t n_workers;
    uint64_t args_size;
    uint64_t n_outputs; /* If there are several, the task gives their sizes as it runs. */
    uint64_t output;    /* The object is the output with this index. */
};

/* Each type's comment gives its direction, between Client, Scheduler and Worker, and the member of
 * `struct message` that it uses. "C>S>W" goes from a client through the scheduler to a worker. */
enum message_type {
    MESSAGE_HELLO,     /* CW>S  hello */
    MESSAGE_GOODBYE,   /* CW<>S outcome: the last message, with the reason */
    MESSAGE_WELCOME,   /* S>CW  welcome */
    MESSAGE_HEARTBEAT, /* CW<>S */

    MESSAGE_ADDRESS,     /* CW>S  content: the sender's UCX address; a later one goes on as PEER */
    MESSAGE_FUNCTION,    /* W>S   function */
    MESSAGE_REGISTER,    /* W>S   registration: answered by a PEER for the worker itself */
    MESSAGE_PEER,        /* S>CW  peer: clients learn of all workers, workers of those they need */
    MESSAGE_PEER_GONE,   /* S>CW  outcome: a node has left */
    MESSAGE_UNREACHABLE, /* CW<>S outcome: UCX cannot reach this node; passed on to it */
    MESSAGE_ROUTE,       /* W>S   content: a node, and the transport that reaches it */
    MESSAGE_RELAY,       /* CW<>S relay: for a node that UCX cannot reach; passed on to it */

    MESSAGE_COLLECTIVE, /* by UCX chunk: what one member of a gang sends another, in that run */

    MESSAGE_MOVED,       /* W>S   content: the spans of transfers, spills and reloads */
    MESSAGE_CONSTRAINED, /* W>S   constrained: sent whenever it has changed */
    MESSAGE_STALLED,     /* S>W   tasks have seceded, and for a while no task has got on */
    MESSAGE_GPU_USE,     /* W>S   gpu_use */

    MESSAGE_DESCRIBE, /* C>S   subject: a request's number */
    MESSAGE_TRACE,    /* C>S   subject: span.h describes the reply */
    MESSAGE_SHUTDOWN, /* C>S   subject */
    MESSAGE_PLUGIN,   /* C>S>W plugin */
    MESSAGE_UNLOAD,   /* S>W   subject: a plugin that no task or actor needs any more */
    MESSAGE_WHO_HAS,  /* C>S   question: the reply's text is the holders, as numbers */
    MESSAGE_INQUIRE,  /* C>S   question: the reply's text is an inquiry_reply */
    MESSAGE_RECALL,   /* C>S   question: the reply's text describes the object's task */
    MESSAGE_RETIRE,   /* CW>S  question: its object is a worker; from a worker, it means itself */
    MESSAGE_RESTART,  /* C>S   question: its object is a worker, or zero for the whole cluster */
    MESSAGE_SCALE,    /* C>S   question: its object is how many workers the launcher is to keep */
    MESSAGE_PROPERTY, /* C>S>CW property: every node gets it, and its sender before the answer */
    MESSAGE_REPLY,    /* W>S>C outcome: answers any request of this group */

    MESSAGE_FIND_FUNCTIONS, /* C>S content: names, each with a NUL after it; answered by REPLY */
    MESSAGE_DROP_PLUGIN,    /* C>S content: the name of an upload that no new task is to use */

    /* A REPLY answers each of these too. */
    MESSAGE_EXPORT,     /* C>S share: the reply's text is the objects' own ids, as numbers */
    MESSAGE_DETACH,     /* C>S share */
    MESSAGE_PUBLISH,    /* C>S share */
    MESSAGE_UNPUBLISH,  /* C>S share, with only a name */
    MESSAGE_LIST_NAMES, /* C>S subject: the reply's text is the names, each with a NUL after it */
    MESSAGE_IMPORT,     /* C>S acquire, of objects by their own ids, as numbers */
    MESSAGE_LOOKUP,     /* C>S acquire, of a name's objects, unless they are more than `count` */
    MESSAGE_FIND_KEYS,  /* C>S acquire, of objects by their keys, each with a NUL after it */
    MESSAGE_TAKE_NEEDS, /* C>S acquire, of the inputs and references of one object's task */

    MESSAGE_READY,  /* W>S   subject: a gang's member has its inputs, its memory and a thread */
    MESSAGE_START,  /* S>W   subject: so have all other members */
    MESSAGE_ABORT,  /* S>W>S subject: stop the member; the worker answers at once, with the same */
    MESSAGE_SECEDE, /* S>W   subject: another member has seceded, so this one does too */

    MESSAGE_SUBMIT,   /* C>S   submit */
    MESSAGE_RUN,      /* S>W   run: answered by DONE, FAILED or STOLEN */
    MESSAGE_OUTPUT,   /* W>S   object: before DONE, where the task has set a size or metadata */
    MESSAGE_DONE,     /* W>S   done */
    MESSAGE_RAN,      /* W>S   done: before FAILED, where the task's function has failed */
    MESSAGE_SECEDED,  /* W>S   subject: the running task has given up its slot */
    MESSAGE_REJOINED, /* W>S   subject: the task has a slot again */
    MESSAGE_FINISHED, /* S>C   object: the object now exists */
    MESSAGE_FAILED,   /* any   outcome: of a task W>S, of a fetch S>W, else of an object */
    MESSAGE_FAULTED,  /* W>S   outcome: the task was in flight when the device or RAM gave out */
    MESSAGE_CANCEL,   /* C>S>W cancel: an object C>S, a task S>W */
    MESSAGE_STEAL,    /* S>W   subject: hand this task back if it has not started */
    MESSAGE_STOLEN,   /* W>S   stolen: answers every STEAL */
    MESSAGE_IDLE,     /* W>S   subject: after this many RUNs, all of its tasks wait for inputs */

    MESSAGE_PUT,      /* C>S   put */
    MESSAGE_FETCH,    /* S>W   placed: get the object from that node; answered by FETCHED */
    MESSAGE_STORE,    /* S>W   put: its value, or if that is large, none; answered by FETCHED */
    MESSAGE_PULL,     /* W<>S>C chunk, without bytes: asks for a part of an object or its backup */
    MESSAGE_CHUNK,    /* C>S<>W chunk: answers a PULL, once the object exists; empty on failure */
    MESSAGE_FETCHED,  /* W>S   outcome */
    MESSAGE_READ,     /* C>S>W subject: send the object as a VALUE once it exists, if it is small */
    MESSAGE_VALUE,    /* W>S>C content */
    MESSAGE_LOCATE,   /* C>S   subject: answered by LOCATION or FAILED */
    MESSAGE_LOCATION, /* S>C   placed */
    MESSAGE_RELEASE,  /* C>S>W subject: forget the object, and give up waiting for it */
    MESSAGE_LAST_USE, /* S>W   last_use: nothing but the tasks already sent will read the object */
    MESSAGE_LOST,     /* W>S   outcome: its replica is damaged; answered by RELEASE */
    MESSAGE_SURPLUS,  /* W>S   attempt: asks to drop a replica; answered by RELEASE or KEEP */
    MESSAGE_KEEP,     /* S>W   subject: the replica is still needed */
    MESSAGE_MEMORY,   /* W>S   memory: sent whenever it has changed */

    MESSAGE_SERIALIZE,  /* C>S>W subject: the object's bytes are wanted, and so its true size */
    MESSAGE_SERIALIZED, /* W>S   object: a live value has its bytes; clients get another FINISHED */
    MESSAGE_IMMOVABLE,  /* W>S>C outcome: a live value cannot be serialized */

    MESSAGE_REQUEST,  /* by UCX request: answered by OBJECT or FAILED, once it exists */
    MESSAGE_WITHDRAW, /* by UCX attempt: withdraws a REQUEST, as the task has moved or is redone */
    MESSAGE_OBJECT,   /* by UCX object, with the bytes as the payload unless there are none */

    MESSAGE_TYPE_COUNT
};

/* Each member that has an `id` starts with it, so `subject.id` reads it whatever the type. */
struct message {
    enum message_type type;
    union {
        struct {
            uint64_t id;
        } subject;
        struct message_attempt {
            uint64_t id;
            uint64_t attempt;
        } attempt;
        struct message_cancel {
            uint64_t id;
            uint64_t revokes; /* The reference fails even if its object has settled. */
        } cancel;
        struct message_content {
            uint64_t id;
            struct bytes bytes;
        } content;
        struct message_outcome {
            uint64_t id;
            uint64_t status; /* a cc_status */
            struct bytes text;
            uint64_t attempt; /* where it is about a worker's fetch or replica */
        } outcome;
        struct message_placed {
            uint64_t id;
            uint64_t size;
            uint64_t node;
            uint64_t object;    /* in a LOCATION, the id by which workers know the object */
            uint64_t is_client; /* in a FETCH, whether the node is the client that puts it */
            uint64_t attempt;
            uint64_t exists; /* in a FETCH, whether the node is a worker that has the object now */
        } placed;
        struct message_request {
            uint64_t id;
            uint64_t is_client; /* A client asks only for what exists, so it is never early. */
            uint64_t attempt;
        } request;
        struct message_share {
            uint64_t id; /* the request's number */
            struct numbers references;
            struct bytes name;
            uint64_t flags;  /* publish_flags */
            uint64_t holder; /* With this object, DETACH holds for as long as that one is in use. */
        } share;
        struct message_acquire {
            uint64_t id;    /* the request's number */
            uint64_t first; /* The new references take up to `count` ids from this one on. */
            uint64_t count;
            struct bytes wanted;
        } acquire;
        struct message_object {
            uint64_t id;
            uint64_t size;
            struct bytes metadata;
            uint64_t is_on_host; /* it is a host object */
            uint64_t is_live;    /* it is only a live value, and `size` is an estimate */
            uint64_t attempt;
        } object;
        struct message_question {
            uint64_t id; /* the request's number */
            uint64_t object;
        } question;
        struct message_last_use {
            uint64_t id;
            /* Tasks that the worker has failed with CC_ERROR_LOST are sent again, and may read the
             * object after all. So the worker ignores this message unless this number counts all
             * such tasks so far. */
            uint64_t n_reschedules;
        } last_use;
        struct message_chunk {
            uint64_t id;
            uint64_t offset;
            struct bytes bytes; /* MAX_CHUNK_SIZE of them, or all that are left */
        } chunk;
        struct message_relay {
            uint64_t id; /* the node that it is for */
            struct bytes head;
            struct bytes data;
        } relay;
        struct message_function {
            uint64_t id;    /* the worker's number for it, or FUNCTION_NAME_ONLY */
            uint64_t flags; /* cc_function_flags, FUNCTION_BUILT_IN and FUNCTION_HAS_VALUES */
            struct bytes name;
            uint64_t plugin; /* the id of the upload that it comes from, or zero */
        } function;
        struct message_stolen {
            uint64_t id; /* the task that the STEAL named */
            /* the named task and its local dependents, in rising order; or none */
            struct numbers tasks;
        } stolen;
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
            uint64_t uses_tcp;          /* objects may move by TCP even on loopback */
            uint64_t n_properties;      /* PROPERTY messages that follow at once */
            /* A node that can reach this address may move to a channel, with this ticket. */
            struct bytes local_address;
            uint64_t ticket;
        } welcome;
        struct message_registration {
            struct bytes name;
            struct bytes host;
            uint64_t device;        /* a cc_device */
            uint64_t memory_size;   /* the most that one task can have */
            uint64_t memory_limit;  /* where the worker starts to spill; at most `memory_size` */
            uint64_t n_threads;     /* for blocking functions */
            struct bytes resources; /* as in resources.h */
            struct bytes details;   /* a JSON object, for the status */
            uint64_t clock;         /* the worker's clock_identity() */
            uint64_t predecessor;   /* an enum predecessor */
            struct bytes public_address; /* for Dask's clients, or none */
        } registration;
        struct message_peer {
            uint64_t node;
            uint64_t device;
            struct bytes name;
            struct bytes host;
            struct bytes address; /* for UCX */
            struct bytes public_address;
        } peer;
        struct message_property {
            uint64_t id; /* the request's number */
            struct bytes name;
            struct bytes value;
        } property;
        struct message_plugin {
            uint64_t id;
            struct bytes name;
            struct bytes image;
            struct numbers needs; /* C>S: the earlier uploads whose functions this one calls */
        } plugin;
        struct message_submit {
            uint64_t id;
            struct bytes function;
            struct bytes args;
            struct numbers inputs;
            struct numbers output_sizes;
            struct numbers workers;
            struct bytes extras;    /* a task_extras, or none */
            struct bytes resources; /* as in resources.h */
            struct bytes label;
            struct bytes key;
            uint64_t key_flags;
            struct numbers references;
            uint64_t parent;    /* the running task that submits this one, or zero */
            uint64_t owner;     /* the `owner` in that task's RUN */
            uint64_t gang_size; /* for a member of a gang; they come in the order of their ranks */
            uint64_t gang;      /* the id of the first member, or zero for that one */
        } submit;
        struct message_run {
            uint64_t id;
            uint64_t function;
            struct bytes args;
            struct numbers inputs;
            struct numbers output_sizes;
            struct bytes extras;
            struct bytes resources;
            struct numbers unwanted; /* the outputs, in order, that a second run is to throw away */
            uint64_t owner;          /* The tasks of different owners take turns. */
            uint64_t attempt;        /* of the outputs */
            uint64_t
                actor_attempt;   /* A method for an earlier attempt of its actor is out of turn. */
            struct numbers gang; /* A member has these three, as in worker/interface/job.h. */
            uint64_t rank;
            uint64_t gang_run;
        } run;
        struct message_done {
            uint64_t id;
            uint64_t duration; /* nanoseconds */
            uint64_t start;    /* on the worker's clock */
        } done;
        struct message_constrained { /* the tasks that have their inputs, but cannot launch */
            uint64_t n_for_resource;
            uint64_t first_for_resource;
            uint64_t n_for_memory;
            uint64_t first_for_memory;
        } constrained;
        struct message_gpu_use {
            uint64_t percent; /* above 100 if it is not known */
            uint64_t used_bytes;
            uint64_t total_bytes; /* zero if nothing is known */
        } gpu_use;
        struct message_memory {
            uint64_t device_bytes; /* in blocks, in each tier: an object may be in several */
            uint64_t host_bytes;
            uint64_t disk_bytes;
            uint64_t spilled_bytes; /* of the objects that are not at their home */
            uint64_t pool_bytes;    /* taken from the device, now and at most */
            uint64_t peak_pool_bytes;
            uint64_t bytes_to_host; /* moved since the worker started */
            uint64_t bytes_to_disk;
            uint64_t bytes_reloaded;
            uint64_t borrowed_bytes; /* the part of `device_bytes` that is on loan */
            uint64_t outside_bytes;  /* of the GPU, in the process's other allocators */
        } memory;
        struct message_put {
            uint64_t id;
            uint64_t size;
            struct bytes value; /* all of the object, or none: then workers fetch it */
            struct numbers workers;
            struct bytes metadata;
            uint64_t n_replicas; /* replicas to maintain, unless it names workers; zero means one */
            uint64_t flags;      /* put_flags */
            struct bytes key;
            uint64_t attempt; /* in a STORE */
        } put;
    };
};

static inline struct task_extras task_extras_of(struct bytes extras)
{
    struct task_extras known = {0};
    bytes_copy(&known, (struct bytes){extras.data, MIN(extras.size, sizeof known)});
    return known;
}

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
