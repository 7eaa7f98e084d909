/* Gives Python the calls of the allocator. */
#include "python/extension/worker/memory/memory_module.h"

#include "python/extension/worker/memory/allocator.h"
#include "python/extension/worker/memory/loans.h"
#include "python/extension/worker/memory/torch_hooks.h"

#include <cudacluster/pool.h>

static PyObject *python_purge;

static void purge(bool is_last_try)
{
    PyGILState_STATE state = PyGILState_Ensure();
    if (discard(CALL(python_purge, is_last_try ? Py_True : Py_False)) != 0) {
        PyErr_WriteUnraisable(python_purge);
    }
    PyGILState_Release(state);
}

static PyObject *start(PyObject *Py_UNUSED(module), PyObject *function)
{
    python_purge = Py_NewRef(function);
    return allocator_start(purge) == CC_OK
               ? Py_NewRef(Py_None)
               : PyErr_Format(PyExc_RuntimeError, "%s", allocator_error());
}

static PyObject *note_stream(PyObject *Py_UNUSED(module), PyObject *args)
{
    void *data = NULL;
    void *stream = NULL;
    if (!PyArg_ParseTuple(args, "O&O&", binding_to_pointer, &data, binding_to_pointer, &stream)) {
        return NULL;
    }
    allocator_note_stream(data, stream);
    return Py_NewRef(Py_None);
}

static PyObject *owns(PyObject *Py_UNUSED(module), PyObject *address)
{
    void *data = NULL;
    return binding_to_pointer(address, &data) ? PyBool_FromLong(allocator_owns(data)) : NULL;
}

static PyObject *unused_bytes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyLong_FromSize_t(allocator_unused_bytes());
}

static PyObject *empty_cache(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    allocator_empty_cache();
    return Py_NewRef(Py_None);
}

static PyObject *begin_capture(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    allocator_begin_capture();
    return Py_NewRef(Py_None);
}

static PyObject *end_capture(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    allocator_end_capture();
    return Py_NewRef(Py_None);
}

static PyObject *open_arena(PyObject *Py_UNUSED(module), PyObject *handle)
{
    void *stream = NULL;
    return binding_to_pointer(handle, &stream)
               ? PyLong_FromUnsignedLongLong(allocator_open_arena(stream))
               : NULL;
}

static PyObject *close_arena(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(none))
{
    return PyLong_FromSize_t(allocator_close_arena());
}

static PyObject *release_arena(PyObject *Py_UNUSED(module), PyObject *number)
{
    uint64_t arena = PyLong_AsUnsignedLongLong(number);
    if (PyErr_Occurred()) {
        return NULL;
    }
    allocator_release_graphs(arena);
    return Py_NewRef(Py_None);
}

static PyObject *set_outside(PyObject *Py_UNUSED(module), PyObject *number)
{
    size_t size = 0;
    if (!binding_to_size(number, &size)) {
        return NULL;
    }
    cc_pool_set_outside(size);
    return Py_NewRef(Py_None);
}

/* Python code must not run while the list of all objects exists. Another thread may be filling a
 * tuple, which it cannot resize while the list refers to it. */
static PyObject *find_instances(PyObject *Py_UNUSED(module), PyObject *kind)
{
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
        {"borrow", METHOD(loans_borrow), METH_FASTCALL},
        {"note_stream", note_stream, METH_VARARGS},
        {"owns", owns, METH_O},
        {"unused_bytes", unused_bytes, METH_NOARGS},
        {"empty_cache", empty_cache, METH_NOARGS},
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
