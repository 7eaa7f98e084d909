#include "dead_socket.h"

#include "text.h"

#include <errno.h>
#include <libgen.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define SCHEME "ipc://"

enum { HANG_UP_TIMEOUT_MS = 1000 };

/* A process that is being killed may still take a connection, and then hangs up. */
static bool is_dead(const struct sockaddr_un *place)
{
    struct pollfd probe = {socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                           POLLRDHUP};
    if (probe.fd < 0) {
        return false;
    }
    bool is_refused = connect(probe.fd, (const struct sockaddr *)place, sizeof *place) == 0
                          ? poll(&probe, 1, HANG_UP_TIMEOUT_MS) > 0
                          : errno == ECONNREFUSED;
    close(probe.fd);
    return is_refused;
}

void dead_socket_remove(const char *address)
{
    if (strncmp(address, SCHEME, strlen(SCHEME)) != 0) {
        return;
    }
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    text_copy(place.sun_path, sizeof place.sun_path, address + strlen(SCHEME));
    if (is_dead(&place) && unlink(place.sun_path) == 0) {
        rmdir(dirname(place.sun_path));
    }
}
