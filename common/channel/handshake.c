/* Passes a channel's two descriptors over a Unix socket. */
#include "common/channel/handshake.h"

#include "common/os/close_on_fork.h"
#include "common/os/descriptors.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { SOCKET, MEMORY, N_PASSED };

/* An offer waits this long for room in the queue of a scheduler that many nodes join at once. */
enum { OFFER_TIMEOUT_SECONDS = 1 };

struct offer {
    uint64_t ticket;
    struct iovec payload;
    alignas(struct cmsghdr) char control[CMSG_SPACE(N_PASSED * sizeof(int))];
    struct msghdr message;
};

static void offer_init(struct offer *offer, uint64_t ticket)
{
    *offer = (struct offer){.ticket = ticket,
                            .payload = {&offer->ticket, sizeof offer->ticket},
                            .message = {.msg_iov = &offer->payload,
                                        .msg_iovlen = 1,
                                        .msg_control = offer->control,
                                        .msg_controllen = sizeof offer->control}};
}

static cc_status find_address(const char *folder, struct sockaddr_un *address)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s/%s", folder,
                          HANDSHAKE_SOCKET_NAME);
    return (size_t)length < sizeof address->sun_path
               ? CC_OK
               : status_set(CC_ERROR_SYSTEM, "%s is too long a path for a socket", folder);
}

static void close_if_open(int fd)
{
    if (fd >= 0) {
        close(fd);
    }
}

static cc_status send_offer(const char *folder, uint64_t ticket, const int passed[N_PASSED])
{
    struct sockaddr_un address;
    TRY(find_address(folder, &address));
    struct offer offer;
    offer_init(&offer, ticket);
    offer.message.msg_name = &address;
    offer.message.msg_namelen = sizeof address;
    struct cmsghdr *rights = CMSG_FIRSTHDR(&offer.message);
    *rights = (struct cmsghdr){.cmsg_len = CMSG_LEN(N_PASSED * sizeof *passed),
                               .cmsg_level = SOL_SOCKET,
                               .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), passed, N_PASSED * sizeof *passed);

    int sender = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (sender < 0) {
        return status_errno("cannot open a Unix socket");
    }
    struct timeval timeout = {.tv_sec = OFFER_TIMEOUT_SECONDS};
    setsockopt(sender, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    cc_status status = TEMP_FAILURE_RETRY(sendmsg(sender, &offer.message, MSG_NOSIGNAL)) < 0
                           ? status_errno("cannot send to %s", address.sun_path)
                           : CC_OK;
    close(sender);
    return status;
}

static cc_status offer_memory(const char *folder, uint64_t ticket, int memory,
                              struct channel **channel)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0) {
        return status_errno("cannot open a pair of sockets");
    }
    close_on_fork_add(pair, pair[1]);
    cc_status status = channel_create(pair[0], memory, CHANNEL_CONNECTING, channel);
    if (status == CC_OK) {
        status = send_offer(folder, ticket, (int[]){[SOCKET] = pair[1], [MEMORY] = memory});
    } else {
        close(pair[0]);
    }
    close(pair[1]);
    close_on_fork_remove_all(pair);
    if (status != CC_OK) {
        channel_destroy(*channel);
        *channel = NULL;
    }
    return status;
}

/* Growing a file past the limit on file sizes would raise SIGXFSZ. */
static bool may_grow_file(size_t size)
{
    struct rlimit limit;
    errno = EFBIG;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur >= size;
}

cc_status handshake_offer(const char *folder, uint64_t ticket, struct channel **channel)
{
    *channel = NULL;
    const size_t size = sizeof(struct channel_memory);
    int memory = memfd_create("cudacluster-channel", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    bool is_made = memory >= 0 && may_grow_file(size) && ftruncate(memory, (off_t)size) == 0 &&
                   fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0;
    cc_status status = is_made ? offer_memory(folder, ticket, memory, channel)
                               : status_errno("cannot make a channel's memory");
    close_if_open(memory);
    return status;
}

enum handshake_answer handshake_await_answer(const struct channel *channel, int timeout_ms)
{
    struct pollfd polled = {channel_socket(channel), POLLIN};
    if (poll(&polled, 1, timeout_ms) <= 0) {
        return HANDSHAKE_PENDING;
    }
    return recv(polled.fd, &(char){0}, 1, MSG_DONTWAIT) == 1 ? HANDSHAKE_ACCEPTED
                                                             : HANDSHAKE_REFUSED;
}

cc_status handshake_listen(const char *folder, int *listener)
{
    struct sockaddr_un address;
    TRY(find_address(folder, &address));
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) != 0) {
        status_format_errno("cannot listen on %s", address.sun_path);
        close_if_open(fd);
        return CC_ERROR_SYSTEM;
    }
    *listener = fd;
    return CC_OK;
}

void handshake_remove_socket(const char *folder)
{
    struct sockaddr_un address;
    if (find_address(folder, &address) == CC_OK) {
        unlink(address.sun_path);
    }
}

bool handshake_take_offer(int listener, uint64_t *ticket, struct channel **channel)
{
    struct offer offer;
    offer_init(&offer, 0);
    ssize_t size = recvmsg(listener, &offer.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (size < 0) {
        return false;
    }
    int passed[N_PASSED] = {-1, -1};
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&offer.message);
    if (rights != NULL && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
        memcpy(passed, CMSG_DATA(rights), MIN(rights->cmsg_len - CMSG_LEN(0), sizeof passed));
    }
    *ticket = offer.ticket;
    *channel = NULL;
    if ((size_t)size != sizeof offer.ticket ||
        descriptors_require(SCHEDULER_SPARE_DESCRIPTORS, "a channel") != CC_OK ||
        channel_create(passed[SOCKET], passed[MEMORY], CHANNEL_ACCEPTING, channel) != CC_OK) {
        close_if_open(passed[SOCKET]);
    }
    close_if_open(passed[MEMORY]);
    return true;
}
