/* The base of `Connection`: a cc_client that any thread, callback or signal handler may close.
 *
 * The GIL guards `client`, so read it again after anything that may run Python code. A call that
 * keeps the GIL needs no more. One that may wait goes between connection_enter() and
 * connection_leave(), which a close waits for. */
#pragma once

#include "python/extension/common/binding.h"

#include <pthread.h>

/* A wait uses a queue, or a get into the waiter's memory. A close ends either before the client
 * goes, since the waiter can no longer do so. */
struct connection_wait {
    cc_queue *queue;
    cc_future get; /* It must be a get whose release does not wait. */
    struct connection_wait *next;
};

struct connection {
    PyObject base;
    cc_client *client; /* It becomes NULL at close, and in a forked child. */
    cc_client
        *closing; /* This is the client from the start of its close until its waits have ended. */
    pthread_rwlock_t calls;
    struct connection_wait *waits;
};

int connection_register(PyObject *module);

struct connection *connection_cast(PyObject *value);

/* Returns a new reference to the connection of a `Client`. */
struct connection *connection_of(PyObject *client);

/* Returns the library's client, or raises the error for a connection that is closed. */
cc_client *connection_client(struct connection *connection);

/* These give up the GIL and take it again. The connection must be open at the first. */
PyThreadState *connection_enter(struct connection *connection);
void connection_leave(struct connection *connection, PyThreadState *thread);

/* Submits a task. It gives up the GIL only if it must wait, and then a signal's handler may end the
 * wait, which leaves no task. After the task has been made, no Python code runs. */
int connection_submit(struct connection *connection, cc_task *task, cc_future *outputs);

/* Releases a future, unless the connection is closed. It runs no Python code. */
void connection_release(struct connection *connection, cc_future future);

/* Begins a wait that has neither a queue nor a get yet. End it before its memory goes. */
void connection_begin_wait(struct connection *connection, struct connection_wait *wait);
void connection_end_wait(struct connection *connection, struct connection_wait *wait);
