/* How to reach a scheduler: its addresses and key, and the scheduler file that holds them. */
#pragma once

#include "common/base/status.h"
#include "common/zmq/key.h"

#include <stdbool.h>

enum { CONTACT_HOST_SIZE = 256, CONTACT_ADDRESS_SIZE = 288 };

/* A scheduler has at least one of the two addresses; the other is then empty. */
struct contact {
    char tcp_address[CONTACT_ADDRESS_SIZE];   /* "tcp://HOST:PORT", which needs the key */
    char local_address[CONTACT_ADDRESS_SIZE]; /* "ipc://PATH", which only its user can open */
    char host[CONTACT_HOST_SIZE];             /* the host in `tcp_address` */
    char
        gateway_address[CONTACT_ADDRESS_SIZE]; /* either of the two with GATEWAY_SCHEME, or empty */
    struct key key;
};

/* What a user said of the scheduler. Any of the strings may be NULL. */
struct contact_source {
    const char *address;        /* takes precedence over the file */
    const char *scheduler_file; /* with neither, the scheduler is on this machine */
    const char *key_file;
    int default_port;
};

/* Fails with CC_ERROR_CONNECTION if the scheduler file is not there, which may change. */
cc_status contact_find(const struct contact_source *source, struct contact *contact);

/* Checks the form of an address, as contact_find() would. */
cc_status contact_check_address(const char *address);

void contact_set_tcp_address(struct contact *contact, const char *host, int port);

/* Makes the address to give to others one with GATEWAY_SCHEME. */
void contact_announce_gateway(struct contact *contact);

/* Returns the address to give to others. */
const char *contact_address(const struct contact *contact);

/* Returns the path in a local address, if that is a socket of this user on this machine, and
 * otherwise NULL. */
const char *contact_local_path(const char *local_address);

/* Returns the address to connect to from this process: the local one where it can be used. */
const char *contact_best_address(const struct contact *contact);

/* Fails if a scheduler file's contact is that of another machine, where the scheduler listens only
 * on loopback. */
cc_status contact_check_reach(const struct contact *contact);

/* Returns what to add to a message that the scheduler does not answer. It is empty or begins with
 * "; ". */
const char *contact_explain_silence(const struct contact_source *source,
                                    const struct contact *contact);

/* Returns whether objects should take the route to the host that the scheduler advertises, and not
 * to the one that we dialled. They should if we dialled none, or loopback on the scheduler's own
 * machine, or an address of another family than the cluster's. */
bool contact_prefers_advertised(const char *dialled, const char *advertised);

/* Refuses to replace the file of a scheduler that still runs on this machine. */
cc_status contact_write_file(const struct contact *contact, const char *path);

/* Removes the file, unless another scheduler has written it since. */
void contact_remove_file(const struct contact *contact, const char *path);
