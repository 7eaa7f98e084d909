#include "network.h"

#include "macros.h"
#include "text.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

/* Where only the host matters. A datagram socket cannot connect to port 0. */
#define ANY_PORT "9"

/* False for an address that is not IP. */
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

static bool matches(const struct ifaddrs *entry, const char *text, const char *name,
                    const char *address)
{
    if (name != NULL) {
        return strcmp(entry->ifa_name, name) == 0;
    }
    if (address != NULL) {
        return strcmp(text, address) == 0;
    }
    return (entry->ifa_flags & IFF_RUNNING) != 0 && (entry->ifa_flags & IFF_LOOPBACK) == 0;
}

/* Looks for the interface with this name, else with this address, else for any outward one. IPv4
 * addresses are listed first. */
static bool find(const char *name, const char *address, struct network_interface *found)
{
    struct ifaddrs *entries;
    if (getifaddrs(&entries) != 0) {
        return false;
    }
    const struct ifaddrs *entry = entries;
    while (entry != NULL && !(format_address(entry->ifa_addr, found->address) &&
                              matches(entry, found->address, name, address))) {
        entry = entry->ifa_next;
    }
    bool is_found = entry != NULL;
    if (is_found) {
        text_copy(found->name, sizeof found->name, entry->ifa_name);
    }
    freeifaddrs(entries);
    return is_found;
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

cc_status network_find_by_name(const char *name, struct network_interface *found)
{
    if (!find(name, NULL, found)) {
        return status_set(CC_ERROR_CONFIG, "this machine has no interface '%s' with an IP address",
                          name);
    }
    return CC_OK;
}

cc_status network_find_by_host(const char *host, struct network_interface *found)
{
    union socket_address address;
    TRY(network_resolve(host, ANY_PORT, &address));
    char text[INET6_ADDRSTRLEN] = "";
    format_address(&address.any, text);
    if (strcmp(text, "0.0.0.0") == 0 || strcmp(text, "::") == 0) {
        if (!find(NULL, NULL, found)) {
            *found = NETWORK_LOOPBACK;
        }
    } else if (strncmp(text, "127.", 4) == 0) {
        *found = NETWORK_LOOPBACK;
        text_copy(found->address, sizeof found->address, text);
    } else if (!find(NULL, text, found)) {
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
