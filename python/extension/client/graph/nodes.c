/* `_binding/compiled_client.pyi` describes the methods. One thread calls them, in the order of the
 * table below, and none of them from a function that another has called. */
#include "python/extension/client/graph/nodes.h"

#include "python/extension/client/graph/digests.h"
#include "python/extension/client/graph/fusion.h"
#include "python/extension/client/graph/reader.h"
#include "python/extension/client/graph/tasks.h"
#include "python/extension/client/graph/walks.h"

/* A graph that cannot be used is left empty. */
static PyObject *read_keys(struct graph *self, PyObject *arguments)
{
    PyObject *source, *keys;
    if (!PyArg_ParseTuple(arguments, "OO!", &source, &PyList_Type, &keys)) {
        return NULL;
    }
    model_clear(self);
    PyObject *missing = reading_read_graph(self, source, keys);
    if (missing != NULL && PyList_Size(missing) == 0 && walks_sort(self) != 0) {
        Py_CLEAR(missing);
    }
    if (missing == NULL || PyList_Size(missing) != 0) {
        model_clear(self);
    }
    return missing;
}

static PyObject *list_values(struct graph *self, PyObject *kind)
{
    long wanted = PyLong_AsLong(kind);
    PyObject *list = PyErr_Occurred() == NULL ? PyList_New(0) : NULL;
    for (size_t i = 0; list != NULL && i < self->n_values; i++) {
        if (self->values[i].kind == wanted && PyList_Append(list, self->values[i].object) != 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

static PyObject *identify(struct graph *self, PyObject *arguments)
{
    PyObject *describe, *workers, *nonce;
    if (!PyArg_ParseTuple(arguments, "OOS", &describe, &workers, &nonce) ||
        digests_make(self, describe, workers, nonce) != 0) {
        return NULL;
    }
    return digests_list(self);
}

static PyObject *substitute(struct graph *self, PyObject *arguments)
{
    PyObject *found;
    if (!PyArg_ParseTuple(arguments, "O!", &PyDict_Type, &found) ||
        digests_substitute(self, found) != 0) {
        return NULL;
    }
    return Py_NewRef(Py_None);
}

static PyObject *submit(struct graph *self, PyObject *arguments)
{
    PyObject *delegate;
    int fuses;
    if (!PyArg_ParseTuple(arguments, "Op", &delegate, &fuses)) {
        return NULL;
    }
    fusion_split_outputs(self);
    PyObject *futures = !fuses || fusion_fuse(self) == 0 ? tasks_submit(self, delegate) : NULL;
    model_clear(self);
    return futures;
}

static PyObject *clear(struct graph *self, PyObject *unused)
{
    (void)unused;
    model_clear(self);
    return Py_NewRef(Py_None);
}

static void destroy(struct graph *self)
{
    model_clear(self);
    binding_free(&self->base);
}

int nodes_register(PyObject *module)
{
    static PyMethodDef methods[] = {
        {"read", METHOD(read_keys), METH_VARARGS, NULL},
        {"list_values", METHOD(list_values), METH_O, NULL},
        {"identify", METHOD(identify), METH_VARARGS, NULL},
        {"substitute", METHOD(substitute), METH_VARARGS, NULL},
        {"submit", METHOD(submit), METH_VARARGS, NULL},
        {"clear", METHOD(clear), METH_NOARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_methods, methods},
        {Py_tp_dealloc, destroy},
        {0},
    };
    static PyType_Spec spec = {"cudacluster_client.Nodes", sizeof(struct graph), 0,
                               Py_TPFLAGS_DEFAULT, slots};
    return binding_add_type(module, &spec) != NULL ? 0 : -1;
}
