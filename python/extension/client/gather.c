/* Takes futures in the order in which they settle, so a failure is seen when it happens. */
#include "python/extension/client/gather.h"

#include "python/extension/client/future.h"
#include "python/extension/common/pickle.h"

#include <time.h>

/* Waits are cut into slices of this many seconds, between which Python sees Ctrl-C. */
#define SLICE 0.05

/* An object of up to this many bytes travels inside a message. */
enum { SMALL_OBJECT_SIZE = 65536 };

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
    size_t n_sized; /* So many of those had failed or shown their sizes by then. */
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

static PyObject *value_of(const struct gathering *self, size_t index, const cc_object_info *info,
                          const char *bytes)
{
    if (self->reads_numbers && info->metadata_size > sizeof inline_tag &&
        memcmp(info->metadata, inline_tag, sizeof inline_tag) == 0) {
        PyObject *value = pickle_load_scalar(info->metadata + sizeof inline_tag,
                                             info->metadata_size - sizeof inline_tag);
        if (value != NULL || PyErr_Occurred() != NULL) {
            return value;
        }
    }
    PyObject *data = info->size != 0 ? PyByteArray_FromStringAndSize(bytes, (Py_ssize_t)info->size)
                                     : Py_NewRef(Py_None);
    return PyObject_CallFunction(self->take, "ny#N", (Py_ssize_t)index, info->metadata,
                                 (Py_ssize_t)info->metadata_size, data);
}

/* Returns 1 if the future's value has been stored, and 0 if it has more bytes than have come, or
 * none yet. Asking has a live value serialized, also before its task has ended. */
static int read_value(struct gathering *self, size_t index, const char *bytes, size_t capacity)
{
    cc_client *client = connection_client(self->connection);
    if (client == NULL) {
        return -1;
    }
    cc_object_info info;
    info.struct_size = sizeof info;
    cc_status status = cc_stat(client, self->ids[index], &info, 0);
    if (status != CC_OK || info.size > capacity) {
        self->n_sized += status != CC_ERROR_TIMEOUT;
        return 0;
    }
    return store(self, index, value_of(self, index, &info, bytes)) == 0 ? 1 : -1;
}

static int take_settled(struct gathering *self, size_t index)
{
    int outcome = read_value(self, index, NULL, 0);
    if (outcome != 0) {
        return outcome == 1 ? 0 : -1;
    }
    return store(self, index, PyObject_CallFunction(self->take, "n", (Py_ssize_t)index));
}

/* Stores the position, among the pending futures, of the next to settle. */
static cc_status wait_once(const struct gathering *self, cc_client *client,
                           struct connection_wait wait, double span, size_t *position)
{
    if (wait.queue == NULL) {
        cc_future awaited = wait.get != 0 ? wait.get : self->ids[self->pending[0]];
        return cc_wait_any(client, &awaited, 1, span, position);
    }
    void *user = NULL;
    cc_status status = cc_queue_next(wait.queue, span, &(cc_future){0}, &user);
    *position = (size_t)user;
    return status;
}

/* Returns 1 once a future has settled, and 0 when the time is up. */
static int await_next(struct gathering *self, const struct connection_wait *wait, size_t *position)
{
    cc_client *client = connection_client(self->connection);
    if (client == NULL) {
        return -1;
    }
    cc_status status = wait_once(self, client, *wait, 0, position);
    for (double span; status == CC_ERROR_TIMEOUT && (span = next_slice(self)) > 0;) {
        if (PyErr_CheckSignals() != 0 || (client = connection_client(self->connection)) == NULL) {
            return -1;
        }
        PyThreadState *thread = connection_enter(self->connection);
        status = wait_once(self, client, *wait, span, position);
        connection_leave(self->connection, thread);
    }
    if (status == CC_OK || status == CC_ERROR_TIMEOUT) {
        return status == CC_OK;
    }
    return binding_raise(status, cc_last_error());
}

/* Gets the only pending object before its size is known, which saves a round trip if it is small.
 * Returns 1 if its value has been stored. Any failure is left for the ordinary way to report. */
static int get_early(struct gathering *self)
{
    cc_client *client = connection_client(self->connection);
    char *bytes = client != NULL ? PyMem_Malloc(SMALL_OBJECT_SIZE) : NULL;
    if (bytes == NULL) {
        return client != NULL ? 0 : -1;
    }
    size_t index = self->pending[0];
    cc_buffer buffer = cc_host_buffer(bytes, SMALL_OBJECT_SIZE);
    struct connection_wait wait;
    connection_begin_wait(self->connection, &wait);
    int outcome = 0;
    if (cc_get_async(client, self->ids[index], &buffer, &wait.get) == CC_OK) {
        outcome = await_next(self, &wait, &(size_t){0});
    }
    if (outcome == 1) {
        client = self->connection->client;
        bool has_come = client != NULL && cc_wait(client, wait.get, 0) == CC_OK;
        outcome = has_come ? read_value(self, index, bytes, SMALL_OBJECT_SIZE) : 0;
    }
    connection_end_wait(self->connection, &wait);
    PyMem_Free(bytes);
    return outcome;
}

static int watch_pending(struct gathering *self, struct connection_wait *wait)
{
    cc_client *client = connection_client(self->connection);
    if (client == NULL) {
        return -1;
    }
    cc_status status = cc_queue_create(client, &wait->queue);
    for (size_t i = 0; status == CC_OK && i < self->n_pending; i++) {
        if (binding_poll(i + 1) != 0 || connection_client(self->connection) == NULL) {
            return -1;
        }
        status = cc_queue_add(wait->queue, self->ids[self->pending[i]], (void *)i);
    }
    return status == CC_OK ? 0 : binding_raise(status, cc_last_error());
}

#define TAKEN SIZE_MAX

/* Returns 0 when all have been taken or the time is up. */
static int take_pending(struct gathering *self)
{
    struct connection_wait wait;
    connection_begin_wait(self->connection, &wait);
    int status = self->n_pending > 1 ? watch_pending(self, &wait) : 0;
    for (size_t n_taken = 0; status == 0 && n_taken < self->n_pending;) {
        size_t position = 0;
        if ((status = await_next(self, &wait, &position)) != 1) {
            break;
        }
        status = take_settled(self, self->pending[position]) == 0 ? binding_poll(++n_taken) : -1;
        self->pending[position] = TAKEN;
    }
    connection_end_wait(self->connection, &wait);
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
        int outcome = binding_poll(i + 1) == 0 ? read_value(self, i, NULL, 0) : -1;
        if (outcome < 0) {
            return -1;
        }
        if (outcome == 0) {
            self->pending[self->n_pending++] = i;
        }
    }
    bool is_worth_asking = self->n_pending == 1 && self->n_sized == 0 && next_slice(self) > 0;
    int outcome = is_worth_asking ? get_early(self) : 0;
    self->n_pending -= outcome == 1;
    return outcome >= 0 ? take_pending(self) : -1;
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
    if (self.connection == NULL) {
        return NULL;
    }
    if (given[TIMEOUT] != Py_None) {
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
