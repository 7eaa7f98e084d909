/* Checks that a scheduler is dead, and removes its socket, scheduler file and pid file. */
#include "worker/launcher/process/cleanup.h"

#include "common/base/text.h"
#include "common/channel/handshake.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdbool.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define SCHEME "ipc://"

enum { HANG_UP_TIMEOUT_MS = 1000, POLL_INTERVAL_MS = 10 };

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

static void remove_scheduler_file(const char *path, const char *address)
{
    json_auto_t *contact = json_load_file(path, 0, NULL);
    const char *named = json_string_value(json_object_get(contact, "local_address"));
    if (named != NULL && strcmp(named, address) == 0) {
        unlink(path);
    }
}

/* The dying process may not have closed the file yet, and its successor may have replaced it. */
static void remove_pid_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0) {
        return;
    }
    bool is_free = false;
    for (int waited = 0; !is_free && waited < HANG_UP_TIMEOUT_MS; waited += POLL_INTERVAL_MS) {
        poll(NULL, 0, POLL_INTERVAL_MS);
        is_free = flock(fd, LOCK_SH | LOCK_NB) == 0;
    }
    struct stat opened;
    struct stat present;
    if (is_free && fstat(fd, &opened) == 0 && stat(path, &present) == 0 &&
        S_ISREG(opened.st_mode) && opened.st_ino == present.st_ino) {
        unlink(path);
    }
    close(fd);
}

void cleanup_after_scheduler(const char *address, const cc_config *config)
{
    if (!text_starts_with(address, SCHEME)) {
        return;
    }
    struct sockaddr_un place = {.sun_family = AF_UNIX};
    text_copy(place.sun_path, sizeof place.sun_path, address + strlen(SCHEME));
    /* Whichever worker removes the socket does the rest. */
    if (!is_dead(&place) || unlink(place.sun_path) != 0) {
        return;
    }
    const char *folder = dirname(place.sun_path);
    handshake_remove_socket(folder);
    rmdir(folder);
    if (config->scheduler_file != NULL) {
        remove_scheduler_file(config->scheduler_file, address);
    }
    if (config->pid_file != NULL) {
        remove_pid_file(config->pid_file);
    }
}
