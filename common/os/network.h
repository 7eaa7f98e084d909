/* This machine's network interfaces. Nothing here sends a packet, except to resolve a name. */
#pragma once

#include "common/base/status.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

struct network_interface {
    char name[IF_NAMESIZE];         /* "eth0" */
    char address[INET6_ADDRSTRLEN]; /* "10.0.0.7" or "2001:db8::7" */
};

union socket_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

#define NETWORK_LOOPBACK ((struct network_interface){"lo", "127.0.0.1"})

/* Gives the host's first IPv4 address, or else its first. `port` is a number. */
cc_status network_resolve(const char *host, const char *port, union socket_address *address);

/* Returns the family of the address that network_resolve() gives, or AF_UNSPEC if there is none. */
int network_family(const char *host);

/* These two take a numeric address. The wildcards are 0.0.0.0 and ::, however they are spelled. */
bool network_is_wildcard(const char *address);
bool network_is_loopback(const char *address);

/* Gives the interface's IPv4 address if it has both kinds. No search finds a link-local IPv6
 * address, since UCX does not use those. */
cc_status network_find_by_name(const char *name, struct network_interface *found);

/* Changes to the interface's address of this family, if it has one. */
void network_prefer_family(struct network_interface *interface, int family);

/* Finds the interface that has the address `host`. For a wildcard it finds the one that other
 * machines are most likely to reach, or loopback if there is no other. */
cc_status network_find_by_host(const char *host, struct network_interface *found);

/* Finds the interface through which packets to `host` would leave. */
cc_status network_find_route(const char *host, struct network_interface *found);

/* Binds a TCP socket to a free port at this address, without listening. No other socket can take
 * the port until `fd` is closed, and a connection to it is refused. */
cc_status network_reserve_port(const char *address, int *fd, int *port);

/* Returns when the interface's link is up, or at the deadline. The kernel may report a new link
 * as up a second after it has begun to carry packets. */
void network_await_link(const char *name, int64_t deadline);
