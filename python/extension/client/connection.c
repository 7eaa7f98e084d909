/* Orders calls of the library with the close of their client. */
#include "python/extension/client/connection.h"

static PyTypeObject *connection_type;
static PyObject *connection_name;

struct connection *connection_of(PyObject *client)
{
    PyObject *found = PyObject_GetAttr(client, connection_name);
    if (found != NULL && !PyObject_TypeCheck(found, connection_type)) {
        PyErr_Format(PyExc_TypeError, "%R is not a connection", found);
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
    return status == CC_OK ? 0 : binding_raise(status);
}

void connection_release(struct connection *connection, cc_future future)
{
    if (connection->client != NULL) {
        cc_release(connection->client, future);
    }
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
    self->client = NULL;
    return handle;
}

static PyObject *await_calls(struct connection *self, PyObject *Py_UNUSED(arguments))
{
    PyThreadState *thread = PyEval_SaveThread();
    pthread_rwlock_wrlock(&self->calls);
    connection_leave(self, thread);
    return Py_NewRef(Py_None);
}

int connection_register(PyObject *module)
{
    static PyGetSetDef attributes[] = {
        {"_handle", (getter)get_handle}, {"is_open", (getter)get_is_open}, {NULL}};
    static PyMethodDef methods[] = {
        {"_detach", METHOD(detach), METH_NOARGS, "Refuses later calls, and returns the handle."},
        {"_await_calls", METHOD(await_calls), METH_NOARGS, "Waits for the calls that have begun."},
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
