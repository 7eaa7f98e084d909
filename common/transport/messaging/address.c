/* A transport's address, and the choice of how two addresses connect.
 *
 * UCX connects by a worker's address or through a listener. A TCP endpoint made the first way keeps
 * its socket when it is closed, and closing it in mid-transfer corrupts the stream or UCX's heap.
 * So a transport with TCP always listens, and only peers that share memory, or that have no
 * listener of the same kind, connect by their workers' addresses. */
#include "common/transport/messaging/address.h"

#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/os/network.h"
#include "common/transport/messaging/endpoint.h"
#include "common/transport/ucx/library.h"
#include "common/transport/ucx/load.h"
#include "common/transport/ucx/settings.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* The format is the letters "ccu", followed by the version of what is on the wire. */
enum { ADDRESS_FORMAT = 0x63637505 };

static uint32_t find_media(const struct transport_abilities *abilities)
{
    const char *names = abilities->transports;
    /* Peers cannot read the memory of a process that has changed its user. */
    bool is_open_to_peers = prctl(PR_GET_DUMPABLE) == 1;
    return (strstr(names, "posix/") != NULL && is_open_to_peers ? MEDIUM_POSIX : 0U) |
           (strstr(names, "sysv/") != NULL && is_open_to_peers ? MEDIUM_SYSV : 0U) |
           (strstr(names, "tcp/") != NULL ? MEDIUM_TCP : 0U) |
           (abilities->has_rdma ? MEDIUM_RDMA : 0U);
}

static uint64_t find_namespace(const char *path)
{
    struct stat namespace = {0};
    stat(path, &namespace);
    return namespace.st_ino;
}

/* Returns a number that is equal for the processes of one running kernel that agree in `traits`. */
static uint64_t find_domain(const uint64_t *traits, size_t size)
{
    char *boot = file_read_text("", "proc/sys/kernel/random/boot_id");
    uint64_t domain =
        boot != NULL ? id_of_bytes(boot, strlen(boot)) + id_of_bytes(traits, size) : 0;
    free(boot);
    return domain;
}

/* UCX watches a local peer by its process id, wakes it through an abstract socket, and may open
 * only the memory of its own user and group. */
static uint64_t find_memory_domain(const struct transport_abilities *abilities)
{
    if ((find_media(abilities) & (MEDIUM_POSIX | MEDIUM_SYSV)) == 0) {
        return 0;
    }
    const uint64_t traits[] = {find_namespace("/proc/self/ns/ipc"),
                               find_namespace("/proc/self/ns/pid"),
                               find_namespace("/proc/thread-self/ns/net"), geteuid(), getegid()};
    return find_domain(traits, sizeof traits);
}

static cc_status listen_at(struct transport *transport, const char *host, enum listener_kind kind)
{
    union socket_address *address = &transport->address->listener;
    if (inet_pton(AF_INET, host, &address->v4.sin_addr) == 1) {
        address->v4.sin_family = AF_INET;
    } else if (inet_pton(AF_INET6, host, &address->v6.sin6_addr) == 1) {
        address->v6.sin6_family = AF_INET6;
    } else {
        return status_set(CC_ERROR_CONFIG, "'%s' is not an IP address", host);
    }
    TRY(ucx_endpoint_listen(transport, address));
    transport->address->listener_kind = kind;
    return CC_OK;
}

/* Chooses the first of UCX's TCP interfaces that is not loopback. Without TCP the name is empty. */
static void choose_interface(const struct transport_abilities *abilities, char name[IF_NAMESIZE])
{
    name[0] = '\0';
    for (const char *at = abilities->transports; (at = strstr(at, "tcp/")) != NULL;) {
        at += strlen("tcp/");
        if (name[0] == '\0' || strcmp(name, "lo") == 0) {
            text_copy(name, MIN(IF_NAMESIZE, strcspn(at, ",") + 1), at);
        }
    }
}

/* UCX joins by TCP only addresses of one family, and loopback ones only within a namespace. */
static uint64_t find_tcp_domain(const struct network_interface *interface)
{
    const uint64_t traits[] = {network_family(interface->address) == AF_INET6,
                               find_namespace("/proc/thread-self/ns/net")};
    return strcmp(interface->name, "lo") == 0 ? find_domain(traits, sizeof traits) : traits[0];
}

/* The first worker's descriptor is an epoll set, so it can report the events of both. */
static cc_status create_fallback_worker(struct transport *transport)
{
    struct tcp_fallback *fallback = &transport->fallback;
    ucp_worker_params_t params = {
        .field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_EVENT_FD,
        .thread_mode = UCS_THREAD_MODE_SERIALIZED,
        .event_fd = transport->fd,
    };
    return ucx_check(ucx.ucp_worker_create(fallback->context, &params, &fallback->worker),
                     "cannot create a UCX worker for TCP");
}

/* The context is opened in advance, because UCX reads the environment as it starts. That is unsafe
 * once tasks run that may change the environment. */
static cc_status open_tcp_fallback(struct transport *transport, const char *interface,
                                   bool prefers_ipv6)
{
    struct transport_options options = {
        .tls = "tcp", .net_devices = interface, .prefers_ipv6 = prefers_ipv6};
    TRY(ucx_settings_create_context(&options, false, &transport->fallback.context));
    return create_fallback_worker(transport);
}

static cc_status start_listening(struct transport *transport,
                                 const struct transport_options *options)
{
    char name[IF_NAMESIZE];
    choose_interface(&transport->abilities, name);
    struct network_interface interface;
    bool has_address = name[0] != '\0' && network_find_by_name(name, &interface) == CC_OK;
    if (has_address) {
        network_prefer_family(&interface, options->prefers_ipv6 ? AF_INET6 : AF_INET);
        transport->address->tcp_domain = find_tcp_domain(&interface);
    }
    const char *rdmacm_address = options->rdmacm_address;
    if (rdmacm_address != NULL) {
        cc_status status = listen_at(transport, rdmacm_address, LISTENER_RDMA);
        return status == CC_OK ? CC_OK
                               : status_wrap(status, "cannot use RDMA-CM at %s with %s",
                                             rdmacm_address, ucx_load_path());
    }
    if (name[0] == '\0') {
        return CC_OK;
    }
    if (!has_address || listen_at(transport, interface.address, LISTENER_TCP) != CC_OK) {
        log_warning("UCX has no listener on %s, so it handles lost peers less well: %s", name,
                    cc_last_error());
    } else if (transport->abilities.has_rdma && !options->needs_rdma && getenv("UCX_TLS") == NULL) {
        return open_tcp_fallback(transport, name, options->prefers_ipv6);
    }
    return CC_OK;
}

/* Sets the transport's address to `head`, followed by the address of UCX's present worker. */
static cc_status set_address(struct transport *transport, const struct address *head)
{
    ucp_address_t *worker = NULL;
    size_t worker_size = 0;
    TRY(ucx_check(ucx.ucp_worker_get_address(transport->worker, &worker, &worker_size),
                  "cannot get UCX's address"));
    struct address *address = malloc(sizeof *address + worker_size);
    if (address != NULL) {
        memcpy(address, head, sizeof *address);
        address->size = (uint32_t)(sizeof *address + worker_size);
        memcpy(address->worker, worker, worker_size);
        free(transport->address);
        transport->address = address;
    }
    ucx.ucp_worker_release_address(transport->worker, worker);
    return address != NULL ? CC_OK : status_no_memory();
}

cc_status ucx_address_create(struct transport *transport, const struct transport_options *options)
{
    struct address head;
    memset(&head, 0, sizeof head); /* the padding is sent too */
    head.format = ADDRESS_FORMAT;
    head.memory_domain = find_memory_domain(&transport->abilities);
    head.ipc_domain = transport->abilities.has_cuda_ipc ? find_domain(NULL, 0) : 0;
    head.media = find_media(&transport->abilities);
    head.n_predecessors = options->n_predecessors;
    head.has_cuda = transport->abilities.has_cuda && ucx_has_gpu(transport);
    TRY(set_address(transport, &head));
    return start_listening(transport, options);
}

cc_status ucx_address_renew(struct transport *transport)
{
    TRY(set_address(transport, transport->address));
    struct address *address = transport->address;
    address->n_predecessors++;
    if (address->listener_kind != LISTENER_NONE) {
        union socket_address *listener = &address->listener;
        *(listener->any.sa_family == AF_INET ? &listener->v4.sin_port : &listener->v6.sin6_port) =
            0;
        TRY(ucx_endpoint_listen(transport, listener));
    }
    return transport->fallback.context != NULL ? create_fallback_worker(transport) : CC_OK;
}

cc_status ucx_address_copy(const void *bytes, size_t size, struct address **copy)
{
    struct address head = {0};
    if (bytes != NULL && size > sizeof head) {
        memcpy(&head, bytes, sizeof head);
    }
    if (bytes == NULL || head.format != ADDRESS_FORMAT || head.size != size) {
        return status_set(CC_ERROR_PROTOCOL,
                          "a peer's UCX address of %zu bytes is damaged or from another version",
                          size);
    }
    *copy = malloc(size);
    if (*copy == NULL) {
        return status_no_memory();
    }
    memcpy(*copy, bytes, size);
    return CC_OK;
}
