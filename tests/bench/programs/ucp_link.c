/* Connects the two processes of a baseline by UCP, and moves objects between them. */
#include "tests/bench/programs/ucp_link.h"

#include "tests/bench/require.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { TURNS_PER_LOOK = 4096 };

void link_fork(struct ucp_link *link)
{
    int sockets[2];
    require_system(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "make a socket pair");
    link->sender = fork();
    require_system(link->sender >= 0, "start a process");
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    link->is_sender = link->sender == 0;
    link->socket = sockets[link->is_sender];
    close(sockets[!link->is_sender]);
}

void link_exit(const struct ucp_link *link)
{
    int status = 0;
    if (!link->is_sender) {
        waitpid(link->sender, &status, 0);
    }
    _exit(status == 0 ? EXIT_SUCCESS : EXIT_FAILURE); /* the system takes back what UCX holds */
}

static void require_ucx(ucs_status_t status, const char *action)
{
    require(status == UCS_OK, "UCX cannot %s: %s", action, ucs_status_string(status));
}

/* Where CPUs are few, a side that only spun would take its time from the other. */
static void progress(const struct ucp_link *link)
{
    if (ucp_worker_progress(link->worker) == 0) {
        sched_yield();
    }
}

/* Returns how many bytes there were, without waiting. */
static size_t poll_socket(const struct ucp_link *link, void *data, size_t size, int flags)
{
    ssize_t count = recv(link->socket, data, size, flags | MSG_DONTWAIT);
    require(count > 0 || (count < 0 && errno == EAGAIN), "the other process has gone");
    return count > 0 ? (size_t)count : 0;
}

static void give(const struct ucp_link *link, const void *data, size_t size)
{
    require_system(send(link->socket, data, size, MSG_NOSIGNAL) == (ssize_t)size,
                   "write to the other process");
}

/* The other side may need our progress before it gets this far. */
static void take(const struct ucp_link *link, void *data, size_t size)
{
    for (size_t taken = 0; taken < size;) {
        progress(link);
        taken += poll_socket(link, (char *)data + taken, size - taken, 0);
    }
}

void link_swap(struct ucp_link *link, const void *ours, void *theirs, size_t size)
{
    give(link, ours, size);
    take(link, theirs, size);
}

static void connect_endpoint(struct ucp_link *link)
{
    ucp_address_t *ours = NULL;
    size_t our_size = 0;
    size_t their_size = 0;
    require_ucx(ucp_worker_get_address(link->worker, &ours, &our_size), "tell its address");
    link_swap(link, &our_size, &their_size, sizeof our_size);
    void *theirs = allocate(1, their_size);
    give(link, ours, our_size);
    take(link, theirs, their_size);
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = theirs};
    require_ucx(ucp_ep_create(link->worker, &params, &link->endpoint), "connect");
    free(theirs);
    ucp_worker_release_address(link->worker, ours);
}

bool link_open(struct ucp_link *link)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    require_ucx(ucp_init(&params, NULL, &link->context), "start");
    ucp_context_attr_t known = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};
    require_ucx(ucp_context_query(link->context, &known), "list its memory types");
    if (link->memory_type != UCS_MEMORY_TYPE_HOST &&
        (known.memory_types & (UINT64_C(1) << link->memory_type)) == 0) {
        return false;
    }
    ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    require_ucx(ucp_worker_create(link->context, &worker, &link->worker), "create a worker");
    ucp_mem_map_params_t slab = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                               UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                               UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                 .address = link->slab,
                                 .length = link->slab_size,
                                 .memory_type = link->memory_type};
    require_ucx(ucp_mem_map(link->context, &slab, &link->registration), "register memory");
    connect_endpoint(link);
    return true;
}

static ucs_status_ptr_t post(const struct ucp_link *link, bool sends, char *object, size_t size,
                             ucp_tag_t tag)
{
    ucp_request_param_t params = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_MEMORY_TYPE | UCP_OP_ATTR_FIELD_MEMH,
        .memory_type = link->memory_type,
        .memh = link->registration,
    };
    if (sends) {
        return ucp_tag_send_nbx(link->endpoint, object, size, tag, &params);
    }
    return ucp_tag_recv_nbx(link->worker, object, size, tag, ~(ucp_tag_t)0, &params);
}

static void complete(const struct ucp_link *link, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        require_ucx(UCS_PTR_STATUS(request), "start a transfer");
        return;
    }
    ucs_status_t status = UCS_OK;
    for (size_t turn = 1; (status = ucp_request_check_status(request)) == UCS_INPROGRESS; turn++) {
        progress(link);
        if (turn % TURNS_PER_LOOK == 0) { /* UCX itself would wait for a dead peer */
            poll_socket(link, &(char){0}, 1, MSG_PEEK);
        }
    }
    require_ucx(status, "finish a transfer");
    ucp_request_free(request);
}

void link_move(struct ucp_link *link, size_t object_size, size_t count, size_t window)
{
    ucs_status_ptr_t *requests = allocate(count, sizeof *requests);
    size_t n_posted = 0;
    for (size_t i = 0; i < count; i++) {
        for (; n_posted < count && n_posted < i + window; n_posted++) {
            requests[n_posted] = post(link, link->is_sender, link->slab + n_posted * object_size,
                                      object_size, n_posted);
        }
        complete(link, requests[i]);
    }
    free(requests);
}

void link_exchange(struct ucp_link *link, size_t size)
{
    ucs_status_ptr_t receive = post(link, false, link->slab + size, size, 0);
    complete(link, post(link, true, link->slab, size, 0));
    complete(link, receive);
}
