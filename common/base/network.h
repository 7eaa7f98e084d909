/* This machine's network interfaces. Nothing here sends a packet, except to resolve a name. */
#ifndef BASE_NETWORK_H
#define BASE_NETWORK_H

#include "status.h"

#include <net/if.h>
#include <netinet/in.h>

struct network_interface {
    char name[IF_NAMESIZE];         /* "eth0" */
    char address[INET6_ADDRSTRLEN]; /* "10.0.0.7"; IPv4 where the interface has both */
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

#define NETWORK_LOOPBACK ((struct network_interface){"lo", "127.0.0.1"})

/* The host's first IPv4 address, or else its first. `port` is a number. */
cc_status network_resolve(const char *host, const char *port, union socket_address *address);

cc_status network_find_by_name(const char *name, struct network_interface *found);

/* The interface that has the address `host`. For "0.0.0.0" and "::", the first that is up and is
 * not loopback, if there is one. */
cc_status network_find_by_host(const char *host, struct network_interface *found);

/* The interface through which packets to `host` would leave. */
cc_status network_find_route(const char *host, struct network_interface *found);

#endif
