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

static PyObject *enter(PyObject *module, PyObject *address)
{
    (void)module;
    void *call = NULL;
    if (!to_pointer(address, &call)) {
        return NULL;
    }
    allocator_enter(call);
    Py_RETURN_NONE;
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
    Py_RETURN_NONE;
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

static PyObject *claim(PyObject *module, PyObject *args)
{
    (void)module;
    void *data = NULL;
    size_t size = 0;
    return PyArg_ParseTuple(args, "O&O&", to_pointer, &data, to_size, &size)
               ? PyBool_FromLong(allocator_claim(data, size))
               : NULL;
}

static PyObject *adopt(PyObject *module, PyObject *args)
{
    (void)module;
    void *call = NULL;
    size_t output = 0;
    void *data = NULL;
    size_t size = 0;
    return PyArg_ParseTuple(args, "O&O&O&O&", to_pointer, &call, to_size, &output, to_pointer,
                            &data, to_size, &size)
               ? PyBool_FromLong(allocator_adopt(call, output, data, size))
               : NULL;
}

static PyObject *unclaim(PyObject *module, PyObject *address)
{
    (void)module;
    void *data = NULL;
    if (!to_pointer(address, &data)) {
        return NULL;
    }
    allocator_unclaim(data);
    Py_RETURN_NONE;
}

static PyObject *return_input(PyObject *module, PyObject *args)
{
    (void)module;
    void *data = NULL;
    size_t device_size = 0;
    if (!PyArg_ParseTuple(args, "O&O&", to_pointer, &data, to_size, &device_size)) {
        return NULL;
    }
    allocator_return_input(data, device_size);
    Py_RETURN_NONE;
}

static PyObject *begin_capture(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    allocator_begin_capture();
    Py_RETURN_NONE;
}

static PyObject *end_capture(PyObject *module, PyObject *unused)
{
    (void)module, (void)unused;
    allocator_end_capture();
    Py_RETURN_NONE;
}

static PyObject *set_outside(PyObject *module, PyObject *number)
{
    (void)module;
    size_t size = 0;
    if (!to_size(number, &size)) {
        return NULL;
    }
    cc_pool_set_outside(size);
    Py_RETURN_NONE;
}

int memory_module_add(PyObject *parent)
{
    static PyMethodDef functions[] = {
        {"start", start, METH_O},
        {"enter", enter, METH_O},
        {"borrow", (PyCFunction)(void (*)(void))loans_borrow, METH_FASTCALL},
        {"note_stream", note_stream, METH_VARARGS},
        {"owns", owns, METH_O},
        {"unused_bytes", unused_bytes, METH_NOARGS},
        {"claim", claim, METH_VARARGS},
        {"adopt", adopt, METH_VARARGS},
        {"unclaim", unclaim, METH_O},
        {"return_input", return_input, METH_VARARGS},
        {"begin_capture", begin_capture, METH_NOARGS},
        {"end_capture", end_capture, METH_NOARGS},
        {"set_outside", set_outside, METH_O},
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
