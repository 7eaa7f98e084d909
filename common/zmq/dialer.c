/* Finds the scheduler, dials it until it answers with a WELCOME, and moves to a channel if it
 * can. */
#include "common/zmq/dialer.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/stopwatch.h"
#include "common/base/text.h"
#include "common/channel/handshake.h"
#include "common/os/network.h"

#include <libgen.h>
#include <poll.h>

/* A wait for the scheduler checks this often whether the scheduler file has changed, and whether it
 * is cancelled. */
enum { POLL_INTERVAL_MS = 20, LONGEST_REDIAL_MS = 250 };

#define PROMPT_ANSWER (500 * MILLISECOND)
/* A new scheduler may be about to replace a file that names an unreachable one. */
#define STALE_FILE_TIMEOUT (2 * SECOND)

#define HANDSHAKE_EVENTS \
    (ZMQ_EVENT_HANDSHAKE_SUCCEEDED | ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL | \
     ZMQ_EVENT_HANDSHAKE_FAILED_PROTOCOL | ZMQ_EVENT_HANDSHAKE_FAILED_AUTH)

static bool is_cancelled(const struct connection_options *options)
{
    return options->is_cancelled != NULL && atomic_load(options->is_cancelled);
}

static bool has_waited(struct stopwatch *wait, int64_t span)
{
    return stopwatch_read(wait, clock_now()) >= span;
}

/* A worker logs its wait visibly, because it waits for long and would otherwise seem to hang. */
static void log_wait(const struct connection_options *options, const char *how, const char *where,
                     const char *advice)
{
    log_write(options->role == ROLE_WORKER ? CC_LOG_INFO : CC_LOG_DEBUG,
              "waiting for the scheduler %s %s%s", how, where, advice);
}

static cc_status find_scheduler(const struct connection_options *options, struct stopwatch *wait,
                                struct contact *contact)
{
    int64_t limit = clock_span(options->timeout);
    for (bool is_first = true;; is_first = false) {
        if (is_cancelled(options)) {
            return status_set(CC_ERROR_CANCELLED, "the wait for the scheduler was given up");
        }
        cc_status status = contact_find(&options->source, contact);
        bool is_out_of_reach = status == CC_OK && options->source.address == NULL &&
                               contact_check_reach(contact) != CC_OK;
        if (is_out_of_reach) {
            status = CC_ERROR_CONNECTION;
            limit = MIN(limit, stopwatch_read(wait, clock_now()) + STALE_FILE_TIMEOUT);
        }
        if (status != CC_ERROR_CONNECTION || has_waited(wait, limit)) {
            return status;
        }
        if (is_first && !is_out_of_reach) {
            log_wait(options, "to write", options->source.scheduler_file, "");
        }
        poll(NULL, 0, POLL_INTERVAL_MS);
    }
}

static cc_status dial(struct dialer *dialer, const struct contact *contact)
{
    TRY(socket_open(&dialer->socket, ZMQ_DEALER, HANDSHAKE_EVENTS));
    void *socket = dialer->socket.handle;
    const char *address = contact_best_address(contact);
    text_copy(dialer->info.address, sizeof dialer->info.address, contact_address(contact));
    text_copy(dialer->info.host, sizeof dialer->info.host, contact->host);
    if (address == contact->tcp_address) {
        const struct key *key = &contact->key;
        zmq_setsockopt(socket, ZMQ_CURVE_SERVERKEY, key->public_half, sizeof key->public_half);
        zmq_setsockopt(socket, ZMQ_CURVE_PUBLICKEY, key->public_half, sizeof key->public_half);
        if (zmq_setsockopt(socket, ZMQ_CURVE_SECRETKEY, key->secret, sizeof key->secret) != 0) {
            return status_errno("libzmq cannot use CURVE");
        }
        socket_set(socket, ZMQ_IPV6, network_family(contact->host) == AF_INET6);
    }
    /* A scheduler that is stopped takes up the handshake when it goes on. */
    socket_set(socket, ZMQ_HANDSHAKE_IVL, 0);
    socket_set(socket, ZMQ_RECONNECT_IVL, POLL_INTERVAL_MS);
    socket_set(socket, ZMQ_RECONNECT_IVL_MAX, LONGEST_REDIAL_MS);
    if (zmq_connect(socket, address) != 0) {
        status_format_errno("cannot connect to %s", address);
        return CC_ERROR_CONFIG;
    }
    return CC_OK;
}

static cc_status keep_early(struct dialer *dialer, struct bytes batch)
{
    struct batch *early = &dialer->early;
    TRY(array_reserve(&early->data, &early->capacity, early->size + batch.size + 1));
    bytes_copy(early->data + early->size, batch);
    early->size += batch.size;
    return CC_OK;
}

/* Returns NULL if the scheduler is out of reach, or the offer cannot be made. */
static struct channel *offer_channel(const struct message_welcome *welcome)
{
    char address[CONTACT_ADDRESS_SIZE] = "";
    text_append(address, sizeof address, "%.*s", BYTES_FORMAT(welcome->local_address));
    const char *path = contact_local_path(address);
    if (path == NULL) {
        return NULL;
    }
    char folder[CONTACT_ADDRESS_SIZE];
    text_copy(folder, sizeof folder, path);
    struct channel *channel;
    if (handshake_offer(dirname(folder), welcome->ticket, &channel) != CC_OK) {
        log_debug("messages go by ZeroMQ: %s", cc_last_error());
    }
    return channel;
}

/* Sets `info.node` if the batch is the scheduler's welcome, and then offers a channel. */
static cc_status read_welcome(struct dialer *dialer, struct bytes batch)
{
    struct message message;
    cc_status status = batch_read(&batch, &message);
    struct connection_info *info = &dialer->info;
    if (status == CC_OK && message.type == MESSAGE_GOODBYE) {
        status = message.outcome.status != CC_OK ? CC_ERROR_PROTOCOL : CC_ERROR_CONNECTION;
        return status_set(status, "the scheduler at %s refused us: %.*s", info->address,
                          BYTES_FORMAT(message.outcome.text));
    }
    if (status != CC_OK || message.type != MESSAGE_WELCOME) {
        return status_set(CC_ERROR_PROTOCOL, "%s is not a cudacluster scheduler", info->address);
    }
    info->node = (uint32_t)message.welcome.node;
    info->cluster_token = message.welcome.cluster_token;
    info->heartbeat_timeout = (int64_t)message.welcome.heartbeat_timeout;
    info->n_peers = message.welcome.n_peers;
    info->n_properties = message.welcome.n_properties;
    info->uses_tcp = message.welcome.uses_tcp != 0;
    char advertised[CONTACT_HOST_SIZE] = "";
    text_append(advertised, sizeof advertised, "%.*s", BYTES_FORMAT(message.welcome.host));
    if (contact_prefers_advertised(info->host, advertised)) {
        text_copy(info->host, sizeof info->host, advertised);
    }
    dialer->early.size = 0;
    TRY(keep_early(dialer, batch));
    dialer->channel = offer_channel(&message.welcome);
    return CC_OK;
}

/* Returns whether the socket or its monitor has something, after a short wait at most. */
static bool await_socket(const struct socket *socket)
{
    zmq_pollitem_t items[] = {{.socket = socket->handle, .events = ZMQ_POLLIN},
                              {.socket = socket->monitor, .events = ZMQ_POLLIN}};
    return zmq_poll(items, COUNT_OF(items), POLL_INTERVAL_MS) > 0;
}

static void drop_channel(struct dialer *dialer)
{
    channel_destroy(dialer->channel);
    dialer->channel = NULL;
}

/* Reads what the scheduler sent by ZeroMQ before it accepted the channel. An empty frame ends that,
 * and the socket is then closed. If the socket breaks first, the connection stays on it. */
static cc_status read_up_to_switch(struct dialer *dialer)
{
    dialer->is_broken = socket_has_hung_up(&dialer->socket);
    for (struct bytes batch; socket_receive(&dialer->socket, &batch);) {
        if (batch.size == 0) {
            socket_close(&dialer->socket, 0);
            return CC_OK;
        }
        TRY(keep_early(dialer, batch));
    }
    if (dialer->is_broken) {
        drop_channel(dialer);
    }
    return CC_OK;
}

/* Waits until the connection has only its channel or only its socket. Makes `info.node` zero if
 * the wait is given up. */
static cc_status settle_offer(struct dialer *dialer, const struct connection_options *options,
                              struct stopwatch *wait, int64_t timeout)
{
    enum handshake_answer answer = HANDSHAKE_PENDING;
    while (dialer->channel != NULL && dialer->socket.context != NULL) {
        bool has_news;
        if (answer == HANDSHAKE_PENDING) {
            answer = handshake_await_answer(dialer->channel, POLL_INTERVAL_MS);
            has_news = answer != HANDSHAKE_PENDING;
        } else {
            has_news = await_socket(&dialer->socket);
            TRY(has_news ? read_up_to_switch(dialer) : CC_OK);
        }
        if (!has_news && (has_waited(wait, timeout) || is_cancelled(options))) {
            dialer->info.node = 0;
            drop_channel(dialer);
        } else if (answer == HANDSHAKE_REFUSED) {
            drop_channel(dialer);
        }
    }
    return CC_OK;
}

static cc_status send_hello(struct dialer *dialer, enum role role)
{
    struct batch batch = {0};
    TRY(batch_add(&batch, &(struct message){MESSAGE_HELLO, .hello = {PROTOCOL_VERSION, role}}));
    bool is_sent = socket_send(dialer->socket.handle, batch_bytes(&batch), 0);
    if (!is_sent) {
        status_format_errno("cannot send to %s", dialer->info.address);
    }
    batch_clear(&batch);
    return is_sent ? CC_OK : CC_ERROR_CONNECTION;
}

/* A scheduler with another key cannot read our greeting, and just hangs up. So would one that is
 * exiting, but not several times in a row. */
static cc_status follow_handshake(struct dialer *dialer, enum role role, int *hang_ups)
{
    enum { HANG_UPS_OF_A_REFUSAL = 3 };
    int event;
    int value;
    while ((event = socket_next_event(&dialer->socket, &value)) != 0) {
        if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) {
            *hang_ups = 0;
            TRY(send_hello(dialer, role));
        } else if (event == ZMQ_EVENT_DISCONNECTED
                       ? ++*hang_ups == HANG_UPS_OF_A_REFUSAL
                       : event != ZMQ_EVENT_HANDSHAKE_FAILED_NO_DETAIL) {
            return status_set(CC_ERROR_ACCESS,
                              "%s refused our key, or is no cudacluster scheduler: use its "
                              "scheduler file, or a copy of its key_file",
                              dialer->info.address);
        }
    }
    return CC_OK;
}

static bool has_moved(const struct connection_options *options, const struct contact *contact)
{
    struct contact present;
    return options->source.scheduler_file != NULL &&
           contact_find(&options->source, &present) == CC_OK &&
           memcmp(&present, contact, sizeof present) != 0;
}

/* Leaves `info.node` zero if the attempt came to nothing, and another is worth making. */
static cc_status attempt(struct dialer *dialer, const struct connection_options *options,
                         const struct contact *contact, struct stopwatch *wait)
{
    TRY(dial(dialer, contact));
    struct socket *socket = &dialer->socket;
    int hang_ups = 0;
    int64_t overdue = clock_now() + PROMPT_ANSWER;
    int64_t timeout =
        MIN(wait->elapsed + clock_span(options->attempt_timeout), clock_span(options->timeout));
    do {
        if (!await_socket(socket) && (has_waited(wait, timeout) || has_moved(options, contact))) {
            return CC_OK;
        }
        struct bytes batch;
        if (socket_receive(socket, &batch)) {
            TRY(read_welcome(dialer, batch));
            return settle_offer(dialer, options, wait, timeout);
        }
        TRY(follow_handshake(dialer, options->role, &hang_ups));
        if (!dialer->has_logged_wait && clock_now() >= overdue) {
            dialer->has_logged_wait = true;
            log_wait(options, "at", dialer->info.address,
                     contact_explain_silence(&options->source, contact));
        }
    } while (!is_cancelled(options));
    return CC_OK;
}

cc_status dialer_connect(struct dialer *dialer, const struct connection_options *options)
{
    struct stopwatch wait = stopwatch_start(clock_span(options->timeout), clock_now());
    struct contact contact;
    do {
        socket_close(&dialer->socket, 0);
        TRY(find_scheduler(options, &wait, &contact));
        TRY(attempt(dialer, options, &contact, &wait));
        if (dialer->info.node != 0) {
            return CC_OK;
        }
    } while (!has_waited(&wait, clock_span(options->timeout)));
    return status_set(CC_ERROR_CONNECTION, "no scheduler answered at %s within %g s%s",
                      dialer->info.address, options->timeout,
                      contact_explain_silence(&options->source, &contact));
}

void dialer_clear(struct dialer *dialer)
{
    socket_close(&dialer->socket, 0);
    drop_channel(dialer);
    batch_clear(&dialer->early);
}
