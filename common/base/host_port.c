/* Parses and formats HOST:PORT, with the special cases of IPv6. */
#include "common/base/host_port.h"

#include "common/base/macros.h"
#include "common/base/text.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_PORT = 65535 };
#define SEPARATORS ";, \t\n\v\f\r"

const char *host_port_skip_scheme(const char *text)
{
    static const char *const schemes[] = {"tcp://", "ucx://", "ucxx://", GATEWAY_SCHEME};
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (text_starts_with(text, schemes[i])) {
            return text + strlen(schemes[i]);
        }
    }
    return text;
}

/* A zone such as %eth0 may follow the address. */
static bool is_ipv6(const char *text, size_t length)
{
    const char *zone = memchr(text, '%', length);
    length = zone != NULL ? (size_t)(zone - text) : length;
    char address[INET6_ADDRSTRLEN];
    if (length >= sizeof address) {
        return false;
    }
    text_copy(address, length + 1, text);
    return inet_pton(AF_INET6, address, &(struct in6_addr){0}) == 1;
}

/* Reads what follows the host. */
static bool parse_port(const char *text, int *port)
{
    *port = HOST_PORT_NO_PORT;
    if (text[0] == ':' && text[1] >= '0' && text[1] <= '9') {
        char *end;
        long number = strtol(text + 1, &end, 10);
        if (number > MAX_PORT) {
            return false;
        }
        *port = (int)number;
        text = end;
    }
    return text[0] == '\0' || strcmp(text, "/") == 0;
}

bool host_port_parse(const char *text, struct host_port *parsed)
{
    bool has_brackets = text[0] == '[';
    const char *host = text + has_brackets;
    size_t length = strcspn(host, "]/" SEPARATORS);
    if (!is_ipv6(host, length)) {
        length = strcspn(host, ":/[]" SEPARATORS);
    }
    if (length >= sizeof parsed->host || (has_brackets && (length == 0 || host[length] != ']'))) {
        return false;
    }
    text_copy(parsed->host, length + 1, host);
    return parse_port(host + length + has_brackets, &parsed->port);
}

bool host_port_is_ambiguous(const char *text)
{
    const char *colon = strrchr(text, ':');
    return colon != NULL && is_ipv6(text, (size_t)(colon - text)) && parse_port(colon, &(int){0});
}

struct host_port_text host_port_format(const char *host, int port)
{
    struct host_port_text result = {""};
    text_append(result.text, sizeof result.text, strchr(host, ':') != NULL ? "[%s]" : "%s", host);
    if (port != HOST_PORT_NO_PORT) {
        text_append(result.text, sizeof result.text, ":%d", port);
    }
    return result;
}
