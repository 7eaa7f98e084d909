/* Makes futures, and releases their ids when they are dropped. */
#include "python/extension/client/future.h"

#include <structmember.h>

static PyTypeObject *base_type;
static PyObject *future_class; /* The package names this subclass and the next function. */
static PyObject *adopt;

struct future *future_create(PyObject *client, PyObject *label)
{
    struct future *future = (struct future *)PyType_GenericAlloc(
        future_class != NULL ? (PyTypeObject *)future_class : base_type, 0);
    if (future != NULL) {
        future->client = Py_NewRef(client);
        future->label = Py_NewRef(label);
    }
    return future;
}

void future_own(struct future *future, struct connection *connection, cc_future id)
{
    future->id = id;
    future->connection = (struct connection *)Py_NewRef(&connection->base);
    future->is_held = true;
}

bool future_check(PyObject *value)
{
    return (PyObject *)Py_TYPE(value) == future_class || PyObject_TypeCheck(value, base_type);
}

cc_future future_id_for(PyObject *value, PyObject *client)
{
    const struct future *future = (const struct future *)value;
    return future_check(value) && future->client == client && future->is_held ? future->id : 0;
}

PyObject *future_adopt(PyObject *client, PyObject *futures)
{
    return CALL(adopt, client, futures);
}

static void release_id(struct future *self)
{
    if (self->connection != NULL) {
        connection_release(self->connection, self->id);
        Py_CLEAR(self->connection);
    }
}

static void replace(PyObject **field, PyObject *value)
{
    PyObject *old = *field;
    *field = Py_NewRef(value);
    Py_XDECREF(old);
}

static int take_id(struct future *self, PyObject *client, cc_future id)
{
    struct connection *connection = connection_of(client);
    if (connection == NULL) {
        return -1;
    }
    release_id(self);
    self->id = id;
    self->connection = connection;
    replace(&self->client, client);
    return 0;
}

static int initialize(struct future *self, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"client", "id", "label", "layout", NULL};
    PyObject *client;
    unsigned long long id;
    PyObject *label;
    PyObject *layout = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OKO|O:Future", names, &client, &id,
                                     &label, &layout)) {
        return -1;
    }
    replace(&self->label, label);
    replace(&self->layout, layout);
    self->is_held = true;
    return take_id(self, client, id);
}

static PyObject *own(struct future *self, PyObject *arguments)
{
    PyObject *client;
    unsigned long long id;
    if (!PyArg_ParseTuple(arguments, "OK", &client, &id) || take_id(self, client, id) != 0) {
        return NULL;
    }
    return Py_NewRef(Py_None);
}

static PyObject *release(struct future *self, PyObject *Py_UNUSED(arguments))
{
    release_id(self);
    return Py_NewRef(Py_None);
}

static PyObject *get_id(struct future *self, void *Py_UNUSED(closure))
{
    return self->id != 0 ? PyLong_FromUnsignedLongLong(self->id)
                         : PyErr_Format(PyExc_AttributeError, "the future has no id");
}

static int traverse(struct future *self, visitproc visit, void *arg)
{
    PyObject *const held[] = {(PyObject *)Py_TYPE(&self->base),
                              (PyObject *)self->connection,
                              self->client,
                              self->label,
                              self->layout,
                              self->key,
                              self->handle,
                              self->stand_ins};
    for (size_t i = 0; i < sizeof held / sizeof *held; i++) {
        Py_VISIT(held[i]);
    }
    return 0;
}

static int clear(struct future *self)
{
    release_id(self);
    Py_CLEAR(self->client);
    Py_CLEAR(self->label);
    Py_CLEAR(self->layout);
    Py_CLEAR(self->key);
    Py_CLEAR(self->handle);
    Py_CLEAR(self->stand_ins);
    return 0;
}

static void destroy(struct future *self)
{
    PyObject_GC_UnTrack(self);
    clear(self);
    binding_free(&self->base);
}

static PyObject *set_future_class(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *kind;
    PyObject *function;
    if (!PyArg_ParseTuple(arguments, "O!O", &PyType_Type, &kind, &function)) {
        return NULL;
    }
    if (!PyType_IsSubtype((PyTypeObject *)kind, base_type)) {
        return PyErr_Format(PyExc_TypeError, "%R is no class of futures", kind);
    }
    replace(&future_class, kind);
    replace(&adopt, function);
    return Py_NewRef(Py_None);
}

int future_register(PyObject *module)
{
    static PyMemberDef members[] = {{"client", T_OBJECT_EX, offsetof(struct future, client)},
                                    {"label", T_OBJECT, offsetof(struct future, label)},
                                    {"layout", T_OBJECT, offsetof(struct future, layout)},
                                    {"_key", T_OBJECT, offsetof(struct future, key)},
                                    {"handle", T_OBJECT, offsetof(struct future, handle)},
                                    {"stand_ins", T_OBJECT, offsetof(struct future, stand_ins)},
                                    {"is_held", T_BOOL, offsetof(struct future, is_held)},
                                    {NULL}};
    static PyGetSetDef attributes[] = {{"id", (getter)get_id}, {NULL}};
    static PyMethodDef methods[] = {
        {"_own", METHOD(own), METH_VARARGS, "Takes an id of a client, and releases the last."},
        {"_release", METHOD(release), METH_NOARGS, "Releases the id, unless that has been done."},
        {NULL}};
    static PyType_Slot slots[] = {{Py_tp_init, initialize},   {Py_tp_dealloc, destroy},
                                  {Py_tp_traverse, traverse}, {Py_tp_clear, clear},
                                  {Py_tp_members, members},   {Py_tp_getset, attributes},
                                  {Py_tp_methods, methods},   {0}};
    static PyType_Spec spec = {"cudacluster_client.FutureBase", sizeof(struct future), 0,
                               Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC,
                               slots};
    static PyMethodDef functions[] = {{"set_future_class", set_future_class, METH_VARARGS}, {NULL}};
    base_type = binding_add_type(module, &spec);
    return base_type != NULL ? PyModule_AddFunctions(module, functions) : -1;
}
