/* Creates and ends the records of transfers. */
#include "worker/core/transfers/transfer.h"

#include "common/base/text.h"
#include "worker/core/state/copies.h"
#include "worker/core/state/store.h"

#include <assert.h>

struct transfer *transfer_create(struct worker_core *core, enum transfer_kind kind,
                                 struct local_object *object, uint32_t peer)
{
    enum tier tier = object->copies[object->home] != NULL ? object->home
                     : object->copies[TIER_HOST] != NULL  ? TIER_HOST
                                                          : TIER_MAPPING;
    struct transfer *transfer = core_allocate(core, sizeof *transfer);
    if (transfer != NULL) {
        *transfer = (struct transfer){.kind = kind,
                                      .peer = peer,
                                      .tier = tier,
                                      .block = object->copies[tier],
                                      .size = object->content.view.size,
                                      .object = object};
        list_append(&core->transfers, &transfer->link);
        object->n_pins++;
        store_unmark_reusable(core, object);
    }
    return transfer;
}

void transfer_destroy(struct worker_core *core, struct transfer *transfer)
{
    struct local_object *object = transfer->object;
    if (transfer->to != NULL) {
        copies_free_block(core, transfer->to_tier, transfer->to);
    }
    list_remove(&transfer->link);
    core_free(core, transfer, sizeof *transfer);
    assert(object->n_pins != 0);
    object->n_pins--;
    store_reclaim(core, object);
}

void transfer_report_unreachable(struct worker_core *core, uint32_t peer)
{
    char text[STATUS_MESSAGE_SIZE] = "";
    text_append(text, sizeof text, "worker %s lost the connection: %s", core->name,
                cc_last_error());
    core_send(core, message_outcome(MESSAGE_UNREACHABLE, peer, CC_ERROR_LOST, bytes_of_text(text)));
}
