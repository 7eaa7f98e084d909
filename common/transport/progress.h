/* Drives all of a transport's transfers, for transport_progress() and transport_arm(). */
#pragma once

#include "common/transport/model/state.h"

bool ucx_progress(struct transport *transport);
int64_t ucx_progress_arm(struct transport *transport);

/* Waits for UCX's requests to end, once all endpoints have been closed. It gives up when UCX
 * has been idle for so many nanoseconds. */
void ucx_progress_drain(struct transport *transport, int64_t longest_idle);

/* Gives the peers a moment to unmap all regions. No handler is called from then on. */
void ucx_progress_await_unmaps(struct transport *transport);
