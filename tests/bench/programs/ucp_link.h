/* Two processes, joined by bare UCP calls and by a socket for all that is not timed. Each has one
 * slab, which is registered once and named with its memory type in every request. */
#pragma once

#include <ucp/api/ucp.h>

#include <stdbool.h>

struct ucp_link {
    int socket;
    bool is_sender;
    pid_t sender;
    ucs_memory_type_t memory_type;
    char *slab;
    size_t slab_size;
    /* link_open() sets the rest. */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    ucp_mem_h registration;
};

/* Starts the sender as a copy of this process, and sets the first three fields in both. */
void link_fork(struct ucp_link *link);

/* Ends the process. The receiver waits for the sender first, and fails if that has. */
_Noreturn void link_exit(const struct ucp_link *link);

/* Returns false if this UCX does not know the memory type. */
bool link_open(struct ucp_link *link);

/* Gives the other side `size` bytes and takes as many, so it is also a barrier. */
void link_swap(struct ucp_link *link, const void *ours, void *theirs, size_t size);

/* Sends or receives the first `count` objects of the slab. */
void link_move(struct ucp_link *link, size_t object_size, size_t count, size_t window);

/* Sends the slab's first `size` bytes, and meanwhile receives the next. */
void link_exchange(struct ucp_link *link, size_t size);
