/* The address by which peers connect to a transport. */
#pragma once

#include "common/transport/model/state.h"

cc_status ucx_address_copy(const void *bytes, size_t size, struct address **copy);

/* Makes the transport's own address, and starts the listener that the address names. With RDMA
 * it also opens the TCP fallback on the listener's interface. */
cc_status ucx_address_create(struct transport *transport, const struct transport_options *options);

/* Does the same for a new worker of UCX's, with the choices that were made for the first. */
cc_status ucx_address_renew(struct transport *transport);
