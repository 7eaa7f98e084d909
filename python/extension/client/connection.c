/* Orders calls of the library with the close of their client. */
#include "python/extension/client/connection.h"

#include "python/extension/client/task.h"

static PyTypeObject *connection_type;
static PyObject *connection_name;

struct connection *connection_cast(PyObject *value)
{
    if (PyObject_TypeCheck(value, connection_type)) {
        return (struct connection *)value;
    }
    PyErr_Format(PyExc_TypeError, "%R is not a connection", value);
    return NULL;
}

struct connection *connection_of(PyObject *client)
{
    PyObject *found = PyObject_GetAttr(client, connection_name);
    if (found != NULL && connection_cast(found) == NULL) {
        Py_CLEAR(found);
    }
    return (struct connection *)found;
}

cc_client *connection_client(struct connection *connection)
{
    if (connection->client != NULL) {
        return connection->client;
    }
    binding_raise_object(PyObject_CallMethod(&connection->base, "_refusal", NULL));
    return NULL;
}

/* The lock is written only after the close, so taking it here never waits. */
PyThreadState *connection_enter(struct connection *connection)
{
    pthread_rwlock_rdlock(&connection->calls);
    return PyEval_SaveThread();
}

void connection_leave(struct connection *connection, PyThreadState *thread)
{
    pthread_rwlock_unlock(&connection->calls);
    PyEval_RestoreThread(thread);
}

int connection_submit(struct connection *connection, cc_task *task, cc_future *outputs)
{
    cc_client *client = connection_client(connection);
    if (client == NULL) {
        return -1;
    }
    task->flags |= CC_TASK_SUBMIT_NO_WAIT;
    cc_status status = cc_submit(client, task, outputs);
    task->flags &= ~(unsigned)CC_TASK_SUBMIT_NO_WAIT;
    while (status == CC_ERROR_TIMEOUT) {
        if (PyErr_CheckSignals() != 0 || (client = connection_client(connection)) == NULL) {
            return -1;
        }
        PyThreadState *thread = connection_enter(connection);
        status = cc_submit(client, task, outputs);
        connection_leave(connection, thread);
    }
    return status == CC_OK ? 0 : binding_raise(status, cc_last_error());
}

void connection_release(struct connection *connection, cc_future future)
{
    if (connection->client != NULL) {
        cc_release(connection->client, future);
    }
}

void connection_begin_wait(struct connection *connection, struct connection_wait *wait)
{
    *wait = (struct connection_wait){.next = connection->waits};
    connection->waits = wait;
}

static void empty_wait(struct connection *connection, struct connection_wait *wait)
{
    cc_queue_destroy(wait->queue);
    if (wait->get != 0) {
        cc_release(connection->client != NULL ? connection->client : connection->closing,
                   wait->get);
    }
    wait->queue = NULL;
    wait->get = 0;
}

void connection_end_wait(struct connection *connection, struct connection_wait *wait)
{
    struct connection_wait **link = &connection->waits;
    while (*link != wait) {
        link = &(*link)->next;
    }
    *link = wait->next;
    empty_wait(connection, wait);
}

static int initialize(struct connection *self, PyObject *arguments, PyObject *keywords)
{
    PyObject *handle;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "O!", (char *[]){"handle", NULL},
                                     &PyLong_Type, &handle)) {
        return -1;
    }
    pthread_rwlock_init(&self->calls, NULL);
    self->client = PyLong_AsVoidPtr(handle);
    return PyErr_Occurred() != NULL ? -1 : 0;
}

static PyObject *get_handle(struct connection *self, void *Py_UNUSED(closure))
{
    return self->client != NULL ? PyLong_FromVoidPtr(self->client) : Py_NewRef(Py_None);
}

static PyObject *get_is_open(struct connection *self, void *Py_UNUSED(closure))
{
    return PyBool_FromLong(self->client != NULL);
}

static PyObject *detach(struct connection *self, PyObject *Py_UNUSED(arguments))
{
    PyObject *handle = get_handle(self, NULL);
    self->closing = self->client != NULL ? self->client : self->closing;
    self->client = NULL;
    return handle;
}

static PyObject *await_calls(struct connection *self, PyObject *Py_UNUSED(arguments))
{
    PyThreadState *thread = PyEval_SaveThread();
    pthread_rwlock_wrlock(&self->calls);
    connection_leave(self, thread);
    for (struct connection_wait *wait = self->waits; wait != NULL; wait = wait->next) {
        empty_wait(self, wait);
    }
    self->closing = NULL;
    return Py_NewRef(Py_None);
}

static int read_id(PyObject *given, cc_future *id)
{
    *id = PyLong_AsUnsignedLongLong(given);
    return *id == (cc_future)-1 && PyErr_Occurred() != NULL ? -1 : 0;
}

static PyObject *submit(struct connection *self, PyObject *arguments)
{
    PyObject *options;
    const char *args;
    Py_ssize_t args_size;
    PyObject *inputs;
    cc_task task;
    if (!PyArg_ParseTuple(arguments, "Oy#O!", &options, &args, &args_size, &PyList_Type, &inputs) ||
        task_read_options(&task, options) != 0) {
        return NULL;
    }
    if (task.n_outputs > 1) {
        return PyErr_Format(PyExc_ValueError, "a task with several outputs needs a batch");
    }
    task.args = args;
    task.args_size = (size_t)args_size;
    task.n_inputs = (size_t)PyList_Size(inputs);
    cc_future *ids = binding_allocate(task.n_inputs, sizeof *ids);
    if (ids == NULL) {
        return NULL;
    }
    task.inputs = ids;
    int status = 0;
    for (size_t i = 0; status == 0 && i < task.n_inputs; i++) {
        status = read_id(PyList_GetItem(inputs, (Py_ssize_t)i), &ids[i]);
    }
    cc_future output = 0;
    status = status == 0 ? connection_submit(self, &task, &output) : status;
    PyMem_Free(ids);
    return status == 0 ? PyLong_FromUnsignedLongLong(output) : NULL;
}

static PyObject *status_of(struct connection *self, PyObject *given)
{
    cc_future id;
    cc_client *client = read_id(given, &id) == 0 ? connection_client(self) : NULL;
    return client != NULL ? PyLong_FromLong(cc_wait(client, id, 0)) : NULL;
}

static PyObject *peek(struct connection *self, PyObject *given)
{
    cc_future id;
    cc_client *client = read_id(given, &id) == 0 ? connection_client(self) : NULL;
    if (client == NULL) {
        return NULL;
    }
    cc_object_info info = {CC_OBJECT_INFO_INIT};
    if (cc_peek(client, id, &info) != CC_OK) {
        return Py_NewRef(Py_None);
    }
    return Py_BuildValue("Ky#", (unsigned long long)info.size, info.metadata,
                         (Py_ssize_t)info.metadata_size);
}

int connection_register(PyObject *module)
{
    static PyGetSetDef attributes[] = {
        {"_handle", (getter)get_handle}, {"is_open", (getter)get_is_open}, {NULL}};
    static PyMethodDef methods[] = {
        {"_detach", METHOD(detach), METH_NOARGS, "Refuses later calls, and returns the handle."},
        {"_await_calls", METHOD(await_calls), METH_NOARGS, "Waits for the calls that have begun."},
        {"submit", METHOD(submit), METH_VARARGS, "Submits a task, and returns its output's id."},
        {"peek", METHOD(peek), METH_O, "Returns the size and the metadata from cc_peek()."},
        {"status_of", METHOD(status_of), METH_O, "Returns what cc_wait() does at once."},
        {NULL}};
    static PyType_Slot slots[] = {{Py_tp_init, initialize},
                                  {Py_tp_dealloc, binding_free},
                                  {Py_tp_getset, attributes},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec spec = {"cudacluster_client.ConnectionBase", sizeof(struct connection), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
    connection_name = PyUnicode_InternFromString("connection");
    connection_type = connection_name != NULL ? binding_add_type(module, &spec) : NULL;
    return connection_type != NULL ? 0 : -1;
}
