/* Resolves hosts, and finds an interface by ranking this machine's addresses. */
#include "common/os/network.h"

#include "common/base/clock.h"
#include "common/base/macros.h"
#include "common/base/text.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/route.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

/* This port is used where only the host matters. A datagram socket cannot connect to port 0. */
#define ANY_PORT "9"

/* Returns false for an address that is not IP. */
static bool format_address(const struct sockaddr *address, char text[INET6_ADDRSTRLEN])
{
    if (address == NULL || (address->sa_family != AF_INET && address->sa_family != AF_INET6)) {
        return false;
    }
    const void *bytes = &((const struct sockaddr_in *)(const void *)address)->sin_addr;
    if (address->sa_family == AF_INET6) {
        bytes = &((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
    }
    return inet_ntop(address->sa_family, bytes, text, INET6_ADDRSTRLEN) != NULL;
}

cc_status network_resolve(const char *host, const char *port, union socket_address *address)
{
    struct addrinfo *entries;
    struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(host, port, &hints, &entries);
    if (error != 0) {
        return status_set(CC_ERROR_CONFIG, "cannot resolve the host '%s': %s", host,
                          gai_strerror(error));
    }
    const struct addrinfo *entry = entries;
    for (const struct addrinfo *next = entry->ai_next; next != NULL; next = next->ai_next) {
        entry = entry->ai_family != AF_INET && next->ai_family == AF_INET ? next : entry;
    }
    *address = (union socket_address){0};
    memcpy(address, entry->ai_addr, MIN(sizeof *address, entry->ai_addrlen));
    freeaddrinfo(entries);
    return CC_OK;
}

int network_family(const char *host)
{
    union socket_address address;
    return network_resolve(host, ANY_PORT, &address) == CC_OK ? address.any.sa_family : AF_UNSPEC;
}

bool network_is_wildcard(const char *address)
{
    struct in_addr v4;
    struct in6_addr v6;
    return (inet_aton(address, &v4) != 0 && v4.s_addr == htonl(INADDR_ANY)) ||
           (inet_pton(AF_INET6, address, &v6) == 1 && IN6_IS_ADDR_UNSPECIFIED(&v6));
}

bool network_is_loopback(const char *address)
{
    struct in_addr v4;
    struct in6_addr v6;
    return (inet_aton(address, &v4) != 0 &&
            ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET) ||
           (inet_pton(AF_INET6, address, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6));
}

static bool is_ipv6_link_local(const struct sockaddr *address)
{
    return address->sa_family == AF_INET6 &&
           IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)(const void *)address)->sin6_addr);
}

/* Tells how well one of this machine's addresses suits a search. Zero rules it out. */
typedef unsigned ranking(const struct ifaddrs *entry, const struct network_interface *candidate,
                         const void *wanted);

/* Takes the first address of the highest rank. Without one, `found` stays as it was. */
static bool find_best(ranking *rank_of, const void *wanted, struct network_interface *found)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0) {
        return false;
    }
    unsigned best = 0;
    for (const struct ifaddrs *entry = entries; entry != NULL; entry = entry->ifa_next) {
        struct network_interface candidate;
        if (!format_address(entry->ifa_addr, candidate.address) ||
            is_ipv6_link_local(entry->ifa_addr)) {
            continue;
        }
        /* A label such as eth0:1 names an address, and UCX knows only the device. */
        text_copy(candidate.name, MIN(strcspn(entry->ifa_name, ":") + 1, sizeof candidate.name),
                  entry->ifa_name);
        unsigned rank = rank_of(entry, &candidate, wanted);
        if (rank > best) {
            best = rank;
            *found = candidate;
        }
    }
    freeifaddrs(entries);
    return best > 0;
}

struct named_search {
    const char *name;
    int preferred_family;
};

static unsigned rank_by_name(const struct ifaddrs *entry, const struct network_interface *candidate,
                             const void *wanted)
{
    const struct named_search *search = wanted;
    if (strcmp(entry->ifa_name, search->name) != 0 && strcmp(candidate->name, search->name) != 0) {
        return 0;
    }
    return entry->ifa_addr->sa_family == search->preferred_family ? 2 : 1;
}

cc_status network_find_by_name(const char *name, struct network_interface *found)
{
    if (find_best(rank_by_name, &(struct named_search){name, AF_INET}, found)) {
        return CC_OK;
    }
    return status_set(CC_ERROR_CONFIG, "this machine has no interface '%s' with an IP address%s",
                      name, if_nametoindex(name) != 0 ? " other than a link-local one" : "");
}

void network_prefer_family(struct network_interface *interface, int family)
{
    struct network_interface other;
    if (network_family(interface->address) != family &&
        find_best(rank_by_name, &(struct named_search){interface->name, family}, &other) &&
        network_family(other.address) == family) {
        *interface = other;
    }
}

static unsigned rank_by_address(const struct ifaddrs *entry,
                                const struct network_interface *candidate, const void *wanted)
{
    (void)entry;
    return strcmp(candidate->address, wanted) == 0;
}

/* The networks of containers and virtual machines have the same addresses on every machine, as has
 * the USB link to a management controller. */
static bool is_internal(const struct network_interface *interface)
{
    static const char *const names[] = {"docker", "br-",   "podman", "cni",
                                        "virbr",  "lxcbr", "lxdbr"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (text_starts_with(interface->name, names[i])) {
            return true;
        }
    }
    return text_starts_with(interface->address, "169.254.");
}

struct route {
    char device[IF_NAMESIZE];
    unsigned mask; /* for IPv6, the length of the prefix */
    unsigned flags;
    unsigned metric;
};

/* Reads a line of a routing table in /proc. */
static bool parse_route(int family, const char *line, struct route *route)
{
    // NOLINTBEGIN(cert-err34-c): the kernel's numbers have 32 bits
    if (family == AF_INET6) {
        return sscanf(line, "%*s %x %*s %*s %*s %x %*s %*s %x %15s", &route->mask, &route->metric,
                      &route->flags, route->device) == 4;
    }
    return sscanf(line, "%15s %*s %*s %x %*s %*s %u %x", route->device, &route->flags,
                  &route->metric, &route->mask) == 4;
    // NOLINTEND(cert-err34-c)
}

/* Gives the device of the default route with the lowest metric, in this thread's network namespace.
 * Returns false, and leaves `device` as it was, if there is none. */
static bool find_default_route(int family, char device[IF_NAMESIZE])
{
    FILE *table = fopen(family == AF_INET6 ? "/proc/thread-self/net/ipv6_route"
                                           : "/proc/thread-self/net/route",
                        "re");
    if (table == NULL) {
        return false;
    }
    uint64_t lowest = UINT64_MAX;
    char line[256];
    while (fgets(line, sizeof line, table) != NULL) {
        struct route route;
        if (parse_route(family, line, &route) && route.mask == 0 &&
            (route.flags & (RTF_UP | RTF_REJECT)) == RTF_UP && route.metric < lowest) {
            lowest = route.metric;
            text_copy(device, IF_NAMESIZE, route.device);
        }
    }
    fclose(table);
    return lowest != UINT64_MAX;
}

struct outward_search {
    int family; /* the wildcard's family; a socket on :: accepts IPv4 too */
    char default_device[IF_NAMESIZE];
};

static unsigned rank_outward(const struct ifaddrs *entry, const struct network_interface *candidate,
                             const void *wanted)
{
    enum { USABLE = 1, HAS_DEFAULT_ROUTE = 2, SAME_FAMILY = 4, LEADS_OUTSIDE = 8 };
    const struct outward_search *search = wanted;
    bool is_same_family = entry->ifa_addr->sa_family == search->family;
    if ((entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING ||
        (!is_same_family && search->family == AF_INET)) {
        return 0;
    }
    bool is_default = strcmp(candidate->name, search->default_device) == 0;
    return USABLE | (is_default ? HAS_DEFAULT_ROUTE : 0U) | (is_same_family ? SAME_FAMILY : 0U) |
           (is_default || !is_internal(candidate) ? LEADS_OUTSIDE : 0U);
}

static void find_outward(int family, struct network_interface *found)
{
    struct outward_search search = {family};
    if (!find_default_route(family, search.default_device)) {
        find_default_route(AF_INET, search.default_device);
    }
    *found = NETWORK_LOOPBACK;
    find_best(rank_outward, &search, found);
}

cc_status network_find_by_host(const char *host, struct network_interface *found)
{
    union socket_address address;
    TRY(network_resolve(host, ANY_PORT, &address));
    char text[INET6_ADDRSTRLEN] = "";
    format_address(&address.any, text);
    if (network_is_wildcard(text)) {
        find_outward(address.any.sa_family, found);
    } else if (address.any.sa_family == AF_INET && network_is_loopback(text)) {
        *found = NETWORK_LOOPBACK;
        text_copy(found->address, sizeof found->address, text);
    } else if (is_ipv6_link_local(&address.any)) {
        return status_set(CC_ERROR_CONFIG,
                          "'%s' is link-local, and UCX does not use such an address", host);
    } else if (!find_best(rank_by_address, text, found)) {
        return status_set(CC_ERROR_CONFIG, "'%s' is not an address of this machine", host);
    }
    return CC_OK;
}

cc_status network_find_route(const char *host, struct network_interface *found)
{
    union socket_address address;
    TRY(network_resolve(host, ANY_PORT, &address));
    /* Connecting a datagram socket only asks the kernel for the route. */
    int fd = socket(address.any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof address;
    bool routed = fd >= 0 && connect(fd, &address.any, size) == 0 &&
                  getsockname(fd, &address.any, &size) == 0;
    cc_status status = routed ? CC_OK : status_errno("no route to %s", host);
    if (fd >= 0) {
        close(fd);
    }
    TRY(status);
    char text[INET6_ADDRSTRLEN] = "";
    format_address(&address.any, text);
    return network_find_by_host(text, found);
}

void network_await_link(const char *name, int64_t deadline)
{
    struct ifreq request = {0};
    text_copy(request.ifr_name, sizeof request.ifr_name, name);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return;
    }
    while (ioctl(fd, SIOCGIFFLAGS, &request) == 0 && (request.ifr_flags & IFF_RUNNING) == 0 &&
           clock_now() < deadline) {
        nanosleep(&(struct timespec){.tv_nsec = 10 * MILLISECOND}, NULL);
    }
    close(fd);
}

cc_status network_reserve_port(const char *address, int *fd, int *port)
{
    union socket_address place;
    TRY(network_resolve(address, "0", &place));
    int bound = socket(place.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    socklen_t size = sizeof place;
    if (bound < 0 || bind(bound, &place.any, size) != 0 ||
        getsockname(bound, &place.any, &size) != 0) {
        cc_status status = status_errno("cannot bind a port at %s", address);
        if (bound >= 0) {
            close(bound);
        }
        return status;
    }
    *fd = bound;
    *port = ntohs(place.any.sa_family == AF_INET6 ? place.v6.sin6_port : place.v4.sin_port);
    return CC_OK;
}
