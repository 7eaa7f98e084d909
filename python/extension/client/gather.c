/* Takes futures in the order in which they settle, so a failure is seen when it happens. */
#include "python/extension/client/gather.h"

#include "python/extension/client/future.h"
#include "python/extension/client/plain_values.h"

#include <time.h>

/* Waits are cut into slices of this many seconds, between which Python sees Ctrl-C. */
#define SLICE 0.05

/* This begins the metadata of a value that has no further bytes. Its pickle follows. */
static const char inline_tag[] = {'\x93', 'p', 'y', 'I'};

struct gathering {
    struct connection *connection;
    PyObject *take;
    bool reads_numbers;
    double deadline; /* It is negative if there is none. */
    PyObject *values;
    cc_future *ids;
    size_t
        *pending; /* These are the indexes of the futures that were not read at the first look. */
    size_t n_pending;
};

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double next_slice(const struct gathering *self)
{
    double left = self->deadline < 0 ? SLICE : self->deadline - now();
    return left > 0 ? Py_MIN(left, SLICE) : 0;
}

static int store(struct gathering *self, size_t index, PyObject *value)
{
    return value != NULL ? PyList_SetItem(self->values, (Py_ssize_t)index, value) : -1;
}

static PyObject *value_of(const struct gathering *self, size_t index, const cc_object_info *info)
{
    if (self->reads_numbers && info->metadata_size > sizeof inline_tag &&
        memcmp(info->metadata, inline_tag, sizeof inline_tag) == 0) {
        PyObject *value = plain_values_load(info->metadata + sizeof inline_tag,
                                            info->metadata_size - sizeof inline_tag);
        if (value != NULL || PyErr_Occurred() != NULL) {
            return value;
        }
    }
    return PyObject_CallFunction(self->take, "ny#", (Py_ssize_t)index, info->metadata,
                                 (Py_ssize_t)info->metadata_size);
}

/* Returns 1 if the future's value lay in its metadata and has been stored, and 0 if not. Asking
 * has a live value serialized, also before its task has ended. */
static int read_inline(struct gathering *self, size_t index)
{
    cc_client *client = connection_client(self->connection);
    if (client == NULL) {
        return -1;
    }
    cc_object_info info;
    info.struct_size = sizeof info;
    if (cc_stat(client, self->ids[index], &info, 0) != CC_OK || info.size != 0) {
        return 0;
    }
    return store(self, index, value_of(self, index, &info)) == 0 ? 1 : -1;
}

static int take_settled(struct gathering *self, size_t index)
{
    int outcome = read_inline(self, index);
    if (outcome != 0) {
        return outcome == 1 ? 0 : -1;
    }
    return store(self, index, PyObject_CallFunction(self->take, "nO", (Py_ssize_t)index, Py_None));
}

/* Stores the position, among the pending futures, of the next to settle. */
static cc_status wait_once(struct gathering *self, cc_client *client, cc_queue *queue, double span,
                           size_t *position)
{
    if (queue == NULL) {
        return cc_wait_any(client, &self->ids[self->pending[0]], 1, span, position);
    }
    void *user = NULL;
    cc_status status = cc_queue_next(queue, span, &(cc_future){0}, &user);
    *position = (size_t)user;
    return status;
}

/* Returns 1 once a future has settled, and 0 when the time is up. */
static int await_next(struct gathering *self, const struct connection_queue *queue,
                      size_t *position)
{
    cc_client *client = connection_client(self->connection);
    if (client == NULL) {
        return -1;
    }
    cc_status status = wait_once(self, client, queue->queue, 0, position);
    for (double span; status == CC_ERROR_TIMEOUT && (span = next_slice(self)) > 0;) {
        if (PyErr_CheckSignals() != 0 || (client = connection_client(self->connection)) == NULL) {
            return -1;
        }
        cc_queue *awaited = queue->queue;
        PyThreadState *thread = connection_enter(self->connection);
        status = wait_once(self, client, awaited, span, position);
        connection_leave(self->connection, thread);
    }
    if (status == CC_OK || status == CC_ERROR_TIMEOUT) {
        return status == CC_OK;
    }
    return binding_raise(status);
}

static int watch_pending(struct gathering *self, struct connection_queue *queue)
{
    if (connection_open_queue(self->connection, queue) != 0) {
        return -1;
    }
    for (size_t i = 0; i < self->n_pending; i++) {
        if (binding_poll(i + 1) != 0 || connection_client(self->connection) == NULL) {
            return -1;
        }
        cc_status status = cc_queue_add(queue->queue, self->ids[self->pending[i]], (void *)i);
        if (status != CC_OK) {
            return binding_raise(status);
        }
    }
    return 0;
}

#define TAKEN SIZE_MAX

/* Returns 0 when all have been taken or the time is up. */
static int take_pending(struct gathering *self)
{
    struct connection_queue queue = {0};
    int status = self->n_pending > 1 ? watch_pending(self, &queue) : 0;
    for (size_t n_taken = 0; status == 0 && n_taken < self->n_pending;) {
        size_t position = 0;
        if ((status = await_next(self, &queue, &position)) != 1) {
            break;
        }
        status = take_settled(self, self->pending[position]) == 0 ? binding_poll(++n_taken) : -1;
        self->pending[position] = TAKEN;
    }
    connection_close_queue(self->connection, &queue);
    return status;
}

static int take_all(struct gathering *self, PyObject *futures)
{
    size_t count = (size_t)PyTuple_Size(futures);
    for (size_t i = 0; i < count; i++) {
        PyObject *future = PyTuple_GetItem(futures, (Py_ssize_t)i);
        if (!future_check(future)) {
            PyErr_Format(PyExc_TypeError, "%R is not a future", future);
            return -1;
        }
        self->ids[i] = ((struct future *)future)->id;
        int outcome = binding_poll(i + 1) == 0 ? read_inline(self, i) : -1;
        if (outcome < 0) {
            return -1;
        }
        if (outcome == 0) {
            self->pending[self->n_pending++] = i;
        }
    }
    return take_pending(self);
}

static PyObject *first_late(const struct gathering *self)
{
    for (size_t i = 0; i < self->n_pending; i++) {
        if (self->pending[i] != TAKEN) {
            return PyLong_FromSize_t(self->pending[i]);
        }
    }
    return Py_NewRef(Py_None);
}

static PyObject *gather(PyObject *Py_UNUSED(module), PyObject *const *given, Py_ssize_t n_given)
{
    enum { CONNECTION, FUTURES, VALUES, TIMEOUT, TAKE, READS_NUMBERS, N_GIVEN };
    if (binding_expect_arguments("gather", n_given, N_GIVEN) != 0) {
        return NULL;
    }
    struct gathering self = {connection_cast(given[CONNECTION]), given[TAKE],
                             given[READS_NUMBERS] == Py_True, -1, given[VALUES]};
    if (self.connection != NULL && given[TIMEOUT] != Py_None) {
        double span = PyFloat_AsDouble(given[TIMEOUT]);
        self.deadline = now() + Py_MAX(span, 0);
    }
    PyObject *futures = PyErr_Occurred() == NULL ? PySequence_Tuple(given[FUTURES]) : NULL;
    if (futures == NULL) {
        return NULL;
    }
    self.ids = PyMem_Calloc((size_t)PyTuple_Size(futures), sizeof *self.ids);
    self.pending = PyMem_Calloc((size_t)PyTuple_Size(futures), sizeof *self.pending);
    PyObject *late = NULL;
    if (self.ids == NULL || self.pending == NULL) {
        PyErr_NoMemory();
    } else if (take_all(&self, futures) == 0) {
        late = first_late(&self);
    }
    PyMem_Free(self.ids);
    PyMem_Free(self.pending);
    Py_DECREF(futures);
    return late;
}

static PyObject *are_own(PyObject *Py_UNUSED(module), PyObject *given)
{
    PyObject *client;
    PyObject *values;
    if (!PyArg_ParseTuple(given, "OO!", &client, &PyList_Type, &values)) {
        return NULL;
    }
    Py_ssize_t n_left = PyList_Size(values);
    while (n_left != 0 && future_id_for(PyList_GetItem(values, n_left - 1), client) != 0) {
        n_left--;
    }
    return PyBool_FromLong(n_left == 0);
}

int gather_register(PyObject *module)
{
    static PyMethodDef functions[] = {
        {"gather", METHOD(gather), METH_FASTCALL}, {"are_own", are_own, METH_VARARGS}, {NULL}};
    return PyModule_AddFunctions(module, functions);
}
