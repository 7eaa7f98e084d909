/* Gives Python the calls of the allocator. */
#include "python/extension/worker/memory/memory_module.h"

#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/memory/loans.h"
#include "python/extension/worker/memory/torch_hooks.h"

#include <cudacluster/pool.h>

static PyObject *python_purge;

static int to_pointer(PyObject *number, void *pointer)
{
    *(void **)pointer = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static int to_size(PyObject *number, void *size)
{
    *(size_t *)size = PyLong_AsSize_t(number);
    return !PyErr_Occurred();
}

static void purge(bool is_last_try)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result =
        PyObject_CallFunctionObjArgs(python_purge, is_last_try ? Py_True : Py_False, NULL);
    if (result == NULL) {
        PyErr_WriteUnraisable(python_purge);
    }
    Py_XDECREF(result);
    PyGILState_Release(state);
}

static PyObject *start(PyObject *module, PyObject *function)
{
    (void)module;
    python_purge = Py_NewRef(function);
    return allocator_start(purge) == CC_OK
               ? Py_NewRef(Py_None)
               : PyErr_Format(PyExc_RuntimeError, "%s", allocator_error());
}

static PyObject *note_stream(PyObject *module, PyObject *args)
{
    (void)module;
    void *data = NULL;
    void *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", to_pointer, &data, to_pointer, &stream)) {
        return NULL;
    }
    allocator_note_stream(data, stream);
    return Py_NewRef(Py_None);
}

static PyObject *owns(PyObject *module, PyObject *address)
{
    (void)module;
    void *data = NULL;
    return to_pointer(address, &data) ? PyBool_FromLong(allocator_owns(data)) : NULL;
}

static PyObject *unused_bytes(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyLong_FromSize_t(allocator_unused_bytes());
}

static PyObject *begin_capture(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    allocator_begin_capture();
    return Py_NewRef(Py_None);
}

static PyObject *end_capture(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    allocator_end_capture();
    return Py_NewRef(Py_None);
}

static PyObject *open_arena(PyObject *module, PyObject *handle)
{
    (void)module;
    void *stream = NULL;
    return to_pointer(handle, &stream) ? PyLong_FromUnsignedLongLong(allocator_open_arena(stream))
                                       : NULL;
}

static PyObject *close_arena(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    return PyLong_FromSize_t(allocator_close_arena());
}

static PyObject *release_arena(PyObject *module, PyObject *number)
{
    (void)module;
    uint64_t arena = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred()) {
        return NULL;
    }
    allocator_release_graphs(arena);
    return Py_NewRef(Py_None);
}

static PyObject *set_outside(PyObject *module, PyObject *number)
{
    (void)module;
    size_t size = 0;
    if (!to_size(number, &size)) {
        return NULL;
    }
    cc_pool_set_outside(size);
    return Py_NewRef(Py_None);
}

/* Python code must not run while the list of all objects exists. Another thread may be filling a
 * tuple, which it cannot resize while the list refers to it. */
static PyObject *find_instances(PyObject *module, PyObject *kind)
{
    (void)module;
    PyObject *gc = PyImport_ImportModule("gc");
    PyObject *found = gc != NULL ? PyList_New(0) : NULL;
    PyObject *all = found != NULL ? PyObject_CallMethod(gc, "get_objects", NULL) : NULL;
    bool has_failed = all == NULL;
    for (Py_ssize_t i = 0; !has_failed && i < PyList_Size(all); i++) {
        PyObject *each = PyList_GetItem(all, i);
        has_failed = (PyObject *)Py_TYPE(each) == kind && PyList_Append(found, each) != 0;
    }
    Py_XDECREF(all);
    Py_XDECREF(gc);
    if (has_failed) {
        Py_CLEAR(found);
    }
    return found;
}

int memory_module_add(PyObject *parent)
{
    static PyMethodDef functions[] = {
        {"start", start, METH_O},
        {"borrow", (PyCFunction)(void (*)(void))loans_borrow, METH_FASTCALL},
        {"note_stream", note_stream, METH_VARARGS},
        {"owns", owns, METH_O},
        {"unused_bytes", unused_bytes, METH_NOARGS},
        {"begin_capture", begin_capture, METH_NOARGS},
        {"end_capture", end_capture, METH_NOARGS},
        {"open_arena", open_arena, METH_O},
        {"close_arena", close_arena, METH_NOARGS},
        {"release_arena", release_arena, METH_O},
        {"set_outside", set_outside, METH_O},
        {"find_instances", find_instances, METH_O},
        {"make_cupy_allocator", loans_make_cupy_allocator, METH_VARARGS},
        {"torch_hooks", torch_hooks_list, METH_NOARGS},
        {"torch_usage", torch_hooks_usage, METH_O},
        {0},
    };
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "cudacluster_worker.memory",
                                     .m_size = -1, .m_methods = functions};
    PyObject *module = PyModule_Create(&definition);
    bool is_added = module != NULL && loans_add_type(module) == 0 &&
                    PyModule_AddObjectRef(parent, "memory", module) == 0;
    Py_XDECREF(module);
    return is_added ? 0 : -1;
}
