/* Looks at every ring for input, which takes no system call, and at the sockets through epoll.
 *
 * The wake-ups that were asked for before a sleep stay in force after it, so a quiet channel costs
 * only loads. Sending to a channel withdraws its request, because an answer is likely. */
#include "common/channel/channel_set.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/base/id_map.h"
#include "common/base/log.h"
#include "common/channel/handshake.h"
#include "common/os/close_on_fork.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

enum { EVENTS_AT_ONCE = 256 };

/* At the end, each channel with a backlog is waited for this long in its turn. */
#define LINGER_TURN MILLISECOND

struct member {
    struct channel *channel;
    uint64_t ticket;
};

struct channel_set {
    const char *folder;
    int listener;
    int epoll; /* An event points to its channel, or is NULL for the listener. */
    struct id_map by_ticket;
    struct member *members;
    size_t count;
    size_t capacity;
    size_t cursor; /* This member was looked at last. */
};

static cc_status watch(const struct channel_set *set, int fd, struct channel *channel)
{
    struct epoll_event event = {EPOLLIN, {.ptr = channel}};
    return epoll_ctl(set->epoll, EPOLL_CTL_ADD, fd, &event) == 0
               ? CC_OK
               : status_errno("cannot watch a socket");
}

static cc_status set_up(struct channel_set *set)
{
    set->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (set->epoll < 0) {
        return status_errno("cannot create an epoll instance");
    }
    TRY(handshake_listen(set->folder, &set->listener));
    close_on_fork_add(set, set->listener);
    return watch(set, set->listener, NULL);
}

cc_status channel_set_open(const char *folder, struct channel_set **set)
{
    struct channel_set *self = malloc(sizeof *self);
    if (self == NULL) {
        return status_no_memory();
    }
    *self = (struct channel_set){.folder = folder, .listener = -1};
    cc_status status = set_up(self);
    if (status != CC_OK) {
        channel_set_close(self, 0);
        return status;
    }
    *set = self;
    return CC_OK;
}

/* Closing the socket would leave it in the epoll set while a child that is starting holds it. */
static void remove_member(struct channel_set *set, size_t index)
{
    struct member member = set->members[index];
    set->members[index] = set->members[--set->count];
    id_map_remove(&set->by_ticket, member.ticket);
    epoll_ctl(set->epoll, EPOLL_CTL_DEL, channel_socket(member.channel), NULL);
    channel_destroy(member.channel);
}

/* The channels take turns, so that a peer that has stopped keeps no other from its backlog. */
static void remove_all_members(struct channel_set *set, int64_t deadline)
{
    while (set->count != 0) {
        for (size_t i = set->count; i-- > 0;) {
            struct channel *channel = set->members[i].channel;
            channel_linger(channel, MIN(deadline, clock_now() + LINGER_TURN));
            if (!channel_has_backlog(channel) || clock_now() >= deadline) {
                remove_member(set, i);
            }
        }
    }
}

void channel_set_close(struct channel_set *set, int64_t deadline)
{
    if (set == NULL) {
        return;
    }
    if (set->listener >= 0) {
        handshake_remove_socket(set->folder);
        close(set->listener);
        close_on_fork_remove_all(set);
    }
    remove_all_members(set, deadline);
    if (set->epoll >= 0) {
        close(set->epoll);
    }
    id_map_clear(&set->by_ticket);
    free(set->members);
    free(set);
}

static void take_offers(struct channel_set *set, bool (*admit)(void *, uint64_t), void *context)
{
    struct member offer;
    while (handshake_take_offer(set->listener, &offer.ticket, &offer.channel)) {
        if (offer.channel == NULL || channel_set_has(set, offer.ticket) ||
            array_reserve(&set->members, &set->capacity, set->count + 1) != CC_OK) {
            channel_destroy(offer.channel);
            continue;
        }
        set->members[set->count++] = offer;
        if (id_map_put(&set->by_ticket, offer.ticket, offer.channel) == CC_OK &&
            watch(set, channel_socket(offer.channel), offer.channel) == CC_OK &&
            admit(context, offer.ticket)) {
            channel_wake(offer.channel);
        } else {
            remove_member(set, set->count - 1);
        }
    }
}

void channel_set_poll(struct channel_set *set, bool (*admit)(void *context, uint64_t ticket),
                      void *context)
{
    struct epoll_event events[EVENTS_AT_ONCE];
    int count = epoll_wait(set->epoll, events, EVENTS_AT_ONCE, 0);
    for (int i = 0; i < count; i++) {
        if (events[i].data.ptr != NULL) {
            channel_read_socket(events[i].data.ptr);
        } else {
            take_offers(set, admit, context);
        }
    }
}

bool channel_set_has(const struct channel_set *set, uint64_t ticket)
{
    return id_map_get(&set->by_ticket, ticket) != NULL;
}

bool channel_set_send(struct channel_set *set, uint64_t ticket, struct bytes frame)
{
    struct channel *channel = id_map_get(&set->by_ticket, ticket);
    if (channel != NULL) {
        channel_want_wakeup(channel, false);
        channel_send(channel, frame);
    }
    return channel != NULL;
}

static void flush_backlog(struct channel *channel)
{
    if (channel_has_backlog(channel)) {
        channel_flush(channel);
    }
}

bool channel_set_receive(struct channel_set *set, uint64_t *ticket, struct bytes *frame)
{
    for (size_t i = 0; i < set->count; i++) {
        set->cursor = set->cursor + 1 < set->count ? set->cursor + 1 : 0;
        const struct member *member = &set->members[set->cursor];
        flush_backlog(member->channel);
        cc_status status = channel_receive(member->channel, frame);
        if (status == CC_OK && frame->size == 0) {
            continue;
        }
        *ticket = member->ticket;
        if (status != CC_OK) {
            if (status != CC_ERROR_CONNECTION) {
                log_warning("closed a connection: %s", cc_last_error());
            }
            remove_member(set, set->cursor);
        }
        return true;
    }
    return false;
}

bool channel_set_may_sleep(struct channel_set *set, int *fd)
{
    *fd = set->epoll;
    for (size_t i = 0; i < set->count; i++) {
        struct channel *channel = set->members[i].channel;
        flush_backlog(channel);
        channel_want_wakeup(channel, true);
        if (channel_has_input(channel)) {
            return false;
        }
    }
    return true;
}
