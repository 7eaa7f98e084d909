/* The base of `Future`, which owns one of a client's ids.
 *
 * Python discards a KeyboardInterrupt that it raises in a finalizer, and raises one only in Python
 * code. So no Python code runs when a future is dropped. */
#pragma once

#include "python/extension/client/connection.h"

/* An object that is NULL reads as None, except `client`, which is then missing. */
struct future {
    PyObject base;
    cc_future id;                  /* It is zero until the future has a client. */
    struct connection *connection; /* It is NULL unless the id has yet to be released. */
    PyObject *client;
    PyObject *label;
    PyObject *layout;
    PyObject *key;
    PyObject *handle;
    PyObject *stand_ins;
    bool is_held;
};

int future_register(PyObject *module);

/* Makes a `Future` that has no id yet, so that nothing can fail once there is one. Another thread
 * may find it through the garbage collector meanwhile, so it does not count as held. */
struct future *future_create(PyObject *client, PyObject *label);

/* Gives such a future its id. */
void future_own(struct future *future, struct connection *connection, cc_future id);

bool future_check(PyObject *value);

/* Returns the id of a future that this client holds, or zero for any other value. */
cc_future future_id_for(PyObject *value, PyObject *client);

/* Returns a sequence with the client's own future for each in a list, which may be another client's
 * or `distributed`'s. Those that it makes live as long as their originals. */
PyObject *future_adopt(PyObject *client, PyObject *futures);
