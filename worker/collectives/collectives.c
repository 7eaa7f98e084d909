/* Keeps the records of a worker's members, and passes the worker's events on to them. */
#include "worker/collectives/collectives.h"

void collectives_init(struct collectives *collectives, const struct mailbox_owner *owner,
                      int64_t spin_span)
{
    collectives->site.spin_span = spin_span;
    mailbox_set_init(&collectives->site.mailboxes, owner);
    communicator_cache_init(&collectives->site.communicators);
}

static struct participant *participant_at(struct list *link)
{
    return CONTAINER_OF(link, struct participant, mailbox.link);
}

cc_status collectives_add_member(struct collectives *collectives, struct member *member)
{
    struct participant_site *site = &collectives->site;
    TRY(collectives->spare == NULL ? participant_create(site, &collectives->spare) : CC_OK);
    struct participant *participant = collectives->spare;
    struct gang_run *run = &participant->run;
    run->number = member->run;
    run->rank = member->rank;
    run->size = member->size;
    run->nodes = member->workers;
    atomic_store(&run->is_aborted, false);
    atomic_store(&run->has_borrowed_nccl, false);
    TRY(mailbox_open(&participant->mailbox, &site->mailboxes, run));
    collectives->spare = NULL;
    member->participant = participant;
    return CC_OK;
}

void collectives_remove_member(struct collectives *collectives, struct member *member,
                               bool has_succeeded)
{
    mailbox_close(&member->participant->mailbox, has_succeeded);
    participant_destroy(collectives->spare);
    collectives->spare = member->participant;
    member->participant = NULL;
}

void collectives_abort_member(const struct member *member)
{
    if (member->participant != NULL) {
        gang_run_abort(&member->participant->run,
                       status_set(CC_ERROR_CANCELLED, "the gang has been aborted"));
    }
}

void collectives_abandon_peer(struct collectives *collectives, uint32_t node)
{
    LIST_FOR_EACH (link, &collectives->site.mailboxes.open) {
        struct gang_run *run = &participant_at(link)->run;
        size_t rank = gang_run_rank_of(run, node);
        if (rank < run->size) {
            gang_run_abort(
                run, status_set(CC_ERROR_LOST, "the connection to rank %zu has failed", rank));
        }
    }
}

void collectives_remove_peer(struct collectives *collectives, uint32_t node)
{
    mailbox_set_lose_peer(&collectives->site.mailboxes, node);
    communicator_cache_lose_worker(&collectives->site.communicators, node);
}

bool collectives_note_turn(struct collectives *collectives, int64_t now)
{
    atomic_store_explicit(&collectives->site.last_turn, now, memory_order_relaxed);
    bool is_spinning = false;
    LIST_FOR_EACH (link, &collectives->site.mailboxes.open) {
        const struct gang_run *run = &participant_at(link)->run;
        is_spinning |=
            now - atomic_load_explicit(&run->last_spin, memory_order_relaxed) < run->spin_span;
    }
    return is_spinning;
}

void collectives_stop(struct collectives *collectives)
{
    LIST_FOR_EACH (link, &collectives->site.mailboxes.open) {
        gang_run_abort(&participant_at(link)->run,
                       status_set(CC_ERROR_CANCELLED, "the worker stops"));
    }
    mailbox_set_stop(&collectives->site.mailboxes);
}

void collectives_clear(struct collectives *collectives)
{
    LIST_FOR_EACH (link, &collectives->site.mailboxes.open) {
        participant_destroy(participant_at(link));
    }
    participant_destroy(collectives->spare);
    communicator_cache_clear(&collectives->site.communicators);
    mailbox_set_clear(&collectives->site.mailboxes);
}
