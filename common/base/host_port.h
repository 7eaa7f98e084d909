/* A host and a port as people write them. An IPv6 address needs brackets before a port. */
#pragma once

#include <stdbool.h>

enum { HOST_NAME_SIZE = 256, HOST_PORT_NO_PORT = -1 };

struct host_port {
    char host[HOST_NAME_SIZE]; /* without brackets; may be empty */
    int port;                  /* from 0 to 65535, or HOST_PORT_NO_PORT */
};

/* The address of a scheduler with a gateway has this scheme, which makes Dask ask for the gateway.
 */
#define GATEWAY_SCHEME "cudacluster://"

/* Skips that scheme, tcp://, ucx:// or ucxx://. Dask's users write the last two for a cluster whose
 * objects move by UCX, as ours do. */
const char *host_port_skip_scheme(const char *text);

/* Reads HOST, HOST:PORT, :PORT, IPV6, [IPV6] or [IPV6]:PORT. A slash may follow, as in a URL. */
bool host_port_parse(const char *text, struct host_port *parsed);

/* Returns whether the text is an IPv6 address without brackets whose end could also be a port, as
 * that of 2001:db8::1:8786 could. */
bool host_port_is_ambiguous(const char *text);

/* The host and port as they are written in a URL. */
struct host_port_text {
    char text[HOST_NAME_SIZE + sizeof "[]:65535"];
};
struct host_port_text host_port_format(const char *host, int port);
