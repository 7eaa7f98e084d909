/* Matches messages to receives by their run, their sender and their offset in its stream. A small
 * send travels in the headers of one or more messages, and a large one as a message's payload. */
#include "worker/collectives/mailbox.h"

#include "common/base/array.h"
#include "common/base/clock.h"
#include "common/os/thread.h"

#include <stdlib.h>

/* This leaves room in a header for the message's other fields. */
enum { FRAGMENT_SIZE = TRANSPORT_MAX_HEADER - 48 };

/* A message with this offset says that its sender's function has returned. */
#define END_OF_STREAM UINT64_MAX

#define LONGEST_STOP SECOND

struct mailbox_partner {
    uint32_t node;
    enum partner_state { PARTNER_PRESENT, PARTNER_RETURNED, PARTNER_LOST } state;
    uint64_t n_sent; /* Only the member uses these two, which count the bytes posted. */
    uint64_t n_expected;
};

struct mailbox_post {
    struct mailbox_partner *partner;
    bool is_send;
    char *data;
    size_t size;
    uint64_t offset;
    size_t n_missing; /* No message has come for so many bytes of a receive. */
};

struct arrival {
    struct list link;
    uint32_t node;
    uint64_t run;
    uint64_t offset;
    size_t size;
    struct transport_payload *offer; /* Without an offer, the bytes are at `data`. */
    const void *data;
};

void mailbox_set_init(struct mailbox_set *set, const struct mailbox_owner *owner)
{
    *set = (struct mailbox_set){.owner = *owner};
    list_init(&set->open);
    list_init(&set->early);
}

void mailbox_set_clear(struct mailbox_set *set)
{
    LIST_FOR_EACH (node, &set->early) {
        free(CONTAINER_OF(node, struct arrival, link));
    }
}

void mailbox_clear(struct mailbox *mailbox)
{
    free(mailbox->partners);
    free(mailbox->posts);
}

cc_status mailbox_open(struct mailbox *mailbox, struct mailbox_set *set, struct gang_run *run)
{
    TRY(array_reserve(&mailbox->partners, &mailbox->partners_capacity, run->size));
    TRY(array_reserve(&mailbox->posts, &mailbox->posts_capacity,
                      MAILBOX_POSTS_PER_RANK * run->size));
    for (size_t rank = 0; rank < run->size; rank++) {
        mailbox->partners[rank] = (struct mailbox_partner){(uint32_t)run->nodes[rank]};
    }
    mailbox->set = set;
    mailbox->run = run;
    mailbox->is_refusing = false;
    mailbox->n_posted = 0;
    list_append(&set->open, &mailbox->link);
    set->last_opened_run = run->number;
    return CC_OK;
}

void mailbox_post_send(struct mailbox *mailbox, size_t rank, const void *data, size_t size)
{
    struct mailbox_partner *partner = &mailbox->partners[rank];
    if (size != 0) {
        mailbox->posts[mailbox->n_posted++] =
            (struct mailbox_post){partner, true, (char *)data, size, partner->n_sent};
        partner->n_sent += size;
    }
}

void mailbox_post_receive(struct mailbox *mailbox, size_t rank, void *data, size_t size)
{
    struct mailbox_partner *partner = &mailbox->partners[rank];
    if (size != 0) {
        mailbox->posts[mailbox->n_posted++] =
            (struct mailbox_post){partner, false, data, size, partner->n_expected, size};
        partner->n_expected += size;
    }
}

static size_t rank_of(const struct mailbox *mailbox, const struct mailbox_partner *partner)
{
    return (size_t)(partner - mailbox->partners);
}

/* The gang may well succeed in another run, so a failure of the transport counts as a loss. */
static void check_transport(struct mailbox *mailbox, const struct mailbox_partner *partner,
                            cc_status status)
{
    if (status != CC_OK) {
        gang_run_abort(mailbox->run, status_wrap(CC_ERROR_LOST, "cannot reach rank %zu",
                                                 rank_of(mailbox, partner)));
    }
}

/* The posts belong to the member again once it sees that the mailbox is not busy. */
static void wake_if_done(struct mailbox *mailbox)
{
    if (mailbox->n_unmatched == 0 && mailbox->n_transfers == 0) {
        mailbox->n_started = 0;
        atomic_store(&mailbox->is_busy, false);
        doorbell_ring(&mailbox->run->bell);
    }
}

static cc_status send_message(const struct mailbox_set *set, uint32_t node,
                              struct message_chunk chunk, struct mailbox_post *payload)
{
    return peer_network_send(
        set->owner.network, node, &(struct message){MESSAGE_COLLECTIVE, .chunk = chunk},
        payload != NULL ? &(struct transport_buffer){payload->data, payload->size} : NULL, payload);
}

static cc_status start_send(struct mailbox *mailbox, struct mailbox_post *post)
{
    uint32_t node = post->partner->node;
    if (post->size > MAILBOX_EAGER_SIZE) {
        TRY(send_message(mailbox->set, node,
                         (struct message_chunk){mailbox->run->number, post->offset}, post));
        mailbox->n_transfers++;
        return CC_OK;
    }
    for (size_t sent = 0; sent < post->size; sent += FRAGMENT_SIZE) {
        struct bytes fragment = {post->data + sent, MIN(post->size - sent, FRAGMENT_SIZE)};
        TRY(send_message(
            mailbox->set, node,
            (struct message_chunk){mailbox->run->number, post->offset + sent, fragment}, NULL));
    }
    return CC_OK;
}

static bool fits(const struct mailbox_post *post, const struct arrival *arrival)
{
    return post->n_missing != 0 && post->partner->node == arrival->node &&
           arrival->size <= post->n_missing && arrival->offset >= post->offset &&
           arrival->offset - post->offset <= post->size - arrival->size;
}

/* Returns whether a receive has taken the arrival. */
static bool deliver(struct mailbox *mailbox, const struct arrival *arrival)
{
    for (size_t i = 0; arrival->run == mailbox->run->number && i < mailbox->n_started; i++) {
        struct mailbox_post *post = &mailbox->posts[i];
        if (!fits(post, arrival)) {
            continue;
        }
        struct transport_buffer place = {post->data + (arrival->offset - post->offset),
                                         arrival->size};
        if (arrival->offer != NULL) {
            cc_status status = transport_receive(mailbox->set->owner.network->transport,
                                                 arrival->offer, &place, post);
            mailbox->n_transfers += status == CC_OK;
            check_transport(mailbox, post->partner, status);
        } else {
            bytes_copy(place.data, (struct bytes){arrival->data, arrival->size});
        }
        post->n_missing -= arrival->size;
        mailbox->n_unmatched -= post->n_missing == 0;
        return true;
    }
    return false;
}

/* A partner's absence matters only while something is expected of it. */
static void check_partners(struct mailbox *mailbox)
{
    for (size_t i = 0; i < mailbox->n_started; i++) {
        const struct mailbox_post *post = &mailbox->posts[i];
        size_t rank = rank_of(mailbox, post->partner);
        if (post->n_missing != 0 && post->partner->state != PARTNER_PRESENT) {
            gang_run_abort(
                mailbox->run,
                post->partner->state == PARTNER_LOST
                    ? status_set(CC_ERROR_LOST, "the connection to rank %zu has failed", rank)
                    : status_set(CC_ERROR_ARGUMENT,
                                 "rank %zu has returned without joining this operation", rank));
        }
    }
}

static void start_posts(struct mailbox *mailbox)
{
    mailbox->n_started = mailbox->n_posted;
    for (size_t i = 0; i < mailbox->n_started; i++) {
        struct mailbox_post *post = &mailbox->posts[i];
        if (post->is_send) {
            check_transport(mailbox, post->partner, start_send(mailbox, post));
        } else {
            mailbox->n_unmatched++;
        }
    }
    LIST_FOR_EACH (node, &mailbox->set->early) {
        struct arrival *arrival = CONTAINER_OF(node, struct arrival, link);
        if (deliver(mailbox, arrival)) {
            list_remove(node);
            free(arrival);
        }
    }
    check_partners(mailbox);
    atomic_store(&mailbox->is_busy, true);
    wake_if_done(mailbox);
}

void mailbox_start(struct mailbox *mailbox)
{
    if (mailbox->n_posted == 0) {
        return;
    }
    const struct mailbox_owner *owner = &mailbox->set->owner;
    owner->lock(owner->context);
    if (!atomic_load(&mailbox->run->is_aborted)) {
        start_posts(mailbox);
    }
    owner->unlock(owner->context);
    doorbell_ring(owner->bell);
    mailbox->n_posted = 0;
}

static bool must_wait(struct mailbox *mailbox, bool ends_at_abort)
{
    return atomic_load(&mailbox->is_busy) &&
           !(ends_at_abort && atomic_load(&mailbox->run->is_aborted));
}

static void await_posts(struct mailbox *mailbox, bool ends_at_abort)
{
    struct gang_run *run = mailbox->run;
    for (int64_t spin_until = clock_now() + run->spin_span; must_wait(mailbox, ends_at_abort);) {
        if (clock_now() < spin_until) {
            thread_relax();
            continue;
        }
        doorbell_arm(&run->bell);
        if (must_wait(mailbox, ends_at_abort)) {
            doorbell_sleep(&run->bell, NULL, 0, CLOCK_NEVER);
        }
        doorbell_disarm(&run->bell);
    }
}

/* If the answer cannot be sent, the sender sees the connection fail. */
static void refuse(struct mailbox_set *set, const struct arrival *arrival, bool answers)
{
    if (arrival->offer != NULL) {
        transport_decline(set->owner.network->transport, arrival->offer);
    }
    if (answers) {
        send_message(set, arrival->node, (struct message_chunk){arrival->run, END_OF_STREAM}, NULL);
    }
}

static struct mailbox *find_mailbox(const struct mailbox_set *set, uint64_t run)
{
    LIST_FOR_EACH (node, &set->open) {
        struct mailbox *mailbox = CONTAINER_OF(node, struct mailbox, link);
        if (mailbox->run->number == run) {
            return mailbox;
        }
    }
    return NULL;
}

/* Returns whether it has refused the arrival, as one that no member is going to take. */
static bool refuse_if_late(struct mailbox_set *set, const struct arrival *arrival)
{
    const struct mailbox *mailbox = find_mailbox(set, arrival->run);
    bool is_late = mailbox != NULL ? mailbox->is_refusing : arrival->run <= set->last_opened_run;
    if (is_late) {
        refuse(set, arrival, mailbox == NULL && arrival->run != set->last_failed_run);
    }
    return is_late;
}

static void refuse_late_arrivals(struct mailbox_set *set)
{
    LIST_FOR_EACH (node, &set->early) {
        struct arrival *arrival = CONTAINER_OF(node, struct arrival, link);
        if (!set->is_stopped && refuse_if_late(set, arrival)) {
            list_remove(node);
            free(arrival);
            doorbell_ring(set->owner.bell);
        }
    }
}

static void cancel_receives(struct mailbox *mailbox)
{
    mailbox->is_refusing = true;
    mailbox->n_started = mailbox->n_unmatched = 0;
    refuse_late_arrivals(mailbox->set);
    wake_if_done(mailbox);
}

/* Transfers that have begun cannot be cancelled. They end soon, since each peer either takes part
 * in the operation, refuses them, or loses its connection. */
cc_status mailbox_wait(struct mailbox *mailbox)
{
    await_posts(mailbox, true);
    if (!atomic_load(&mailbox->run->is_aborted)) {
        return CC_OK;
    }
    const struct mailbox_owner *owner = &mailbox->set->owner;
    owner->lock(owner->context);
    cancel_receives(mailbox);
    owner->unlock(owner->context);
    await_posts(mailbox, false);
    return gang_run_check(mailbox->run);
}

void mailbox_close(struct mailbox *mailbox, bool has_succeeded)
{
    list_remove(&mailbox->link);
    if (!has_succeeded) {
        mailbox->set->last_failed_run = mailbox->run->number;
    }
    refuse_late_arrivals(mailbox->set);
}

static void note_absence(struct mailbox *mailbox, uint32_t node, enum partner_state state)
{
    size_t rank = gang_run_rank_of(mailbox->run, node);
    if (rank < mailbox->run->size && mailbox->partners[rank].state == PARTNER_PRESENT) {
        mailbox->partners[rank].state = state;
        check_partners(mailbox);
    }
}

static cc_status keep(struct mailbox_set *set, const struct arrival *arrival)
{
    struct bytes data = {arrival->data, arrival->offer == NULL ? arrival->size : 0};
    struct arrival *kept = malloc(sizeof *kept + data.size);
    if (kept == NULL) {
        refuse(set, arrival, false);
        return status_no_memory();
    }
    *kept = *arrival;
    kept->data = kept + 1;
    bytes_copy(kept + 1, data);
    list_append(&set->early, &kept->link);
    return CC_OK;
}

cc_status mailbox_set_handle_message(struct mailbox_set *set, uint32_t node,
                                     const struct message_chunk *chunk,
                                     struct transport_payload *offer, size_t offer_size)
{
    struct arrival arrival = {.node = node,
                              .run = chunk->id,
                              .offset = chunk->offset,
                              .size = offer != NULL ? offer_size : chunk->bytes.size,
                              .offer = offer,
                              .data = chunk->bytes.data};
    struct mailbox *mailbox = find_mailbox(set, arrival.run);
    if (chunk->offset == END_OF_STREAM && offer == NULL) {
        if (mailbox != NULL) {
            note_absence(mailbox, node, PARTNER_RETURNED);
        }
    } else if (mailbox != NULL && deliver(mailbox, &arrival)) {
        wake_if_done(mailbox);
    } else if (!refuse_if_late(set, &arrival)) {
        return keep(set, &arrival);
    }
    return CC_OK;
}

bool mailbox_set_end_transfer(struct mailbox_set *set, void *token, cc_status status)
{
    const struct mailbox_post *post = token;
    LIST_FOR_EACH (node, &set->open) {
        struct mailbox *mailbox = CONTAINER_OF(node, struct mailbox, link);
        if ((uintptr_t)post - (uintptr_t)mailbox->posts < mailbox->posts_capacity * sizeof *post) {
            check_transport(mailbox, post->partner, status);
            mailbox->n_transfers--;
            wake_if_done(mailbox);
            return true;
        }
    }
    return false;
}

void mailbox_set_lose_peer(struct mailbox_set *set, uint32_t node)
{
    LIST_FOR_EACH (link, &set->open) {
        note_absence(CONTAINER_OF(link, struct mailbox, link), node, PARTNER_LOST);
    }
}

void mailbox_set_stop(struct mailbox_set *set)
{
    int64_t deadline = clock_now() + LONGEST_STOP;
    LIST_FOR_EACH (node, &set->open) {
        cancel_receives(CONTAINER_OF(node, struct mailbox, link));
    }
    LIST_FOR_EACH (node, &set->open) {
        const struct mailbox *mailbox = CONTAINER_OF(node, struct mailbox, link);
        while (mailbox->n_transfers != 0 && clock_now() < deadline) {
            transport_progress(set->owner.network->transport);
            thread_relax();
        }
    }
    set->is_stopped = true;
    LIST_FOR_EACH (node, &set->open) {
        struct mailbox *mailbox = CONTAINER_OF(node, struct mailbox, link);
        mailbox->n_transfers = 0;
        wake_if_done(mailbox);
    }
}
