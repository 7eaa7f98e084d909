/* Chooses the interface and UCX's transports from the configuration, and encodes and decodes the
 * headers of transfers. */
#include "common/peer/peer_network.h"

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "config/derived.h"

#include <stdlib.h>
#include <string.h>

static void on_message(void *context, uint32_t peer, const void *header, size_t header_size,
                       struct transport_payload *offer, size_t offer_size)
{
    struct peer_network *network = context;
    struct message message;
    if (header_size != 0 && batch_read(&(struct bytes){header, header_size}, &message) == CC_OK) {
        network->handlers.on_message(network->handlers.context, peer, &message, offer, offer_size);
        return;
    }
    log_warning("node %u sent a malformed message", peer);
    if (offer != NULL) {
        transport_decline(network->transport, offer);
    }
}

static void on_done(void *context, void *token, cc_status status)
{
    const struct peer_network *network = context;
    network->handlers.on_done(network->handlers.context, token, status);
}

static void on_peer_failed(void *context, uint32_t peer)
{
    const struct peer_network *network = context;
    network->handlers.on_peer_failed(network->handlers.context, peer);
}

static cc_status relay(void *context, uint32_t peer, struct bytes head, struct bytes data)
{
    const struct peer_network *network = context;
    return network->handlers.send_to_scheduler(
        network->handlers.context, (struct message){MESSAGE_RELAY, .relay = {peer, head, data}});
}

static void before_unmapping(void *context, uint32_t peer)
{
    const struct peer_network *network = context;
    if (network->handlers.before_unmapping != NULL) {
        network->handlers.before_unmapping(network->handlers.context, peer);
    }
}

static bool is_loopback(const struct network_interface *interface)
{
    return strcmp(interface->name, NETWORK_LOOPBACK.name) == 0;
}

/* UCX lets in whoever reaches one of its ports, and stray bytes abort its process. So a cluster on
 * loopback opens only the TCP and RDMA ports that the user has asked for. */
static bool wants_tcp(const struct peer_network_options *options,
                      const struct network_interface *interface)
{
    return !is_loopback(interface) || getenv("UCX_NET_DEVICES") != NULL ||
           options->config->protocol == CONFIG_PROTOCOL_TCP ||
           (options->scheduler != NULL && options->scheduler->uses_tcp);
}

/* UCX's own variables win over our settings, so they leave us no way to do without RDMA. */
static bool insists_on_rdma(const cc_config *config)
{
    return config->enable_infiniband == CONFIG_ON || getenv("UCX_TLS") != NULL ||
           getenv("UCX_NET_DEVICES") != NULL;
}

static bool wants_rdma(const struct peer_network_options *options,
                       const struct network_interface *interface)
{
    return !is_loopback(interface) || insists_on_rdma(options->config) ||
           options->config->ucx_net_devices.kind != CONFIG_AUTO;
}

static void choose_transports(const char *allowed, bool with_tcp, bool with_rdma,
                              char tls[CONFIG_TLS_SIZE])
{
    char names[CONFIG_TLS_SIZE];
    text_copy(names, sizeof names, allowed);
    tls[0] = '\0';
    for (char *rest = names, *name; (name = strsep(&rest, ",")) != NULL;) {
        if ((with_tcp || strcmp(name, "tcp") != 0) && (with_rdma || strcmp(name, "rc") != 0)) {
            text_append_item(tls, CONFIG_TLS_SIZE, ",", name);
        }
    }
}

static cc_status open_transport(struct peer_network *network,
                                const struct peer_network_options *options,
                                const struct network_interface *interface, bool with_rdma)
{
    const cc_config *config = options->config;
    const char *ports = with_rdma ? options->rdma_devices : "";
    char *net_devices = text_format("%s%s%s", interface->name, ports[0] != '\0' ? "," : "", ports);
    if (net_devices == NULL) {
        return status_no_memory();
    }
    char tls[CONFIG_TLS_SIZE];
    choose_transports(options->tls, wants_tcp(options, interface), with_rdma, tls);
    bool has_gpu = options->device != NULL && options->device->kind == CC_DEVICE_CUDA;
    struct transport_options transport = {
        .device = options->device,
        .tls = tls,
        .net_devices = net_devices,
        .prefers_ipv6 = network_family(interface->address) == AF_INET6,
        .needs_cuda_ipc = has_gpu && config->enable_nvlink == CONFIG_ON,
        .needs_rdma = config->enable_infiniband == CONFIG_ON,
        .rdmacm_address = config->enable_rdmacm == CONFIG_ON ? interface->address : NULL,
        .connect_timeout = config->connect_timeout,
        .n_predecessors = options->n_predecessors,
        .handlers = {on_message, on_done, on_peer_failed, network, relay, before_unmapping},
    };
    cc_status status = transport_open(&transport, &network->transport);
    free(net_devices);
    return status;
}

/* The warning waits for the second try, whose success shows that RDMA was the cause. */
static cc_status open_with_fallback(struct peer_network *network,
                                    const struct peer_network_options *options,
                                    const struct network_interface *interface)
{
    if (transport_check_lock_limit() == CC_OK &&
        open_transport(network, options, interface, true) == CC_OK) {
        return CC_OK;
    }
    struct failure why;
    failure_capture(&why, CC_ERROR_TRANSPORT);
    TRY(open_transport(network, options, interface, false));
    log_warning("the RDMA ports %s are left unused: %s", options->rdma_devices, why.message);
    return CC_OK;
}

cc_status peer_network_open(struct peer_network *network,
                            const struct peer_network_options *options)
{
    const char *host = options->scheduler != NULL ? options->scheduler->host : "";
    struct network_interface interface;
    TRY(config_find_interface(options->config, host[0] != '\0' ? host : NULL, &interface));
    /* UCX passes over an interface whose link is down, as a container's is at first. */
    network_await_link(interface.name, clock_now() + 2 * SECOND);
    network->handlers = options->handlers;
    network->interface = interface;
    bool with_rdma = wants_rdma(options, &interface);
    bool has_ports = strstr(options->tls, "rc") != NULL;
    return with_rdma && has_ports && !insists_on_rdma(options->config)
               ? open_with_fallback(network, options, &interface)
               : open_transport(network, options, &interface, with_rdma);
}

void peer_network_close(struct peer_network *network)
{
    transport_close(network->transport);
    batch_clear(&network->header);
    *network = (struct peer_network){0};
}

cc_status peer_network_progress(struct peer_network *network, bool *is_active)
{
    *is_active |= transport_progress(network->transport);
    if (transport_check(network->transport) == CC_OK) {
        return CC_OK;
    }
    log_warning("%s. UCX starts afresh", cc_last_error());
    *is_active = true;
    network->n_renewals++;
    TRY(transport_renew(network->transport));
    return network->handlers.send_to_scheduler(network->handlers.context,
                                               peer_network_address(network));
}

cc_status peer_network_send(struct peer_network *network, uint32_t peer,
                            const struct message *message, const struct transport_buffer *payload,
                            void *token)
{
    struct batch *header = &network->header;
    batch_reset(header);
    TRY(batch_add(header, message));
    return transport_send(network->transport, peer, header->data, header->size, payload, token);
}

struct message peer_network_address(const struct peer_network *network)
{
    struct bytes address;
    address.data = transport_address(network->transport, &address.size);
    return message_content(MESSAGE_ADDRESS, 0, address);
}
